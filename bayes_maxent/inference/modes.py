"""The posterior mode, and the Gaussian stand-in that takes its place where there is none."""

import numpy as np

from bayes_maxent.arrays import Array
from bayes_maxent.inference.newton import Optimum, factorize, line_search, maximize, tolerance
from bayes_maxent.inference.problem import LogPosterior
from bayes_maxent.likelihoods.base import Likelihood
from bayes_maxent.native.cache import compiled
from bayes_maxent.priors.prior import INTERCEPTS, Prior


def posterior_mode(likelihood: Likelihood, prior: Prior, start: Array) -> Optimum:
    """The MAP under a prior of fixed scale, in the prior's coordinates. `start` is a θ."""
    target = LogPosterior(likelihood, prior)
    u = target.coordinates_of(start)
    if prior.family == "normal":
        return maximize(target, u, most_steps=300)
    near_zero = maximize(LogPosterior(likelihood, prior.as_normal(prior.scales)), u).point
    if prior.family == "laplace":
        return _lasso(target, near_zero)
    # A Student-t posterior can have a mode near zero and another near the ML estimate.
    return max(
        (maximize(target, x, most_steps=1000, slow=0.9) for x in (u, near_zero)),
        key=lambda o: o.value,
    )


def _lasso(target: LogPosterior, u: Array) -> Optimum:
    """Proximal Newton, whose steps land on exact zeros."""
    penalties = 1 / target.prior.scales

    def evaluate(point: Array) -> tuple[float, Array]:
        value, gradient = target.data_value_and_gradient(point)
        return value - float(penalties @ np.abs(point)), gradient

    value, gradient = evaluate(u)
    for _ in range(200):
        step = _coordinate_ascent(u, gradient, target.data_information(u), penalties) - u
        gain = float(gradient @ step - penalties @ (np.abs(u + step) - np.abs(u)))
        moved = line_search(evaluate, u, value, step, gain) if gain > tolerance(value) else None
        if moved is None:
            break
        u, value, gradient = moved
    root, is_singular = factorize(target.information(u + step))
    return Optimum(u + step, value, root, step, gain < 1e-4, is_singular)


@compiled
def _coordinate_ascent(
    start: Array, gradient: Array, information: Array, penalties: Array
) -> Array:
    """The maximum of a quadratic around `start`, less Σ penalty · |u|."""
    u, slope = start.copy(), gradient.copy()
    for _ in range(1 + 2_000_000_000 // (1000 + len(u) ** 2)):
        largest = 0.0
        for j in range(len(u)):
            curvature = information[j, j] + 1e-300
            pull = slope[j] + curvature * u[j]
            new = np.sign(pull) * max(abs(pull) - penalties[j], 0.0) / curvature
            if new != u[j]:
                slope -= (new - u[j]) * information[j]
                largest = max(largest, curvature * (new - u[j]) ** 2)
                u[j] = new
        if largest < 1e-20:
            break
    return u


def stand_in(likelihood: Likelihood, prior: Prior, start: Array) -> tuple[Optimum, Array]:
    """For a hierarchical prior: typical scales, by empirical Bayes, and the mode given them."""
    is_learned, groups = prior.groups != INTERCEPTS, np.maximum(prior.groups, 0)
    limit = prior.shape if prior.family == "horseshoe" else prior.hyper_scale

    def solve(scales: Array, u: Array) -> tuple[Optimum, Array]:
        optimum = maximize(LogPosterior(likelihood, prior.as_normal(scales)), u)
        return optimum, (optimum.covariance_factor() ** 2).sum(axis=1)

    scales = np.where(is_learned, 0.3 * limit, prior.scales)
    optimum, variances = solve(scales, LogPosterior(likelihood, prior).coordinates_of(start))
    for _ in range(15):
        # MacKay's update, for the mode of log τ under a half-normal prior.
        excess = np.bincount(groups, is_learned * (1 - variances / scales**2)) - 1
        squares = np.bincount(groups, is_learned * optimum.point**2) / limit**2
        shared = limit * np.sqrt((np.sqrt(excess**2 + 4 * squares) - excess) / 2 + 1e-12)
        updated = np.where(is_learned, shared[groups], scales)
        if np.abs(np.log(updated / scales)).max() < 0.05:
            break
        scales = updated
        optimum, variances = solve(scales, optimum.point)
    if prior.family == "horseshoe":
        for _ in range(2):
            own = np.minimum(np.sqrt(optimum.point**2 + variances), limit)
            scales = np.where(is_learned, own, scales)
            optimum, variances = solve(scales, optimum.point)
    return optimum, scales
