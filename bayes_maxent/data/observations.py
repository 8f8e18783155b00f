"""Complete, typed rows with their counts: what a model is fitted to."""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array
from bayes_maxent.data.columns import Reader
from bayes_maxent.data.numbers import is_coded, likely_code
from bayes_maxent.data.sources import Sources
from bayes_maxent.data.study import (
    BOOKKEEPING,
    COUNT,
    WEIGHT,
    masses,
    normalized,
    variables_of,
    weights_of,
    with_bookkeeping,
)
from bayes_maxent.data.tables import Table
from bayes_maxent.errors import InputError, counted, listing
from bayes_maxent.spec import Spec

type Faults = dict[str, Array]  # reasons, each with the rows that it applies to


def reader_of(table: Table, spec: Spec) -> Reader:
    return Reader(table, spec.categorical, spec.missing_codes, blank=spec.blank)


def open_data(spec: Spec, sources: Sources, names: Sequence[str]) -> Reader:
    return reader_of(sources.table("data", spec.data, [*names, *spec.roles]), spec)


def read_rows(
    reader: Reader,
    names: Iterable[str],
    spec: Spec,
    trials: Array | float = 1.0,
    outcome: str | None = None,
    matter: Array | None = None,
) -> pd.DataFrame:
    """The named columns and the counts, with missing values.

    A row may be several `trials`. Only the rows that `matter` must be free of codes.
    """
    for name in reader.categorical:
        reader.table.column(name)  # a misspelled name would leave codes as quantities
    rows = with_bookkeeping(reader.read(names), reader, spec)
    if outcome:
        rows.insert(0, outcome, reader.outcome(outcome))
    rows[COUNT] *= trials
    size = max(rows[COUNT].sum(), len(rows))
    for name in rows[variables_of(rows)].select_dtypes("category"):
        labels, stated = len(rows[name].cat.categories), rows[name].notna().to_numpy()
        if labels > max(4, size * stated.mean() / 2) and not reader.is_listed(name):
            problem = (
                f"and {labels:,} labels in {len(rows):,} rows, so it looks like an identifier. "
                "Leave it out of the model, or list it under `categorical`."
            )
            raise reader.refuse(name, stated, problem)
    if spec.missing is None:
        refuse_codes(reader, rows, matter)
    return rows


def refuse_codes(reader: Reader, rows: pd.DataFrame, matter: Array | None = None) -> None:
    for name, column in rows[variables_of(rows)].items():
        column = column if matter is None else column.where(matter)
        if column.dtype != "category" and (code := likely_code(column.to_numpy())):
            problem = (
                f"far from its other values. If that marks a missing value, add `missing: "
                f"[{code:.8g}]`. If it is a real value, add `missing: []`."
            )
            raise reader.refuse(name, is_coded(column.to_numpy(), [code]), problem)


def spoken(names: Iterable[str]) -> list[str]:
    """Columns as a message calls them."""
    own = {name: f"the {name.strip('()')}" for name in BOOKKEEPING} | {COUNT: "the weight"}
    return [own.get(name, name) for name in names]


def complete(rows: pd.DataFrame, noun: str = "row") -> tuple[pd.DataFrame, list[str]]:
    """Leave out rows with a missing value, and say so."""
    gaps = rows.isna()
    incomplete = gaps.any(axis=1).to_numpy()
    names = spoken(rows.columns[gaps.any()])
    reason = f"{'a value of ' * (len(names) > 1)}{listing(names, last=' or ')} is missing"
    keep = ~incomplete & (masses(rows) > 0)
    if not keep.any():
        raise InputError(f"No {noun}s are left to fit: {reason if names else 'all weights are 0'}.")
    notices = [left_out(int(incomplete.sum()), noun, reason)] if names else []
    if weightless := int((~incomplete & (weights_of(rows) == 0)).sum()):
        notices.append(left_out(weightless, noun, "the sampling weight is 0"))
    return normalized(subset(rows, keep)), notices


def without_faults(faults: Faults, length: int) -> tuple[Array, Faults]:
    """The rows without a fault; and each other row, under the first reason that applies."""
    usable, blamed = np.ones(length, bool), {}
    for reason, applies in faults.items():
        blamed[reason] = applies & usable
        usable = usable & ~applies
    return usable, blamed


def left_out(number: int, noun: str, reason: str) -> str:
    return f"{counted(number, noun)} {'was' if number == 1 else 'were'} left out: {reason}"


def subset(rows: pd.DataFrame, keep: Array) -> pd.DataFrame:
    """Some rows, without the labels that no longer occur."""
    rows = rows.copy(deep=False) if keep.all() else rows[keep]
    for name in rows.select_dtypes("category"):
        rows[name] = rows[name].cat.remove_unused_categories()
    return rows


def individuals(rows: pd.DataFrame, most: int) -> pd.DataFrame:
    """One row an individual; if there are more than `most`, a fixed random sample of them."""
    counts = rows[COUNT].to_numpy().astype(np.int64)
    if counts.sum() <= most:
        positions = np.repeat(np.arange(len(rows)), counts)
    else:
        picks = np.sort(np.random.default_rng(0).choice(counts.sum(), most, replace=False))
        positions = np.searchsorted(np.cumsum(counts), picks, side="right")
    return rows.iloc[positions].assign(**{COUNT: 1.0}).reset_index(drop=True)


def representative(rows: pd.DataFrame, most: int) -> pd.DataFrame:
    """As `individuals`, but like the population: drawn in proportion to any sampling weights."""
    if WEIGHT not in rows:
        return individuals(rows, most)
    size, ends = int(min(rows[COUNT].sum(), most)), np.cumsum(masses(rows))
    picks = (np.arange(size) + np.random.default_rng(0).random(size)) * ends[-1] / size
    drawn = rows.iloc[np.searchsorted(ends, picks)].drop(columns=WEIGHT)
    return drawn.assign(**{COUNT: 1.0}).reset_index(drop=True)


def column_hash(column: pd.Series) -> str:
    if column.dtype == "category":
        column = pd.util.hash_pandas_object(column, index=False)
    return hashlib.sha256(np.ascontiguousarray(column)).hexdigest()
