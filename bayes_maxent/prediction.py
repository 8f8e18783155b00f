"""Predictions that keep every row in its place, for tables and for layers."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from bayes_maxent.data.columns import Reader
from bayes_maxent.data.tables import Table, folded
from bayes_maxent.errors import InputError, counted, listing
from bayes_maxent.families.base import Family, Predictor
from bayes_maxent.families.estimates import Estimates
from bayes_maxent.files import PathLike

type Reasons = Counter[str]


def _outputs(family: Family, predict: Predictor, table: Table) -> tuple[pd.DataFrame, Reasons]:
    rows, faults = family.read(Reader(table, family.spec.categorical))
    usable, reasons = np.ones(len(rows), bool), Counter[str]()
    for reason, applies in faults.items():
        reasons[reason] = int((applies & usable).sum())
        usable &= ~applies
    if usable.any():
        outputs = predict(rows[usable]).set_axis(np.flatnonzero(usable))
        undefined = outputs.iloc[:, :5].isna().all(axis=1)
        reasons["a feature is not finite there"] = int(undefined.sum())
        outputs = outputs[~undefined]
    else:
        outputs = pd.DataFrame(columns=family.outputs, dtype=float)
    return outputs.reindex(range(len(rows))), +reasons


def predict_table(
    family: Family, estimates: Estimates, table: Table
) -> tuple[pd.DataFrame, list[str]]:
    """The table as it came, followed by the outputs; and notices."""
    outputs, reasons = _outputs(family, family.predictor(estimates), table)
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
    layers: Mapping[str, PathLike] | PathLike,
    path: PathLike,
    inputs: list[Path],
) -> list[str]:
    """Write a GeoTIFF of the posterior's outputs, and return notices."""
    from bayes_maxent.data.rasters import open_layers

    if not isinstance(layers, Mapping):
        layers = _layers_in(Path(layers), family)
    if absent := [name for name in family.inputs if name not in layers]:
        raise InputError(
            f"There is no layer for {listing(absent)}. Name each GeoTIFF after its variable."
        )
    predict, unseen, novel = family.predictor(estimates), Counter[str](), [0]
    unwanted = ("ml", "map") if len(estimates.draws) else ("mean", "lower", "upper")

    def bands(cells: pd.DataFrame) -> pd.DataFrame:
        outputs, reasons = _outputs(family, predict, Table(cells, "the layers"))
        unseen.update(
            {why.split(", such as")[0]: n for why, n in reasons.items() if "missing" not in why}
        )
        if "mess" in outputs:
            novel[0] += int((outputs["mess"] < 0).sum())
        return outputs[[name for name in outputs if name.split("[")[0] not in unwanted]]

    with open_layers({name: layers[name] for name in family.inputs}) as opened:
        opened.write_map(bands, path, inputs)
    beyond = f"The map extrapolates in {counted(novel[0], 'cell')}, where MESS is negative"
    return _notices(unseen, "cell") + [beyond] * (novel[0] > 0)


def _notices(reasons: Reasons, noun: str) -> list[str]:
    return [f"No prediction for {counted(n, noun)}: {why}" for why, n in reasons.items()]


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
