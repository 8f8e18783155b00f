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
from bayes_maxent.errors import InputError, listing, suggestion
from bayes_maxent.frozen import Frozen
from bayes_maxent.priors.coordinates import Parameter
from bayes_maxent.terms import formulas
from bayes_maxent.terms.base import Context, Term
from bayes_maxent.terms.expressions import Usage
from bayes_maxent.terms.factors import Labels, usage
from bayes_maxent.terms.formulas import AnyTerm
from bayes_maxent.terms.products import Product


class Design(Frozen):
    terms: list[AnyTerm] = []
    kinds: Kinds = {}
    names: list[str] = []  # the features in use, in the order of λ

    @classmethod
    def learn(cls, formula: str, rows: pd.DataFrame, cancelling: Collection[str] = ()) -> Self:
        """An effect of the `cancelling` columns alone cancels from the model, as in a choice."""
        used = formulas.usage(formula)
        check_kinds(used, rows)
        context = Context(rows, cancelling)
        terms = [formulas.kind_of(own).learn(own, context) for own in formulas.terms_of(formula)]
        names = [name for term in terms if term.is_estimated for name in term.names]
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(
                f"The formula has two features named {repeated[0]!r}. Rename a column."
            )
        mend = "Use fewer features, or fewer rows with a column of weights."
        limits.require(len(names), limits.PARAMETERS, "features", mend)
        limits.require(len(names) * len(rows), limits.CELLS, "rows × features", mend)
        return cls(terms=terms, kinds=kinds_of(rows[list(used.columns)]), names=names)

    @cached_property
    def term_of(self) -> dict[str, Term]:
        """For each feature in use."""
        owners = {name: term for term in self.terms for name in term.names}
        return {name: owners[name] for name in self.names}

    @cached_property
    def usage(self) -> Usage:
        return Usage.of(term.usage for term in self.terms)

    @cached_property
    def blocks(self) -> list[frozenset[str]]:
        """For each feature in use, the columns that it reads."""
        return [frozenset(term.usage.columns) for term in self.term_of.values()]

    @cached_property
    def baselines(self) -> dict[str, str]:
        """For each column of labels, the one that the others are set against."""
        factors = (own for term in self.terms if isinstance(term, Product) for own in term.factors)
        labels = (own for own in factors if isinstance(own, Labels) and not own.sums_to_zero)
        return {usage(own.code).columns[0]: own.levels[own.baseline] for own in labels}

    @cached_property
    def curves(self) -> Array:
        """For each feature in use, the curve of which it is a wiggle, or ""."""
        return np.array([term.curve_of(name) for name, term in self.term_of.items()], object)

    def parameters(self, of_class: str | None = None) -> list[Parameter]:
        return [
            Parameter(name, term.name, of_class, bool(term.curve_of(name)))
            for name, term in self.term_of.items()
        ]

    @property
    def offsets(self) -> list[str]:
        return [term.name for term in self.terms if not term.is_estimated]

    @cached_property
    def with_offsets(self) -> Self:
        """The offsets follow as further features; `weights` gives their coefficients."""
        return self.keeping(self.names + self.offsets)

    def weights(self, lams: Array) -> Array:
        lams = lams[..., : len(self.names)]
        return np.concatenate([lams, np.ones((*lams.shape[:-1], len(self.offsets)))], axis=-1)

    def offset(self, rows: pd.DataFrame) -> Array:
        return self.keeping(self.offsets).finite_matrix(rows).sum(axis=1)

    def listed(self) -> str:
        """The features, for an equation. A curve stands once for all of its pieces."""
        names = (term.name if term.is_piece(name) else name for name, term in self.term_of.items())
        return listing(dict.fromkeys(names))

    def written(self) -> str:
        """λ · f and any offsets, for an equation."""
        return " + ".join(["λ · f", *self.offsets])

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

    @cached_property
    def inputs(self) -> Kinds:
        """The columns that the features in use and the offsets read."""
        read = {name for block in self.keeping(self.names + self.offsets).blocks for name in block}
        return {name: levels for name, levels in self.kinds.items() if name in read}

    def keeping(self, names: list[str]) -> Self:
        return self.replace(names=names)

    def without_intercept(self) -> Self:
        return self.keeping([name for name, term in self.term_of.items() if term.usage.columns])

    def matrix(self, rows: pd.DataFrame) -> Array:
        """Rows × features, stored by column. A feature that is not defined is NaN or infinite."""
        matrix = np.empty((len(rows), len(self.names)), order="F")
        places = {name: place for place, name in enumerate(self.names)}
        for term in self.terms:
            if names := [name for name in term.names if name in places]:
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


def check_kinds(used: Usage, rows: pd.DataFrame) -> None:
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
