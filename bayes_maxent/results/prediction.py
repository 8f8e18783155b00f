"""Predictions that keep every row in its place, for tables and for layers."""

from collections import Counter
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayes_maxent.data.columns import Reader
from bayes_maxent.data.headers import folded
from bayes_maxent.data.tables import Table, TableLike, read_table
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
) -> tuple[pd.DataFrame, Reasons, Reasons]:
    """The outputs, why some rows have none, and why to doubt others."""
    rows, faults = family.read(Reader(table, family.spec.categorical, family.spec.missing_codes))
    usable, blamed = sift(known | faults, len(rows))
    reasons = Counter({reason: int(applies.sum()) for reason, applies in blamed.items()})
    rows = rows if usable.all() else rows[usable]
    if usable.any():
        outputs = predict(rows).set_axis(np.flatnonzero(usable))
        undefined = outputs.iloc[:, :5].isna().all(axis=1)
        reasons["a feature is not finite there"] = int(undefined.sum())
        outputs = outputs[~undefined]
    else:
        outputs = pd.DataFrame(columns=family.outputs, dtype=float)
    return outputs.reindex(range(len(usable))), +reasons, +Counter(family.doubts(rows))


def predict_table(
    family: Family, estimates: Estimates, rows: TableLike, layers: LayerFiles | None
) -> tuple[pd.DataFrame, list[str]]:
    """The table as it came, followed by the outputs; and notices."""
    known: Faults = {}
    if layers is None:
        table = variables = read_table(rows, list(family.inputs))
    else:
        with _opened(layers, family) as opened:
            table, points = family.points(rows, opened)
            variables = Table(opened.extract(points.cells)[0].reset_index(drop=True), "the layers")
        known = points.faults(variables.frame)
    outputs, reasons, doubts = _outputs(family, family.predictor(estimates), variables, known)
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
        outputs, reasons, own_doubts = _outputs(family, predict, Table(cells, "the layers"), {})
        unseen.update(
            {why.split(", such as")[0]: n for why, n in reasons.items() if "missing" not in why}
        )
        doubts.update(own_doubts)
        return outputs[names]

    with _opened(layers, family) as opened:
        opened.write_map(bands, path, inputs)
    return names, _notices(unseen, doubts, "cell")


def _notices(reasons: Reasons, doubts: Reasons, noun: str) -> list[str]:
    return [
        *(f"No prediction for {counted(n, noun)}: {why}" for why, n in reasons.items()),
        *(f"In {counted(n, noun)}, {doubt}" for doubt, n in doubts.items()),
    ]


def _opened(layers: LayerFiles, family: Family) -> AbstractContextManager["Layers"]:
    from bayes_maxent.data.rasters import open_layers

    files = layers if isinstance(layers, Mapping) else _layers_in(Path(layers), family)
    if absent := [name for name in family.inputs if name not in files]:
        raise InputError(
            f"There is no layer for {listing(absent)}. Name each file after its variable."
        )
    return open_layers({name: files[name] for name in family.inputs}, family.spec.missing_codes)


def _layers_in(folder: Path, family: Family) -> dict[str, PathLike]:
    """Files named after the variables, or as the model's own layers were."""
    from bayes_maxent.data.rasters import DRIVERS

    if not folder.is_dir():
        raise InputError(f"{str(folder)!r} is not a folder of layers.")
    files = sorted(file for file in folder.iterdir() if file.suffix.lower() in DRIVERS)
    found: dict[str, PathLike] = {}
    for name in family.inputs:
        for stem in (Path(family.layer_file(name)).stem, name):
            alike = [file for file in files if folded(file.stem) == folded(stem)]
            if len(alike) > 1:
                raise InputError(
                    f"Both {alike[0].name} and {alike[1].name} could be the layer {name!r}. Move "
                    "one out of the folder."
                )
            if alike:
                found[name] = alike[0]
    return found
