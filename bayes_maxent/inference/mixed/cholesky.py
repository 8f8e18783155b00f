"""The Cholesky factor of a sparse precision, and its inverse at the same places.

SciPy has neither. What would fall outside the pattern is dropped, so the factor is exact only if
the pattern has room for it. Solutions are exact either way.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from bayes_maxent.arrays import Array
from bayes_maxent.native.cache import compiled


@dataclass(frozen=True)
class Pattern:
    """The places of a lower triangle, column after column. Each column starts at the diagonal."""

    starts: Array
    rows: Array

    @classmethod
    def of(cls, rows: Array, columns: Array) -> tuple[Self, Array]:
        """And where each of these entries of a symmetric matrix lies in it."""
        size = int(rows.max()) + 1
        keys = np.minimum(rows, columns).astype(np.int64) * size + np.maximum(rows, columns)
        keys, positions = np.unique(keys, return_inverse=True)
        return cls(np.searchsorted(keys, np.arange(size + 1) * size), keys % size), positions

    def lower(self, values: Array) -> Any:
        return sparse.csc_array((values, self.rows, self.starts))


@dataclass(frozen=True)
class Precision:
    """The identity plus a positive semidefinite matrix."""

    pattern: Pattern
    values: Array

    @cached_property
    def factor(self) -> Array:
        return _factor(self.pattern.starts, self.pattern.rows, self.values.copy())

    @property
    def log_determinant(self) -> float:
        return 2 * np.log(self.factor[self.pattern.starts[:-1]]).sum()

    def inverse(self) -> Array:
        return _inverse(self.pattern.starts, self.pattern.rows, self.factor)

    def solve(self, right: Array) -> Array:
        starts, rows, shape = self.pattern.starts, self.pattern.rows, (len(right),) * 2
        matrix = LinearOperator(
            shape, lambda x: _product(starts, rows, self.values, x), dtype=float
        )
        guess = LinearOperator(shape, lambda x: _solve(starts, rows, self.factor, x), dtype=float)
        return cg(matrix, right, rtol=1e-10, maxiter=1000, M=guess)[0]


@compiled
def _factor(starts: Array, rows: Array, lower: Array) -> Array:
    for j in range(len(starts) - 1):
        first, stop = starts[j], starts[j + 1]
        pivot = np.sqrt(max(lower[first], 1.0))  # only dropped entries could bring it below 1
        lower[first] = pivot
        for a in range(first + 1, stop):
            lower[a] /= pivot
        for a in range(first + 1, stop):
            b, k, end = a, starts[rows[a]], starts[rows[a] + 1]
            while b < stop and k < end:
                if rows[k] == rows[b]:
                    lower[k] -= lower[a] * lower[b]
                b, k = b + (rows[b] <= rows[k]), k + (rows[k] <= rows[b])
    return lower


@compiled
def _inverse(starts: Array, rows: Array, lower: Array) -> Array:
    """Takahashi's recurrence."""
    inverse = np.zeros(len(lower))
    for j in range(len(starts) - 2, -1, -1):
        first, stop = starts[j], starts[j + 1]
        for a in range(first + 1, stop):
            b, k, end = a, starts[rows[a]], starts[rows[a] + 1]
            while b < stop and k < end:
                if rows[k] == rows[b]:
                    inverse[a] -= lower[b] * inverse[k]
                    inverse[b] -= lower[a] * inverse[k] * (a != b)
                b, k = b + (rows[b] <= rows[k]), k + (rows[k] <= rows[b])
        total = 1 / lower[first]
        for a in range(first + 1, stop):
            inverse[a] /= lower[first]
            total -= lower[a] * inverse[a]
        inverse[first] = total / lower[first]
    return inverse


@compiled
def _solve(starts: Array, rows: Array, lower: Array, right: Array) -> Array:
    x = right.copy()
    for j in range(len(x)):
        x[j] /= lower[starts[j]]
        for a in range(starts[j] + 1, starts[j + 1]):
            x[rows[a]] -= lower[a] * x[j]
    for j in range(len(x) - 1, -1, -1):
        for a in range(starts[j] + 1, starts[j + 1]):
            x[j] -= lower[a] * x[rows[a]]
        x[j] /= lower[starts[j]]
    return x


@compiled
def _product(starts: Array, rows: Array, lower: Array, x: Array) -> Array:
    product = np.zeros(len(x))
    for j in range(len(x)):
        product[j] += lower[starts[j]] * x[j]
        for a in range(starts[j] + 1, starts[j + 1]):
            product[j] += lower[a] * x[rows[a]]
            product[rows[a]] += lower[a] * x[j]
    return product
