"""Records and layers as ecologists have them."""

import resource
import signal

import numpy as np
import pandas as pd
import pytest
import rasterio
from conftest import POINT, cli
from rasterio import warp
from scipy import stats

import bayes_maxent as bm
from bayes_maxent.families.presence.validation import boyce
from bayes_maxent.model_file import input_files

DEGREES = rasterio.Affine(0.1, 0, 10, 0, -0.1, 2)
WARMTH = np.random.default_rng(1).integers(20, 60, (40, 40))


def layer(path, values=WARMTH, transform=DEGREES, crs="EPSG:4326", driver="GTiff", dtype="int32"):
    with rasterio.open(path, "w", driver, *values.shape[::-1], 1, crs, transform, dtype) as file:
        file.write(values.astype(dtype), 1)
    return path


def points(transform=DEGREES):
    cells = np.random.default_rng(2).choice(WARMTH.size, 80, p=WARMTH.ravel() / WARMTH.sum())
    x, y = transform @ (cells % 40 + 0.5, cells // 40 + 0.5)
    return pd.DataFrame({"lon": x, "lat": y})


def fit(records, path, **keys):
    layers = path if isinstance(path, dict) else {"warmth": path}
    return bm.Presence(".", layers=layers, features="linear", sampler=POINT, **keys).fit(records)


@pytest.fixture
def expected(tmp_path):
    return fit(points(), layer(tmp_path / "plain.tif")).summary()


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857", None])
def test_a_species_that_is_even_on_the_ground_prefers_no_latitude(crs, tmp_path, rng):
    lat = np.degrees(np.arcsin(rng.uniform(0, np.sin(np.radians(80)), 3000)))
    top = 15_538_711 if crs == "EPSG:3857" else 80
    grid = rasterio.Affine(top / 80, 0, 0, 0, -top / 80, top)
    path = layer(tmp_path / "north.asc", np.indices((80, 30))[0], grid, crs, "AAIGrid")
    lon = rng.uniform(0, 30 * top / 80 / (111_319.5 if crs == "EPSG:3857" else 1), 3000)
    slope = fit(pd.DataFrame({"Longitude": lon, "Latitude": lat}), path).summary().loc["warmth"]
    assert abs(slope["ml"]) < 3 * slope["ml_se"] < 0.006  # counting cells alike gives over 0.014


@pytest.mark.parametrize(
    ("name", "driver"), [("a.asc", "AAIGrid"), ("a.bil", "EHdr"), ("a.grd", "RRASTER")]
)
def test_plain_formats_are_read(name, driver, expected, tmp_path):
    found = fit(points(), layer(tmp_path / name, driver=driver))
    pd.testing.assert_frame_equal(found.summary(), expected)


def test_one_layer_may_lack_its_system_or_word_it_otherwise(tmp_path):
    first = layer(tmp_path / "a.tif")
    others = [
        layer(tmp_path / "b.tif", WARMTH.T),
        layer(tmp_path / "c.tif", WARMTH.T, crs=None),
        layer(tmp_path / "d.asc", WARMTH.T, driver="AAIGrid"),
    ]
    plain, *rest = (fit(points(), {"rain": own, "warmth": first}).summary() for own in others)
    for found in rest:
        pd.testing.assert_frame_equal(found, plain)


@pytest.mark.parametrize("name", ["a.vrt", "a.tif", "plain.tif.msk"])
def test_a_file_that_points_at_another_is_refused(name, expected, tmp_path):
    source = f"<SimpleSource><SourceFilename>{tmp_path}/plain.tif</SourceFilename></SimpleSource>"
    band = f'<VRTRasterBand dataType="Int32" band="1">{source}</VRTRasterBand>'
    (tmp_path / name).write_text(
        f'<VRTDataset rasterXSize="40" rasterYSize="40">{band}</VRTDataset>'
    )
    with pytest.raises(bm.InputError, match="cannot be read"):
        fit(points(), tmp_path / name.removesuffix(".msk"))


@pytest.mark.parametrize("west", [178, 300, -182])
def test_longitudes_wrap_around(west, expected, tmp_path):
    grid = rasterio.Affine(0.1, 0, west, 0, -0.1, 2)
    records = points(grid).assign(lon=lambda own: (own.lon + 180) % 360 - 180)
    found = fit(records, layer(tmp_path / "a.tif", transform=grid))
    pd.testing.assert_frame_equal(found.summary(), expected)


def test_degrees_on_projected_layers_and_points_that_have_no_place(expected, tmp_path):
    grid = rasterio.Affine(1000, 0, 400_000, 0, -1000, 5_100_000)
    path = layer(tmp_path / "a.tif", transform=grid, crs="EPSG:32632")
    lon, lat = warp.transform("EPSG:32632", "EPSG:4326", *points(grid).T.to_numpy())
    records = pd.DataFrame({"LONGITUDE": [*lon, 99, 7, None], "Lat": [*lat, 0, 95, None]})
    found = fit(records, path, coordinates=["Longitude", "LAT"])
    pd.testing.assert_frame_equal(found.summary(), expected)
    assert found.notices[:2] == [
        "1 presence was left out: the coordinates are missing",
        "2 presences were left out: the point is off the layers",
    ]
    near_origin = layer(
        tmp_path / "b.tif", WARMTH, rasterio.Affine(1e3, 0, -2e4, 0, -1e3, 2e4), "EPSG:3857"
    )
    with pytest.raises(bm.InputError, match="look like degrees"):
        fit(points().set_axis(["x", "y"], axis=1), near_origin)


@pytest.mark.parametrize(
    ("code", "dtype", "keys"),
    [
        (65535, "uint16", {}),
        (-32768, "int16", {}),
        (255, "uint8", {"missing": 255}),
        (-999, "float32", {"missing": -999}),
    ],
)
def test_an_untagged_code_for_no_data_is_never_a_value(code, dtype, keys, tmp_path):
    is_sea = np.indices(WARMTH.shape)[1] < 9
    tagged = layer(tmp_path / "a.tif", np.where(is_sea, np.nan, WARMTH), dtype="float32")
    untagged = layer(tmp_path / "b.tif", np.where(is_sea, code, WARMTH), dtype=dtype)
    pd.testing.assert_frame_equal(
        fit(points(), untagged, **keys).summary(), fit(points(), tagged).summary()
    )
    if keys:
        with pytest.raises(bm.InputError, match=rf"missing: \[{code}\]"):
            fit(points(), untagged)


@pytest.mark.parametrize(
    ("column", "found", "absent"),
    [("occurrenceStatus", "PRESENT", "ABSENT"), ("presence", 1, 0), ("individualCount", 7, 0)],
)
def test_a_recorded_absence_is_no_presence(column, found, absent, expected, tmp_path):
    records = pd.concat(
        [points().assign(**{column: found}), points()[:9].assign(**{column: absent})]
    )
    result = fit(records, tmp_path / "plain.tif")
    pd.testing.assert_frame_equal(result.summary(), expected)
    assert result.notices[:1] == [f"9 records were left out: {column} records an absence"]


def test_species_are_pooled_only_on_request(expected, tmp_path):
    records = points().assign(scientificName=["Aus bus bus", "Aus bus cus"] * 40)
    with pytest.raises(bm.InputError, match=r"'scientificName' .* several"):
        fit(records, tmp_path / "plain.tif")
    pooled = fit(records, tmp_path / "plain.tif", pool_species=True)
    pd.testing.assert_frame_equal(pooled.summary(), expected)


def test_maxents_files_have_their_coordinates_second_and_third(expected, tmp_path, rng):
    samples = points().set_axis(["east of it", "north of it"], axis=1)
    samples.insert(0, "name", "aus_bus")
    samples.to_csv(tmp_path / "samples.csv", index=False)
    found = fit(tmp_path / "samples.csv", tmp_path / "plain.tif")
    pd.testing.assert_frame_equal(found.summary(), expected)
    background = samples.assign(name="background", rain=rng.normal(size=80))
    swd = bm.Presence(".", background=background, features="linear", sampler=POINT)
    found = swd.fit(samples.assign(rain=rng.normal(size=80)))
    assert (list(found.summary().index), found.quantities[0]) == (
        ["Intercept", "rain"],
        "suitability",
    )


def test_a_map_replaces_the_old_one_and_its_sidecars_or_nothing(expected, tmp_path):
    (folder := tmp_path / "layers").mkdir()
    found, old = fit(points(), layer(folder / "warmth.tif")), tmp_path / "map.tif"
    found.save(tmp_path / "fit.nc")
    sidecars = [tmp_path / f"map.tif.{suffix}" for suffix in ("ovr", "aux.xml")]
    for file in (old, *sidecars):
        file.write_text("old")

    def small_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))

    done = cli("predict", tmp_path / "fit.nc", folder, "-o", old, preexec_fn=small_disk)
    assert (done.returncode, "Could not write" in done.stderr) == (1, True), done.stderr
    empty = layer(tmp_path / "empty.tif", np.full(WARMTH.shape, -9999))
    with pytest.raises(bm.InputError, match="'warmth' has no values"):
        found.predict_map({"warmth": empty}, old)
    assert [file.read_text() for file in (old, *sidecars)] == ["old"] * 3
    found.predict_map(folder, old)
    assert list(tmp_path.glob("*map*")) == [old]


def test_a_layers_sidecars_are_among_a_models_inputs(tmp_path):
    layer(tmp_path / "a.asc", driver="AAIGrid")
    (tmp_path / "a.asc.aux.xml").write_text("<PAMDataset/>")
    (tmp_path / "m.yaml").write_text("model: presence\nformula: a\nlayers: {a: a.asc}")
    names = {file.name for file in input_files(tmp_path / "m.yaml")}
    assert names == {"m.yaml", "a.asc", "a.prj", "a.asc.aux.xml"}


def test_the_boyce_index_counts_a_run_of_equal_ratios_once(rng):
    background, presences = (
        np.append([0, 1], rng.random(2000)),
        np.array([0.7234, 0.9321, 0.9432, 0.9543]),
    )
    ratios = []
    for start in np.arange(100) * 0.009:
        found, all_ = (((v >= start) & (v <= start + 0.1)).mean() for v in (presences, background))
        if not ratios or round(found / all_, 10) != ratios[-1]:
            ratios.append(round(found / all_, 10))
    expected = stats.spearmanr(ratios, range(len(ratios))).statistic
    assert boyce(presences, background) == pytest.approx(expected)
