"""A large factor, whose features are looked up by level and not multiplied row by row."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from bayes_maxent.arrays import Array, symmetric_product
from bayes_maxent.likelihoods.base import Fused, Likelihood
from bayes_maxent.likelihoods.grouped import GroupedSoftmax
from bayes_maxent.likelihoods.softmax_kernels import grouped_softmax_kernel
from bayes_maxent.native.cache import compiled


@compiled
def indexed_kernel(theta: Array, matrix: Array, *arrays: Array) -> tuple[float, Array]:
    point = (matrix @ theta.astype(matrix.dtype)).astype(np.float64)
    value, gradient = grouped_softmax_kernel(point, *arrays)
    return value, (gradient.astype(matrix.dtype) @ matrix).astype(np.float64)


@dataclass(frozen=True)
class Indexed(Likelihood):
    """matrix @ θ holds the other features' coefficients, and then each level's effects."""

    grouped: GroupedSoftmax
    matrix: Array

    @classmethod
    def of(cls, grouped: GroupedSoftmax, by_level: Array, is_own: Array) -> Self:
        """`by_level` has a row of features for each level, of which the factor's are `is_own`."""
        rows = grouped.index.shape[1]
        others = np.kron(np.eye(rows), np.eye(len(is_own))[~is_own])
        effects = np.einsum("lf,km->lkmf", by_level * is_own, np.eye(rows))
        return cls(grouped, np.vstack([others, effects.reshape(-1, others.shape[1])]))

    def factors(self) -> list[Fused]:
        arrays = self.matrix, *self.grouped.factors()[0].arrays
        return [Fused(indexed_kernel, arrays, 0, self.matrix.shape[1])]

    @property
    def work(self) -> int:
        return self.grouped.work + self.matrix.size // 4  # one product runs faster than many

    def _split(self, theta: Array) -> tuple[Array, Array]:
        others, effects = np.split(self.matrix @ theta, [self.grouped.pooled.size])
        return others, effects[self.grouped.index]

    def information(self, theta: Array) -> Array:
        own, cross = self.grouped.cross_information(*self._split(theta))
        local = self.grouped.local_information(*self._split(theta))
        by_level = sparse.bsr_array((local, np.arange(len(local)), np.arange(len(local) + 1)))
        whole = sparse.block_array([[own, cross.T], [cross, by_level]], format="csr")
        return symmetric_product(self.matrix, whole @ self.matrix)

    def largest_move(self, theta: Array, step: Array) -> float:
        others, effects = self._split(step)
        return self.grouped.pooled.largest_move(0 * others, others) + np.ptp(np.append(effects, 0))

    def simulate(self, theta: Array, rng: np.random.Generator) -> Self:
        others, effects = self._split(theta)
        return replace(self, grouped=self.grouped.simulate(others, effects.ravel(), rng))

    @property
    def z_is_always_finite(self) -> bool:
        return True

    def single_precision(self) -> Self:
        return replace(
            self, grouped=self.grouped.single_precision(), matrix=self.matrix.astype("f")
        )

    def after(self, basis: Array) -> Self:
        return replace(self, matrix=(self.matrix @ basis).astype(self.matrix.dtype))
