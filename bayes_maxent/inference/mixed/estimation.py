"""ML and MAP with the group effects integrated out."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayes_maxent.arrays import Array
from bayes_maxent.inference.default_prior import adapted, choose_prior
from bayes_maxent.inference.estimation import GroupModes, Modes
from bayes_maxent.inference.existence import Divergence
from bayes_maxent.inference.maximum_likelihood import MostLikely, most_likely
from bayes_maxent.inference.mixed.approximation import transport_around
from bayes_maxent.inference.mixed.marginal import Marginal, Profile
from bayes_maxent.inference.mixed.transported import Transported
from bayes_maxent.inference.modes import empirical_bayes, posterior_mode
from bayes_maxent.inference.newton import Optimum
from bayes_maxent.inference.problem import Problem
from bayes_maxent.priors.coordinates import Parameter
from bayes_maxent.priors.covariances import Covariances
from bayes_maxent.priors.prior import Prior
from bayes_maxent.spec import Spec, is_of_sd

_ZERO = 0.003  # of an SD's own standard error, or of 1
_RUNAWAY = 30.0  # a scaled SD at which each group's outcomes are all but certain


def find_mixed_modes(problem: Problem, spec: Spec, parameters: Sequence[Parameter]) -> Modes:
    assert problem.groups
    (grouped, covariances), size = problem.groups, len(problem.start)
    spec = spec.replace(priors={k: own for k, own in spec.priors.items() if not is_of_sd(k)})
    prior = choose_prior(problem, spec, parameters)
    marginal = Marginal(grouped, covariances)

    # A weak prior gives a start that always exists.
    scales = np.where(problem.coordinates.is_penalized, 1, 4 * prior.scales)
    weak = prior.as_normal().with_scales(scales)
    start = _mode(marginal, weak, np.append(problem.start, 0.5 * covariances.is_sd))[0]

    ml = _most_likely(problem, marginal, start)
    profile, around = Profile(marginal, start[size:]), ml.of_first(size)
    prior = adapted(prior, replace(problem, likelihood=profile, start=start[:size]), spec, around)
    transported, mode = around_mode(marginal, prior, start)
    components, errors = _components(covariances, ml.point[size:], ml.axes[size:])
    groups = GroupModes(
        components,
        errors,
        covariances.components(mode[size:]),
        _effects(marginal, ml.point),
        _effects(marginal, mode),
        marginal.method,
    )
    return Modes.of(
        problem, ml, prior.lam(prior.coordinates_of(mode[:size])), prior, transported, groups
    )


def around_mode(marginal: Marginal, prior: Prior, start: Array) -> tuple[Transported, Array]:
    """The posterior, ready to sample; and its mode, as θ and entries."""
    size, sds, covariances = prior.size, prior.scales, marginal.covariances
    if prior.hierarchical:
        sds = empirical_bayes(Profile(marginal, start[size:]), prior, start[:size])[1]
    mode, optimum = _mode(marginal, prior.with_scales(sds), start)
    axes = optimum.covariance_factor()
    drift = prior.theta(np.linalg.solve(axes[size:, size:].T, axes[:size, size:].T)).T
    transport = transport_around(marginal.conditional(mode), drift, covariances, prior, sds)
    return Transported(marginal.grouped, prior, sds, mode[:size], covariances, transport), mode


def _mode(marginal: Marginal, prior: Prior, start: Array) -> tuple[Array, Optimum]:
    """As θ and entries; and in the prior's coordinates."""
    marginal.has_prior = True
    extended = prior.extended(len(start) - prior.size)
    while True:
        optimum = posterior_mode(marginal, extended, start)
        if not marginal.resolve(start := extended.theta(optimum.point)):
            return start, optimum


def _most_likely(problem: Problem, marginal: Marginal, start: Array) -> MostLikely:
    size, covariances = len(problem.start), marginal.covariances
    # A direction that separates the outcomes does so with group effects too.
    pooled = most_likely(problem, problem.likelihood, problem.start)
    if isinstance(pooled.outcome, Divergence):
        return MostLikely.absent(pooled.outcome, len(start))
    marginal.aim_at_ml()
    while True:
        ml = most_likely(problem, marginal, start)
        sds = np.linalg.norm(covariances.factor(ml.point[size:]), axis=1)
        if sds.max() > _RUNAWAY:
            runaway = size + np.flatnonzero(covariances.is_sd)[sds > _RUNAWAY]
            return MostLikely.absent(Divergence(tuple(runaway.tolist())), len(start))
        if isinstance(ml.outcome, Divergence) or not marginal.resolve(start := ml.point):
            return ml


def _components(covariances: Covariances, entries: Array, axes: Array) -> tuple[Array, Array]:
    """With their standard errors, which do not apply on a boundary."""
    errors = np.linalg.norm(axes, axis=1)
    entries = np.where(np.abs(entries) < _ZERO * np.fmin(10 * errors, 1), 0, entries)
    ahead, behind = (covariances.components(entries + step * axes.T) for step in (1e-5, -1e-5))
    values, errors = covariances.components(entries), np.linalg.norm(ahead - behind, axis=0) / 2e-5
    is_inside = np.where(covariances.is_sd, values > 0, np.abs(values) < 1 - 1e-12)
    return values, np.where(is_inside, errors, np.nan)


def _effects(marginal: Marginal, point: Array) -> Array:
    """Their modes, in the user's units."""
    covariances = marginal.covariances
    if np.isnan(point).any():
        return np.full(covariances.count, np.nan)
    found = marginal.conditional(point)
    return covariances.effects(covariances.to_user @ found.factor, found.v)
