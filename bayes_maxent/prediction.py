"""Predictions that keep every row in its place, for tables and for layers."""

from collections import Counter
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayes_maxent.data.columns import Reader
from bayes_maxent.data.tables import Table, TableLike, folded, read_table
from bayes_maxent.errors import InputError, counted, listing
from bayes_maxent.families.base import Family, Faults, Predictor, sift
from bayes_maxent.families.estimates import Estimates
from bayes_maxent.files import PathLike

if TYPE_CHECKING:
    from bayes_maxent.data.rasters import Layers

type Reasons = Counter[str]
type LayerFiles = Mapping[str, PathLike] | PathLike  # a file for each variable, or their folder


def _outputs(
    family: Family, predict: Predictor, table: Table, known: Faults
) -> tuple[pd.DataFrame, Reasons]:
    rows, faults = family.read(Reader(table, family.spec.categorical))
    usable, blamed = sift(known | faults, len(rows))
    reasons = Counter({reason: int(applies.sum()) for reason, applies in blamed.items()})
    if usable.any():
        outputs = predict(rows if usable.all() else rows[usable]).set_axis(np.flatnonzero(usable))
        undefined = outputs.iloc[:, :5].isna().all(axis=1)
        reasons["a feature is not finite there"] = int(undefined.sum())
        outputs = outputs[~undefined]
    else:
        outputs = pd.DataFrame(columns=family.outputs, dtype=float)
    return outputs.reindex(range(len(rows))), +reasons


def predict_table(
    family: Family, estimates: Estimates, rows: TableLike, layers: LayerFiles | None
) -> tuple[pd.DataFrame, list[str]]:
    """The table as it came, followed by the outputs; and notices."""
    known: Faults = {}
    if layers is None:
        table = variables = read_table(rows, list(family.inputs))
    else:
        with _opened(layers, family) as opened:
            table, cells = family.points(rows, opened)
            variables = Table(opened.extract(cells, 0, 0)[0].reset_index(drop=True), "the layers")
        known["the coordinates are missing, or off the layers"] = cells < 0
        known["a layer has no value there"] = variables.frame.isna().any(axis=1).to_numpy()
    outputs, reasons = _outputs(family, family.predictor(estimates), variables, known)
    notices = _notices(reasons, "row")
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


def predict_layers(
    family: Family,
    estimates: Estimates,
    layers: LayerFiles,
    path: PathLike,
    inputs: list[Path],
) -> tuple[list[str], list[str]]:
    """Write a GeoTIFF of the posterior's outputs. Returns the names of its bands, and notices."""
    predict, unseen, doubts = family.predictor(estimates), Counter[str](), Counter[str]()
    unwanted = ("ml", "map") if len(estimates.draws) else ("mean", "lower", "upper")
    names = [name for name in family.outputs if name.split("[")[0] not in unwanted]

    def bands(cells: pd.DataFrame) -> pd.DataFrame:
        outputs, reasons = _outputs(family, predict, Table(cells, "the layers"), {})
        unseen.update(
            {why.split(", such as")[0]: n for why, n in reasons.items() if "missing" not in why}
        )
        doubts.update(family.doubts(outputs))
        return outputs[names]

    with _opened(layers, family) as opened:
        opened.write_map(bands, path, inputs)
    cautions = [f"In {counted(n, 'cell')}, {doubt}" for doubt, n in (+doubts).items()]
    return names, _notices(unseen, "cell") + cautions


def _notices(reasons: Reasons, noun: str) -> list[str]:
    return [f"No prediction for {counted(n, noun)}: {why}" for why, n in reasons.items()]


def _opened(layers: LayerFiles, family: Family) -> AbstractContextManager["Layers"]:
    from bayes_maxent.data.rasters import open_layers

    files = layers if isinstance(layers, Mapping) else _layers_in(Path(layers), family)
    if absent := [name for name in family.inputs if name not in files]:
        raise InputError(
            f"There is no layer for {listing(absent)}. Name each GeoTIFF after its variable."
        )
    return open_layers({name: files[name] for name in family.inputs})


def _layers_in(folder: Path, family: Family) -> dict[str, PathLike]:
    """Files named after the variables, or as the model's own layers were."""
    if not folder.is_dir():
        raise InputError(f"{str(folder)!r} is not a folder of layers.")
    files = {
        folded(file.stem): file
        for file in folder.iterdir()
        if file.suffix.lower() in (".tif", ".tiff")
    }
    found = {
        name: files.get(folded(name)) or files.get(folded(Path(family.layer_file(name)).stem))
        for name in family.inputs
    }
    return {name: file for name, file in found.items() if file}
