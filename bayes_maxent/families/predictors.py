"""How a family predicts: every row keeps its place, and one that cannot be read says why."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array
from bayes_maxent.data.columns import Kinds, Reader
from bayes_maxent.data.labels import label
from bayes_maxent.data.observations import Faults, without_faults
from bayes_maxent.families.estimates import COLUMNS


class Predicted(NamedTuple):
    outputs: pd.DataFrame  # a row for each of the table's
    faults: Faults  # why some of them are empty
    doubts: Faults  # why to doubt others


class Predictor(NamedTuple):
    inputs: list[str]  # the columns that it reads
    outputs: list[str]
    predict: Callable[[Reader], Predicted]


def read_inputs(reader: Reader, kinds: Kinds) -> tuple[pd.DataFrame, Faults]:
    rows, unknown = reader.read_as(kinds)
    return rows, faults_of(reader, rows, unknown, "has an unseen label")


def faults_of(
    reader: Reader, rows: pd.DataFrame, unknown: dict[str, Array], problem: str
) -> Faults:
    faults = {}
    for name in rows.columns:
        is_unknown = unknown.get(name, np.zeros(len(rows), bool))
        if is_unknown.any():
            example = label(reader.table.column(name).iloc[int(np.argmax(is_unknown))])
            faults[f"{name} {problem}, such as {example!r}"] = is_unknown
        if reader.table.has(name):
            faults[f"{name} is missing"] = rows[name].isna().to_numpy() & ~is_unknown
    return faults


def predict_usable(
    rows: pd.DataFrame,
    faults: Faults,
    compute: Callable[[pd.DataFrame], pd.DataFrame],
    doubts: Faults | None = None,
    outputs: list[str] = COLUMNS,
) -> Predicted:
    """`compute` gets the rows without a fault, and gives the `outputs` of each."""
    usable, undefined = without_faults(faults, len(rows))[0], np.zeros(len(rows), bool)
    found = pd.DataFrame(columns=outputs, dtype=float)
    if usable.any():
        found = compute(rows if usable.all() else rows[usable]).set_axis(np.flatnonzero(usable))
        undefined[usable] = found.iloc[:, : len(COLUMNS)].isna().all(axis=1)
        found = found[~undefined[usable]] if undefined.any() else found
    return Predicted(
        found.reindex(range(len(rows))),
        faults | {"a feature is not finite there": undefined},
        {doubt: applies & usable for doubt, applies in (doubts or {}).items()},
    )
