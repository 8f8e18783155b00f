"""From a formula and a table to the columns that it names."""

import ast
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bayes_maxent.data.columns import Reader
from bayes_maxent.data.headers import folded
from bayes_maxent.data.numbers import plain_numbers
from bayes_maxent.data.observations import complete, open_data, read_rows, subset
from bayes_maxent.data.sources import Sources
from bayes_maxent.data.study import CLUSTER, COUNT, read_counts
from bayes_maxent.data.tables import Table
from bayes_maxent.errors import InputError
from bayes_maxent.spec import FormulaSpec
from bayes_maxent.terms import expressions, formulas, groups
from bayes_maxent.terms.evaluation import Evaluator
from bayes_maxent.terms.expressions import Usage, column_of

_IDENTIFIER = re.compile(r"(?i:(^|[\W_])id|^row_?names?|^(object|f|o|gbif)id)$|[a-z]I[dD]$")
_ROW_NAMES = ("X", "...1", "V1", "index")  # what R and pandas call them, once read and saved again


def open_formula(
    spec: FormulaSpec,
    sources: Sources,
    roles: Sequence[str] = (),
    not_features: Callable[[Table], Iterable[str]] = lambda table: (),
) -> tuple[Reader, str, list[str]]:
    """The data, the features with `.` written out, and their columns. `roles` are other columns."""
    outcome, features = formulas.split_outcome(spec.formula)
    counts = counted_outcomes(outcome or "")
    outcomes = Usage.of(map(expressions.usage, counts)).columns or [*filter(None, [outcome])]
    named, varying = formulas.named_columns(features), groups.split_groups(features)[1]
    reader = open_data(spec, sources, [*outcomes, *roles, *named])
    if formulas.has_dot(features):
        for name in named:
            reader.table.column(name)  # a misspelled `- id` would leave id in
        taken = [*outcomes, *roles, *not_features(reader.table), *spec.roles]
        taken += [name for term in varying for name in term.columns]
        names = [name for name in reader.table.names if folded(name) not in map(folded, taken)]
        features = formulas.expand_dot(features, names)
    used = groups.usage(features)
    if outcome and folded(outcome) in map(folded, used.columns):
        raise InputError(f"The formula has {outcome!r} on both sides.")
    reader = for_features(reader, used)
    _refuse_row_numbers(reader, [name for name in used.columns if name not in named])
    return reader, features, list(used.columns)


def for_features(reader: Reader, used: Usage) -> Reader:
    categorical = [*reader.categorical, *used.only_labels]
    return replace(reader, categorical=categorical, numeric=used.as_numbers)


def _refuse_row_numbers(reader: Reader, names: list[str]) -> None:
    """`.` would take an identifier that is a number for a measurement."""
    for name in names:
        if reader.is_listed(name) or not (name in _ROW_NAMES or _IDENTIFIER.search(name)):
            continue
        values = plain_numbers(reader.table.column(name))
        if values is None or (values % 1 > 0).any():
            continue
        if name not in _ROW_NAMES or (np.diff(values) == 1).all():
            raise InputError(
                f"The formula's `.` includes {name!r}, which looks like an identifier. Write "
                f"`. - {name}`, or to keep it, `. + {name}`."
            )


def required_outcome(spec: FormulaSpec, may_count: bool = False) -> str:
    outcome = formulas.split_outcome(spec.formula)[0]
    if outcome is None:
        raise InputError(
            f"A {spec.model} formula needs an outcome, as in `outcome ~ {spec.formula}`."
        )
    if counted_outcomes(outcome) and not may_count:
        raise InputError(
            "cbind() is for logistic regression without `generative: exact`. Name one column as "
            "the outcome."
        )
    return outcome


def counted_outcomes(outcome: str) -> list[ast.expr]:
    """For `cbind(hits, misses)`: each class's count, the reference first. Otherwise none."""
    if not re.match(r"cbind\s*\(", outcome):
        return []
    call = expressions.parse(outcome)
    counts = list(call.args) if isinstance(call, ast.Call) and not call.keywords else []
    if len(set(map(ast.unparse, counts))) < max(2, len(counts)):
        raise InputError("cbind() takes a column of counts for each class: cbind(hits, misses).")
    return counts[::-1] if len(counts) == 2 else counts


def read_counted(
    reader: Reader, names: list[str], spec: FormulaSpec, outcome: str
) -> tuple[pd.DataFrame, list[str]]:
    """A row for each class of each row, with its count. Rows that were one share their index."""
    counts_of = counted_outcomes(outcome)
    columns = Usage.of(map(expressions.usage, counts_of)).columns
    values = pd.DataFrame({name: reader.numbers(name) for name in columns})
    classes = [ast.unparse(count).strip("`") for count in counts_of]
    table = pd.DataFrame(
        {
            k: Evaluator(values, {}).basis(count).values
            for k, count in zip(classes, counts_of, strict=True)
        },
        range(len(values)),
    ).set_axis(reader.table.frame.index)
    counts = np.column_stack(
        [read_counts(Reader(Table(table, reader.table.source)), k) for k in classes]
    )
    rows = read_rows(reader, names, spec, counts.sum(axis=1))
    rows, notices = complete(rows.assign(**{outcome: np.arange(len(rows))}))
    if not rows.index.is_unique:
        rows = rows.reset_index(drop=True)
    if not (spec.cluster or spec.weights):  # the trials of one row need not be independent
        rows[CLUSTER] = np.arange(len(rows), dtype=float)
    own = counts[rows[outcome]]
    counted = own * rows[[COUNT]].to_numpy() / own.sum(axis=1, keepdims=True)
    places, codes = np.nonzero(counted)
    changes = {
        outcome: pd.Categorical.from_codes(codes, classes),
        COUNT: np.rint(counted[places, codes]),
    }
    return subset(rows.iloc[places].assign(**changes), np.ones(len(places), bool)), notices


def as_counts(rows: pd.DataFrame, outcome: str) -> pd.DataFrame:
    """Individuals, with the columns that `cbind` reads in place of their outcome."""
    columns = {}
    for count in counted_outcomes(outcome):
        match count:
            case ast.Name():
                columns[column_of(count)] = 1 * (rows[outcome] == column_of(count))
            case ast.BinOp(left=ast.Name() as total, op=ast.Sub()):
                columns.setdefault(column_of(total), 1)
    return rows.drop(columns=outcome).assign(**columns) if columns else rows
