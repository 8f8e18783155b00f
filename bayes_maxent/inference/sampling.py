"""The posterior: choose the precision and the sampler, judge the run, and retry."""

from dataclasses import dataclass, replace

import numpy as np

from bayes_maxent import limits
from bayes_maxent.arrays import Array
from bayes_maxent.inference.convergence import convergence
from bayes_maxent.inference.importance import resample
from bayes_maxent.inference.problem import LogPosterior
from bayes_maxent.inference.verdict import Diagnostics
from bayes_maxent.inference.whitening import Target
from bayes_maxent.likelihoods.base import Likelihood
from bayes_maxent.native.nuts import Settings, run_nuts
from bayes_maxent.priors.prior import Prior
from bayes_maxent.spec import SamplerSpec

_LOG_DENSITY_ERROR = 0.02  # the most by which single precision may tilt the log posterior
_COSTLY = 100_000  # multiplications a gradient, past which fewer steps outweigh better tails
_ACCEPTANCE_LADDER = (0.8, 0.95, 0.99, 0.999)


@dataclass(frozen=True)
class Posterior:
    """Arrays of (chains, draws, ...)."""

    u: Array
    lam: Array
    shared_scales: Array | None
    statistics: dict[str, Array]
    convergence: Array  # R-hat, bulk ESS and tail ESS of each λ
    diagnostics: Diagnostics
    notices: tuple[str, ...] = ()
    seconds: float = np.nan  # in NUTS, over all its runs


def sample(target: Target, spec: SamplerSpec) -> Posterior:
    values = spec.chains * spec.draws * target.prior.to_user.shape[0]
    limits.require(values, limits.DRAWN_VALUES, "draws × parameters", "Ask for fewer draws.")
    fast = replace(target, likelihood=target.likelihood.single_precision())
    if fast.likelihood is not target.likelihood:
        probes = np.array([fast.plausible_position(seed) for seed in range(6)])
        if _agree(target, fast, target.thetas(probes)):
            posterior = _sample(fast, spec)
            u = posterior.u.reshape(-1, posterior.u.shape[-1])
            by_distance = np.argsort(np.linalg.norm(u - u.mean(axis=0), axis=1))
            probes = u[by_distance[np.linspace(0, len(u) - 1, 8).astype(int)]]
            if _agree(target, fast, target.prior.theta(probes)):
                diagnostics = posterior.diagnostics.model_copy(update={"precision": "single"})
                return replace(posterior, diagnostics=diagnostics)
    return _sample(target, spec)


def _agree(exact: Target, fast: Target, thetas: Array) -> bool:
    errors = [
        fast.likelihood.value_and_gradient(theta)[0] - exact.likelihood.value_and_gradient(theta)[0]
        for theta in thetas
    ]
    return bool(np.ptp(errors) < _LOG_DENSITY_ERROR)


def _sample(target: Target, spec: SamplerSpec) -> Posterior:
    if spec.method != "importance":
        return _by_nuts(target, spec)
    reason = "it needs a prior of fixed scale"
    if not target.prior.is_hierarchical:
        drawn = resample(target, spec.chains * spec.draws, spec.seed)
        reason = (
            f"Pareto k was {drawn.pareto_k:.2f} and the effective size {drawn.effective_size:.0f}"
        )
        if drawn.is_reliable:
            positions = drawn.positions[None]  # they are not chains, and have no R-hat
            posterior = _judge(
                target,
                positions,
                {},
                drawn.effective_size,
                method="importance",
                pareto_k=drawn.pareto_k,
            )
            if posterior.diagnostics.ok:
                return posterior
    notice = f"NUTS was run instead of importance sampling: {reason}"
    return replace(_by_nuts(target, spec), notices=(notice,))


def _first_settings(target: Target, spec: SamplerSpec) -> Settings:
    prior = target.prior
    # With a dense factor and a fixed prior, there is little left to tune but the step size.
    is_white = target.whitening.factor.shape[1] == len(prior.scales) and not prior.is_hierarchical
    is_exact = target.likelihood.work > _COSTLY and prior.family != "horseshoe"
    accept = {"horseshoe": 0.95, "learned": 0.9}.get(prior.family, 0.65 if is_exact else 0.8)
    return Settings(
        spec.draws,
        spec.chains,
        spec.seed,
        tune=100 if is_white else 300,
        target_accept=accept,
        exact_normal_trajectory=is_exact,
    )


def _by_nuts(target: Target, spec: SamplerSpec) -> Posterior:
    settings, seconds = _first_settings(target, spec), 0.0
    for attempt in range(1, spec.retries + 2):
        positions, statistics, elapsed = run_nuts(target, settings)
        seconds += elapsed
        posterior = _judge(
            target,
            positions,
            statistics,
            method="nuts",
            divergences=int(statistics["diverging"].sum()),
            max_depth_reached=int(statistics["reached_max_treedepth"].sum()),
            target_accept=settings.target_accept,
            attempts=attempt,
        )
        found = posterior.diagnostics
        if found.ok:
            break
        settings = replace(
            settings,
            tune=500,
            target_accept=max(settings.target_accept, _ACCEPTANCE_LADDER[0]),
            exact_normal_trajectory=False,
            maxdepth=12 if found.is_saturated else settings.maxdepth,
        )
        if found.divergences:
            higher = (rung for rung in _ACCEPTANCE_LADDER if rung > settings.target_accept)
            settings = replace(settings, target_accept=next(higher, _ACCEPTANCE_LADDER[-1]))
        if not found.is_mixed and 2 * posterior.lam.size <= limits.DRAWN_VALUES:
            settings = replace(settings, draws=max(2 * settings.draws, 500))
    return replace(posterior, seconds=seconds)


def _judge(
    target: Target,
    positions: Array,
    statistics: dict[str, Array],
    most_ess: float = np.inf,
    **facts: object,
) -> Posterior:
    chains, draws, size = positions.shape
    u, shared = target.unpack(positions.reshape(-1, size))
    lam = target.prior.lam(u).reshape(chains, draws, -1)
    shared = None if shared is None else shared.reshape(chains, draws, -1)
    found = convergence(lam if shared is None else np.concatenate([lam, shared], axis=-1))
    found[1:] = np.minimum(found[1:], most_ess)
    if chains == 1:
        found[0] = np.nan
    facts |= {
        "max_r_hat": found[0].max() if chains > 1 else None,
        "min_ess_bulk": found[1].min(),
        "min_ess_tail": found[2].min(),
    }
    diagnostics = Diagnostics.model_validate({"chains": chains, "draws": draws, **facts})
    return Posterior(
        u.reshape(chains, draws, -1),
        lam,
        shared,
        statistics,
        found[:, : lam.shape[-1]],
        diagnostics,
    )


def prior_draws(likelihood: Likelihood, prior: Prior, size: int, rng: np.random.Generator) -> Array:
    """Up to `size` draws of u, from the part of the prior where Z is finite."""
    signs = LogPosterior(likelihood, prior).signs()
    if likelihood.z_is_always_finite:
        return prior.draw(size, rng)
    u = prior.draw(size if signs.any() else 50 * size, rng)
    u = np.where(signs == 0, u, signs * np.abs(u))
    return u[np.isfinite(likelihood.values(prior.theta(u)))][:size]
