"""How a family predicts: every row keeps its place, and one that cannot be read says why."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array, slices, threaded
from bayes_maxent.data.columns import Kinds, Reader
from bayes_maxent.data.labels import label
from bayes_maxent.data.observations import Faults, without_faults
from bayes_maxent.families.estimates import COLUMNS, POINTS, Estimates, outputs_by
from bayes_maxent.families.groups import Whose
from bayes_maxent.families.linear import Linear

_MANY = 2_000_000  # rows × draws


class Predicted(NamedTuple):
    outputs: pd.DataFrame  # a row for each of the table's
    faults: Faults  # why some of them are empty
    doubts: Faults  # why to doubt others


class Evaluation(NamedTuple):
    parts: Sequence[slice | Array]  # positions of rows; between them they cover all
    values: Callable[[Any], Array]  # for a part: (rows, what is predicted, rows of the stack)

    @classmethod
    def in_slices(cls, length: int, width: int, values: Callable[[slice], Array]) -> Self:
        """For rows that have `width` values each, and need no others."""
        return cls(slices(length, width, cells=500_000), values)


@dataclass(frozen=True)
class Predictor:
    estimates: Estimates
    inputs: list[str]  # the columns that it reads
    read: Callable[[Reader], tuple[pd.DataFrame, Faults, Faults]]  # rows, their faults and doubts
    evaluate: Callable[[pd.DataFrame, Whose], Evaluation]  # of rows without a fault
    names: list[str] = field(default_factory=list)  # of what is predicted, if there are several
    copies: int = 1  # the rows that it reads from each of the table's
    further: dict[str, Callable[[pd.DataFrame], Array]] = field(default_factory=dict)  # columns
    linear: Linear | None = None  # the same predictions, if they can be put so

    @property
    def outputs(self) -> list[str]:
        return [*(outputs_by(self.names) if self.names else COLUMNS), *self.further]

    def _reduced(self, rows: pd.DataFrame, reduce: Callable[[Array], Any], whose: Whose) -> Array:
        """`reduce` takes (values, rows of the stack); a row's results stand side by side."""
        evaluation = self.evaluate(rows, whose)

        def of(part: Any) -> Array:
            values = evaluation.values(part)
            return np.asarray(reduce(values.reshape(-1, values.shape[-1]))).reshape(len(values), -1)

        found = None
        for part, own in zip(evaluation.parts, threaded(of, evaluation.parts), strict=True):
            found = np.empty((len(rows), own.shape[1])) if found is None else found
            found[part] = own
        return np.asarray(found)

    def summarize(self, rows: pd.DataFrame, whose: Whose = "own") -> pd.DataFrame:
        """Of rows without a fault: one row for each of them and each thing that is predicted."""
        found = self._reduced(rows, self.estimates.summarize, whose)
        return pd.DataFrame(found.reshape(-1, len(COLUMNS)), columns=COLUMNS)

    def _for_table(
        self, reader: Reader, compute: Callable[[pd.DataFrame], Array], width: int
    ) -> tuple[Array, Faults, Faults]:
        """`compute` gets the rows without a fault. Each row of the table has `width` results."""
        rows, faults, doubts = self.read(reader)
        usable = without_faults(faults, len(rows))[0]
        if usable.all() and len(rows):
            found = compute(rows)
        else:
            found = np.full((len(rows), width // self.copies), np.nan)
            found[usable] = compute(rows[usable]) if usable.any() else np.nan
        undefined = usable & np.isnan(found[:, : len(COLUMNS)]).all(axis=1)
        found[undefined] = np.nan
        faults = faults | {"a feature is not finite there": undefined}
        doubts = {doubt: applies & usable for doubt, applies in doubts.items()}
        faults, doubts = (
            {why: applies.reshape(-1, self.copies).any(axis=1) for why, applies in own.items()}
            for own in (faults, doubts)
        )
        return found.reshape(-1, width), faults, doubts

    def predict(self, reader: Reader) -> Predicted:
        def compute(rows: pd.DataFrame) -> Array:
            if not self.linear or len(rows) * len(self.estimates.draws) < _MANY:
                return joined(rows, self._reduced(rows, self.estimates.summarize, "own"))
            summarize = partial(self.linear.summarize, estimates=self.estimates)
            cuts = slices(len(rows), self.linear.weights.shape[1] + 50, cells=5_000_000)
            parts = (rows.iloc[own] for own in cuts)
            return np.vstack(list(threaded(lambda own: joined(own, summarize(own)), parts)))

        def joined(rows: pd.DataFrame, summaries: Array) -> Array:
            return np.column_stack([summaries, *(own(rows) for own in self.further.values())])

        found, faults, doubts = self._for_table(reader, compute, len(self.outputs))
        return Predicted(pd.DataFrame(found, columns=self.outputs, copy=False), faults, doubts)

    def draws(self, reader: Reader) -> tuple[Array, Faults, Faults]:
        """As (rows, what is predicted, draws)."""
        shape = len(self.names) or 1, len(self.estimates.draws)

        def compute(rows: pd.DataFrame) -> Array:
            return self._reduced(rows, lambda values: values[:, POINTS:], "own")

        found, faults, doubts = self._for_table(reader, compute, shape[0] * shape[1])
        return found.reshape(-1, *shape), faults, doubts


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
