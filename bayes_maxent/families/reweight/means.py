"""Means and quantiles of the reweighted sample, and of any treated rows beside it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array, slices, threaded
from bayes_maxent.families.distributions import Measure
from bayes_maxent.families.estimates import POINTS, Estimates
from bayes_maxent.families.reweight.influence import Influence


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
            moves = self.influence().of_means(own, theirs, draws, np.random.default_rng(self.seed))
            found[..., POINTS:] += moves.reshape(2, -1, draws)
        # A first-order move can leave the range that a mean has.
        ends = np.fmin.reduce(values)[:, None], np.fmax.reduce(values)[:, None]
        return found.clip(*ends)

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
                found.append(column[own][places.clip(0, len(own) - 1)])
        return np.stack(found, axis=1)
