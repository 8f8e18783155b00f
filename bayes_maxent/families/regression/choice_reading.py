"""From a table of choices to usable sets, refusing what is likelier a mistake."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array
from bayes_maxent.data.columns import Reader
from bayes_maxent.data.labels import as_count, label
from bayes_maxent.data.observations import (
    left_out,
    open_data,
    read_rows,
    spoken,
    subset,
    without_faults,
)
from bayes_maxent.data.sources import Sources
from bayes_maxent.data.study import (
    CLUSTER,
    COUNT,
    STRATUM,
    WEIGHT,
    asked_columns,
    normalized,
    read_counts,
    weights_of,
)
from bayes_maxent.errors import InputError, counted, listing
from bayes_maxent.families.regression import wide_choices
from bayes_maxent.families.regression.choice_sets import SET, Sets
from bayes_maxent.families.regression.reading import for_features, open_formula
from bayes_maxent.spec import ChoiceSpec
from bayes_maxent.terms import formulas, groups

_LONG_LAYOUT = (
    "In the long layout each row is an alternative, and the outcome is 1 for the one that was "
    "chosen and 0 for the others. With one row a choice, list the `alternatives`."
)


def read_sets(
    spec: ChoiceSpec, sources: Sources, outcome: str
) -> tuple[pd.DataFrame, str, list[str]]:
    """The alternatives on offer, set after set; the formula's features; and notices."""
    if spec.alternatives:
        reader, formula, names, marks, notices = _open_wide(spec, sources, outcome)
    else:
        roles = [*spec.group, *filter(None, [spec.available])]
        reader, formula, names = open_formula(spec, sources, roles)
        marks, notices = _read_marks(reader, outcome), []
        _refuse_cut_sets(reader, spec, outcome)
    numbers, offered = set_numbers(reader, spec), on_offer(reader, spec)
    rows = read_rows(reader, names, spec, matter=offered != 0)
    group = " and ".join(spec.group) or "row"
    for name in spec.group:
        if (is_missing := reader.labels(name).isna()).any():
            raise reader.refuse(name, is_missing, "so that row belongs to no set.")
    if spec.available:
        if (is_impossible := (offered == 0) & (marks > 0)).any():
            raise reader.refuse(spec.available, is_impossible, "but that alternative was chosen.")
        marks = np.where(np.isnan(offered), np.nan, marks)
        rows, marks, numbers = (own[offered != 0] for own in (rows, marks, numbers))
    notices += [] if spec.counts else _check_single_choices(marks, numbers, outcome, group)
    counts = marks * rows[COUNT].to_numpy()
    rows = rows.assign(**{outcome: counts, SET: numbers, COUNT: 1.0})
    rows, dropped = _usable_sets(rows, outcome, group)
    _require_whole_sets(rows, spec, group)
    return normalized(rows, outcome), formula, notices + dropped


def _require_whole_sets(rows: pd.DataFrame, spec: ChoiceSpec, group: str) -> None:
    typed = {WEIGHT: spec.sampling_weights, CLUSTER: spec.cluster, STRATUM: spec.strata}
    for key, name in typed.items():
        if name and not constant_within_sets(rows, [key]):
            raise InputError(
                f"{name!r} differs within a set of {group!r}, but a choice is sampled whole. If "
                f"sets are numbered within it, add it to `group`."
            )


def _open_wide(
    spec: ChoiceSpec, sources: Sources, outcome: str
) -> tuple[Reader, str, list[str], Array, list[str]]:
    formula = formulas.split_outcome(spec.formula)[1]
    if formulas.has_dot(formula):
        raise InputError("With `alternatives`, the formula must name its features, not use `.`.")
    used = groups.usage(formula)
    names = [*used.columns, *filter(None, [spec.available]), *spec.roles]
    reader = open_data(spec, sources, [outcome, *wide_choices.header_names(spec, names)])
    names += asked_columns(spec, reader.table)
    marks = wide_choices.chosen_marks(reader, spec, outcome)
    notices = wide_choices.filled_in(reader.table, spec, used.columns)
    reader = replace(reader, table=wide_choices.to_long(reader.table, spec, names))
    columns = [wide_choices.ALTERNATIVE, *used.columns]
    return for_features(reader, used), formula, columns, marks, notices


def set_numbers(reader: Reader, spec: ChoiceSpec) -> Array:
    """NaN for a row that belongs to no set."""
    if spec.alternatives:
        return reader.numbers(wide_choices.ROW)
    labels = pd.DataFrame({name: reader.labels(name) for name in spec.group})
    return labels.groupby(list(labels), observed=True).ngroup().to_numpy(float)


def _refuse_cut_sets(reader: Reader, spec: ChoiceSpec, outcome: str) -> None:
    """If `each` describes the alternatives, a fit would see only some of each set's."""
    if not (whole := reader.table.whole):
        return
    if "cut sets" not in whole.inferred:
        own = replace(reader, table=whole)
        pieces = pd.DataFrame({"set": set_numbers(own, spec), "part": own.labels(spec.each or "")})
        # Not `numbers`, which would refuse every fit for one bad cell.
        pieces["chosen"] = whole.column(outcome).map(label).map(as_count).to_numpy(float) > 0
        chosen = pieces.groupby(["set", "part"], observed=True)["chosen"].any()
        by_set = chosen.groupby("set").agg(["size", "sum"]).query("size > 1")
        # Sets may also be numbered anew for each value, and then every piece has its choice.
        whole.inferred["cut sets"] = len(by_set) and (by_set["sum"] <= 1).mean() > 0.5
    if whole.inferred["cut sets"]:
        raise InputError(
            f"{spec.each} differs within choice sets, so `each` would cut them apart. Name a "
            "column that describes the chooser."
        )


def on_offer(reader: Reader, spec: ChoiceSpec) -> Array:
    """For each row 1, 0 or NaN."""
    if spec.available is None:
        return np.ones(len(reader.table.frame))
    offered = reader.numbers(spec.available)
    if (is_other := ~np.isin(np.nan_to_num(offered), (0, 1))).any():
        raise reader.refuse(spec.available, is_other, "but must be 1 for on offer, or 0.")
    return offered


def _usable_sets(rows: pd.DataFrame, outcome: str, group: str) -> tuple[pd.DataFrame, list[str]]:
    """Leave out whole sets: without one of its alternatives, a set would be another choice."""
    rows = rows.iloc[np.argsort(rows[SET].to_numpy(), kind="stable")]
    sets, gaps = Sets(rows[SET].to_numpy()), rows.isna()
    has_gap = sets.totals(gaps.any(axis=1).to_numpy(), np.logical_or)
    reasons = {
        f"{listing(spoken(rows.columns[gaps.any()]))} is missing": has_gap,
        "nothing was chosen": sets.totals(rows[outcome].to_numpy()) == 0,
        "the sampling weight is 0": sets.totals(weights_of(rows)) == 0,
        "there is only one alternative": np.repeat(sets.sizes, sets.sizes) == 1,
    }
    keep, blamed = without_faults(reasons, len(rows))
    numbers = {reason: int(applies[sets.starts].sum()) for reason, applies in blamed.items()}
    notices = [left_out(number, "set", reason) for reason, number in numbers.items() if number]
    if not keep.any():
        raise InputError(f"No sets of {group!r} are left to fit: {notices[0]}.")
    return subset(rows, keep), notices


def constant_within_sets(rows: pd.DataFrame, names: Iterable[str]) -> list[str]:
    """The columns that describe the chooser, such as income, and not the alternatives."""
    is_inner = np.diff(rows[SET].to_numpy()) == 0
    columns = {n: rows[n].cat.codes if rows[n].dtype == "category" else rows[n] for n in names}
    return [name for name, column in columns.items() if not np.diff(column)[is_inner].any()]


def _read_marks(reader: Reader, outcome: str) -> Array:
    try:
        return read_counts(reader, outcome)
    except InputError as error:
        raise InputError(f"{error} {_LONG_LAYOUT}") from None


def _check_single_choices(marks: Array, numbers: Array, outcome: str, group: str) -> list[str]:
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
            f"choice apart, and may list columns: [person, task]. {otherwise}"
        )
    return [f"More than one alternative was chosen in {several}; each counts as a choice"]
