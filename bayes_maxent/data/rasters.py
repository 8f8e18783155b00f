"""Raster layers on one grid: values at points, a background sample, and maps, window by window."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import rasterio
from rasterio.windows import Window

from bayes_maxent.arrays import Array, slices
from bayes_maxent.data.geography import Grid
from bayes_maxent.data.layer_files import band_number, open_raster
from bayes_maxent.data.numbers import as_number, is_coded
from bayes_maxent.data.polygons import polygon_mask
from bayes_maxent.errors import InputError, listing
from bayes_maxent.files import RASTER_DRIVERS, PathLike, band_of, replacing
from bayes_maxent.progress import progress

_WINDOW_CELLS = 400_000
_MASK = "study_area"
# The ends of the integer types mean "no data" even in a file that does not say so.
_NO_DATA = (-(2**15), 1 - 2**15, 2**15 - 1, 2**16 - 1, -(2**31), 1 - 2**31, 2**31 - 1, 2**32 - 1)


@dataclass(frozen=True)
class Layers:
    bands: dict[str, tuple[Any, int]]  # each one's file, and its number there
    grid: Grid
    missing: Sequence[float]
    covers: Callable[[Window], Array] | None = None  # which cells lie in the study area

    @property
    def files(self) -> list[Path]:
        return [Path(file.name) for file, _ in self.bands.values()]

    def _cells(self, window: Window) -> Array:
        rows, columns = (np.arange(own.start, own.stop) for own in window.toslices())
        return (rows[:, None] * self.grid.shape[1] + columns).ravel()

    def _strips(self) -> list[Window]:
        height, width = self.grid.shape
        return [Window.from_slices(own, (0, width)) for own in slices(height, width, _WINDOW_CELLS)]

    def windows(self) -> Iterator[tuple[Window, pd.DataFrame]]:
        """Strips of rows, each as a table indexed by cell number. Missing cells are NaN."""
        empty, is_ever_complete = set(self.bands), False
        for window in self._strips():
            columns = {name: self._read(name, window) for name in self.bands}
            empty = {name for name in empty if np.isnan(columns[name]).all()}
            values = pd.DataFrame(columns, self._cells(window))
            if self.covers:
                values[~self.covers(window)] = np.nan
            is_ever_complete = is_ever_complete or values.notna().all(axis=1).any()
            yield window, values
        if empty:
            raise InputError(f"The layer {min(empty)!r} has no values: every cell is missing.")
        if not is_ever_complete:
            raise InputError(
                f"No cell{' of the study area' * bool(self.covers)} has a value in all of the "
                f"layers {listing(self.bands)}."
            )

    def _read(self, name: str, window: Window) -> Array:
        file, band = self.bands[name]
        try:
            stored = (
                file.read(band, window=window, masked=True).astype(float).filled(np.nan).ravel()
            )
        except rasterio.RasterioIOError as error:
            raise InputError(f"The layer {name!r} is damaged or cut short: {error}") from None
        stored[is_coded(stored, self.missing) | ~(np.abs(stored) < 1e20)] = np.nan
        return stored * file.scales[band - 1] + file.offsets[band - 1]

    def at(self, cells: Array) -> tuple[pd.DataFrame, Array]:
        """The values at these cells, and which of them lie outside the study area."""
        values, is_outside = (
            np.full((len(cells), len(self.bands)), np.nan),
            np.zeros(len(cells), bool),
        )
        rows, columns = np.divmod(cells, self.grid.shape[1])
        for strip in self._strips():
            own = np.flatnonzero((rows >= strip.row_off) & (rows < strip.row_off + strip.height))
            if len(own):
                window = Window.from_slices(
                    *((v.min(), v.max() + 1) for v in (rows[own], columns[own]))
                )
                places = np.searchsorted(self._cells(window), cells[own])
                values[own] = np.column_stack([self._read(n, window)[places] for n in self.bands])
                is_outside[own] = ~self.covers(window)[places] if self.covers else False
        return pd.DataFrame(values, cells, list(self.bands)), is_outside

    def sample(self, size: int, seed: int) -> pd.DataFrame:
        """Of the cells that all layers have."""
        rng, sample, keys = np.random.default_rng(seed), pd.DataFrame(), np.empty(0)
        for _, values in self.windows():
            usable = values.dropna()
            keys = np.append(keys, rng.random(len(usable)))
            lowest = np.sort(np.argsort(keys)[:size])
            sample, keys = pd.concat([sample, usable]).iloc[lowest], keys[lowest]
        return sample


def write_map(
    grid: Grid,
    pieces: Iterable[tuple[Window, pd.DataFrame]],
    path: PathLike,
    inputs: Iterable[PathLike],
) -> None:
    """A GeoTIFF with one band for each column of the pieces."""
    with replacing(path, inputs, ".tif") as draft:
        _verify(draft, _write_bands(grid, pieces, draft))
    for suffix in (".aux.xml", ".ovr", ".msk"):  # a GIS would show the old map from these
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def _write_bands(
    grid: Grid, pieces: Iterable[tuple[Window, pd.DataFrame]], path: Path
) -> list[tuple[Window, int]]:
    """Returns each window with the checksum of its values."""
    (height, width), output, written = grid.shape, None, []
    with progress("Mapping", height) as report, ExitStack() as stack:
        for window, bands in pieces:
            if output is None:
                layout = width, height, bands.shape[1], grid.crs, grid.transform
                opened = rasterio.open(
                    path, "w", "GTiff", *layout, "float32", np.nan, bigtiff="if_safer"
                )
                output = stack.enter_context(opened)
                output.descriptions = list(bands)
            cube = np.ascontiguousarray(bands.T, np.float32).reshape(bands.shape[1], -1, width)
            output.write(cube, window=window)
            written.append((window, _checksum(cube)))
            report(window.row_off + window.height)
    return written


def thumbnails(path: Path, most: int) -> tuple[dict[str, Array], tuple[float, ...]]:
    """A map's bands with at most so many cells a side, and its left, right, bottom and top."""
    with rasterio.open(path, driver="GTiff") as file:
        step = max(1, max(file.shape) / most)
        bands = file.read(out_shape=tuple(max(1, round(size / step)) for size in file.shape))
        left, bottom, right, top = file.bounds
        return dict(zip(file.descriptions, bands, strict=True)), (left, right, bottom, top)


def _checksum(values: Array) -> int:
    return zlib.crc32(np.nan_to_num(values, nan=-np.inf).data)


def _verify(path: Path, written: list[tuple[Any, int]]) -> None:
    """GDAL writes the last blocks as it closes a file, and then keeps quiet about a full disk."""
    with rasterio.open(path, driver="GTiff") as file:
        if any(_checksum(file.read(window=window)) != own for window, own in written):
            raise OSError("it was cut short, so the disk may be full")


@contextmanager
def open_layers(
    paths: Mapping[str, Path], missing: Sequence[str] = (), study_area: PathLike | None = None
) -> Iterator[Layers]:
    """`missing` lists further codes for a cell without a value."""
    is_mask = study_area and band_of(Path(study_area))[0].suffix.lower() in RASTER_DRIVERS
    with rasterio.Env(GDAL_CACHEMAX=256 * 2**20), ExitStack() as stack:
        bands, files = {}, dict[Path, Any]()
        for name, path in {**paths, **({_MASK: Path(study_area or "")} if is_mask else {})}.items():
            path, band = band_of(path)
            files[path] = files.get(path) or stack.enter_context(open_raster(name, path))
            bands[name] = files[path], band_number(name, files[path], band)
        grids = {name: Grid(own.shape, own.transform, own.crs) for name, (own, _) in bands.items()}
        first = next((name for name, grid in grids.items() if grid.crs), next(iter(grids)))
        for name, grid in grids.items():
            grids[first].require_same(grid, f"The layer {name!r}", repr(first))
        whole = Layers(bands, grids[first], [*_NO_DATA, *map(as_number, missing)])
        layers = replace(whole, bands={name: bands[name] for name in paths})
        if is_mask:
            yield replace(layers, covers=lambda own: np.nan_to_num(whole._read(_MASK, own)) != 0)
        elif study_area:
            yield replace(layers, covers=polygon_mask(Path(study_area), layers.grid))
        else:
            yield layers
