"""How far reweighted means would move in another sample: the Bayesian bootstrap, to first order.

Calibration takes out what the features explain, so a row moves a mean by its weight times its
residual. Each cluster's move is divided by 1 − leverage, as in the jackknife and HC3.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_maxent.arrays import Array, slices, threaded
from bayes_maxent.data.study import COUNT, STRATUM, clusters_of
from bayes_maxent.inference.newton import factorize

_RESAMPLED = 1000  # the clusters that matter most; the sum of the others is normal
_MOST_LEVERAGE = 0.9
REPLICATE_STEP = 0.5  # of a standard error, so that few replicate weights reach 0


def _parts(matrix: Array) -> list[slice]:
    return slices(len(matrix), matrix.shape[1], 500_000)


@dataclass(frozen=True)
class Influence:
    rows: pd.DataFrame
    features: Array  # measured from the targets
    shares: Array  # of the reweighted rows; 0 for treated ones
    is_free: Array  # whether a row's weight can follow the targets, which a capped one cannot
    treated: Array  # the shares of the rows whose means are the targets, if any
    n: int | None  # behind targets that were estimated elsewhere
    ridge: Array | float = 0.0  # θ · the covariance of targets that have errors

    def _times(self, matrix: Array) -> Array:
        return self.features @ matrix.astype(self.features.dtype)

    @cached_property
    def _free(self) -> Array:
        return self.shares * self.is_free

    @cached_property
    def _centre(self) -> Array:
        return self._sums(self._free[:, None])[:, 0] / self._free.sum()

    def _sums(self, values: Array) -> Array:
        parts = _parts(self.features)
        return sum(threaded(lambda p: self.features[p].T @ values[p], parts), np.zeros(1))

    @cached_property
    def _whitener(self) -> Array:
        """Its product with its transpose is the inverse of the free rows' covariance."""

        def of(part: slice) -> Array:
            root = (self.features[part] - self._centre) * np.sqrt(self._free[part, None])
            return root.T @ root

        parts = _parts(self.features)
        return np.linalg.inv(factorize(sum(threaded(of, parts), np.zeros(1)) + self.ridge)[0])

    @cached_property
    def _clusters(self) -> tuple[Array, Array, Array]:
        """Each row's; and for each of them, how many it stands for, and its stratum."""
        numbers, copies = clusters_of(self.rows)
        strata = np.zeros(len(copies), int)
        if STRATUM in self.rows:
            strata[numbers] = pd.factorize(self.rows[STRATUM])[0]
        return numbers, copies, strata

    def _totals(self, weights: Array, values: Array) -> Array:
        """Of each cluster."""
        numbers = self._clusters[0]
        places = numbers, np.arange(len(numbers))
        return sparse.csr_array((weights.astype(values.dtype), places)) @ values

    @cached_property
    def _weights(self) -> tuple[Array, Array]:
        """The shares of the reweighted and of the treated rows, corrected for leverage."""
        numbers, copies, strata = self._clusters
        totals = np.bincount(numbers, self._free)
        means = self._totals(self._free / (totals[numbers] + 1e-300), self.features)

        def distances(part: slice) -> Array:
            return (((means[part] - self._centre) @ self._whitener) ** 2).sum(axis=1)

        squares = np.concatenate(list(threaded(distances, _parts(means))))
        leverages = totals * (1 / totals.sum() + squares), np.bincount(numbers, self.treated)
        sizes = np.bincount(strata, copies)[strata]
        # A cluster that is alone in its stratum is measured from 0, which errs on the wide side.
        centring = np.sqrt(sizes / np.maximum(sizes - 1, 1)) * (1 - 1 / copies.sum())
        own, treated = (
            (centring / (1 - (h / copies).clip(0, _MOST_LEVERAGE)))[numbers] for h in leverages
        )
        return self.shares * own, self.treated * treated

    def _centred(self, values: Array, per_copy: bool = False) -> Array:
        """Within each stratum, in place. The values are clusters' totals, or those of one copy."""
        _, copies, strata = self._clusters
        sizes = np.bincount(strata, copies)[strata]
        outward, inward = (np.ones(len(copies)), copies) if per_copy else (copies, 1)
        places = strata, np.arange(len(strata))
        means = sparse.csr_array(((inward * (sizes > 1) / sizes).astype(values.dtype), places))
        means = means @ values
        for part in _parts(values):
            values[part] -= outward[part, None] * means[strata[part]]
        return values

    @cached_property
    def design_df(self) -> float:
        _, copies, strata = self._clusters
        return copies.sum() - strata.max() - 1

    def counts(self, is_counted: Array) -> Array:
        """How many independent rows or clusters each column marks."""
        present = self._totals(np.ones(len(is_counted)), 1.0 * is_counted) > 0
        return self._clusters[1] @ present

    @cached_property
    def df(self) -> float:
        """Satterthwaite's: a few heavy clusters tell little about the variance.

        It is doubled, as the correction for leverage has already widened those clusters' moves.
        """
        numbers, copies, _ = self._clusters
        squares = np.bincount(numbers, np.add(*self._weights)) ** 2 / copies
        effective = squares.sum() ** 2 / (squares**2 / copies).sum()
        return max(3.0, self.design_df * min(1, 2 * effective / copies.sum()))

    def _resampled(self, scores: Array, draws: int, rng: np.random.Generator) -> Array:
        """Sums of the clusters' scores under random weights, as (columns, draws)."""
        scores, copies = self._centred(scores), self._clusters[1]
        squares = np.einsum("ij,ij->j", scores, scores) + 1e-30
        sizes = np.einsum("ij,ij,j->i", scores, scores, 1 / squares) / copies
        top = np.argsort(-sizes, kind="stable")[:_RESAMPLED]
        weights = rng.gamma(copies[top, None], size=(len(top), draws)) / copies[top, None] - 1
        moves = scores[top].T @ weights
        if len(top) < len(copies):
            scores[top] = 0
            parts = _parts(scores)
            rest = sum(threaded(lambda p: scores[p].T @ (scores[p] / copies[p, None]), parts))
            scale = np.sqrt(squares)[:, None]
            values, axes = np.linalg.eigh(rest / scale / scale.T)
            moves += scale * axes * np.sqrt(values.clip(0)) @ rng.normal(size=moves.shape)
        return moves * np.sqrt(self.df / rng.chisquare(self.df, draws))

    def _target_errors(self, draws: int, rng: np.random.Generator) -> Array:
        """Along the whitener's axes."""
        return rng.normal(size=(len(self._centre), draws)) / np.sqrt(self.n or np.inf)

    def of_means(
        self, values: Array, treated: Array, draws: int, rng: np.random.Generator
    ) -> Array:
        """The moves of the reweighted means of `values`, then of the treated rows' means of those.

        Both must have a mean of 0.
        """
        weighted = self._free[:, None] * values
        along = self._whitener.T @ (self._sums(weighted) - np.outer(self._centre, weighted.sum(0)))
        slopes = self._whitener @ along
        explained = self._times(slopes)
        level = weighted.sum(axis=0) / self._free.sum() - self._centre @ slopes
        own, theirs = self._weights
        scores = self._totals(own, values - explained - level) + self._totals(theirs, explained)
        moves = self._resampled(np.hstack([scores, self._totals(theirs, treated)]), draws, rng)
        moves[: len(slopes.T)] += along.T @ self._target_errors(draws, rng)
        return moves

    def of_coefficients(self, draws: int, rng: np.random.Generator) -> Array:
        """As (draws, features)."""
        own, theirs = self._weights
        gaps = self._resampled(self._totals(theirs - own, self.features), draws, rng)
        return (self._whitener @ (self._whitener.T @ gaps + self._target_errors(draws, rng))).T

    def replicates(self, count: int, rng: np.random.Generator) -> Array:
        """Every row's share, as (rows, replicates): positive, and true to the targets."""
        numbers, copies, _ = self._clusters
        signs = rng.choice([-1.0, 1.0], (len(copies), count)) / np.sqrt(copies[:, None])
        signs = self._centred(signs, per_copy=True)[numbers]
        own, theirs = (weights[:, None] * signs for weights in self._weights)
        theirs -= np.outer(self.treated, theirs.sum(axis=0))
        gaps = self._whitener.T @ self._sums(theirs) + self._target_errors(count, rng)
        own, shares = REPLICATE_STEP * own, self.shares[:, None]
        for _ in range(100):
            own -= np.outer(self._free, own.sum(axis=0) / self._free.sum())
            slopes = self._whitener @ (REPLICATE_STEP * gaps - self._whitener.T @ self._sums(own))
            own += self._free[:, None] * (self._times(slopes) - self._centre @ slopes)
            if (own >= -shares).all():
                break
            own = np.maximum(own, -0.95 * shares)
        return shares + own + np.maximum(self.treated[:, None] + REPLICATE_STEP * theirs, 0)


def effective_size(rows: pd.DataFrame, shares: Array) -> float:
    """Kish's."""
    return float(shares.sum() ** 2 / (shares**2 / rows[COUNT].to_numpy()).sum())
