import os
from concurrent.futures import ThreadPoolExecutor

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from conftest import DIE, MODELS, assert_posterior, cli, data, example
from scipy import signal, stats
from scipy.special import expit, softmax

import bayes_maxent as bm
from bayes_maxent.inference.convergence import convergence
from bayes_maxent.inference.verdict import Diagnostics
from bayes_maxent.likelihoods.expanded import Expanded
from bayes_maxent.native import c_function as machine_code


def test_r_hat_and_ess_equal_arviz(rng):
    draws = np.stack(
        [
            signal.lfilter([1], [1, -r], rng.normal(size=(4, 601)))
            for r in np.linspace(-0.7, 0.99, 20)
        ],
        -1,
    )
    draws[..., 0] = draws[..., 0].round(1)
    draws[0, :, 1] += 3
    tree = az.from_dict({"posterior": {"x": draws}})
    expected = [az.rhat(tree).x, az.ess(tree).x, az.ess(tree, method="tail", prob=(0.05, 0.95)).x]
    np.testing.assert_allclose(convergence(draws), expected, rtol=1e-3)


@pytest.mark.parametrize(
    "fault",
    [
        {"max_r_hat": 1.02},
        {"min_ess_bulk": 399},
        {"min_ess_tail": 50},
        {"divergences": 1},
        {"max_depth_reached": 41},
    ],
)
def test_each_check_can_fail_the_verdict(fault):
    good = {
        "method": "nuts",
        "chains": 4,
        "draws": 1000,
        "max_r_hat": 1,
        "min_ess_bulk": 900,
        "min_ess_tail": 900,
    }
    assert Diagnostics(**good).ok
    assert len(Diagnostics(**good | fault).problems()) == 1


def test_a_short_run_is_retried_and_a_failed_one_says_so_first(tmp_path):
    keys = {"support": DIE, "moments": {"face": 4}, "n": 50}
    retried = bm.Maxent("face", **keys, sampler={"draws": 30}).fit()
    assert retried.ok
    assert retried.diagnostics.draws > 30
    with pytest.warns(bm.FitWarning, match="DO NOT TRUST"):
        failed = bm.Maxent("face", **keys, sampler={"draws": 30, "retries": 0}).fit()
    failed.save(tmp_path / "fit.nc")
    (tmp_path / "rows.csv").write_text("face\n1\n")
    assert cli("summary", tmp_path / "fit.nc").stdout.startswith("DO NOT TRUST")
    assert cli(
        "predict", tmp_path / "fit.nc", tmp_path / "rows.csv", "-o", tmp_path / "out.csv"
    ).stderr.startswith("DO NOT TRUST")
    bm.report(failed, tmp_path / "report.html")
    assert "Do not trust" in (tmp_path / "report.html").read_text().split("</h1>")[1][:100]


def test_a_new_data_set_compiles_nothing(wells):
    def compilations():
        return machine_code._c_function.cache_info().currsize

    quick = {"draws": 200}
    bm.Logistic("switch ~ arsenic", sampler=quick).fit(wells)
    bm.Pairwise(variables=["switch", "association"], sampler=quick).fit(wells)
    before = compilations()
    bm.Logistic("switch ~ 0 + arsenic", sampler=quick).fit(wells.head(37))
    bm.Logistic("species ~ sex", prior={"family": "horseshoe"}, sampler={"retries": 0}).fit(
        data("penguins")
    )
    bm.Choice("chosen ~ cost", group="traveller", sampler=quick).fit(data("travel_mode"))
    bm.Pairwise(variables=["species", "sex", "year"], sampler=quick).fit(data("penguins").dropna())
    assert compilations() == before


def test_a_new_process_loads_the_compiled_model_without_pymc(tmp_path):
    example("wells")
    timed = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    imports = cli("fit", MODELS / "wells.yaml", "-o", tmp_path / "fit.nc", env=timed).stderr
    assert "nutpie" in imports
    assert "pytensor" not in imports


def test_a_diagonal_factor_gives_the_same_posterior(wells, monkeypatch):
    model = bm.Logistic("switch ~ arsenic + distance")
    dense = model.fit(wells).summary()
    monkeypatch.setattr("bayes_maxent.inference.whitening._dense_factor_pays", lambda _: False)
    assert_posterior(model.fit(wells), dense["mean"], dense["sd"])


def test_fits_may_run_in_threads(wells):
    machine_code._c_function.cache_clear()
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(bm.Logistic("switch ~ arsenic").fit, [wells] * 3)
    for other in others:
        pd.testing.assert_frame_equal(first.summary(), other.summary())


def test_a_posterior_too_narrow_for_single_precision_is_sampled(wells):
    model = bm.Logistic("switch ~ arsenic", prior={"scale": 10, "autoscale": False})
    usual, tiny = (model.fit(wells.assign(arsenic=wells.arsenic * k)) for k in (1, 1e46))
    assert_posterior(tiny, *(usual.summary()[name] / [1, 1e46] for name in ("mean", "sd")))


def test_the_number_of_cores_changes_no_number(tmp_path, rng):
    frame = (
        pd.DataFrame(rng.normal(size=(20_000, 20)))
        .add_prefix("x")
        .assign(y=rng.random(20_000) < 0.4)
    )
    frame.to_parquet(tmp_path / "data.parquet")
    (tmp_path / "model.yaml").write_text(
        "model: logistic\ndata: data.parquet\nformula: y ~ .\nsampler: {draws: 400}"
    )
    for cores in "12":
        limits = dict.fromkeys(["BAYES_MAXENT_CORES", "OMP_NUM_THREADS"], cores)
        assert (
            cli(
                "fit",
                tmp_path / "model.yaml",
                "-o",
                tmp_path / f"{cores}.nc",
                env=os.environ | limits,
            ).stderr
            == ""
        )
    one, two = (bm.load(tmp_path / f"{cores}.nc").idata["posterior"]["lam"] for cores in "12")
    np.testing.assert_array_equal(one, two)


def test_importance_sampling_agrees_with_nuts_or_gives_way_to_it(wells):
    formula = "switch ~ arsenic + distance + education + association"
    exact = example("wells").summary()
    fit = bm.Logistic(formula, sampler={"method": "importance"}).fit(wells)
    assert_posterior(fit, exact["mean"], exact["sd"])
    distinct = len(np.unique(fit.idata["posterior"]["lam"][..., 0]))
    assert (fit.diagnostics.method, fit.diagnostics.min_ess_bulk <= distinct) == (
        "importance",
        True,
    )
    separated = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 12))).add_prefix("x")
    fallen = bm.Logistic("y ~ .", prior={"scale": 10}, sampler={"method": "importance"}).fit(
        separated.assign(y=separated.x0 > 0)
    )
    assert fallen.diagnostics.method == "nuts"
    assert "NUTS was run instead" in fallen.notices[0]


@pytest.mark.parametrize(
    "kind", ["separated", "badly scaled", "nearly collinear", "heavily weighted"]
)
def test_reduced_precision_gives_the_double_precision_posterior(kind, rng, monkeypatch):
    x, z = rng.normal(size=(2, 2000))
    frame = pd.DataFrame({"x": x, "z": z, "y": rng.random(2000) < expit(x), "w": 1})
    changes = {
        "separated": {"y": x > 0},
        "badly scaled": {"x": 1e9 + x, "z": z * 1e-12},
        "nearly collinear": {"z": x + 1e-5 * z},
        "heavily weighted": {"w": 10**9},
    }
    model = bm.Logistic("y ~ x + z", weights="w", counts=True, prior={"family": "normal"})
    frame = frame.assign(**changes[kind])
    monkeypatch.setattr("bayes_maxent.inference.sampling._WORTH_SINGLE", 0)
    fit = model.fit(frame)
    monkeypatch.setattr(
        "bayes_maxent.likelihoods.softmax.Softmax.single_precision", lambda self: self
    )
    exact = model.fit(frame)
    assert exact.diagnostics.precision == "double"
    assert fit.diagnostics.precision == ("double" if kind == "heavily weighted" else "single")
    assert_posterior(fit, exact.summary()["mean"], exact.summary()["sd"])
    pd.testing.assert_frame_equal(
        fit.summary()[["ml", "map"]], exact.summary()[["ml", "map"]], check_exact=True
    )


def test_maxent_distribution_has_the_right_density_and_draws():
    lam = np.array([[1.0, -0.5], [0.0, -2.0]])
    with pm.Model():
        x = bm.MaxentDistribution("x", lam, lambda x: [x, x**2], interval=(-9, 9))
        face = bm.MaxentDistribution("face", [0.4], lambda k: [k], values=range(1, 7), shape=20_000)
    normal = stats.norm([1, 0], [1, 0.5])
    np.testing.assert_allclose(pm.logp(x, [0.3, 0.4]).eval(), normal.logpdf([0.3, 0.4]))
    assert pm.logp(x, [10, 0]).eval()[0] == -np.inf
    assert (
        stats.kstest(normal.cdf(pm.draw(x, 2000, random_seed=1)).ravel(), "uniform").pvalue > 0.001
    )
    np.testing.assert_allclose(
        np.bincount(pm.draw(face, random_seed=1))[1:] / 20_000,
        softmax(0.4 * np.arange(1, 7)),
        atol=0.012,
    )


@pytest.mark.parametrize("kind", ["binary", "rare level", "classes", "choices"])
def test_many_rows_are_sampled_by_an_expansion_with_the_same_posterior(kind, rng):
    size = 120_000
    rows = pd.DataFrame(rng.normal(size=(size, 3)), columns=["x", "x_a", "x_b"])
    rows["y"] = np.where(rng.random(size) < expit(rows["x"] - 2), "b", "a")
    rows["rare"] = 1 * (np.arange(size) < 25)
    rows["three"] = np.where(rng.random(size) < 0.3, "c", rows["y"])
    rows["x_c"] = 0
    model = {
        "binary": bm.Logistic("y ~ x + x_a + offset(x_b / 9)"),
        "rare level": bm.Logistic("y ~ x + x_a + rare"),
        "classes": bm.Logistic("three ~ x + x_a"),
        "choices": bm.Choice("three ~ x", alternatives=["a", "b", "c"]),
    }[kind]
    rows = rows.drop(columns="x") if kind == "choices" else rows
    fit = model.fit(rows)
    assert fit.diagnostics.precision == "expanded"
    estimated = model._estimated(rows)
    exact, whitened = estimated.problem.likelihood, estimated.modes.whitened
    thetas = np.linalg.solve(estimated.problem.coordinates.to_user, fit.chains[0, :100].T).T
    expanded = Expanded.of(exact, whitened.theta, whitened.axes)
    assert np.std(expanded.values(thetas) - exact.values(thetas)) < 0.005
    assert expanded.work < exact.work / 2
