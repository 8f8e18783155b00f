"""The tutorial's ways to match moments: gradient ascent and generalized iterative scaling."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from bayes_maxent.arrays import Array
from bayes_maxent.inference.newton import factorize, line_search
from bayes_maxent.likelihoods.densities import Points
from bayes_maxent.spec import Solver

_GAP = 1e-8

type Steps = Iterator[tuple[Array, Array]]  # θ, and target minus fitted moments there


@dataclass(frozen=True)
class Path:
    theta: Array
    gaps: Array  # the largest gap between target and fitted moments, at each iteration

    @property
    def converged(self) -> bool:
        return bool(self.gaps[-1] <= _GAP)


def solve(solver: Solver, likelihood: Points, most_iterations: int = 200_000) -> Path:
    """Start from the base measure, θ = 0."""
    method = {"newton": _newton, "gradient-ascent": _gradient_ascent, "iterative-scaling": _scaling}
    unit = Points(np.ones(1), likelihood.means, likelihood.features, likelihood.log_weights)
    gaps, most = [], min(most_iterations, 4 * 10**9 // unit.features.size)
    for theta, gap in islice(method[solver](unit), most):  # noqa: B007
        gaps.append(np.abs(gap).max())
        if gaps[-1] <= _GAP:
            break
    return Path(theta, np.array(gaps))


def _newton(points: Points) -> Steps:
    theta = np.zeros(points.size)
    moved: tuple[Array, float, Array] | None = (theta, *points.value_and_gradient(theta))
    while moved is not None:
        theta, value, gap = moved
        yield theta, gap
        root = factorize(points.information(theta))[0]
        step = np.linalg.solve(root, np.linalg.solve(root.T, gap))
        moved = line_search(points.value_and_gradient, theta, value, step, float(gap @ step))


def _gradient_ascent(points: Points) -> Steps:
    """θ += k (target − fitted), stable for k below 2 / (largest eigenvalue of Cov f)."""
    theta = np.zeros(points.size)
    moved: tuple[Array, float, Array] | None = (theta, *points.value_and_gradient(theta))
    while moved is not None:
        rate = 1 / np.linalg.eigvalsh(points.information(moved[0]))[-1]
        for _ in range(10):
            theta, value, gap = moved
            yield theta, gap
            moved = line_search(
                points.value_and_gradient, theta, value, rate * gap, rate * gap @ gap
            )
            if moved is None:
                break


def _scaling(points: Points) -> Steps:
    """On features made non-negative, with a slack feature that brings their sum to one."""
    lowest, ranges = points.features.min(axis=0), np.ptp(points.features, axis=0)
    sizes = ranges * ((points.features - lowest) / ranges).sum(axis=1).max()
    target, theta = (points.means[0] - lowest) / sizes, np.zeros(points.size)
    has_slack = 1 - target.sum() > 1e-12
    while True:
        gap = points.value_and_gradient(theta)[1]
        yield theta, gap
        fitted = target - gap / sizes
        slack = np.log((1 - target.sum()) / (1 - fitted.sum())) if has_slack else 0.0
        theta = theta + (np.log(target / fitted) - slack) / sizes
