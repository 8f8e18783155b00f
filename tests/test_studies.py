"""Clusters, strata, sampling weights, and data that vary more than the model allows."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from conftest import DIE, POINT, data, interval
from scipy.special import expit

import bayes_maxent as bm

POISSON = {"support": {"k": {"values": range(100)}}, "base": "1 / factorial(k)"}


def visits(rng, people=60, each=10, sd=1.5):
    person = np.arange(people).repeat(each)
    rows = pd.DataFrame({"person": person, "x": rng.normal(size=len(person))})
    rows["treated"], rows["region"] = person % 2, person // 6
    chance = expit(0.5 * rows["x"] + 0.5 * rows["treated"] + rng.normal(0, sd, people)[person])
    return rows.assign(y=1 * (rng.random(len(rows)) < chance), w=rng.lognormal(5, 0.5, len(rows)))


def glm(rows, **options):
    features = sm.add_constant(rows[["x", "treated"]])
    return sm.GLM(rows["y"], features, sm.families.Binomial(), **options)


def test_clustered_errors_are_statsmodels_and_everything_inherits_them(rng, tmp_path):
    rows = visits(rng)
    bm.Logistic("y ~ x + treated", cluster="person").fit(rows).save(tmp_path / "fit.nc")
    fit, plain = bm.load(tmp_path / "fit.nc"), bm.Logistic("y ~ x + treated").fit(rows)
    options = {"groups": rows["person"], "use_correction": False}
    expected = glm(rows).fit(cov_type="cluster", cov_kwds=options).bse * (60 / 59) ** 0.5
    np.testing.assert_allclose(fit.summary()["ml_se"], expected, rtol=1e-4)
    np.testing.assert_allclose(fit.summary()["sd"], 1.04 * expected, rtol=0.06)
    widths = [
        (own["upper"] - own["lower"]).iloc[0]
        for own in (f.predict(pd.DataFrame({"x": [0], "treated": [0]})) for f in (fit, plain))
    ]
    ratio = expected["const"] / glm(rows).fit().bse["const"]
    assert widths[0] / widths[1] == pytest.approx(ratio, rel=0.12)
    assert "60 clusters of person" in fit.text()


def test_a_survey_has_the_linearized_errors_whatever_the_scale_of_its_weights(rng):
    rows = visits(rng).assign(psu=lambda own: own["person"] % 6)
    keys = {"sampling_weights": "w", "cluster": "psu", "strata": "region", "sampler": POINT}
    model = bm.Logistic("y ~ x + treated", **keys)
    weighted = glm(rows, var_weights=rows["w"])
    ml = weighted.fit().params
    totals = pd.DataFrame(weighted.score_obs(ml)).groupby([rows["region"], rows["psu"]]).sum()
    centred = (totals - totals.groupby("region").transform("mean")).to_numpy()
    spread = centred @ np.linalg.inv(weighted.hessian(ml)) * (6 / 5) ** 0.5
    for scale in (1, 1e-4):
        fit = model.fit(rows.assign(w=rows["w"] * scale))
        np.testing.assert_allclose(fit.summary()["ml"], ml, atol=1e-6)
        np.testing.assert_allclose(fit.summary()["ml_se"], np.linalg.norm(spread, axis=0), 1e-4)
    assert fit.to_dict()["n"] == len(rows)
    chances = weighted.fit().predict()
    effect = np.average(chances * (1 - chances), weights=rows["w"]) * ml["x"]
    found = fit.quantity("marginal_effects", variables=["x"])["ml"].item()
    assert found == pytest.approx(effect, rel=1e-4)


def kinds(rng):
    n = 150
    binary = pd.DataFrame(rng.integers(2, size=(n, 3)), columns=list("abc"))
    numbers = pd.DataFrame({"x": rng.normal(size=n), "y": rng.integers(2, size=n)})
    presence = {"formula": "y ~ x", "features": "linear", "prior": {"scale": 10}}
    exact = {"generative": "exact", "support": interval("x", -5, 5)}
    return {
        "die": (
            bm.Maxent,
            {"formula": "face", "support": DIE},
            binary.assign(face=1 + binary.a * 4),
        ),
        "gaussian": (
            bm.Maxent,
            {"formula": "x + I(x**2)", "support": interval("x", -np.inf, np.inf)},
            numbers,
        ),
        "multinomial": (bm.Logistic, {"formula": "y ~ x"}, numbers.assign(y=np.arange(n) % 3)),
        "generative": (bm.Logistic, {"formula": "y ~ x"} | exact, numbers),
        "choice": (
            bm.Choice,
            {"formula": "took ~ cost", "alternatives": ["a", "b"]},
            pd.DataFrame({"cost_a": numbers.x, "cost_b": 0, "took": rng.choice(["a", "b"], n)}),
        ),
        "ising": (bm.Pairwise, {}, binary),
        "pseudo": (bm.Pairwise, {"likelihood": "pseudo"}, binary),
        "presence": (bm.Presence, presence, numbers),
    }


KINDS = list(kinds(np.random.default_rng(0)))


@pytest.mark.parametrize("kind", KINDS)
def test_copies_of_a_row_in_one_cluster_add_nothing_and_weights_act_as_counts(kind, rng):
    model, keys, rows = kinds(rng)[kind]
    once = model(**keys, robust=True, sampler=POINT).fit(rows).summary()
    copies = pd.concat([rows.assign(id=range(len(rows)))] * 4, ignore_index=True)
    fit = model(**keys, cluster="id").fit(copies)
    np.testing.assert_allclose(fit.summary()["ml_se"], once["ml_se"], rtol=1e-3)
    np.testing.assert_allclose(fit.summary()["sd"], once["ml_se"], rtol=0.12)
    assert len(fit.loo().pointwise) == len(rows)
    assert fit.predictive_check()["p"].between(0, 1).all()

    rows = rows.assign(w=rng.integers(1, 5, len(rows)))
    weighted, counted = (
        model(**keys, **{key: "w"}, sampler=POINT).fit(rows).summary()["ml"]
        for key in ("sampling_weights", "weights")
    )
    np.testing.assert_allclose(weighted, counted, atol=1e-5)


def test_cross_validation_leaves_out_whole_clusters_as_arviz_does(rng):
    fit = bm.Logistic("y ~ x + treated", cluster="person").fit(visits(rng))
    assert fit.idata["log_likelihood"].sizes["cluster"] == 60
    assert az.loo(fit.idata).elpd == pytest.approx(fit.loo().elpd, abs=0.1)
    with pytest.raises(bm.InputError, match="only one of them has `cluster`"):
        bm.compare({"a": fit, "b": bm.Logistic("y ~ x").fit(visits(rng))})


def test_predictive_checks_allow_for_clusters(rng):
    rows = visits(rng, 30, 100, sd=2).assign(x=lambda own: rng.normal(size=30)[own["person"]])
    plain, clustered = (
        bm.Logistic("y ~ x", cluster=cluster).fit(rows).predictive_check()["p"]
        for cluster in (None, "person")
    )
    assert not plain.between(0.01, 0.99).all()
    assert clustered.between(0.01, 0.99).all()


REFUSED = {
    "too few to estimate": ("y ~ x", {"cluster": "treated"}),
    "needs 1[0-3]": ("y ~ poly(x, 12)", {"cluster": "region", "prior": {"family": "normal"}}),
    "comes from one cluster": ("y ~ x + I(person == 7)", {"cluster": "person"}),
    "`sampling_weights: w`.$": ("y ~ x", {"weights": "w"}),
    "600 rows into .* `counts: true`": ("y ~ x", {"weights": "rounded"}),
    "cannot be negative": ("y ~ treated", {"sampling_weights": "x"}),
}


@pytest.mark.parametrize("words", REFUSED)
def test_what_the_study_cannot_support_is_refused(words, rng):
    formula, keys = REFUSED[words]
    rows = visits(rng, sd=0).assign(rounded=lambda own: own["w"].round())
    with pytest.raises(bm.InputError, match=words):
        bm.Logistic(formula, sampler=POINT, **keys).fit(rows)


def test_a_cluster_holds_whole_choice_sets():
    with pytest.raises(bm.InputError, match="differs within a set"):
        bm.Choice("chosen ~ cost", group="traveller", cluster="mode").fit(data("travel_mode"))


def test_the_dot_skips_the_design_and_rows_without_one_are_left_out(rng):
    rows = visits(rng).astype({"person": float})
    rows.loc[0, "person"], rows.loc[1, "w"] = np.nan, 0
    keys = {"sampling_weights": "w", "cluster": "person", "strata": "region", "missing": [9]}
    fit = bm.Logistic("y ~ .", sampler=POINT, **keys).fit(rows)
    assert list(fit.summary().index) == ["Intercept", "x", "treated"]
    assert fit.notices[:2] == [
        "1 row was left out: the cluster is missing",
        "1 row was left out: the sampling weight is 0",
    ]


def test_overdispersion_is_said_and_quoted_but_leaves_the_posterior_alone(rng, tmp_path):
    counts = pd.DataFrame({"k": rng.negative_binomial(2, 0.25, 2000)})
    fit = bm.Maxent("k", **POISSON).fit(counts)
    row, total = fit.summary().iloc[0], counts["k"].sum()
    assert row["sd"] == pytest.approx(total**-0.5, rel=0.06)
    assert row["robust_sd"] == pytest.approx(counts["k"].std() * 2000**0.5 / total, rel=0.06)
    assert fit.ok
    assert f"factor of up to {(counts['k'].var() / counts['k'].mean()) ** 0.5:.1f}" in fit.verdict
    assert "robust 5%" in fit.text()
    assert fit.robust.summary()["lower"].item() == row["robust_lower"]
    bm.report(fit, tmp_path / "report.html")
    assert "robust intervals" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_rows_of_trials_that_vary_too_much_are_noticed(rng):
    x = rng.normal(size=80)
    hits = rng.binomial(50, expit(x + rng.normal(size=80)))
    rows = pd.DataFrame({"x": x, "hits": hits, "misses": 50 - hits})
    assert "too narrow" in bm.Logistic("cbind(hits, misses) ~ x", sampler=POINT).fit(rows).verdict


def test_a_true_model_is_seldom_called_too_narrow(rng):
    model = bm.Maxent("k", sampler=POINT, **POISSON)
    fits = [model.fit(pd.DataFrame({"k": rng.poisson(3, 40)})) for _ in range(60)]
    assert sum(bool(fit.caveat) for fit in fits) <= 2


def test_adjusted_draws_stay_where_z_is_finite(rng):
    rows = pd.DataFrame({"x": rng.lognormal(0, 2, 12)})
    fit = bm.Maxent("x", support=interval("x", 0, np.inf), robust=True).fit(rows)
    assert (fit.chains < 0).all()


def test_clusters_of_presences_stand_beside_a_background_without_any(rng):
    found = pd.DataFrame({"x": rng.normal(1, 1, 40), "trip": range(40), "w": rng.random(40)})
    keys = {"features": "linear", "background": pd.DataFrame({"x": rng.normal(size=3000)})}
    once = bm.Presence("x", **keys).fit(found).summary().loc["x"]
    fit = bm.Presence("x", cluster="trip", **keys).fit(pd.concat([found] * 5))
    assert "40 clusters of trip" in fit.text()
    assert fit.summary().loc["x", "sd"] == pytest.approx(once["sd"], rel=0.3)
    assert set(fit.quantity("validation")["presences_scored"]) == {40}
    weighted = bm.Presence("x", sampling_weights="w", **keys).fit(found)
    assert weighted.predictive_check()["p"].notna().all()
