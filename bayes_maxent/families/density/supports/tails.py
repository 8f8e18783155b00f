"""From panels around the data to panels that reach so far into each open end that Z is exact."""

from dataclasses import replace
from itertools import compress, product

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array
from bayes_maxent.errors import InputError, listing
from bayes_maxent.families.density.supports.grid import Grid
from bayes_maxent.inference.newton import maximize
from bayes_maxent.likelihoods.base import Penalized

# The size of the scaled features at which the panels end, stage by stage. Beyond the last,
# rounding error would matter more than the mass that is left out.
_REACHES = 10.0 ** np.arange(2, 10)
_FAR = 1e6
_NOMINAL_N = 1e4


def _middle(grid: Grid, name: str) -> float:
    warp = grid.warp(name)
    x = float(warp.even(np.array(grid.edges[name])[[0, -1]], 3)[1])
    return round(x) if warp.is_whole else x


def _along(grid: Grid, columns: dict[str, Array]) -> pd.DataFrame:
    """States with these values, and central ones of the other variables."""
    states = grid.nodes.iloc[np.zeros(len(next(iter(columns.values()))), int)]
    return states.assign(**{name: _middle(grid, name) for name in grid.edges} | columns)


def with_singular_ends(grid: Grid) -> Grid:
    """An end at which a feature or the base measure is not finite becomes an open one."""
    for name, edges in grid.edges.items():
        warp = grid.warp(name)
        ends = np.array([warp.low, warp.high] if name in grid.warps else [edges[0], edges[-1]])
        states = _along(grid, {name: np.where(np.isfinite(ends), ends, edges[len(edges) // 2])})
        values = [grid.design.with_offsets.matrix(states), grid.log_of_base(states)]
        is_singular = ~np.isfinite(np.column_stack(values)).all(axis=1) & np.isfinite(ends)
        marks = list(grid.design.usage.constants) * bool(
            grid.design.usage.steps or grid.design.usage.kinks
        )
        if is_singular.any() and not warp.is_whole:
            grid = grid.opened(name, *ends, is_singular=tuple(map(bool, is_singular)), marks=marks)
    return grid


def with_far_ends(grid: Grid, rows: pd.DataFrame) -> Grid:
    """So does an end that lies many times the data's range beyond them."""
    for name, edges in grid.edges.items():
        low, high = rows[name].min(), rows[name].max()
        is_far = np.array([low - edges[0], edges[-1] - high]) > 10 * (high - low)
        if is_far.any() and name not in grid.warps:
            grid = grid.opened(name, edges[0], edges[-1], is_far=is_far.tolist()).near(rows)
    return grid


def crossings(grid: Grid, means: Array) -> pd.DataFrame:
    """States around those at which a feature equals its mean, to stand in for data."""
    columns = {}
    for name, warp in grid.warps.items():
        first, last = warp.t(warp.limits).clip(-40, 40)
        x = warp.x(np.linspace(first, last, 8000)).clip(*warp.limits)
        x = np.round(x).clip(warp.low, warp.high) if warp.is_whole else x
        own = [block == {name} for block in grid.design.blocks]
        gaps = (grid.design.matrix(_along(grid, {name: x})) - means)[:, own]
        is_crossed = (np.sign(gaps[1:]) * np.sign(gaps[:-1]) <= 0) & (gaps[1:] != gaps[:-1])
        found = np.flatnonzero(is_crossed.any(axis=1))
        low, high = x[[found.min(), found.max() + 1]] if len(found) else grid.edges[name][::-1][:2]
        columns[name] = np.linspace(low, high, 50)
    return _along(grid, columns).reset_index(drop=True)


def _outward(grid: Grid, name: str, side: int) -> Array:
    """Values of x from the last edge to the limit."""
    warp = grid.warps[name]
    start, limit = warp.t(np.array([grid.edges[name][-side], warp.limits[side]]))
    x = warp.x(start + (limit - start) * np.geomspace(1e-4, 1, 200)).clip(*warp.limits)
    return np.trunc(x) if warp.is_whole else x


def _sizes(grid: Grid, name: str, x: Array, centre: Array, transform: Array) -> Array:
    """Of the scaled features; infinite from where they or the base measure overflow."""
    states = _along(grid, {name: x})
    features = grid.design.with_offsets.matrix(states)
    is_sound = (np.abs(features) < 1e140).all(axis=1) & np.isfinite(grid.log_of_base(states))
    scaled = (np.where(is_sound[:, None], features[:, : len(centre)], 0) - centre) @ transform
    return np.maximum.accumulate(np.where(is_sound, np.abs(scaled).max(axis=1), np.inf))


def falling_direction(grid: Grid, centre: Array, transform: Array) -> Array:
    """A θ at which the density falls toward every open end. Refuses features that have none."""
    from scipy.optimize import linprog

    pairs = []
    for name, warp in grid.warps.items():
        middle = _middle(grid, name)
        own = [np.array([middle, middle])]
        for side in compress((0, 1), warp.is_open):
            x = _outward(grid, name, side)
            x = x[np.isfinite(_sizes(grid, name, x, centre, transform))]
            own += [x[[max(len(x) - 5, 0), -1]]] if len(x) else []
        pairs.append(own)
    corners = np.array(list(product(*pairs))[1:]).transpose(1, 2, 0)  # variables, pair, corners
    states = _along(grid, {n: x.ravel() for n, x in zip(grid.warps, corners, strict=True)})
    heights = grid.log_of_base(states) + grid.design.keeping(grid.design.offsets).matrix(
        states
    ).sum(axis=1)
    heights += sum(np.log(warp.slope(states[n].to_numpy())) for n, warp in grid.warps.items())
    with np.errstate(all="ignore"):
        before, after = np.split(
            np.column_stack([grid.design.matrix(states) @ transform, heights]), 2
        )
        rises = (after - before) / np.abs(after - before).max(axis=1, keepdims=True)
    rises = rises[np.isfinite(rises).all(axis=1)]
    slopes = np.hstack([rises[:, :-1], -rises[:, :-1]])
    solution = linprog(np.ones(slopes.shape[1]), slopes, -1e-3 - rises[:, -1], bounds=(0, 1e3))
    if not solution.success and any(any(warp.is_far) for warp in grid.warps.values()):
        raise _too_slow(grid)
    if not solution.success:
        raise InputError(
            f"The features {listing(grid.design.names)} cannot be normalized with "
            f"{grid.describe()}: Z is infinite at every λ, or wherever one of them counts. Add a "
            "feature that outgrows the rest toward each end, such as an even power, or state "
            "finite bounds."
        )
    direction = np.subtract(*np.split(solution.x, 2))
    return direction / (np.abs(direction).max() or 1)


def _reaching(grid: Grid, bulk: Grid, centre: Array, transform: Array, reach: float) -> Grid:
    """With a further panel toward each open end, up to where the features have that size."""
    for name, warp in bulk.warps.items():
        for side in compress((0, 1), warp.is_open):
            x = _outward(bulk, name, side)
            sizes = _sizes(bulk, name, x, centre, transform)
            start, end = warp.t(
                np.append([grid.edges[name][-side], x[0]], x[sizes < reach])[[0, -1]]
            )
            length = (end - start) * (2 * side - 1)
            if length > 1 or (length > 0.05 and reach == _REACHES[-1]):
                steps = np.append(
                    4.0 ** np.arange(1, 6)[4.0 ** np.arange(1, 6) < length / 2], length
                )
                more = warp.snapped(warp.x(start + steps * (2 * side - 1)))
                edges = np.union1d(grid.edges[name], more).tolist()
                grid = grid.replace(edges=grid.edges | {name: edges})
    return grid


def extended(
    bulk: Grid, means: Array, lam: Array, transform: Array, ridge: Array
) -> tuple[Grid, Array, bool]:
    """The whole grid; the solution on it, from that on the bulk; and whether it has the means.

    If not, it lies at the edge of where Z is finite, and a speck of mass far out makes up for them.
    The `ridge` holds the coordinates of θ that the means leave open.
    """
    grid, theta = bulk, np.linalg.solve(transform, lam)
    direction = falling_direction(bulk, means, transform)
    for reach in _REACHES:
        grid = _reaching(grid, bulk, means, transform, reach)
        for _ in range(30):
            points = grid.points(means, transform, np.array([_NOMINAL_N]), means[None])
            points = replace(points, outer=np.empty(0, int))
            target = Penalized(points, np.diag(ridge * _NOMINAL_N))
            starts = theta + np.append(0, np.geomspace(1e-10, 100, 25))[:, None] * direction
            theta = max(starts, key=lambda start: target.value_and_gradient(start)[0])
            theta = maximize(target, theta).point
            if (finer := grid.refined((transform @ theta)[None], 1e-6)) in (None, grid):
                break
            grid = finer or grid
    warps = {name: warp.replace(is_extended=True) for name, warp in grid.warps.items()}
    grid, lam = grid.replace(warps=warps), transform @ theta
    masses = grid.masses(lam[None])[:, 0]
    if masses[grid.outer].sum() > 1e-4:
        raise _too_slow(grid)
    sizes = np.abs((grid.features - means) @ transform).max(axis=1)
    return grid, lam, bool(masses @ (sizes * (sizes > _FAR)) < 1e-4)


def _too_slow(grid: Grid) -> InputError:
    return InputError(
        f"Z cannot be computed with {grid.describe()}: the density falls so slowly toward an "
        "end that floating point cannot follow it. State bounds nearer to the data."
    )
