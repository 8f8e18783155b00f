"""Presences and background, from one table, two SWD files, or coordinates and layers."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from bayes_maxent.arrays import Array
from bayes_maxent.data.columns import Reader
from bayes_maxent.data.headers import folded
from bayes_maxent.data.labels import as_labels
from bayes_maxent.data.numbers import likely_code
from bayes_maxent.data.observations import (
    complete,
    left_out,
    open_data,
    read_rows,
    subset,
    without_faults,
)
from bayes_maxent.data.study import CLUSTER, COUNT, STRATUM, WEIGHT, read_counts
from bayes_maxent.data.tables import Sources
from bayes_maxent.errors import InputError, suggestion
from bayes_maxent.families.presence import records as presence_records
from bayes_maxent.families.regression.reading import open_formula, required_outcome
from bayes_maxent.spec import PresenceSpec
from bayes_maxent.terms import formulas

PRESENT, X, Y, EFFORT, FOLD = "(present)", "(x)", "(y)", "(effort)", "(fold)"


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
        parts, features, notices = _from_layers(spec, sources)
    else:
        parts, features, notices = _from_tables(spec, sources, outcome)
    kept: list[pd.DataFrame] = []
    for noun, rows in parts.items():
        optional = rows[[name for name in (X, Y, FOLD) if name in rows]].reset_index(drop=True)
        needed = rows.drop(columns=list(optional)).assign(**{"(position)": np.arange(len(rows))})
        rows, said = complete(needed, noun)
        if kept and CLUSTER in rows:  # the two tables number their clusters apart
            rows[CLUSTER] += kept[0][CLUSTER].max() + 1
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


def _from_tables(
    spec: PresenceSpec, sources: Sources, outcome: str | None
) -> tuple[dict[str, pd.DataFrame], str, list[str]]:
    roles = [*filter(None, [spec.bias, spec.validation.column])]
    if outcome:
        required_outcome(spec)
    skipped = partial(presence_records.descriptive_columns, spec)
    reader, features, columns = open_formula(spec, sources, roles, skipped)
    present = read_counts(reader, outcome) if outcome else np.ones(len(reader.table.frame))
    if outcome and (present > 1).any():
        problem = "but must be 1 for a presence and 0 for background."
        raise reader.refuse(outcome, present > 1, problem)
    keep, notices = _true_presences(spec, reader, present == 1, bool(outcome), columns)
    parts = {"row" if outcome else "presence": _sites(spec, reader, columns, present)[keep]}
    if spec.background:
        table = sources.table("background", spec.background, columns)
        keys = ("weights", "sampling_weights", "cluster", "strata")
        own = spec.replace(**{key: None for key in keys if not table.has(getattr(spec, key) or "")})
        absent = np.zeros(len(table.frame))
        parts["background site"] = _sites(own, replace(reader, table=table), columns, absent)
    names = presence_records.coordinates(spec, reader.table)
    if (
        names
        and X in parts.get("presence", ())
        and not presence_records.named_coordinates(spec, reader.table)
    ):
        notices.append(f"As in Maxent's files, {names[0]} and {names[1]} are taken as coordinates")
    return parts, features, notices


def _true_presences(
    spec: PresenceSpec,
    reader: Reader,
    is_present: Array,
    has_outcome: bool = False,
    variables: Sequence[str] = (),
) -> tuple[Array, list[str]]:
    """The rows to keep, which are not records of an absence, and notices."""
    reasons = {
        f"{name} records an absence": is_absent & is_present
        for name, is_absent in presence_records.absences(reader, has_outcome).items()
        if folded(name) not in map(folded, variables)
    }
    keep, notices = _sifted(reasons, len(is_present), "record")
    presence_records.require_one_species(spec, reader, is_present & keep)
    return keep, notices


def _sifted(reasons: dict[str, Array], length: int, noun: str) -> tuple[Array, list[str]]:
    keep, blamed = without_faults(reasons, length)
    notices = [left_out(int(own.sum()), noun, why) for why, own in blamed.items() if own.any()]
    if not keep.any():
        raise InputError(f"No presences are left to fit: {'; '.join(notices)}.")
    return keep, notices


def _sites(spec: PresenceSpec, reader: Reader, columns: list[str], present: Array) -> pd.DataFrame:
    rows = read_rows(reader, columns, spec).assign(**{PRESENT: present})
    if spec.bias:
        rows[EFFORT] = reader.numbers(spec.bias)
    if spec.validation.column and (present.any() or reader.table.has(spec.validation.column)):
        rows[FOLD] = reader.labels(spec.validation.column)
    names = presence_records.coordinates(spec, reader.table)
    is_named = presence_records.named_coordinates(spec, reader.table)
    if names and (is_named or not set(map(folded, names)) & set(map(folded, columns))):
        try:
            rows[X], rows[Y] = map(reader.numbers, names)
        except InputError:
            if spec.coordinates:  # columns that merely have such names need not be coordinates
                raise
    return rows


def _from_layers(
    spec: PresenceSpec, sources: Sources
) -> tuple[dict[str, pd.DataFrame], str, list[str]]:
    from bayes_maxent.data.rasters import open_layers

    paths = {name: sources.folder / path for name, path in (spec.layers or {}).items()}
    features = formulas.split_outcome(spec.formula)[1]
    for name in (*formulas.named_columns(features), *filter(None, [spec.bias]), *spec.categorical):
        if name not in paths:
            raise InputError(f"`layers` has no {name!r}. {suggestion(name, paths)}")
    features = formulas.expand_dot(features, [name for name in paths if name != spec.bias])
    used = formulas.usage(features)
    reader = replace(open_data(spec, sources, presence_records.header_names(spec)), categorical=())
    is_found, notices = _true_presences(spec, reader, np.ones(len(reader.table.frame), bool))
    needed = {name: paths[name] for name in (*used.columns, *filter(None, [spec.bias]))}
    with open_layers(needed, spec.missing_codes) as layers:
        located = presence_records.locate(spec, reader.table, layers)
        found, background = layers.extract(located.cells, spec.background_size, spec.sampler.seed)
        counts = located.grid.counts_by_area(background.index.to_numpy())
    if spec.missing is None:
        _refuse_no_data_codes(
            background.drop(columns=[*spec.categorical, *used.only_labels], errors="ignore")
        )

    def as_sites(values: pd.DataFrame, present: float) -> pd.DataFrame:
        x, y = located.grid.centres(values.index.to_numpy())
        labelled = [n for n in used.columns if n in (*spec.categorical, *used.only_labels)]
        rows = values.assign(**{name: as_labels(values[name]) for name in labelled})
        return rows.rename(columns={spec.bias: EFFORT}).assign(**{PRESENT: present, X: x, Y: y})

    extras = read_rows(reader, [], spec)
    if spec.validation.column:
        extras[FOLD] = reader.labels(spec.validation.column)
    reasons = {why: applies[is_found] for why, applies in located.faults(found).items()}
    keep, said = _sifted(reasons, int(is_found.sum()), "presence")
    parts = {
        "presence": as_sites(found, 1.0).set_axis(extras.index).assign(**extras)[is_found][keep],
        "background site": as_sites(background, 0.0).assign(**{COUNT: counts}),
    }
    return parts, features, notices + said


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


def _stacked(parts: list[pd.DataFrame]) -> pd.DataFrame:
    rows = pd.concat(parts).fillna({WEIGHT: 1, STRATUM: -1})  # background has a design of its own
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
