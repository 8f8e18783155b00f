"""Questions, against the fit's own predictions, closed forms and brute force."""

import itertools
import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from conftest import DIE, MODELS, POINT, cli, data, example, interval
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bayes_maxent as bm
from bayes_maxent.families.network import pairwise
from bayes_maxent.results.questions import scenarios

pytestmark = pytest.mark.filterwarnings("ignore::bayes_maxent.results.fit.FitWarning")


@cache
def use():
    return bm.Logistic("use ~ age + I(age**2) + urban + children").fit(data("contraception"))


def assert_summarizes(answer, draws, error=1e-9):
    draws = np.asarray(draws).ravel()
    expected = [draws.mean(), np.median(draws), *np.quantile(draws, [0.05, 0.95])]
    assert answer.loc["mean":"upper"].tolist() == pytest.approx(expected, abs=error)


@pytest.mark.parametrize(
    ("scale", "compare"),
    [
        ("difference", lambda a, b: b - a),
        ("ratio", lambda a, b: b / a),
        ("odds-ratio", lambda a, b: b / (1 - b) * (1 - a) / a),
    ],
)
def test_a_contrast_compares_mean_predictions(scale, compare):
    fit, rows = use(), data("contraception")
    answers = fit.ask(
        contrast={"urban": ["no", "yes"], "age": ["age", "age + 2"]}, scale=scale, by="children"
    )
    assert answers["level"].tolist() == ["0", "1", "2", "3+"]
    own = rows[rows["children"] == "3+"]
    ends = own.assign(urban="no"), own.assign(urban="yes", age=own["age"] + 2)
    draws = compare(*(fit.predict_draws(end).mean("row") for end in ends))
    assert_summarizes(answers.iloc[3], draws)
    assert answers["ml"][3] == pytest.approx(
        compare(*(fit.predict(end)["ml"].mean() for end in ends))
    )
    assert answers["p_positive"][3] == pytest.approx(
        float((draws > (scale != "difference")).mean())
    )
    assert "age is outside the fitted range" in answers["note"][3]


def test_a_sample_of_the_rows_gives_the_same_answer(monkeypatch):
    question = {"contrast": {"age": ["age", "age + 5"]}, "by": "urban"}
    exact = use().ask(**question)
    monkeypatch.setattr(scenarios, "_WORK", 1_600_000)
    sampled = use().ask(**question)
    assert sampled[["ml", "map"]].to_numpy() == pytest.approx(exact[["ml", "map"]].to_numpy())
    assert sampled[["lower", "upper"]].to_numpy() == pytest.approx(
        exact[["lower", "upper"]].to_numpy(), abs=1e-3
    )


@given(st.lists(st.floats(0.1, 100), min_size=4, max_size=4))
def test_post_stratification_is_a_weighted_mean(people):
    cells = pd.DataFrame(
        {"age": [-5, 0, 5, 9], "urban": ["no", "yes"] * 2, "children": "2", "n": people}
    )
    answer = use().ask(average={}, rows=cells, weights="n").iloc[0]
    assert_summarizes(
        answer,
        use().predict_draws(cells) @ (cells["n"] / sum(people)).rename_axis("row").to_xarray(),
    )


def test_a_function_of_parameters_and_its_monte_carlo_error():
    lam = use().chains
    answer = use().ask(parameters="-age / (2 * `I(age^2)`)").iloc[0]
    assert_summarizes(answer, draws := -lam[..., 1] / (2 * lam[..., 2]))
    assert 0.5 < answer["mcse"] / (draws.std() / draws.size**0.5) < 1.5
    assert answer["note"] == ""


def test_a_ratio_whose_denominator_may_be_zero_has_no_mean():
    answer, lam = use().ask(parameters="`urban[T.yes]` / age").iloc[0], use().chains
    assert np.isnan(answer["mean"])
    assert answer["median"] == pytest.approx(np.median(lam[..., 3] / lam[..., 1]))
    assert "quote the median" in answer["note"]


def test_shares_and_elasticities_of_a_choice():
    fit, rows = example("travel_mode"), data("travel_mode")
    is_air = rows["mode"] == "air"

    def shares(factor):
        dearer = rows.assign(cost=rows["cost"] * np.where(is_air, factor, 1))
        return fit.predict(dearer).groupby("mode")["ml"].mean()

    answers = fit.quantity("answers").dropna(subset="mean").set_index("level")
    assert answers["ml"].to_dict() == pytest.approx((shares(1.2) - shares(1)).to_dict())
    found = fit.ask(elasticity="cost", where="mode == 'air'", by="mode")["ml"]
    assert found.tolist() == pytest.approx(np.log(shares(1.0001) / shares(1)) / 1e-4, rel=1e-3)


def test_a_share_counts_choosers_who_lack_the_alternative():
    rows = data("travel_mode").query("mode != 'bus' or chosen == 1 or traveller % 2 == 0")
    fit = bm.Choice("chosen ~ mode + cost", group="traveller", sampler=POINT).fit(rows)
    expected = rows.groupby("mode")["chosen"].sum() / rows["chosen"].sum()
    assert fit.ask(average={}, by="mode")["ml"].tolist() == pytest.approx(
        expected.tolist(), abs=1e-5
    )


def test_each_kind_of_effect_with_groups():
    rows = data("contraception")
    fit = bm.Logistic("use ~ urban + (1 | district)", sampler=POINT).fit(rows)
    a, b, sd = fit.summary()["ml"]
    averaged = stats.norm.expect(lambda v: stats.logistic.cdf(a + b + sd * v))
    assert fit.ask(average={"urban": "yes"})["ml"][0] == pytest.approx(averaged, abs=2e-4)
    assert fit.ask(average={"urban": "yes"}, effect="conditional")["ml"][0] == pytest.approx(
        stats.logistic.cdf(a + b)
    )
    own = fit.ask(average={}, by="district")
    assert own["ml"].tolist() == pytest.approx(
        fit.predict(rows).groupby("district")["ml"].mean().tolist()
    )
    assert set(own["effect"]) == {"group-specific"}


@pytest.mark.parametrize("ends", [(-np.inf, np.inf), (-50, 200)])
def test_tails_and_quantiles_of_a_gaussian(ends):
    fit = bm.Maxent("waiting + I(waiting**2)", support=interval("waiting", *ends)).fit(
        data("faithful")
    )
    a, b = fit.chains.reshape(-1, 2).T
    normal = stats.norm(-a / (2 * b), (-2 * b) ** -0.5)
    assert_summarizes(fit.ask(expect="waiting > 85").iloc[0], normal.sf(85), 1e-5)
    assert_summarizes(
        fit.ask(expect="log(abs(waiting)) > 4.5").iloc[0], normal.sf(np.exp(4.5)), 1e-3
    )
    assert_summarizes(fit.ask(quantile=[0.1, 0.999]).iloc[1], normal.ppf(0.999), 0.02)
    beyond = normal.mean() + normal.var() * normal.pdf(85) / normal.sf(85)
    assert_summarizes(fit.ask(expect="waiting", where="waiting > 85").iloc[0], beyond, 1e-3)


def test_a_discrete_quantile_is_one_of_the_states():
    fit = bm.Maxent("face", support=DIE, moments={"face": 4.5}).fit()
    assert fit.ask(quantile=[0.05, 0.5, 0.9])["ml"].tolist() == [1, 5, 6]
    assert fit.ask(expect="face")["ml"][0] == pytest.approx(4.5)


def test_a_networks_probability_by_listing_and_by_simulation(monkeypatch):
    rows = data("verbal_aggression").iloc[:, :5]
    fit, question = bm.Pairwise().fit(rows), {"expect": "s1curse + s1scold + s1shout >= 2"}
    states = pd.DataFrame(itertools.product(["no", "yes"], repeat=5), columns=rows.columns)
    draws = fit.predict_draws(states[(states.iloc[:, :3] == "yes").sum(axis=1) >= 2]).sum("row")
    assert_summarizes(fit.ask(**question).iloc[0], draws)
    monkeypatch.setattr(pairwise, "_MOST_LISTED", 1)
    assert_summarizes(fit.ask(**question).iloc[0], draws, 0.012)


def test_expectations_within_classes_and_at_presences():
    rows, fit = data("penguins").dropna(subset="bill_length_mm"), example("penguins")
    lengths = rows.groupby("species")["bill_length_mm"]
    found = fit.ask(expect="bill_length_mm")
    assert found["map"].tolist() == pytest.approx(lengths.mean().tolist())
    assert ((found["upper"] - found["lower"]) / 3.29).tolist() == pytest.approx(
        lengths.sem().tolist(), rel=0.1
    )
    medians = example("penguins_generative").ask(quantile=0.5)["ml"]
    assert medians.tolist() == pytest.approx(lengths.mean().tolist(), abs=0.01)
    sites = data("bradypus")
    fit = bm.Presence("presence ~ h_dem", features="linear", sampler=POINT).fit(sites)
    assert fit.ask(expect="h_dem")["ml"][0] == pytest.approx(
        sites.query("presence == 1")["h_dem"].mean()
    )


def test_a_saved_fit_answers_without_its_files(tmp_path):
    rows = data("contraception").assign(
        region=lambda rows: np.where(rows.index % 7, rows["district"] // 30, np.nan)
    )
    rows.to_csv(tmp_path / "women.csv", index=False)
    (tmp_path / "census.csv").write_text("urban;people\nyes;1,5\nno;4,5\n")
    (tmp_path / "m.yaml").write_text(
        "model: logistic\ndata: women.csv\nformula: use ~ urban\nquestions:\n"
        "  census: {average: {}, rows: census.csv, weights: people}\n"
        "  regions: {average: {}, by: region}\n"
    )
    assert "regions: missing" in cli("fit", tmp_path / "m.yaml", "-o", tmp_path / "f.nc").stdout
    assert tmp_path / "census.csv" in bm.Model.from_file(tmp_path / "m.yaml").files()
    for name in ("women.csv", "census.csv"):
        (tmp_path / name).unlink()
    answers = json.loads(cli("ask", tmp_path / "f.nc", "--json").stdout)
    shares = (rows["use"] == "yes").groupby(rows["urban"]).mean()
    assert answers[0]["ml"] == pytest.approx(0.25 * shares["yes"] + 0.75 * shares["no"])
    assert bm.load(tmp_path / "f.nc").family.n == len(rows)
    asked = cli("ask", tmp_path / "f.nc", "contrast: {urban: [no, yes]}", "scale: ratio", "--json")
    assert json.loads(asked.stdout)[0]["ml"] == pytest.approx(shares["yes"] / shares["no"])


@pytest.mark.parametrize("name", ["penguins", "travel_mode", "train", "dice"])
def test_predict_summarizes_predict_draws(name):
    rows = pd.DataFrame({"face": [1, 6, None]}) if name == "dice" else data(name).head(8)
    draws, table = example(name).predict_draws(rows), example(name).predict(rows)
    assert draws.dims[:3] == ("chain", "draw", "row")
    means = draws.mean(["chain", "draw"], skipna=False).to_numpy().reshape(len(rows), -1)
    np.testing.assert_allclose(means, table.filter(regex="^mean"))
    assert example(name).predict_draws(rows, draws=40).shape[:2] == (4, 10)


@pytest.mark.parametrize(
    ("question", "words"),
    [
        ({}, "exactly one of"),
        ({"parameters": "age", "by": "urban"}, "does not go with"),
        ({"parameters": "agee"}, "Did you mean 'age'"),
        ({"parameters": "__import__('os')"}, "may not use"),
        ({"contrast": {"urban": ["no", "maybe"]}}, "not a label"),
        ({"contrast": {"height": [1, 2]}}, "no variable 'height'"),
        ({"contrast": {"age": ["age", "scale(age)"]}}, "learns from data"),
        ({"average": {}, "by": "district"}, "give `rows`"),
        (
            {"average": {}, "rows": pd.DataFrame({"age": [1], "urban": "?!", "children": "0"})},
            "unseen label",
        ),
        ({"elasticity": "urban"}, "holds labels"),
        ({"quantile": 0.5}, "with `of`"),
        ({"expect": "log(age)"}, "not defined everywhere"),
    ],
)
def test_a_question_that_has_no_answer_is_refused(question, words):
    with pytest.raises(bm.InputError, match=words):
        use().ask(**question)


def test_a_bad_question_is_refused_before_sampling_and_too_many_draws_before_computing(monkeypatch):
    rows = data("contraception")
    with pytest.raises(bm.InputError, match="draws × predictions"):
        use().predict_draws(pd.concat([rows] * 30))
    monkeypatch.delattr("bayes_maxent.fitting.Estimated.sample")
    with pytest.raises(bm.InputError, match="In the question 'q'"):
        bm.Logistic("use ~ age", questions={"q": {"parameters": "height"}}).fit(
            MODELS / "data/contraception.csv"
        )
