"""Rows grouped into choice sets."""

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array, slices
from bayes_maxent.data.columns import Reader
from bayes_maxent.data.observations import left_out, subset
from bayes_maxent.errors import InputError, listing
from bayes_maxent.families.base import sift
from bayes_maxent.likelihoods.elementwise import exponential

SET = "(set)"


class Sets:
    """Rows that lie set after set."""

    def __init__(self, numbers: Array) -> None:
        self.starts = np.flatnonzero(np.diff(numbers, prepend=np.nan))
        self.sizes = np.diff(self.starts, append=len(numbers))

    def totals(self, values: Array, reduce: np.ufunc = np.add) -> Array:
        """Each row's set's total."""
        return np.repeat(reduce.reduceat(values, self.starts), self.sizes, axis=0)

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
