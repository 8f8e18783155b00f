"""A formula's terms, with what they learned from the data kept as plain values."""

from collections import Counter
from collections.abc import Collection
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from bayes_maxent import limits
from bayes_maxent.arrays import Array
from bayes_maxent.data.columns import Kinds, kinds_of
from bayes_maxent.data.observations import COUNT, individuals
from bayes_maxent.errors import InputError, suggestion
from bayes_maxent.frozen import Frozen
from bayes_maxent.terms import factors, formulas
from bayes_maxent.terms.expressions import Usage
from bayes_maxent.terms.products import Product, Span

_MOST_TO_LEARN_FROM = 2_000_000


class Design(Frozen):
    terms: list[Product] = []
    kinds: Kinds = {}
    names: list[str] = []  # the features in use, in the order of λ

    @classmethod
    def learn(cls, formula: str, rows: pd.DataFrame, cancelling: Collection[str] = ()) -> Self:
        """An effect of the `cancelling` columns alone cancels from the model, as in a choice."""
        used = formulas.usage(formula)
        _check_kinds(used, rows)
        is_weighted = used.learning and COUNT in rows and (rows[COUNT] != 1).any()
        sample = individuals(rows, _MOST_TO_LEARN_FROM) if is_weighted else rows
        products = formulas.parse(formula)
        codes = dict.fromkeys(code for product in products for code in product)
        learned = {code: factors.learn(code, rows, sample, {}) for code in codes}
        spanned: set[Span] = set()
        terms = []
        for product in products:
            constant = [c for c in product if set(factors.usage(c).columns) <= set(cancelling)]
            if len(constant) < len(product) and constant:
                spanned |= _effects(constant)
            terms.append(Product.of([learned[code] for code in product], spanned))
        names = [name for term in terms for name in term.features]
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(
                f"The formula has two features named {repeated[0]!r}. Rename a column."
            )
        mend = "Use fewer features, or fewer rows with a column of weights."
        limits.require(len(names), limits.PARAMETERS, "features", mend)
        limits.require(len(names) * len(rows), limits.CELLS, "rows × features", mend)
        return cls(terms=terms, kinds=kinds_of(rows[list(used.columns)]), names=names)

    @cached_property
    def term_of(self) -> dict[str, Product]:
        """For each feature in use."""
        owners = {name: term for term in self.terms for name in term.features}
        return {name: owners[name] for name in self.names}

    @cached_property
    def usage(self) -> Usage:
        return Usage.of(term.usage for term in self.terms)

    @cached_property
    def blocks(self) -> list[frozenset[str]]:
        """For each feature in use, the columns that it reads."""
        read = {id(term): frozenset(term.usage.columns) for term in self.terms}
        return [read[id(term)] for term in self.term_of.values()]

    @property
    def block_numbers(self) -> Array:
        return pd.factorize(pd.Series(self.blocks, dtype=object))[0]

    def stands_alone(self) -> list[bool]:
        """For each feature: whether it can change while all the others stay fixed."""
        sizes = Counter(self.blocks)
        uses = Counter(name for block in sizes for name in block)
        return [
            all(uses[name] == 1 and (sizes[block] == 1 or self.kinds[name]) for name in block)
            for block in self.blocks
        ]

    @property
    def inputs(self) -> Kinds:
        """The columns that the features in use read."""
        read = {name for block in self.blocks for name in block}
        return {name: levels for name, levels in self.kinds.items() if name in read}

    def keeping(self, names: list[str]) -> Self:
        return self.replace(names=names)

    def without_intercept(self) -> Self:
        return self.keeping([name for name, term in self.term_of.items() if term.factors])

    def matrix(self, rows: pd.DataFrame) -> Array:
        """Rows × features, stored by column. A feature that is not defined is NaN or infinite."""
        matrix = np.empty((len(rows), len(self.names)), order="F")
        places = {name: place for place, name in enumerate(self.names)}
        for term in self.terms:
            if names := [name for name in term.features if name in places]:
                for name, values in zip(names, term.values(rows, names), strict=True):
                    matrix[:, places[name]] = values
        return matrix

    def finite_matrix(self, rows: pd.DataFrame, noun: str = "row") -> Array:
        matrix = self.matrix(rows)
        for column, name, block in zip(matrix.T, self.names, self.blocks, strict=True):
            if (bad := ~(np.abs(column) < 1e150)).any():
                row = rows.iloc[[int(np.argmax(bad))]]
                values = ", ".join(f"{v} = {row[v].iloc[0]}" for v in sorted(block))
                where = f"row {row.index[0]}" if noun == "row" else f"the {noun}"
                raise InputError(f"The feature {name} is not finite in {where}, where {values}.")
        return matrix


def _effects(codes: list[str]) -> set[Span]:
    found: set[Span] = {frozenset()}
    for code in codes:
        found |= {effect | {code} for effect in found}
    return found


def _check_kinds(used: Usage, rows: pd.DataFrame) -> None:
    kinds = kinds_of(rows[list(used.columns)])
    for name in used.as_numbers:
        if levels := kinds[name]:
            raise InputError(
                f"The formula takes {name!r} as a number, but it holds labels. Compare it with "
                f"text, as in I({name} == {levels[0]!r})."
            )
    for name, text in used.labels:
        if text not in (levels := kinds[name] or []):
            hint = suggestion(text, levels) if levels else "It holds numbers."
            raise InputError(
                f"The formula compares {name!r} with {text!r}, which is not one of its labels. "
                f"{hint}"
            )
    for name in used.as_ordered:
        if not rows[name].cat.ordered:
            raise InputError(
                f"The formula compares {name!r} by its order, but its labels have none. List "
                f"them, as in I({name} %in% c('a', 'b')), or make it an ordered categorical."
            )
