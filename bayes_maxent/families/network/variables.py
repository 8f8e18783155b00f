"""A table's columns as the discrete variables of a network."""

import pandas as pd

from bayes_maxent.data.columns import Reader
from bayes_maxent.data.headers import folded
from bayes_maxent.data.labels import as_labels
from bayes_maxent.data.observations import complete, read_rows
from bayes_maxent.data.study import variables_of
from bayes_maxent.errors import InputError, listing
from bayes_maxent.spec import PairwiseSpec

_MOST_UNLISTED_NUMBERS = 12
_MOST_UNLISTED_LABELS = 30


def read_variables(spec: PairwiseSpec, reader: Reader) -> tuple[pd.DataFrame, list[str]]:
    names = spec.variables or [
        n for n in reader.table.names if folded(n) not in map(folded, spec.roles)
    ]
    rows = read_rows(reader, names, spec)
    for name in (name for name in names if not reader.is_listed(name)):
        column, is_numeric = rows[name], rows[name].dtype != "category"
        distinct = column.nunique()
        is_measured = is_numeric and distinct > 2 and (column.dropna() % 1 != 0).any()
        if is_measured or distinct > (
            _MOST_UNLISTED_NUMBERS if is_numeric else _MOST_UNLISTED_LABELS
        ):
            names_left = "Leave it out by naming `variables`, or list it under `categorical`."
            kind = "is continuous" if is_numeric else "looks like an identifier"
            raise InputError(
                f"Column {name!r} {kind}, with {distinct:,} distinct values. {names_left}"
            )
    rows, notices = complete(rows)
    if constant := [name for name in dict.fromkeys(names) if rows[name].nunique() < 2]:
        notices.append(
            f"{listing(constant)} {'was' if len(constant) == 1 else 'were'} left out: constant"
        )
    rows = rows.drop(columns=constant)
    if len(variables_of(rows)) < 2:
        raise InputError(
            f"A pairwise model needs two variables that vary, among: {listing(names)}."
        )
    return rows.assign(**{name: as_labels(rows[name]) for name in variables_of(rows)}), notices
