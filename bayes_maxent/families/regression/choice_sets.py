"""Rows grouped into choice sets."""

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array, slices
from bayes_maxent.data.columns import Reader
from bayes_maxent.data.observations import left_out, read_counts, subset
from bayes_maxent.errors import InputError, counted, listing
from bayes_maxent.families.base import sift
from bayes_maxent.likelihoods.elementwise import exponential

SET = "(set)"
_LONG_LAYOUT = (
    "In the long layout each row is an alternative, and the outcome is 1 for the one that was "
    "chosen and 0 for the others."
)


class Sets:
    """Rows that lie set after set."""

    def __init__(self, numbers: Array) -> None:
        self.starts = np.flatnonzero(np.diff(numbers, prepend=np.nan))
        self.sizes = np.diff(self.starts, append=len(numbers))

    def totals(self, values: Array, reduce: np.ufunc = np.add) -> Array:
        """Each row's set's total."""
        return np.repeat(reduce.reduceat(values, self.starts), self.sizes, axis=0)

    def deviations(self, matrix: Array) -> Array:
        """From the mean of each row's set. Measured from its first row, a constant gives 0."""
        within = matrix - np.repeat(matrix[self.starts], self.sizes, axis=0)
        return within - self.totals(within) / np.repeat(self.sizes, self.sizes)[:, None]

    def rows_of(self, sets: Array) -> Array:
        sizes = self.sizes[sets]
        return np.repeat(self.starts[sets] - np.cumsum(sizes) + sizes, sizes) + np.arange(
            sizes.sum()
        )

    def parts(self, draws: int) -> list[slice]:
        """Slices of rows that cut through no set."""
        ends = np.append(self.starts, self.sizes.sum())
        width = int(draws * self.sizes.mean())
        return [
            slice(ends[part.start], ends[part.stop])
            for part in slices(len(self.sizes), width, 500_000)
        ]


def log_shares(features: Array, numbers: Array, lams: Array) -> Array:
    """log P(alternative | its set), as (rows, draws)."""
    sets = Sets(numbers)
    with np.errstate(invalid="ignore", over="ignore"):
        eta = features @ lams.T
        eta -= sets.totals(eta, np.maximum)
        return eta - np.log(sets.totals(exponential(eta)))


def set_numbers(reader: Reader, group: str) -> Array:
    codes = reader.labels(group).codes
    return np.where(codes < 0, np.nan, codes)


def usable_sets(rows: pd.DataFrame, outcome: str, group: str) -> tuple[pd.DataFrame, list[str]]:
    """Leave out whole sets: without one of its alternatives, a set would be another choice."""
    rows = rows.iloc[np.argsort(rows[SET].to_numpy(), kind="stable")]
    sets, gaps = Sets(rows[SET].to_numpy()), rows.isna()
    has_gap = sets.totals(gaps.any(axis=1).to_numpy(), np.logical_or)
    reasons = {
        f"{listing(rows.columns[gaps.any()])} is missing": has_gap,
        "nothing was chosen": sets.totals(rows[outcome].to_numpy()) == 0,
        "there is only one alternative": np.repeat(sets.sizes, sets.sizes) == 1,
    }
    keep, blamed = sift(reasons, len(rows))
    numbers = {reason: int(applies[sets.starts].sum()) for reason, applies in blamed.items()}
    notices = [left_out(number, "set", reason) for reason, number in numbers.items() if number]
    if not keep.any():
        raise InputError(f"No sets of {group!r} are left to fit: {notices[0]}.")
    return subset(rows, keep), notices


def constant_within_sets(rows: pd.DataFrame, names: list[str]) -> list[str]:
    """The columns that describe the chooser, such as income, and not the alternatives."""
    is_inner = np.diff(rows[SET].to_numpy()) == 0
    columns = {n: rows[n].cat.codes if rows[n].dtype == "category" else rows[n] for n in names}
    return [name for name, column in columns.items() if not np.diff(column)[is_inner].any()]


def read_choices(reader: Reader, outcome: str) -> Array:
    try:
        return read_counts(reader, outcome)
    except InputError as error:
        raise InputError(f"{error} {_LONG_LAYOUT}") from None


def check_single_choices(marks: Array, numbers: Array, outcome: str, group: str) -> list[str]:
    """Refuse an outcome that is likelier a mistake than a count. Returns notices."""
    order = np.argsort(numbers, kind="stable")
    sets, marks = Sets(numbers[order]), np.nan_to_num(marks[order])
    totals, lowest, highest, squares = (
        reduce.reduceat(values, sets.starts)
        for reduce, values in (
            (np.add, marks),
            (np.minimum, marks),
            (np.maximum, marks),
            (np.add, marks**2),
        )
    )
    sizes, is_used = sets.sizes, (totals > 0) & (sets.sizes > 1)
    otherwise = "If it really counts choices, add `counts: true`."

    def in_most_sets(holds: Array) -> bool:
        return bool(2 * (holds & is_used).sum() > is_used.sum())

    if in_most_sets(lowest == highest):
        raise InputError(
            f"The outcome {outcome!r} is the same in every row of a set, like the code of the "
            f"chosen alternative. {_LONG_LAYOUT} {otherwise}"
        )
    is_ranking = (2 * totals == sizes * (sizes + 1)) & (3 * squares == totals * (2 * sizes + 1))
    if in_most_sets(is_ranking) or set(np.unique(marks)) == {1, 2}:
        raise InputError(
            f"The outcome {outcome!r} looks like ranks, or codes 1 and 2. "
            f"{_LONG_LAYOUT} {otherwise}"
        )
    has_several = totals > 1
    if highest.max() > 1 or not has_several.any():
        return []
    single = sizes[totals == 1]
    several = f"{has_several.sum():,} of {counted(len(sizes), 'set')} of {group!r}"
    if in_most_sets(has_several) or (len(single) and sizes[has_several].min() >= 2 * single.max()):
        raise InputError(
            f"The outcome {outcome!r} is 1 more than once in {several}, which have up to "
            f"{sizes.max():,} rows. Several sets seem to be merged: `group` must tell every "
            f"choice apart, also those of one person. {otherwise}"
        )
    return [f"More than one alternative was chosen in {several}; each counts as a choice"]
