"""The group effects given θ and their covariance: their mode, and integrals around it.

They are Λv, for the factor Λ and a v whose prior is standard normal.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import pairwise, product
from typing import Self

import numpy as np
from scipy.special import roots_hermitenorm, softmax

from bayes_maxent.arrays import Array
from bayes_maxent.inference.mixed.cholesky import Pattern, Precision
from bayes_maxent.inference.newton import line_search
from bayes_maxent.likelihoods.grouped import ByCell, Cells

_MOST_CROSSED = 600  # effects that the factor links in full, at a cost of their number cubed
_STEP = 1e-3


@dataclass(frozen=True)
class Layout:
    """Where each cell's local information goes in the precision of all effects."""

    pattern: Pattern
    positions: Array  # (cells, local effects, local effects)

    @classmethod
    def of(cls, index: Array, columns: list[slice]) -> Self:
        rows, others = np.broadcast_arrays(index[:, :, None], index[:, None, :])
        crossed = np.arange(_first_crossed(index, columns), index.max() + 1)
        filled = crossed[np.array(np.tril_indices(len(crossed) * (len(crossed) <= _MOST_CROSSED)))]
        pattern, positions = Pattern.of(np.append(rows, filled[0]), np.append(others, filled[1]))
        return cls(pattern, positions[: rows.size].reshape(rows.shape))

    def precision(self, local: Array) -> Precision:
        halves = (1 + np.eye(local.shape[1])) / 2  # an entry and its mirror image share a place
        values = np.bincount(
            self.positions.ravel(), (local * halves).ravel(), len(self.pattern.rows)
        )
        values[self.pattern.starts[:-1]] += 1
        return Precision(self.pattern, values)


def _first_crossed(index: Array, columns: list[slice]) -> int:
    """Eliminating a grouping links no levels of later ones, if it is nested in them."""
    for own, following in pairwise(columns):
        example = np.empty((index.max() + 1, index.shape[1] - own.stop), int)
        example[index[:, own.start]] = index[:, own.stop :]
        if (example[index[:, own.start]] != index[:, own.stop :]).any():
            return int(index[:, following].min())
    return int(index.max()) + 1


@dataclass(frozen=True)
class Conditional:
    """At the effects' mode."""

    cells: Cells
    layout: Layout
    theta: Array
    factor: Array
    v: Array
    found: ByCell
    information: Array  # of each cell's local effects
    precision: Precision  # of v

    @classmethod
    def at(cls, cells: Cells, layout: Layout, theta: Array, factor: Array, v: Array) -> Self:
        """By Newton's method from `v`."""

        found: list[ByCell] = []

        def evaluate(v: Array) -> tuple[float, Array]:
            found[:] = [own := cells.by_cell(theta, v[cells.index] @ factor.T)]
            return own.values.sum() - v @ v / 2, cells.totals(own.of_local @ factor) - v

        (value, gradient), decrement = evaluate(v), np.inf
        for _ in range(100):
            information = cells.local_information(theta, v[cells.index] @ factor.T)
            precision = layout.precision(_congruent(information, factor))
            if decrement < 1e-7:  # so the last step has left an error of its square
                break
            step = precision.solve(gradient)
            if (decrement := float(gradient @ step)) < 1e-4:
                v, (value, gradient) = v + step, evaluate(v + step)
            elif moved := line_search(evaluate, v, value, step, decrement):
                v, value, gradient = moved
            else:
                break
        return cls(cells, layout, theta, factor, v, found[0], information, precision)

    @property
    def local(self) -> Array:
        return self.v[self.cells.index] @ self.factor.T

    @property
    def height(self) -> float:
        return self.found.values.sum() - self.v @ self.v / 2

    def laplace(self) -> tuple[float, Array, Array]:
        """The log of the integral over v, and its slopes along θ and Λ."""
        cells, factor = self.cells, self.factor
        leaning = _times(self.precision.inverse()[self.layout.positions], factor.T).mT
        of_theta, of_local = self._slopes_of_determinant(_times(leaning, factor.T))
        # The mode moves too, which changes the determinant.
        moves = self.precision.solve(cells.totals(of_local @ factor))[cells.index]
        along = cells.slopes(self.theta, self.local, 0 * self.theta, moves @ factor.T)
        slopes = self.found.of_local
        of_factor = (slopes - of_local - along.of_local).T @ self.v[cells.index] - slopes.T @ moves
        of_factor -= np.tensordot(self.information, leaning, ([0, 2], [0, 1]))
        value = self.height - self.precision.log_determinant / 2
        return value, self.found.of_theta - of_theta - along.of_theta, of_factor

    def _slopes_of_determinant(self, covariance: Array) -> tuple[Array, Array]:
        """Of half its log along θ and the local effects, by second differences of the gradient."""
        local = self.local
        of_theta, of_local = np.zeros(len(self.theta)), np.zeros(local.shape)
        for j, axis in enumerate(np.eye(local.shape[1])):
            for a, b in product((_STEP, -_STEP), repeat=2):
                there = self.cells.by_cell(self.theta, local + a * axis + b * covariance[:, j])
                of_theta -= there.of_theta / (8 * a * b)
                of_local -= there.of_local / (8 * a * b)
        return of_theta, of_local

    def _nodes(self, points: int) -> Iterator[tuple[Array, Array]]:
        """With one grouping: v at each node of adaptive quadrature, and its log weight."""
        size = len(self.factor)
        roots = np.linalg.cholesky(np.eye(size) + _congruent(self.information, self.factor))
        spreads, centres = np.linalg.inv(roots), self.v[self.cells.index]
        log_volumes = np.log(np.diagonal(spreads, axis1=1, axis2=2)).sum(axis=1)
        for node, log_weight in zip(*_gauss_hermite(points, size), strict=True):
            v = centres + np.einsum("i,lij->lj", node, spreads)
            yield v, log_weight + log_volumes + (node @ node - (v**2).sum(axis=1)) / 2

    def by_level(self, points: int) -> Array:
        """The log of each level's integral, with so many `points` along each of its effects."""
        return self._weighted_nodes(points)[2]

    def _weighted_nodes(self, points: int) -> tuple[Array, Array, Array]:
        """v at each node, each level's posterior weight there, and the log of its integral."""
        nodes, log_weights = map(np.array, zip(*self._nodes(points), strict=True))
        logs = log_weights + [
            self.cells.by_cell(self.theta, v @ self.factor.T).values for v in nodes
        ]
        tops = logs.max(axis=0)
        totals = tops + np.log(np.exp(logs - tops).sum(axis=0))
        return nodes, np.exp(logs - totals), totals

    def moments(self, points: int) -> tuple[Array, Array]:
        """The mean and variance of each scalar v of the first grouping, given the others'."""
        levels, local = self.cells.index[:, 0], self.v[self.cells.index]
        information = np.bincount(levels, self.information[:, 0, 0]) * self.factor[0, 0] ** 2
        spreads = (1 + information) ** -0.5
        nodes, log_weights = _gauss_hermite(points, 1)
        vs = self.v[: len(spreads)] + nodes * spreads
        logs = log_weights[:, None] + (nodes**2 - vs**2) / 2
        for v, own in zip(vs, logs, strict=True):
            local[:, 0] = v[levels]
            own += np.bincount(levels, self.cells.by_cell(self.theta, local @ self.factor.T).values)
        weights = softmax(logs, axis=0)
        means = (weights * vs).sum(axis=0)
        return means, (weights * (vs - means) ** 2).sum(axis=0)

    def quadrature(self, points: int) -> tuple[float, Array, Array]:
        """As `laplace`. The slopes are the posterior means of those at the nodes."""
        nodes, shares, totals = self._weighted_nodes(points)
        of_theta, of_factor = np.zeros(len(self.theta)), np.zeros(self.factor.shape)
        for v, weights in zip(nodes, shares, strict=True):
            if weights.max() > 1e-12:
                there = self.cells.by_cell(self.theta, v @ self.factor.T, weights)
                of_theta += there.of_theta
                of_factor += there.of_local.T @ v
        return totals.sum(), of_theta, of_factor


def _times(matrices: Array, right: Array) -> Array:
    """As one product, which is much faster than many small ones."""
    return (matrices.reshape(-1, len(right)) @ right).reshape(matrices.shape)


def _congruent(symmetric: Array, factor: Array) -> Array:
    """ΛᵀWΛ for each matrix W."""
    return _times(_times(symmetric, factor).mT, factor)


@cache
def _gauss_hermite(points: int, size: int) -> tuple[Array, Array]:
    """Nodes and log weights of a product rule for the standard normal."""
    nodes, weights = roots_hermitenorm(points)
    picks = np.array(list(product(range(points), repeat=size)))
    return nodes[picks], np.log(weights / weights.sum())[picks].sum(axis=1)
