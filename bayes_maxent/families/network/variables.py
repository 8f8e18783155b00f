"""A table's columns as the discrete variables of a network."""

import numpy as np
import pandas as pd

from bayes_maxent.data.columns import Reader
from bayes_maxent.data.headers import folded
from bayes_maxent.data.labels import as_labels, match_labels
from bayes_maxent.data.numbers import as_number
from bayes_maxent.data.observations import complete, read_rows, subset
from bayes_maxent.errors import InputError, listing, suggestion
from bayes_maxent.spec import PairwiseSpec

_MOST_UNLISTED_NUMBERS = 12
_MOST_UNLISTED_LABELS = 30
_CODES = (-9, -8, -7, -2, -1, 7, 8, 9)  # that surveys give to "no answer"
_ANY = "every answer"


def read_variables(spec: PairwiseSpec, reader: Reader) -> tuple[pd.DataFrame, list[str], list[str]]:
    """The rows, the names of the variables, and notices."""
    names = spec.variables or [
        n for n in reader.table.names if folded(n) not in map(folded, spec.roles)
    ]
    names, rows = list(dict.fromkeys(names)), read_rows(reader, names, spec)
    for name in (name for name in names if not reader.is_listed(name)):
        _require_discrete(rows[name], name)
    if spec.by:
        rows[spec.by] = reader.labels(spec.by)
    rows, notices = complete(rows) if spec.incomplete == "drop" else _answered(rows, names)
    if constant := [name for name in names if rows[name].nunique() < 2]:
        verb = "was" if len(constant) == 1 else "were"
        notices.append(f"{listing(constant)} {verb} left out: constant or blank")
    if len(varying := [name for name in names if name not in constant]) < 2:
        raise InputError(
            f"A pairwise model needs two variables that vary, among: {listing(names)}."
        )
    labels = {name: as_labels(rows[name]) for name in varying}
    return rows.drop(columns=constant).assign(**labels), varying, notices


def _require_discrete(column: pd.Series, name: str) -> None:
    distinct, is_numeric = column.nunique(), column.dtype != "category"
    is_measured = is_numeric and distinct > 2 and (column.dropna() % 1 != 0).any()
    if is_measured or distinct > (_MOST_UNLISTED_NUMBERS if is_numeric else _MOST_UNLISTED_LABELS):
        kind = "is continuous" if is_numeric else "looks like an identifier"
        raise InputError(
            f"Column {name!r} {kind}, with {distinct:,} distinct values. Leave it out by naming "
            "`variables`, or list it under `categorical`."
        )


def _answered(rows: pd.DataFrame, names: list[str]) -> tuple[pd.DataFrame, list[str]]:
    """The rows with any answer, and with all that says how they were sampled."""
    places = np.where(rows[names].notna().any(axis=1), np.arange(len(rows)), np.nan)
    rest, notices = complete(rows.drop(columns=names).assign(**{_ANY: places}))
    answers = subset(rows[names], np.isin(np.arange(len(rows)), rest.pop(_ANY)))
    return answers.assign(**{name: column.array for name, column in rest.items()}), notices


def in_order(
    spec: PairwiseSpec, rows: pd.DataFrame, names: list[str]
) -> tuple[pd.DataFrame, dict[str, list[int]]]:
    """With each item's labels from low to high; and their scores."""
    stated = spec.order if isinstance(spec.order, dict) else dict.fromkeys(names, spec.order or [])
    known = {folded(name): name for name in [*(spec.variables or ()), *names]}
    for name in (name for name in stated if folded(name) not in known):
        raise InputError(f"`order` names {name!r}, which is no item. {suggestion(name, names)}")
    stated, columns, scores = {known[folded(name)]: own for name, own in stated.items()}, {}, {}
    for name in names:
        values = _values(rows[name], name, stated.get(name, []), isinstance(spec.order, dict))
        order = np.argsort(values)
        if spec.missing is None and not stated.get(name):
            _refuse_code(name, values[order])
        columns[name] = rows[name].cat.reorder_categories(rows[name].cat.categories[order], True)
        # A level that nobody chose keeps its place on the scale.
        steps = (values[order] - values.min()).astype(int)
        scores[name] = (steps // np.gcd.reduce(steps)).tolist()
    return rows.assign(**columns), scores


def _refuse_code(name: str, values: np.ndarray) -> None:
    """One at an end, beyond a gap in a scale that has no other."""
    gaps = np.diff(values)
    for end in (0, -1):
        if values[end] in _CODES and len(gaps) > 1 and gaps[end] > 1 and (gaps > 1).sum() == 1:
            raise InputError(
                f"In {name!r}, {values[end]:g} lies apart from the other levels. If it marks a "
                f"missing answer, add `missing: [{values[end]:g}]`; if not, `missing: []`."
            )


def _values(column: pd.Series, name: str, order: list[str], is_own: bool) -> np.ndarray:
    """A whole number for each label."""
    labels = list(column.cat.categories)
    places = match_labels(labels, order) if order else np.full(len(labels), -1)
    if (places >= 0).all() and len(set(places)) == len(places):
        return places
    if order and (is_own or (places >= 0).sum() > 1):
        stray = listing(repr(own) for own, place in zip(labels, places, strict=True) if place < 0)
        raise InputError(f"`order` lacks {stray} of {name!r}. Add it, or list it under `missing`.")
    numbers = np.array(list(map(as_number, labels)))
    if np.isfinite(numbers).all() and not (column.cat.ordered and (np.diff(numbers) < 0).any()):
        return np.argsort(np.argsort(numbers)) if (numbers % 1).any() else numbers
    if not (column.cat.ordered or len(labels) == 2):
        raise InputError(
            f"The labels of {name!r} have no order. List them from low to high under `order`. They "
            f"are {listing(labels, 12)}."
        )
    return np.arange(len(labels))
