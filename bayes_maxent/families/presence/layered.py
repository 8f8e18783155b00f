"""Presences and background, with their variables read from raster layers."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayes_maxent.data.columns import Reader
from bayes_maxent.data.labels import as_labels
from bayes_maxent.data.layer_files import all_layers, relative_to
from bayes_maxent.data.numbers import likely_code
from bayes_maxent.data.observations import open_data, read_rows
from bayes_maxent.data.rasters import Layers, open_layers
from bayes_maxent.data.sources import Sources
from bayes_maxent.data.study import COUNT
from bayes_maxent.data.tables import Table
from bayes_maxent.errors import InputError, suggestion
from bayes_maxent.families.presence import records
from bayes_maxent.families.presence.columns import EFFORT, FOLD, PRESENT, X, Y
from bayes_maxent.spec import PresenceSpec
from bayes_maxent.terms import formulas


def from_layers(
    spec: PresenceSpec, sources: Sources
) -> tuple[dict[str, pd.DataFrame], str, list[str], Any]:
    """The sites under their noun, the formula's features, notices, and the coordinates' system."""
    area = spec.study_area and sources.folder / spec.study_area
    paths = sources.shared("layers", partial(_paths, spec, sources.folder))
    features = formulas.split_outcome(spec.formula)[1]
    for name in (*formulas.named_columns(features), *filter(None, [spec.bias]), *spec.categorical):
        if name not in paths:
            raise InputError(f"`layers` has no {name!r}. {suggestion(name, paths)}")
    variables = [name for name, path in paths.items() if name != spec.bias and path != area]
    features = formulas.expand_dot(features, variables)
    used = formulas.usage(features)
    labelled = [name for name in used.columns if name in (*spec.categorical, *used.only_labels)]
    reader = replace(open_data(spec, sources, records.header_names(spec)), categorical=())
    is_found, notices = records.true_presences(spec, reader, np.ones(len(reader.table.frame), bool))
    needed = {name: paths[name] for name in (*used.columns, *filter(None, [spec.bias]))}
    with open_layers(needed, spec.missing_codes, area) as layers:
        layers = replace(layers, grid=records.located_grid(spec, reader.table, layers.grid))
        background, said = _background(spec, sources, reader, layers)
        presences, of_presences = _at_points(spec, reader, layers, "presence", is_found)
    if spec.missing is None:
        _refuse_no_data_codes(background[[name for name in needed if name not in labelled]])

    def as_sites(values: pd.DataFrame, present: float) -> pd.DataFrame:
        rows = values.assign(**{name: as_labels(values[name]) for name in labelled})
        return rows.rename(columns={spec.bias: EFFORT}).assign(**{PRESENT: present})

    parts = {"presence": as_sites(presences, 1.0), "background site": as_sites(background, 0.0)}
    return parts, features, notices + of_presences + said, layers.grid.crs


def _paths(spec: PresenceSpec, folder: Path) -> dict[str, Path]:
    return all_layers(relative_to(folder, spec.layers or {}))


def _background(
    spec: PresenceSpec, sources: Sources, presences: Reader, layers: Layers
) -> tuple[pd.DataFrame, list[str]]:
    def sampled() -> pd.DataFrame:
        cells = layers.sample(spec.background_size, spec.sampler.seed)
        counts = layers.grid.counts_by_area(cells.index.to_numpy())
        return _with_centres(cells, layers).assign(**{COUNT: counts})

    def at(table: Table, own: PresenceSpec) -> tuple[pd.DataFrame, list[str]]:
        everywhere = np.ones(len(table.frame), bool)
        return _at_points(
            own, replace(presences, table=table), layers, "background site", everywhere
        )

    def visited() -> pd.DataFrame:
        sites = at(records.target_group(presences.table), records.with_design_of(spec, None))[0]
        return sites.drop_duplicates([X, Y])

    if spec.background and not spec.has_target_group:
        table = sources.table("background", spec.background, records.header_names(spec))
        return at(table, records.with_design_of(spec, table))
    return sources.shared("background", visited if spec.has_target_group else sampled), []


def _at_points(
    spec: PresenceSpec, reader: Reader, layers: Layers, noun: str, wanted: np.ndarray
) -> tuple[pd.DataFrame, list[str]]:
    located = records.locate(spec, reader.table, layers.grid)
    values, is_outside = layers.at(located.cells)
    extras = read_rows(reader, [], spec)
    if (name := spec.validation.column) and (noun == "presence" or reader.table.has(name)):
        extras[FOLD] = reader.labels(name)
    reasons = {why: own[wanted] for why, own in located.faults(values, is_outside).items()}
    keep, notices = records.usable(reasons, int(wanted.sum()), noun)
    sites = _with_centres(values, layers).set_axis(extras.index).assign(**extras)
    return sites[wanted][keep], notices


def _with_centres(cells: pd.DataFrame, layers: Layers) -> pd.DataFrame:
    x, y = layers.grid.centres(cells.index.to_numpy())
    return cells.assign(**{X: x, Y: y})


def _refuse_no_data_codes(cells: pd.DataFrame) -> None:
    for name, column in cells.items():
        values = column.to_numpy()
        low, high = values.min(), values.max()
        code = likely_code(values)
        if high == 255 and 0 <= low <= values[values < 255].max(initial=-1) < 200:
            code = 255
        elif low == -128 and -70 < values[values > -128].min(initial=128) <= high < 128:
            code = -128
        if code:
            raise InputError(
                f"The layer {name!r} holds {code:g}, far from its other values. If that marks a "
                f"cell without data, add `missing: [{code:g}]`. If it is real, add `missing: []`."
            )
