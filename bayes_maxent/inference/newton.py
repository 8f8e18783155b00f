"""Damped Newton ascent of a concave function."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.linalg import LinAlgError, cho_solve, cholesky
from scipy.linalg.lapack import dtrtri

from bayes_maxent.arrays import Array

type Evaluate = Callable[[Array], tuple[float, Array]]

_WIDE = 500  # parameters, from which the information costs as much as dozens of gradients


class Objective(Protocol):
    @property
    def roughness(self) -> float: ...

    def value_and_gradient(self, point: Array, /) -> tuple[float, Array]: ...

    def information(self, point: Array, /) -> Array: ...


@dataclass(frozen=True)
class Optimum:
    point: Array
    value: float
    root: Array  # upper triangular R, with RᵀR the information
    step: Array  # the last full Newton step
    converged: bool
    is_singular: bool

    def covariance_factor(self) -> Array:
        """Upper triangular L, with LLᵀ the inverse of the information."""
        return np.ascontiguousarray(dtrtri(self.root)[0])


def tolerance(value: float) -> float:
    """A Newton decrement below this is within 10⁻⁴ standard errors, or within rounding."""
    return 1e-9 + 1e-14 * abs(value)


def factorize(information: Array) -> tuple[Array, bool]:
    """The Cholesky factor, and whether the matrix needed a ridge to have one."""
    diagonal, ridge = np.diag(information).copy(), 0.0
    while True:
        try:
            return cholesky(information, check_finite=False), ridge > 0
        except LinAlgError:
            ridge = 100 * ridge or 1e-14
            np.fill_diagonal(information, diagonal + ridge * (diagonal + diagonal.max() + 1e-30))


def line_search(
    evaluate: Evaluate, point: Array, value: float, step: Array, gain: float
) -> tuple[Array, float, Array] | None:
    """Halve the step until it gains enough. None if rounding error hides any gain."""
    for halvings in range(80):
        length = 0.5**halvings
        trial, gradient = evaluate(point + length * step)
        if np.isfinite(trial) and trial >= value + 1e-4 * length * gain - tolerance(value) / 10:
            is_lost_in_rounding = halvings > 0 and trial <= value
            return None if is_lost_in_rounding else (point + length * step, trial, gradient)
    return None


def maximize(
    objective: Objective, start: Array, most_steps: int = 100, slow: float = 0.03
) -> Optimum:
    """The information is reused until the decrement's ratio exceeds `slow`, and ends fresh."""
    if len(start) > _WIDE:
        slow, most_steps = max(slow, 0.6), 3 * most_steps
    point, (value, gradient) = start, objective.value_and_gradient(start)
    root, is_singular = factorize(objective.information(point))
    is_fresh, previous, converged = True, np.inf, False
    for _ in range(2 * most_steps):
        step = cho_solve((root, False), gradient, check_finite=False)
        decrement = float(gradient @ step)
        converged = decrement <= tolerance(value) + objective.roughness
        if not is_fresh and (converged or decrement > slow * previous):
            root, is_singular = factorize(objective.information(point))
            is_fresh = True
            continue
        if converged:
            return Optimum(point + step, value + decrement / 2, root, step, True, is_singular)
        if not decrement < 1e100:
            break
        moved = line_search(objective.value_and_gradient, point, value, step, decrement)
        if moved is None:
            if is_fresh:
                converged = decrement < 1e-4 + 100 * objective.roughness
                break
            previous = 0.0
            continue
        (point, value, gradient), is_fresh, previous = moved, False, decrement
    return Optimum(point, value, root, step, converged, is_singular)
