"""Values that were rounded: each stands for its bin."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from bayes_maxent import limits
from bayes_maxent.arrays import Array
from bayes_maxent.data.observations import representative
from bayes_maxent.data.study import COUNT, masses
from bayes_maxent.errors import InputError, listing
from bayes_maxent.families.density.supports.base import Support
from bayes_maxent.families.density.supports.grid import Grid
from bayes_maxent.likelihoods.inexact import Binned
from bayes_maxent.spec import MaxentSpec
from bayes_maxent.terms.spread import Spread

type Steps = dict[str, float]

_SPREAD_OUT = 20_000
_BUSIEST = 100  # bins, which get more nodes than the rest
_RIPPLE = 0.03  # how far a flexible log density departs from a parabola within one bin


def steps_of(spec: MaxentSpec, support: Support) -> Steps:
    continuous = [name for name in support.kinds if support.is_density(name)]
    stated = spec.resolution or {}
    steps = stated if isinstance(stated, dict) else dict.fromkeys(continuous or ["any"], stated)
    if set(steps) - set(continuous):
        raise InputError(
            "`resolution` is for variables whose support is an interval"
            + f": {listing(continuous)}" * bool(continuous)
            + "."
        )
    return {name: step for name, step in steps.items() if step}


def _ends(support: Support, name: str, values: Array, step: float) -> Array:
    return np.clip([values - step / 2, values + step / 2], *support.ends(name))


def spread_out(support: Support, rows: pd.DataFrame, steps: Steps) -> pd.DataFrame:
    """Individuals at random places in their bins: enough to place knots and scale features by."""
    rows = representative(rows.sort_values(list(steps), kind="stable"), _SPREAD_OUT)
    rows, rng = pd.concat([rows] * (_SPREAD_OUT // len(rows))), np.random.default_rng(0)
    places = {n: rng.uniform(*_ends(support, n, rows[n].to_numpy(), s)) for n, s in steps.items()}
    return rows.assign(**places)


def rounded(states: pd.DataFrame, rows: pd.DataFrame, steps: Steps) -> pd.DataFrame:
    """As the `rows` were."""
    origins = {name: rows[name].iloc[0] if len(rows) else 0 for name in steps}
    counts = {name: np.round((states[name] - origins[name]) / steps[name]) for name in steps}
    return states.assign(**{n: (origins[n] + counts[n] * steps[n]).round(12) for n in steps})


@dataclass(frozen=True)
class Bins:
    """The distinct rows, each with a run of quadrature nodes that averages over its bin."""

    of_row: Array
    starts: Array
    features: Array
    log_weights: Array
    ripples: Array  # the root of the penalty on λ

    @classmethod
    def of(cls, grid: Support, rows: pd.DataFrame, steps: Steps) -> Self:
        assert isinstance(grid, Grid)
        names = [name for name in grid.kinds if name in rows]
        of_row = rows.groupby(names).ngroup().to_numpy()
        nodes = rows[names].iloc[np.unique(of_row, return_index=True)[1]]
        bins, logs = np.arange(len(nodes)), np.zeros(len(nodes))
        for name, step in steps.items():
            busiest = rows.groupby(name)[COUNT].sum().nlargest(_BUSIEST).index
            rules = {
                value: _rule(grid, name, value, step, (8 // len(steps)) if value in busiest else 2)
                for value in nodes[name].unique()
            }
            points, weights = zip(*map(rules.get, nodes[name]), strict=True)
            sizes = list(map(len, points))
            limits.require(
                sum(sizes), limits.STATES, "nodes in the bins", "Leave out `resolution`."
            )
            nodes = nodes.iloc[np.arange(len(nodes)).repeat(sizes)]
            nodes = nodes.assign(**{name: np.concatenate(points)})
            bins, logs = bins.repeat(sizes), logs.repeat(sizes) + np.log(np.concatenate(weights))
        starts = np.searchsorted(bins, np.arange(bins[-1] + 2))
        features = grid.design.finite_matrix(nodes, "support")
        is_flexible = [bool(term.usage.learning) for term in grid.design.term_of.values()]
        ripples = _ripples(nodes[list(steps)].to_numpy(), features * is_flexible, logs, starts)
        return cls(of_row, starts, features, logs + grid.log_base(nodes), ripples)

    def likelihood(
        self, grid: Support, rows: pd.DataFrame, centre: Array, transform: Array
    ) -> Binned:
        counts = np.bincount(self.of_row, masses(rows))
        points = grid.points(centre, transform, counts.sum(keepdims=True), centre[None])
        features = np.ascontiguousarray((self.features - centre) @ transform)
        root = self.ripples @ transform
        return Binned(points, counts, self.starts, features, self.log_weights, root.T @ root)

    def log_means(self, centre: Array, lams: Array) -> Array:
        """Of q · exp(λ · (f − centre)) over each bin, as (bins, rows of `lams`)."""
        energies = (self.features - centre) @ lams.T + self.log_weights[:, None]
        return np.logaddexp.reduceat(energies, self.starts[:-1])


def _ripples(places: Array, features: Array, log_weights: Array, starts: Array) -> Array:
    """Counts cannot tell a smooth density from a comb with one tooth a bin. This rules that out."""
    residuals = [np.zeros((1, features.shape[1]))]
    for b in np.flatnonzero(np.diff(starts) > 2 ** places.shape[1]):
        own = slice(starts[b], starts[b + 1])
        roots, x = np.exp(log_weights[own, None] / 2), places[own] - places[own].mean(axis=0)
        x = np.column_stack([np.ones(len(x)), x / np.abs(x).max(axis=0)])
        parabolas = roots * (x[:, :, None] * x[:, None]).reshape(len(x), -1)
        values = roots * (features[own] - features[own].mean(axis=0))
        residuals.append(values - parabolas @ np.linalg.lstsq(parabolas, values)[0])
    return np.linalg.qr(np.vstack(residuals), "r") / _RIPPLE


def _rule(grid: Grid, name: str, value: float, step: float, order: int) -> tuple[Array, Array]:
    edges = np.array(grid.edges[name])
    low, high = np.clip([value - step / 2, value + step / 2], edges[0], edges[-1])
    inner = edges[(edges > low + 1e-9 * abs(low)) & (edges < high - 1e-9 * abs(high))]
    points, weights = grid.warp(name).rule(np.concatenate([[low], inner, [high]]), order)
    return points, weights / step


def refuse_ties(support: Support, rows: pd.DataFrame) -> None:
    """If the values look rounded, and that moves the estimate by more than a standard error."""
    for name in filter(support.is_density, support.design.inputs):
        if rows[name].head(5000).is_unique and (rows[COUNT] == 1).all():
            continue
        counts = rows.groupby(name)[COUNT].sum()
        tied = counts[counts > 1]
        if len(tied) < 2 or tied.sum() < counts.sum() / 2:
            continue
        step = float(np.median(np.diff(tied.index)))
        step = min(step, float(np.quantile(np.diff(counts.index), 0.75)))
        some = representative(rows, _SPREAD_OUT)
        low, high = _ends(support, name, some[name].to_numpy(), step)
        moved = [some.assign(**{name: low + (high - low) * k / 8}) for k in (1, 3, 5, 7)]
        features = support.design.matrix(pd.concat(moved))
        if not np.isfinite(features).all():
            continue
        spread = Spread.of(features, np.ones(len(features)))
        gap = (support.design.matrix(some).mean(axis=0) - spread.centre) / (spread.sd + 1e-300)
        z = np.linalg.lstsq((spread.root / (spread.sd + 1e-300)).T, np.nan_to_num(gap), 1e-9)[0]
        if counts.sum() * z @ z > 1:
            raise InputError(
                f"{name!r} has only {len(counts):,} distinct values in {counts.sum():,.0f}, and a "
                "density would follow the ties. If they were rounded, add "
                f"`resolution: {step:.6g}` with the true step; if they are exact, "
                "`resolution: 0`; and if no others are possible, make the support `integers` or "
                "`values`."
            )
