"""Predictions that keep every row in its place, for tables and for layers."""

from collections import Counter
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from bayes_maxent import limits
from bayes_maxent.data.headers import folded
from bayes_maxent.data.observations import Faults, reader_of, without_faults
from bayes_maxent.data.tables import Table, TableLike, read_table
from bayes_maxent.errors import InputError, counted, listing
from bayes_maxent.families.base import Family, Mappable
from bayes_maxent.families.density.base import OnSupport
from bayes_maxent.families.predictors import Predictor, read_inputs
from bayes_maxent.families.regression.base import Regression
from bayes_maxent.files import LayerFiles, PathLike

if TYPE_CHECKING:
    from bayes_maxent.data.rasters import Layers

type Reasons = Counter[str]


def _outputs(
    family: Family, predictor: Predictor, table: Table, known: Faults
) -> tuple[pd.DataFrame, Reasons, Reasons]:
    """The outputs, why some rows have none, and why to doubt others."""
    outputs, faults, doubts = predictor.predict(reader_of(table, family.spec))
    usable, blamed = without_faults(known | faults, len(outputs))
    outputs = outputs if usable.all() else outputs.where(pd.Series(usable), axis=0)
    return outputs, _counted(blamed), _counted(doubts)


def _counted(reasons: Faults) -> Reasons:
    return +Counter({reason: int(applies.sum()) for reason, applies in reasons.items()})


def features_of(family: Family, rows: TableLike) -> pd.DataFrame:
    design = family.support.design if isinstance(family, OnSupport) else family.main_design
    if not design.names:
        raise InputError(f"A {family.spec.model} model has no table of features.")
    table = read_table(rows, list(design.inputs))
    if isinstance(family, Regression):
        design, table = design.with_offsets, family.as_rows(table)
    inputs, faults = read_inputs(reader_of(table, family.spec), design.inputs)
    if reasons := _counted(faults):
        raise InputError(f"Some rows have no features: {listing(reasons)}.")
    return pd.DataFrame(design.finite_matrix(inputs), table.frame.index, design.names)


def predict_table(
    family: Family, predictor: Predictor, rows: TableLike, layers: LayerFiles | None
) -> tuple[pd.DataFrame, list[str]]:
    """The table as it came, followed by the outputs; and notices."""
    known: Faults = {}
    if layers is None:
        table = variables = read_table(rows, predictor.inputs)
    elif not isinstance(family, Mappable):
        raise InputError(f"A {family.spec.model} model has no coordinates to look up in layers.")
    else:
        with opened_for(family, layers, predictor.inputs) as opened:
            table, points = family.points(rows, opened.grid)
            values, is_outside = opened.at(points.cells)
        variables = Table(values.reset_index(drop=True), "the layers")
        known = points.faults(values, is_outside)
    outputs, reasons, doubts = _outputs(family, predictor, variables, known)
    notices = _notices(reasons, doubts, "row")
    taken, renamed = set(map(folded, table.frame.columns)), {}
    for output in outputs.columns:
        name = output
        while folded(name) in taken:
            name = f"predicted_{name}"
        if name != output:
            renamed[output] = name
    if renamed:
        notices.append(
            f"The table has its own {listing(renamed)}, so the output is named "
            f"{listing(renamed.values())}"
        )
    joined = pd.concat(
        [table.frame.reset_index(drop=True), outputs.rename(columns=renamed)], axis=1
    )
    return joined.set_axis(table.frame.index), notices


def predict_draws(
    family: Family, predictor: Predictor, rows: TableLike, chains: int
) -> tuple[xr.DataArray, list[str]]:
    table, count = read_table(rows, predictor.inputs), len(predictor.estimates.draws)
    size = len(table.frame) * (len(predictor.names) or 1) * count
    limits.require(size, limits.DRAWN_VALUES, "draws × predictions", "Use fewer `draws` or rows.")
    values, faults, doubts = predictor.draws(reader_of(table, family.spec))
    index = table.frame.index if isinstance(rows, pd.DataFrame) else range(len(table.frame))
    coords = {
        "chain": range(chains),
        "draw": range(count // chains),
        "row": index.to_flat_index() if isinstance(index, pd.Index) else index,
    }
    values = np.moveaxis(values.reshape(*values.shape[:2], chains, -1), (2, 3), (0, 1))
    if predictor.names:
        coords["alternative" if predictor.copies > 1 else "class"] = predictor.names
    drawn = xr.DataArray(
        values if predictor.names else values[..., 0], coords, list(coords), "prediction"
    )
    return drawn, _notices(_counted(without_faults(faults, len(index))[1]), _counted(doubts), "row")


def predict_layers(
    family: Family,
    predictor: Predictor,
    has_posterior: bool,
    layers: LayerFiles,
    path: PathLike,
    inputs: list[Path],
) -> tuple[list[str], list[str]]:
    """Write a GeoTIFF of the posterior's outputs. Returns the names of its bands, and notices."""
    unseen, doubts = Counter[str](), Counter[str]()
    unwanted = ("ml", "map") if has_posterior else ("mean", "lower", "upper")
    names = [name for name in predictor.outputs if name.split("[")[0] not in unwanted]

    def bands(cells: pd.DataFrame) -> pd.DataFrame:
        outputs, reasons, own_doubts = _outputs(family, predictor, Table(cells, "the layers"), {})
        unseen.update(
            {why.split(", such as")[0]: n for why, n in reasons.items() if "missing" not in why}
        )
        doubts.update(own_doubts)
        return outputs[names]

    with opened_for(family, layers, predictor.inputs) as opened:
        from bayes_maxent.data.rasters import write_map

        pieces = ((window, bands(cells)) for window, cells in opened.windows())
        write_map(opened.grid, pieces, path, [*inputs, *opened.files])
    return names, _notices(unseen, doubts, "cell")


def _notices(reasons: Reasons, doubts: Reasons, noun: str) -> list[str]:
    return [
        *(f"No prediction for {counted(n, noun)}: {why}" for why, n in reasons.items()),
        *(f"In {counted(n, noun)}, {doubt}" for doubt, n in doubts.items()),
    ]


def opened_for(
    family: Family, layers: LayerFiles, inputs: list[str], study_area: PathLike | None = None
) -> AbstractContextManager[Layers]:
    from bayes_maxent.data.layer_files import find_layers
    from bayes_maxent.data.rasters import open_layers

    paths = find_layers(layers, inputs, family.layer_files if isinstance(family, Mappable) else {})
    return open_layers(paths, family.spec.missing_codes, study_area)
