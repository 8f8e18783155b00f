"""The posterior: choose the precision and the sampler's settings, judge the run, and retry."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from bayes_maxent import limits
from bayes_maxent.arrays import Array
from bayes_maxent.inference.draws import Draws, as_columns, judge
from bayes_maxent.inference.importance import resample
from bayes_maxent.inference.problem import LogPosterior
from bayes_maxent.inference.verdict import MIN_ESS, Diagnostics
from bayes_maxent.inference.whitening import Reparameterized, Whitened
from bayes_maxent.likelihoods.base import Likelihood
from bayes_maxent.likelihoods.expanded import Expanded
from bayes_maxent.native.nuts import Settings
from bayes_maxent.priors.prior import Prior
from bayes_maxent.spec import SamplerSpec

type Engine = Callable[[Reparameterized, Settings, str], Draws]  # by a method

_LOG_DENSITY_ERROR = 0.02  # the most by which a faster likelihood may tilt the log posterior
_WORTH_SINGLE = 50_000  # multiplications a gradient; below that it only costs a compilation
_WORTH_EXPANDING = 300_000
_ACCEPTANCE_LADDER = (0.8, 0.95, 0.99, 0.999)
_MOST_SLICED = 60  # dimensions
_MOST_THINNING = 16
# Dimensions × multiplications, below which smaller leapfrog steps are not worth a try.
_CHEAP_SLICES = 400_000


@dataclass(frozen=True)
class Posterior:
    draws: Draws
    convergence: Array  # R-hat, bulk ESS and tail ESS of each λ and variance component
    diagnostics: Diagnostics
    notices: tuple[str, ...] = ()

    @classmethod
    def judged(cls, draws: Draws, **facts: Any) -> Self:
        listed, unlisted = [draws.lam], as_columns(draws.others)[1]
        if draws.groups:
            listed, unlisted = (
                [draws.lam, draws.groups.components],
                [*unlisted, draws.groups.checked],
            )
        columns = np.concatenate(listed + unlisted, axis=-1) if unlisted else draws.lam
        found, diagnostics = judge(columns, draws.statistics, **facts)
        return cls(draws, found[:, : sum(own.shape[-1] for own in listed)], diagnostics)


def sample(whitened: Reparameterized, spec: SamplerSpec, engine: Engine) -> Posterior:
    """With the fastest form of the likelihood that gives the same posterior."""
    for precision, likelihood in _faster(whitened):
        fast = replace(whitened, likelihood=likelihood)
        probes = np.array([fast.plausible_position(seed) for seed in range(6)])
        if _agree(whitened, fast, whitened.thetas(probes)):
            posterior = _sample(fast, spec, engine)
            if _agree(whitened, fast, np.asarray(posterior.draws.probes)):
                diagnostics = posterior.diagnostics.replace(precision=precision)
                return replace(posterior, diagnostics=diagnostics)
    return _sample(whitened, spec, engine)


def _faster(whitened: Reparameterized) -> Iterator[tuple[str, Likelihood]]:
    exact = whitened.likelihood
    if isinstance(whitened, Whitened) and exact.work > _WORTH_EXPANDING:
        expanded = Expanded.of(exact, whitened.theta, whitened.axes)
        if expanded:
            yield "expanded", expanded.single_precision()
    if exact.work > _WORTH_SINGLE and (single := exact.single_precision()) is not exact:
        yield "single", single


def _agree(exact: Reparameterized, fast: Reparameterized, thetas: Array) -> bool:
    errors = [
        fast.likelihood.value_and_gradient(theta)[0] - exact.likelihood.value_and_gradient(theta)[0]
        for theta in thetas
    ]
    return bool(np.ptp(errors) < _LOG_DENSITY_ERROR)


def _sample(whitened: Reparameterized, spec: SamplerSpec, engine: Engine) -> Posterior:
    by_nuts = partial(_by_chains, whitened, spec, engine)
    if spec.method != "importance":
        return by_nuts()
    reason = "it needs a prior of fixed scale"
    if isinstance(whitened, Whitened) and not whitened.prior.hierarchical:
        drawn = resample(whitened, spec.chains * spec.draws, spec.seed)
        reason = (
            f"Pareto k was {drawn.pareto_k:.2f} and the effective size {drawn.effective_size:.0f}"
        )
        if drawn.is_reliable:
            posterior = Posterior.judged(
                whitened.draws([drawn.positions]),
                most_ess=drawn.effective_size,
                method="importance",
                pareto_k=drawn.pareto_k,
            )
            if posterior.diagnostics.ok:
                return posterior
    notice = f"NUTS was run instead of importance sampling: {reason}"
    return replace(by_nuts(), notices=(notice,))


def _by_chains(whitened: Reparameterized, spec: SamplerSpec, engine: Engine) -> Posterior:
    """NUTS; and slice sampling, if that runs into a wall."""

    def by(method: str, retries: int) -> Posterior:
        settings = whitened.settings(spec)
        return until_ok(
            lambda own: engine(whitened, own, method), settings, retries, method, gives_up
        )

    size = len(whitened.origin)
    may_slice = isinstance(whitened, Whitened) and whitened.likelihood.has_walls
    may_slice = may_slice and size <= _MOST_SLICED and spec.retries > 0
    gives_up = may_slice and size * whitened.likelihood.work < _CHEAP_SLICES
    first = by("nuts", spec.retries)
    if not (may_slice and first.diagnostics.has_hit_a_wall):
        return first
    second = by("slice", spec.retries - 1)
    attempts = first.diagnostics.attempts + second.diagnostics.attempts
    return replace(second, diagnostics=second.diagnostics.replace(attempts=attempts))


def until_ok(
    run: Callable[[Settings], Draws],
    settings: Settings,
    retries: int,
    method: str = "nuts",
    stops_at_a_wall: bool = False,
) -> Posterior:
    """Run again with each setting mended whose check has failed."""
    seconds = 0.0
    for attempt in range(1, retries + 2):
        draws = run(settings)
        seconds += draws.seconds
        posterior = Posterior.judged(
            replace(draws, seconds=seconds),
            method=method,
            target_accept=settings.target_accept if method == "nuts" else None,
            attempts=attempt,
        )
        found = posterior.diagnostics
        if found.ok or (stops_at_a_wall and found.has_hit_a_wall):
            break
        if method == "slice":
            wanted = 2 * MIN_ESS / max(found.min_ess, 1)
            thinning = min(settings.thinning * max(2, round(wanted)), _MOST_THINNING * attempt)
            settings = replace(settings, thinning=thinning)
            continue
        # Among a thousand parameters, one R-hat may pass the limit by chance.
        if found.has_hit_a_wall or found.min_ess < 2 * MIN_ESS:
            settings = replace(
                settings,
                tune=max(settings.tune, 500),
                target_accept=max(settings.target_accept, _ACCEPTANCE_LADDER[0]),
                exact_normal_trajectory=False,
                maxdepth=12 if found.is_saturated else settings.maxdepth,
            )
        if found.divergences:
            higher = (rung for rung in _ACCEPTANCE_LADDER if rung > settings.target_accept)
            settings = replace(settings, target_accept=next(higher, _ACCEPTANCE_LADDER[-1]))
        size = draws.lam.shape[-1] + (draws.groups.effects.shape[-1] if draws.groups else 0)
        if (
            not found.is_mixed
            and 2 * settings.chains * settings.draws * size <= limits.DRAWN_VALUES
        ):
            settings = replace(settings, draws=max(2 * settings.draws, 500))
    return posterior


def prior_draws(likelihood: Likelihood, prior: Prior, size: int, rng: np.random.Generator) -> Array:
    """Up to `size` draws of u, from the part of the prior where Z is finite."""
    if likelihood.z_is_always_finite:
        return prior.draw(size, rng)
    signs = LogPosterior(likelihood, prior).signs() * (prior.mean == 0)  # symmetric, so reflect
    u = prior.draw(size if signs.any() and not prior.mean.any() else 50 * size, rng)
    u = np.where(signs == 0, u, signs * np.abs(u))
    return u[np.isfinite(likelihood.values(prior.theta(u)))][:size]
