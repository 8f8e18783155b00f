"""The mean prediction over a population of rows, under changes to them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_maxent.arrays import Array, threaded
from bayes_maxent.families.base import Family
from bayes_maxent.families.estimates import POINTS, Estimates
from bayes_maxent.families.groups import FRESH_GROUP, Whose
from bayes_maxent.families.predictors import Predictor
from bayes_maxent.families.regression.choice_sets import SET

type Change = Callable[[pd.DataFrame], pd.DataFrame]
_GROUPS_AT_THE_CENTRE, _GROUPS_AT_A_DRAW = 50_000, 2_000


@dataclass(frozen=True)
class Population:
    rows: pd.DataFrame
    shares: Array  # each row's, in the mean of its cell
    cells: Array  # numbered from 0

    @classmethod
    def whole(cls, rows: pd.DataFrame, weights: Array) -> Self:
        return cls(rows, weights / weights.sum(), np.zeros(len(rows), int))

    @property
    def _units(self) -> Array:
        """Numbers for what must stay together."""
        return pd.factorize(self.rows[SET])[0] if SET in self.rows else np.arange(len(self.rows))

    def sampled(self, size: int) -> Self:
        """About so many rows, shared evenly between the cells."""
        if len(self.rows) <= size:
            return self
        units = self._units
        chances = np.minimum(
            np.bincount(units, self.shares) * size / (self.shares.sum() * np.bincount(units)), 1
        )
        kept = np.diff(np.floor(np.cumsum(chances) + 0.5), prepend=0)[units] > 0
        shares, cells = self.shares[kept] / chances[units][kept], self.cells[kept]
        totals = np.bincount(self.cells, self.shares)
        shares *= totals[cells] / np.bincount(cells, shares)[cells]
        return replace(self, rows=self.rows[kept], shares=shares, cells=cells)

    def in_fresh_groups(self, count: int) -> Self:
        """Copies of the rows, so that their units lie in `count` groups from the prior."""
        units = self._units
        copies = -(-count // (units.max() + 1))
        places, numbers = (
            np.tile(np.arange(len(units)), copies),
            (copies * units + np.arange(copies)[:, None]).ravel(),
        )
        rows = self.rows.iloc[places].assign(**{FRESH_GROUP: numbers}).reset_index(drop=True)
        rows = rows.assign(**{SET: numbers}) if SET in rows else rows
        return replace(
            self, rows=rows, shares=self.shares[places] / copies, cells=self.cells[places]
        )

    def means(
        self, predictor: Predictor, changes: Sequence[Change], whose: Whose, cells: int
    ) -> Array:
        """A row that some change leaves undefined, as below the domain of log, is left out."""
        evaluations = [predictor.evaluate(change(self.rows), whose) for change in changes]

        def of(part: slice | Array) -> tuple[Array, Array]:
            values = np.stack([own.values(part) for own in evaluations], axis=1)
            is_defined = np.isfinite(values[..., 0]).all(axis=(1, 2))
            values[~is_defined] = 0
            places = self.cells[part], np.arange(len(values))
            adding = sparse.csr_array((self.shares[part], places), (cells, len(values)))
            sums = adding @ values.reshape(len(values), -1)
            return sums.reshape(cells, *values.shape[1:]), adding @ ~is_defined

        sums, lost = np.zeros(1), np.zeros(cells)
        for own, missing in threaded(of, evaluations[0].parts):
            sums, lost = sums + own, lost + missing
        with np.errstate(invalid="ignore", divide="ignore"):
            kept = 1 - lost / np.bincount(self.cells, self.shares, cells)
            return (sums / kept[:, None, None, None]).swapaxes(0, 1)


class Averager:
    """Called with changes, it gives (changes, cells, outputs, rows of the stack).

    Beyond `work` predictions, a sample of the rows gives the spread of the draws; all rows still
    give their centre, and the point estimates.
    """

    def __init__(
        self, family: Family, population: Population, estimates: Estimates, whose: Whose, work: int
    ) -> None:
        self.whose, self.cells = whose, int(population.cells.max()) + 1
        sample = population.sampled(max(work // len(estimates.stack), 100 * self.cells))
        if family.groups and whose == "population":
            population = population.in_fresh_groups(_GROUPS_AT_THE_CENTRE)
            sample = sample.in_fresh_groups(_GROUPS_AT_A_DRAW)
        self.population, self.sample = population, sample
        centre = estimates.centre[None]
        draws = estimates.draws if sample is population else np.vstack([estimates.draws, centre])
        self.at_draws = family.predictor(replace(estimates, draws=draws))
        self.at_centre = (
            None if sample is population else family.predictor(replace(estimates, draws=centre))
        )

    def __call__(self, *changes: Change) -> Array:
        means = self.sample.means(self.at_draws, changes, self.whose, self.cells)
        if self.at_centre is None:
            return means
        exact = self.population.means(self.at_centre, changes, self.whose, self.cells)
        draws = means[..., POINTS:-1] + exact[..., -1:] - means[..., -1:]
        return np.concatenate([exact[..., :POINTS], draws], axis=-1)
