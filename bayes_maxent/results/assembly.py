"""From estimates and draws to the record and the groups that a fit holds."""

import hashlib
import platform
from functools import cache
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from bayes_maxent.arrays import Array, threaded
from bayes_maxent.data.observations import column_hash
from bayes_maxent.errors import listing
from bayes_maxent.families.base import Family
from bayes_maxent.inference.draws import COMPONENTS, EFFECTS, SAMPLE, kept_draws
from bayes_maxent.inference.estimation import Modes
from bayes_maxent.inference.existence import Divergence
from bayes_maxent.inference.problem import Problem
from bayes_maxent.inference.sampling import Posterior
from bayes_maxent.likelihoods.inexact import Measured
from bayes_maxent.results.record import (
    CLASSIC_MAP,
    CONDITIONAL_MAP,
    OWN_PRIOR,
    MaximumLikelihood,
    Record,
)

_LIBRARIES = (
    *("bayes-maxent", "pymc", "pytensor", "nutpie", "arviz"),
    *("numba", "numpy", "scipy", "pandas", "formulaic"),
)


UNADJUSTED, ROBUST = "unadjusted_posterior", "robust_posterior"


def record_of(
    family: Family,
    problem: Problem,
    modes: Modes,
    posterior: Posterior | None,
    notices: list[str],
    has_own_prior: bool,
) -> Record:
    labels = np.array([parameter.label for parameter in family.listed])
    if isinstance(modes.outcome, Divergence):
        ml = MaximumLikelihood(exists=False, diverging=list(labels[list(modes.outcome.parameters)]))
    else:
        value = modes.outcome.value if problem.is_likelihood else None
        ml = MaximumLikelihood(
            exists=True,
            log_likelihood=value,
            integrated_by=modes.groups and modes.groups.integrated_by,
        )
    prior = OWN_PRIOR if has_own_prior else modes.prior.description
    if isinstance(problem.likelihood, Measured) and problem.likelihood.with_volume:
        prior += "; times √det Cov f"
    prior += f"; {family.groups.prior(family.spec)[1]}" * bool(family.groups)
    return Record(
        ml=ml,
        diagnostics=posterior.diagnostics if posterior else None,
        prior=prior if problem.has_prior else None,
        notices=[
            *notices,
            *(posterior.notices if posterior else ()),
            *_notices(modes, labels[: len(modes.ml)]),
            *_group_notices(modes, family),
        ],
        **provenance(family),
    )


def provenance(family: Family) -> dict[str, Any]:
    columns = (column for _, column in family.rows.items())
    hashes = dict(zip(family.rows, threaded(column_hash, columns), strict=True))
    identity = sorted(hashes.items()) if len(family.rows) else family.spec
    digest = hashlib.sha256(repr(identity).encode()).hexdigest()
    return {"column_hashes": hashes, "data_hash": digest, "versions": _versions()}


def _notices(modes: Modes, labels: Array) -> list[str]:
    notices = []
    if not isinstance(modes.outcome, Divergence) and np.isnan(modes.ml).any():
        notices.append(
            f"ML is not unique for {listing(labels[np.isnan(modes.ml)])}: they are collinear, and "
            "only the prior tells them apart"
        )
    if modes.curves:
        sizes = listing(f"{1 + size:.1f} for {name}" for name, size in modes.curves.items())
        notices.append(
            "ML is penalized, at the smoothness that restricted ML gives. Its effective degrees of "
            f"freedom, which are 1 for a straight line, are {sizes}"
        )
    if modes.entropy_weight and np.isfinite(modes.map).all():
        how = ", its marginal estimate" * bool(modes.prior.hierarchical)
        notices.append(f"{CLASSIC_MAP} at θ = {modes.entropy_weight:.3g}{how}")
    elif modes.prior.hierarchical and np.isfinite(modes.map).all():
        notices.append(CONDITIONAL_MAP)
    elif (is_pulled := np.abs(modes.map - modes.ml) > 2 * modes.ml_se).any():
        pulled = listing(labels[is_pulled])
        notices.append(f"The prior moves the MAP over 2 standard errors from ML for {pulled}")
    return notices


def _group_notices(modes: Modes, family: Family) -> list[str]:
    if not modes.groups or isinstance(modes.outcome, Divergence):
        return []
    notices = [f"ML and MAP integrate the group effects out, by {modes.groups.integrated_by}"]
    labels, is_sd = (
        np.array([own.label for own in family.groups.parameters]),
        family.groups.covariances.is_sd,
    )
    if (is_zero := is_sd & (modes.groups.ml == 0)).any():
        notices.append(
            f"ML puts {listing(labels[is_zero])} at zero: the groups differ no more than chance "
            "would make them. The posterior shows how large it may still be"
        )
    if (is_perfect := ~is_sd & np.isfinite(modes.groups.ml) & np.isnan(modes.groups.ml_se)).any():
        notices.append(
            f"ML puts {listing(labels[is_perfect])} at its limit, which says only that the data "
            "hardly determine it. Quote the posterior"
        )
    return notices


@cache
def _versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}


class Solution(NamedTuple):
    """In place of the modes, where λ has no likelihood."""

    ml: Array
    ml_se: Array
    map: Array
    groups: None = None


def groups_of(
    family: Family, modes: Modes | Solution, posterior: Posterior | None, prior_draws: Array | None
) -> dict[str, xr.Dataset]:
    parameters = {"parameter": [parameter.label for parameter in family.parameters]}
    labels, own = [parameter.label for parameter in family.listed], modes.groups
    checks = posterior.convergence if posterior else np.full((3, len(labels)), np.nan)
    columns = {
        name: np.append(getattr(modes, name), getattr(own, name, []))
        for name in ("ml", "ml_se", "map")
    }
    columns |= dict(zip(("r_hat", "ess_bulk", "ess_tail"), checks, strict=True))
    estimates = {name: ("parameter", values) for name, values in columns.items()}
    groups = {"estimates": xr.Dataset(estimates, {"parameter": labels})}
    if own:
        points = {"ml": ("effect", own.ml_effects), "map": ("effect", own.map_effects)}
        groups[EFFECTS] = xr.Dataset(points, {"effect": family.groups.labels})
    if posterior is None:
        return groups

    def by_draw(arrays: dict[str, Array], **last: list[str]) -> xr.Dataset:
        sizes = next(iter(arrays.values())).shape
        coords = dict(zip(SAMPLE, map(np.arange, sizes), strict=False)) | last
        return xr.Dataset({name: (tuple(coords), own) for name, own in arrays.items()}, coords)

    draws = posterior.draws
    drawn = by_draw({"lam": draws.lam}, **parameters)
    drawn = drawn.merge(
        draws.others.drop_vars(SAMPLE, errors="ignore"), join="exact", compat="override"
    )
    components = {"component": labels[len(modes.ml) :]}
    if draws.groups:
        drawn[COMPONENTS] = by_draw({"": draws.groups.components}, **components)[""]
        kept = kept_draws(draws.lam.shape, family.groups.count)
        effects = {"draws": ((*SAMPLE, "effect"), draws.groups.effects)}
        groups[EFFECTS] = (
            groups[EFFECTS].assign(effects).assign_coords(chain=drawn["chain"], draw=kept)
        )
    groups["posterior"] = drawn.assign_attrs(sampling_time=draws.seconds)
    if prior_draws is not None and len(prior_draws):
        lam, rest = np.split(prior_draws[None], [len(modes.ml)], axis=-1)
        groups["prior"] = by_draw({"lam": lam}, **parameters)
        if own:
            groups["prior"][COMPONENTS] = by_draw({"": rest}, **components)[""]
    if draws.log_prior is not None:
        groups["log_prior"] = by_draw({"lam": draws.log_prior})
    if draws.statistics:
        groups["sample_stats"] = by_draw(draws.statistics)
    return groups


def adjusted_groups(drawn: xr.Dataset, lam: Array, is_requested: bool) -> dict[str, xr.Dataset]:
    """The posterior stays the model's own, unless the user has asked otherwise."""
    adjusted = drawn[["lam"]].copy(data={"lam": lam})
    return {"posterior": adjusted, UNADJUSTED: drawn} if is_requested else {ROBUST: adjusted}
