"""The posterior mode, with any learned scale at its estimate."""

import numpy as np

from bayes_maxent.arrays import Array
from bayes_maxent.inference.newton import Optimum, factorize, line_search, maximize, tolerance
from bayes_maxent.inference.problem import LogPosterior
from bayes_maxent.likelihoods.base import Likelihood
from bayes_maxent.native.cache import compiled
from bayes_maxent.priors.prior import Prior

_MOST_ROUNDS = 15
_SETTLED = 0.05  # the change in the log of an SD


def posterior_mode(likelihood: Likelihood, prior: Prior, start: Array) -> Optimum:
    """The MAP under a prior of fixed scale, in the prior's coordinates. `start` is a θ."""
    target, u = LogPosterior(likelihood, prior), prior.coordinates_of(start)
    if all(part.is_log_concave for part in prior.parts) and not prior.kinks.any():
        return maximize(target, u, most_steps=300)
    near_mean = maximize(LogPosterior(likelihood, prior.as_normal()), u).point
    if prior.kinks.any():
        return _lasso(target, near_mean)
    # Under heavy tails there can be a mode near the prior's and another near the ML estimate.
    return max(
        (maximize(target, x, most_steps=1000, slow=0.9) for x in (u, near_mean)),
        key=lambda o: o.value,
    )


def empirical_bayes(likelihood: Likelihood, prior: Prior, start: Array) -> tuple[Optimum, Array]:
    """The mode, and the prior's scales. A learned one is estimated with u integrated out."""
    sds = prior.scales.copy()
    for part in prior.hierarchical:
        sds[part.places] = 0.3 * part.largest_sd
    optimum = posterior_mode(likelihood, prior.with_scales(sds), start)
    for _ in range(_MOST_ROUNDS if prior.hierarchical else 0):
        variances, updated = (optimum.covariance_factor() ** 2).sum(axis=1), sds.copy()
        for part in prior.hierarchical:
            own = part.places
            deviations = optimum.point[own] - part.mean
            updated[own] = part.estimate_sds(sds[own], deviations, variances[own])
        if np.abs(np.log(updated / sds)).max() < _SETTLED:
            break
        sds = updated
        optimum = posterior_mode(likelihood, prior.with_scales(sds), prior.theta(optimum.point))
    return optimum, sds


def _lasso(target: LogPosterior, u: Array) -> Optimum:
    """Proximal Newton, whose steps land exactly on the prior's mean."""
    penalties, mean = target.prior.kinks, target.prior.mean
    value, gradient = target.value_and_gradient(u)
    for _ in range(200):
        x, information = u - mean, target.information(u, with_kinks=False)
        step = _coordinate_ascent(x, gradient, information, penalties) - x
        gain = float(gradient @ step - penalties @ (np.abs(x + step) - np.abs(x)))
        if gain <= tolerance(value) + target.roughness:
            break
        if (moved := line_search(target.value_and_gradient, u, value, step, gain)) is None:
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
