"""Complete, typed rows with their counts: what a model is fitted to."""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array
from bayes_maxent.data.columns import Reader
from bayes_maxent.data.numbers import is_coded, likely_code
from bayes_maxent.data.tables import Sources, Table
from bayes_maxent.errors import InputError, counted, listing
from bayes_maxent.spec import Spec

# Observations are a DataFrame in which this column says how often each row was seen.
COUNT = "(count)"

type Faults = dict[str, Array]  # reasons, each with the rows that it applies to


def reader_of(table: Table, spec: Spec) -> Reader:
    return Reader(table, spec.categorical, spec.missing_codes, blank=spec.blank)


def open_data(spec: Spec, sources: Sources, names: Sequence[str]) -> Reader:
    return reader_of(
        sources.table("data", spec.data, [*names, *filter(None, [spec.weights])]), spec
    )


def read_counts(reader: Reader, name: str) -> Array:
    counts = reader.numbers(name)
    if (counts < 0).any():
        raise reader.refuse(name, counts < 0, "and a count cannot be negative.")
    if (fractional := np.abs(counts - np.rint(counts)) > 1e-6).any():
        raise reader.refuse(name, fractional, "and a count must be a whole number.")
    if (counts > 1e15).any():
        raise reader.refuse(name, counts > 1e15, "and the limit on a count is 10^15.")
    return np.rint(counts)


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
    rows = with_counts(reader.read(names), reader, spec.weights)
    if outcome:
        rows.insert(0, outcome, reader.outcome(outcome))
    rows[COUNT] *= trials
    size = max(rows[COUNT].sum(), len(rows))
    for name in rows.select_dtypes("category"):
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
    for name, column in rows.drop(columns=COUNT).items():
        column = column if matter is None else column.where(matter)
        if column.dtype != "category" and (code := likely_code(column.to_numpy())):
            problem = (
                f"far from its other values. If that marks a missing value, add `missing: "
                f"[{code:.8g}]`. If it is a real value, add `missing: []`."
            )
            raise reader.refuse(name, is_coded(column.to_numpy(), [code]), problem)


def with_counts(rows: pd.DataFrame, reader: Reader, weights: str | None) -> pd.DataFrame:
    return rows.assign(**{COUNT: read_counts(reader, weights) if weights else 1.0})


def complete(rows: pd.DataFrame, noun: str = "row") -> tuple[pd.DataFrame, list[str]]:
    """Leave out rows with a missing value, and say so."""
    gaps = rows.isna()
    incomplete = gaps.any(axis=1).to_numpy()
    names = ["the weight" if name == COUNT else name for name in rows.columns[gaps.any()]]
    reason = f"{'a value of ' * (len(names) > 1)}{listing(names, last=' or ')} is missing"
    keep = ~incomplete & (rows[COUNT] > 0).to_numpy()
    if not keep.any():
        raise InputError(f"No {noun}s are left to fit: {reason if names else 'all weights are 0'}.")
    notices = [left_out(int(incomplete.sum()), noun, reason)] if names else []
    return subset(rows, keep), notices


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


def column_hash(column: pd.Series) -> str:
    if column.dtype == "category":
        column = pd.util.hash_pandas_object(column, index=False)
    return hashlib.sha256(np.ascontiguousarray(column)).hexdigest()
