"""From a problem to its point estimates, and to the prior that they and the posterior use."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from bayes_maxent.arrays import Array
from bayes_maxent.inference.default_prior import adapted, choose_prior
from bayes_maxent.inference.existence import Divergence
from bayes_maxent.inference.maximum_likelihood import MostLikely, most_likely
from bayes_maxent.inference.modes import posterior_mode
from bayes_maxent.inference.newton import Optimum, maximize
from bayes_maxent.inference.problem import Problem
from bayes_maxent.inference.sandwich import Approximation
from bayes_maxent.inference.whitening import Reparameterized, Whitened
from bayes_maxent.likelihoods.inexact import Measured
from bayes_maxent.priors.coordinates import Parameter
from bayes_maxent.priors.prior import Prior
from bayes_maxent.spec import Spec


class GroupModes(NamedTuple):
    """The variance components, and the effects' modes given them."""

    ml: Array
    ml_se: Array
    map: Array
    ml_effects: Array
    map_effects: Array
    integrated_by: str


@dataclass(frozen=True)
class Modes:
    """The point estimates, in the user's units; NaN where there is none."""

    ml: Array
    ml_se: Array
    map: Array
    outcome: Optimum | Divergence
    prior: Prior
    whitened: Reparameterized
    around_ml: Approximation | None  # if it is of the likelihood that is sampled
    curves: dict[str, float]  # how many coefficients ML's wiggles are worth
    groups: GroupModes | None
    entropy_weight: float | None = None  # if the MAP minimizes χ²/2 + that · KL

    @classmethod
    def of(
        cls,
        problem: Problem,
        ml: MostLikely,
        mode: Array,
        prior: Prior,
        whitened: Reparameterized,
        groups: GroupModes | None = None,
    ) -> Self:
        to_user, size = problem.coordinates.to_user, len(problem.start)
        point, axes = to_user @ ml.point[:size], to_user @ ml.axes[:size]
        errors = np.where(
            ml.is_free | (not problem.has_prior), np.nan, np.linalg.norm(axes, axis=1)
        )
        is_sampled = isinstance(ml.outcome, Optimum) and problem.has_prior and not problem.exact
        around = Approximation(point, axes, ml.penalty_root) if is_sampled else None
        point = np.where(ml.is_free, np.nan, point)
        return cls(point, errors, mode, ml.outcome, prior, whitened, around, ml.curves, groups)

    @property
    def normal(self) -> Approximation:
        """Around the MAP, of a model without group effects."""
        assert isinstance(self.whitened, Whitened)
        return self.whitened.normal


def find_modes(problem: Problem, spec: Spec, parameters: Sequence[Parameter]) -> Modes:
    prior, start, whitened = choose_prior(problem, spec, parameters), problem.start, None
    if problem.exact:  # the approximation's mode spares slow steps
        whitened = Whitened.around_mode(problem.likelihood, prior, start)
        start = whitened.theta
    ml = most_likely(problem, problem.exact or problem.likelihood, start)
    optimum = ml.of_first(len(start))
    start = optimum.point if optimum else start
    if (final := adapted(prior, problem, spec, optimum)) is not prior:
        prior, whitened = final, None
    whitened = whitened or Whitened.around_mode(problem.likelihood, prior, start)
    mode = whitened.normal.centre if problem.has_prior else np.full(len(parameters), np.nan)
    if problem.exact:
        exact = posterior_mode(problem.exact, prior.with_scales(whitened.sds), start)
        mode = prior.lam(exact.point)
    modes = Modes.of(problem, ml, mode, prior, whitened)
    if problem.has_entropy and isinstance(problem.likelihood, Measured):
        weight = float(whitened.sds[0] ** -2)
        classic = maximize(problem.likelihood.dual(weight), whitened.theta).point
        return replace(modes, map=problem.coordinates.to_user @ classic, entropy_weight=weight)
    return modes
