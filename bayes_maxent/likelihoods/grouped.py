"""Likelihoods with group effects, which are looked up by index.

Their parameters are θ, then all effects. A cell is the observations that share their level in
every grouping, and so their local effects.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from bayes_maxent.arrays import Array
from bayes_maxent.likelihoods.base import Fused, Likelihood
from bayes_maxent.likelihoods.densities import Points, points_kernel
from bayes_maxent.likelihoods.softmax import Softmax
from bayes_maxent.likelihoods.softmax_kernels import grouped_softmax_kernel
from bayes_maxent.native.cache import compiled

_STEP = 1e-4  # on scaled features, central differences then have eight digits


class ByCell(NamedTuple):
    values: Array  # (cells,)
    of_theta: Array  # the gradient of their sum
    of_local: Array  # (cells, local effects)


@dataclass(frozen=True)
class Cells:
    index: Array  # (cells, local effects): their places among all effects

    @abstractmethod
    def by_cell(self, theta: Array, local: Array, weights: Array | None = None) -> ByCell:
        """With each cell's own copy of its effects, and its likelihood to the power `weights`."""

    def totals(self, local: Array) -> Array:
        """Summed for each effect."""
        return np.bincount(self.index.ravel(), local.ravel())

    def slopes(self, theta: Array, local: Array, of_theta: Array, of_local: Array) -> ByCell:
        """Of all three, along a direction."""
        ahead, behind = (
            self.by_cell(theta + step * of_theta, local + step * of_local)
            for step in (_STEP, -_STEP)
        )
        return ByCell(*((a - b) / (2 * _STEP) for a, b in zip(ahead, behind, strict=True)))

    def local_information(self, theta: Array, local: Array) -> Array:
        """(cells, local effects, local effects)."""
        axes = np.eye(local.shape[1])
        return -np.stack([self.slopes(theta, local, 0 * theta, a).of_local for a in axes], axis=1)

    def cross_information(self, theta: Array, local: Array) -> tuple[Array, Array]:
        """That of θ; and that between the effects and θ."""
        slopes = (self.slopes(theta, local, axis, 0 * local[0]) for axis in np.eye(len(theta)))
        own, cross = zip(*((s.of_theta, self.totals(s.of_local)) for s in slopes), strict=True)
        return -(np.array(own) + np.transpose(own)) / 2, -np.transpose(cross)


@dataclass(frozen=True)
class Grouped(Cells):
    pooled: Likelihood  # with every effect at 0

    @abstractmethod
    def factors(self) -> list[Fused]: ...

    @abstractmethod
    def simulate(self, theta: Array, effects: Array, rng: np.random.Generator) -> Self: ...

    def single_precision(self) -> Self:
        reduced = self.pooled.single_precision()
        return self if reduced is self.pooled else replace(self, pooled=reduced)

    @property
    def size(self) -> int:
        return self.pooled.size + int(self.index.max()) + 1

    @property
    def work(self) -> int:
        return self.pooled.work

    def value_and_gradient(self, point: Array) -> tuple[float, Array]:
        (factor,) = self.factors()
        return factor.kernel(np.array(point), *factor.arrays)


@dataclass(frozen=True)
class GroupedSoftmax(Grouped):
    """A cell's local effects lie feature after feature, with one for each row of θ."""

    pooled: Softmax
    loadings: Array  # as the panels, for the features whose coefficients vary
    cells: Array  # (blocks, sets in a block)

    @classmethod
    def of(cls, wide: Softmax, size: int, index: Array) -> Self:
        """From panels of `size` features, then the loadings, and last the number of the cell."""
        panels, loadings, cells = np.split(wide.panels, [size, -1], axis=1)
        cells = np.rint(cells[wide.slots[wide.starts[:-1], 0], 0]).astype(np.int64)
        return cls(index, replace(wide, panels=panels.copy()), loadings.copy(), cells)

    def _places(self, index: Array) -> Array:
        """Of each set's effects on the first row of θ, as (blocks, loadings, sets in a block)."""
        first = index[:, :: index.shape[1] // self.loadings.shape[1]] + self.pooled.size
        return np.ascontiguousarray(first[self.cells].transpose(0, 2, 1), np.uint32)

    @cached_property
    def _shared_places(self) -> Array:
        return self._places(self.index)

    @cached_property
    def _local_places(self) -> Array:
        return self._places(np.arange(self.index.size).reshape(self.index.shape))

    def factors(self) -> list[Fused]:
        loadings = self.loadings.astype(self.pooled.panels.dtype, copy=False)
        arrays = *self.pooled.factors()[0].arrays, loadings, self._shared_places, np.empty((0, 0))
        return [Fused(grouped_softmax_kernel, arrays, 0, self.size)]

    def by_cell(self, theta: Array, local: Array, weights: Array | None = None) -> ByCell:
        own, values = self.pooled, np.empty(self.cells.shape)
        counts, totals = own.counts, own.totals
        if weights is not None:
            by_set = weights[self.cells]
            counts, totals = counts * by_set.repeat(np.diff(own.starts), axis=0), totals * by_set
        arrays = own.panels, own.slots, own.starts, own.offsets, counts, totals, self.loadings
        point = np.concatenate([theta, local.ravel()])
        gradient = grouped_softmax_kernel(point, *arrays, self._local_places, values)[1]
        return ByCell(
            np.bincount(self.cells.ravel(), values.ravel(), len(local)),
            gradient[: len(theta)],
            gradient[len(theta) :].reshape(local.shape),
        )

    def simulate(self, theta: Array, effects: Array, rng: np.random.Generator) -> Self:
        own, (panels, rows) = self.pooled, self.pooled.slots.T
        places = self._shared_places.repeat(np.diff(own.starts), axis=0) + rows[:, None, None]
        shifts = (self.loadings[panels] * np.append(theta, effects)[places]).sum(axis=1)
        drawn = replace(own, offsets=own.offsets + shifts).simulate(theta, rng)
        return replace(self, pooled=replace(drawn, offsets=own.offsets))


@compiled
def grouped_points_kernel(
    point: Array,
    index: Array,
    loadings: Array,
    counts: Array,
    means: Array,
    features: Array,
    log_weights: Array,
) -> tuple[float, Array]:
    size, thetas = means.shape[1], np.empty(means.shape)
    for cell in range(len(index)):
        for i in range(size):
            thetas[cell, i] = point[i]
            for j in range(len(loadings)):
                thetas[cell, i] += loadings[j, i] * point[size + index[cell, j]]
    value, slopes = points_kernel(
        thetas.ravel(), counts, means, features, log_weights, index[0, :0]
    )
    gradient = np.zeros(len(point))
    for cell in range(len(index)):
        for i in range(size):
            gradient[i] += slopes[cell * size + i]
            for j in range(len(loadings)):
                gradient[size + index[cell, j]] += loadings[j, i] * slopes[cell * size + i]
    return value, gradient


@dataclass(frozen=True)
class GroupedPoints(Grouped):
    """Each cell has its own density, with θ + its local effects @ loadings, and its own Z."""

    pooled: Points
    loadings: Array
    counts: Array  # (cells,)
    means: Array  # (cells, features)

    def factors(self) -> list[Fused]:
        data = self.counts, self.means, self.pooled.features, self.pooled.log_weights
        return [Fused(grouped_points_kernel, (self.index, self.loadings, *data), 0, self.size)]

    @property
    def work(self) -> int:
        return self.pooled.work * len(self.counts)

    def by_cell(self, theta: Array, local: Array, weights: Array | None = None) -> ByCell:
        counts = self.counts if weights is None else self.counts * weights
        thetas = theta + local @ self.loadings
        log_z, expected = self.pooled.normalizers(thetas)
        slopes = counts[:, None] * (self.means - expected)
        values = counts * ((thetas * self.means).sum(axis=1) - log_z)
        return ByCell(values, slopes.sum(axis=0), slopes @ self.loadings.T)

    def simulate(self, theta: Array, effects: Array, rng: np.random.Generator) -> Self:
        pairs = zip(theta + effects[self.index] @ self.loadings, self.counts, strict=True)
        means = np.array([self.pooled.draw_mean(own, int(n), rng) for own, n in pairs])
        return replace(self, means=means)


@dataclass(frozen=True)
class OneGrouping(Cells):
    """The levels of one grouping as the cells, with the other groupings' effects known."""

    whole: Cells
    columns: slice  # of the whole's local effects
    levels: Array  # of each of its cells
    known: Array  # its local effects

    @classmethod
    def of(cls, whole: Cells, columns: slice, effects: Array) -> Self:
        own = whole.index[:, columns] - whole.index[:, columns].min()
        index = np.arange(own.max() + 1).reshape(-1, own.shape[1])
        return cls(index, whole, columns, own[:, 0] // own.shape[1], effects[whole.index])

    def by_cell(self, theta: Array, local: Array, weights: Array | None = None) -> ByCell:
        spread = self.known.copy()
        spread[:, self.columns] = local[self.levels]
        found = self.whole.by_cell(theta, spread, None if weights is None else weights[self.levels])
        slopes = [np.bincount(self.levels, own) for own in found.of_local.T[self.columns]]
        return ByCell(np.bincount(self.levels, found.values), found.of_theta, np.transpose(slopes))
