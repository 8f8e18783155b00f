"""Maps of a species' range, of richness over species, and of how either changes.

At each posterior draw a cell is in a range or it is not. Every band and size summarizes that.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from pydantic import Field, ValidationError

from bayes_maxent.arrays import Array, serial_blas, slices, threaded
from bayes_maxent.data.columns import Reader
from bayes_maxent.data.tables import Table
from bayes_maxent.errors import InputError, counted
from bayes_maxent.families.estimates import interval, labelled, thinned
from bayes_maxent.families.predictors import read_inputs
from bayes_maxent.families.presence.niche import Niche
from bayes_maxent.families.presence.presence import Presence
from bayes_maxent.files import LayerFiles, PathLike
from bayes_maxent.model_file import explained
from bayes_maxent.results.prediction import opened_for
from bayes_maxent.spec import Keys, Positive, Share

if TYPE_CHECKING:
    from bayes_maxent.results.fit import Fit

_SIZES = ("range", "future range", "gained", "lost")


class _Options(Keys):
    omission: Share = 0.1
    threshold: Positive | None = None
    prob: Share = 0.9
    draws: int = Field(default=200, ge=20)


@dataclass
class _Species:
    niche: Niche
    thresholds: Array  # for each draw
    sizes: Array  # as (_SIZES, draws), over the cells so far

    @classmethod
    def of(cls, fit: Fit, options: _Options, rng: np.random.Generator) -> _Species:
        family, draws = fit.family, fit.robust.estimates().draws
        if not (isinstance(family, Presence) and len(draws)):
            raise InputError("A map of ranges needs a presence model with a posterior.")
        # Fits share a seed, so without a shuffle all species would err in the same direction.
        lams = np.resize(thinned(draws, options.draws), (options.draws, draws.shape[1]))
        niche = family.niche(rng.permutation(lams))
        thresholds = np.full(len(lams), options.threshold or 0.0)
        if options.threshold is None:
            thresholds = family.thresholds(niche, options.omission)
        return cls(niche, thresholds.astype(np.float32), np.zeros((len(_SIZES), len(lams))))

    def suitability(self, cells: pd.DataFrame) -> tuple[Array, Array]:
        """As (cells, draws), with NaN for an unseen label; and where it extrapolates."""
        rows = read_inputs(Reader(Table(cells, "the layers")), self.niche.design.inputs)[0]
        linear = self.niche.suitability
        values = np.empty((len(rows), len(self.thresholds)), np.float32)
        for part, eta in linear.in_blocks(linear.features(rows)):
            values[part] = linear.linked(eta).clip(0, 1e30)
        return values, self.niche.extrapolates(rows)


@dataclass
class _Mapper:
    species: list[_Species]
    is_richness: bool
    prob: float
    counts: Counter[str] = field(default_factory=Counter)

    def bands(self, climates: list[pd.DataFrame], areas: Array) -> pd.DataFrame:
        """`climates` holds some cells now, and perhaps the same cells later."""
        whole = np.flatnonzero(np.all([own.notna().all(axis=1) for own in climates], axis=0))
        names = ["mean", "lower", "upper", "extrapolates"]
        if not self.is_richness:
            names += ["in_range", *["gained", "lost"] * (len(climates) > 1)]
        found = np.full((len(areas), len(names)), np.nan)
        parts = [
            whole[part] for part in slices(len(whole), self.species[0].sizes.shape[1], 3_000_000)
        ]

        def of(part: Array) -> tuple[Array, list[Array]]:
            return self._of_cells([own.iloc[part] for own in climates], areas[part])

        for part, (bands, sizes) in zip(parts, threaded(of, parts), strict=True):
            found[part] = bands
            for own, size in zip(self.species, sizes, strict=True):
                own.sizes[: len(size)] += size
        self.counts["unseen"] += int(np.isnan(found[whole, 0]).sum())
        self.counts["beyond"] += int((found[whole, 3] > 0).sum())
        return pd.DataFrame(found, columns=names)

    def _of_cells(self, climates: list[pd.DataFrame], areas: Array) -> tuple[Array, list[Array]]:
        total = np.zeros((len(areas), len(self.species[0].thresholds)), np.float32)
        beyond, sizes, areas = np.zeros(len(areas)), [], areas.astype(np.float32)
        for own in self.species:
            values, extrapolates = zip(*map(own.suitability, climates), strict=True)
            # A label that a species has never met is outside its range.
            inside = [(cells >= own.thresholds).astype(np.float32) for cells in values]
            mapped = inside if self.is_richness else values
            total += mapped[1] - mapped[0] if len(climates) > 1 else mapped[0]
            if len(climates) > 1:
                kept = inside[0] * inside[1]
                inside += [inside[1] - kept, inside[0] - kept]
            sizes.append(np.array([areas @ cells for cells in inside]))
            beyond += extrapolates[-1] / len(self.species)
        chances = [cells.mean(axis=1, dtype=float) for cells in inside[-3:] if not self.is_richness]
        is_unseen = np.isnan(total[:, :1])
        mean, ends = total.mean(axis=1, dtype=float), interval(total, self.prob)
        bands = np.column_stack([mean, ends, beyond, *chances])
        return np.where(is_unseen, np.nan, bands), sizes


def map_ranges(
    fits: Mapping[str, Fit],
    layers: LayerFiles,
    path: PathLike,
    future: LayerFiles | None,
    study_area: PathLike | None,
    inputs: list[Path],
    stated: dict[str, Any],
) -> tuple[pd.DataFrame, list[str]]:
    """Each species' sizes, and notices. A single species goes by the name ""."""
    try:
        options = _Options.model_validate(stated)
    except ValidationError as error:
        raise InputError(f"The map: {explained(error)}") from None
    with serial_blas(), ExitStack() as stack:
        rng = np.random.default_rng(0)
        species = {name: _Species.of(fit, options, rng) for name, fit in fits.items()}
        needed = list(dict.fromkeys(n for own in species.values() for n in own.niche.design.inputs))
        family = next(iter(fits.values())).family
        assert isinstance(family, Presence)
        if family.spec.study_area and not study_area:
            raise InputError(
                f"The model has a study area, {family.spec.study_area}, on which a range's size "
                "depends. Name it again as the map's study area, or else say `everywhere`."
            )
        study_area = None if str(study_area) == "everywhere" else study_area
        climates = [
            stack.enter_context(opened_for(family, own, needed, study_area))
            for own in filter(None, [layers, future])
        ]
        from bayes_maxent.data.rasters import write_map

        grid, mapper = (
            climates[0].grid,
            _Mapper(list(species.values()), "" not in species, options.prob),
        )
        grid.require_same(climates[-1].grid, "The future", "the present")

        def pieces() -> Iterator[tuple[Any, pd.DataFrame]]:
            for own in zip(*(climate.windows() for climate in climates), strict=True):
                window, cells = own[0][0], [values for _, values in own]
                yield window, mapper.bands(cells, grid.areas_of_rows(window.toslices()[0]))

        write_map(grid, pieces(), path, [*inputs, *(f for own in climates for f in own.files)])
    unit = "km²" if grid.is_on_earth else "cells"
    tables = [
        labelled(_sizes(own.sizes, unit, bool(future), options.prob), species=name)
        for name, own in species.items()
    ]
    reasons = {
        "unseen": "No prediction for {}: a layer has a label that the fit has not seen",
        "beyond": f"In {{}}{' of the future' * bool(future)}, the model extrapolates",
    }
    # Today's layers always reach a little beyond a sample of them.
    said = {why: n for why, n in mapper.counts.items() if n and (future or why == "unseen")}
    notices = [reasons[why].format(counted(n, "cell")) for why, n in said.items()]
    return pd.concat(tables, ignore_index=True), notices


def _sizes(sizes: Array, unit: str, has_future: bool, prob: float) -> pd.DataFrame:
    draws = {f"{name} ({unit})": own for name, own in zip(_SIZES, sizes, strict=True)}
    with np.errstate(all="ignore"):
        draws["change of range (%)"] = 100 * (sizes[1] / sizes[0] - 1)
    names = list(draws) if has_future else list(draws)[:1]
    values = np.array([draws[name] for name in names])
    table = pd.DataFrame({"quantity": names, "mean": values.mean(axis=1)})
    table[["lower", "upper"]] = interval(values, prob)
    return table
