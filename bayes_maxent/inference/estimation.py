"""From a problem to its point estimates, and to the prior that they and the posterior use."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayes_maxent.arrays import Array
from bayes_maxent.inference.default_prior import adapted, choose_prior
from bayes_maxent.inference.existence import Divergence, identified, maximum_likelihood
from bayes_maxent.inference.modes import posterior_mode
from bayes_maxent.inference.newton import Optimum
from bayes_maxent.inference.problem import Problem
from bayes_maxent.inference.sandwich import Approximation
from bayes_maxent.inference.whitening import Whitened
from bayes_maxent.priors.coordinates import Parameter
from bayes_maxent.priors.prior import Prior
from bayes_maxent.spec import Spec


@dataclass(frozen=True)
class Modes:
    """The point estimates, in the user's units; NaN where there is none."""

    ml: Array
    ml_se: Array
    map: Array
    outcome: Optimum | Divergence
    prior: Prior
    whitened: Whitened
    around_ml: Approximation | None  # if it is of the likelihood that is sampled


def find_modes(problem: Problem, spec: Spec, parameters: Sequence[Parameter]) -> Modes:
    prior, start = choose_prior(problem, spec, parameters), problem.start
    ml = ml_se = mode = np.full(len(parameters), np.nan)
    whitened = around_ml = None
    if problem.exact:  # the approximation's mode spares slow steps
        whitened = Whitened.around_mode(problem.likelihood, prior, start)
        start = whitened.theta
    likelihood, coordinates = problem.exact or problem.likelihood, problem.coordinates
    is_free, origin = np.zeros(len(parameters), bool), start
    if problem.is_collinear:
        restricted, coordinates, is_free = identified(likelihood, coordinates, start)
        likelihood, origin = restricted, start @ restricted.axes
    outcome = (
        Divergence(problem.diverging)
        if problem.diverging
        else maximum_likelihood(likelihood, coordinates, origin)
    )
    if isinstance(outcome, Optimum):
        point = coordinates.to_user @ outcome.point
        ml = np.where(is_free, np.nan, point)
        if problem.has_prior:
            axes = coordinates.to_user @ outcome.covariance_factor()
            ml_se = np.where(is_free, np.nan, np.linalg.norm(axes, axis=1))
            around_ml = None if problem.exact else Approximation(point, axes, axes[:0])
    optimum = outcome if isinstance(outcome, Optimum) and not problem.is_collinear else None
    start = optimum.point if optimum else start
    if (final := adapted(prior, problem, spec, optimum)) is not prior:
        prior, whitened = final, None
    whitened = whitened or Whitened.around_mode(problem.likelihood, prior, start)
    if problem.has_prior:
        mode = whitened.normal.centre
        if problem.exact:
            mode = prior.lam(
                posterior_mode(problem.exact, prior.with_scales(whitened.sds), start).point
            )
    return Modes(ml, ml_se, mode, outcome, prior, whitened, around_ml)
