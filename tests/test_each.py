"""One fit for each value of a column."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from conftest import POINT, cli, data
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import bayes_maxent as bm
from bayes_maxent.manifest import folder_of

STATES = ["a/b", "North Cape", "north cape", "..", "=1+1"]


@pytest.fixture
def rows(rng):
    table = pd.DataFrame({"state": rng.choice(STATES, 1500), "x": rng.normal(size=1500)})
    slopes = table["state"].map(dict(zip(STATES, [0, 0.5, 1, 1.5, 2], strict=True)))
    return table.assign(y=1 * (rng.random(1500) < expit(slopes * table["x"])))


def model(formula="y ~ .", **keys):
    return bm.Logistic(formula, each="state", **{"sampler": POINT} | keys)


def test_each_fit_is_that_of_its_own_rows(rows):
    fits = model().fit(rows)
    overview = fits.overview().set_index(["state", "quantity"])
    assert sorted(fits) == sorted(STATES)
    for state, own in rows.groupby("state"):
        expected = smf.logit("y ~ x", own).fit(disp=0).params
        np.testing.assert_allclose(fits[state].summary()["ml"], expected, atol=1e-6)
        np.testing.assert_allclose(overview.loc[state, "ml"], expected, atol=1e-6)
        alone = model(only=state).fit(rows)
        pd.testing.assert_frame_equal(alone.summary(), fits[state].summary())
    assert "spelled nearly alike" in fits.text()


@given(
    st.lists(st.text(max_size=300), unique=True, min_size=2), st.sampled_from(["CON", "a.", ".."])
)
def test_folders_are_safe_and_distinct(values, awkward):
    values = {*values, *map(str.upper, values), awkward}
    names = {folder_of(value).name for value in values}
    assert len(names) == len(values)
    assert all(
        name.replace("-", "").isalnum() and name.isascii() and len(name) < 50 for name in names
    )


def test_a_failure_stops_nothing_and_is_listed(rows, tmp_path):
    rows = rows.astype({"x": object})
    rows.loc[rows["state"] == "..", "y"] = 1
    rows.loc[rows.index[rows["state"] == "a/b"][3], "x"] = "oops"
    rows.loc[0, "state"] = None
    with pytest.warns(bm.FitWarning, match="3 of 5 fits passed"):
        fits = model().fit(rows)
    assert set(fits.failures) == {"..", "a/b"}
    assert "'oops'" in fits.failures["a/b"]
    assert fits.remarks()[0] == "1 row was left out: state is missing"
    with pytest.raises(KeyError, match="oops"):
        fits["a/b"]
    bm.report(fits, tmp_path / "all.html")
    assert "oops" in (tmp_path / "all.html").read_text()
    with pytest.raises(bm.InputError, match=r"No value of state could be fitted.*nope"):
        model("y ~ nope").fit(rows)


def test_only_what_changed_is_fitted_again(rows, tmp_path):
    def stamps():
        return {
            value: (tmp_path / folder_of(value) / "fit.nc").stat().st_mtime_ns for value in fits
        }

    fits = model().fit(rows, folder=tmp_path)
    before = stamps()
    new = pd.DataFrame({"state": ["a/b"], "x": 0.5, "y": 1})
    fits = model().fit(pd.concat([new, rows[rows["state"] != ".."]]), folder=tmp_path)
    assert [value for value, stamp in stamps().items() if stamp != before[value]] == ["a/b"]
    assert not (tmp_path / folder_of("..")).exists()
    model("y ~ I(2 * x)").fit(rows, folder=tmp_path)
    assert all(stamp != before[value] for value, stamp in stamps().items())
    assert list(bm.load(tmp_path)["a/b"].summary().index) == ["Intercept", "I(2 * x)"]


def test_a_column_keeps_its_kind_and_another_baseline_is_not_compared(rows, rng):
    rows["children"] = rng.choice(["0", "1", "2", "3+"], len(rows))
    rows = rows[~((rows["state"] == "a/b") & rows["children"].isin(["0", "3+"]))]
    fits = model().fit(rows)
    assert "children[T.2]" in fits["a/b"].summary().index
    assert fits.other_baselines == {"a/b": "Its baseline of children is 1, and not 0"}
    with pytest.raises(bm.InputError, match="differ in meaning"):
        fits.ask(parameters="`children[T.2]`", between=["a/b", ".."])


def test_a_difference_between_fits_has_the_error_of_both(rows):
    twins = pd.concat([rows.assign(state="a"), rows.assign(state="b")])
    questions = {"gap": {"parameters": "x", "between": ["a", "b"]}, "slope": {"parameters": "x"}}
    fits = model(sampler={}, questions=questions).fit(twins)
    gap, error = fits.comparisons().iloc[0], smf.logit("y ~ x", rows).fit(disp=0).bse["x"]
    assert gap["ml"] == 0
    assert gap["upper"] - gap["lower"] == pytest.approx(2 * 1.645 * 2**0.5 * error, rel=0.08)
    assert list(fits.quantity("answers")["question"]) == ["slope", "slope", "gap"]
    assert fits.plots == ["across"]
    assert fits.plot("across").axes[0].get_xlabel() == "slope, by state"


def test_each_row_is_predicted_by_its_own_fit(rows):
    fits, new = model().fit(rows), rows.head(20).set_axis(list("abcdefghijklmnopqrst"))
    new.loc["c", "state"] = "elsewhere"
    with pytest.warns(bm.FitWarning, match="1 row: its state has no fit"):
        found = fits.predict(new)
    assert np.isnan(found.loc["c", "ml"])
    for name, row in new.drop("c").iterrows():
        assert found.loc[name, "ml"] == pytest.approx(
            fits[row["state"]].predict(new.loc[[name]])["ml"].item()
        )
    assert len(fits.predict(new[["x"]])) == 20 * 5


def test_each_state_is_weighted_to_its_own_targets(rows):
    targets = pd.DataFrame({"state": STATES, "name": "x", "value": np.arange(5) / 10})
    with warnings.catch_warnings(action="ignore"):
        weights = (
            bm.Reweight("y ~ x", moments=targets, each="state", sampler=POINT).fit(rows).weights()
        )
    for state, target in zip(STATES, targets["value"], strict=True):
        own = rows["state"] == state
        assert np.average(rows["x"][own], weights=weights[own]) == pytest.approx(target, abs=1e-7)


@pytest.mark.parametrize("kind", ["maxent", "pairwise", "choice"])
def test_every_model_of_rows_takes_it(kind, rows, rng):
    rows = rows.assign(
        z=rng.integers(0, 2, len(rows)), x_a=rows["x"], x_b=0, pick=rows["y"].map({0: "a", 1: "b"})
    )
    keys, columns = {
        "maxent": ({"formula": "x", "support": {"x": {"interval": [-9, 9]}}}, ["x"]),
        "pairwise": ({}, ["y", "z"]),
        "choice": ({"formula": "pick ~ x", "alternatives": ["a", "b"]}, ["pick", "x_a", "x_b"]),
    }[kind]
    fits = bm.Model(model=kind, each="state", sampler=POINT, **keys).fit(rows[["state", *columns]])
    alone = bm.Model(model=kind, sampler=POINT, **keys).fit(
        rows.loc[rows["state"] == "..", columns]
    )
    pd.testing.assert_frame_equal(fits[".."].summary(), alone.summary())


def test_one_command_writes_an_overview(rows, tmp_path):
    rows.to_csv(tmp_path / "rows.csv", sep=";", decimal=",", index=False)
    path, out = tmp_path / "m.yaml", tmp_path / "out"
    path.write_text(
        "model: logistic\ndata: rows.csv\nformula: y ~ x\neach: state\nsampler: {method: none}"
    )
    assert "go into a folder" in cli("fit", path, "-o", tmp_path / "fit.nc").stderr
    assert "5 of 5 fits passed" in cli("fit", path, "-o", out).stdout
    assert "'=1+1" in set(pd.read_csv(out / "summary.csv")["state"])
    assert "north cape" in (out / "report.html").read_text()
    answer = json.loads(cli("ask", out, "parameters: x", "between: [a/b, ..]", "--json").stdout)
    assert "named like the model's data" in cli("summary", out, "-o", tmp_path / "rows.csv").stderr
    slopes = bm.load(out).summary().set_index(["state", "name"])["ml"]
    assert answer[0]["ml"] == pytest.approx(slopes["..", "x"] - slopes["a/b", "x"])


def test_a_typo_costs_no_fit(rows, tmp_path):
    model().fit(rows, folder=tmp_path)
    with pytest.raises(bm.InputError, match="nope"):
        model("y ~ nope").fit(rows, folder=tmp_path)
    assert list(bm.load(tmp_path)["a/b"].summary().index) == ["Intercept", "x"]


def test_states_keep_their_share_of_the_base_weights(rows):
    rows["w"] = np.where(rows["state"] == "a/b", 9, 1)
    fits = bm.Reweight(
        "x", moments={"x": 0.1}, each="state", sampling_weights="w", sampler=POINT
    ).fit(rows)
    shares = rows.assign(new=fits.weights()).groupby("state")[["w", "new"]].sum()
    np.testing.assert_allclose(shares["new"] / len(rows), shares["w"] / rows["w"].sum())


def test_other_classes_are_not_compared(rows):
    fits = model().fit(rows.assign(y=rows["y"] * np.where(rows["state"] == "..", 2, 1)))
    with pytest.raises(bm.InputError, match="Its classes are 0, 2, and not 0, 1"):
        fits.ask(average={}, between=["a/b", ".."])
    with pytest.raises(bm.InputError, match="other classes"):
        fits.predict(rows)


def test_it_does_not_cut_choice_sets():
    trips = data("travel_mode")
    choice = bm.Choice("chosen ~ cost", group="traveller", each="kind", sampler=POINT)
    with pytest.raises(bm.InputError, match="cut them apart"):
        choice.fit(trips.assign(kind=trips["cost"] < trips["cost"].median()))
    assert (
        len(
            choice.fit(trips.assign(kind=trips["traveller"] % 2, traveller=trips["traveller"] // 2))
        )
        == 2
    )


def test_sets_numbered_anew_may_hold_counts():
    trips = data("travel_mode")
    counts = 3 * trips["chosen"].isin([1, "yes"])
    trips = trips.assign(kind=trips["traveller"] % 2, traveller=trips["traveller"] // 2, n=counts)
    assert len(bm.Choice("n ~ cost", group="traveller", each="kind", sampler=POINT).fit(trips)) == 2


def test_a_damaged_manifest_costs_no_fit(rows, tmp_path):
    model().fit(rows, folder=tmp_path)
    written = [path.stat().st_mtime_ns for path in sorted(tmp_path.rglob("fit.nc"))]
    (tmp_path / "fits.json").write_text("{")
    with pytest.raises(bm.InputError, match="Fit the model again"):
        bm.load(tmp_path)
    assert len(model().fit(rows, folder=tmp_path)) == len(STATES)
    assert [path.stat().st_mtime_ns for path in sorted(tmp_path.rglob("fit.nc"))] == written


def test_a_code_finds_its_rows_with_or_without_a_leading_zero(rows, tmp_path):
    rows["state"] = rows["state"].map(dict(zip(STATES, ["06", "07", "08", "09", "x"], strict=True)))

    def fitted(last):
        means = {"state": ["6", "7", "8", "9", "x"], "name": "x", "value": [0, 0, 0, last, 0]}
        fits = bm.Reweight("y ~ x", moments=pd.DataFrame(means), each="state", sampler=POINT)
        return fits.fit(rows, folder=tmp_path).outcomes

    before, after = fitted(0.2), fitted(0.1)
    assert [v for v in before if before[v].fingerprint != after[v].fingerprint] == ["09"]
    found = (fits := model().fit(rows)).predict(pd.DataFrame({"state": [6], "x": 1}))
    assert found["ml"].item() == fits["06"].predict(pd.DataFrame({"x": [1]}))["ml"].item()
