import numpy as np
import pandas as pd
import pytest
from conftest import DIE, POINT, assert_posterior, data, example, grid_moments, interval
from scipy import integrate, optimize, stats
from scipy.special import comb, digamma, logsumexp, softmax, xlogy

import bayes_maxent as bm

FACES = np.arange(1, 7)
LINE = (-np.inf, np.inf)


def test_die_matches_its_moment_equation():
    lam = optimize.brentq(lambda x: softmax(x * FACES) @ FACES - 4.5, 0, 1, xtol=1e-14)
    p, fit = softmax(lam * FACES), example("dice")
    assert fit.summary()["ml"].item() == pytest.approx(lam)
    assert fit.summary()["ml_se"].item() == pytest.approx((1000 * p @ (FACES - 4.5) ** 2) ** -0.5)
    np.testing.assert_allclose(
        fit.predict(pd.DataFrame({"face": [*FACES, 7]}))["ml"], [*p, 0], rtol=1e-6
    )
    assert fit.quantity("entropy")["ml"].item() == pytest.approx(stats.entropy(p))
    assert fit.quantity("moments")["ml"].item() == pytest.approx(4.5)


@pytest.mark.parametrize("solver", ["newton", "gradient-ascent", "iterative-scaling"])
def test_every_solver_finds_the_entropy_maximizing_primal(solver):
    constraints = optimize.LinearConstraint([FACES**0, FACES, FACES**2], [1, 4, 18.5], [1, 4, 18.5])
    primal = optimize.minimize(
        lambda p: xlogy(p, p).sum(),
        np.full(6, 1 / 6),
        method="SLSQP",
        bounds=[(1e-9, 1)] * 6,
        constraints=constraints,
        tol=1e-14,
    )
    fit = bm.Maxent(
        "face + I(face**2)", support=DIE, moments={"face": 4, "I(face**2)": 18.5}, solver=solver
    ).fit()
    np.testing.assert_allclose(
        fit.predict(pd.DataFrame({"face": FACES}))["ml"], primal.x, atol=1e-6
    )
    assert fit.diagnostics is None
    if solver != "newton":
        assert f"found by {solver}" in fit.notices[0]
        assert (fit.quantity("convergence").groupby("solver")["gap"].last() < 1e-8).all()


@pytest.mark.parametrize(
    ("family", "prior"),
    [
        ("normal", stats.norm(0, 0.7)),
        ("laplace", stats.laplace(0, 0.7)),
        ("student-t", stats.t(4, 0, 0.7)),
    ],
)
def test_posterior_and_map_match_quadrature(family, prior):
    def log_posterior(lam):
        return 3 * (5.5 * lam[:, 0] - logsumexp(lam * FACES, axis=1)) + prior.logpdf(lam[:, 0])

    model = bm.Maxent(
        "face",
        support=DIE,
        moments={"face": 5.5},
        n=3,
        prior={"family": family, "scale": 0.7, "autoscale": False},
    )
    fit, grid = model.fit(), np.linspace(-3, 15, 180_001)
    assert_posterior(fit, *grid_moments(log_posterior, grid))
    assert fit.summary()["map"].item() == pytest.approx(
        grid[log_posterior(grid[:, None]).argmax()], abs=2e-4
    )


@pytest.mark.parametrize("family", ["learned", "horseshoe"])
def test_hierarchical_posterior_matches_a_weighted_prior_sample(family, rng):
    scales = np.abs(rng.normal(size=2_000_000))
    if family == "horseshoe":
        scales = (
            np.abs(rng.standard_cauchy((2, len(scales))).prod(axis=0)) ** -2 + 2.5**-2
        ) ** -0.5
    lam = scales * rng.normal(size=len(scales))
    weights = softmax(8 * (4.5 * lam - logsumexp(lam[:, None] * FACES, axis=1)))
    mean = weights @ lam
    fit = bm.Maxent(
        "face",
        support=DIE,
        moments={"face": 4.5},
        n=8,
        prior={"family": family, "scale": 1, "autoscale": False},
    ).fit()
    assert_posterior(fit, mean, np.sqrt(weights @ (lam - mean) ** 2))
    assert 0 < fit.summary()["map"].item() < fit.summary()["ml"].item()
    assert "the mode given the prior's learned scale" in fit.notices[0]


@pytest.mark.parametrize("ends", [(0, 100), (-1e6, 1e6), LINE])
def test_a_narrow_peak_is_the_gaussian_however_wide_the_interval(ends, rng):
    x = rng.normal(50.3, 0.1, 272)
    fit = bm.Maxent("x + I(x**2)", support=interval("x", *ends), sampler=POINT).fit(
        pd.DataFrame({"x": x})
    )
    np.testing.assert_allclose(fit.summary()["ml"], np.array([x.mean(), -0.5]) / x.var(), rtol=1e-5)
    assert fit.ml.log_likelihood == pytest.approx(
        stats.norm(x.mean(), x.std()).logpdf(x).sum(), abs=0.005
    )


def test_a_narrow_peak_is_found_from_moments_alone():
    fit = bm.Maxent(
        "x + I(x**2)",
        support=interval("x", 0, 1000),
        moments={"x": 503.1, "I(x**2)": 503.1**2 + 0.01},
    ).fit()
    assert fit.summary()["ml"].iloc[1] == pytest.approx(-50, rel=1e-5)


def test_features_that_are_infinite_at_the_ends_give_the_beta():
    moments = {"log(x)": digamma(0.6) - digamma(3.6), "log(1 - x)": digamma(3) - digamma(3.6)}
    fit = bm.Maxent("log(x) + log(1 - x)", support=interval("x", 0, 1), moments=moments).fit()
    np.testing.assert_allclose(fit.summary()["ml"], [-0.4, 2], rtol=1e-6)


def test_z_is_right_at_every_posterior_draw():
    fit = example("faithful_degree6")
    x = np.linspace(1, 6, 20_001)
    densities = fit.predict(pd.DataFrame({"eruptions": x}), draws=200)
    assert fit.ok
    assert fit.diagnostics.attempts > 1  # it takes smaller steps to get past the wall
    for column in ("ml", "map", "mean"):
        assert integrate.simpson(densities[column], x=x) == pytest.approx(1, abs=0.01 / 272)


def test_exponential_posterior_stays_where_z_is_finite():
    x = pd.DataFrame({"x": [2.5, 3.0, 6.5]})
    fit = bm.Maxent(
        "x", support=interval("x", 2, np.inf), prior={"scale": 2, "autoscale": False}
    ).fit(x)
    assert fit.summary()["ml"].item() == pytest.approx(-0.5)
    assert fit.idata["posterior"]["lam"].max() < 0
    assert fit.idata["prior"]["lam"].max() < 0
    assert_posterior(
        fit,
        *grid_moments(
            lambda p: (6 * p + 3 * np.log(-p) - p**2 / 8)[:, 0], np.linspace(-8, -1e-6, 9000)
        ),
    )


def test_gaussian_posterior_matches_quadrature_on_five_points():
    x = np.array([-1.0, 0.2, 0.4, 1.1, 2.0])

    def log_posterior(lam):
        variance = -0.5 / lam[:, 1:]
        return (
            stats.norm(lam[:, :1] * variance, variance**0.5).logpdf(x).sum(axis=1)
            - (lam**2).sum(axis=1) / 8
        )

    fit = bm.Maxent(
        "x + I(x**2)", support=interval("x", *LINE), prior={"scale": 2, "autoscale": False}
    ).fit(pd.DataFrame({"x": x}))
    assert_posterior(
        fit, *grid_moments(log_posterior, np.linspace(-4, 7, 500), np.linspace(-5, -1e-3, 500))
    )


@pytest.mark.parametrize("ends", [(-150, 250), LINE])
def test_two_variables_give_the_bivariate_normal(ends):
    frame, formula = data("faithful"), "eruptions * waiting + I(eruptions**2) + I(waiting**2)"
    fit = bm.Maxent(
        formula, support=interval("eruptions", *ends) | interval("waiting", *ends), sampler=POINT
    ).fit(frame)
    expected = stats.multivariate_normal(frame.mean(), frame.cov(ddof=0)).pdf(frame)
    np.testing.assert_allclose(fit.predict(frame)["ml"], expected, rtol=1e-4)
    marginal = fit.quantity("distribution").query("variable == 'waiting'")
    np.testing.assert_allclose(
        marginal["ml"],
        stats.norm(frame.waiting.mean(), frame.waiting.std(ddof=0)).pdf(
            marginal["value"].astype(float)
        ),
        atol=1e-4,
    )


@pytest.mark.parametrize("as_table", [True, False])
def test_a_base_measure_gives_the_binomial(as_table):
    k = np.arange(21)
    support, base = (
        (pd.DataFrame({"k": k, "ways": comb(20, k)}), "ways")
        if as_table
        else ({"k": {"values": k}}, "comb(20, k)")
    )
    fit = bm.Maxent("k", support=support, base=base, moments={"k": 6}).fit()
    np.testing.assert_allclose(
        fit.predict(pd.DataFrame({"k": k}))["ml"], stats.binom(20, 0.3).pmf(k), rtol=1e-6
    )


def test_data_name_the_states_of_a_table(tmp_path):
    states = pd.DataFrame({"word": ["a", "b", "c", "d"], "short": [1, 1, 0, 0]})
    bm.Maxent("short", support=states, sampler=POINT).fit(
        pd.DataFrame({"word": list("aaabbbbccd")})
    ).save(tmp_path / "fit.nc")
    np.testing.assert_allclose(
        bm.load(tmp_path / "fit.nc").predict(states[["word"]])["ml"], [0.35, 0.35, 0.15, 0.15]
    )


@pytest.mark.parametrize("support", [DIE, interval("face", 1, 6)])
def test_moments_on_the_boundary_have_a_posterior_and_no_ml(support):
    fit = bm.Maxent("face", support=support, moments={"face": 6}, n=10).fit()
    assert (fit.ml.exists, fit.ml.diverging, fit.ok) == (False, ["face"], True)
    assert fit.summary()[["map", "lower"]].gt(0).all(axis=None)


def test_an_unseen_label_is_not_dropped_but_has_no_ml():
    fit = bm.Maxent("c", support={"c": {"values": ["a", "b", "z"]}}, sampler=POINT).fit(
        pd.DataFrame({"c": list("aabab")})
    )
    assert fit.ml.diverging == ["c[T.z]"]


@pytest.mark.parametrize(
    ("formula", "support", "moments", "words"),
    [
        ("face", DIE, {"face": 7}, r"E\[face\] = 7 cannot"),
        ("face", interval("face", 1, 6), {"face": 6.001}, "cannot be attained"),
        ("face + I(face**2)", DIE, {"face": 3.5, "I(face**2)": 12.3}, "cannot be attained"),
        ("x + I(x**2)", interval("x", *LINE), {"x": 1, "I(x**2)": 0.5}, "cannot be attained"),
        ("x", interval("x", 0, np.inf), {"x": -1}, "cannot be attained"),
        ("x", interval("x", *LINE), {"x": 1}, "cannot be normalized"),
        ("x + I(x**3)", interval("x", *LINE), {"x": 1, "I(x**3)": 2}, "finite bounds"),
        ("face + I(2 * face)", DIE, {"face": 3, "I(2 * face)": 7}, "contradicts"),
        ("face", DIE, {"fase": 3}, "Did you mean 'face'"),
        ("poly(face, 2)", DIE, {"face": 3}, "learned from data"),
    ],
)
def test_what_cannot_be_matched_is_refused(formula, support, moments, words):
    with pytest.raises(bm.InputError, match=words):
        bm.Maxent(formula, support=support, moments=moments, n=10).fit()


def test_data_outside_the_support_are_refused():
    with pytest.raises(bm.InputError, match=r"'eruptions'.*'1.8' in row 1, which is outside"):
        bm.Maxent("eruptions", support=interval("eruptions", 2, 6)).fit(data("faithful"))


@pytest.mark.parametrize(
    ("formula", "ends", "lam", "truth"),
    [
        ("x + I(x**2)", (-1, 40), [0, -0.5], stats.truncnorm(-1, 40)),
        ("x + I(x**2)", LINE, [1, -0.125], stats.norm(4, 2)),
        ("x", (3, np.inf), [-2], stats.expon(3, 0.5)),
    ],
)
def test_simulation_at_a_given_lambda(formula, ends, lam, truth):
    drawn = bm.Maxent(formula, support=interval("x", *ends)).simulate(lam, 50_000)
    assert stats.kstest(drawn["x"], truth.cdf).pvalue > 0.001


def test_a_listed_value_matches_despite_rounding():
    fit = bm.Maxent("x", support={"x": {"values": np.arange(0, 1, 0.1)}}, moments={"x": 0.45}).fit()
    rows = pd.DataFrame({"x": np.float32([0.3, 0.7, 0.35])})
    np.testing.assert_allclose(fit.predict(rows)["ml"], [0.1, 0.1, 0])


@pytest.mark.parametrize(
    ("formula", "mean"), [("I(x > 20)", np.exp(-2)), ("hinge(x, 50)", 10 * np.exp(-5))]
)
def test_a_step_or_a_kink_far_out_rules_out_the_closed_form(formula, mean):
    moments = {"x": 10, formula: mean}
    fit = bm.Maxent(f"x + {formula}", support=interval("x", 0, np.inf), moments=moments).fit()
    np.testing.assert_allclose(fit.summary()["ml"], [-0.1, 0], atol=1e-5)
