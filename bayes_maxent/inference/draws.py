"""Draws from any sampler, and the verdict on them."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr

from bayes_maxent.arrays import Array
from bayes_maxent.errors import InputError
from bayes_maxent.inference.convergence import convergence
from bayes_maxent.inference.verdict import Diagnostics
from bayes_maxent.priors.prior import Prior

SAMPLE = ("chain", "draw")
COMPONENTS, EFFECTS = "variance_components", "group_effects"
# What samplers call the flag for a tree that was cut short; ArviZ's name comes first.
_SATURATED = ("reached_max_treedepth", "maxdepth_reached")


_KEPT_EFFECTS, _FEWEST_KEPT = 25_000_000, 400
_CHECKED_EFFECTS = 100


def kept_draws(shape: tuple[int, ...], effects: int) -> Array:
    """Those of each chain at which the group effects are kept: all, unless they are very many."""
    chains, draws = shape[:2]
    kept = min(draws, max(_KEPT_EFFECTS // effects, _FEWEST_KEPT) // chains)
    return np.linspace(0, draws - 1, kept).astype(int)


def checked_effects(count: int) -> Array:
    """Those that the verdict covers. Among thousands, some R-hat would fail by chance."""
    return np.linspace(0, count - 1, min(count, _CHECKED_EFFECTS)).astype(int)


class GroupDraws(NamedTuple):
    components: Array
    effects: Array  # at the kept draws
    checked: Array  # at all draws

    @classmethod
    def of(cls, components: Array, effects: Array) -> Self:
        kept = effects[:, kept_draws(effects.shape, effects.shape[-1])].astype(np.float32)
        return cls(components, kept, effects[..., checked_effects(effects.shape[-1])])


@dataclass(frozen=True)
class Draws:
    """Arrays of (chains, draws, ...)."""

    lam: Array
    others: xr.Dataset = field(default_factory=xr.Dataset)  # hyperparameters
    log_prior: Array | None = None
    statistics: dict[str, Array] = field(default_factory=dict)
    probes: Array | None = None  # the θ of a few, at which to check the likelihood's precision
    groups: GroupDraws | None = None
    seconds: float = 0.0

    @classmethod
    def of(cls, prior: Prior, u: Array, tau: Array, **more: Any) -> Self:
        lam = prior.lam(u.reshape(-1, prior.size)).reshape(*u.shape[:2], -1)
        others = xr.Dataset()
        if prior.hierarchical:
            names = {"feature_group": list(prior.tau_names)}
            others = xr.Dataset({"tau": ((*SAMPLE, *names), tau)}, names)
        return cls(lam, others, prior.top_level_log_density(u, tau), **more)

    def whole(self) -> Array:
        """λ, followed by any variance components and effects, at the draws that have those."""
        if self.groups is None:
            return self.lam
        kept = kept_draws(self.lam.shape, self.groups.effects.shape[-1])
        return np.concatenate(
            [self.lam[:, kept], self.groups.components[:, kept], self.groups.effects], -1
        )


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
    if facts["method"] in ("importance", "bootstrap"):  # their draws are not chains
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
