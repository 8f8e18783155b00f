"""From a prepared model to a fit: ML, MAP and the posterior, with Z refined until it is exact."""

import hashlib
import platform
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version

import numpy as np
import xarray as xr

from bayes_maxent.arrays import Array, threaded
from bayes_maxent.data.observations import column_hash
from bayes_maxent.errors import InputError, listing
from bayes_maxent.families.base import Family, Prepared
from bayes_maxent.inference.default_prior import widened
from bayes_maxent.inference.existence import Divergence, maximum_likelihood
from bayes_maxent.inference.modes import posterior_mode
from bayes_maxent.inference.newton import Optimum
from bayes_maxent.inference.problem import Problem
from bayes_maxent.inference.sampling import Posterior, prior_draws, sample
from bayes_maxent.inference.whitening import Target
from bayes_maxent.results import storage
from bayes_maxent.results.fit import Fit
from bayes_maxent.results.record import MaximumLikelihood, Record

_PRIOR_DRAWS = 200
_LIBRARIES = (
    "bayes-maxent",
    "pymc",
    "pytensor",
    "nutpie",
    "arviz",
    "numba",
    "numpy",
    "scipy",
    "pandas",
    "formulaic",
)


@dataclass(frozen=True)
class Modes:
    """The point estimates, in the user's units; NaN where there is none."""

    ml: Array
    ml_se: Array
    map: Array
    outcome: Optimum | Divergence
    target: Target


def find_modes(problem: Problem) -> Modes:
    prior, start, to_user = problem.prior, problem.start, problem.coordinates.to_user
    ml = ml_se = mode = np.full(to_user.shape[0], np.nan)
    likelihood = problem.exact or problem.likelihood
    if problem.exact:  # the approximation's mode spares slow steps
        target = Target.around_mode(problem.likelihood, prior, start)
        start = prior.theta(target.mode.point)
    outcome = (
        Divergence(problem.diverging)
        if problem.diverging
        else maximum_likelihood(likelihood, problem.coordinates, start)
    )
    if isinstance(outcome, Optimum):
        prior = widened(prior, outcome)
        start, ml = outcome.point, to_user @ outcome.point
        ml_se = (
            np.linalg.norm(to_user @ outcome.covariance_factor(), axis=1)
            if problem.has_map
            else ml_se
        )
    if not problem.exact or prior is not problem.prior:
        target = Target.around_mode(problem.likelihood, prior, start)
    if problem.has_map and not prior.is_hierarchical:
        mode = prior.lam(
            (posterior_mode(likelihood, prior, start) if problem.exact else target.mode).point
        )
    return Modes(ml, ml_se, mode, outcome, target)


def settle(family: Family, problem: Problem) -> tuple[Family, Problem, Modes]:
    """The modes, with a Z that is exact at them and where the sampler is likely to go."""
    while True:
        modes = find_modes(problem)
        if not family.approximates_z:
            return family, problem, modes
        target = modes.target
        positions = np.array(
            [np.concatenate(target.origin()), *map(target.plausible_position, range(30))]
        )
        lams = np.vstack([modes.ml, target.prior.lam(target.unpack(positions)[0])])
        if (finer := family.refined(problem, lams[np.isfinite(lams).all(axis=1)])) is None:
            return family, problem, modes
        family, problem = finer


def fit(prepared: Prepared) -> Fit:
    family, problem = prepared.family, prepared.problem
    sampler, posterior = family.spec.sampler, None
    while True:
        family, problem, modes = settle(family, problem)
        if not problem.has_posterior or sampler.method == "none":
            break
        posterior = sample(modes.target, sampler)
        if (finer := family.refined(problem, posterior.lam.reshape(-1, len(modes.ml)))) is None:
            break
        family, problem = finer
    if posterior is None and np.isnan([modes.ml, modes.map]).all():
        raise InputError(
            "Without a posterior there is no estimate: ML does not exist, and a prior with a "
            "learned scale has no MAP. Sample, or set `prior: {family: normal}`."
        )
    labels = [parameter.label for parameter in family.parameters]
    hashes = dict(
        zip(family.rows, threaded(column_hash, (c for _, c in family.rows.items())), strict=True)
    )
    outcome = modes.outcome
    record = Record(
        ml=MaximumLikelihood(
            exists=True, log_likelihood=outcome.value if family.has_likelihood else None
        )
        if isinstance(outcome, Optimum)
        else MaximumLikelihood(exists=False, diverging=[labels[j] for j in outcome.parameters]),
        diagnostics=posterior.diagnostics if posterior else None,
        prior=modes.target.prior.description if problem.has_map else None,
        notices=[
            *prepared.notices,
            *(posterior.notices if posterior else ()),
            *_prior_notices(problem, modes, labels),
        ],
        column_hashes=hashes,
        data_hash=hashlib.sha256(
            repr(sorted(hashes.items()) if len(family.rows) else family.spec).encode()
        ).hexdigest(),
        versions=_versions(),
    )
    return Fit(
        family,
        record,
        storage.to_tree(_groups(labels, modes, posterior, sampler.seed), family, record),
    )


def _prior_notices(problem: Problem, modes: Modes, labels: list[str]) -> list[str]:
    if problem.prior.is_hierarchical and problem.has_map:
        return [
            "The MAP estimate is not defined: with a learned scale, the posterior density has no "
            "highest point"
        ]
    is_pulled = np.abs(modes.map - modes.ml) > 2 * modes.ml_se
    if not is_pulled.any():
        return []
    pulled = listing(np.array(labels)[is_pulled])
    return [f"The prior moves the MAP over 2 standard errors from ML for {pulled}"]


@cache
def _versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}


def _groups(
    labels: list[str], modes: Modes, posterior: Posterior | None, seed: int
) -> dict[str, xr.Dataset]:
    checks = posterior.convergence if posterior else np.full((3, len(labels)), np.nan)
    columns = {"ml": modes.ml, "ml_se": modes.ml_se, "map": modes.map}
    columns |= dict(zip(("r_hat", "ess_bulk", "ess_tail"), checks, strict=True))
    groups = {
        "estimates": xr.Dataset(
            {k: ("parameter", v) for k, v in columns.items()}, {"parameter": labels}
        )
    }
    if posterior is None:
        return groups
    prior, shared = modes.target.prior, posterior.shared_scales

    def draws(
        arrays: dict[str, Array], last: str = "", names: list[str] | None = None
    ) -> xr.Dataset:
        chains, length = next(iter(arrays.values())).shape[:2]
        coords = {
            "chain": np.arange(chains),
            "draw": np.arange(length),
            **({last: names} if last else {}),
        }
        return xr.Dataset(
            {name: (tuple(coords), values) for name, values in arrays.items()}, coords
        )

    before = prior_draws(modes.target.likelihood, prior, _PRIOR_DRAWS, np.random.default_rng(seed))
    groups["posterior"] = draws({"lam": posterior.lam}, "parameter", labels)
    groups["posterior"].attrs["sampling_time"] = posterior.seconds
    groups["prior"] = draws({"lam": prior.lam(before)[None]}, "parameter", labels)
    # Power-scaling a hierarchical prior means scaling its top level.
    groups["log_prior"] = draws(
        {
            "lam": prior.log_density(posterior.u)
            if shared is None
            else prior.log_hyper_density(shared)
        }
    )
    if shared is not None:
        groups["posterior"].update(draws({"tau": shared}, "feature_group", list(prior.group_names)))
    if posterior.statistics:
        groups["sample_stats"] = draws(posterior.statistics)
    return groups
