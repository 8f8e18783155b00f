"""The plain PyMC model: it defines the posterior, and PyMC and ArviZ can do their work on it."""

import pickle
from dataclasses import replace
from functools import cache

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from conftest import DIE, POINT, assert_posterior, cli, grid_moments, interval
from pymc.model.transform.conditioning import remove_value_transforms
from scipy import special, stats
from scipy.special import expit, log_expit

import bayes_maxent as bm
from bayes_maxent.backends import fused
from bayes_maxent.priors.families import FAMILIES, Fixed
from bayes_maxent.results.any_posterior import AnyPosterior

LINE = (-np.inf, np.inf)
UNCOMPILED = {"mode": "FAST_COMPILE"}


@cache
def rows():
    rng, n = np.random.default_rng(0), 90
    frame = pd.DataFrame({"x": rng.normal(size=n), "z": rng.exponential(size=n)})
    labels = {
        "g": rng.choice(list("abc"), n),
        "y": rng.integers(2, size=n),
        "v": rng.integers(2, size=n),
    }
    chosen = np.eye(3, dtype=int)[rng.integers(3, size=n // 3)].ravel()
    sets = {"set": np.arange(n) // 3, "chosen": chosen, "w": rng.integers(1, 4, n // 3).repeat(3)}
    labels["k"] = rng.choice([1, 2, 3, np.nan], n)
    return frame.assign(**labels, **sets, on=np.maximum(chosen, np.arange(n) % 7 > 0))


GRID = interval("x", -4, 4)
MEANS = {"x": 0.2, "z": 1.1}
MODELS = {
    "binary": (bm.Logistic, "y ~ x * g + offset(z)", {}),
    "binomial": (bm.Logistic, "cbind(w, v) ~ poly(x, 2)", {}),
    "multinomial": (bm.Logistic, "g ~ x + z", {}),
    "weighted multinomial": (bm.Logistic, "g ~ x", {"weights": "w"}),
    "choice": (bm.Choice, "chosen ~ x + g + offset(z)", {"group": "set", "available": "on"}),
    "counted choice": (bm.Choice, "chosen ~ x + z", {"group": "set", "weights": "w"}),
    "density": (bm.Maxent, "x + I(x**2) + g", {"support": GRID | {"g": {"values": list("abc")}}}),
    "based": (
        bm.Maxent,
        "w",
        {"support": {"w": {"values": [1, 2, 3]}}, "base": "w", "weights": "w"},
    ),
    "moments": (bm.Maxent, "face", {"support": DIE, "moments": {"face": 4}, "n": 30}),
    "gaussian": (bm.Maxent, "x + I(x**2)", {"support": interval("x", *LINE)}),
    "bivariate": (
        bm.Maxent,
        "x * z + I(x**2) + I(z**2)",
        {"support": interval("x", *LINE) | interval("z", *LINE)},
    ),
    "exponential": (bm.Maxent, "z", {"support": interval("z", 0, np.inf)}),
    "gamma": (bm.Maxent, "z + log(z)", {"support": interval("z", 0, np.inf)}),
    "rounded": (bm.Maxent, "poly(w, 3)", {"support": interval("w", 0, 4), "resolution": 1}),
    "errors": (
        bm.Maxent,
        "face",
        {"support": DIE, "moments": {"face": 4}, "errors": {"face": 0.2}},
    ),
    "spread": (
        bm.Maxent,
        "x",
        {
            "support": interval("x", 0, 9),
            "moments": {"x": 4, "sd(x)": 1.5},
            "errors": {"x": 0.2, "sd(x)": 0.2},
        },
    ),
    "refined": (
        bm.Reweight,
        "y ~ x + z",
        {"moments": MEANS, "errors": {"x": 0.1, "z": 0.2}, "theta": 3},
    ),
    "generative": (bm.Logistic, "y ~ x + I(x**2)", {"generative": "exact", "support": GRID}),
    "potts": (bm.Pairwise, None, {"variables": ["g", "y", "v"], "weights": "w"}),
    "pseudo": (bm.Pairwise, None, {"variables": ["g", "y", "v"], "likelihood": "pseudo"}),
    "ordinal": (bm.Pairwise, None, {"variables": ["w", "y", "v"], "couplings": "ordinal"}),
    "blanks": (bm.Pairwise, None, {"variables": ["k", "g", "v"]}),
    "imputed": (
        bm.Pairwise,
        None,
        {"variables": ["k", "w"], "couplings": "ordinal", "likelihood": "pseudo"},
    ),
    "presence": (bm.Presence, "y ~ x + g", {"bias": "w"}),
    "landscape": (bm.Presence, "y ~ x + offset(z)", {"normalizer": "exact", "features": "linear"}),
}
WITHOUT_ROWS = ("moments", "pseudo", "rounded", "errors", "spread", "refined", "blanks", "imputed")
MIXED = {
    "x": {"family": "laplace", "mean": 1, "scale": 2},
    "g": {"family": "learned", "mean": -1, "scale": 1},
}


def model_of(kind, **keys):
    constructor, formula, own = MODELS[kind]
    given = {} if "moments" in own and constructor is bm.Maxent else {"data": rows()}
    return constructor(*filter(None, [formula]), **own, **given, **keys)


def plain_log_density(model, prior, u, hyper):
    """Of u and the logs of the hyperparameters, from the model's variables as a user sees them."""
    free, jacobian, values = list(model.free_RVs), sum(np.log(own).sum() for own in hyper), {}
    standard, hyper = u.copy(), list(hyper)
    for part in prior.hierarchical:
        own = [hyper.pop(0) for _ in part.hyperpriors()]
        names = [
            name if part is prior.hierarchical[0] else f"{name}_{part.name}"
            for name in part.hyperpriors()
        ]
        values |= {model[name]: value for name, value in zip(names, own, strict=True)}
        standard[part.places] = (u[part.places] - part.mean) / part.sds(own)
        jacobian -= np.log(part.sds(own)).sum()
    # Which coordinates a variable holds shows in how u answers to it.
    terms = [variable for variable in free if variable not in values]
    sizes = [tuple(variable.shape.eval(**UNCOMPILED)) for variable in terms]
    ranks = np.split(np.arange(len(u)), np.cumsum([np.prod(size, dtype=int) for size in sizes]))

    def at(variable, numbers):
        given = {
            v: numbers[own].reshape(size) for v, own, size in zip(terms, ranks, sizes, strict=False)
        }
        return variable.eval(values | given, on_unused_input="ignore", **UNCOMPILED), given

    moves = at(model["u"], np.arange(len(u)) + 1.0)[0] - at(model["u"], np.zeros(len(u)))[0]
    unit = at(model["u"], np.ones(len(u)))[0] - at(model["u"], np.zeros(len(u)))[0]
    found, given = at(model["u"], standard[np.argsort(moves / unit)])
    np.testing.assert_allclose(found, u, rtol=1e-9, atol=1e-12)
    untransformed = remove_value_transforms(model)
    point = {variable.name: value for variable, value in (values | given).items()}
    return untransformed.compile_logp(**UNCOMPILED)(point) + jacobian


WEIGHED = ["binary", "multinomial", "choice", "generative", "potts", "pseudo", "landscape"]
CASES = [
    *((kind, {}) for kind in MODELS),
    *(("binary", {"prior": {"family": family}}) for family in FAMILIES),
    *(("choice", {"prior": {"family": family, "autoscale": False}}) for family in FAMILIES),
    *((kind, {"sampling_weights": "w"}) for kind in WEIGHED),
    ("binary", {"priors": MIXED}),
    ("binary", {"formula": "y ~ poly(x, 2) + I(x > 0) + g * z + C(w) * v"}),
]


@pytest.mark.parametrize(("kind", "keys"), CASES, ids=lambda value: str(value)[:50])
def test_the_fast_density_is_the_plain_models(kind, keys):
    keys = dict(keys)
    formula = keys.pop("formula", None)
    estimated = (
        bm.Logistic(formula, data=rows()) if formula else model_of(kind, **keys)
    )._estimated(None)
    whitened, prior, model = estimated.modes.whitened, estimated.modes.prior, estimated.to_pymc()
    whitened = replace(whitened, likelihood=whitened.likelihood.single_precision())
    fast, gaps = fused.log_density(whitened), []

    def u_at(position):  # the whitened prior may be rotated
        theta = whitened.thetas(position[None])[0]
        return prior.coordinates_of(theta)

    for seed in range(2):
        position = whitened.plausible_position(seed)
        steps = 1e-4 * np.eye(len(position))
        value, gradient = fast(position)
        slopes = [
            (fast(position + 100 * step)[0] - fast(position - 100 * step)[0]) / 2e-2
            for step in steps
        ]
        assert np.median(np.abs(gradient - slopes)) < 2e-3
        jacobian = [(u_at(position + s) - u_at(position - s)) / 2e-4 for s in steps[: prior.size]]
        hyper = np.split(np.exp(position), whitened.ends)[1:-1]
        plain = plain_log_density(model, prior, u_at(position), hyper)
        gaps.append(value - np.linalg.slogdet(jacobian)[1] - plain)
    assert gaps[0] == pytest.approx(gaps[1], abs=1e-3)


@pytest.mark.parametrize("name", [name for name, own in FAMILIES.items() if issubclass(own, Fixed)])
def test_a_familys_density_and_draws_are_pymcs_and_scipys(name, rng):
    ones, x = np.ones(3), rng.normal(size=3)
    part = FAMILIES[name].on(np.arange(3), ones, 2 * ones, 4 * ones, np.arange(3))
    expected = {
        "normal": stats.norm(1, 2),
        "laplace": stats.laplace(1, 2),
        "student-t": stats.t(4, 1, 2),
    }[name]
    np.testing.assert_allclose(part.log_density((x - 1) / 2) - np.log(2), expected.logpdf(x))
    np.testing.assert_allclose(
        pm.logp(part.pymc(ones, 2 * ones), x).eval(**UNCOMPILED), expected.logpdf(x)
    )
    assert stats.kstest(part.draw(1000, rng).ravel(), expected.cdf).pvalue > 0.001


def test_the_joint_student_t_has_scipys_density_and_draws(rng):
    ones, u = np.ones(6), rng.normal(size=6)
    part = FAMILIES["student-t"].on(
        np.arange(6), 0 * ones, ones, 4 * ones, np.array([1, 0, 0, 0, 0, 0])
    )
    expected = stats.t(4).logpdf(u[0]) + stats.multivariate_t(np.zeros(5), df=4).logpdf(u[1:])
    variable = part.pymc(0 * ones, ones)
    assert part.log_density(u).sum() == pytest.approx(expected)
    assert pm.logp(variable, u).sum().eval(**UNCOMPILED) == pytest.approx(expected)
    for draws in (part.draw(2000, rng), pm.draw(variable, 2000, random_seed=1, **UNCOMPILED)):
        assert stats.kstest((draws[:, 1:] ** 2).mean(axis=1), stats.f(5, 4).cdf).pvalue > 0.001


@pytest.mark.parametrize("kind", [kind for kind in MODELS if kind not in WITHOUT_ROWS])
def test_pymc_draws_data_and_log_likelihoods(kind):
    built = model_of(kind, sampler={"method": "none"})
    fit, model = built.fit(), built.to_pymc()
    options = {"model": model, "compile_kwargs": UNCOMPILED}
    if kind not in ("bivariate", "gamma"):  # its prior reaches where Z is infinite
        prior = pm.sample_prior_predictive(3, random_seed=1, **options)
        assert prior["prior_predictive"].data_vars.keys() == {v.name for v in model.observed_RVs}
    # With λ as the only variable, a posterior can be stated: here, all at the MAP.
    model = model_of(kind, prior=lambda: pm.Flat("lam", dims="parameter")).to_pymc()
    options["model"], lam = model, fit.summary()["map"].to_numpy()
    if len(model.coords["parameter"]) == len(lam):
        tree = az.from_dict(
            {"posterior": {"lam": np.tile(lam, (1, 40, 1))}},
            dims={"lam": ["parameter"]},
            coords={"parameter": list(fit.summary().index)},
        )
        pm.compute_log_likelihood(tree, progressbar=False, **options)
        units = fit.family.units()
        expected = units.counts @ units.log_likelihood(lam[None])(np.arange(len(units.counts)))
        total = sum(float(own[0, 0].sum()) for own in tree["log_likelihood"].data_vars.values())
        if kind == "binomial":  # counts in one row bring their binomial coefficient
            total -= np.log(special.comb(rows().w + rows().v, rows().w)).sum()
        assert total == pytest.approx(expected[0])
        drawn = pm.sample_posterior_predictive(tree, random_seed=1, progressbar=False, **options)
        for name, observed in drawn["observed_data"].data_vars.items():
            replicates = drawn["posterior_predictive"][name]
            assert replicates.shape[2:] == observed.shape
            assert abs(replicates.mean() - observed.mean()) < 0.25 * observed.std()


def test_it_reads_like_a_model_that_a_user_wrote_and_takes_new_data(wells):
    built = bm.Logistic(
        "switch ~ arsenic + distance", priors={"arsenic": {"mean": 0.3, "scale": 0.1}}
    )
    fit, model = built.fit(wells), built.to_pymc(wells)
    assert [v.name for v in model.free_RVs] == ["arsenic", "direction", "size"]
    assert pm.logp(model["arsenic"], 0.4).eval() == pytest.approx(stats.norm(0.3, 0.1).logpdf(0.4))
    with model:
        tree = pm.sample(
            500,
            chains=2,
            nuts_sampler="numpyro",
            random_seed=1,
            progressbar=False,
            var_names=["lam", "distance", *(v.name for v in model.free_RVs)],
        )
        new = pd.DataFrame({"arsenic": [1, 5], "distance": [200, 10]})
        pm.set_data({"features": fit.features(new)}, coords={"row": ["far", "near"]})
        drawn = pm.sample_posterior_predictive(
            tree, predictions=True, random_seed=1, progressbar=False
        )
    shares = drawn["predictions"]["switch"].mean(["chain", "draw"])
    np.testing.assert_allclose(shares, fit.predict(new)["mean"], atol=0.05)
    np.testing.assert_array_equal(tree["posterior"]["distance"], tree["posterior"]["lam"][..., 2])


def test_columns_may_have_the_names_of_the_models_own_variables():
    frame = rows().rename(columns={"x": "lam", "z": "a/b", "g": "row", "y": "eta"})
    model = bm.Logistic("eta ~ lam + `a/b` + row").to_pymc(frame)
    assert np.isfinite(model.compile_logp(**UNCOMPILED)(model.initial_point()))


def test_the_pymc_engine_gives_the_same_posterior():
    keys = {"prior": {"family": "learned"}}
    native = bm.Logistic("y ~ poly(x, 2) + g", **keys).fit(rows())
    plain = bm.Logistic("y ~ poly(x, 2) + g", sampler={"engine": "pymc"}, **keys).fit(rows())
    summary = plain.summary()
    assert plain.ok
    assert ((summary["mean"] - native.summary()["mean"]).abs() < 0.2 * summary["sd"]).all()
    np.testing.assert_allclose(summary["sd"], native.summary()["sd"], rtol=0.2)
    assert plain.tree["posterior"]["tau"].dims == native.tree["posterior"]["tau"].dims


def test_a_prior_of_ones_own_gives_a_fit_like_any_other(tmp_path):
    def prior():
        return pm.math.stack([pm.Normal("a", 0, 1), pm.Exponential("b", 2)])

    def log_posterior(lam):
        eta = lam[:, :1] + lam[:, 1:] * rows().x.to_numpy()
        return (
            log_expit(eta * (2 * rows().y.to_numpy() - 1)).sum(axis=1)
            - lam[:, 0] ** 2 / 2
            - 2 * lam[:, 1]
        )

    bm.Logistic("y ~ x", prior=prior).fit(rows()).save(tmp_path / "fit.nc")
    fit = bm.load(tmp_path / "fit.nc")
    assert_posterior(
        fit, *grid_moments(log_posterior, np.linspace(-2, 2, 200), np.linspace(0.0025, 2, 400))
    )
    assert fit.summary()[["ml", "map"]].isna().all().tolist() == [False, True]
    assert len(fit.sensitivity()) == 2
    assert len(fit.predictive_check("prior"))

    plain, tree = bm.Logistic("y ~ x"), fit.idata
    adopted = plain.fit(rows(), posterior=az.from_dict({"posterior": {"lam": fit.chains}}))
    pd.testing.assert_frame_equal(adopted.predict(rows()), fit.predict(rows()))
    with pytest.raises(bm.InputError, match="parameters are not this model's"):
        bm.Logistic("y ~ z").fit(rows(), posterior=tree)
    other = az.from_dict(
        {"posterior": {"lam": fit.chains}, "observed_data": {"y": 1 - rows().y.to_numpy()}}
    )
    with pytest.raises(bm.InputError, match="other data"):
        plain.fit(rows(), posterior=other)


def test_a_script_adds_group_effects_and_gets_a_report(tmp_path, rng):
    village = rng.integers(12, size=600)
    x, effects = rng.normal(size=600), np.linspace(-2, 2, 12)
    y = 1 * (rng.random(600) < expit(x + effects[village]))
    pd.DataFrame({"x": x, "y": y, "village": village}).to_csv(tmp_path / "rows.csv")
    (tmp_path / "villages.py").write_text(
        "import pandas as pd, pymc as pm, bayes_maxent as bm\n"
        "table = pd.read_csv('rows.csv')\n"
        "def villages(rows):\n"
        "    effect = pm.ZeroSumNormal('effect', pm.HalfNormal('sd', 2), shape=12)\n"
        "    return effect[table.village[rows.index].to_numpy()]\n"
        "model = bm.Logistic('y ~ x').to_pymc(table, add=villages)\n"
    )
    done = cli("fit", tmp_path / "villages.py", "-o", tmp_path / "fit.nc")
    assert done.stdout.startswith("Sampling passed"), done.stderr
    tree = az.from_netcdf(tmp_path / "fit.nc")
    found = tree["posterior"]["effect"].mean(["chain", "draw"])
    assert np.corrcoef(found, effects)[0, 1] > 0.9
    bm.report(tree, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(
        words in page for words in ("effect[11]", "Energy", "Cross-validation", "Sensitivity")
    )
    assert f"{az.loo(tree).elpd:.0f}"[1:-1] in page
    with pytest.raises(bm.InputError, match="was added"):
        bm.Logistic("y ~ x").fit(tmp_path / "rows.csv", posterior=tree)


def test_a_bare_tree_gets_the_sections_that_apply(tmp_path, rng):
    draws = {"mu": rng.normal(size=(1, 2000)), "fixed": np.ones((1, 2000, 2))}
    for group, verdict in (("posterior", "can be trusted"), ("prior", "from a prior")):
        bm.report(az.from_dict({group: draws}), tmp_path / "report.html")
        page = (tmp_path / "report.html").read_text(encoding="utf-8")
        assert (verdict in page, "Energy" in page, "Checks" in page) == (True, False, False)


@pytest.mark.filterwarnings("ignore:Variables .* look", "ignore::FutureWarning")
@pytest.mark.parametrize(
    "kind", ["binomial", "multinomial", "choice", "based", "potts", "presence", "landscape"]
)
def test_arviz_takes_a_fit_as_it_is(kind):
    fit = model_of(kind, sampler={"draws": 250, "chains": 2}).fit()
    assert az.loo(fit.idata, reff=1).elpd == pytest.approx(fit.loo().elpd, abs=0.1)
    (pit,) = az.loo_pit(fit.idata).data_vars.values()
    assert 0.3 < pit.mean() < 0.7
    plt.close(az.plot_ppc_dist(fit.idata, num_samples=3).viz["figure"].item())
    found = az.diagnose(fit.idata, show_diagnostics=False, return_diagnostics=True)[1]
    assert "treedepth" in found


def test_the_large_groups_wait_until_they_are_read(monkeypatch):
    calls = []
    fit = bm.Logistic("y ~ x", sampler={"draws": 250}).fit(rows())
    original = type(fit.family)._log_likelihood
    monkeypatch.setattr(
        type(fit.family), "_log_likelihood", lambda *a: calls.append(1) or original(*a)
    )
    az.summary(fit.idata), repr(fit.idata)
    assert calls == []
    copied = pickle.loads(pickle.dumps(fit.idata))
    np.testing.assert_array_equal(copied["log_likelihood"]["y"], fit.idata["log_likelihood"]["y"])
    assert calls == [1]


@pytest.mark.parametrize("size", [8, 100])
def test_the_verdict_on_a_tree_covers_what_has_a_value_for_each_observation(size, rng):
    theta = rng.normal(size=(2, 500, size)) + np.array([0, 9])[:, None, None]
    groups = {"posterior": {"mu": rng.normal(size=(2, 500)), "theta": theta}}
    groups["observed_data"] = {"y": np.zeros(size)}
    result = AnyPosterior(az.from_dict(groups, dims={"theta": ["school"], "y": ["school"]}))
    assert not result.ok
    assert "theta" in result.description()


def test_indicators_and_overflows_do_not_spoil_a_verdict(rng):
    a = rng.normal(size=(4, 1000))
    draws = {"a": a, "even": a > 0, "usual": a > -2, "huge": np.where(a > 3, np.inf, a)}
    result = AnyPosterior(az.from_dict({"posterior": draws}))
    assert result.ok
    assert "not all finite numbers: huge" in result.description()


def test_offsets_go_with_new_rows_and_tell_models_apart(wells):
    model = bm.Logistic("switch ~ distance + offset(log(arsenic))", sampler=POINT)
    fit, new = model.fit(wells), pd.DataFrame({"arsenic": [1, 5], "distance": [200, 10]})
    lam = fit.summary()["ml"].to_numpy()
    with model.to_pymc(wells) as built:
        theirs = {"features": built["features"].get_value()}
        pm.set_data({"features": fit.features(new)}, coords={"row": new.index})
    np.testing.assert_allclose(
        expit(built["eta"].eval({built["lam"]: lam})), fit.predict(new)["ml"]
    )
    tree = az.from_dict({"posterior": {"lam": np.zeros((2, 50, 2))}, "constant_data": theirs})
    with pytest.raises(bm.InputError, match="other data"):
        bm.Logistic("switch ~ distance").fit(wells, posterior=tree)
    with pytest.raises(bm.InputError, match="must return"):
        bm.Logistic("switch ~ distance", prior=lambda: None).fit(wells)


@pytest.mark.parametrize("kind", ["pseudo", "blanks"])
def test_a_networks_potential_holds_its_rows_so_that_other_draws_can_be_refused(kind):
    model = model_of(kind).to_pymc()
    names = list(model.coords["variable"])
    codes = [pd.Categorical(rows()[name]).codes for name in names]
    np.testing.assert_array_equal(model["x_observed"].get_value(), np.transpose(codes))
