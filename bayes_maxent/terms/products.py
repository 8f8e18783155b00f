"""The ordinary term: a product of factors, coded so that it repeats no earlier term."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Literal, Self

import numpy as np
import pandas as pd

from bayes_maxent import limits
from bayes_maxent.arrays import Array
from bayes_maxent.terms import factors
from bayes_maxent.terms.algebra import Codes
from bayes_maxent.terms.base import Context, Span, Term
from bayes_maxent.terms.expressions import Usage
from bayes_maxent.terms.factors import Factor, Numbers

INTERCEPT = "Intercept"

type Coding = dict[str, bool]  # for each factor that takes part: whether it is reduced


class Product(Term):
    """With no factors it is the intercept."""

    kind: Literal["product"] = "product"
    factors: list[Factor]
    features: dict[str, list[int | None]]  # the column that each takes from each factor

    @classmethod
    def claims(cls, codes: Codes) -> bool:
        return True

    @classmethod
    def reads(cls, codes: Codes) -> Usage:
        return Usage.of(map(factors.usage, codes))

    @classmethod
    def learn(cls, codes: Codes, context: Context) -> Self:
        cancels = set(context.cancelling).issuperset
        constant = [code for code in codes if cancels(factors.usage(code).columns)]
        if 0 < len(constant) < len(codes):  # they act like an intercept, and so leave a baseline
            subsets = (itertools.combinations(constant, k + 1) for k in range(len(constant)))
            context.spanned.update(map(frozenset, itertools.chain(*subsets)))
        return cls.of(list(map(context.factor, codes)), context.spanned)

    @classmethod
    def of(cls, own: Sequence[Factor], spanned: set[Span]) -> Self:
        """With the features that span what is not yet `spanned`, to which that is then added."""
        features: dict[str, list[int | None]] = {}
        for coding in _codings(own, spanned):
            choices: list[list[tuple[int | None, str]]] = [
                list(f.column_names(coding[f.code]).items()) if f.code in coding else [(None, "")]
                for f in own
            ]
            size = len(features) + math.prod(map(len, choices))
            limits.require(size, limits.PARAMETERS, "features", "Use fewer terms or labels.")
            for picks in itertools.product(*reversed(choices)):  # the first factor varies fastest
                name = ":".join(name for _, name in reversed(picks) if name) or INTERCEPT
                features[name] = [number for number, _ in reversed(picks)]
        return cls(factors=list(own), features=features)

    @property
    def name(self) -> str:
        return ":".join(factor.name for factor in self.factors) or INTERCEPT

    @property
    def names(self) -> list[str]:
        return list(self.features)

    @cached_property
    def usage(self) -> Usage:
        return self.reads(tuple(factor.code for factor in self.factors))

    def _picks(self, name: str) -> list[tuple[Factor, int]]:
        pairs = zip(self.factors, self.features[name], strict=True)
        return [(factor, number) for factor, number in pairs if number is not None]

    def in_words(self, name: str, call: Callable[[str], str]) -> str:
        words = [factor.in_words(number, call) for factor, number in self._picks(name)]
        return " × ".join(words) or INTERCEPT

    def is_piece(self, name: str) -> bool:
        return any(isinstance(f, Numbers) and len(f.labels) > 1 for f, _ in self._picks(name))

    def values(self, rows: pd.DataFrame, names: Sequence[str]) -> Iterator[Array]:
        columns = [factor.columns(rows) for factor in self.factors]
        for name in names:
            picks = zip(columns, self.features[name], strict=True)
            parts = [column(number) for column, number in picks if number is not None]
            with np.errstate(all="ignore"):
                values = math.prod(parts[1:], start=parts[0]) if parts else np.ones(len(rows))
            yield values


def _codings(own: Sequence[Factor], spanned: set[Span]) -> list[Coding]:
    """Each effect that is new, with a reduced factor made full wherever that merges two."""
    limits.require(len(own), 12, "factors in a term", "Cross fewer.")
    options = [(True, None) if factor.spans_constant else (False,) for factor in own]
    effects = [
        {f.code: reduced for f, reduced in zip(own, picks, strict=True) if reduced is not None}
        for picks in itertools.product(*options)
    ]
    new = [effect for effect in effects if frozenset(effect) not in spanned]
    spanned.update(map(frozenset, new))
    return _merged(new)


def _merged(codings: list[Coding]) -> list[Coding]:
    kept: list[Coding] = []
    for coding in sorted(codings, key=len):
        for smaller in kept:
            extra = dict(coding.items() - smaller.items())
            if len(coding) == len(smaller) + 1 and list(extra.values()) == [True]:
                others = [other for other in kept if other is not smaller]
                kept = _merged([*others, coding | dict.fromkeys(extra, False)])
                break
        else:
            kept.append(coding)
    return kept
