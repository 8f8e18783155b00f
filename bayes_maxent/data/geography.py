"""Where a raster's cells lie on the Earth, and how large they are."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array
from bayes_maxent.errors import InputError

try:
    import rasterio
    from rasterio import warp
except ImportError:
    raise InputError(
        "Layers and distances need rasterio: install bayes-maxent with its `rasters` extra."
    ) from None

_GEOCENTRIC = "EPSG:4978"


def coordinate_system(name: str) -> Any:
    try:
        return rasterio.CRS.from_user_input(name)
    except rasterio.errors.CRSError as error:
        raise InputError(
            f"`crs` {name!r} is not a coordinate system, such as EPSG:4326: {error}"
        ) from None


@dataclass(frozen=True)
class Locations:
    """Points as the numbers of their cells; -1 for those that lie in none."""

    cells: Array
    has_coordinates: Array
    grid: Grid

    def faults(self, values: pd.DataFrame, is_outside: Array) -> dict[str, Array]:
        """Why some points have no `values`, each reason with the points that it applies to."""
        return {
            "the coordinates are missing": ~self.has_coordinates,
            "the point is off the layers": self.cells < 0,
            "the point is outside the study area": is_outside,
            **{
                f"the layer {name} has no value there": values[name].isna().to_numpy()
                for name in values
            },
        }


@dataclass(frozen=True)
class Grid:
    shape: tuple[int, int]
    transform: Any
    crs: Any

    def require_same(self, other: Grid, theirs: str, ours: str) -> None:
        if what := self._difference(other):
            raise InputError(f"{theirs} has another {what} than {ours}. Resample them to one grid.")

    def _difference(self, other: Grid) -> str | None:
        """A layer that names no coordinate system has that of the others."""
        ends = [(0, 0), self.shape[::-1]]
        if self.crs and other.crs and not self._has_system(other.crs):
            return "coordinate system"
        if other.shape != self.shape:
            return "number of rows or columns"
        corners = [~self.transform @ (other.transform @ end) for end in ends]
        return None if np.allclose(corners, ends, 0, 0.01) else "origin or cell size"

    def _has_system(self, crs: Any) -> bool:
        """A .prj file words the same system differently."""
        return crs == self.crs or crs.to_proj4() == self.crs.to_proj4() != ""

    @property
    def could_be_degrees(self) -> bool:
        x, y = self.centres(np.array([0, self.shape[0] * self.shape[1] - 1]))
        return bool(np.abs(x).max() <= 360 and np.abs(y).max() <= 90)

    def centres(self, cells: Array) -> tuple[Array, Array]:
        rows, columns = np.divmod(cells, self.shape[1])
        return self.transform @ (columns + 0.5, rows + 0.5)

    def locate(self, x: Array, y: Array, crs: Any) -> Locations:
        """`crs` is that of the points."""
        has_coordinates = np.isfinite(x + y)
        if crs and crs.is_geographic and (is_impossible := np.abs(y) > 90).any():
            if is_impossible.sum() > has_coordinates.sum() / 20:
                raise InputError(
                    f"A latitude of {y[is_impossible][0]:g} is impossible. Check `coordinates` "
                    "(x first) and `crs`."
                )
            y = np.where(is_impossible, np.nan, y)
        if crs and crs != self.crs:
            x, y, _ = _transformed(crs, self.crs, x, y)
        if self.crs and self.crs.is_geographic:  # a grid may cross 180°, or run from 0° to 360°
            west = min((self.transform @ (end, 0))[0] for end in (0, self.shape[1]))
            x = np.where(
                (np.abs(x) <= 360) & ((x < west) | (x >= west + 360)), (x - west) % 360 + west, x
            )
        columns, rows = np.floor(~self.transform @ (x, y))
        is_on = (rows >= 0) & (rows < self.shape[0]) & (columns >= 0) & (columns < self.shape[1])
        cells = np.where(is_on, rows * self.shape[1] + columns, -1).astype(np.int64)
        return Locations(cells, has_coordinates, self)

    @property
    def is_on_earth(self) -> bool:
        return bool(self.crs and (self.crs.is_geographic or self.crs.is_projected))

    def _areas(self, cells: Array) -> Array:
        """In km²; NaN outside the projection's domain."""
        rows, columns = np.divmod(cells, self.shape[1])
        west, east, north, south = (
            in_space(np.array(self.transform @ (columns + dx, rows + dy)), self.crs)
            for dx, dy in ((0.4, 0.5), (0.6, 0.5), (0.5, 0.4), (0.5, 0.6))
        )
        return np.linalg.norm(np.cross(east - west, north - south), axis=1) / 0.2**2

    def areas_of_rows(self, rows: slice) -> Array:
        """Of each cell, in km²; or 1, if the grid is nowhere. Area changes slowly along a row."""
        numbers, columns = np.arange(rows.start, rows.stop), np.arange(self.shape[1])
        if not self.is_on_earth:
            return np.ones(len(numbers) * len(columns))
        knots = np.unique(np.linspace(0, columns[-1], 33).astype(int))
        areas = self._areas((numbers[:, None] * len(columns) + knots).ravel())
        areas = pd.DataFrame(areas.reshape(-1, len(knots))).ffill(axis=1).bfill(axis=1).fillna(0)
        return np.concatenate([np.interp(columns, knots, own) for own in areas.to_numpy()])

    def counts_by_area(self, cells: Array) -> Array:
        """How often each of these cells must count for them to sample the ground evenly.

        Toward the poles, a cell of one degree shrinks. The counts are whole, and add up to the
        number of cells.
        """
        if not self.is_on_earth:
            return np.ones(len(cells))
        areas = self._areas(cells)
        if not np.isfinite(areas).any() or np.nanmax(areas) < 1.01 * np.nanmin(areas):
            return np.ones(len(cells))
        areas = np.nan_to_num(areas)
        return np.diff(np.rint(np.cumsum(areas / areas.mean())), prepend=0)


def in_space(points: Array, crs: Any) -> Array:
    """From (2, points) to (points, 3), in km from the Earth's centre."""
    return _transformed(crs, _GEOCENTRIC, *points).T / 1000


def _transformed(source: Any, target: Any, x: Array, y: Array) -> Array:
    """As (3, points); NaN for a point outside either system's domain."""
    points, known = np.full((3, len(x)), np.nan), np.isfinite(x + y)
    try:
        points[:, known] = warp.transform(source, target, x[known], y[known], np.zeros(known.sum()))
    except Exception:  # GDAL fails all points for one, with errors that rasterio does not export
        if len(x) > 1:
            halves = zip(np.array_split(x, 2), np.array_split(y, 2), strict=True)
            return np.hstack([_transformed(source, target, *half) for half in halves])
    return np.where(np.isfinite(points), points, np.nan)
