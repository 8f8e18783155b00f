"""s(x), against curves that are known and the definition of its penalty."""

import numpy as np
import pandas as pd
import pytest
from conftest import POINT, interval
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from scipy.special import expit, log_expit

import bayes_maxent as bm
from bayes_maxent.terms.design import Design

ALONG = pd.DataFrame({"x": np.linspace(0.2, 9.8, 40)})


def simulated(curve, n=1500, seed=0):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"x": rng.uniform(0, 10, n), "g": rng.choice(["a", "b"], n)})
    return rows.assign(y=1 * (rng.random(n) < expit(curve(rows))))


def test_the_penalty_is_the_integral_of_the_squared_curvature(rng):
    rows = pd.DataFrame({"x": rng.lognormal(size=200)})
    design, x = Design.learn("0 + s(x, k=8)", rows), np.linspace(-3, rows["x"].max() + 3, 40_001)
    curvatures = np.diff(design.matrix(pd.DataFrame({"x": x}))[:, 1:], 2, axis=0)
    integrals = curvatures.T @ curvatures
    assert integrals / integrals[0, 0] == pytest.approx(np.eye(6), abs=1e-3)
    assert np.abs(curvatures[x[1:-1] > rows["x"].max() + 0.01]).max() < 1e-12
    assert np.cov(design.matrix(rows).T)[0, 1:] == pytest.approx(0, abs=1e-9)


def test_ml_is_at_the_smoothness_that_restricted_ml_gives():
    rows = simulated(lambda rows: np.sin(rows["x"]))
    fit = bm.Logistic("y ~ s(x)", sampler=POINT).fit(rows)
    features, y = fit.features(rows).to_numpy(), rows["y"].to_numpy()

    def penalized(log_sd):
        penalty, b = np.diag([0, 0, *[np.exp(-2 * log_sd)] * 18]), np.zeros(20)
        for _ in range(20):
            p = expit(features @ b)
            information = features.T * (p * (1 - p)) @ features + penalty
            b += np.linalg.solve(information, features.T @ (y - p) - penalty @ b)
        height = log_expit((2 * y - 1) * (features @ b)).sum() - b @ penalty @ b / 2
        return 18 * log_sd + np.linalg.slogdet(information)[1] / 2 - height, b

    best = optimize.minimize_scalar(lambda log_sd: penalized(log_sd)[0], bounds=(-3, 4)).x
    assert fit.predict(rows)["ml"].to_numpy() == pytest.approx(
        expit(features @ penalized(best)[1]), abs=3e-3
    )


def test_each_level_learns_its_own_wiggliness():
    def curve(rows):
        return np.where(rows["g"] == "a", 1 + 1.5 * np.sin(rows["x"]), 0.2 * rows["x"] - 1)

    fit = bm.Logistic("y ~ s(x, by=g)").fit(simulated(curve, 3000))
    along = pd.concat([ALONG.assign(g="a"), ALONG.assign(g="b")])
    found, tau = (
        fit.predict(along),
        fit.tree["posterior"]["tau"].median(["chain", "draw"]).to_numpy(),
    )
    assert fit.ok
    assert np.abs(found["mean"] - expit(curve(along))).mean() < 0.03
    assert tau[0] > 10 * tau[1]
    assert "[7]" not in fit.text().split("\n\n")[1]


def test_a_density_of_unknown_shape(rng):
    x = np.append(rng.normal(3, 0.4, 600), rng.normal(6.5, 1, 1400)).clip(0, 10)
    fit = bm.Maxent("s(x)", support=interval("x", 0, 10)).fit(pd.DataFrame({"x": x}))
    truth = 0.3 * stats.norm.pdf(ALONG["x"], 3, 0.4) + 0.7 * stats.norm.pdf(ALONG["x"], 6.5, 1)
    assert fit.ok
    assert np.abs(fit.predict(ALONG)["mean"] - truth).mean() * 10 < 0.08


@given(st.floats(-1e4, 1e4), st.floats(1e-3, 1e3))
def test_units_and_origin_change_no_prediction(origin, unit):
    rows, model = (
        simulated(lambda rows: np.sin(rows["x"]), 400),
        bm.Logistic("y ~ s(x)", sampler=POINT),
    )
    other = rows.assign(x=origin + unit * rows["x"])
    before, after = (model.fit(own).predict(own)[["ml", "map"]].to_numpy() for own in (rows, other))
    assert after == pytest.approx(before, abs=1e-4)


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("s(x):g", "by=g"),
        ("s(x, y)", "of one variable"),
        ("s(x, k=2)", "from 3"),
        ("s(g)", "holds labels"),
        ("s(x > 3)", "three different values"),
        ("I(s(x) + 1)", "stand alone"),
    ],
)
def test_what_is_no_curve_is_refused(formula, words):
    with pytest.raises(bm.InputError, match=words):
        bm.Logistic(f"y ~ {formula}").fit(simulated(lambda rows: 0 * rows["x"], 50))
