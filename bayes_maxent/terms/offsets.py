"""offset(x): a term whose coefficient is 1."""

import ast
from collections.abc import Iterator, Sequence
from typing import Literal, Self

import pandas as pd

from bayes_maxent.arrays import Array
from bayes_maxent.errors import InputError
from bayes_maxent.terms import expressions, factors
from bayes_maxent.terms.algebra import Codes
from bayes_maxent.terms.base import Context, Term
from bayes_maxent.terms.expressions import Usage
from bayes_maxent.terms.factors import Numbers


class Offset(Term):
    is_estimated = False

    kind: Literal["offset"] = "offset"
    factor: Numbers

    @classmethod
    def claims(cls, codes: Codes) -> bool:
        return any(code.startswith("offset(") for code in codes)

    @classmethod
    def reads(cls, codes: Codes) -> Usage:
        return factors.usage(_inner(codes))

    @classmethod
    def learn(cls, codes: Codes, context: Context) -> Self:
        factor = context.factor(_inner(codes))
        if not isinstance(factor, Numbers) or factor.labels:
            raise InputError(f"In the formula, {codes[0]} must be one column of numbers.")
        return cls(factor=factor.replace(name=codes[0]))

    @property
    def name(self) -> str:
        return self.factor.name

    @property
    def names(self) -> list[str]:
        return [self.name]

    @property
    def usage(self) -> Usage:
        return factors.usage(self.factor.code)

    def values(self, rows: pd.DataFrame, names: Sequence[str]) -> Iterator[Array]:
        yield self.factor.columns(rows)(0)


def _inner(codes: Codes) -> str:
    call = expressions.parse(codes[0])
    if len(codes) > 1 or not isinstance(call, ast.Call) or len(call.args) != 1 or call.keywords:
        raise InputError("In a formula, offset() takes one argument, and is in no interaction.")
    return f"I({ast.unparse(call.args[0])})"
