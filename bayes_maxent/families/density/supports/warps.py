"""An axis that has an open end: an infinite one, or one at which a feature is infinite."""

import math
from typing import Self

import numpy as np
from scipy.special import expit

from bayes_maxent.arrays import Array
from bayes_maxent.families.density.supports.quadrature import gauss_legendre
from bayes_maxent.frozen import Frozen

_LISTED = 64  # whole numbers in a panel, up to which each is a node


class Warp(Frozen):
    """Panels are even in t, which grows as the logarithm of x toward an open end."""

    low: float = -math.inf
    high: float = math.inf
    is_singular: tuple[bool, bool] = (False, False)
    is_far: tuple[bool, bool] = (False, False)  # finite, but as good as infinite
    is_whole: bool = False  # the edges of its panels then lie halfway between whole numbers
    centre: float = 0.0
    unit: float = 1.0
    marks: list[float] = []  # where a feature may jump
    is_extended: bool = False  # whether the panels reach so far that the rest has no mass

    @property
    def is_open(self) -> tuple[bool, bool]:
        below, above = np.isinf([self.low, self.high]) | self.is_singular | self.is_far
        return bool(below), bool(above)

    def t(self, x: Array) -> Array:
        below, above = self.is_singular
        if not (below or above):
            return np.arcsinh((x - self.centre) / self.unit)
        rising = np.log(x - self.low) if below else np.zeros_like(x)
        return rising - np.log(self.high - x) if above else rising

    def x(self, t: Array) -> Array:
        match self.is_singular:
            case (True, True):
                gap = (self.high - self.low) * expit(-np.abs(t))
                return np.where(t < 0, self.low + gap, self.high - gap)
            case (True, False):
                return self.low + np.exp(t)
            case (False, True):
                return self.high - np.exp(-t)
        return self.centre + self.unit * np.sinh(t)

    def slope(self, x: Array) -> Array:
        """dx/dt."""
        below, above = self.is_singular
        if not (below or above):
            return np.hypot(self.unit, x - self.centre)
        gaps = np.array([x - self.low, self.high - x])[[below, above]]
        return 1 / (1 / gaps).sum(axis=0)

    @property
    def limits(self) -> Array:
        """The least and the greatest x that the panels may reach."""
        far, ends = 1e15 if self.is_whole else 1e100, np.array([self.low, self.high])
        gaps = np.maximum(1e-13 * np.abs(ends.clip(-far, far)), 1e-200) * self.is_singular
        return ends.clip(-far, far) + (gaps - self.is_whole / 2) * [1, -1]

    def even(self, ends: Array, count: int) -> Array:
        """So many values, from one end to the other."""
        low, high = self.t(ends)
        return self.x(np.linspace(low, high, count))

    def snapped(self, edges: Array) -> Array:
        if self.is_whole:
            edges = np.append(np.floor(edges) + 0.5, np.ceil(edges) - 0.5)
        return np.unique(edges.clip(*self.limits))

    def around(self, values: Array) -> Self:
        values = values.clip(*self.limits)
        unit = max(values.std() or 0.1 * abs(values.mean()) or 1, self.is_whole)
        return self.replace(centre=float(np.median(values)), unit=float(unit))

    def bulk(self, values: Array, margin: float, panels: int) -> list[float]:
        """Edges from `margin` before the values to as far after them, or to any closed end."""
        marks = [mark for mark in self.marks if self.low < mark < self.high]
        t = self.t(np.append(values, marks).clip(*self.limits))
        closed = self.limits[np.logical_not(self.is_open)]
        even = self.x(np.linspace(t.min() - margin, t.max() + margin, panels + 1))
        return self.snapped(np.concatenate([even, marks, closed])).tolist()

    def rule(self, edges: Array, order: int) -> tuple[Array, Array]:
        """Points and weights. A long run of whole numbers is summed as if it were an integral."""
        t, weights = gauss_legendre(self.t(edges), order)
        points = self.x(t)
        weights = weights * self.slope(points)
        if not self.is_whole:
            return points, weights
        listed = [
            np.array([np.arange(low + 0.5, high), np.ones(round(high - low))])
            if high - low <= _LISTED
            else np.array([np.floor(own + 0.5).clip(low + 0.5, high - 0.5), theirs])
            for low, high, own, theirs in zip(
                edges[:-1],
                edges[1:],
                points.reshape(-1, order),
                weights.reshape(-1, order),
                strict=True,
            )
        ]
        points, weights = np.hstack(listed)
        return points, weights

    def describe(self, name: str) -> str:
        ends = [f"{end:g}".replace("inf", "∞") for end in (self.low, self.high)]
        if self.is_whole:
            return f"{name} a whole number from {ends[0]} to {ends[1]}"
        if math.isinf(self.low) and math.isinf(self.high):
            return f"{name} on the real line"
        below, above = (np.isinf([self.low, self.high]) | self.is_singular).tolist()
        return f"{name} in {'(' if below else '['}{ends[0]}, {ends[1]}{')' if above else ']'}"


class Plain(Warp):
    """For an interval with two closed ends."""

    def t(self, x: Array) -> Array:
        return x

    def x(self, t: Array) -> Array:
        return t

    def slope(self, x: Array) -> Array:
        return np.ones_like(x)
