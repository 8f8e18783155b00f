"""Format 1, of releases 0.1.0 and 0.2.0: the fields of their classes, with formulas as text."""

import ast
import re
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_maxent.data.columns import Kinds
from bayes_maxent.results.formats.schema import SavedFit
from bayes_maxent.spec import squeezed
from bayes_maxent.terms import algebra, expressions, factors
from bayes_maxent.terms.base import Span
from bayes_maxent.terms.design import Design
from bayes_maxent.terms.expressions import function_of
from bayes_maxent.terms.factors import Factor, Numbers
from bayes_maxent.terms.functions import LEARNING, State
from bayes_maxent.terms.products import Product

_STATISTICS = {"depth": "tree_depth", "maxdepth_reached": "reached_max_treedepth"}


def read(tree: xr.DataTree, state: dict[str, Any], rows: pd.DataFrame) -> SavedFit:
    """`rows` are the fitted ones."""
    learned, record = dict(state["family"]), state["record"]
    model = learned.pop("spec")
    if "classes" in learned:
        learned["feature_classes"] = learned.pop("classes")
    if "sample_stats" in tree.children:
        tree["sample_stats"] = tree["sample_stats"].to_dataset().rename(_STATISTICS)
    if (record["diagnostics"] or {}).get("method") == "importance":  # they were never chains
        record["diagnostics"]["max_r_hat"] = None
        tree["estimates/r_hat"] = tree["estimates/r_hat"] * np.nan
    return SavedFit(
        model=model, learned=_upgraded(learned, rows), record=record, tables=state["tables"]
    )


def _upgraded(state: Any, rows: pd.DataFrame) -> Any:
    if not isinstance(state, dict):
        return state
    if state.keys() >= {"formula", "kinds", "learned", "variables"} and isinstance(
        state["formula"], str
    ):
        return _design(state, rows).model_dump()
    return {key: _upgraded(value, rows) for key, value in state.items()}


def _design(saved: dict[str, Any], rows: pd.DataFrame) -> Design:
    """Format 1 kept the formula's text, the features' names, and formulaic's state."""
    rows, spanned = _with_columns(rows, saved["kinds"]), set[Span]()
    terms = [
        Product.of([_factor(code, rows, saved) for code in codes], spanned)
        for codes in algebra.parse(saved["formula"], is_strict=False)
    ]
    spelled = {squeezed(name): name for term in terms for name in term.features}
    known = {name for term in terms for name in term.features}
    renamed = {
        name if name in known else spelled[squeezed(name)]: name for name in saved["variables"]
    }
    saved_terms: list[Any] = [
        term.replace(features={renamed.get(k, k): picks for k, picks in term.features.items()})
        for term in terms
    ]
    return Design(terms=saved_terms, kinds=saved["kinds"], names=list(saved["variables"]))


def _with_columns(rows: pd.DataFrame, kinds: Kinds) -> pd.DataFrame:
    """A fit to moments has no rows, and nothing to learn from them."""
    if len(rows) and set(kinds) <= set(rows):
        return rows
    made_up = {n: pd.Categorical(v[:1], v) if v else [1.0] for n, v in kinds.items()}
    return pd.DataFrame(made_up, index=[0])


def _factor(code: str, rows: pd.DataFrame, saved: dict[str, Any]) -> Factor:
    if factors.usage(code).bare or factors.usage(code).as_labels:
        return factors.learn(code, rows, rows, {})
    meaning = _OldMeaning(saved["learned"], saved.get("checks_comparisons", False))
    meant = ast.unparse(meaning.visit(expressions.parse(code)))
    factor = factors.learn(meant, rows, rows, meaning.learned)
    assert isinstance(factor, Numbers)
    return factor.replace(name=code)


class _OldMeaning(ast.NodeTransformer):
    """Rewrites an expression to give the values that λ was fitted to."""

    def __init__(self, states: dict[str, State], checks_comparisons: bool) -> None:
        self.states, self.checks_comparisons = states, checks_comparisons
        self.learned: dict[str, State] = {}

    def visit_Call(self, node: ast.Call) -> ast.AST:
        # A basis whose state was not kept is learned again, from the fitted rows.
        key = re.sub(r"`[^`]*`", lambda name: _sanitized(name[0][1:-1]), ast.unparse(node))
        self.generic_visit(node)
        if function_of(node) in LEARNING and key in self.states:
            self.learned[ast.unparse(node)] = self.states[key]
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.Add | ast.Mult) and all(map(_is_truth, (node.left, node.right))):
            node.op = ast.BitOr() if isinstance(node.op, ast.Add) else ast.BitAnd()
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.USub) and _is_truth(node.operand):
            node.op = ast.Invert()
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        if self.checks_comparisons:
            return node
        is_defined = ast.Call(ast.Name("_defined"), [node], [])
        if isinstance(node.ops[0], ast.NotEq):
            return ast.BinOp(node, ast.BitOr(), ast.UnaryOp(ast.Invert(), is_defined))
        return ast.BinOp(node, ast.BitAnd(), is_defined)


def _is_truth(node: ast.expr) -> bool:
    if isinstance(node, ast.Call) and function_of(node) == "I":
        return _is_truth(node.args[0])
    logic = ast.BitAnd | ast.BitOr | ast.Invert
    return isinstance(node, ast.Compare) or isinstance(getattr(node, "op", None), logic)


def _sanitized(name: str) -> str:
    return re.sub(r"^(?=\d)", "_", re.sub(r"\W", "_", name))
