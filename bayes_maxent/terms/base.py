"""What every kind of term provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, Self

import pandas as pd

from bayes_maxent.arrays import Array
from bayes_maxent.data.observations import representative
from bayes_maxent.data.study import COUNT, masses
from bayes_maxent.frozen import Frozen
from bayes_maxent.terms import factors
from bayes_maxent.terms.algebra import Codes
from bayes_maxent.terms.expressions import Usage
from bayes_maxent.terms.factors import Factor

type Span = frozenset[str]  # the factors, by code, of one effect in the sense of an ANOVA

_MOST_TO_LEARN_FROM = 2_000_000


@dataclass(frozen=True)
class Context:
    """What the terms of one formula share as they are learned."""

    rows: pd.DataFrame
    cancelling: Collection[str] = ()  # columns whose own effects cancel, as a chooser's do
    spanned: set[Span] = field(default_factory=set)
    _factors: dict[str, Factor] = field(default_factory=dict)

    @cached_property
    def individuals(self) -> pd.DataFrame:
        is_weighted = COUNT in self.rows and (masses(self.rows) != 1).any()
        return representative(self.rows, _MOST_TO_LEARN_FROM) if is_weighted else self.rows

    def factor(self, code: str) -> Factor:
        if code not in self._factors:
            sample = self.individuals if factors.usage(code).learning else self.rows
            self._factors[code] = factors.learn(code, self.rows, sample, {})
        return self._factors[code]


class Term(Frozen, ABC):
    """Its fields are plain values, which a fit saves."""

    is_estimated: ClassVar[bool] = True  # if not, its coefficient is 1

    @classmethod
    @abstractmethod
    def claims(cls, codes: Codes) -> bool:
        """Whether these factors of a formula make a term of this kind."""

    @classmethod
    @abstractmethod
    def reads(cls, codes: Codes) -> Usage: ...

    @classmethod
    def needs(cls, codes: Codes) -> list[Codes]:
        """Other terms that come with it."""
        return []

    @classmethod
    @abstractmethod
    def learn(cls, codes: Codes, context: Context) -> Self: ...

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """Of its features."""

    @property
    @abstractmethod
    def usage(self) -> Usage: ...

    def in_words(self, name: str, call: Callable[[str], str]) -> str:
        """A feature for people, with each column as `call` names it."""
        return name

    def is_piece(self, name: str) -> bool:
        """Whether a feature is one of a basis, and means nothing by itself."""
        return False

    def curve_of(self, name: str) -> str:
        """The curve of which this feature is a wiggle, if it is one. Those are penalized."""
        return ""

    @abstractmethod
    def values(self, rows: pd.DataFrame, names: Sequence[str]) -> Iterator[Array]:
        """Of each named feature. A row's value depends on no other row."""
