"""Which file, and which band of it, holds each layer."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bayes_maxent.data.geography import rasterio
from bayes_maxent.data.headers import folded
from bayes_maxent.errors import InputError, listing, suggestion
from bayes_maxent.files import RASTER_DRIVERS, LayerFiles, band_of, existing, rasters_in


def relative_to(folder: Path, layers: LayerFiles) -> LayerFiles:
    if isinstance(layers, Mapping):
        return {name: folder / path for name, path in layers.items()}
    return folder / layers


def all_layers(layers: LayerFiles) -> dict[str, Path]:
    """A file of one band is named after itself, and a band by its description."""
    if isinstance(layers, Mapping):
        return {name: Path(path) for name, path in layers.items()}
    named = [own for file in _rasters(Path(layers)) for own in _bands(file)]
    return {name: _sole(name, named) or path for name, path in named}


def find_layers(
    layers: LayerFiles, names: Sequence[str], as_fitted: Mapping[str, str]
) -> dict[str, Path]:
    """Those named after the variables, or as the model's own files were."""
    if isinstance(layers, Mapping):
        found = all_layers(layers)
    else:
        files, found = [(file.stem, file) for file in _rasters(Path(layers))], {}
        for name in names:
            own, band = band_of(Path(as_fitted.get(name, name)))
            is_stack = band and Path(layers).is_file()  # of any name, with the same bands
            if not is_stack and (file := _sole(name, files)):
                found[name] = file
            elif file := files[0][1] if is_stack else _sole(own.stem, files):
                found[name] = Path(f"{file}#{band}") if band else file
        if set(names) - set(found):
            bands = [own for _, file in files for own in _bands(file)]
            found = {name: path for name in names if (path := _sole(name, bands))} | found
    if absent := [name for name in names if name not in found]:
        where = "" if isinstance(layers, Mapping) else f" in {Path(layers).name}"
        raise InputError(
            f"There is no layer for {listing(absent)}{where}. Name each file, or each band of a "
            "file, after its variable."
        )
    return {name: found[name] for name in names}


def _rasters(path: Path) -> list[Path]:
    if not path.is_dir():
        return [existing(path)]
    if not (files := rasters_in(path)):
        raise InputError(
            f"{str(path)!r} holds no layers. The formats are {listing(RASTER_DRIVERS)}."
        )
    return files


def _sole(name: str, named: list[tuple[str, Path]]) -> Path | None:
    alike = [path for own, path in named if folded(own) == folded(name)]
    if len(alike) > 1:
        raise InputError(
            f"Both {alike[0].name} and {alike[1].name} could be the layer {name!r}. Move one out "
            "of the folder, or rename it."
        )
    return next(iter(alike), None)


def _bands(path: Path) -> list[tuple[str, Path]]:
    with open_raster(path.stem, path) as file:
        if file.count == 1:
            return [(path.stem, path)]
        return [
            (name or f"band{number}", Path(f"{path}#{number}"))
            for number, name in enumerate(file.descriptions, 1)
        ]


def by_band_name(typed: str, folder: Path) -> str:
    """Another file's bands may come in another order, so a band's name is safer than its number."""
    path, band = band_of(folder / typed)
    if not band:
        return typed
    with open_raster(path.stem, path) as file:
        return f"{path.name}#{file.descriptions[band_number(typed, file, band) - 1] or band}"


def band_number(name: str, file: Any, band: str) -> int:
    numbers = {own: number for number, own in enumerate(file.descriptions, 1) if own}
    numbers |= {str(number): number for number in file.indexes}
    if not band and file.count > 1:
        raise InputError(
            f"The layer {name!r} has {file.count} bands. Name one, as in {Path(file.name).name}#1."
        )
    if band and band not in numbers:
        raise InputError(
            f"{Path(file.name).name} has no band {band!r}. {suggestion(band, numbers)}"
        )
    return numbers[band or "1"]


def open_raster(name: str, path: Path) -> Any:
    path = existing(path)
    try:
        file = rasterio.open(
            path.resolve(), driver=RASTER_DRIVERS.get(path.suffix.lower(), "GTiff")
        )
        for beside in path.resolve().parent.iterdir():  # GDAL would open these in any format
            if beside.name.lower() in (f"{path.name}.msk".lower(), f"{path.name}.ovr".lower()):
                rasterio.open(beside, driver="GTiff").close()
    except rasterio.RasterioIOError as error:
        raise InputError(
            f"The layer {name!r} cannot be read. The formats are {listing(RASTER_DRIVERS)}. {error}"
        ) from None
    if file.tags(ns="OVERVIEWS"):
        raise InputError(f"The layer {name!r} points at another file. Save it again without that.")
    return file
