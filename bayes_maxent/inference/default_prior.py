"""Where the default prior adapts to the data, so that its intervals cover."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from bayes_maxent.errors import counted
from bayes_maxent.inference.matching_prior import block_means, matched
from bayes_maxent.inference.modes import empirical_bayes, posterior_mode
from bayes_maxent.inference.newton import Optimum
from bayes_maxent.inference.problem import LogPosterior, Problem
from bayes_maxent.priors.coordinates import Parameter
from bayes_maxent.priors.families import StudentT
from bayes_maxent.priors.prior import Prior
from bayes_maxent.priors.stating import build_prior
from bayes_maxent.spec import PriorSpec, Spec

_WEAK = 30  # times the usual scale: where ML does not exist, that mode stands in for it
_MATCHING = "the matching prior, a weak normal with a Student-t on the coefficients' overall size"


def choose_prior(problem: Problem, spec: Spec, parameters: Sequence[Parameter]) -> Prior:
    """What the model states, and for the rest the problem's default, which `adapted` completes."""
    build = partial(build_prior, spec, problem.coordinates, parameters)
    if spec.prior.is_stated:
        return build()
    if problem.trials:
        return build(in_words=_MATCHING)
    if not problem.has_common_scale:
        return build(problem.default_prior)
    learned = build(PriorSpec(family="learned"))
    is_rest = ~(problem.coordinates.is_intercept | np.isin(learned.terms, list(spec.priors)))
    if not is_rest.any():
        return learned
    mode, sds = empirical_bayes(problem.likelihood, learned, problem.start)
    information = LogPosterior(problem.likelihood, learned).data_information(mode.point)
    information = block_means(np.diag(information), problem.coordinates.blocks)
    # The errors of one variable's couplings add up in its field. While that sum is small, or the
    # couplings are too few to show their scale, a wide prior does no harm.
    noise = 2 * (1 / information[is_rest]).sum() / problem.coordinates.is_intercept.sum()
    wide = StudentT.default_scale * max(np.exp(-2 * noise), 1 / is_rest.sum())
    # The Student-t's SD is √2 times its scale, which spares the strong couplings. Where the data
    # can show none, it would only widen the fields, and so its SD falls to the estimate.
    estimate = sds[is_rest][0]
    shrinkage = np.mean(1 / (1 + information[is_rest] * estimate**2))
    scale = np.hypot(estimate * np.sqrt(1 - shrinkage**2 / 2), wide)
    prior = build(PriorSpec(family="student-t", scale=float(f"{scale:.2g}")))
    return replace(prior, description=f"{prior.description}. The scale was estimated from the data")


def adapted(prior: Prior, problem: Problem, spec: Spec, ml: Optimum | None) -> Prior:
    """The default, now that ML is known, or known not to exist."""
    is_intercept = problem.coordinates.is_intercept
    is_default = ~np.isin(prior.terms, list(spec.priors)) & ~problem.coordinates.is_penalized
    is_default &= ~is_intercept | (spec.prior.intercept_scale is None)
    is_complete = problem.has_common_scale or problem.default_prior or spec.prior.is_stated
    if is_complete or not is_default.any():
        return prior
    if not problem.trials:
        return _widened(prior, is_default, ml) if ml else prior
    scales = np.where(problem.coordinates.is_penalized, 1, prior.scales)
    blocks = np.where(is_intercept, -1, problem.coordinates.blocks)
    if ml:
        start = ml.point
    else:
        # A block shares that width, or each rare level of a large factor would start far out.
        wide = _WEAK / np.sqrt(np.bincount(blocks + 1)[blocks + 1])
        weak = prior.as_normal().with_scales(scales * np.where(is_default, wide, 1))
        start = prior.theta(posterior_mode(problem.likelihood, weak, problem.start).point)
    precision = np.where(is_default, np.nan, scales**-2)
    return matched(prior, precision, blocks, problem.likelihood, problem.trials, start)


def _widened(prior: Prior, is_default: np.ndarray, ml: Optimum) -> Prior:
    """A density's coefficient may lie far outside its prior, as under a steep base measure.

    The scale then grows, without a jump, toward twice what the data are sure of.
    """
    errors = np.linalg.norm(prior.coordinates_of(ml.covariance_factor()), axis=1)
    sure = (np.abs(prior.coordinates_of(ml.point) - prior.mean) - errors) * is_default
    if not (is_far := sure > prior.scales).any():
        return prior
    widened = counted(int(is_far.sum()), "coefficient")
    scales = np.where(is_far, 2 * sure - prior.scales, prior.scales)
    parts = tuple(replace(part, scale=scales[part.places]) for part in prior.parts)
    return replace(
        prior, parts=parts, description=f"{prior.description}; widened for {widened} beyond that"
    )
