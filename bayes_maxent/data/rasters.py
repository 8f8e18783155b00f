"""Raster layers on one grid: values at points, a background sample, and maps, window by window."""

import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array, slices
from bayes_maxent.data.numbers import as_number, is_coded
from bayes_maxent.errors import InputError, listing
from bayes_maxent.files import PathLike, existing, replacing
from bayes_maxent.progress import progress

try:
    import rasterio
    from rasterio.windows import Window

    from bayes_maxent.data.geography import Grid
except ImportError:
    raise InputError(
        "Layers need rasterio: install bayes-maxent with its `rasters` extra."
    ) from None

# Formats that hold their own cells. Others, such as VRT, can point at any file or host.
DRIVERS = {".tif": "GTiff", ".tiff": "GTiff", ".asc": "AAIGrid", ".bil": "EHdr", ".flt": "EHdr"}
DRIVERS |= {".grd": "RRASTER", ".rst": "RST", ".sdat": "SAGA"}

_WINDOW_CELLS = 100_000
# The ends of the integer types mean "no data" even in a file that does not say so.
_NO_DATA = (-(2**15), 1 - 2**15, 2**15 - 1, 2**16 - 1, -(2**31), 1 - 2**31, 2**31 - 1, 2**32 - 1)


@dataclass(frozen=True)
class Layers:
    files: dict[str, Any]
    grid: Grid
    missing: Sequence[float]

    def windows(self) -> Iterator[tuple[Any, pd.DataFrame]]:
        """Strips of rows, each as a table indexed by cell number. Missing cells are NaN."""
        height, width = self.grid.shape
        empty, is_ever_complete = set(self.files), False
        for strip in slices(height, width, _WINDOW_CELLS):
            window = Window.from_slices(strip, (0, width))
            values = pd.DataFrame(
                {name: self._read(name, window) for name in self.files},
                index=range(strip.start * width, strip.stop * width),
            )
            if not is_ever_complete:
                empty -= set(values.columns[values.notna().any()])
                is_ever_complete = values.notna().all(axis=1).any()
            yield window, values
        if empty:
            raise InputError(f"The layer {min(empty)!r} has no values: every cell is missing.")
        if not is_ever_complete:
            raise InputError(f"No cell has a value in all of the layers {listing(self.files)}.")

    def _read(self, name: str, window: Any) -> Array:
        file = self.files[name]
        try:
            stored = file.read(1, window=window, masked=True).astype(float).filled(np.nan).ravel()
        except rasterio.RasterioIOError as error:
            raise InputError(f"The layer {name!r} is damaged or cut short: {error}") from None
        stored[is_coded(stored, self.missing) | ~(np.abs(stored) < 1e20)] = np.nan
        return stored * file.scales[0] + file.offsets[0]

    def extract(
        self, cells: Array, background: int = 0, seed: int = 0
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """In one pass: the values at `cells`, and a sample of the cells that all layers have."""
        rng, found = np.random.default_rng(seed), []
        sample, keys = pd.DataFrame(), np.empty(0)
        for _, values in self.windows():
            found.append(values[values.index.isin(cells)])
            usable = values.dropna()
            keys = np.append(keys, rng.random(len(usable)))
            lowest = np.sort(np.argsort(keys)[:background])
            sample, keys = pd.concat([sample, usable]).iloc[lowest], keys[lowest]
        return pd.concat(found).reindex(cells), sample

    def write_map(
        self, compute: Callable[[pd.DataFrame], pd.DataFrame], path: PathLike, inputs: list[Path]
    ) -> None:
        """A GeoTIFF with one band for each column that `compute` returns."""
        sources = [*inputs, *(file.name for file in self.files.values())]
        with replacing(path, sources, ".tif") as draft:
            _verify(draft, self._write_bands(compute, draft))
        for suffix in (".aux.xml", ".ovr", ".msk"):  # a GIS would show the old map from these
            Path(f"{path}{suffix}").unlink(missing_ok=True)

    def _write_bands(
        self, compute: Callable[[pd.DataFrame], pd.DataFrame], path: Path
    ) -> list[tuple[Any, int]]:
        """Returns each window with the checksum of its values."""
        (height, width), output, written = self.grid.shape, None, []
        with progress("Mapping", height) as report, ExitStack() as stack:
            for window, values in self.windows():
                bands = compute(values)
                if output is None:
                    layout = width, height, bands.shape[1], self.grid.crs, self.grid.transform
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


def _checksum(values: Array) -> int:
    return zlib.crc32(np.nan_to_num(values, nan=-np.inf).data)


def _verify(path: Path, written: list[tuple[Any, int]]) -> None:
    """GDAL writes the last blocks as it closes a file, and then keeps quiet about a full disk."""
    with rasterio.open(path, driver="GTiff") as file:
        if any(_checksum(file.read(window=window)) != own for window, own in written):
            raise OSError("it was cut short, so the disk may be full")


@contextmanager
def open_layers(paths: Mapping[str, PathLike], missing: Sequence[str] = ()) -> Iterator[Layers]:
    """`missing` lists further codes for a cell without a value."""
    with rasterio.Env(GDAL_CACHEMAX=256 * 2**20), ExitStack() as stack:
        files = {name: stack.enter_context(_open(name, existing(p))) for name, p in paths.items()}
        first = next((name for name, file in files.items() if file.crs), next(iter(files)))
        grid = Grid(files[first].shape, files[first].transform, files[first].crs)
        for name, file in files.items():
            if what := grid.difference(Grid(file.shape, file.transform, file.crs)):
                raise InputError(
                    f"The layer {name!r} has another {what} than {first!r}. Resample them to "
                    "one grid."
                )
        yield Layers(files, grid, [*_NO_DATA, *map(as_number, missing)])


def _open(name: str, path: Path) -> Any:
    try:
        file = rasterio.open(path.resolve(), driver=DRIVERS.get(path.suffix.lower(), "GTiff"))
        for beside in path.resolve().parent.iterdir():  # GDAL would open these in any format
            if beside.name.lower() in (f"{path.name}.msk".lower(), f"{path.name}.ovr".lower()):
                rasterio.open(beside, driver="GTiff").close()
    except rasterio.RasterioIOError as error:
        raise InputError(
            f"The layer {name!r} cannot be read. The formats are {listing(DRIVERS)}. {error}"
        ) from None
    if file.count != 1:
        raise InputError(f"The layer {name!r} has {file.count} bands. Save one band a file.")
    if file.tags(ns="OVERVIEWS"):
        raise InputError(f"The layer {name!r} points at another file. Save it again without that.")
    return file
