import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from conftest import POINT, assert_posterior, data, example, grid_moments, interval
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats
from scipy.special import expit, log_expit, logit, softmax
from statsmodels.discrete.conditional_models import ConditionalLogit

import bayes_maxent as bm


def test_binary_fit_matches_statsmodels(wells):
    expected = smf.logit(
        "switch ~ arsenic + distance + education + association",
        wells.assign(switch=(wells.switch == "yes") * 1),
    ).fit(disp=0)
    fit = example("wells")
    summary = fit.summary().loc[expected.params.index]
    np.testing.assert_allclose(
        summary[["ml", "ml_se"]], np.column_stack([expected.params, expected.bse]), rtol=1e-5
    )
    np.testing.assert_allclose(fit.predict(wells)["ml"], expected.predict(), rtol=1e-6)
    assert fit.ml.log_likelihood == pytest.approx(expected.llf)
    margins = (
        expected.get_margeff(dummy=True)
        .summary_frame()
        .rename({"association[T.yes]": "association"})
    )
    effects = fit.quantity("marginal_effects").set_index("variable").loc[margins.index]
    np.testing.assert_allclose(effects["ml"], margins["dy/dx"], rtol=1e-4)
    np.testing.assert_allclose(
        (effects["upper"] - effects["lower"]) / 3.29, margins["Std. Err."], rtol=0.12
    )
    assert fit.quantity("odds_ratios").set_index("feature").loc["arsenic", "ml"] == pytest.approx(
        np.exp(expected.params["arsenic"])
    )
    assert fit.quantity("balance")["ml"].abs().max() < 1e-8


def test_multinomial_fit_matches_statsmodels():
    frame = data("penguins").dropna(subset="bill_length_mm")
    expected = sm.MNLogit(
        frame.species, sm.add_constant(frame[["bill_length_mm", "flipper_length_mm"]])
    ).fit(disp=0)
    fit = example("penguins")
    np.testing.assert_allclose(fit.summary()["ml"], expected.params.T.to_numpy().ravel(), rtol=1e-5)
    np.testing.assert_allclose(fit.summary()["ml_se"], expected.bse.T.to_numpy().ravel(), rtol=1e-4)
    assert list(fit.summary()["class"]) == ["Chinstrap"] * 3 + ["Gentoo"] * 3
    assert fit.notices[0].startswith("2 rows were left out")


def test_choice_matches_statsmodels_with_sets_of_unequal_size(rng):
    frame = data("travel_mode")
    frame = frame[
        (frame.chosen == 1) | (frame["mode"] == "car") | (rng.random(len(frame)) < 0.8)
    ].sample(frac=1, random_state=0)
    expected = ConditionalLogit(frame.chosen, frame[["cost", "wait"]], groups=frame.traveller).fit(
        method="newton", disp=0
    )
    fit = bm.Choice("chosen ~ cost + wait + income", group="traveller", sampler=POINT).fit(frame)
    np.testing.assert_allclose(
        fit.summary()[["ml", "ml_se"]], np.column_stack([expected.params, expected.bse]), rtol=1e-3
    )
    assert "income was left out: constant within each set" in fit.notices
    assert fit.quantity("balance")["ml"].abs().max() < 1e-7


def test_a_set_with_a_missing_value_is_left_out_whole():
    frame, model = data("travel_mode"), bm.Choice("chosen ~ cost", group="traveller", sampler=POINT)
    holed = frame.assign(cost=frame.cost.mask(frame.index == 1))
    fit = model.fit(holed)
    assert fit.notices == ["1 set was left out: cost is missing"]
    assert fit.ml.log_likelihood == pytest.approx(model.fit(frame[4:]).ml.log_likelihood)
    with pytest.warns(bm.FitWarning):
        assert list(fit.predict(holed[:8])["ml"].isna()) == [True] * 4 + [False] * 4


def test_separated_posterior_matches_quadrature():
    x, y = np.array([-2, -1, -0.5, 0.5, 1, 3]), np.array([0, 0, 0, 1, 1, 1])

    def log_posterior(lam):
        prior = ((lam[:, 0] + lam[:, 1] * x.mean()) / 10) ** 2 + (lam[:, 1] * x.std() / 2.5) ** 2
        return log_expit((lam[:, :1] + lam[:, 1:] * x) * (2 * y - 1)).sum(axis=1) - prior / 2

    fit = bm.Logistic("y ~ x", prior={"family": "normal"}).fit(pd.DataFrame({"x": x, "y": y}))
    assert_posterior(
        fit, *grid_moments(log_posterior, np.linspace(-14, 14, 400), np.linspace(-3, 10, 400))
    )
    mode = optimize.minimize(lambda lam: -log_posterior(lam[None])[0], [0, 1]).x
    np.testing.assert_allclose(fit.summary()["map"], mode, atol=1e-4)
    assert (fit.ml.exists, fit.ml.diverging) == (False, ["x"])


@pytest.mark.parametrize("kind", ["complete", "quasi"])
def test_only_the_separating_feature_is_blamed(kind, rng):
    frame = pd.DataFrame(rng.normal(size=(300, 3)) + 50, columns=["a", "b", "culprit"])
    frame["y"] = frame.culprit > 50.3
    if kind == "quasi":
        frame = frame.assign(culprit=frame.index < 5, y=(rng.random(300) < 0.5) | (frame.index < 5))
    (blamed,) = bm.Logistic("y ~ a + b + culprit", sampler=POINT).fit(frame).ml.diverging
    assert blamed.startswith("culprit")


@settings(max_examples=60)
@given(st.integers(0, 10**6))
def test_existence_agrees_with_the_linear_program(seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(-2, 3, (14, 3))
    y = np.append([0, 1], x[2:, 0] + rng.normal(size=12) > 0)
    signed = sm.add_constant(x) * (2 * y[:, None] - 1)
    separable = (
        optimize.linprog(-signed.sum(axis=0), A_ub=-signed, b_ub=np.zeros(14), bounds=(-1, 1)).fun
        < -1e-7
    )
    frame = pd.DataFrame(x, columns=list("abc")).assign(y=y)
    assert bm.Logistic("y ~ a + b + c", sampler=POINT).fit(frame).ml.exists != separable


def test_laplace_map_is_the_lasso(rng):
    x = rng.normal(size=(150, 8))
    y = rng.random(150) < expit(x[:, 0] - x[:, 1])
    lasso = sm.Logit(y, x).fit_regularized(alpha=10, acc=1e-14, disp=0).params
    prior = {"family": "laplace", "scale": 0.1, "autoscale": False}
    found = (
        bm.Logistic("y ~ 0 + .", prior=prior, sampler=POINT)
        .fit(pd.DataFrame(x).add_prefix("x").assign(y=y))
        .summary()["map"]
    )
    np.testing.assert_allclose(found, lasso, atol=1e-6)
    assert list(found == 0) == list(lasso == 0)
    assert (lasso == 0).any()


def test_one_wild_value_does_not_let_the_prior_flatten_a_slope(wells):
    wells.loc[0, "arsenic"] = 987_654
    row = bm.Logistic("switch ~ arsenic", sampler=POINT).fit(wells).summary().loc["arsenic"]
    assert abs(row["map"] - row["ml"]) < 0.05 * row["ml_se"]


def test_many_covariates_do_not_inflate_the_posterior_of_a_strong_one(rng):
    gaps = []
    for _ in range(6):
        frame = pd.DataFrame(rng.normal(size=(300, 50))).add_prefix("x")
        frame["y"] = rng.random(300) < expit(2 * frame.x0)
        row = bm.Logistic("y ~ .").fit(frame).summary().loc["x0"]
        gaps.append((row[["mean", "ml"]].astype(float) - 2) / row["sd"])
    posterior, ml = np.mean(gaps, axis=0)
    assert abs(posterior) < 1 < ml


@pytest.mark.parametrize("counts", [[3, 9], [0, 12], [40, 2]])
def test_the_default_adds_to_each_cell_what_the_information_to_its_power_would(counts):
    """Three cells, each with a coefficient: det(I)^a adds a to every count, and a = 5/6."""
    table = pd.DataFrame({"g": list("abc"), "hits": [counts[0], 5, 1], "misses": [counts[1], 4, 7]})
    estimated = bm.Logistic("cbind(hits, misses) ~ 0 + g")._estimated(table)
    shares = ((table["hits"] + 0.5) / (table["hits"] + table["misses"] + 1)).to_numpy()  # Firth's
    prior, steps = estimated.modes.prior, 1e-5 * np.eye(3)
    up, down = (
        prior.log_density(np.linalg.solve(prior.to_user, (logit(shares) + own).T).T)
        for own in (steps, -steps)
    )
    np.testing.assert_allclose((up - down) / 2e-5, 5 / 6 * (1 - 2 * shares), atol=0.05)


@pytest.mark.parametrize("kind", ["skewed", "collinear"])
def test_the_default_leaves_a_slope_whose_information_lies_in_a_corner_of_its_range(kind, rng):
    z = rng.uniform(0, 365, 80)
    x = np.exp(3 * rng.normal(size=80)) if kind == "skewed" else z + rng.exponential(3, 80)
    frame = pd.DataFrame({"x": x, "z": z})
    frame["y"] = rng.random(80) < expit(0.4 * (x - z * (kind == "collinear")) - 1)
    row = bm.Logistic("y ~ x + z").fit(frame).summary().loc["x"]
    assert abs(row["mean"] - row["ml"]) < 0.7 * row["ml_se"]
    assert row["sd"] == pytest.approx(row["ml_se"], rel=0.3)


def test_a_level_without_a_success_has_no_ml_where_there_is_no_intercept_either():
    table = pd.DataFrame({"g": list("abc"), "hits": [0, 5, 1], "misses": [12, 4, 7]})
    fit = bm.Logistic("cbind(hits, misses) ~ 0 + g", sampler=POINT).fit(table)
    assert fit.summary()["ml"].isna().all()
    assert "keeps rising along g[a]." in str(fit)


def test_more_coefficients_than_rows_have_a_posterior(rng):
    frame = pd.DataFrame(rng.normal(size=(30, 60))).add_prefix("x")
    fit = bm.Logistic("y ~ .").fit(frame.assign(y=frame.x0 > 0))
    assert fit.ok
    assert fit.summary()["mean"].drop("Intercept").abs().idxmax() == "x0"


def test_an_indicator_has_the_same_prior_as_a_number_or_a_label():
    frame = pd.DataFrame({"x": [0] * 20 + [1] * 4, "y": [0, 1] * 10 + [1] * 4})
    model = bm.Logistic("y ~ x", sampler=POINT)
    slopes = [
        model.fit(frame.assign(x=x)).summary()["map"].iloc[1]
        for x in (frame.x, frame.x.map({0: "a", 1: "b"}))
    ]
    assert slopes[0] == pytest.approx(slopes[1])


def test_generative_fit_is_quadratic_discriminant_analysis():
    frame, fit = data("penguins").dropna(subset="bill_length_mm"), example("penguins_generative")
    x = np.linspace(33, 58, 9)
    joint = [
        np.log(len(v)) + stats.norm(v.mean(), v.std(ddof=0)).logpdf(x)
        for _, v in frame.groupby("species").bill_length_mm
    ]
    found = fit.predict(pd.DataFrame({"bill_length_mm": x})).filter(like="ml[")
    np.testing.assert_allclose(found, softmax(joint, axis=0).T, rtol=1e-5)
    implied = fit.quantity("implied_coefficients").query("`class` == 'Gentoo'")["ml"]
    np.testing.assert_allclose(np.polyval(implied[::-1], x), joint[2] - joint[0], atol=1e-5)
    drawn = fit.simulate(20_000, lam=fit.summary()["ml"], given="Gentoo")["bill_length_mm"]
    assert drawn.mean() == pytest.approx(
        frame.query("species == 'Gentoo'").bill_length_mm.mean(), abs=0.1
    )


def test_generative_fit_on_a_box_matches_each_class_mean():
    frame = data("penguins").dropna(subset="bill_length_mm")
    fit = bm.Logistic(
        "species ~ bill_length_mm",
        generative="exact",
        support=interval("bill_length_mm", 30, 60),
        sampler=POINT,
    ).fit(frame)
    for lam, mean in zip(
        fit.summary()["ml"][:3], frame.groupby("species").bill_length_mm.mean(), strict=True
    ):
        assert 30 + 30 / (1 - np.exp(-30 * lam)) - 1 / lam == pytest.approx(mean)


def test_the_two_claims_disagree_only_on_what_the_model_lacks(rng):
    y = rng.random(3000) < 0.5
    frame = pd.DataFrame({"y": y * 1, "x": rng.normal(y, 1 + y)})
    table = (
        bm.Logistic("y ~ x", expectations="x + I(x**2)")
        .fit(frame)
        .quantity("expectations")
        .query("`class` == '1'")
    )
    own = frame.x[y]
    np.testing.assert_allclose(table["claim_1"], [own.mean(), (own**2).mean()], rtol=0.01)
    for claim in ("claim_1", "claim_2"):
        assert (table[f"{claim}_upper"] - table[f"{claim}_lower"]).iloc[0] == pytest.approx(
            3.29 * own.sem(), rel=0.25
        )
    assert list(table["difference_lower"] > 0) == [False, True]


def test_the_marginal_effect_across_a_step_is_that_of_one_more(wells):
    fit = bm.Logistic("switch ~ I(education > 0) + arsenic * distance", sampler=POINT).fit(wells)
    change = (
        fit.predict(wells.assign(education=wells.education + 1))["ml"] - fit.predict(wells)["ml"]
    )
    assert fit.quantity("marginal_effects", variables=["education"])["ml"].item() == pytest.approx(
        change.mean()
    )
    assert list(fit.quantity("odds_ratios")["stands_alone"]) == [True, False, False, False]


@pytest.mark.parametrize("kind", ["lognormal", "mostly zero"])
def test_the_default_prior_stays_weak_for_a_very_skewed_variable(kind, rng):
    x = rng.lognormal(0, 2.5, 3000)
    if kind == "mostly zero":
        x = np.append(1e5, rng.exponential(2, 2999) * (rng.random(2999) < 0.04))
    frame = pd.DataFrame({"x": x, "y": rng.random(3000) < expit(x - 1)})
    row = bm.Logistic("y ~ x", sampler=POINT).fit(frame).summary().loc["x"]
    assert abs(row["map"] - row["ml"]) < 0.25 * row["ml_se"]


@pytest.mark.parametrize("draws", [True, 1, 0, 2.5])
def test_too_few_draws_for_an_interval_are_refused(draws, wells):
    with pytest.raises(bm.InputError, match="at least 20"):
        example("wells").predict(wells, draws=draws)


def test_a_large_prediction_leaves_warnings_on(monkeypatch, rng):
    monkeypatch.setenv("BAYES_MAXENT_CORES", "4")
    rows = pd.DataFrame(rng.normal(size=(600_000, 3)), columns=list("abc"))
    formula = "y ~ bs(a, df=5) + poly(b, 3) * I(c**2) + exp(c)"
    model = bm.Logistic(formula, sampler={"draws": 200})
    fit = model.fit(rows[:2000].assign(y=rng.integers(2, size=2000)))
    with warnings.catch_warnings(record=True, action="always") as said:
        before = list(warnings.filters)
        fit.predict(rows.assign(c=rows["c"].mask(rows.index == 7)), draws=20)
        assert warnings.filters == before
    assert "No prediction for 1 row: c is missing" in [str(own.message) for own in said]
    assert all(own.category is bm.FitWarning for own in said)
