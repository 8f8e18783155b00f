"""Means and quantiles of the reweighted sample, and of any treated rows beside it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array, slices, threaded
from bayes_maxent.families.distributions import Measure
from bayes_maxent.families.estimates import POINTS, Estimates
from bayes_maxent.families.reweight.influence import Influence, effective_size

FEWEST_UNITS = 3  # rows or clusters behind a mean that gets an interval


@dataclass(frozen=True)
class Reweighted:
    estimates: Estimates
    states: pd.DataFrame
    shares: Array
    treated: Array
    influence: Callable[[], Influence]
    seed: int
    # If λ has a posterior of its own: the shares at rows of it, as (states, those rows).
    shares_at: Callable[[Array], Array] | None = None
    domains: Array | None = None  # (states, the subsets that `labels` name)
    labels: dict[str, list[str]] = field(default_factory=dict)
    note: str = ""

    def means(self, values: Array) -> Array:
        """As (reweighted and treated, columns, rows of the stack). A NaN leaves its row out."""
        is_known, stack = ~np.isnan(values), self.estimates.stack
        known = np.where(is_known, values, 0)
        is_event = ((known == 0) | (known == 1)).all(axis=0)
        with np.errstate(invalid="ignore", divide="ignore"):
            totals = np.array([self.shares, self.treated]) @ is_known
            centres = np.array([self.shares, self.treated]) @ known / totals
            found = np.repeat(centres[..., None], len(stack), axis=2)
            if shares_at := self.shares_at:
                both, parts = np.hstack([known, is_known]).T, slices(len(stack), len(values))
                sums = np.hstack(list(threaded(lambda part: both @ shares_at(stack[part]), parts)))
                found[0] = np.divide(*np.split(sums, 2))
            own, theirs = (
                np.nan_to_num((known - centre) * is_known / total)
                for centre, total in zip(centres, totals, strict=True)
            )
        if draws := len(self.estimates.draws):
            rng = np.random.default_rng(self.seed)
            moves = self.influence().of_means(own, theirs, draws, rng).reshape(2, -1, draws)
            for arm, shares in enumerate((self.shares, self.treated)[: self._arms]):
                moves[arm] *= self._widening(is_known, shares > 0, draws, rng)
                # An event never seen would get an interval of no width: give it Jeffreys'.
                is_constant = np.abs(centres[arm] - 0.5) > 0.5 - 1e-12
                for column in np.flatnonzero(is_event & is_constant):
                    size = effective_size(self.states, shares * is_known[:, column])
                    sign = 1 - 2 * centres[arm, column]
                    moves[arm, column] += sign * rng.beta(0.5, size + 0.5, draws)
            found[..., POINTS:] += moves
        # A first-order move can leave the range that a mean has.
        low = np.where(is_event, 0, np.fmin.reduce(values))
        high = np.where(is_event, 1, np.fmax.reduce(values))
        return found.clip(low[:, None], high[:, None])

    def _widening(
        self, is_known: Array, is_in_arm: Array, draws: int, rng: np.random.Generator
    ) -> Array:
        """A mean over a few of the arm's rows or clusters has Student-t tails of its own."""
        *counts, whole = self.influence().counts(
            np.column_stack([is_known & is_in_arm[:, None], is_in_arm])
        )
        df = np.maximum(np.array(counts)[:, None] - 1, 1)
        tails = np.sqrt((df + 1) / rng.chisquare(df, (len(df), draws)))
        return np.select([df + 1 < FEWEST_UNITS, df + 1 < whole / 2], [np.nan, tails], 1.0)

    def _in_domains(self, h: Measure, where: Measure) -> Array:
        """(states, columns of h, domains), and NaN outside."""
        kept = where(self.states)
        own = np.column_stack([h(self.states[kept])])
        values = np.full((len(kept), own.shape[1], 1), np.nan)
        values[kept, :, 0] = own
        return values if self.domains is None else np.where(self.domains[:, None], values, np.nan)

    @property
    def _arms(self) -> int:
        return 1 + bool(self.treated.any())

    def expect(self, h: Measure, where: Measure) -> Array:
        values = self._in_domains(h, where)
        found = self.means(values.reshape(len(values), -1))[: self._arms]
        found = found.reshape(self._arms, *values.shape[1:], -1).swapaxes(0, 1)
        return found.reshape(values.shape[1], -1, found.shape[-1])

    def quantile(self, h: Measure, shares: Array, where: Measure) -> Array:
        """By Woodruff's method: the share below the estimate moves, and the quantile against it."""
        values, found = self._in_domains(h, where)[:, 0], []
        for arm, weights in enumerate((self.shares, self.treated)[: self._arms]):
            for column in values.T:
                own = np.flatnonzero(~np.isnan(column) & (weights > 0))
                if not len(own):
                    found.append(np.full((len(shares), len(self.estimates.stack)), np.nan))
                    continue
                own = own[np.argsort(column[own], kind="stable")]
                ends = np.cumsum(weights[own]) / weights[own].sum()
                points = column[own][np.searchsorted(ends, shares * (1 - 1e-12))]
                below = np.where(np.isnan(column)[:, None], np.nan, column[:, None] <= points)
                moves = (
                    self.means(below)[arm]
                    - (weights[own] @ below[own] / weights[own].sum())[:, None]
                )
                places = np.searchsorted(ends, shares[:, None] - moves - 1e-12)
                points = column[own][places.clip(0, len(own) - 1)]
                found.append(np.where(np.isnan(moves), np.nan, points))
        return np.stack(found, axis=1)
