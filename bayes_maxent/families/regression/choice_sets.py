"""Rows grouped into choice sets."""

import numpy as np

from bayes_maxent.arrays import Array, slices
from bayes_maxent.likelihoods.elementwise import exponential

SET = "(set)"


class Sets:
    """Rows that lie set after set."""

    def __init__(self, numbers: Array) -> None:
        self.starts = np.flatnonzero(np.diff(numbers, prepend=np.nan))
        self.sizes = np.diff(self.starts, append=len(numbers))

    def totals(self, values: Array, reduce: np.ufunc = np.add) -> Array:
        """Each row's set's total."""
        return np.repeat(reduce.reduceat(values, self.starts), self.sizes, axis=0)

    def deviations(self, matrix: Array) -> Array:
        """From the mean of each row's set. Measured from its first row, a constant gives 0."""
        within = matrix - np.repeat(matrix[self.starts], self.sizes, axis=0)
        return within - self.totals(within) / np.repeat(self.sizes, self.sizes)[:, None]

    def rows_of(self, sets: Array) -> Array:
        sizes = self.sizes[sets]
        return np.repeat(self.starts[sets] - np.cumsum(sizes) + sizes, sizes) + np.arange(
            sizes.sum()
        )

    def parts(self, draws: int) -> list[slice]:
        """Slices of rows that cut through no set."""
        ends = np.append(self.starts, self.sizes.sum())
        width = int(draws * self.sizes.mean())
        return [
            slice(ends[part.start], ends[part.stop])
            for part in slices(len(self.sizes), width, 500_000)
        ]


def log_shares(eta: Array, numbers: Array) -> Array:
    """log P(alternative | its set) from the utilities, as (rows, draws)."""
    sets = Sets(numbers)
    with np.errstate(invalid="ignore", over="ignore"):
        eta -= sets.totals(eta, np.maximum)
        return eta - np.log(sets.totals(exponential(eta)))
