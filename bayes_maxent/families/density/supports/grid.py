"""Products of listed values and intervals, with quadrature that refines itself."""

import math
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from bayes_maxent import limits
from bayes_maxent.arrays import Array, slices, threaded
from bayes_maxent.data.columns import Reader
from bayes_maxent.errors import listing
from bayes_maxent.families.density.supports.base import Support
from bayes_maxent.families.density.supports.warps import Plain, Warp

_ORDERS = {1: 16, 2: 12, 3: 8}  # Gauss–Legendre nodes in a panel, by number of intervals
_METROPOLIS_ROUNDS = 6


class Grid(Support):
    values: dict[str, list[float] | list[str]]
    edges: dict[str, list[float]]  # of each interval's panels
    warps: dict[str, Warp] = {}  # of those that have an open end

    @property
    def is_listed(self) -> bool:
        return not self.edges

    def warp(self, name: str) -> Warp:
        edges = self.edges[name]
        return self.warps.get(name) or Plain(low=edges[0], high=edges[-1])

    def is_density(self, name: str) -> bool:
        return name in self.edges and not self.warp(name).is_whole

    def ends(self, name: str) -> tuple[float, float]:
        return self.warp(name).low, self.warp(name).high

    def describe(self) -> str:
        listed = [f"{name} in {{{listing(map(_short, v))}}}" for name, v in self.values.items()]
        return ", ".join(listed + [self.warp(name).describe(name) for name in self.edges])

    def opened(self, name: str, low: float, high: float, **kind: Any) -> Self:
        """With a first few panels on an interval that has an open end."""
        finite = next(filter(math.isfinite, (low, high)), 0.0)
        warp = Warp(low=low, high=high, centre=finite, **kind)
        edges = warp.bulk(warp.x(np.zeros(1)), 3, self._panels)
        return self.replace(warps=self.warps | {name: warp}, edges=self.edges | {name: edges})

    @property
    def _panels(self) -> int:
        return 4 if len(self.edges) == 1 else 2

    @cached_property
    def outer(self) -> Array:
        is_outer = np.zeros(len(self.nodes), bool)
        for name, warp in self.warps.items():
            t = warp.t(self._axes[name][0])
            is_last = (np.abs(t[:, None] - t[[0, -1]]) < 0.2) & warp.is_open & warp.is_extended
            is_outer |= is_last.any(axis=1)[self._positions[name]]
        return np.flatnonzero(is_outer)

    @cached_property
    def _axes(self) -> dict[str, tuple[Array, Array]]:
        """Points and weights along each variable."""
        axes = {name: (np.array(v), np.ones(len(v))) for name, v in self.values.items()}
        for name, edges in self.edges.items():
            axes[name] = self.warp(name).rule(np.array(edges), _ORDERS[len(self.edges)])
        return {name: axes[name] for name in self.kinds}

    @cached_property
    def _positions(self) -> dict[str, Array]:
        """For each variable, every node's place along its axis."""
        shape = [len(points) for points, _ in self._axes.values()]
        limits.require(
            math.prod(shape),
            limits.STATES,
            "states or nodes in the support",
            "Use fewer variables or values, or intervals closer to the data.",
        )
        return dict(
            zip(self.kinds, np.indices(shape, np.int32).reshape(len(shape), -1), strict=True)
        )

    @cached_property
    def nodes(self) -> pd.DataFrame:
        columns = {
            name: pd.Categorical.from_codes(at, levels)
            if (levels := self.kinds[name])
            else self._axes[name][0][at]
            for name, at in self._positions.items()
        }
        return pd.DataFrame(columns)

    @property
    def log_volumes(self) -> Array:
        return np.sum(
            [np.log(self._axes[name][1])[at] for name, at in self._positions.items()], axis=0
        )

    def locate(self, reader: Reader) -> tuple[pd.DataFrame, dict[str, Array]]:
        rows, outside = reader.read_as(self.kinds)
        for name in self.edges:
            warp, x = self.warp(name), rows[name].to_numpy()
            outside[name] = (x < warp.low) | (x > warp.high) | (warp.is_whole & (x % 1 > 0))
        for name, values in self.values.items():
            if self.kinds[name] is None:
                listed, given = np.array(values), rows[name].to_numpy()
                nearest = listed[np.searchsorted((listed[1:] + listed[:-1]) / 2, given)]
                # 0.3 and 3 × 0.1 are the same state, also in single precision.
                rounding = np.minimum(2e-7 * np.abs(listed).max(), 1e-3 * np.diff(listed).min())
                outside[name] = np.abs(given - nearest) > rounding
                rows[name] = np.where(outside[name] | np.isnan(given), given, nearest)
        return rows, outside

    def with_edges(self, name: str, more: Array) -> Self:
        edges = np.array(self.edges[name])
        more = self.warps[name].snapped(more) if name in self.warps else more
        more = np.unique(more[(more > edges[0]) & (more < edges[-1])])
        nearest = np.abs(more[:, None] - edges).min(axis=1, initial=np.inf)
        merged = np.union1d(edges, more[nearest > 1e-12 * np.abs(more)])
        return self.replace(edges=self.edges | {name: merged.tolist()})

    def near(self, rows: pd.DataFrame, margin: float = 0.7) -> Self:
        """Panels that end where the data do, if the interval is far wider than they are."""
        grid = self
        for name, edges in self.edges.items():
            low, high = rows[name].min(), rows[name].max()
            if name in self.warps:
                warp = self.warps[name].around(rows[name].to_numpy())
                bulk = warp.bulk(np.array([low, high]), margin, self._panels)
                grid = grid.replace(
                    warps=grid.warps | {name: warp}, edges=grid.edges | {name: bulk}
                )
            elif 0 < high - low < (edges[-1] - edges[0]) / 3:
                grid = grid.with_edges(name, low + (high - low) * np.array([-1, 0, 0.5, 1, 2]))
        return grid

    @cached_property
    def _checks(self) -> dict[str, Self]:
        """For each interval, a grid with its panels halved, and graded toward both ends."""
        checks = {}
        for name, listed in self.edges.items():
            warp = self.warp(name)
            edges, grading = warp.t(np.array(listed)), 0.5 ** np.array([3, 6, 10, 15])
            ends = [
                edges[0] + (edges[1] - edges[0]) * grading,
                edges[-1] - (edges[-1] - edges[-2]) * grading,
            ]
            checks[name] = self.with_edges(
                name, warp.x(np.concatenate([(edges[:-1] + edges[1:]) / 2, *ends]))
            )
        return checks

    def _panel_log_masses(self, name: str, edges: Array, lams: Array) -> Array:
        """Unnormalized, as (panels between `edges`, rows of `lams`)."""
        panel = (
            np.searchsorted(edges, self._axes[name][0], side="right").clip(1, len(edges) - 1) - 1
        )
        shape = [len(points) for points, _ in self._axes.values()]
        others = tuple(axis for axis, other in enumerate(self.kinds, 1) if other != name)
        starts = np.searchsorted(panel, np.arange(len(edges) - 1))

        def of(part: slice) -> Array:
            energies = lams[part] @ self.features.T
            energies += self.log_weights
            energies -= (top := energies.max(axis=1, keepdims=True))
            along = np.exp(energies, out=energies).reshape(-1, *shape).sum(axis=others)
            return np.log(np.add.reduceat(along, starts, axis=1) + 1e-300) + top

        return np.vstack(list(threaded(of, slices(len(lams), len(self.nodes))))).T

    def refined(self, lams: Array, tolerance: float) -> Self | None:
        if not self.edges:
            return None
        # On a large grid, the draws that lie furthest out stand for the rest.
        distances = (((lams - lams.mean(axis=0)) / (lams.std(axis=0) + 1e-300)) ** 2).sum(axis=1)
        lams = lams[np.argsort(-distances)[: max(50, 10_000_000 // len(self.nodes))]]
        masses = self.masses(lams[:1])[:, 0]
        sizes = masses @ np.abs(self.features)
        tolerance = max(tolerance, masses[self.outer].sum())  # as much lies beyond the panels
        tolerance = max(tolerance / len(self.edges), 1e-13, 4e-15 * (np.abs(lams) @ sizes).max())
        grid = self
        for name, check in self._checks.items():
            edges = np.array(self.edges[name])
            coarse, fine = (g._panel_log_masses(name, edges, lams) for g in (self, check))
            log_z = logsumexp(np.maximum(coarse, fine), axis=0)
            errors = np.abs(np.exp(coarse - log_z) - np.exp(fine - log_z))
            if errors.sum(axis=0).max() > tolerance:
                is_poor = errors.max(axis=1) > max(tolerance / len(errors), errors.max() / 100)
                t = self.warp(name).t(edges)
                grid = grid.with_edges(name, self.warp(name).x((t[:-1] + t[1:])[is_poor] / 2))
        if grid is self:
            return None
        return grid if grid.edges != self.edges else self

    def draw_each(self, lams: Array, which: Array, rng: np.random.Generator) -> pd.DataFrame:
        """Propose uniformly within a node's cell; Metropolis steps then correct to the density."""
        if not self.edges:
            return super().draw_each(lams, which, rng)
        n, which = len(which), np.tile(which, _METROPOLIS_ROUNDS)
        chosen = self._drawn_nodes(lams, which, rng)
        proposals = self.nodes.iloc[chosen].reset_index(drop=True)
        log_ratios = np.zeros(len(chosen))
        for name, edges in self.edges.items():
            (nodes, widths), at, warp = (
                self._axes[name],
                self._positions[name][chosen],
                self.warp(name),
            )
            if warp.is_whole:
                points = np.round(nodes[at] + widths[at] * (rng.random(len(at)) - 0.5))
                proposals[name] = points.clip(edges[0] + 0.5, edges[-1] - 0.5)
                continue
            widths, start = widths / warp.slope(nodes), warp.t(np.array(edges[0]))
            points = warp.x(start + np.cumsum(widths)[at] - widths[at] * rng.random(len(at)))
            proposals[name] = points = points.clip(edges[0], edges[-1])
            log_ratios += np.log(warp.slope(points) / warp.slope(nodes[at]))
        log_ratios += np.einsum(
            "ij,ij->i", self.design.matrix(proposals) - self.features[chosen], lams[which]
        )
        log_ratios += self.log_base(proposals) - (self.log_weights - self.log_volumes)[chosen]
        current = np.arange(n)
        for proposed in np.arange(n, len(chosen)).reshape(-1, n):
            accept = -rng.exponential(size=n) < log_ratios[proposed] - log_ratios[current]
            current = np.where(accept, proposed, current)
        return proposals.iloc[current].reset_index(drop=True)

    def marginal(self, name: str, lams: Array) -> tuple[Array, Array]:
        if name not in self.edges:
            return super().marginal(name, lams)
        points, mass = super().marginal(name, lams[-1:])
        tail = 4e-3 if name in self.warps else 1e-5  # an open end may have a long one
        places = np.searchsorted(np.cumsum(mass), [tail, 0.1, 0.9, 1 - tail])
        low, first, last, high = points[places.clip(0, len(points) - 1)]
        if name in self.warps and last > first:
            low, high = max(low, first - 2 * (last - first)), min(high, last + 2 * (last - first))
        margin, edges = 0.15 * (high - low), self.edges[name]
        low, high = max(low - margin, edges[0]), min(high + margin, edges[-1])
        count = 200 if len(self.edges) == 1 else 60
        points = low + (high - low) * (np.arange(count) + 0.5) / count
        if self.warp(name).is_whole:
            count = len(points := np.unique(np.round(points)))
        others = self._positions[name] == 0
        rows = self.nodes[others].iloc[np.tile(np.arange(others.sum()), count)]
        rows = rows.assign(**{name: np.repeat(points, others.sum())})
        log_weights = np.tile(self.log_volumes[others], count) - np.log(self._axes[name][1][0])
        features, log_weights = self.design.matrix(rows), log_weights + self.log_base(rows)
        densities = []
        for part in slices(len(lams), max(len(rows), len(self.nodes))):
            log_z = logsumexp(self.features @ lams[part].T + self.log_weights[:, None], axis=0)
            values = np.exp(features @ lams[part].T + log_weights[:, None] - log_z)
            densities.append(values.reshape(count, others.sum(), -1).sum(axis=1))
        return points, np.hstack(densities)


def _short(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:g}"
