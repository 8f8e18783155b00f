"""Where the default prior adapts, so that it stays weak and its intervals cover."""

from dataclasses import replace

import numpy as np

from bayes_maxent.errors import counted
from bayes_maxent.inference.modes import stand_in
from bayes_maxent.inference.newton import Optimum
from bayes_maxent.likelihoods.base import Likelihood
from bayes_maxent.priors.prior import INTERCEPTS, Coordinates, Prior
from bayes_maxent.spec import PriorSpec

_FAR = 1.5  # prior SDs


def balanced_size(counts: np.ndarray) -> float:
    """The number of evenly split binary outcomes that tell as much as these class counts."""
    return float(2 * (counts.sum() - counts @ counts / counts.sum()) / (len(counts) - 1))


def crowds_regression(slopes: int, size: float) -> bool:
    """A wide prior inflates a slope of 2 by about slopes / √size posterior SDs."""
    return slopes >= 10 and slopes > 0.5 * size**0.5


def crowds_network(neighbours: int, size: float) -> bool:
    """Single couplings are smaller than slopes, so their inflation matters later."""
    return neighbours >= 15 and size < 25 * neighbours


def regression_prior(
    spec: PriorSpec,
    coordinates: Coordinates,
    likelihood: Likelihood,
    is_crowded: bool,
    ample: PriorSpec | None = None,
) -> Prior:
    """The stated prior. Failing that, if the data are ample, `ample` or a wide normal.

    In a crowded model a wide prior would inflate every coefficient, and its intervals would not
    cover. The scale then comes from the data, with heavy tails so that a strong effect is not
    shrunk along with many weak ones.
    """
    if spec.is_stated or not is_crowded:
        return Prior.build(spec, coordinates, ample)
    learned = Prior.build(spec, coordinates, PriorSpec(family="learned"))
    scales = stand_in(likelihood, learned, np.zeros(likelihood.size))[1]
    # The Student-t's SD is √2 times this, which makes up for treating the scale as known.
    scale = float(f"{scales[learned.groups != INTERCEPTS][0]:.2g}")
    prior = Prior.build(spec, coordinates, PriorSpec(family="student-t", scale=scale))
    reason = "The scale was estimated from the data, which are few for so many coefficients"
    return replace(prior, description=f"{prior.description}. {reason}")


def widened(prior: Prior, ml: Optimum) -> Prior:
    """Widen a default prior on each coefficient that the data firmly put far outside it.

    That happens to a very skewed variable, whose SD comes from a few values in its tail.
    """
    if not prior.may_widen or (
        prior.basis is None and np.abs(ml.point).max() < _FAR * prior.scales.min()
    ):
        return prior
    both = np.column_stack([ml.point, ml.covariance_factor()])
    both = both if prior.basis is None else np.linalg.solve(prior.basis, both)
    sizes, errors = np.abs(both[:, 0]), np.linalg.norm(both[:, 1:], axis=1)
    is_far = (sizes > _FAR * prior.scales) & (sizes > 3 * errors)
    if not is_far.any():
        return prior
    note = (
        f"widened to twice the ML estimate for {counted(is_far.sum(), 'coefficient')} far outside "
        "that"
    )
    scales = np.where(is_far, 2 * sizes, prior.scales)
    return replace(prior, scales=scales, description=f"{prior.description}; {note}")
