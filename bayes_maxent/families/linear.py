"""Predictions that rise with one linear predictor, for very many rows.

Their quantiles are those of the predictor, and its draws need only single precision.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayes_maxent.arrays import Array, slices
from bayes_maxent.families.estimates import COLUMNS, POINTS, Estimates, interval
from bayes_maxent.likelihoods.row_summaries import row_summaries

_CACHED = 400_000  # values that stay in the processor's cache
_LARGEST_SUM = 1000  # of terms' sizes, up to which single precision errs by under 10⁻⁴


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
        return self.of_features(self.features(rows))

    def of_features(self, features: Array) -> Array:
        return self.linked(features @ self.weights.T + self.shifts)

    def in_blocks(self, features: Array, first: int = 0) -> Iterator[tuple[slice, Array]]:
        """The predictor of a few rows at a time, from the `first` λ on."""
        weights, shifts = self.weights[first:], self.shifts[first:]
        mean, centre = weights.mean(axis=0), features[:: len(features) // 200 + 1].mean(axis=0)
        # Around both centres the terms are small, and the last two put the centres back.
        right = np.column_stack([weights - mean, np.ones(len(weights)), weights @ centre + shifts])
        left = np.empty((len(features), len(centre) + 2), np.float32, order="F")
        with np.errstate(over="ignore", invalid="ignore"):
            np.subtract(features, centre, out=left[:, :-2], casting="same_kind")
            left[:, -2], left[:, -1] = features @ mean - centre @ mean, 1
            sizes = np.maximum(left.max(axis=0), -left.min(axis=0)) @ np.abs(right).max(axis=0)
        # The raw output would overflow single precision.
        is_exact = not sizes < _LARGEST_SUM or self.link == "raw"
        single = np.array(right.T, np.float32, order="C")
        for part in slices(len(features), len(weights), _CACHED):
            yield part, features[part] @ weights.T + shifts if is_exact else left[part] @ single

    def summarize(self, rows: pd.DataFrame, estimates: Estimates) -> Array:
        """As `estimates.summarize` of `at`."""
        features = self.features(rows)
        table = np.empty((len(rows), len(COLUMNS)))
        points = self.linked(features @ self.weights[:POINTS].T + self.shifts[:POINTS])
        table[:, :POINTS] = np.where([estimates.ml is None, estimates.map is None], np.nan, points)
        for part, eta in self.in_blocks(features, POINTS):
            table[part, POINTS:] = self._mean_and_interval(eta, estimates.prob)
        return table

    def _mean_and_interval(self, eta: Array, prob: float) -> Array:
        if eta.dtype != np.float32:
            values = self.linked(eta)
            return np.column_stack([values.mean(axis=1), interval(values, prob)])
        shares, found = 0.5 + np.array([-prob, prob]) / 2, np.empty((len(eta), 5))
        ranks, fractions = np.divmod((eta.shape[1] - 1) * shares, 1)
        row_summaries(eta, self.link == "cloglog", ranks.astype(int), ndtri(shares), found)
        below, above = self.linked(found[:, 1:3]), self.linked(found[:, 3:])
        return np.column_stack([found[:, 0], below + (above - below) * fractions])
