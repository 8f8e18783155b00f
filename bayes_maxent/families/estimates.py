"""ML, MAP and posterior draws of λ, and summaries of anything computed from them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array, slices, threaded
from bayes_maxent.errors import InputError

COLUMNS = ["ml", "map", "mean", "lower", "upper"]
POINTS = 2  # the rows of a stack before its draws


@dataclass(frozen=True)
class Estimates:
    ml: Array | None
    map: Array | None
    draws: Array  # (draws, parameters); empty without a posterior
    prob: float = 0.9

    def __post_init__(self) -> None:
        if not 0 < self.prob < 1:
            raise InputError(f"An interval's probability lies between 0 and 1, not {self.prob}.")

    def thinned(self, most: int) -> Estimates:
        return self if len(self.draws) <= most else replace(self, draws=thinned(self.draws, most))

    def mapped(self, matrix: Any) -> Estimates:
        """Of the parameters matrix @ λ."""
        ml, mode = (None if point is None else matrix @ point for point in (self.ml, self.map))
        return Estimates(ml, mode, (matrix @ self.draws.T).T, self.prob)

    @cached_property
    def centre(self) -> Array:
        """The best single λ there is."""
        points = [self.draws.mean(axis=0) if len(self.draws) else None, self.map, self.ml]
        return next(point for point in points if point is not None)

    @cached_property
    def stack(self) -> Array:
        """Rows of λ: ML, MAP, then the draws. `summarize` blanks an absent ML or MAP."""
        return np.vstack(
            [*(self.centre if p is None else p for p in (self.ml, self.map)), self.draws]
        )

    def summarize(self, values: Array) -> pd.DataFrame:
        """One row a quantity, from values of shape (quantities, rows of `stack`)."""
        table = np.full((len(values), len(COLUMNS)), np.nan)
        for column, point in enumerate((self.ml, self.map)):
            if point is not None:
                table[:, column] = values[:, column]
        if len(self.draws):
            table[:, 2] = values[:, 2:].mean(axis=1)
            table[:, 3:] = interval(values[:, 2:], self.prob)
        return pd.DataFrame(table, columns=COLUMNS)

    def summarize_rows(
        self, compute: Callable[[slice], Array], length: int, width: int = 1
    ) -> pd.DataFrame:
        """As `summarize`, a few of `length` rows at a time. Each may give `width` quantities."""
        parts = slices(length, width * len(self.stack), cells=500_000)
        tables = list(threaded(lambda part: self.summarize(compute(part)), parts))
        return pd.concat(tables, ignore_index=True)


def thinned(draws: Array, most: int) -> Array:
    """Evenly spaced rows."""
    return draws if len(draws) <= most else draws[np.linspace(0, len(draws) - 1, most).astype(int)]


def interval(values: Array, prob: float) -> Array:
    """Equal-tailed, as (rows, 2). The same as `np.quantile`, which is several times slower."""
    values, ends = values.copy(), []
    for place in (values.shape[1] - 1) * (0.5 + np.array([-prob, prob]) / 2):
        below = int(place)
        values.partition(below, axis=1)
        low, high = values[:, below], values[:, min(below + 1, values.shape[1] - 1) :].min(axis=1)
        with np.errstate(invalid="ignore"):
            ends.append(np.where(low == high, low, low + (high - low) * (place - below)))
    return np.column_stack(ends)


def labelled(table: pd.DataFrame, **labels: object) -> pd.DataFrame:
    """A summary with columns in front that say what each row is."""
    front = pd.DataFrame(labels, index=range(len(table)))
    return pd.concat([front, table.reset_index(drop=True)], axis=1)


def outputs_by(names: list[str]) -> list[str]:
    return [f"{column}[{name}]" for name in names for column in COLUMNS]
