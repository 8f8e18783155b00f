import numpy as np
import pandas as pd
import pytest
import rasterio
import statsmodels.api as sm
from conftest import POINT, cli, data, example
from rasterio import warp
from scipy import optimize, stats
from scipy.special import logsumexp, softmax
from sklearn.metrics import roc_auc_score

import bayes_maxent as bm
from bayes_maxent.families.presence.validation import auc

LINEAR = {"features": ["linear"], "sampler": POINT}
GRID = rasterio.Affine(1000, 0, 400_000, 0, -1000, 5_100_000)


@pytest.fixture
def sites():
    return data("bradypus")[["presence", "pre6190_ann", "h_dem"]].set_axis(
        ["presence", "rain", "height"], axis=1
    )


def write_layer(path, values, transform=GRID):
    with rasterio.open(
        path, "w", "GTiff", *values.shape[::-1], 1, "EPSG:32632", transform, "float32", -32768
    ) as file:
        file.write(np.nan_to_num(values, nan=-32768), 1)
    return path


def test_sampled_normalizer_is_a_logistic_regression_with_effort_as_offset(sites, rng):
    sites["effort"] = rng.uniform(1, 5, len(sites))
    expected = sm.Logit(
        sites.presence, sm.add_constant(sites[["rain", "height"]]), offset=np.log(sites.effort)
    ).fit(disp=0)
    summary = bm.Presence("presence ~ .", bias="effort", **LINEAR).fit(sites).summary()
    np.testing.assert_allclose(
        summary[["ml", "ml_se"]][1:],
        np.column_stack([expected.params, expected.bse])[1:],
        rtol=1e-4,
    )


def test_exact_normalizer_and_outputs_follow_maxent(sites):
    x = stats.zscore(sites[["rain", "height"]].to_numpy())
    lam = optimize.minimize(
        lambda p: logsumexp(x @ p) - x[sites.presence == 1].mean(axis=0) @ p, [0, 0], tol=1e-9
    ).x
    raw = softmax(x @ lam)
    v = raw * np.exp(stats.entropy(raw))
    fit = bm.Presence("presence ~ rain + height", normalizer="exact", **LINEAR).fit(sites)
    for output, expected in {
        "raw": raw,
        "logistic": v / (1 + v),
        "cloglog": 1 - np.exp(-v),
    }.items():
        np.testing.assert_allclose(fit.predict(sites, output=output)["ml"], expected, rtol=1e-3)


def test_clamping_and_mess(sites):
    fit = bm.Presence("presence ~ rain", **LINEAR).fit(sites)
    top, span = sites.rain.max(), np.ptp(sites.rain)
    rows = pd.DataFrame({"rain": [top, top + span / 2, 30.5]})
    clamped, free = fit.predict(rows), fit.predict(rows, clamp=False, output="raw")
    assert clamped["ml"][0] == clamped["ml"][1]
    assert free["ml"][1] > 2 * free["ml"][0]
    np.testing.assert_allclose(clamped["mess"][1:], [-50, 200 * (sites.rain < 30.5).mean()])


def test_swd_files_equal_one_table_and_minus_9999_is_missing(sites):
    found, background = (
        sites[sites.presence == v].assign(species=s).drop(columns="presence")
        for v, s in ((1, "sloth"), (0, "background"))
    )
    background = pd.concat([background, background[:3].assign(rain=-9999)])
    fit = bm.Presence(".", background=background, **LINEAR).fit(found)
    np.testing.assert_allclose(
        fit.summary()["ml"], bm.Presence("presence ~ .", **LINEAR).fit(sites).summary()["ml"]
    )
    assert "3 background sites were left out: rain is missing" in fit.notices
    with pytest.warns(bm.FitWarning, match="rain is missing"):
        assert fit.predict(background[-1:])["ml"].isna().all()


@pytest.mark.parametrize(("presences", "classes"), [(5, 3), (79, 3), (80, 4)])
def test_features_grow_with_the_presences(sites, presences, classes):
    fit = bm.Presence("presence ~ rain + height", prior={"family": "normal"}, sampler=POINT).fit(
        sites[116 - presences :]
    )
    assert len(fit.family.feature_classes) == classes


def test_awkward_columns_get_no_hinges_and_an_unseen_category_no_prediction(sites, rng):
    sites = sites.assign(
        flag=rng.integers(2, size=len(sites)), same=3, soil=rng.integers(3, size=len(sites))
    )
    fit = bm.Presence(
        "presence ~ .", categorical=["soil"], prior={"family": "normal"}, sampler=POINT
    ).fit(sites)
    assert [name for name in fit.summary().index if "flag" in name or "same" in name] == ["flag"]
    assert "same was left out: constant" in fit.notices
    with pytest.warns(bm.FitWarning, match="soil has an unseen label"):
        assert list(fit.predict(sites[:2].assign(soil=[1, 9]))["map"].isna()) == [False, True]


def test_five_presences_give_an_honest_posterior(sites):
    fit = bm.Presence("presence ~ rain").fit(sites[111:])
    predicted = fit.predict(sites[:20])
    assert fit.ok
    assert (predicted["upper"] > predicted["lower"]).all()


def test_the_default_passes_its_checks_and_ranks_held_out_presences():
    fit = example("bradypus")
    assert fit.ok
    assert fit.quantity("validation")["auc"].mean() > 0.885


def test_a_category_missing_from_a_fold_is_counted_and_not_scored(sites):
    sites = sites.assign(
        fold=sites.index % 3,
        soil=np.where(sites.index == 0, "rare", np.where(sites.index % 2, "a", "b")),
    )
    table = (
        bm.Presence("presence ~ rain + soil", validation={"column": "fold"}, features=["linear"])
        .fit(sites)
        .quantity("validation")
    )
    assert list(table["unpredictable_sites"]) == [1, 0, 0]


def test_auc_matches_scikit_learn(rng):
    y, score = rng.integers(2, size=300), rng.integers(9, size=300)
    assert auc(score[y == 1], score[y == 0]) == pytest.approx(roc_auc_score(y, score))


def test_layers_in_map_out(tmp_path, rng):
    rows, columns = np.indices((60, 80))
    warm, wet = columns / 40 - 1.0, np.sin(rows / 9)
    cells = rng.choice(warm.size, 400, p=softmax(2 * warm.ravel()))
    warm[:5], wet[:, :4] = np.nan, np.nan
    layers = {
        name: write_layer(tmp_path / f"{name}.tif", v) for name, v in (("warm", warm), ("wet", wet))
    }
    lon, lat = warp.transform(
        "EPSG:32632", "EPSG:4326", *(GRID @ (cells % 80 + 0.5, cells // 80 + 0.5))
    )
    model = bm.Presence(
        ".",
        layers=layers,
        features=["linear"],
        background_size=2000,
        validation={"method": "blocks", "folds": 4},
    )
    fit = model.fit(pd.DataFrame({"lon": [*lon, 0], "lat": [*lat, 0]}))
    assert fit.family.n == np.isfinite((warm + wet).ravel()[cells]).sum()
    assert abs(fit.summary().loc["warm", "mean"] - 2) < 3 * fit.summary().loc["warm", "sd"]
    assert len(fit.quantity("validation")) == 4
    assert len(fit.quantity("suitability")) == fit.family.n + 2000

    fit.save(tmp_path / "fit.nc")
    assert (
        cli("predict", tmp_path / "fit.nc", tmp_path, "-o", tmp_path / "out" / "map.tif").returncode
        == 0
    )
    with rasterio.open(tmp_path / "out" / "map.tif") as file:
        bands = file.read()
        assert (file.descriptions, file.transform) == (("mean", "lower", "upper", "mess"), GRID)
    np.testing.assert_array_equal(np.isnan(bands[0]), np.isnan(warm + wet))
    expected = fit.predict(pd.DataFrame({"warm": warm[30, 10:], "wet": wet[30, 10:]}), draws=400)
    np.testing.assert_allclose(
        bands[:3, 30, 10:].T, expected[["mean", "lower", "upper"]], rtol=1e-4
    )

    points = pd.DataFrame({"lon": [*lon, 0], "lat": [*lat, 0]})
    points.to_csv(tmp_path / "points.csv", index=False)
    files = tmp_path / "fit.nc", tmp_path / "points.csv", "-o", tmp_path / "at.csv"
    assert (
        "1 row: the point is off the layers"
        in cli("predict", *files, "--layers", tmp_path, "--draws", 400).stderr
    )
    at_points = pd.read_csv(tmp_path / "at.csv")
    np.testing.assert_allclose(at_points["mean"], [*bands[0].ravel()[cells], np.nan], rtol=1e-4)
    np.testing.assert_allclose(at_points[["lon", "lat"]], points)

    write_layer(layers["wet"], wet, GRID @ rasterio.Affine.translation(0.5, 0))
    with pytest.raises(bm.InputError, match="'wet' has another origin or cell size than 'warm'"):
        fit.predict_map(layers, tmp_path / "other.tif")
