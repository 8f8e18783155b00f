"""A fitted distribution at every row of a stack, for its expectations and quantiles."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array, slices, threaded
from bayes_maxent.data.study import bootstrap_masses, masses
from bayes_maxent.families.estimates import POINTS, Estimates
from bayes_maxent.terms.spread import is_two_valued

type Measure = Callable[[pd.DataFrame], Array]  # from states to a value, or a row of them, each
_WORK, _FEWEST_DRAWS = 300_000_000, 200
OVERFLOW = 1e300


def affordable(estimates: Estimates, cells: int) -> Estimates:
    """With as many draws as can be afforded, if each costs so many cells."""
    return estimates.thinned(max(_FEWEST_DRAWS, _WORK // cells))


def bootstrapped(rows: pd.DataFrame, part: slice, length: int) -> Array:
    """For a part of a stack: the rows' masses at ML and MAP, and resampled at each draw."""
    places = np.arange(length)[part]
    weights = np.tile(masses(rows)[:, None], len(places))
    rng, is_draw = np.random.default_rng(part.start), places >= POINTS
    weights[:, is_draw] = bootstrap_masses(rows, int(is_draw.sum()), rng)
    return weights


class Distributions(Protocol):
    """One, or several that `labels` tell apart. `where` marks the states to condition on."""

    @property
    def estimates(self) -> Estimates: ...

    @property
    def labels(self) -> dict[str, list[str]]: ...

    @property
    def note(self) -> str: ...

    def expect(self, h: Measure, where: Measure) -> Array:
        """(columns of h, distributions, rows of the stack)."""

    def quantile(self, h: Measure, shares: Array, where: Measure) -> Array:
        """(shares, distributions, rows of the stack)."""


def everywhere(states: pd.DataFrame) -> Array:
    return np.ones(len(states), bool)


@dataclass(frozen=True)
class Weighted:
    """On a table of states, which may be the nodes of a quadrature."""

    estimates: Estimates
    states: pd.DataFrame
    masses: Callable[[slice], Array]  # for rows of the stack: (states, distributions, those rows)
    labels: dict[str, list[str]] = field(default_factory=dict)
    is_continuous: bool = False
    is_sample: Array | None = None  # for each distribution: whether its masses count observations
    note: str = ""
    outer: Array = field(default_factory=lambda: np.empty(0, int))  # the last toward an open end

    def _over_stack(self, reduce: Callable[[Array], Array], where: Measure) -> Array:
        kept = np.flatnonzero(where(self.states))
        width = len(self.states) * max(map(len, self.labels.values()), default=1)

        def of(part: slice) -> Array:
            masses = self.masses(part)
            return reduce(masses if len(kept) == len(masses) else masses[kept])

        parts = slices(len(self.estimates.stack), width, 3_000_000)
        return np.concatenate(list(threaded(of, parts)), axis=-1)

    def expect(self, h: Measure, where: Measure = everywhere) -> Array:
        values = np.column_stack([h(self.states[where(self.states)])])
        columns = np.vstack([np.ones(len(values)), values.T])
        totals = self._over_stack(lambda masses: np.tensordot(columns, masses, 1), where)
        total, sums = totals[:1], totals[1:]
        if len(self.outer):  # a mean that still grows there is infinite
            is_outer = np.isin(np.flatnonzero(where(self.states)), self.outer)
            sizes = np.abs(values.T)
            parts = np.vstack([sizes, sizes * (is_outer | (sizes > OVERFLOW**0.5))])
            whole, last = np.split(self._over_stack(partial(np.tensordot, parts, axes=1), where), 2)
            sums = np.where(last > 1e-3 * whole, np.copysign(np.inf, sums), sums)
        if self.is_sample is not None:
            # An event never seen would get an interval of no width: add Jeffreys' prior.
            halves, own = np.zeros((2, *sums.shape)), np.s_[:, :, self.is_sample, POINTS:]
            halves[own] = np.random.default_rng(0).gamma(0.5, size=halves[own].shape)
            halves[:, [not is_two_valued(column) for column in values.T]] = 0
            ends = np.array([values.min(axis=0), values.max(axis=0)])[..., None, None]
            total, sums = total + halves.sum(axis=0), sums + (halves * ends).sum(axis=0)
        with np.errstate(invalid="ignore"):
            return sums / total

    def quantile(self, h: Measure, shares: Array, where: Measure = everywhere) -> Array:
        values = h(self.states[where(self.states)])
        order = np.argsort(values, kind="stable")
        points, starts = np.unique(values[order], return_index=True)

        def quantiles(masses: Array) -> Array:
            ends = np.cumsum(masses)
            if self.is_continuous:  # a node stands in the middle of its mass
                return np.interp(shares * ends[-1], ends - masses / 2, points)
            return points[np.searchsorted(ends, shares * ends[-1] * (1 - 1e-12))]

        return self._over_stack(
            lambda masses: np.apply_along_axis(
                quantiles, 0, np.add.reduceat(masses[order], starts)
            ),
            where,
        )


@dataclass(frozen=True)
class Simulated:
    """Where the states are too many to list."""

    estimates: Estimates
    draw: Callable[[Array, np.random.Generator], pd.DataFrame]
    labels: dict[str, list[str]] = field(default_factory=dict)
    note: str = "by simulation, so ML and MAP are approximate"

    def _over_stack(self, statistic: Callable[[pd.DataFrame], Array], where: Measure) -> Array:
        """The gap between two halves shows the simulation's noise, which is taken out."""

        def of(number: int) -> list[Array]:
            states = self.draw(self.estimates.stack[number], np.random.default_rng(number))
            states = states[where(states)]
            return [
                statistic(own) if len(states) > 1 else np.nan * statistic(states)
                for own in (states, states[::2], states[1::2])
            ]

        whole, first, second = np.stack(list(threaded(of, range(len(self.estimates.stack)))), -1)
        if len(self.estimates.draws):
            draws, noise = (
                whole[:, POINTS:],
                ((first - second) ** 2).mean(axis=1, keepdims=True) / 4,
            )
            mean, variance = draws.mean(axis=1, keepdims=True), draws.var(axis=1, keepdims=True)
            draws[:] = mean + (draws - mean) * np.sqrt((1 - noise / (variance + 1e-300)).clip(0.1))
        return whole[:, None]

    def expect(self, h: Measure, where: Measure) -> Array:
        return self._over_stack(lambda states: pd.DataFrame(h(states)).mean().to_numpy(), where)

    def quantile(self, h: Measure, shares: Array, where: Measure) -> Array:
        return self._over_stack(
            lambda states: pd.Series(h(states)).quantile(shares, "lower").to_numpy(), where
        )
