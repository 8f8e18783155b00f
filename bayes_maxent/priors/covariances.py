"""The prior of group effects: normal, with SDs and correlations that are learned."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayes_maxent.arrays import Array

SD_SCALE, SD_DF = 2.5, 3.0
LKJ_SHAPE = 2.0


@dataclass(frozen=True)
class Covariances:
    """A level's scaled effects are Λv for a standard normal v, with one Λ for each grouping.

    Those make up one lower triangular matrix, the factor, which is `mixing` times the one that the
    prior is on. The free values of that are the entries. Each has a variance component: an SD on
    the diagonal, and a correlation below it.
    """

    levels: tuple[int, ...]  # of each grouping
    sizes: tuple[int, ...]  # how many effects each of its levels has
    # For each effect of a level, grouping after grouping:
    parts: Array  # those with one number are correlated
    to_user: Array  # from scaled effects, as a lower triangular matrix
    mixing: Array  # gives log-odds against one reference the correlation that this brings
    scales: Array  # of the half-Student-t on its scaled SD
    dfs: Array

    @cached_property
    def places(self) -> tuple[Array, Array]:
        """The row and column of each entry. A part's SDs come before its correlations."""
        rows, columns = np.nonzero(np.tril(self.parts[:, None] == self.parts))
        order = np.lexsort((rows != columns, self.parts[rows]))
        return rows[order], columns[order]

    @cached_property
    def is_sd(self) -> Array:
        return self.places[0] == self.places[1]

    @cached_property
    def leaders(self) -> Array:
        """For each entry, the one on the diagonal of its row."""
        rows = self.places[0]
        return (self.is_sd & (rows[:, None] == rows)).argmax(axis=1)

    @property
    def count(self) -> int:
        """Of all levels' effects."""
        return int(np.dot(self.levels, self.sizes))

    @cached_property
    def columns(self) -> list[slice]:
        """Each grouping's share of the factor."""
        return _consecutive(self.sizes)

    @cached_property
    def spans(self) -> list[slice]:
        """Each grouping's share of all effects, where they lie level after level."""
        return _consecutive(np.multiply(self.levels, self.sizes))

    def index(self, levels: Array) -> Array:
        """From a level of each grouping, as (rows, groupings), to the places of their effects."""
        shares = zip(self.spans, self.sizes, levels.T, strict=True)
        return np.hstack(
            [s.start + size * own[:, None] + np.arange(size) for s, size, own in shares]
        )

    def lower(self, entries: Array) -> Array:
        """The entries in their places; over the last axis."""
        lower = np.zeros((*entries.shape[:-1], *self.to_user.shape))
        lower[..., *self.places] = entries
        return lower

    def factor(self, entries: Array) -> Array:
        return self.mixing @ self.lower(entries)

    def effects(self, factor: Array, v: Array) -> Array:
        """Λv for every level. Any leading axes of the two go together."""
        pieces = [
            _times(v[..., span].reshape(*v.shape[:-1], levels, -1), factor[..., own, own])
            for span, own, levels in zip(self.spans, self.columns, self.levels, strict=True)
        ]
        return np.concatenate([piece.reshape(*v.shape[:-1], -1) for piece in pieces], axis=-1)

    def components(self, entries: Array) -> Array:
        """The SDs and correlations in the user's units; over the last axis."""
        factor, (rows, columns) = self.to_user @ self.factor(entries), self.places
        sds, covariances = np.linalg.norm(factor, axis=-1), (factor @ factor.mT)[..., rows, columns]
        with np.errstate(invalid="ignore"):
            correlations = covariances / (sds[..., rows] * sds[..., columns])
        return np.where(self.is_sd, sds[..., rows], correlations.clip(-1, 1))

    def root(self, components: Array) -> Array:
        """A matrix R with RRᵀ their covariance. It may be singular, as ML's often is."""
        lower = self.lower(np.where(self.is_sd, 0.5, np.nan_to_num(components)))
        values, vectors = np.linalg.eigh(lower + lower.mT)
        root = vectors * np.sqrt(values.clip(0))[..., None, :] @ vectors.mT
        return components[..., self.is_sd, None] * root

    @cached_property
    def powers(self) -> Array:
        """Under the LKJ prior each row of Λ, over its last entry, is a Student-t with this."""
        return np.bincount(self.parts)[self.parts] + 2 * LKJ_SHAPE - 1

    def log_prior(self, entries: Array) -> Array:
        """Of the scaled SDs and correlations, up to a constant; over the last axis."""
        squares = (self.lower(entries) ** 2).sum(axis=-1)
        of_sds = -(self.dfs + 1) / 2 * np.log(self.dfs * self.scales**2 + squares)
        of_correlations = (LKJ_SHAPE - 1) * np.log(entries[..., self.is_sd] ** 2 / squares)
        return (of_sds + of_correlations).sum(axis=-1)

    def log_density(self, entries: Array) -> tuple[float, Array]:
        """Of the correlations and the SDs' logs, whose mode is never on a boundary; its slope."""
        factor, shape = self.lower(entries), LKJ_SHAPE - 1
        squares = (factor**2).sum(axis=1)
        pulls = (1 - 2 * shape) / squares - (self.dfs + 1) / (self.dfs * self.scales**2 + squares)
        slope = pulls[:, None] * factor + np.diag(2 * shape / np.diag(factor))
        return self.log_prior(entries) + np.log(squares).sum() / 2, slope[self.places]

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        """Entries."""
        shape, rows = (size, len(self.parts)), self.places[0]
        earlier = np.bincount(rows) - 1
        ratios = rng.normal(size=(size, len(rows)))
        ratios /= np.sqrt(rng.chisquare(self.powers - earlier, shape))[:, rows]
        sds = self.scales * rng.standard_t(self.dfs, shape)
        ratios[:, self.is_sd] = 1
        return sds[:, rows] * ratios / np.linalg.norm(self.lower(ratios), axis=-1)[:, rows]


def _times(v: Array, factor: Array) -> Array:
    return v * factor if factor.shape[-1] == 1 else v @ factor.mT  # tiny products are slow


def _consecutive(lengths: Any) -> list[slice]:
    ends = np.cumsum(lengths, dtype=int).tolist()
    return [slice(end - int(length), end) for end, length in zip(ends, lengths, strict=True)]
