"""The values of a checked expression. Truth is 1 and falsehood 0; what is undefined is NaN."""

import ast
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betaln, gammaln

from bayes_maxent.arrays import Array
from bayes_maxent.errors import InputError
from bayes_maxent.terms.expressions import column_of, compared_labels, function_of, setting
from bayes_maxent.terms.functions import LEARNING, ROWWISE, Basis, State


def _truth(holds: Array, *sides: Array) -> Array:
    """For a negative x, log(x) > 0 is neither true nor false."""
    return np.where(np.isnan(sum(np.abs(side) for side in sides)), np.nan, holds)


def _not(a: Array) -> Array:
    return _truth(a == 0, a)


def _and(a: Array, b: Array) -> Array:
    return np.where((a == 0) | (b == 0), 0.0, _truth(np.array(True), a, b))


def _or(a: Array, b: Array) -> Array:
    return _not(_and(_not(a), _not(b)))


_OPERATORS: dict[type, Any] = {
    ast.UAdd: np.positive,
    ast.USub: np.negative,
    ast.Invert: _not,
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Mod: np.mod,
    ast.FloorDiv: np.floor_divide,
    ast.Pow: np.power,
    ast.BitAnd: _and,
    ast.BitOr: _or,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.In: lambda x, listed: np.isin(x, listed),
}


@dataclass(frozen=True)
class Evaluator:
    rows: pd.DataFrame
    learned: dict[str, State]  # for each learning call, under its code
    may_learn: bool = False  # only from the fitted rows, or a prediction would depend on others

    def basis(self, node: ast.expr) -> Basis:
        # No `catch_warnings` here: in threads, it would leave every warning switched off.
        with np.errstate(all="ignore"):
            if isinstance(node, ast.Call) and function_of(node) in LEARNING:
                return self._learning(node)
            if isinstance(node, ast.Call) and function_of(node) == "I":
                return self.basis(node.args[0])
            return Basis(self._values(node))

    def _values(self, node: ast.expr) -> Array:
        match node:
            case ast.Name(id="np.pi"):
                return np.array(np.pi)
            case ast.Name():
                return self.rows[column_of(node)].to_numpy(float)
            case ast.Constant():
                return np.array(node.value, float)
            case ast.List():
                return np.array([self._values(item) for item in node.elts])
            case ast.UnaryOp():
                return _OPERATORS[type(node.op)](self._values(node.operand))
            case ast.BinOp():
                return _OPERATORS[type(node.op)](self._values(node.left), self._values(node.right))
            case ast.Compare():
                return self._comparison(node)
        assert isinstance(node, ast.Call)
        if (function := function_of(node) or "") in ("log", "np.log"):
            return self._logarithm(node.args[0])
        if function in ROWWISE:
            return ROWWISE[function][1](*map(self._values, node.args))
        return self._learning(node).values

    def _logarithm(self, node: ast.expr) -> Array:
        """Factor by factor where the value itself would overflow, as 1 / factorial(200) does."""
        plain = np.log(self._values(node))
        if (is_sound := np.abs(plain) < 690).all():
            return plain
        match node, isinstance(node, ast.Call) and (function_of(node) or "").removeprefix("np."):
            case ast.BinOp(left, ast.Mult(), right), _:
                logs = self._logarithm(left) + self._logarithm(right)
            case ast.BinOp(left, ast.Div(), right), _:
                logs = self._logarithm(left) - self._logarithm(right)
            case ast.BinOp(left, ast.Pow(), right), _:
                logs = self._logarithm(left) * self._values(right)
            case ast.Call(args=[x]), "I" | "sqrt" as function:
                logs = self._logarithm(x) / (2 if function == "sqrt" else 1)
            case ast.Call(args=[x]), "exp":
                logs = self._values(x)
            case ast.Call(args=[k]), "factorial":
                logs = np.where(self._values(k) < 0, np.nan, gammaln(self._values(k) + 1))
            case ast.Call(args=[n, k]), "comb" | "choose":
                total, some = self._values(n), self._values(k)
                logs = -np.log(total + 1) - betaln(some + 1, total - some + 1)
            case _:
                return plain
        return np.where(is_sound | np.isnan(logs), plain, logs)

    def _comparison(self, node: ast.Compare) -> Array:
        compare = _OPERATORS[type(node.ops[0])]
        if (texts := compared_labels(node)) is not None:
            assert isinstance(node.left, ast.Name)
            column = self.rows[column_of(node.left)].cat
            codes = column.codes.to_numpy()
            return np.where(codes < 0, np.nan, compare(codes, column.categories.get_indexer(texts)))
        left, right = self._values(node.left), self._values(node.comparators[0])
        sides = [left] if isinstance(node.ops[0], ast.In) else [left, right]
        return _truth(compare(left, right), *sides)

    def _learning(self, node: ast.Call) -> Basis:
        code, x = ast.unparse(node), self._values(node.args[0])
        if x.ndim != 1:
            raise InputError(f"In the formula, {code} must be of one column of numbers.")
        state = self.learned.setdefault(code, {}) if self.may_learn else self.learned[code]
        is_defined = np.isfinite(x)
        options = {str(option.arg): setting(option.value) for option in node.keywords}
        try:
            found = LEARNING[function_of(node) or ""](
                x[is_defined] if is_defined.any() else np.zeros(1),
                state,
                *map(setting, node.args[1:]),
                **options,
            )
        except (ValueError, TypeError, IndexError, ArithmeticError) as error:
            raise InputError(f"In the formula, {code} cannot be evaluated: {error}") from error
        values = np.full((*found.values.shape[:-1], len(x)), np.nan)
        values[..., is_defined] = found.values
        return found._replace(values=values)
