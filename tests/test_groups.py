"""Group effects, against quadrature, dense algebra and the plain PyMC model."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from conftest import DIE, POINT, assert_posterior, data, example, grid_moments, interval
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from scipy.linalg import block_diag
from scipy.special import expit, log_expit, logsumexp

import bayes_maxent as bm
from bayes_maxent.backends import fused
from bayes_maxent.inference import draws
from bayes_maxent.inference.mixed import conditional
from bayes_maxent.inference.mixed.marginal import Marginal
from bayes_maxent.terms.groups import split_groups

pytestmark = pytest.mark.filterwarnings("ignore::bayes_maxent.results.fit.FitWarning")
GRID = np.linspace(-7, 7, 401)
LOG_WEIGHTS = stats.norm.logpdf(GRID) + np.log(GRID[1] - GRID[0])


def simulated(groups=35, size=8, sd=1.0, seed=0):
    rng = np.random.default_rng(seed)
    g = np.arange(groups).repeat(size)
    rows = pd.DataFrame({"g": g, "h": rng.integers(4, size=len(g)), "x": rng.normal(size=len(g))})
    slopes = 0.8 + 0.6 * sd * rng.normal(size=groups)
    eta = (sd * rng.normal(size=groups))[g] + slopes[g] * rows["x"] + rng.normal(size=4)[rows["h"]]
    return rows.assign(
        y=1 * (rng.random(len(g)) < expit(eta)),
        k=(np.outer(eta, [0, 1, -0.5]) + rng.gumbel(size=(len(g), 3))).argmax(axis=1),
        face=1 + rng.binomial(5, expit(eta / 2)),
    )


def panel():
    rows = simulated(size=12).assign(task=lambda rows: rows.index // 2)
    return rows.assign(y=np.column_stack([rows["y"][::2], 1 - rows["y"][::2]]).ravel())


@cache
def intercepts():
    return bm.Logistic("y ~ x + (1 | g)").fit(simulated())


def by_group(rows, log_likelihood):
    """The log of each group's integral, from each row's values along GRID."""
    return logsumexp(
        pd.DataFrame(log_likelihood).groupby(rows["g"].to_numpy()).sum() + LOG_WEIGHTS, 1
    )


def binary(rows, a, b, sd):
    eta = (a + b * rows[["x"]].to_numpy()) + sd * GRID
    return by_group(rows, log_expit(eta * (2 * rows[["y"]].to_numpy() - 1)))


def mixed_logit(rows, b, sd):
    gaps = (rows["x"] * (2 * rows["y"] - 1)).groupby(rows["task"]).sum().to_numpy()
    return by_group(rows[::2], log_expit(np.outer(gaps, b + sd * GRID)))


def dice(rows, b, sd):
    log_z = logsumexp(np.outer(np.arange(1, 7), b + sd * GRID), axis=0)
    return by_group(rows, np.outer(rows["face"], b + sd * GRID) - log_z)


@pytest.mark.parametrize(
    ("model", "rows", "exact"),
    [
        (bm.Logistic("y ~ x + (1 | g)", sampler=POINT), simulated(), binary),
        (bm.Logistic("y ~ x + (1 | g)", sampler=POINT), simulated(80, 4, sd=4), binary),
        (bm.Choice("y ~ x + (x | g)", group="task", sampler=POINT), panel(), mixed_logit),
        (bm.Maxent("face + (face | g)", support=DIE, sampler=POINT), simulated(), dice),
    ],
)
def test_ml_with_one_scalar_effect_is_that_of_a_fine_grid(model, rows, exact):
    fit = model.fit(rows)
    found = fit.summary()
    best = optimize.minimize(lambda p: -exact(rows, *p).sum(), found["map"].to_numpy())
    steps = 1e-3 * np.eye(len(best.x))
    slopes = [
        optimize.approx_fprime(best.x + h, lambda p: exact(rows, *p).sum(), 1e-5)
        for h in (*steps, *-steps)
    ]
    errors = np.sqrt(np.diag(np.linalg.inv(np.subtract(*np.split(np.array(slopes), 2)) / -2e-3)))
    assert (np.abs(found["ml"] - best.x) < 0.02 * errors).all()
    assert found["ml_se"].to_numpy() == pytest.approx(errors, rel=0.03)
    assert fit.ml.log_likelihood == pytest.approx(-best.fun, abs=0.01)
    assert "adaptive quadrature" in fit.ml.integrated_by


def dense_laplace(rows, columns, theta, covariances):
    """`columns` has the features and levels of each grouping."""
    z = np.hstack(
        [np.einsum("ij,il->ilj", f, pd.get_dummies(g)).reshape(len(f), -1) for f, g in columns]
    )
    roots = [
        np.kron(np.eye(g.nunique()), np.linalg.cholesky(c))
        for (_, g), c in zip(columns, covariances, strict=True)
    ]
    z = z @ block_diag(*roots)
    fixed, y, v = (
        theta[0] + theta[1] * rows["x"].to_numpy(),
        rows["y"].to_numpy(),
        np.zeros(z.shape[1]),
    )
    for _ in range(30):
        p = expit(fixed + z @ v)
        precision = np.eye(len(v)) + z.T * (p * (1 - p)) @ z
        v += np.linalg.solve(precision, z.T @ (y - p) - v)
    return stats.bernoulli.logpmf(y, p).sum() - v @ v / 2 - np.linalg.slogdet(precision)[1] / 2


def test_ml_with_crossed_and_correlated_effects_maximizes_laplaces_approximation():
    rows = simulated(size=20)
    fit = bm.Logistic("y ~ x + (1 | h) + (1 + x | g)", sampler=POINT).fit(rows)
    found, ones = fit.summary(), np.ones((len(rows), 1))
    columns = [(np.hstack([ones, rows[["x"]]]), rows["g"]), (ones, rows["h"])]

    def height(p):
        covariance = np.outer(p[2:4], p[2:4]) * [[1, p[4]], [p[4], 1]]
        return dense_laplace(rows, columns, p, [covariance, [[p[5] ** 2]]])

    names = ["sd(Intercept | g)", "sd(x | g)", "cor(Intercept, x | g)", "sd(Intercept | h)"]
    assert list(found.index[2:]) == names
    assert fit.ml.log_likelihood == pytest.approx(height(found["ml"].to_numpy()), abs=1e-3)
    assert np.abs(optimize.approx_fprime(found["ml"], height, 1e-6) * found["ml_se"]).max() < 0.02
    assert "Laplace" in " ".join(fit.notices)


MODELS = {
    "intercepts": (bm.Logistic("y ~ x + (1 | g)"), simulated(sd=3)),
    "crossed slopes": (bm.Logistic("y ~ x + (1 + x | g) + (x || h)"), simulated()),
    "nested": (bm.Logistic("y ~ s(x, k=5) + (1 | g/h)"), simulated()),
    "classes": (bm.Logistic("k ~ x + (1 + x | h)"), simulated()),
    "choices": (bm.Choice("y ~ x + (x | g)", group="task"), panel()),
    "dice": (bm.Maxent("face + I(face**2) + (face + I(face**2) | h)", support=DIE), simulated()),
}


@pytest.mark.parametrize("most_crossed", [600, 0])
@pytest.mark.parametrize("name", MODELS)
def test_the_integrals_gradient_is_its_slope(name, most_crossed, monkeypatch, rng):
    monkeypatch.setattr(conditional, "_MOST_CROSSED", most_crossed)
    model, rows = MODELS[name]
    grouped, covariances = model._prepare(rows).problem.groups
    marginal = Marginal(grouped, covariances)
    point = rng.uniform(0.2, 0.7, grouped.pooled.size + len(covariances.is_sd))
    step = 1e-4 * rng.normal(size=len(point))
    ahead, behind = (marginal.value_and_gradient(point + h)[0] for h in (step, -step))
    assert marginal.value_and_gradient(point)[1] @ step == pytest.approx(
        (ahead - behind) / 2, rel=1e-4
    )


@pytest.mark.parametrize("name", ["intercepts", "crossed slopes", "classes", "choices", "dice"])
def test_the_fast_density_is_the_plain_models(name):
    """Both are compared as densities of u, the factors' entries and the effects."""
    model, rows = MODELS[name]
    estimated = model._estimated(rows)
    whitened, prior, plain = estimated.modes.whitened, estimated.modes.prior, estimated.to_pymc()
    whitened, own = (
        replace(whitened, likelihood=whitened.likelihood.single_precision()),
        whitened.covariances,
    )
    fast, gaps = fused.log_density(whitened), []
    variables = [rv for rv in plain.free_RVs if not rv.name.startswith("group_")]
    log_density = plain.compile_logp(jacobian=False, mode="FAST_COMPILE")

    def parameters(positions):
        u, points, entries, _ = whitened._placed(positions)
        return np.hstack([u, entries, points[:, prior.size :]])

    for seed in range(3):
        position = whitened.plausible_position(seed) / 2
        steps, (value, gradient) = np.eye(len(position)), fast(position)
        slopes = [(fast(position + h)[0] - fast(position - h)[0]) / 2e-2 for h in 1e-2 * steps]
        assert gradient == pytest.approx(slopes, abs=0.02)
        u, entries, effects = np.split(parameters(position[None])[0], [prior.size, -own.count])
        jacobian = (
            parameters(position + 1e-5 * steps) - parameters(position - 1e-5 * steps)
        ) / 2e-5
        lower = own.lower(entries) * np.sign(entries[own.is_sd])  # the same covariance
        point = {
            rv.name: u[prior.variables == rv.name.removesuffix("_scaled")].reshape(rv.type.shape)
            for rv in variables
        }
        point["group_z"] = own.effects(np.linalg.inv(own.mixing @ lower), effects)
        of_plain = -np.repeat(own.levels, own.sizes) @ np.log(np.diag(lower))
        for part in np.unique(own.parts):
            packed = lower[own.parts == part][:, own.parts == part]
            packed = (np.tril(packed, -1) + np.diag(np.log(np.diag(packed))))[
                np.tril_indices(len(packed))
            ]
            kind = (
                f"cholesky_{part}_cholesky-cov-packed__" if len(packed) > 1 else f"sd_{part}_log__"
            )
            point[f"group_{kind}"] = packed
        gaps.append(value - np.linalg.slogdet(jacobian)[1] - log_density(point) - of_plain)
    assert gaps == pytest.approx([gaps[0]] * 3, abs=5e-3)


def test_the_posterior_is_that_of_a_grid():
    rows = simulated(groups=6, size=10)
    priors = {"Intercept": {"scale": 2}, "sd(Intercept | g)": {"scale": 1.5}}
    fit = bm.Logistic("y ~ (1 | g)", priors=priors).fit(rows)

    def log_density(points):
        a, sd = points.T
        return [binary(rows, one, 0, other).sum() for one, other in points] - a**2 / 8 - sd**2 / 4.5

    assert_posterior(
        fit, *grid_moments(log_density, np.linspace(-5, 5, 41), np.arange(0.075, 6, 0.15))
    )
    assert "HalfNormal(1.5) on sd(Intercept | g)" in fit.record.prior


@pytest.mark.parametrize(
    ("groups", "size", "sd"), [(5, 1000, 0), (5, 1000, 4), (5, 6, 0), (600, 2, 0), (600, 2, 4)]
)
def test_defaults_need_no_tuning(groups, size, sd):
    rows = simulated(groups, size, sd).eval("year = 2000 + 10 * x")
    assert bm.Logistic("y ~ year + (1 | g)").fit(rows).ok


@given(st.floats(-1e4, 1e4), st.floats(1e-3, 1e3), st.integers(0, 99))
def test_units_origin_order_and_labels_change_no_prediction(origin, unit, seed):
    rows, model = simulated(size=20), bm.Logistic("y ~ x + (1 + x | g)", sampler=POINT)
    other = rows.assign(x=origin + unit * rows["x"], g=[f"n{(g + seed) % 35}" for g in rows["g"]])
    before, after = (
        model.fit(rows).predict(rows),
        model.fit(other.sample(frac=1, random_state=seed)).predict(other),
    )
    assert after[["ml", "map"]].to_numpy() == pytest.approx(
        before[["ml", "map"]].to_numpy(), abs=2e-3
    )


def test_counts_are_repeated_rows():
    rows = simulated()
    counts = rows.groupby(["g", "h"])["y"].agg(hits="sum", n="size").reset_index()
    one, other = (
        bm.Logistic(f"{outcome} ~ h + (1 | g)", sampler=POINT)
        .fit(table)
        .summary()[["ml", "ml_se", "map"]]
        for outcome, table in (("y", rows), ("cbind(hits, n - hits)", counts))
    )
    assert one.to_numpy() == pytest.approx(other.to_numpy(), abs=2e-3)


def test_ml_does_not_depend_on_the_reference_class():
    rows = simulated(size=30)
    fits = [bm.Logistic("k ~ x + (1 | g)", reference=k, sampler=POINT).fit(rows) for k in (0, 2)]
    one, other = (fit.predict(rows)["ml[1]"].to_numpy() for fit in fits)
    assert one == pytest.approx(other, abs=2e-3)


def test_predictions_for_a_known_and_a_new_group():
    fit = intercepts()
    a, b, sd = fit.chains.reshape(-1, 3).T
    rows = pd.DataFrame({"x": 1.0, "g": ["3", "3.0", "new", None]})
    with pytest.warns(bm.FitWarning, match="In 2 rows, g is new"):
        found = fit.predict(rows)
    own = expit(
        a + b + fit.tree["group_effects"]["draws"].sel(effect="Intercept | g[3]").to_numpy().ravel()
    )
    new = expit((a + b)[:, None] + sd[:, None] * stats.norm.ppf(np.arange(0.5, 200) / 200))
    for row, values, error in ((0, own, 1e-6), (1, own, 1e-6), (2, new, 0.02), (3, new, 0.02)):
        expected = [values.mean(), *np.quantile(values, [0.05, 0.95])]
        assert found.loc[row, "mean":"upper"].tolist() == pytest.approx(expected, abs=error)
    assert found["ml"][2] == pytest.approx(expit(fit.summary()["ml"][:2].sum()))
    assert fit.predict(rows[2:3]).loc[2, "mean"] == pytest.approx(found.loc[2, "mean"])
    assert fit.predict(rows[["x"]])["upper"].tolist() == pytest.approx([found["upper"][3]] * 4)


def test_both_kinds_of_effect_and_the_intraclass_correlation():
    fit = intercepts()
    a, b, sd = fit.summary()["ml"]
    eta = a + b * simulated()[["x"]].to_numpy()
    effects = fit.quantity("marginal_effects").set_index("effect")["ml"]
    averaged = stats.logistic.pdf(eta + sd * GRID) @ np.exp(LOG_WEIGHTS)
    assert effects["population-averaged"] == pytest.approx(b * averaged.mean(), rel=3e-3)
    assert effects["conditional"] == pytest.approx(b * stats.logistic.pdf(eta).mean(), rel=1e-4)
    assert fit.quantity("odds_ratios")["effect"].tolist() == ["conditional"]
    icc = fit.quantity("intraclass_correlation")["ml"]
    assert icc.tolist() == pytest.approx([sd**2 / (sd**2 + np.pi**2 / 3)])


def test_cross_validation_leaves_out_whole_groups():
    fit, rows = intercepts(), simulated()
    values = np.array([binary(rows, *draw) for draw in fit.chains.reshape(-1, 3)])
    expected = np.log(len(values)) - logsumexp(-values, axis=0)
    assert fit.loo().pointwise["elpd"].to_numpy() == pytest.approx(expected, abs=0.08)
    assert len(fit.loo("row").pointwise) == len(rows)
    table = bm.compare({"groups": fit, "pooled": bm.Logistic("y ~ x").fit(rows)})
    assert (table.index[0], table["left_out"].iloc[0]) == ("groups", "row")


def test_each_groups_density_has_its_own_z():
    rows = simulated().assign(t=lambda rows: expit(rows["x"] + rows["h"]))
    fit = bm.Maxent("t + I(t**2) + (t | h)", support=interval("t", 0, 1), sampler=POINT).fit(rows)
    points = pd.DataFrame(
        {"t": np.tile(np.arange(0.5, 200) / 200, 3), "h": np.repeat([0, 3, 9], 200)}
    )
    found = fit.predict(points).eval("first = t * ml").groupby("h").mean()
    assert found["ml"].tolist() == pytest.approx([1, 1, 1], abs=1e-3)
    assert found["first"][[0, 3]].tolist() == pytest.approx(
        rows.groupby("h")["t"].mean()[[0, 3]].tolist(), abs=0.02
    )
    assert fit.simulate().groupby("h")["t"].mean().diff().iloc[1:].min() > 0


def test_simulation_draws_new_effects_from_a_stated_sd():
    rows = simulated(groups=400, size=20)
    model = bm.Logistic("y ~ x + (1 | g)", sampler=POINT)
    found = model.fit(model.simulate({"x": 1, "sd(Intercept | g)": 2}, data=rows)).summary()
    assert (np.abs(found["ml"] - [0, 1, 2]) < 3 * found["ml_se"]).all()


def test_calibration_passes():
    model = bm.Logistic(
        "y ~ x + (1 | g)", prior={"scale": 1, "intercept_scale": 1}, sampler={"draws": 300}
    )
    assert model.calibrate(simulated(groups=6), replications=40).ok


def test_a_fit_is_saved_whole_with_its_effects_thinned(tmp_path, monkeypatch):
    monkeypatch.setattr(draws, "_KEPT_EFFECTS", 35 * 800)
    fit = bm.Logistic("y ~ x + (1 | g)").fit(rows := simulated())
    fit.save(tmp_path / "fit.nc")
    loaded, whole = bm.load(tmp_path / "fit.nc"), intercepts()
    assert loaded.tree["group_effects"].sizes["draw"] == 200
    pd.testing.assert_frame_equal(loaded.summary(), whole.summary())
    pd.testing.assert_frame_equal(loaded.predict(rows), fit.predict(rows))
    assert loaded.predict(rows)["mean"].to_numpy() == pytest.approx(
        whole.predict(rows)["mean"], abs=0.03
    )


def test_draws_from_the_plain_model_make_a_fit():
    model, rows = bm.Logistic("y ~ x + (1 | g)"), simulated()
    tree = pm.sample(500, model=model.to_pymc(rows), random_seed=1, quiet=True, chains=4)
    own, ours = model.fit(rows, posterior=tree), intercepts()
    assert own.summary()["mean"].to_numpy() == pytest.approx(ours.summary()["mean"], abs=0.05)
    assert own.predict(rows)["mean"].to_numpy() == pytest.approx(
        ours.predict(rows)["mean"], abs=0.03
    )


def test_what_ml_cannot_estimate_is_said_in_words():
    alike = pd.concat(simulated(groups=1, size=30).assign(g=g) for g in range(8))
    fit = bm.Logistic("y ~ x + (1 | g)", sampler=POINT).fit(alike)
    assert fit.summary()["ml"].iloc[-1] == 0
    assert "sd(Intercept | g) at zero" in " ".join(fit.notices)
    assert fit.predict(alike)["ml"].notna().all()
    rows = simulated()
    for formula, blamed in (("I(x > 0)", "x"), ("I(g %% 2)", "sd(Intercept | g)")):
        outcome = bm.Logistic(f"y ~ {formula}", sampler=POINT).fit(rows).features(rows).iloc[:, 1]
        fit = bm.Logistic("y ~ x + (1 | g)", sampler=POINT).fit(rows.assign(y=outcome))
        assert blamed in fit.ml.diverging
    fit = bm.Logistic("y ~ x + (1 | g)", sampler=POINT).fit(simulated(size=1))
    assert "(1 | g) was left out" in " ".join(fit.notices)


@pytest.mark.parametrize(
    ("formula", "rest", "terms"),
    [
        ("(1|g)", "1", ["(1 | g)"]),
        ("(x || g) + a - 1", "a - 1", ["(x || g)"]),
        (
            "a + (0 + I(x | z) | `b c`/d) + e",
            "a  + e",
            ["(0 + I(x | z) | b c)", "(0 + I(x | z) | b c:d)"],
        ),
        ("(a + b)^2 + I(a | b)", "(a + b)^2 + I(a | b)", []),
    ],
)
def test_lme4s_terms_are_read(formula, rest, terms):
    found = split_groups(formula)
    assert (found[0], list(map(str, found[1]))) == (rest, terms)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (bm.Logistic("y ~ x * (1 | g)"), "brackets of their own"),
        (bm.Logistic("y ~ x | g"), "brackets of their own"),
        (bm.Logistic("y ~ x + (1 | log(x))"), "must name the column"),
        (bm.Logistic("y ~ x + (1 | g) + (x | g)"), "Intercept cannot be told"),
        (bm.Logistic("y ~ x + (s(x) | g)"), "by=g"),
        (bm.Logistic("y ~ x + (1 | g)", cluster="g"), "one or the other"),
        (bm.Logistic("y ~ x + (1 | g)", priors={"sd(x | g)": {"scale": 1}}), "no SD"),
        (bm.Choice("y ~ x + (1 | g)", group="task"), "an intercept cancels"),
        (bm.Choice("y ~ x + (x | h)", group="task"), "differ within a set"),
        (
            bm.Maxent("x + I(x**2) + (x | g)", support=interval("x", -np.inf, np.inf)),
            "finite bounds",
        ),
        (bm.Maxent("face + (I(face**2) | g)", support=DIE), "own features"),
        (bm.Presence("y ~ x + (1 | g)"), "are for logistic"),
    ],
)
def test_what_cannot_be_fitted_is_refused(model, words):
    with pytest.raises(bm.InputError, match=words):
        model.fit(panel())


def test_a_dot_leaves_out_the_groups_and_bands_are_labels():
    fit = bm.Logistic("use ~ . + (1 | district)", sampler=POINT).fit(data("contraception"))
    children = [f"children[T.{k}]" for k in ("1", "2", "3+")]
    assert list(fit.summary().index[1:]) == [
        "age",
        "urban[T.yes]",
        *children,
        "sd(Intercept | district)",
    ]


def test_the_report_shows_each_group(tmp_path):
    bm.report(example("train"), tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "A caterpillar plot of Travel time (hours) by person" in page
    assert "Not available" not in page


@pytest.mark.parametrize("outcome", ["y", "k"])
def test_a_large_factor_is_looked_up_with_the_same_result(outcome, monkeypatch):
    from bayes_maxent.families.regression import large_factor

    rows, model = simulated(groups=12, size=80, sd=0.4), bm.Logistic(f"{outcome} ~ x + C(g)")
    dense = model.fit(rows).summary()
    monkeypatch.setattr(large_factor, "_FEWEST_FEATURES", 5)
    fit = model.fit(rows)
    points = ["ml", "ml_se", "map"]
    assert fit.summary()[points].to_numpy() == pytest.approx(dense[points].to_numpy(), abs=1e-3)
    assert_posterior(fit, dense["mean"], dense["sd"])
    pure = bm.Logistic("y ~ x + C(g)", sampler=POINT).fit(
        rows.assign(y=rows["y"] * (rows["g"] != 7))
    )
    assert pure.ml.diverging == ["C(g)[T.7]"]


@pytest.mark.parametrize(
    "formula",
    ["y ~ x + C(g)", "k ~ C(g, Sum) + x", "y ~ 0 + C(g) + offset(x)", "y ~ C(g) + x + I(x**2)"],
)
def test_sparse_features_give_the_tables_of_dense_ones(formula, monkeypatch, tmp_path):
    from bayes_maxent.families.regression import large_factor

    rows = simulated(groups=20, size=30, sd=0.4)
    bm.Logistic(formula).fit(rows).save(tmp_path / "fit.nc")
    new = rows[:50].assign(g=[99, *rows["g"][1:50]], x=[*rows["x"][:49], np.nan])

    def tables():
        fit = bm.load(tmp_path / "fit.nc")
        with pytest.warns(UserWarning, match="unseen|missing"):
            predicted = fit.predict(new)
        quantities = map(fit.quantity, fit.family.quantities())
        return [predicted, fit.predictive_check(), *quantities], fit.family.features

    expected, features = tables()
    assert isinstance(features, np.ndarray)
    monkeypatch.setattr(large_factor, "_FEWEST_FEATURES", 5)
    found, features = tables()
    assert not isinstance(features, np.ndarray)
    for one, other in zip(found, expected, strict=True):
        pd.testing.assert_frame_equal(one, other, atol=1e-6)


def test_half_of_a_symmetric_product_gives_all_of_it(rng):
    from bayes_maxent.arrays import symmetric_product

    left = rng.normal(size=(30, 700))
    right = left * rng.random((30, 1))
    assert symmetric_product(left, right) == pytest.approx(left.T @ right)
