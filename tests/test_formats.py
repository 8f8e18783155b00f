"""Fits that earlier releases saved open whole, and give the values that they gave."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from conftest import ROOT, data

import bayes_maxent as bm
from bayes_maxent.results.formats.schema import saved_schema

FIXTURES = ROOT / "tests" / "fixtures"
pytestmark = pytest.mark.filterwarnings(
    "ignore::bayes_maxent.FitWarning"
)  # the fixtures have few draws


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("format*/*.nc")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)
def test_a_saved_fit_gives_what_it_gave(path, tmp_path):
    expected = json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))
    bm.load(path).save(tmp_path / "again.nc")
    for fit in map(bm.load, (path, tmp_path / "again.nc")):
        if fit.spec.model != "reweight":  # which models no rows
            predicted = pd.read_csv(path.with_suffix(".csv"))
            outputs = list(predicted.filter(regex=r"^(ml|map|mean|lower|upper|mess)(\[|$)"))
            found = fit.predict(predicted.drop(columns=outputs))
            np.testing.assert_allclose(found[outputs], predicted[outputs], rtol=1e-8)
            assert fit.loo().elpd == pytest.approx(expected["elpd"])
        facts = fit.to_dict()
        assert all(facts[key] == expected[key] for key in ("prior", "notices", "n"))
        assert list(fit.summary().index) == expected["parameters"]
        for name, columns in expected["first_rows"].items():
            is_of_species = (fit.spec.model, name) == ("presence", "response_curves")
            options = {"alone": True} if is_of_species else {}  # as the fixtures' curves were made
            table = fit.summary() if name == "summary" else fit.quantity(name, **options)
            for column, values in columns.items():
                wanted = np.array(values, float)
                np.testing.assert_allclose(table[column][:3], wanted, 1e-5, 1e-8, err_msg=name)


def test_a_saved_folder_of_fits_gives_what_it_gave():
    folder = FIXTURES / "folder1"
    fits, expected = bm.load(folder), pd.read_csv(folder / "summary.csv")
    assert list(fits) == ["0", "3+"]
    assert "nothing to tell apart" in fits.failures["1"]
    figures = ["ml", "map", "mean", "lower", "upper"]
    np.testing.assert_allclose(fits.overview()[figures], expected[figures], rtol=1e-8)
    parameters = expected[expected["kind"] == "parameter"]
    np.testing.assert_allclose(fits.summary()[figures], parameters[figures], rtol=1e-8)


def rewritten(name, tmp_path, change):
    tree = xr.load_datatree(FIXTURES / "format1" / f"{name}.nc")
    state = json.loads(tree.attrs["bayes_maxent"])
    change(state["family"]["design"])
    tree.attrs["bayes_maxent"] = json.dumps(state)
    tree.to_netcdf(tmp_path / "fit.nc")
    return bm.load(tmp_path / "fit.nc")


def test_a_feature_that_was_spelled_otherwise_is_never_taken_for_another(tmp_path):
    def respell(old, new):
        def change(design):
            design["variables"] = {k.replace(old, new): v for k, v in design["variables"].items()}

        return change

    rows = data("penguins").head(3)
    expected = bm.load(FIXTURES / "format1" / "horseshoe.nc").predict(rows)
    pd.testing.assert_frame_equal(
        rewritten("horseshoe", tmp_path, respell(", 2", ",2")).predict(rows), expected
    )
    with pytest.raises(bm.InputError, match="damaged"):
        rewritten("horseshoe", tmp_path, respell("poly", "polynomial"))


def test_a_fit_from_before_undefined_comparisons_keeps_them_false(tmp_path):
    fit = rewritten("formulas", tmp_path, lambda design: design.pop("checks_comparisons"))
    rows = pd.read_csv(FIXTURES / "format1" / "formulas.csv").loc[[0, 0], :"far.off"]
    undefined, false = fit.predict(rows.assign(arsenic=[-1, 1]))["map"]
    assert undefined == false


def test_the_format_changes_only_on_purpose():
    pinned = ROOT / "bayes_maxent" / "results" / "formats" / "format2.schema.json"
    assert json.loads(pinned.read_text(encoding="utf-8")) == saved_schema()
