"""Backgrounds, thinning, clustered records, and maps of ranges."""

import json

import numpy as np
import pandas as pd
import pytest
import rasterio
import statsmodels.api as sm
from conftest import POINT, data, example
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist
from scipy.special import ndtri, softmax

import bayes_maxent as bm
from bayes_maxent.families.estimates import Estimates
from bayes_maxent.families.linear import Linear
from bayes_maxent.families.presence.training_range import TrainingRange
from bayes_maxent.likelihoods.row_summaries import row_summaries
from bayes_maxent.manifest import folder_of

GRID = rasterio.Affine(0.1, 0, 10, 0, -0.1, 62)
WARMTH, RAIN = np.random.default_rng(1).normal(size=(2, 40, 40)).astype(np.float32)


def write(path, **bands):
    path.parent.mkdir(exist_ok=True)
    with rasterio.open(
        path, "w", "GTiff", 40, 40, len(bands), "EPSG:4326", GRID, "float32"
    ) as file:
        file.write(np.array(list(bands.values()), np.float32))
        file.descriptions = list(bands)
    return path


def read(path):
    with rasterio.open(path) as file:
        return dict(zip(file.descriptions, file.read(), strict=True))


def records(slope, count=80, seed=2):
    cells = np.random.default_rng(seed).choice(
        1600, count, p=softmax(slope * WARMTH.ravel().astype(float))
    )
    lon, lat = GRID @ (cells % 40 + 0.5, cells // 40 + 0.5)
    return pd.DataFrame({"lon": lon, "lat": lat, "warmth": WARMTH.ravel()[cells].astype(float)})


def slope(presences, background):
    rows = pd.concat([presences, background])
    is_present = np.arange(len(rows)) < len(presences)
    return sm.Logit(is_present, sm.add_constant(rows["warmth"].to_numpy())).fit(disp=0).params[1]


def linear(formula="warmth", **keys):
    return bm.Presence(formula, features="linear", **{"sampler": POINT} | keys)


@pytest.fixture
def layers(tmp_path):
    write(tmp_path / "now" / "rain.tif", rain=RAIN)
    return write(tmp_path / "now" / "warmth.tif", warmth=WARMTH).parent


@pytest.fixture
def species():
    found = {"Abies": records(1), "Betula": records(-1, seed=3), "Carex": records(0, 2, seed=4)}
    return pd.concat(found, names=["species"]).reset_index(level=0)


@pytest.mark.parametrize("has_layers", [True, False])
def test_a_target_group_is_every_site_once(species, layers, has_layers):
    keys = {"layers": layers} if has_layers else {}
    fits = linear(each="species", background="target-group", **keys).fit(species)
    expected = slope(records(1), species.drop_duplicates(["lon", "lat"]))
    assert fits["Abies"].summary().loc["warmth", "ml"] == pytest.approx(expected, abs=1e-6)
    assert "only 2 presences" in fits.overview().set_index("species").loc["Carex", "remarks"]


def test_own_background_points_are_looked_up(layers):
    background = records(0, 500, seed=5)
    fit = linear(layers=layers, background=background[["lon", "lat"]]).fit(records(1))
    assert fit.summary().loc["warmth", "ml"] == pytest.approx(
        slope(records(1), background), abs=1e-6
    )


def test_bands_are_layers(layers, tmp_path):
    stack, found = write(tmp_path / "all.tif", rain=RAIN, warmth=WARMTH), records(1)[["lon", "lat"]]
    expected = linear(".", layers=layers).fit(found)
    for stated in (stack, {"rain": f"{stack}#1", "warmth": f"{stack}#warmth"}):
        fit = linear(".", layers=stated).fit(found)
        pd.testing.assert_frame_equal(fit.summary(), expected.summary())
        for source in (stack, layers):
            pd.testing.assert_frame_equal(
                fit.predict(found, layers=source), expected.predict(found, layers=layers)
            )
    swapped = write(tmp_path / "swapped.tif", warmth=WARMTH, rain=RAIN)
    pd.testing.assert_frame_equal(
        fit.predict(found, layers=swapped), fit.predict(found, layers=stack)
    )
    with pytest.raises(bm.InputError, match="has 2 bands"):
        linear(layers={"warmth": stack}).fit(found)


def test_a_study_area_cuts_presences_and_background(layers, tmp_path):
    is_west = np.indices((40, 40))[1] < 20
    ring = [[9, 50], [12, 50], [12, 70], [9, 70], [9, 50]]
    shape = {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [ring]}}
    (polygon := tmp_path / "west.geojson").write_text(json.dumps(shape))
    cut = write(tmp_path / "cut" / "warmth.tif", warmth=np.where(is_west, WARMTH, np.nan))
    expected = linear(layers=cut.parent).fit(records(1)).summary()
    for area in (polygon, write(tmp_path / "mask.tif", mask=is_west)):
        fit = linear(layers=layers, study_area=area).fit(records(1))
        pd.testing.assert_frame_equal(fit.summary(), expected)
        assert f"{(records(1)['lon'] > 12).sum()} presences were left out" in fit.notices[0]


@pytest.mark.parametrize("corner", [["n/a", 50], [None, 50], [np.nan, 50], [12], 12, [[12, 50]]])
def test_a_corner_is_two_numbers(corner, layers, tmp_path):
    def fitted(own):
        shape = {"type": "Polygon", "coordinates": [[[9, 50], own, [12, 70], [9, 70], [9, 50]]]}
        (tmp_path / "a.geojson").write_text(json.dumps(shape))
        return linear(layers=layers, study_area=tmp_path / "a.geojson").fit(records(1))

    assert fitted(["12", "50"]).family.n == (records(1)["lon"] < 12).sum()
    with pytest.raises(bm.InputError, match="two numbers"):
        fitted(corner)


def test_thinning_keeps_what_is_far_enough_apart(layers):
    found = pd.concat([records(1)] * 2)
    assert linear(layers=layers, thin="cell").fit(found).family.n == len(found.drop_duplicates())
    rows = linear(layers=layers, thin=30).fit(found).family.rows.query("`(present)` == 1")

    def on_sphere(lon, lat):
        lon, lat = np.radians([lon, lat])
        return 6390 * np.column_stack(
            [np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]
        )

    kept, every = on_sphere(rows["(x)"], rows["(y)"]), on_sphere(found["lon"], found["lat"])
    assert pdist(kept).min() > 29.8
    assert np.linalg.norm(every[:, None] - kept, axis=2).min(axis=1).max() < 30.2


@pytest.mark.parametrize("normalizer", ["sampled", "exact"])
def test_repeated_records_add_no_certainty(normalizer, layers):
    def error(found, **keys):
        fit = linear(".", layers=layers, normalizer=normalizer, **keys).fit(found)
        return fit.summary().loc["warmth", "ml_se"]

    once, repeated = error(records(0.5, 60)), pd.concat([records(0.5, 60)] * 6)
    # Under `exact` the repeats join the sites in Z, where they are expected a quarter of the time.
    assert error(repeated) == pytest.approx(once * (0.75 if normalizer == "exact" else 1), rel=0.2)
    assert error(repeated, spatial_blocks=0) < once / 2


def test_maps_are_the_summaries_of_each_draws_range(species, layers, tmp_path):
    later = write(tmp_path / "later.tif", rain=RAIN, warmth=WARMTH + 0.5)
    model = bm.Presence(".", layers=layers, each="species", futures={"2070": later})
    fits = model.fit(species.drop(columns="warmth"), folder=tmp_path / "fits")
    fit, cells = fits["Abies"], pd.DataFrame({"rain": RAIN.ravel(), "warmth": WARMTH.ravel()})
    now = fit.predict_draws(cells).stack(sample=["chain", "draw"]).to_numpy()
    then = fit.predict_draws(cells + np.array([0, 0.5])).stack(sample=["chain", "draw"]).to_numpy()
    areas = np.repeat(11.14 * 11.16 * np.cos(np.radians(61.95 - np.arange(40) / 10)), 40)
    sizes = fit.map_range(layers, tmp_path / "a.tif", later, threshold=0.4, draws=4000).set_index(
        "quantity"
    )
    bands, ends = read(tmp_path / "a.tif"), [0.05, 0.95]
    np.testing.assert_allclose(
        bands["gained"].ravel(), ((then >= 0.4) & (now < 0.4)).mean(1), atol=1e-3
    )
    np.testing.assert_allclose(
        bands["lower"].ravel(), np.quantile(then - now, 0.05, axis=1), atol=1e-4
    )
    np.testing.assert_allclose(
        sizes.loc["range (km²)", "lower":], np.quantile(areas @ (now >= 0.4), ends), rtol=0.003
    )

    chances = [read(fits.folder / folder_of(name) / "range.tif")["in_range"] for name in fits]
    np.testing.assert_allclose(
        read(fits.folder / "richness.tif")["mean"], sum(chances), atol=0.011
    )  # a draw may tie with its threshold
    assert (chances[0].ravel() @ softmax(WARMTH.ravel())) == pytest.approx(0.9, abs=0.05)
    assert {"richness:species", "across:range (km²), by species", "ranges:Abies"} < set(fits.plots)
    assert (
        fits.overview()
        .set_index(["species", "quantity"])
        .loc[("Abies", "change of range (%), 2070"), "lower"]
        > 0
    )


def test_species_err_independently_in_a_map_of_richness(layers, tmp_path):
    twins = pd.concat([records(1).assign(species=name) for name in "ab"]).drop(columns="warmth")
    bm.Presence(".", layers=layers, each="species").fit(twins, folder=tmp_path / "fits")
    chance = read(tmp_path / "fits" / folder_of("a") / "range.tif")["in_range"]
    # Both hold a cell with a chance of p² < 5%, where draws that moved together would give p.
    assert (
        read(tmp_path / "fits" / "richness.tif")["upper"][(chance > 0.06) & (chance < 0.12)] < 2
    ).all()


def test_curves_stay_among_the_datas_combinations_and_omission_is_near_a_tenth():
    fit, sites = example("bradypus"), data("bradypus")
    curves = fit.quantity("response_curves", variables=["ecoreg", "tmn6190_ann"])
    by_region = fit.predict(sites).groupby("ecoreg")["mean"].mean()
    np.testing.assert_allclose(curves.query("variable == 'ecoreg'")["mean"], by_region, atol=0.01)
    alone = fit.quantity("response_curves", variables=["ecoreg", "tmn6190_ann"], alone=True)
    assert (curves["upper"] - curves["lower"]).mean() < (alone["upper"] - alone["lower"]).mean() / 3
    assert 0.04 < fit.quantity("validation")["omission"].mean() < 0.16


@pytest.mark.parametrize("link", ["logistic", "cloglog", "raw"])
@pytest.mark.parametrize("origin", [0, 2000])
def test_many_rows_get_the_same_summaries_as_few(link, origin, rng):
    x = origin + rng.normal(size=300)
    features, powers = np.vander(x, 4), np.vander(x - origin, 4)
    lams = (
        rng.normal(0.2, 0.1, (102, 4))
        @ np.linalg.lstsq(features / 2000.0 ** np.arange(3, -1, -1), powers, rcond=1e-18)[0].T
        / 2000.0 ** np.arange(3, -1, -1)
    )
    estimates = Estimates(None, lams[1], lams[2:])
    own = Linear(lambda rows: features, estimates.stack, rng.normal(size=102), link)
    np.testing.assert_allclose(
        own.summarize(x, estimates), estimates.summarize(own.at(x)), rtol=1e-4, atol=1e-12
    )


def test_mess_is_the_least_similarity_of_any_variable(rng):
    train = pd.DataFrame(rng.normal(size=(300, 4)).round(1)).assign(
        **{"(count)": rng.integers(1, 9, 300)}
    )
    new = pd.DataFrame(1.3 * rng.normal(size=(3000, 4)).round(2))
    expected = []
    for name in range(4):
        x, own = new[name].to_numpy(), train[name].to_numpy()
        share = (own < x[:, None]) @ train["(count)"] / train["(count)"].sum()
        margin = np.minimum(x - own.min(), own.max() - x) / np.ptp(own)
        expected.append(100 * np.where(margin < 0, margin, 2 * np.minimum(share, 1 - share)))
    np.testing.assert_allclose(
        TrainingRange(train, range(4)).mess(new), np.min(expected, 0), atol=1e-9
    )


def test_fits_stay_whole_if_the_map_over_all_fails(species, layers, tmp_path, monkeypatch):
    def fail(*_, **__):
        raise bm.InputError("The disk is full.")

    model = linear(layers=layers, each="species", sampler={"draws": 200}, background_size=500)
    model.fit(species, folder=tmp_path / "fits")
    monkeypatch.setattr(bm.Fits, "map_range", fail)
    with pytest.raises(bm.InputError, match="full"):
        model.fit(species[1:], folder=tmp_path / "fits")
    assert bm.load(tmp_path / "fits")["Abies"].family.n == (species["species"] == "Abies").sum() - 1


@given(
    st.integers(1, 300),
    st.sampled_from([0, 1e-6, 1, 30]),
    st.sampled_from([0, 1, 7]),
    st.floats(1e-4, 1 - 1e-4),
)
def test_counting_finds_the_quantiles_that_sorting_does(count, scale, digits, share):
    rng = np.random.default_rng(count)
    draws = (scale * rng.standard_t(2, (5, count)).round(digits) - 3).astype(np.float32)
    shares, found = np.array([share, 1 - share]), np.empty((5, 5))
    ranks = ((count - 1) * shares).astype(int)
    row_summaries(draws, True, ranks, ndtri(shares), found)
    expected = np.sort(draws)[:, np.append(ranks, ranks + 1).clip(0, count - 1)]
    assert (np.abs(found[:, 1:] - expected) <= 1e-6 + 2e-6 * draws.std(axis=1)[:, None]).all()
    cloglog = -np.expm1(-np.exp(draws.astype(float).clip(None, 50)))
    np.testing.assert_allclose(found[:, 0], cloglog.mean(axis=1), rtol=2e-5, atol=1e-20)
