"""The default prior of a regression: one under which intervals cover whatever the truth.

A flat prior inflates coefficients, because the information falls as they grow. The prior det(I)^a,
with a = 1 − 1/2p for p coefficients, makes up for that. It is too slow to sample, so this one has
its slope at Firth's estimate, by a Student-t on the coefficients' size in that direction. In all
other directions it is a normal that is worth one observation for each of them.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cho_solve, null_space, solve_triangular

from bayes_maxent.arrays import Array
from bayes_maxent.inference.newton import factorize
from bayes_maxent.inference.problem import LogPosterior
from bayes_maxent.likelihoods.base import Likelihood
from bayes_maxent.priors.families import Normal, StudentT
from bayes_maxent.priors.prior import Prior

_STEP = 0.002  # standard errors
_SETTLED = 0.01  # the squared length of a step, in standard errors
_MOST_STEPS = 40
_PROBE_WORK = 50_000_000


@dataclass(frozen=True)
class _Firth:
    """The likelihood times Jeffreys' prior, and a normal of this precision. In the prior's u."""

    likelihood: Likelihood
    prior: Prior
    precision: Array

    def information(self, u: Array) -> Array:
        return LogPosterior(self.likelihood, self.prior).data_information(u)

    def data(self, u: Array) -> tuple[float, Array]:
        return LogPosterior(self.likelihood, self.prior).data_value_and_gradient(u)

    def root(self, information: Array) -> Array:
        return factorize(information + np.diag(self.precision))[0]

    def value(self, u: Array, information: Array) -> float:
        penalty = self.precision @ (u - self.prior.mean) ** 2 / 2
        return self.data(u)[0] - penalty + np.log(np.diag(self.root(information))).sum()

    def slope_of_log_determinant(self, u: Array, root: Array) -> Array:
        """The gradient's second differences, summed over whitened axes."""
        size = len(u)
        axes = np.eye(size)
        # In a large problem a few random axes do, within about √(p / 5n) standard errors.
        if (count := int(np.clip(_PROBE_WORK // self.likelihood.work, 10, 200))) < size:
            axes = np.linalg.qr(np.random.default_rng(0).normal(size=(size, count)))[0]
        steps = _STEP * solve_triangular(root, axes).T
        mean = np.mean([self.data(u + step)[1] for step in (*steps, *-steps)], axis=0)
        return 2 * size * (self.data(u)[1] - mean) / _STEP**2


def block_means(values: Array, blocks: Array) -> Array:
    """Of a matrix's diagonal, these do not depend on how each block is coded."""
    same = np.unique(blocks, return_inverse=True)[1]
    return (np.bincount(same, values) / np.bincount(same))[same]


def matched(
    prior: Prior, others: Array, blocks: Array, likelihood: Likelihood, n: float, start: Array
) -> Prior:
    """`prior`, with the matching prior where `others`, the precision of the rest, is NaN.

    `start` is a θ near the estimate.

    With nearly as many coefficients as the `n` observations, or more, the data cannot bound them
    all. A ridge then grows in smoothly, shared within each of the `blocks` (−1 for an intercept).
    """
    is_default = np.isnan(others)
    own, u = np.flatnonzero(is_default), prior.coordinates_of(start)
    crowding = np.exp(4 * (1 - n / len(own))) * (blocks >= 0)
    firth = _Firth(likelihood, prior, prior.scales**-2)
    information = firth.information(u)
    for _ in range(_MOST_STEPS):
        ridge = crowding * block_means(np.diag(information), blocks)
        firth = replace(firth, precision=np.where(is_default, ridge, others))
        root, pull = firth.root(information), firth.precision * (u - prior.mean)
        slope = firth.slope_of_log_determinant(u, root)
        gradient = firth.data(u)[1] - pull + slope / 2
        step = cho_solve((root, False), gradient)
        if not (moved := _climb(firth, u, information, step, float(gradient @ step))):
            break
        u, information = moved
    precision = information[np.ix_(own, own)] * max(1, len(own) - 1) / n + np.diag(ridge[own])
    tilt = pull[own] - (1 - 1 / (2 * len(own))) * slope[own]
    return _with_size(prior, own, precision, tilt, (u - prior.mean)[own])


def _climb(
    firth: _Firth, u: Array, information: Array, step: Array, length: float
) -> tuple[Array, Array] | None:
    """The step, halved until it gains; and the information there. None once it is too short.

    `length` is its square, in standard errors.
    """
    height = firth.value(u, information)
    for halvings in range(30):
        if not length / 4**halvings >= _SETTLED:
            break
        trial = u + step / 2**halvings
        there = firth.information(trial)
        if np.isfinite(there).all() and firth.value(trial, there) > height:
            return trial, there
    return None


def _with_size(prior: Prior, own: Array, precision: Array, tilt: Array, estimate: Array) -> Prior:
    """The coordinates `own` become the size, tilt · u, and whitened ones that leave it alone."""
    size = float(tilt @ estimate)
    axes = solve_triangular(factorize(precision)[0], np.eye(len(own)))
    parts = [part.take(np.flatnonzero(~np.isin(part.places, own))) for part in prior.parts]
    variables, rest = prior.terms.copy(), own
    origin = prior.mean[own]
    if size > 1e-6:  # an estimate of zero has no inflation, and no direction
        axes = np.column_stack([estimate / size, axes @ null_space((tilt @ axes)[None])])
        # The slope is −1 at the estimate's size. A large size is well known, and needs less tail.
        weight = 1 + size**2 / (2 * size + 16)
        df = size + weight - 1
        parts.append(StudentT.alike(own[:1], tilt[None] @ origin, np.sqrt(weight * size / df), df))
        variables[own[0]], rest = "size", own[1:]
    parts.append(Normal.alike(rest, np.linalg.solve(axes, origin)[len(own) - len(rest) :], 1, 0))
    variables[rest] = "direction"
    kinds = dict.fromkeys(type(part) for part in parts if len(part.places))
    change = np.eye(prior.size)
    change[np.ix_(own, own)] = axes
    return replace(
        prior,
        parts=tuple(kind.merged([p for p in parts if type(p) is kind]) for kind in kinds),
        basis=change if prior.basis is None else prior.basis @ change,
        to_user=prior.to_user @ change,
        variables=variables,
    )
