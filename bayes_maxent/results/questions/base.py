"""What the kinds of question share: their result, and expressions on a table."""

import ast
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array
from bayes_maxent.data.labels import TRUTH
from bayes_maxent.data.numbers import as_number
from bayes_maxent.data.study import variables_of
from bayes_maxent.errors import InputError, suggestion
from bayes_maxent.families.estimates import POINTS, Estimates
from bayes_maxent.terms import expressions
from bayes_maxent.terms.design import check_kinds
from bayes_maxent.terms.evaluation import Evaluator

_CLEAR_OF_ZERO = 4  # SDs


@dataclass(frozen=True)
class Answer:
    estimates: Estimates
    values: Array  # (rows, rows of the stack)
    labels: dict[str, object]  # columns that say what each row is
    null: float = 0.0  # the value that means no effect
    has_no_mean: Array | bool = False
    notes: list[str] = field(default_factory=list)


def may_be_zero(values: Array) -> Array:
    """For denominators, over the last axis. A ratio then has no mean."""
    draws = values[..., POINTS:]
    if not draws.shape[-1]:
        return np.zeros(values.shape[:-1], bool)
    return np.abs(draws.mean(axis=-1)) < _CLEAR_OF_ZERO * draws.std(axis=-1)


def evaluate(expression: str | ast.expr, rows: pd.DataFrame) -> Array:
    """Like a formula, it is data: parsed, checked, never run."""
    node = expressions.parse(expression) if isinstance(expression, str) else expression
    used = expressions.usage(node)
    if used.learning:
        raise InputError(f"A question cannot use {used.learning[0]}(), which learns from data.")
    require_columns(list(used.columns), rows)
    numbers = {name: _as_numbers(rows[name]) for name in used.as_numbers}
    rows = rows[list(used.columns)].assign(**numbers)
    check_kinds(used, rows)
    return np.broadcast_to(Evaluator(rows, {}).basis(node).values, len(rows)).astype(float)


def require_columns(names: list[str], rows: pd.DataFrame) -> None:
    for name in (name for name in names if name not in rows):
        raise InputError(
            f"There is no column {name!r}. {suggestion(name, variables_of(rows))} A fit keeps the "
            "columns that its model and its own questions name; for others, give `rows`."
        )


def _as_numbers(column: pd.Series) -> pd.Series:
    """Labels that are numbers, or yes and no, count as those."""
    if column.dtype != "category":
        return column
    labels = column.cat.categories
    values = np.array([TRUTH.get(text.casefold(), as_number(text)) for text in labels], float)
    if np.isnan(values[labels != ""]).any():
        return column
    return pd.Series(np.append(values, np.nan)[column.cat.codes], column.index)
