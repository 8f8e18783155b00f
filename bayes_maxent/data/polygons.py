"""A study area that is drawn as polygons."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field, FiniteFloat, TypeAdapter, ValidationError
from rasterio import Affine, features, warp
from rasterio.windows import Window

from bayes_maxent.arrays import Array
from bayes_maxent.data.geography import Grid, coordinate_system
from bayes_maxent.errors import InputError
from bayes_maxent.files import existing

_CORNERS = TypeAdapter(list[list[list[Annotated[list[FiniteFloat], Field(min_length=2)]]]])


def polygon_mask(path: Path, grid: Grid) -> Callable[[Window], Array]:
    """From a window of the grid to whether each cell's centre lies in the GeoJSON's polygons."""
    try:
        contents = json.loads(existing(path).read_bytes())
        shapes = _polygons(contents)
        name = contents.get("crs", {}).get("properties", {}).get("name", "EPSG:4326")
    except json.JSONDecodeError, UnicodeError, AttributeError, TypeError:
        raise InputError(
            f"The study area {path.name} is neither GeoJSON nor a raster. Export it as one."
        ) from None
    shapes = [_with_numbers(own, path.name) for own in shapes]
    if not shapes or not all(map(features.is_valid_geom, shapes)):
        raise InputError(f"The study area {path.name} must hold polygons.")
    crs = coordinate_system(name)
    if crs.is_geographic and max(np.abs(features.bounds(own)).max() for own in shapes) > 360:
        raise InputError(f"{path.name} is not in degrees, as GeoJSON is. Export it in EPSG:4326.")
    if grid.crs and grid.crs.is_projected:
        shapes = warp.transform_geom(crs, grid.crs, shapes)
    elif not crs.is_geographic and grid.could_be_degrees:
        shapes = warp.transform_geom(crs, grid.crs or "EPSG:4326", shapes)
    turns = (0, -360, 360) if grid.could_be_degrees else (0,)  # a grid may run from 0° to 360°

    def covers(window: Window) -> Array:
        corner = grid.transform @ Affine.translation(window.col_off, window.row_off)
        size = window.height, window.width
        masks = [
            features.geometry_mask(shapes, size, Affine.translation(turn, 0) @ corner, invert=True)
            for turn in turns
        ]
        return np.any(masks, axis=0).ravel()

    return covers


def _with_numbers(shape: dict[str, Any], source: str) -> dict[str, Any]:
    """GDAL would crash on a corner that is anything else."""
    corners = shape.get("coordinates")
    try:
        polygons = _CORNERS.validate_python([corners] if shape["type"] == "Polygon" else corners)
    except ValidationError as error:
        found = repr(error.errors()[0]["input"])[:40]
        raise InputError(f"A corner in {source} must be two numbers, but has {found}.") from None
    return {"type": "MultiPolygon", "coordinates": polygons}


def _polygons(own: Any) -> list[Any]:
    if own.get("type") in ("Polygon", "MultiPolygon"):
        return [own]
    parts = [*own.get("features", []), *own.get("geometries", []), own.get("geometry")]
    return [polygon for part in filter(None, parts) for polygon in _polygons(part)]
