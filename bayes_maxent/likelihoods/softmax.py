"""Z sums over the alternatives of each set: logistic regression and discrete choice."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayes_maxent.arrays import Array, slices, threaded
from bayes_maxent.likelihoods.base import MOST_VIOLATIONS, Fused, Likelihood
from bayes_maxent.likelihoods.elementwise import softmax
from bayes_maxent.likelihoods.softmax_kernels import softmax_kernel, softmax_values

BLOCK = 256
_ABSENT = -1e30


def blocked(rows: Array) -> Array:
    """Rows × columns as (blocks, columns, rows in a block), padded with zeros."""
    length = min(BLOCK, len(rows))
    whole, rest = divmod(len(rows), length)
    blocks = np.zeros((whole + bool(rest), rows.shape[1], length))
    blocks[:whole] = rows[: whole * length].T.reshape(-1, whole, length).transpose(1, 0, 2)
    blocks[whole:, :, :rest] = rows[whole * length :].T
    return blocks


@dataclass(frozen=True)
class Softmax(Likelihood):
    """Sets of alternatives, in blocks. Each set has a reference alternative of utility 0.

    A slot is one further alternative of every set in a block. With θ cut into rows, its
    utility is θ[row] · panel + offset. Classes share a panel; choices share a row.
    """

    panels: Array  # (panels, features, sets in a block)
    slots: Array  # (slots, 2): panel and row
    starts: Array  # (blocks + 1,): the first slot of each block
    offsets: Array  # (slots, sets in a block)
    counts: Array  # (slots, sets in a block)
    totals: Array  # (blocks, sets in a block), the reference's counts included

    @classmethod
    def of_classes(cls, features: Array, counts: Array, offsets: Array | None = None) -> Self:
        """features: (rows, d). counts: (rows, classes), the reference first. offsets: (rows,)."""
        panels, others = blocked(features), counts.shape[1] - 1
        slots = np.indices((len(panels), others)).reshape(2, -1).T.copy()
        shifts = np.zeros(len(features)) if offsets is None else offsets
        return cls(
            panels,
            slots,
            np.arange(len(panels) + 1) * others,
            np.repeat(blocked(shifts[:, None])[:, 0], others, axis=0),
            blocked(counts[:, 1:]).reshape(len(slots), -1),
            blocked(counts.sum(axis=1)[:, None])[:, 0],
        )

    @classmethod
    def of_sets(
        cls, features: Array, counts: Array, sizes: Array, offsets: Array | None = None
    ) -> Self:
        """One row an alternative, set after set; `sizes` says how many each set has."""
        firsts = np.cumsum(sizes) - sizes
        order = np.argsort(sizes, kind="stable")  # like sizes share a block, which spares padding
        length = min(BLOCK, len(sizes), max(8, 2**15 // int(sizes.max())))
        padded = np.pad(order, (0, -len(order) % length), constant_values=-1).reshape(-1, length)
        real_sizes = np.where(padded >= 0, sizes[padded], 0)
        depths = real_sizes.max(axis=1) - 1
        starts = np.concatenate([[0], np.cumsum(depths)])
        block = np.repeat(np.arange(len(padded)), depths)
        rank = (np.arange(starts[-1]) - starts[block] + 1)[:, None]
        present, reference = rank < real_sizes[block], firsts[padded][block]
        rows = np.where(present, reference + rank, reference)
        shifts = 0.0 if offsets is None else offsets[rows] - offsets[reference]
        return cls(
            np.ascontiguousarray((features[rows] - features[reference]).transpose(0, 2, 1)),
            np.column_stack([np.arange(starts[-1]), np.zeros(starts[-1], int)]),
            starts,
            np.where(present, shifts, _ABSENT),
            np.where(present, counts[rows], 0.0),
            np.where(padded >= 0, np.add.reduceat(counts, firsts)[padded], 0.0),
        )

    @cached_property
    def _rows(self) -> int:
        return int(self.slots[:, 1].max()) + 1

    def factors(self) -> list[Fused]:
        arrays = (self.panels, self.slots, self.starts, self.offsets, self.counts, self.totals)
        return [Fused(softmax_kernel, arrays, 0, self._rows * self.panels.shape[1])]

    def values(self, thetas: Array) -> Array:
        weights = thetas.reshape(len(thetas), self._rows, -1).transpose(1, 0, 2)
        arrays, depth = self.factors()[0].arrays, int(np.diff(self.starts).max())

        def evaluate(part: slice) -> Array:
            return softmax_values(weights[:, part].astype(self.panels.dtype, order="C"), *arrays)

        return np.concatenate(list(threaded(evaluate, slices(len(thetas), depth, cells=256))))

    def single_precision(self) -> Likelihood:
        names = ("panels", "offsets", "counts", "totals")
        return replace(self, **{name: getattr(self, name).astype(np.float32) for name in names})

    def _batches(self) -> Iterator[tuple[slice, slice]]:
        """Runs of blocks that have equally many slots, and those slots."""
        depths = np.diff(self.starts)
        cuts = [0, *(np.flatnonzero(np.diff(depths)) + 1), len(depths)]
        features, sets = self.panels.shape[1:]
        for first, last in itertools.pairwise(cuts):
            least = max(250_000, 4 * features**2)  # a batch must outweigh the sum that follows it
            for part in slices(last - first, depths[first] * features * sets, cells=least):
                blocks = slice(first + part.start, first + part.stop)
                yield blocks, slice(self.starts[blocks.start], self.starts[blocks.stop])

    def _own_panels(self, slots: slice) -> Array:
        return self.panels[self.slots[slots.start, 0] : self.slots[slots.stop - 1, 0] + 1]

    def _with_reference(self, values: Array, blocks: slice) -> Array:
        """(slots, sets) as (blocks, alternatives, sets), with zeros for the reference."""
        values = values.reshape(blocks.stop - blocks.start, -1, values.shape[-1])
        return np.concatenate([np.zeros_like(values[:, :1]), values], axis=1)

    def _utilities(self, theta: Array, blocks: slice, slots: slice) -> Array:
        return self._with_reference(theta.reshape(self._rows, -1) @ self._own_panels(slots), blocks)

    def _probabilities(self, theta: Array, blocks: slice, slots: slice) -> Array:
        offsets = self._with_reference(self.offsets[slots], blocks)
        return softmax(self._utilities(theta, blocks, slots) + offsets, axis=1)

    def information(self, theta: Array) -> Array:
        def of_batch(batch: tuple[slice, slice]) -> Array:
            shares, totals = self._probabilities(theta, *batch), self.totals[batch[0], None]
            panels = self._own_panels(batch[1])
            if shares.shape[1] == 2:
                return _gram(panels * np.sqrt(totals * shares[:, :1] * shares[:, 1:]))
            if self._rows > 1:
                return _class_information(panels, shares[:, 1:], totals)
            panels = panels.reshape(len(shares), -1, *panels.shape[1:])
            mean = np.einsum("bki,bkdi->bdi", shares[:, 1:], panels)
            roots = np.sqrt(totals * shares)[:, :, None]
            spread = ((panels - mean[:, None]) * roots[:, 1:]).reshape(-1, *panels.shape[2:])
            return _gram(spread) + _gram(mean * roots[:, 0])

        return sum(threaded(of_batch, self._batches()), np.zeros((self.size, self.size)))

    @property
    def is_even(self) -> bool:
        """Whether all blocks have equally many slots."""
        return not np.ptp(np.diff(self.starts))

    def remainders(self, theta: Array, steps: Array) -> Array:
        """For each set: about how far such steps from θ take it from its quadratic expansion."""

        def of_batch(batch: tuple[slice, slice]) -> Array:
            shares, squares = self._probabilities(theta, *batch), 0.0
            for step in steps:
                moves = self._utilities(step, *batch)
                squares += (moves - (shares * moves).sum(axis=1, keepdims=True)) ** 2 / len(steps)
            # The third cumulant, over 3!. A normal move's cube has an SD of √15 times its SD³.
            skews = shares * squares**1.5 * np.exp(np.sqrt(squares).clip(0, 50))
            if shares.shape[1] == 2:  # the two largely cancel, and then the fourth order counts
                left = np.abs(skews[:, 0] - skews[:, 1]) + np.sqrt(squares).min(axis=1) * skews.sum(
                    axis=1
                )
                return 0.65 * left * self.totals[batch[0]]
            return 0.65 * np.sqrt((skews**2).sum(axis=1)) * self.totals[batch[0]]

        return np.vstack(list(threaded(of_batch, self._batches())))

    def weighted(self, weights: Array) -> Self:
        """Of the sets whose weight is not 0. The blocks must be even."""
        block, member = np.nonzero(weights)

        def kept(values: Array, factor: Array | float = 1.0) -> Array:
            rows = values.reshape(len(weights), -1, values.shape[-1])[block, :, member]
            blocks = blocked(rows * factor)
            return blocks.reshape(-1, *values.shape[1:-1], blocks.shape[-1])

        totals = kept(self.totals, factor := weights[block, member][:, None])
        starts = self.starts[: len(totals) + 1]
        arrays = kept(self.offsets), kept(self.counts, factor), totals
        return type(self)(kept(self.panels), self.slots[: starts[-1]], starts, *arrays)

    def largest_move(self, theta: Array, step: Array) -> float:
        moves = step.reshape(self._rows, -1) @ self.panels
        return float(max(moves.max(), 0) - min(moves.min(), 0))

    def simulate(self, theta: Array, rng: np.random.Generator) -> Self:
        counts = np.empty_like(self.counts)
        for blocks, slots in self._batches():
            shares = self._probabilities(theta, blocks, slots).transpose(0, 2, 1)
            drawn = rng.multinomial(self.totals[blocks].astype(np.int64), shares)
            counts[slots] = drawn.transpose(0, 2, 1)[:, 1:].reshape(-1, counts.shape[1])
        return replace(self, counts=counts)

    def violations(self, direction: Array) -> Array:
        found = []
        for blocks, slots in self._batches():
            counts = self._with_reference(self.counts[slots], blocks)
            counts[:, 0] = self.totals[blocks] - counts.sum(axis=1)
            utilities = self._utilities(direction, blocks, slots)
            worst_chosen = np.where(counts > 0, utilities, np.inf)
            margins = worst_chosen.min(axis=1) - utilities.max(axis=1)
            block, member = np.indices(margins.shape)
            columns = (
                margins,
                block + blocks.start,
                member,
                worst_chosen.argmin(1),
                utilities.argmax(1),
            )
            found.append(np.column_stack([column[margins < 0] for column in columns]))
        cases = np.concatenate(found)
        cases = cases[np.argsort(cases[:, 0])[:MOST_VIOLATIONS], 1:].astype(int)
        rows = np.zeros((len(cases), self._rows, self.panels.shape[1]))
        for row, (at_block, at_member, chosen, best) in zip(rows, cases, strict=True):
            for sign, alternative in ((1, chosen), (-1, best)):
                if alternative:
                    panel, theta_row = self.slots[self.starts[at_block] + alternative - 1]
                    row[theta_row] += sign * self.panels[panel, :, at_member]
        return rows.reshape(len(cases), self.size)


def _gram(blocks: Array) -> Array:
    """Σ xxᵀ over the sets of all blocks."""
    if blocks.shape[1] < BLOCK:
        return (blocks @ blocks.transpose(0, 2, 1)).sum(axis=0)
    flat = blocks.transpose(1, 0, 2).reshape(blocks.shape[1], -1)
    return flat @ flat.T


def _class_information(panels: Array, shares: Array, totals: Array) -> Array:
    """Σ total · (diag p − ppᵀ) ⊗ xxᵀ."""
    features = panels.shape[1]
    scaled = (shares * np.sqrt(totals))[:, :, None] * panels[:, None]
    information = -_gram(scaled.reshape(len(panels), -1, panels.shape[2]))
    for k, share in enumerate(shares.transpose(1, 0, 2)[:, :, None]):
        own = slice(k * features, (k + 1) * features)
        information[own, own] = _gram(panels * np.sqrt(totals * share * (1 - share)))
    return information
