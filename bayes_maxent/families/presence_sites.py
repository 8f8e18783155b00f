"""Presences and background, from one table, two SWD files, or coordinates and layers."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from bayes_maxent.arrays import Array
from bayes_maxent.data import formulas
from bayes_maxent.data.columns import Reader, as_labels
from bayes_maxent.data.observations import (
    COUNT,
    complete,
    left_out,
    open_data,
    read_counts,
    read_rows,
    subset,
)
from bayes_maxent.data.tables import Sources, Table
from bayes_maxent.errors import InputError, listing, suggestion
from bayes_maxent.families.regression import open_formula
from bayes_maxent.spec import PresenceSpec

if TYPE_CHECKING:
    from bayes_maxent.data.rasters import Layers

PRESENT, X, Y, EFFORT, FOLD = "(present)", "(x)", "(y)", "(effort)", "(fold)"
_GEOGRAPHIC = [
    ("lon", "lat"),
    ("long", "lat"),
    ("longitude", "latitude"),
    ("decimalLongitude", "decimalLatitude"),
]
_COORDINATES = [("x", "y"), *_GEOGRAPHIC]


def without_no_data(rows: pd.DataFrame) -> pd.DataFrame:
    """Maxent's files write a missing value as −9999."""
    rows = rows.copy(deep=False)
    for name, column in rows.items():
        if column.dtype == "category":
            rows[name] = column.cat.remove_categories(
                [k for k in column.cat.categories if k.split(".")[0] == "-9999"]
            )
        else:
            rows[name] = column.mask(column == -9999)
    return rows


def read_sites(spec: PresenceSpec, sources: Sources) -> tuple[pd.DataFrame, str, list[str]]:
    """Complete rows, the formula's features, and notices."""
    outcome = formulas.split_outcome(spec.formula)[0]
    has_background = bool(spec.background)
    if [bool(outcome), has_background, bool(spec.layers)].count(True) != 1:
        raise InputError(
            "A presence model takes exactly one of: a 0/1 outcome in the formula (`presence ~ "
            "...`), a `background` table, or `layers`."
        )
    if spec.layers:
        parts, features = _from_layers(spec, sources)
    else:
        roles = [*filter(None, [spec.bias, spec.validation.column]), *(spec.coordinates or ())]
        others = ["species", *(name for pair in _COORDINATES for name in pair)]
        reader, features, columns = open_formula(spec, sources, roles, others)
        parts = {"row" if outcome else "presence": _from_table(spec, reader, columns, outcome, 1.0)}
        if has_background:
            table = sources.table("background", spec.background, columns)
            parts["background site"] = _from_table(
                spec, replace(reader, table=table), columns, None, 0.0
            )
    kept, notices = [], []
    for noun, rows in parts.items():
        optional = rows[[name for name in (X, Y, FOLD) if name in rows]].reset_index(drop=True)
        needed = rows.drop(columns=list(optional)).assign(**{"(position)": np.arange(len(rows))})
        rows, said = complete(needed, noun)
        positions = rows.pop("(position)")
        kept.append(rows.assign(**{name: optional[name].array[positions] for name in optional}))
        notices += [
            notice.replace(PRESENT, outcome or "").replace(EFFORT, spec.bias or "")
            for notice in said
        ]
    rows = _stacked(kept)
    if EFFORT in rows:
        rows, said = _with_effort(rows, spec.bias or "")
        notices += said
    for value, what in ((1, "presences"), (0, "background sites")):
        if not (rows[PRESENT] == value).any():
            raise InputError(
                f"There are no {what}{f' ({outcome} = {value})' if outcome else ''}, and the "
                "model needs both."
            )
    return rows, features, notices


def _from_table(
    spec: PresenceSpec, reader: Reader, columns: list[str], outcome: str | None, present: float
) -> pd.DataFrame:
    weights = spec.weights if present or reader.table.has(spec.weights or "") else None
    rows = read_rows(reader, columns, weights).assign(
        **{PRESENT: read_counts(reader, outcome) if outcome else present}
    )
    if outcome and (rows[PRESENT] > 1).any():
        raise reader.refuse(
            outcome,
            (rows[PRESENT] > 1).to_numpy(),
            "but must be 1 for a presence and 0 for background.",
        )
    _check_one_species(reader, (rows[PRESENT] == 1).to_numpy())
    if spec.bias:
        rows[EFFORT] = reader.numbers(spec.bias)
    if spec.validation.column and (present or reader.table.has(spec.validation.column)):
        rows[FOLD] = reader.labels(spec.validation.column)
    if names := _coordinate_names(spec, reader.table):
        try:
            rows[X], rows[Y] = map(reader.numbers, names)
        except InputError:
            if spec.coordinates:  # columns that merely have such names need not be coordinates
                raise
    return without_no_data(rows)


def _check_one_species(reader: Reader, is_present: Array) -> None:
    if reader.table.has("species") and "species" not in reader.categorical:
        species = (
            pd.Series(reader.labels("species")[is_present])
            .dropna()
            .astype(str)
            .str.casefold()
            .unique()
        )
        if len(species) > 1:
            raise InputError(
                f"Column 'species' of {reader.table.source} names several: {listing(species)}. "
                "Fit one at a time."
            )


def _coordinate_names(spec: PresenceSpec, table: Table) -> tuple[str, str] | None:
    return spec.coordinates or next(
        (pair for pair in _COORDINATES if all(map(table.has, pair))), None
    )


def cells_of(spec: PresenceSpec, table: Table, layers: "Layers") -> Array:
    """The cell of each row's coordinates; -1 off the layers."""
    if (names := _coordinate_names(spec, table)) is None:
        raise InputError(f"Name the x and y columns of {table.source} under `coordinates`.")
    is_projected = layers.grid.crs is not None and layers.grid.crs.is_projected
    crs = spec.crs or ("EPSG:4326" if is_projected and names in _GEOGRAPHIC else None)
    x, y = map(Reader(table).numbers, names)
    if ((cells := layers.cells_at(x, y, crs)) < 0).all():
        raise InputError(
            f"No point of {table.source} lies on the layers. Check `coordinates` (x first) and "
            "`crs`."
        )
    return cells


def coordinate_columns(spec: PresenceSpec) -> list[str]:
    return list(spec.coordinates or (name for pair in _COORDINATES for name in pair))


def _from_layers(spec: PresenceSpec, sources: Sources) -> tuple[dict[str, pd.DataFrame], str]:
    from bayes_maxent.data.rasters import open_layers

    paths = {name: sources.folder / path for name, path in (spec.layers or {}).items()}
    features = formulas.expand_dot(
        formulas.split_outcome(spec.formula)[1], [n for n in paths if n != spec.bias]
    )
    used = formulas.usage(formulas.parse(features))
    for name in (needed := [*used.columns, *filter(None, [spec.bias])]) + spec.categorical:
        if name not in paths:
            raise InputError(f"`layers` has no {name!r}. {suggestion(name, paths)}")
    reader = Reader(open_data(spec, sources, coordinate_columns(spec)).table)
    _check_one_species(reader, np.ones(len(reader.table.frame), bool))
    with open_layers({name: paths[name] for name in needed}) as layers:
        cells = cells_of(spec, reader.table, layers)
        values = layers.extract(cells, spec.background_size, spec.sampler.seed)
        parts = {}
        for noun, present, rows in zip(
            ("presence", "background site"), (1.0, 0.0), values, strict=True
        ):
            x, y = layers.centres(rows.index.to_numpy())
            rows = rows.assign(**{PRESENT: present, COUNT: 1.0, X: x, Y: y})
            rows = rows.assign(
                **{
                    name: as_labels(rows[name])
                    for name in used.columns
                    if name in (*spec.categorical, *used.as_labels)
                }
            )
            parts[noun] = rows.rename(columns={spec.bias: EFFORT}) if spec.bias else rows
    extras = read_rows(reader, [], spec.weights)
    if spec.validation.column:
        extras[FOLD] = reader.labels(spec.validation.column)
    parts["presence"] = parts["presence"].set_axis(extras.index).assign(**extras)
    return parts, features


def _stacked(parts: list[pd.DataFrame]) -> pd.DataFrame:
    rows = pd.concat(parts)
    for name in rows.columns.difference([X, Y]):
        columns = [part[name] for part in parts if name in part]
        if len({column.dtype == "category" for column in columns}) > 1:
            raise InputError(f"{name!r} holds numbers in one table and labels in the other.")
        if columns[0].dtype == "category":
            rows[name] = pd.Categorical(
                rows[name].astype(object), union_categoricals(columns[::-1]).categories
            )
    return rows


def _with_effort(rows: pd.DataFrame, name: str) -> tuple[pd.DataFrame, list[str]]:
    if (bad := (rows[EFFORT] < 0) | ((rows[EFFORT] == 0) & (rows[PRESENT] == 1))).any():
        raise InputError(
            f"The bias {name!r} is {rows[EFFORT][bad].iloc[0]:g} in row {rows.index[bad][0]}; it "
            "must be positive where the species was found, and never negative."
        )
    unvisited = (rows[EFFORT] == 0).to_numpy()
    notices = (
        [left_out(int(unvisited.sum()), "background site", f"{name} is 0")]
        if unvisited.any()
        else []
    )
    return subset(rows, ~unvisited), notices
