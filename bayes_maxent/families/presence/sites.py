"""Presences and background, from one table, two SWD files, or coordinates and layers."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from bayes_maxent.arrays import Array
from bayes_maxent.data.columns import Reader
from bayes_maxent.data.headers import folded
from bayes_maxent.data.observations import (
    complete,
    left_out,
    read_rows,
    subset,
)
from bayes_maxent.data.sources import Sources
from bayes_maxent.data.study import CLUSTER, STRATUM, WEIGHT, read_counts
from bayes_maxent.errors import InputError
from bayes_maxent.families.presence import records as presence_records
from bayes_maxent.families.presence.columns import EFFORT, FOLD, PRESENT, X, Y
from bayes_maxent.families.presence.thinning import thinned
from bayes_maxent.families.regression.reading import open_formula, required_outcome
from bayes_maxent.spec import PresenceSpec
from bayes_maxent.terms import formulas


def read_sites(spec: PresenceSpec, sources: Sources) -> tuple[pd.DataFrame, str, list[str]]:
    """Complete rows, the formula's features, and notices."""
    outcome = formulas.split_outcome(spec.formula)[0]
    if bool(outcome) == bool(spec.background or spec.layers):
        raise InputError(
            "A presence model takes either a 0/1 outcome in the formula (`presence ~ ...`), or "
            "else a `background`, `layers` or both."
        )
    if spec.layers:
        from bayes_maxent.families.presence.layered import from_layers

        parts, features, notices, crs = from_layers(spec, sources)
    else:
        parts, features, notices, crs = _from_tables(spec, sources, outcome)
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
    if spec.thin:
        rows, said = thinned(rows, spec, crs)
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
) -> tuple[dict[str, pd.DataFrame], str, list[str], str | None]:
    """As `from_layers`."""
    roles = [*filter(None, [spec.bias, spec.validation.column])]
    if outcome:
        required_outcome(spec)
    skipped = partial(presence_records.descriptive_columns, spec)
    reader, features, columns = open_formula(spec, sources, roles, skipped)
    present = read_counts(reader, outcome) if outcome else np.ones(len(reader.table.frame))
    if outcome and (present > 1).any():
        problem = "but must be 1 for a presence and 0 for background."
        raise reader.refuse(outcome, present > 1, problem)
    keep, notices = presence_records.true_presences(
        spec, reader, present == 1, bool(outcome), columns
    )
    parts = {"row" if outcome else "presence": _sites(spec, reader, columns, present)[keep]}
    if spec.has_target_group:
        parts["background site"] = sources.shared(
            "target group", lambda: _target_group(spec, reader, columns)
        )
    elif spec.background:
        table = sources.table("background", spec.background, columns)
        absent = np.zeros(len(table.frame))
        own = presence_records.with_design_of(spec, table)
        parts["background site"] = _sites(own, replace(reader, table=table), columns, absent)
    names = presence_records.coordinates(spec, reader.table)
    if (
        names
        and X in parts.get("presence", ())
        and not presence_records.named_coordinates(spec, reader.table)
    ):
        notices.append(f"As in Maxent's files, {names[0]} and {names[1]} are taken as coordinates")
    is_degrees = names and presence_records.is_longitude(names[0])
    return parts, features, notices, spec.crs or ("EPSG:4326" if is_degrees else None)


def _target_group(spec: PresenceSpec, reader: Reader, columns: list[str]) -> pd.DataFrame:
    table = presence_records.target_group(reader.table)
    plain = presence_records.with_design_of(spec, None)
    sites = _sites(plain, replace(reader, table=table), columns, np.zeros(len(table.frame)))
    return sites.drop_duplicates([*columns, *(name for name in (X, Y) if name in sites)])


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
