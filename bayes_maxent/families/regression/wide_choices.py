"""Choices with one row each, and a column for each attribute of each alternative."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from bayes_maxent.data.columns import Reader
from bayes_maxent.data.headers import folded
from bayes_maxent.data.tables import Table
from bayes_maxent.errors import InputError, listing
from bayes_maxent.spec import ChoiceSpec

ALTERNATIVE = "alternative"  # in a formula: which alternative a row is
ROW = "(row)"


def spellings(name: str, alternative: str) -> list[str]:
    pairs = (name, alternative), (alternative, name)
    return [joint.join(pair) for pair in pairs for joint in ("_", ".", " ", "")]


def header_names(spec: ChoiceSpec, names: list[str]) -> list[str]:
    return [*names, *(own for n in names for k in spec.alternatives for own in spellings(n, k))]


def to_long(table: Table, spec: ChoiceSpec, names: list[str]) -> Table:
    """A row for each alternative of each row. A column without their names is the chooser's."""
    rows, size = len(table.frame), len(spec.alternatives)
    order = np.arange(rows * size).reshape(size, rows).T.ravel()
    columns = {
        ALTERNATIVE: pd.Categorical(spec.alternatives * rows, spec.alternatives),
        ROW: np.arange(rows).repeat(size),
    }
    for name in names:
        if folded(name) != ALTERNATIVE:
            cells = pd.concat(_by_alternative(table, spec, name), ignore_index=True)
            columns[name] = cells.array[order]
    return Table(
        pd.DataFrame(columns, table.frame.index.repeat(size)), table.source, table.separator
    )


def _columns(table: Table, spec: ChoiceSpec, name: str) -> dict[str, str | None]:
    return {k: next(filter(table.has, spellings(name, k)), None) for k in spec.alternatives}


def filled_in(table: Table, spec: ChoiceSpec, names: Iterable[str]) -> list[str]:
    """Notices of the columns that `blank` stands in for."""
    notices = []
    for name in names:
        found = _columns(table, spec, name)
        absent = [k for k, own in found.items() if own is None]
        if absent and any(found.values()) and spec.blank is not None:
            notices.append(f"{name} is taken as {spec.blank:g} for {listing(absent)}: no column")
    return notices


def _by_alternative(table: Table, spec: ChoiceSpec, name: str) -> list[pd.Series]:
    found = _columns(table, spec, name)
    if not any(found.values()):
        return [table.column(name)] * len(found)
    absent = [k for k, own in found.items() if own is None]
    filler = 1 if name == spec.available else spec.blank
    if absent and filler is None:
        raise InputError(
            f"{table.source} has no {name!r} for {listing(absent)}. Add a column such as "
            f"{spellings(name, absent[0])[0]!r}, or if it is 0 there, `blank: 0`."
        )
    return [
        table.column(own) if own else pd.Series(filler, table.frame.index) for own in found.values()
    ]


def chosen_marks(reader: Reader, spec: ChoiceSpec, outcome: str) -> np.ndarray:
    """For the long table: 1 for the alternative that the outcome names, and 0 for the others."""
    rows, unknown = reader.read_as({outcome: spec.alternatives})
    if unknown[outcome].any():
        problem = f"which is not among the `alternatives`: {listing(spec.alternatives)}."
        raise reader.refuse(outcome, unknown[outcome], problem)
    codes = rows[outcome].cat.codes.to_numpy()[:, None]
    return np.where(codes < 0, np.nan, codes == np.arange(len(spec.alternatives))).ravel()


def to_wide(
    rows: pd.DataFrame, sets: pd.Series, outcome: str, available: str | None
) -> pd.DataFrame:
    """The reverse of `to_long`, for simulated rows."""
    rows = rows.set_axis(pd.MultiIndex.from_arrays([sets, rows[ALTERNATIVE].astype(str)]))
    wide = rows.drop(columns=[outcome, ALTERNATIVE]).unstack()
    if available:
        wide[available] = wide[available].fillna(0)
    chosen = rows[ALTERNATIVE][rows[outcome] == 1].array
    wide = wide.set_axis([spellings(*pair)[0] for pair in wide.columns], axis=1)
    return wide.assign(**{outcome: chosen}).reset_index(drop=True)
