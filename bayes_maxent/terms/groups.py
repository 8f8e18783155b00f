"""(1 + x | g): features whose coefficients differ between the levels of a grouping."""

from collections.abc import Callable, Collection
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from bayes_maxent.arrays import Array
from bayes_maxent.data.labels import as_labels, match_labels
from bayes_maxent.errors import InputError, listing
from bayes_maxent.frozen import Frozen
from bayes_maxent.terms import algebra, factors, formulas
from bayes_maxent.terms.design import Design
from bayes_maxent.terms.expressions import Usage
from bayes_maxent.terms.spread import Spread, informative, inverse_root, is_two_valued

type Within = Callable[[Array], Array]  # takes from features what cancels from the model


class GroupTerm(NamedTuple):
    features: str
    columns: tuple[str, ...]  # whose combinations are the levels
    is_correlated: bool

    def __str__(self) -> str:
        return f"({self.features} {'|' if self.is_correlated else '||'} {':'.join(self.columns)})"


def split_groups(features: str) -> tuple[str, list[GroupTerm]]:
    """A formula's other terms, and its group effects. (1 | a/b) is (1 | a) + (1 | a:b)."""
    tokens, kept, terms = list(algebra.tokens(features)), features, list[GroupTerm]()
    texts = ["+", *(token.text for token in tokens), "+"]
    depths = np.cumsum([(text == "(") - (text == ")") for text in texts])
    opens = [i for i, text in enumerate(texts) if text == "(" and depths[i] == 1]
    for first in reversed(opens):
        last = first + int(np.argmax(depths[first:] == 0))
        bars = [i for i in range(first, last) if texts[i] == "|" and depths[i] == 1]
        is_alone = texts[first - 1] == "+" and texts[last + 1 : last + 2] in (["+"], ["-"])
        if is_alone and bars and bars[-1] - bars[0] == len(bars) - 1 < 2:
            left, right = " ".join(texts[first + 1 : bars[0]]), " ".join(texts[bars[-1] + 1 : last])
            terms[:0] = [GroupTerm(left, own, len(bars) == 1) for own in _groupings(right)]
            start = tokens[max(first - 2, 0)].start
            kept = kept[:start] + kept[tokens[last - 1].start + 1 :]
    return kept.strip().removeprefix("+").strip() or "1" if terms else features, terms


def _groupings(text: str) -> list[tuple[str, ...]]:
    terms = [list(map(factors.usage, codes)) for codes in algebra.parse(f"0 + {text}")]
    if not terms or not all(own and all(u.bare or u.as_labels for u in own) for own in terms):
        raise InputError(f"In the formula, {text!r} after | must name the column of the groups.")
    return [Usage.of(own).columns for own in terms]


def usage(features: str) -> Usage:
    """What a formula reads, if it may have group effects."""
    rest, terms = split_groups(features)
    columns = [Usage(term.columns, as_labels=term.columns) for term in terms]
    return Usage.of(
        [formulas.usage(rest), *(formulas.usage(term.features) for term in terms), *columns]
    )


class Part(Frozen):
    """Features whose effects are correlated."""

    design: Design
    transform: list[list[float]]  # features @ this are orthonormal, and the prior is on those

    @classmethod
    def measured(cls, design: Design, spread: Spread, matrix: Array, is_stated: bool) -> Self:
        """With a stated prior, the features are only scaled. An indicator keeps a unit range."""
        transform = np.diag(1 / spread.sd) if is_stated else inverse_root(spread.root)
        for j, column in enumerate(matrix.T):
            if is_two_valued(column) and np.ptp(column):
                transform[:, j] /= transform[j, j] * np.ptp(column)
        return cls(design=design, transform=transform.tolist())


class Grouping(Frozen):
    labels: dict[str, list[str]]  # for each of its columns, every level's label
    parts: list[Part]

    @classmethod
    def learn(
        cls,
        terms: list[GroupTerm],
        rows: pd.DataFrame,
        weights: Array,
        within: Within | None,
        stated: Collection[str],
    ) -> Self:
        """From the terms of one grouping. `stated` names SDs whose prior is in the user's units."""
        columns = list(terms[0].columns)
        found = rows[columns].apply(as_labels).drop_duplicates().sort_values(columns)
        if len(found) < 2:
            raise InputError(f"{terms[0]} needs two groups or more, but the rows are all of one.")
        designs = [design for term in terms for design in _designs(term, rows, bool(within))]
        matrices = [design.finite_matrix(rows) for design in designs]
        spreads = [Spread.of(within(m) if within else m, weights, False) for m in matrices]
        names, name = [n for design in designs for n in design.names], ":".join(columns)
        whole = np.hstack(matrices)
        spread = Spread.of(within(whole) if within else whole, weights, False)
        kept = informative(spread, [frozenset([str(j)]) for j in range(len(names))])
        if len(kept) < len(names):
            redundant = listing(n for j, n in enumerate(names) if j not in kept)
            raise InputError(
                f"In the group effects of {name}, {redundant} cannot be told from the other terms, "
                "or cancels from the model. Write 0 + before a term that should have no intercept."
            )
        parts = [
            Part.measured(design, own, matrix, any(f"{n}|{name}" in stated for n in design.names))
            for design, own, matrix in zip(designs, spreads, matrices, strict=True)
        ]
        return cls(labels={column: list(own) for column, own in found.items()}, parts=parts)

    @property
    def name(self) -> str:
        return ":".join(self.labels)

    @cached_property
    def levels(self) -> list[str]:
        return list(map(":".join, zip(*self.labels.values(), strict=True)))

    @property
    def names(self) -> list[str]:
        """Of the features that vary."""
        return [name for part in self.parts for name in part.design.names]

    @property
    def transform(self) -> Array:
        return block_diag(*(part.transform for part in self.parts))

    def matrix(self, rows: pd.DataFrame) -> Array:
        return np.hstack([part.design.matrix(rows) for part in self.parts])

    def levels_of(self, rows: pd.DataFrame) -> Array:
        """The number of each row's level, or −1 for a new one."""
        known, given = list[Array](), list[Array]()
        for column, labels in self.labels.items():
            codes, distinct = pd.factorize(np.array(labels, object))
            cells = as_labels(rows[column]).cat
            places = match_labels(list(cells.categories), list(distinct))
            known.append(codes)
            given.append(np.append(places, -1)[cells.codes])
        return pd.MultiIndex.from_arrays(known).get_indexer(pd.MultiIndex.from_arrays(given))


def _designs(term: GroupTerm, rows: pd.DataFrame, intercept_cancels: bool) -> list[Design]:
    design = Design.learn(f"{term.features} + 1" if intercept_cancels else term.features, rows)
    if design.offsets or any(design.curves):
        raise InputError(
            f"In the formula, {term} cannot hold offset() or s(). For a curve in each group, write "
            "s(x, by=g)."
        )
    design = design.without_intercept() if intercept_cancels else design
    if not design.names:
        raise InputError(
            f"In the formula, {term} has no effect"
            + ": an intercept cancels from this model" * intercept_cancels
            + f". Name the features that differ, as in (x | {':'.join(term.columns)})."
        )
    if term.is_correlated:
        return [design]
    own = ([name for name in t.names if name in design.names] for t in design.terms)
    return [design.keeping(names) for names in own if names]
