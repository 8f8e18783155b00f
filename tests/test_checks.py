"""Cross-validation, comparison, sensitivity, calibration and the study."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
from conftest import DIE, data, example, interval
from scipy.special import expit, logsumexp

import bayes_maxent as bm
from bayes_maxent.checks.loo import Loo
from bayes_maxent.checks.study import run_study


@pytest.mark.parametrize(
    "name",
    ["penguins", "faithful_degree4", "travel_mode", "verbal_aggression", "penguins_generative"],
)
def test_loo_matches_arviz_and_the_likelihood(name):
    fit = example(name)
    assert fit.loo().elpd == pytest.approx(az.loo(fit.with_log_likelihood(), reff=1).elpd, abs=0.05)
    units = fit.family.units()
    counts, log_likelihood = units.counts, units.log_likelihood
    pointwise = log_likelihood(fit.estimates().ml[None])(np.arange(len(counts)))
    assert counts @ pointwise[:, 0] == pytest.approx(fit.ml.log_likelihood)


def test_loo_leaves_out_individuals_and_not_weighted_rows():
    fit = bm.Logistic("y ~ 1", weights="w").fit(pd.DataFrame({"y": [0, 1], "w": [30, 10]}))
    lam = np.linspace(-8, 8, 4001)

    def evidence(zeros, ones):
        return logsumexp(zeros * np.log(expit(-lam)) + ones * np.log(expit(lam)) - lam**2 / 200)

    exact = 40 * evidence(30, 10) - 30 * evidence(29, 10) - 10 * evidence(30, 9)
    assert fit.loo().elpd == pytest.approx(exact, abs=0.15)


def test_comparison_chooses_the_degree_for_old_faithful():
    table = bm.compare({f"degree {d}": example(f"faithful_degree{d}") for d in (2, 4, 6)})
    assert list(table["model"]) == ["degree 6", "degree 4", "degree 2"]
    assert (table["elpd_diff"] < -2 * table["diff_se"])[1:].all()


@pytest.mark.parametrize(
    ("words", "variable", "change", "keys"),
    [
        ("data differ", "eruptions", lambda f: f[1:], {}),
        ("data differ in 'eruptions'", "eruptions", lambda f: f * 1.01, {}),
        ("targets differ", "waiting", lambda f: f / 20, {}),
        ("base measures differ", "eruptions", lambda f: f, {"base": "eruptions"}),
    ],
)
def test_comparison_refuses_unlike_fits(words, variable, change, keys):
    other = bm.Maxent(variable, support=interval(variable, 1, 6), **keys).fit(
        change(data("faithful"))
    )
    with pytest.raises(bm.InputError, match=words):
        bm.compare({"a": example("faithful_degree2"), "b": other})


def test_predictive_check_finds_the_missing_second_mode():
    def p(degree):
        return (
            example(f"faithful_degree{degree}")
            .predictive_check()
            .set_index("statistic")
            .loc["median of eruptions", "p"]
        )

    assert p(2) < 0.01 < p(6) < 0.99


def test_sensitivity_is_flagged_only_where_the_prior_matters():
    assert example("wells").sensitivity()["sensitivity"].max() < 0.05
    assert example("penguins_separated").sensitivity()["sensitivity"].max() > 0.05


def test_calibration_passes_a_right_likelihood_and_catches_a_wrong_one(tmp_path):
    model = bm.Maxent(
        "face",
        support=DIE,
        moments={"face": 4},
        n=40,
        prior={"scale": 0.5},
        sampler={"draws": 200, "retries": 0},
    )
    right, wrong = (model.calibrate(replications=80, power=power) for power in (1, 5))
    assert (right.ok, wrong.ok) == (True, False)
    assert wrong.coverage(0.9).item() < 0.7 < 0.8 < right.coverage(0.9).item()
    bm.report(wrong, tmp_path / "page.html")
    assert "NOT CALIBRATED" in (tmp_path / "page.html").read_text()


def test_study_finds_a_root_n_gap_only_under_the_true_model(tmp_path):
    study = run_study(60, (200, 2000, 20_000))
    rates = study.rates()
    np.testing.assert_allclose(rates["power of n"], [-0.5, -0.5, 0, 0], atol=0.1)
    bm.report(study, tmp_path / "study.html")
    assert (tmp_path / "study.html").read_text().count("<img") == 6


def test_the_limit_on_pareto_k_falls_with_few_draws():
    pointwise = pd.DataFrame({"count": [1, 2], "pareto_k": [0.45, 0.6]})
    assert [Loo(pointwise, draws).unreliable for draws in (100, 4000)] == [2, 0]
