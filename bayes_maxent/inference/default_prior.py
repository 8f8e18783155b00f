"""Where the default prior adapts, so that it stays weak and its intervals cover."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from bayes_maxent.errors import counted
from bayes_maxent.inference.modes import empirical_bayes
from bayes_maxent.inference.newton import Optimum
from bayes_maxent.inference.problem import Problem
from bayes_maxent.priors.coordinates import Parameter
from bayes_maxent.priors.families import Normal
from bayes_maxent.priors.prior import Prior
from bayes_maxent.priors.stating import build_prior
from bayes_maxent.spec import PriorSpec, Spec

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


def choose_prior(problem: Problem, spec: Spec, parameters: Sequence[Parameter]) -> Prior:
    """What the model states, and for the rest the problem's default.

    In a crowded model a wide prior would inflate every coefficient, and its intervals would not
    cover. The scale then comes from the data, with heavy tails so that a strong effect is not
    shrunk along with many weak ones.
    """
    build = partial(build_prior, spec, problem.coordinates, parameters)
    if spec.prior.is_stated or not problem.is_crowded:
        return build(problem.default_prior)
    learned = build(PriorSpec(family="learned"))
    is_rest = ~(problem.coordinates.is_intercept | np.isin(learned.terms, list(spec.priors)))
    if not is_rest.any():
        return learned
    sds = empirical_bayes(problem.likelihood, learned, problem.start)[1]
    # The Student-t's SD is √2 times this, which makes up for treating the scale as known.
    prior = build(PriorSpec(family="student-t", scale=float(f"{sds[is_rest][0]:.2g}")))
    reason = "The scale was estimated from the data, which are few for so many coefficients"
    return replace(prior, description=f"{prior.description}. {reason}")


def widened(prior: Prior, spec: Spec, ml: Optimum) -> Prior:
    """Widen a default prior on each coefficient that the data firmly put far outside it.

    That happens to a very skewed variable, whose SD comes from a few values in its tail.
    """
    may_widen = prior.joined([np.full(len(p.places), isinstance(p, Normal)) for p in prior.parts])
    may_widen &= ~np.isin(prior.terms, list(spec.priors))
    sizes = np.abs(prior.coordinates_of(ml.point) - prior.mean) * may_widen
    is_default = not (spec.prior.is_stated or spec.prior.intercept_scale or prior.hierarchical)
    if not is_default or (sizes < _FAR * prior.scales).all():
        return prior
    errors = np.linalg.norm(prior.coordinates_of(ml.covariance_factor()), axis=1)
    is_far = (sizes > _FAR * prior.scales) & (sizes > 3 * errors)
    if not is_far.any():
        return prior
    widened = counted(int(is_far.sum()), "coefficient")
    note = f"widened to twice the ML estimate for {widened} far outside that"
    scales = np.where(is_far, 2 * sizes, prior.scales)
    return replace(prior.with_scales(scales), description=f"{prior.description}; {note}")
