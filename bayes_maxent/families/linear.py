"""Predictions that rise with one linear predictor, for very many rows.

Their quantiles are those of the predictor, and its draws need only single precision.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array, slices
from bayes_maxent.families.estimates import COLUMNS, POINTS, Estimates

_CACHED = 400_000  # values that stay in the processor's cache
_LARGEST_SUM = 300  # of terms' sizes, up to which single precision errs by under 10⁻⁴


def _logistic(eta: Array) -> Array:
    return 1 / (1 + np.exp(-eta))


def _cloglog(eta: Array) -> Array:
    return -np.expm1(-np.exp(eta))


LINKS: dict[str, Callable[[Array], Array]] = {
    "logistic": _logistic,
    "cloglog": _cloglog,
    "raw": lambda eta: np.exp(np.minimum(eta, 700)),
}


@dataclass(frozen=True)
class Linear:
    """link(features · weights + shifts), with a row of weights and a shift for each λ."""

    features: Callable[[pd.DataFrame], Array]
    weights: Array
    shifts: Array
    link: str

    def linked(self, eta: Array) -> Array:
        with np.errstate(over="ignore"):
            return LINKS[self.link](eta)

    def at(self, rows: pd.DataFrame) -> Array:
        """As (rows, λ)."""
        return self.linked(self.features(rows) @ self.weights.T + self.shifts)

    def in_blocks(self, features: Array, first: int = 0) -> Iterator[tuple[slice, Array]]:
        """The predictor of a few rows at a time, from the `first` λ on."""
        weights, shifts = self.weights[first:], self.shifts[first:]
        mean, centre = weights.mean(axis=0), features.mean(axis=0)
        # Around both centres the terms are small, and the last two put the centres back.
        right = np.column_stack([weights - mean, np.ones(len(weights)), weights @ centre + shifts])
        left = np.empty((len(features), len(centre) + 2), np.float32, order="F")
        with np.errstate(over="ignore", invalid="ignore"):
            np.subtract(features, centre, out=left[:, :-2], casting="same_kind")
            left[:, -2], left[:, -1] = features @ mean - centre @ mean, 1
            sizes = np.maximum(left.max(axis=0), -left.min(axis=0)) @ np.abs(right).max(axis=0)
        is_exact = (
            not sizes < _LARGEST_SUM or self.link == "raw"
        )  # which single precision overflows
        single = np.array(right.T, np.float32, order="C")
        for part in slices(len(features), len(weights), _CACHED):
            yield part, features[part] @ weights.T + shifts if is_exact else left[part] @ single

    def summarize(self, rows: pd.DataFrame, estimates: Estimates) -> Array:
        """As `estimates.summarize` of `at`."""
        features = self.features(rows)
        table = np.full((len(rows), len(COLUMNS)), np.nan)
        for column, point in enumerate((estimates.ml, estimates.map)):
            if point is not None:
                table[:, column] = self.linked(
                    features @ self.weights[column] + self.shifts[column]
                )
        for part, eta in self.in_blocks(features, POINTS):
            table[part, POINTS:] = sorted_summary(eta, estimates.prob, self.linked)
        return table


def sorted_summary(draws: Array, prob: float, link: Callable[[Array], Array]) -> Array:
    """The mean and interval of a rising function of each row of `draws`, which it sorts."""
    draws.sort(axis=1)
    count = draws.shape[1]
    places = (count - 1) * (0.5 + np.array([-prob, prob]) / 2)
    below = places.astype(int)
    low, high = (
        link(draws[:, own].astype(float)) for own in (below, (below + 1).clip(0, count - 1))
    )
    mean = link(draws) @ np.full(count, 1 / count, draws.dtype)
    return np.column_stack([mean, low + (high - low) * (places - below)])
