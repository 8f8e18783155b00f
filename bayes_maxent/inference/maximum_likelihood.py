"""The ML estimate: within what the data identify, and with any curves smoothed."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from bayes_maxent.arrays import Array
from bayes_maxent.inference.existence import Divergence, identified, maximum_likelihood
from bayes_maxent.inference.newton import Optimum, factorize
from bayes_maxent.inference.problem import Problem
from bayes_maxent.inference.smoothing import Smoothing
from bayes_maxent.likelihoods.base import Likelihood, Restricted

_MOST_ROUNDS = 15


@dataclass(frozen=True)
class MostLikely:
    """θ ≈ point + axes @ z for a standard normal z; NaN where ML does not exist."""

    outcome: Optimum | Divergence
    point: Array
    axes: Array
    is_free: Array  # for each λ: whether the data leave it open
    penalty_root: Array  # along the axes
    curves: dict[str, float] = field(default_factory=dict)  # each one's effective coefficients

    @classmethod
    def absent(cls, divergence: Divergence, size: int) -> Self:
        point, axes = np.full(size, np.nan), np.full((size, 1), np.nan)
        return cls(divergence, point, axes, np.zeros(1, bool), axes[:0])

    def of_first(self, size: int) -> Optimum | None:
        """The optimum of the first coordinates, if it is a single point."""
        if isinstance(self.outcome, Divergence) or self.is_free.any():
            return None
        if size == len(self.point):
            return self.outcome
        root = factorize(np.linalg.inv(self.axes[:size] @ self.axes[:size].T))[0]
        return replace(self.outcome, point=self.point[:size], root=root)


def most_likely(problem: Problem, likelihood: Likelihood, start: Array) -> MostLikely:
    """The likelihood may have further parameters after θ."""
    if problem.diverging:
        return MostLikely.absent(Divergence(problem.diverging), len(start))
    coordinates, extra = problem.coordinates, len(start) - len(problem.start)
    span, is_free = None, np.zeros(1, bool)
    if problem.is_collinear:
        penalized = Smoothing.of(coordinates, 0).penalized(problem.exact or problem.likelihood)
        span, is_free = identified(penalized, coordinates, start[: len(problem.start)])
        span = block_diag(span, np.eye(extra))
    smoothing, to_user = Smoothing.of(coordinates, extra), coordinates.to_user
    to_user = sparse.block_diag([to_user, sparse.eye_array(extra)]) if extra else to_user
    is_intercept = np.append(coordinates.is_intercept, np.zeros(extra, bool))
    for _ in range(_MOST_ROUNDS):
        target = smoothing.penalized(likelihood)
        outcome = (
            maximum_likelihood(target, to_user, is_intercept, start)
            if span is None
            else maximum_likelihood(
                Restricted(target, span), to_user @ span, is_intercept, start @ span
            )
        )
        if isinstance(outcome, Divergence):
            return MostLikely.absent(outcome, len(start))
        start, axes = outcome.point, outcome.covariance_factor()
        start, axes = (start, axes) if span is None else (span @ start, span @ axes)
        if (updated := smoothing.updated(axes, outcome.root @ outcome.point)) is None:
            break
        smoothing = updated
    assert isinstance(outcome, Optimum)
    outcome = replace(outcome, value=outcome.value - smoothing.log_occam_factor(axes))
    return MostLikely(outcome, start, axes, is_free, smoothing.root @ axes, smoothing.sizes(axes))
