"""GeoTIFF layers on one grid: values at points, a background sample, and maps, window by window."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array, slices
from bayes_maxent.errors import InputError
from bayes_maxent.files import PathLike, existing, replacing
from bayes_maxent.progress import progress

try:
    import rasterio
    from rasterio import warp
    from rasterio.windows import Window
except ImportError:
    raise InputError(
        "GeoTIFF layers need rasterio: install bayes-maxent with its `rasters` extra."
    ) from None

_WINDOW_CELLS = 100_000
_MISSING = -9999


@dataclass(frozen=True)
class Layers:
    files: dict[str, Any]

    @property
    def grid(self) -> Any:
        return next(iter(self.files.values()))

    def windows(self) -> Iterator[tuple[slice, pd.DataFrame]]:
        """Strips of rows, each as a table indexed by cell number. Missing cells are NaN."""
        height, width = self.grid.shape
        for strip in slices(height, width, _WINDOW_CELLS):
            window, columns = Window.from_slices(strip, (0, width)), {}
            for name, file in self.files.items():
                stored = (
                    file.read(1, window=window, masked=True).astype(float).filled(np.nan).ravel()
                )
                stored[(stored == _MISSING) | ~(np.abs(stored) < 1e38)] = np.nan
                columns[name] = stored * file.scales[0] + file.offsets[0]
            yield strip, pd.DataFrame(columns, index=range(strip.start * width, strip.stop * width))

    def cells_at(self, x: Array, y: Array, crs: str | None) -> Array:
        """The cell number of each point; -1 off the grid."""
        if crs and self.grid.crs:
            x, y = _projected(x, y, crs, self.grid.crs)
        columns, rows = np.floor(~self.grid.transform @ (x, y))
        is_on = (
            (rows >= 0) & (rows < self.grid.height) & (columns >= 0) & (columns < self.grid.width)
        )
        return np.where(is_on, rows * self.grid.width + columns, -1).astype(np.int64)

    def centres(self, cells: Array) -> tuple[Array, Array]:
        rows, columns = np.divmod(cells, self.grid.width)
        return self.grid.transform @ (columns + 0.5, rows + 0.5)

    def extract(
        self, cells: Array, background: int, seed: int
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
        """One band for each column that `compute` returns."""
        grid, sources = self.grid, [*inputs, *(file.name for file in self.files.values())]
        with (
            replacing(path, sources) as draft,
            progress("Mapping", grid.height) as report,
            ExitStack() as stack,
        ):
            output = None
            for strip, values in self.windows():
                bands = compute(values)
                if output is None:
                    shape = {"height": grid.height, "width": grid.width, "count": bands.shape[1]}
                    place = {"crs": grid.crs, "transform": grid.transform, "nodata": np.nan}
                    opened = rasterio.open(
                        draft, "w", "GTiff", **shape, **place, dtype="float32", bigtiff="if_safer"
                    )
                    output = stack.enter_context(opened)
                    output.descriptions = list(bands)
                cube = bands.to_numpy(np.float32).T.reshape(bands.shape[1], -1, grid.width)
                output.write(cube, window=Window.from_slices(strip, (0, grid.width)))
                report(strip.stop)


def _projected(x: Array, y: Array, source: str, target: Any) -> tuple[Array, Array]:
    try:
        crs = rasterio.CRS.from_user_input(source)
    except rasterio.errors.CRSError as error:
        raise InputError(
            f"`crs` {source!r} is not a coordinate system, such as EPSG:4326: {error}"
        ) from None
    known = np.isfinite(x + y)
    if crs.is_geographic and (np.abs(y[known]) > 90).any():
        raise InputError(
            f"A latitude of {y[np.abs(y) > 90][0]:g} is impossible. Check `coordinates` (x first) "
            "and `crs`."
        )
    points = np.full((2, len(x)), np.nan)
    points[:, known] = warp.transform(crs, target, x[known], y[known])
    return points[0], points[1]


@contextmanager
def open_layers(paths: Mapping[str, PathLike]) -> Iterator[Layers]:
    with rasterio.Env(GDAL_CACHEMAX=256 * 2**20), ExitStack() as stack:
        files = {}
        for name, path in paths.items():
            try:  # other drivers could follow a file's links to other files or hosts
                files[name] = stack.enter_context(rasterio.open(existing(path), driver="GTiff"))
            except rasterio.RasterioIOError as error:
                raise InputError(f"The layer {name!r} is not a readable GeoTIFF: {error}") from None
        (first, grid), *_ = files.items()
        for name, file in files.items():
            if file.count != 1:
                raise InputError(
                    f"The layer {name!r} has {file.count} bands. Save one band a file."
                )
            corners = [~grid.transform @ (file.transform @ c) for c in ((0, 0), file.shape[::-1])]
            differences = {
                "coordinate system": file.crs != grid.crs,
                "number of rows or columns": file.shape != grid.shape,
                "origin or cell size": not np.allclose(
                    corners, [(0, 0), grid.shape[::-1]], 0, 0.01
                ),
            }
            for what, differs in differences.items():
                if differs:
                    raise InputError(
                        f"The layer {name!r} has another {what} than {first!r}. Resample them to "
                        "one grid."
                    )
        yield Layers(files)
