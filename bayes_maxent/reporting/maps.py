"""Pictures of the maps that lie beside the fits of many species."""

from pathlib import Path

import numpy as np

from bayes_maxent.arrays import Array
from bayes_maxent.manifest import folder_of
from bayes_maxent.reporting.blocks import Block, Image, number
from bayes_maxent.reporting.canvas import panel, short
from bayes_maxent.results.fits import Fits

_MOST_SPECIES = 24


def _bands(path: Path, pixels: int) -> tuple[dict[str, Array], tuple[float, ...]]:
    from bayes_maxent.data.rasters import thumbnails

    return thumbnails(path, pixels)


def _picture(
    cells: Array, extent: tuple[float, ...], label: str, colors: str, is_change: bool = False
) -> Image:
    axes, top = panel("", "", (4.6, 3.7)), np.nanmax(np.abs(cells), initial=1e-9)
    drawn = axes.imshow(
        cells, colors, vmin=-top * is_change, vmax=top, extent=extent, interpolation="none"
    )
    axes.figure.colorbar(drawn, label=label, shrink=0.7)
    axes.locator_params(nbins=4)
    return Image(axes.figure, f"A map of {label}", label)


def richness(fits: Fits) -> list[Block]:
    if not (path := fits.folder / "richness.tif").exists():
        return []
    bands, extent = _bands(path, 500)
    width = bands["upper"] - bands["lower"]
    images = [
        _picture(bands["mean"], extent, "species", "viridis"),
        _picture(width, extent, "width of the 90% interval", "magma_r"),
    ]
    finding = (
        f"A typical cell lies in the range of {number(np.nanmedian(bands['mean']), 2)} of the "
        f"{len(fits):,} species, and the richest in that of {number(np.nanmax(bands['mean']), 2)}."
    )
    reading = "A species' range is the most suitable land that holds nine in ten of its presences."
    for name in getattr(fits.spec, "futures", {}):
        if (path := fits.folder / f"richness-change-{folder_of(name).name}.tif").exists():
            change, extent = _bands(path, 500)
            images.append(
                _picture(change["mean"], extent, f"change of species, {short(name)}", "BrBG", True)
            )
            is_clear = (change["lower"] > 0) | (change["upper"] < 0)
            share = 100 * is_clear.sum() / np.isfinite(change["mean"]).sum()
            finding += f" For {name}, richness clearly changes in {number(share, 2)}% of cells."
    return [Block("Richness", finding, f"{reading} The maps are richness*.tif.", images)]


def ranges(fits: Fits) -> list[Block]:
    """Of the species with the most records."""
    paths = {value: fits.folder / folder_of(value) / "range.tif" for value in fits}
    mapped = sorted(
        (v for v in paths if paths[v].exists()), key=lambda v: -(fits.outcomes[v].n or 0)
    )
    images = []
    for value in sorted(mapped[:_MOST_SPECIES]):
        (bands, extent), axes = _bands(paths[value], 160), panel("", "", (2.2, 2))
        axes.imshow(
            bands["in_range"], "YlGn", vmin=-0.15, vmax=1, extent=extent, interpolation="none"
        )
        axes.set_axis_off()
        axes.set_title(f"{short(value, 26)} ({fits.outcomes[value].n:,})")
        images.append(Image(axes.figure, f"The range of {value}", value, is_small=True))
    reading = (
        "The probability that each cell is in the range: dark is sure, and pale is surely not. In "
        "brackets is the number of presences. Each fit's folder has its map, as range.tif."
    ) + f" These are the {_MOST_SPECIES} with the most presences." * (len(mapped) > _MOST_SPECIES)
    return [Block("Ranges", reading=reading, images=images)] if images else []
