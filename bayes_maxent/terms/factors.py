"""A factor of a term: one expression's numbers, or the indicators of one column's labels."""

import ast
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Literal

import numpy as np
import pandas as pd

from bayes_maxent import limits
from bayes_maxent.arrays import Array
from bayes_maxent.data.labels import as_labels, label, match_label
from bayes_maxent.errors import InputError, listing, suggestion
from bayes_maxent.frozen import Frozen
from bayes_maxent.terms import expressions
from bayes_maxent.terms.evaluation import Evaluator
from bayes_maxent.terms.expressions import Usage, column_of, function_of, setting
from bayes_maxent.terms.functions import LABELLING, State

type Columns = Callable[[int], Array]  # from a column's number to its values

_TREATMENT = ("contr.treatment", "Treatment")
_SUM = ("contr.sum", "Sum")


@lru_cache(maxsize=20_000)
def usage(code: str) -> Usage:
    """What a factor reads. Refuses anything that a formula may not do."""
    node = expressions.parse(code)
    if isinstance(node, ast.Call) and function_of(node) in LABELLING:
        if not (node.args and isinstance(node.args[0], ast.Name)):
            raise InputError(
                f"In a formula, {function_of(node)}() takes a bare column, as in relevel(g, "
                "ref='b'). For a comparison, write I(x > 0)."
            )
        _contrasts(node)
        name = column_of(node.args[0])
        return Usage((name,), as_labels=(name,), steps=(name,))
    found = expressions.usage(node)
    if not found.columns:
        raise InputError(f"The formula's term {code} uses no column.")
    return Usage(found.columns, bare=found.columns) if isinstance(node, ast.Name) else found


def _contrasts(node: ast.expr) -> tuple[bool, str | None]:
    """Whether a call such as C(g, contr.sum) asks for sum contrasts; and the baseline it names."""
    if not isinstance(node, ast.Call):
        return False, None
    stated = [*node.args[1:], *(option.value for option in node.keywords)]
    if not stated:
        return False, None
    if len(stated) == 1 and function_of(node) == "relevel":
        return False, label(setting(stated[0]))
    kind = function_of(stated[0]) or ast.unparse(stated[0])
    if len(stated) == 1 and kind in _TREATMENT + _SUM:
        call = stated[0] if isinstance(stated[0], ast.Call) else ast.Call(node, [], [])
        baselines = [*call.args, *(option.value for option in call.keywords)]
        if len(baselines) <= (kind in _TREATMENT):
            return kind in _SUM, label(setting(baselines[0])) if baselines else None
    raise InputError(
        f"A formula may not use {ast.unparse(node)}. For another baseline write "
        "C(g, contr.treatment('b')), and for deviations from the mean C(g, contr.sum)."
    )


class Numbers(Frozen):
    """One column of numbers, or the several of a basis such as poly(x, 3)."""

    kind: Literal["numbers"] = "numbers"
    name: str
    code: str
    learned: dict[str, State] = {}
    labels: list[str] = []  # of a basis's columns
    spans_constant: bool = False

    @cached_property
    def _tree(self) -> ast.expr:
        usage(self.code)  # a saved fit is checked like any formula
        return expressions.parse(self.code)

    def column_names(self, reduced: bool) -> dict[int, str]:
        """Under their numbers. A reduced factor leaves out what a constant would span."""
        names = {k: f"{self.name}[{own}]" for k, own in enumerate(self.labels)} or {0: self.name}
        return {k: name for k, name in names.items() if k or not reduced}

    def in_words(self, number: int, call: Callable[[str], str]) -> str:
        if len(self.labels) > 1:
            return (
                f"{listing(map(call, usage(self.code).columns))}: curve term {self.labels[number]}"
            )
        return expressions.in_words(self.code, call)

    def columns(self, rows: pd.DataFrame) -> Columns:
        return np.atleast_2d(Evaluator(rows, self.learned).basis(self._tree).values).__getitem__


class Labels(Frozen):
    """Its columns are an indicator of each level, and then a contrast for each level."""

    kind: Literal["labels"] = "labels"
    name: str
    code: str
    levels: list[str]
    baseline: int = 0
    sums_to_zero: bool = False

    @property
    def spans_constant(self) -> bool:
        return True

    def column_names(self, reduced: bool) -> dict[int, str]:
        if not reduced:
            return {k: f"{self.name}[{level}]" for k, level in enumerate(self.levels)}
        mark = "S" if self.sums_to_zero else "T"
        return {
            len(self.levels) + k: f"{self.name}[{mark}.{level}]"
            for k, level in enumerate(self.levels)
            if k != self.baseline
        }

    def in_words(self, number: int, call: Callable[[str], str]) -> str:
        is_contrast, level = divmod(number, len(self.levels))
        baseline = "the mean" if self.sums_to_zero else self.levels[self.baseline]
        against = f" against {baseline}" * is_contrast
        return f"{call(usage(self.code).columns[0])}: {self.levels[level]}{against}"

    def columns(self, rows: pd.DataFrame) -> Columns:
        cells = as_labels(rows[usage(self.code).columns[0]]).cat
        places = pd.Index(self.levels).get_indexer(cells.categories)
        codes = np.append(places, -1)[cells.codes]
        zeros = np.where(codes < 0, np.nan, 0.0)

        def column(number: int) -> Array:
            is_contrast, level = divmod(number, len(self.levels))
            values = zeros + (codes == level)
            return values - (codes == self.baseline) * (is_contrast and self.sums_to_zero)

        return column


type Factor = Numbers | Labels


def learn(
    code: str, rows: pd.DataFrame, individuals: pd.DataFrame, learned: dict[str, State]
) -> Factor:
    """A basis is learned from the `individuals` of the rows, unless `learned` has its state."""
    node, used = expressions.parse(code), usage(code)
    name = column_of(node) if isinstance(node, ast.Name) else code
    if used.as_labels or (used.bare and rows[name].dtype == "category"):
        levels = list(as_labels(rows[used.columns[0]]).cat.categories)
        limits.require(len(levels), limits.LEVELS, f"labels in {name!r}", "Is it an identifier?")
        sums_to_zero, stated = _contrasts(node)
        baseline = match_label(stated, levels) if stated else (len(levels) - 1) * sums_to_zero
        if stated and baseline < 0:
            raise InputError(
                f"In the formula, {code} names a baseline that is not a label. "
                f"{suggestion(stated, levels)}"
            )
        return Labels(
            name=name, code=code, levels=levels, baseline=baseline, sums_to_zero=sums_to_zero
        )
    if used.bare:
        return Numbers(name=name, code=code)
    learned = dict(learned)
    sample = individuals if used.learning else rows.head(1)
    basis = Evaluator(sample, learned, may_learn=True).basis(node)
    unlabelled = range(len(basis.values) if basis.values.ndim > 1 else 0)
    return Numbers(
        name=name,
        code=code,
        learned=learned,
        labels=list(basis.labels or map(str, unlabelled)),
        spans_constant=basis.spans_constant,
    )
