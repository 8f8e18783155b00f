"""The likelihood of very many rows, as its quadratic expansion plus a sample of the remainder.

Each row's log-likelihood is nearly quadratic over the posterior, since all the others pin θ down.
The quadratic part of all rows is one matrix. What is left is of third order, so a sample of the
rows gives its total far more exactly than the draws could show.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayes_maxent.arrays import Array
from bayes_maxent.likelihoods.base import Fused, Likelihood, Unsampled
from bayes_maxent.likelihoods.softmax import Softmax
from bayes_maxent.native.cache import compiled

_ERROR = 0.0025  # the SD that sampling the rows may add to the log-likelihood
_FEWEST = 2048
_PROBES = 12


@compiled
def quadratic_kernel(
    theta: Array, centre: Array, slope: Array, information: Array
) -> tuple[float, Array]:
    value, gradient = 0.0, np.empty(len(theta))
    for i in range(len(theta)):
        row, pull = information[i], 0.0
        for j in range(len(theta)):
            pull += row[j] * (theta[j] - centre[j])
        gradient[i] = slope[i] - pull
        value += (theta[i] - centre[i]) * (slope[i] - pull / 2)
    return value, gradient


@dataclass(frozen=True)
class Expanded(Unsampled):
    """The sample's likelihood, and the quadratic by which that of all rows differs at `centre`."""

    sample: Likelihood
    centre: Array
    slope: Array
    curvature: Array

    @classmethod
    def of(cls, whole: Likelihood, centre: Array, axes: Array) -> Self | None:
        """θ ≈ centre + axes @ z in the posterior. None if it would not spare half of the rows."""
        if not (isinstance(whole, Softmax) and whole.is_even):
            return None
        rng = np.random.default_rng(0)
        sizes = whole.remainders(centre, rng.normal(size=(_PROBES, axes.shape[1])) @ axes.T)
        # Drawing each set in proportion to its remainder gives the least error.
        count = max((sizes.sum() / _ERROR) ** 2 / (1 + (sizes**2).sum() / _ERROR**2), _FEWEST)
        if not count < sizes.size / 2:
            return None
        chances = np.minimum(count * sizes / sizes.sum(), 1)
        sample = whole.weighted(
            np.where(rng.random(sizes.shape) < chances, 1 / chances.clip(1e-300), 0)
        )
        slope = whole.value_and_gradient(centre)[1] - sample.value_and_gradient(centre)[1]
        curvature = whole.information(centre) - sample.information(centre)
        return cls(sample, centre, slope, curvature)

    def factors(self) -> list[Fused]:
        arrays = self.centre, self.slope, self.curvature
        return [*self.sample.factors(), Fused(quadratic_kernel, arrays, 0, len(self.centre))]

    def information(self, theta: Array) -> Array:
        return self.sample.information(theta) + self.curvature

    def single_precision(self) -> Likelihood:
        return replace(self, sample=self.sample.single_precision())
