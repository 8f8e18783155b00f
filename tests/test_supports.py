"""Densities on any support where Z is finite, from rounded values, and from inexact moments."""

import numpy as np
import pandas as pd
import pytest
from conftest import DIE, POINT, assert_posterior, data, grid_moments, interval
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, stats
from scipy.special import digamma, gammaln, softmax, zeta

import bayes_maxent as bm

LINE, HALF, FACES = (-np.inf, np.inf), (0, np.inf), np.arange(1, 7)
COUNTS = {"x": {"integers": [0, np.inf]}}


def fitted(formula, ends, x, **keys):
    return bm.Maxent(formula, support=interval("x", *ends), **keys).fit(pd.DataFrame({"x": x}))


def density(fit, x):
    return fit.predict(pd.DataFrame({"x": x}))


@given(st.floats(-1.5, 5), st.floats(-12, 12))
def test_a_gamma_of_any_shape_and_scale_is_scipys(log_shape, log_scale):
    x = np.random.default_rng(0).gamma(np.exp(log_shape), np.exp(log_scale), 200)
    shape, _, scale = stats.gamma.fit(x, floc=0)
    fit = fitted("x + log(x)", HALF, x, sampler=POINT)
    np.testing.assert_allclose(fit.summary()["ml"] + [0, 1], [-1 / scale, shape], rtol=1e-4)
    np.testing.assert_allclose(density(fit, x)["ml"], stats.gamma.pdf(x, shape, 0, scale), 1e-3)


@pytest.mark.parametrize(
    ("formula", "ends", "family", "shapes", "fixed"),
    [
        ("log(x) + I(log(x)**2)", HALF, stats.lognorm, [1.5], {"floc": 0}),
        ("log(x) + log(1 - x)", (0, 1), stats.beta, [0.5, 0.7], {"floc": 0, "fscale": 1}),
        ("log(x)", (1, np.inf), stats.pareto, [1.5], {"floc": 0, "fscale": 1}),
        ("abs(x)", LINE, stats.laplace, [], {"floc": 0}),
    ],
    ids=["lognormal", "beta", "pareto", "laplace"],
)
def test_named_densities_are_scipys(formula, ends, family, shapes, fixed, rng):
    x = family.rvs(*shapes, size=300, random_state=rng)
    found = density(fitted(formula, ends, x, sampler=POINT), x)["ml"]
    np.testing.assert_allclose(found, family.pdf(x, *family.fit(x, **fixed)), rtol=1e-3)


def test_a_posterior_that_meets_the_edge_of_finite_z_matches_its_closed_form(rng):
    x = rng.gamma(2, size=8)
    fit = fitted("x + log(x)", HALF, x, prior={"scale": 3, "autoscale": False})

    def log_posterior(lam):
        rate, shape = -lam[:, 0], lam[:, 1] + 1
        log_z = gammaln(shape) - shape * np.log(rate)
        return lam @ [x.sum(), np.log(x).sum()] - len(x) * log_z - (lam**2).sum(axis=1) / 18

    grid = np.linspace(-10, -1e-4, 900), np.linspace(-1 + 1e-4, 15, 900)
    assert_posterior(fit, *grid_moments(log_posterior, *grid))
    assert (fit.chains[..., 0] < 0).all()
    assert (fit.chains[..., 1] > -1).all()


@pytest.mark.parametrize("mean", [0.3, 200, 1e6])
def test_a_poisson_of_any_mean(mean):
    keys = {"support": COUNTS, "base": "1 / factorial(x)", "moments": {"x": mean}}
    fit, x = bm.Maxent("x", **keys).fit(), np.floor(mean) + np.arange(3)
    assert fit.summary()["ml"].item() == pytest.approx(np.log(mean), abs=1e-5)
    np.testing.assert_allclose(density(fit, x)["ml"], stats.poisson.pmf(x, mean), rtol=1e-3)


def test_a_power_law_on_the_whole_numbers_has_zetas_normalizer(rng):
    model = bm.Maxent("log(x)", support={"x": {"integers": [1, np.inf]}}, sampler=POINT)
    x = rng.zipf(2.2, 300)
    best = optimize.minimize_scalar(
        lambda s: s * np.log(x).mean() + np.log(zeta(s)), bounds=(1.1, 5), options={"xatol": 1e-8}
    )
    assert -model.fit(pd.DataFrame({"x": x})).summary()["ml"].item() == pytest.approx(best.x, 1e-4)


def test_a_quartic_on_the_line_has_its_moments():
    moments = {"x": 0, "I(x**2)": 1, "I(x**3)": 0.2, "I(x**4)": 2.2}
    fit = bm.Maxent(" + ".join(moments), support=interval("x", *LINE), moments=moments).fit()
    x = np.linspace(-8, 8, 4001)
    found = integrate.simpson(x ** np.arange(5)[:, None] * density(fit, x)["ml"].to_numpy(), x=x)
    np.testing.assert_allclose(found, [1, *moments.values()], atol=1e-5)


@pytest.mark.parametrize(("degree", "ends"), [(8, (1, 6)), (4, (-1000, 1000))])
def test_old_faithful_passes_its_verdict_beside_a_wall(degree, ends):
    assert fitted(f"poly(x, {degree})", ends, data("faithful")["eruptions"]).ok


def test_a_very_wide_interval_gives_what_the_line_gives(rng):
    x = rng.normal(size=300)
    wide, line = (fitted("poly(x, 4)", ends, x) for ends in ((-1e4, 1e4), LINE))
    assert wide.diagnostics.method == "slice"
    np.testing.assert_allclose(wide.summary()["ml"], line.summary()["ml"], atol=1e-3)
    assert_posterior(wide, line.summary()["mean"], line.summary()["sd"])


@pytest.mark.parametrize(
    ("formula", "ends"), [("poly(x, 3)", LINE), ("log(x)", HALF), ("I(x > 3)", HALF)]
)
def test_features_whose_z_is_never_finite_are_refused(formula, ends):
    with pytest.raises(bm.InputError, match="cannot be normalized"):
        fitted(formula, ends, data("faithful")["eruptions"])


def test_rounded_values_count_by_their_bins(rng):
    x = rng.normal(5, 0.6, 1000).round()
    mean, sd = stats.norm.fit(stats.CensoredData.interval_censored(x - 0.5, x + 0.5))
    fit = fitted("x + I(x**2)", LINE, x, resolution=1, sampler=POINT)
    np.testing.assert_allclose(fit.summary()["ml"], [mean / sd**2, -0.5 / sd**2], rtol=1e-3)
    masses = stats.norm.cdf(x + 0.5, mean, sd) - stats.norm.cdf(x - 0.5, mean, sd)
    assert fit.ml.log_likelihood == pytest.approx(np.log(masses).sum())


def test_a_spline_of_rounded_values_has_no_teeth_or_is_refused(rng):
    x, along = rng.normal(5, 1, 5000).round(), np.linspace(3.5, 6.5, 25)
    with pytest.raises(bm.InputError, match="`resolution: 1`"):
        fitted("bs(x, df=8)", (0, 10), x)
    fit = fitted("bs(x, df=8)", (0, 10), x, resolution=1)
    assert fit.ok
    for column in ("ml", "mean"):
        np.testing.assert_allclose(density(fit, along)[column], stats.norm.pdf(along, 5), atol=0.06)
    assert (fit.simulate(50, seed=1)["x"] % 1 == 0).all()


def test_a_moment_with_an_error_matches_a_grid_and_the_classic_solution():
    keys = {"support": DIE, "moments": {"face": 4.5}, "errors": {"face": 0.3}, "theta": 4}
    fit = bm.Maxent("face", **keys).fit()

    def misfit(lam):
        return ((softmax(np.outer(lam, FACES), axis=1) @ FACES - 4.5) / 0.3) ** 2 / 2

    def objective(lam):
        return misfit(lam)[0] + 4 * stats.entropy(softmax(lam * FACES), np.ones(6))

    def log_posterior(lam):
        shares = softmax(np.outer(lam, FACES), axis=1)
        volume = np.log(shares @ FACES**2 - (shares @ FACES) ** 2) / 2
        return volume - misfit(lam) - 4 * FACES.var() * lam[:, 0] ** 2 / 2

    assert fit.summary()["map"].item() == pytest.approx(optimize.minimize_scalar(objective).x, 1e-4)
    assert_posterior(fit, *grid_moments(log_posterior, np.linspace(-1, 2, 3000)))


@pytest.mark.parametrize("end", [1500, np.inf])
def test_a_rough_spread_keeps_its_error_bar(end):
    keys = {"moments": {"x": 600, "sd(x)": 105}, "errors": {"x": 20, "sd(x)": 17}}
    fit = bm.Maxent("x", support=interval("x", 0, end), **keys).fit()
    spread = fit.ask(parameters="(-2 * `I(x**2)`) ** -0.5").iloc[0]
    assert spread["ml"] == pytest.approx(105, rel=1e-3)
    np.testing.assert_allclose(spread[["lower", "upper"]].tolist(), [77, 133], atol=6)


def test_an_error_allows_for_a_mean_that_no_die_has():
    keys = {"support": DIE, "moments": {"face": 6.2}, "errors": {"face": 0.3}, "sampler": POINT}
    fit = bm.Maxent("face", **keys, theta=1).fit()
    assert not fit.ml.exists
    assert fit.quantity("moments")["error"].item() == pytest.approx(0.3)
    assert 5.5 < fit.quantity("moments")["map"].item() < 6


def test_targets_as_a_spread_or_as_quantiles():
    for spread in ({"sd(x)": 2}, {"var(x)": 4}):
        fit = bm.Maxent("x", support=interval("x", *LINE), moments={"x": 10} | spread).fit()
        np.testing.assert_allclose(fit.summary()["ml"], [10 / 4, -1 / 8])
    moments = {"median(x)": 3, "quantile(x, 0.9)": 6}
    fit = bm.Maxent("x", support=interval("x", 0, 10), moments=moments).fit()
    np.testing.assert_allclose(density(fit, [1, 4, 8])["ml"], [0.5 / 3, 0.4 / 3, 0.1 / 4], 1e-6)


def test_a_gamma_from_its_moments_answers_for_its_tail():
    moments = {"x": 6, "log(x)": digamma(3) + np.log(2)}
    fit = bm.Maxent("x + log(x)", support=interval("x", *HALF), moments=moments).fit()
    assert fit.ask(expect="x > 20")["ml"].item() == pytest.approx(stats.gamma.sf(20, 3, 0, 2), 1e-4)
    assert fit.ask(expect="exp(0.1 * x)")["ml"].item() == pytest.approx(0.8**-3, 1e-4)
    assert fit.ask(expect="exp(0.6 * x)")["ml"].item() == np.inf


def test_quantiles_hold_against_an_end_and_in_a_long_tail(rng):
    shares = np.array([1e-6, 1e-3, 0.5, 0.999])
    fit = bm.Maxent("x", support=interval("x", *HALF), moments={"x": 10}).fit()
    np.testing.assert_allclose(fit.ask(quantile=shares)["ml"], stats.expon.ppf(shares, 0, 10), 2e-3)
    fit = fitted("log(x)", (1, np.inf), 1 + rng.pareto(0.9, 300), sampler=POINT)
    expected = stats.pareto.ppf(shares, -1 - fit.summary()["ml"].item())
    np.testing.assert_allclose(fit.ask(quantile=shares)["ml"], expected, 1e-3)


def test_the_density_is_0_where_an_offset_is_infinite(rng):
    fit = fitted("x + offset(2 * log(x))", HALF, x := rng.gamma(3, size=100), sampler=POINT)
    expected = stats.gamma.pdf([0, 2], 3, 0, x.mean() / 3)
    np.testing.assert_allclose(density(fit, [0.0, 2])["ml"], expected, 1e-4)
