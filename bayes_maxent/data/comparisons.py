"""Comparisons of undefined values: for a negative x, Python takes log(x) > 0 to be false."""

import ast
import re
from typing import Any

from formulaic.parser.types import Factor, Term

from bayes_maxent.data import formulas


def flipped(terms: Any) -> list[Term] | None:
    """The terms with each such comparison reversed; None if they can have none.

    A feature that differs between the two versions is not defined.
    """
    others = [Term([_flipped(factor) for factor in term.factors]) for term in terms]
    return None if others == list(terms) else others


def _flipped(factor: Factor) -> Factor:
    if factor.eval_method is not Factor.EvalMethod.PYTHON:
        return factor
    tree, names = formulas.syntax_tree(factor.expr)
    before, code = ast.unparse(tree), ast.unparse(_Flip().visit(tree))
    if code == before:
        return factor
    code = re.sub(r"\w+", lambda word: f"`{names[word[0]]}`" if word[0] in names else word[0], code)
    return Factor(code, eval_method=factor.eval_method)


class _Flip(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.AST:
        # What a basis has learned is saved under its code, which must therefore stay.
        return node if ast.unparse(node.func) in formulas.LEARNING else self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        sides = [node.left, *node.comparators]
        computed = [ast.unparse(side) for side in sides if isinstance(side, ast.Call | ast.BinOp)]
        if not computed:
            return node
        is_undefined = " | ".join(f"(({side}) != ({side}))" for side in computed)
        return ast.parse(f"({ast.unparse(node)}) != ({is_undefined})", mode="eval").body
