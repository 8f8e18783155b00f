"""Draws from any sampler, and the verdict on them."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import xarray as xr

from bayes_maxent.arrays import Array
from bayes_maxent.errors import InputError
from bayes_maxent.inference.convergence import convergence
from bayes_maxent.inference.verdict import Diagnostics
from bayes_maxent.priors.prior import Prior

SAMPLE = ("chain", "draw")
# What samplers call the flag for a tree that was cut short; ArviZ's name comes first.
_SATURATED = ("reached_max_treedepth", "maxdepth_reached")


@dataclass(frozen=True)
class Draws:
    """Arrays of (chains, draws, ...)."""

    lam: Array
    others: xr.Dataset = field(default_factory=xr.Dataset)  # hyperparameters
    log_prior: Array | None = None
    statistics: dict[str, Array] = field(default_factory=dict)
    u: Array | None = None
    seconds: float = 0.0

    @classmethod
    def of(cls, prior: Prior, u: Array, tau: Array, **more: Any) -> Self:
        lam = prior.lam(u.reshape(-1, prior.size)).reshape(*u.shape[:2], -1)
        others = xr.Dataset()
        if prior.hierarchical:
            names = {"feature_group": list(prior.tau_names)}
            others = xr.Dataset({"tau": ((*SAMPLE, *names), tau)}, names)
        return cls(lam, others, prior.top_level_log_density(u, tau), u=u, **more)


def statistics_of(tree: xr.DataTree) -> dict[str, Array]:
    """The sampler's statistics in an ArviZ tree, under ArviZ's names."""
    group = tree["sample_stats"].data_vars if "sample_stats" in tree.children else {}
    return {
        _SATURATED[0] if name in _SATURATED else str(name): values.to_numpy()
        for name, values in group.items()
        if values.dims == SAMPLE and values.dtype.kind in "biuf"
    }


def total_of(group: Any) -> Array:
    """The sum of a group's values at each draw, such as those of `log_prior`."""
    return sum((values.sum(axis=-1) for values in as_columns(group.to_dataset())[1]), np.zeros(1))


def as_columns(variables: xr.Dataset) -> tuple[list[str], list[Array]]:
    """A label for each scalar in the variables; and each as (chains, draws, scalars)."""
    labels, arrays = [], []
    for name, values in variables.data_vars.items():
        if set(SAMPLE) <= set(values.dims) and values.dtype.kind in "biuf":
            values = values.transpose(*SAMPLE, ...)
            coords = [values[dim].to_numpy() for dim in values.dims[2:]]
            for place in np.ndindex(values.shape[2:]):
                at = ", ".join(str(own[i]) for own, i in zip(coords, place, strict=True))
                labels.append(f"{name}[{at}]" if place else str(name))
            arrays.append(values.to_numpy().reshape(*values.shape[:2], -1).astype(float))
    return labels, arrays


def judge(
    columns: Array, statistics: dict[str, Array], most_ess: float = np.inf, **facts: Any
) -> tuple[Array, Diagnostics]:
    """R-hat, bulk and tail ESS of (chains, draws, quantities), and the verdict on them all."""
    chains, draws, _ = columns.shape
    if draws < 10 or not np.isfinite(columns).all():
        raise InputError("The draws are too few, or some are missing. Was sampling interrupted?")
    found = convergence(columns)
    found[1:] = np.minimum(found[1:], most_ess)
    # A quantity may be constant by its definition, like the diagonal of a correlation matrix.
    is_constant = (columns == columns[0, 0]).all(axis=(0, 1))
    found[:, is_constant & ~is_constant.all()] = np.nan
    if facts["method"] == "importance":  # its draws are not chains
        found[0] = np.nan
    counted = {"divergences": "diverging", "max_depth_reached": _SATURATED[0]}
    facts |= {
        fact: int(statistics[own].sum()) for fact, own in counted.items() if own in statistics
    }
    diagnostics = Diagnostics(
        chains=chains,
        draws=draws,
        max_r_hat=None if np.isnan(found[0]).all() else np.nanmax(found[0]),
        min_ess_bulk=np.nanmin(found[1]),
        min_ess_tail=np.nanmin(found[2]),
        **facts,
    )
    return found, diagnostics
