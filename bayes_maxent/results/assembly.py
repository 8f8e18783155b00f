"""From estimates and draws to the record and the groups that a fit holds."""

import hashlib
import platform
from functools import cache
from importlib.metadata import version

import numpy as np
import xarray as xr

from bayes_maxent.arrays import Array, threaded
from bayes_maxent.data.observations import column_hash
from bayes_maxent.errors import listing
from bayes_maxent.families.base import Family
from bayes_maxent.inference.draws import SAMPLE
from bayes_maxent.inference.estimation import Modes
from bayes_maxent.inference.existence import Divergence
from bayes_maxent.inference.problem import Problem
from bayes_maxent.inference.sampling import Posterior
from bayes_maxent.results.record import CONDITIONAL_MAP, MaximumLikelihood, Record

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
    labels = np.array([parameter.label for parameter in family.parameters])
    if isinstance(modes.outcome, Divergence):
        ml = MaximumLikelihood(exists=False, diverging=list(labels[list(modes.outcome.parameters)]))
    else:
        value = modes.outcome.value if problem.is_likelihood else None
        ml = MaximumLikelihood(exists=True, log_likelihood=value)
    columns = (column for _, column in family.rows.items())
    hashes = dict(zip(family.rows, threaded(column_hash, columns), strict=True))
    identity = sorted(hashes.items()) if len(family.rows) else family.spec
    prior = "your own, written in PyMC" if has_own_prior else modes.prior.description
    return Record(
        ml=ml,
        diagnostics=posterior.diagnostics if posterior else None,
        prior=prior if problem.has_prior else None,
        notices=[*notices, *(posterior.notices if posterior else ()), *_notices(modes, labels)],
        column_hashes=hashes,
        data_hash=hashlib.sha256(repr(identity).encode()).hexdigest(),
        versions=_versions(),
    )


def _notices(modes: Modes, labels: Array) -> list[str]:
    notices = []
    if not isinstance(modes.outcome, Divergence) and np.isnan(modes.ml).any():
        notices.append(
            f"ML is not unique for {listing(labels[np.isnan(modes.ml)])}: they are collinear, and "
            "only the prior tells them apart"
        )
    if modes.prior.hierarchical and np.isfinite(modes.map).all():
        notices.append(CONDITIONAL_MAP)
    elif (is_pulled := np.abs(modes.map - modes.ml) > 2 * modes.ml_se).any():
        pulled = listing(labels[is_pulled])
        notices.append(f"The prior moves the MAP over 2 standard errors from ML for {pulled}")
    return notices


@cache
def _versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}


def groups_of(
    family: Family, modes: Modes, posterior: Posterior | None, prior_draws: Array | None
) -> dict[str, xr.Dataset]:
    parameters = {"parameter": [parameter.label for parameter in family.parameters]}
    checks = posterior.convergence if posterior else np.full((3, len(modes.ml)), np.nan)
    columns = {"ml": modes.ml, "ml_se": modes.ml_se, "map": modes.map}
    columns |= dict(zip(("r_hat", "ess_bulk", "ess_tail"), checks, strict=True))
    estimates = xr.Dataset({name: ("parameter", own) for name, own in columns.items()}, parameters)
    if posterior is None:
        return {"estimates": estimates}

    def by_draw(arrays: dict[str, Array], **last: list[str]) -> xr.Dataset:
        sizes = next(iter(arrays.values())).shape
        coords = dict(zip(SAMPLE, map(np.arange, sizes), strict=False)) | last
        return xr.Dataset({name: (tuple(coords), own) for name, own in arrays.items()}, coords)

    draws = posterior.draws
    drawn = by_draw({"lam": draws.lam}, **parameters)
    drawn = drawn.merge(
        draws.others.drop_vars(SAMPLE, errors="ignore"), join="exact", compat="override"
    )
    groups = {"estimates": estimates, "posterior": drawn.assign_attrs(sampling_time=draws.seconds)}
    if prior_draws is not None and len(prior_draws):
        groups["prior"] = by_draw({"lam": prior_draws[None]}, **parameters)
    if draws.log_prior is not None:
        groups["log_prior"] = by_draw({"lam": draws.log_prior})
    if draws.statistics:
        groups["sample_stats"] = by_draw(draws.statistics)
    return groups


def adjusted_groups(drawn: xr.Dataset, lam: Array, is_requested: bool) -> dict[str, xr.Dataset]:
    """The posterior stays the model's own, unless the user has asked otherwise."""
    adjusted = drawn[["lam"]].copy(data={"lam": lam})
    return {"posterior": adjusted, UNADJUSTED: drawn} if is_requested else {ROBUST: adjusted}
