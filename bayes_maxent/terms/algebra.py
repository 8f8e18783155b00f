"""The algebra of a formula: which products of factors its +, *, :, / and ^ stand for."""

import ast
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from bayes_maxent import limits
from bayes_maxent.errors import InputError
from bayes_maxent.terms import expressions
from bayes_maxent.terms.expressions import NAME, NUMBER, QUOTED, quoted

type Codes = tuple[str, ...]  # the code of each factor; none for the intercept

_WORD = rf"(?:{NAME}|\d+[^\W\d][\w.]*)"  # outside a function, a name may begin with a digit
COLUMN = rf"{_WORD}|`[^`]*`"
_TOKEN = re.compile(rf"{NUMBER}(?!\w)|{_WORD}(?:::{NAME})?|`[^`]*`|\*\*|%in%|\S")
_BRACKETS = re.compile(rf"{QUOTED}|[(){{}}]")


class Token(NamedTuple):
    text: str
    start: int


@lru_cache(maxsize=64)
def parse(features: str, is_strict: bool = True) -> list[Codes]:
    """The formula's terms, those of fewer factors first.

    If it `is_strict`, what R would read against its look is refused: there, (x - 3)^2 is x.
    """
    try:
        return sorted(_Parser(features, is_strict).formula(), key=len)
    except RecursionError:
        raise InputError("The formula has too many brackets within brackets.") from None


def tokens(text: str) -> Iterator[Token]:
    """A call or an expression in braces is one token."""
    position = 0
    while match := _TOKEN.search(text, position):
        position = match.end()
        is_call = re.match(NAME, match[0]) and re.compile(r"\s*\(").match(text, position)
        if is_call or match[0] == "{":
            depth = 0
            for bracket in _BRACKETS.finditer(text, match.start()):
                depth += (bracket[0] in "({") - (bracket[0] in ")}")
                if depth == 0:
                    break
            position = len(text) if depth else bracket.end()
        yield Token(text[match.start() : position], match.start())


def is_factor(text: str) -> bool:
    is_named = re.match(rf"{_WORD}|`[^`]+`|\{{.*\}}$", text, re.DOTALL)
    return bool(is_named and not re.fullmatch(NUMBER, text))


@lru_cache(maxsize=20_000)
def canonical(text: str) -> str:
    if re.fullmatch(COLUMN, text):
        return quoted(text.strip("`"))
    return ast.unparse(expressions.parse(text[1:-1] if text[0] == "{" else text))


def _distinct(terms: Iterable[Codes]) -> list[Codes]:
    found: dict[frozenset[str], Codes] = {}
    for term in terms:
        found.setdefault(frozenset(term), tuple(dict.fromkeys(term)))
    return list(found.values())


def _crossed(left: list[Codes], right: list[Codes]) -> list[Codes]:
    limits.require(len(left) * len(right), 100 * limits.PARAMETERS, "terms", "Cross fewer.")
    terms = _distinct(a + b for a, b in product(left, right))
    limits.require(len(terms), limits.PARAMETERS, "terms in the formula", "Cross fewer.")
    return terms


class _Parser:
    """By recursive descent, with R's precedence."""

    def __init__(self, features: str, is_strict: bool) -> None:
        self.features, self.is_strict = features, is_strict
        self.ahead = [token.text for token in tokens(features)][::-1] or ["1"]

    def formula(self) -> list[Codes]:
        terms = self._sum(is_outermost=True)
        if self.ahead:
            raise self._unreadable(self.ahead[-1])
        return terms

    def _take(self, *texts: str) -> str | None:
        return self.ahead.pop() if self.ahead and self.ahead[-1] in texts else None

    def _unreadable(self, text: str) -> InputError:
        if text == "|":
            return InputError(
                "Group effects are added in brackets of their own, as in x + (1 + x | g). They are "
                "for logistic regression, choices, and maxent distributions of data."
            )
        return InputError(
            f"The formula {self.features[:200]!r} cannot be read at {text[:40]!r}. (A column name "
            "with spaces or punctuation goes in backticks.)"
        )

    def _misleading(self, message: str) -> None:
        if self.is_strict:
            raise InputError(message)

    def _sum(self, is_outermost: bool = False) -> list[Codes]:
        terms: dict[frozenset[str], Codes] = {frozenset(): ()} if is_outermost else {}
        sign = self._take("+", "-") or "+"
        while sign:
            while further := self._take("+", "-"):
                sign = "+" if further == sign else "-"
            if is_outermost and (constant := self._take("0", "1")):
                terms.pop(frozenset(), None)
                if (constant == "1") == (sign == "+"):
                    terms[frozenset()] = ()
            elif sign == "+":
                for term in self._product():
                    terms.setdefault(frozenset(term), term)
            else:
                removed = self._product()
                if not [term for term in removed if terms.pop(frozenset(term), None)]:
                    code = ":".join(removed[0] if removed else ())
                    inner = code.removeprefix("offset")
                    mend = f"I(a - {code})" if inner == code else f"offset(-{inner})"
                    self._misleading(
                        f"In the formula, `- {code}` removes a term that is not there. For a "
                        f"difference, write {mend}."
                    )
            sign = self._take("+", "-") or ""
        return list(terms.values())

    def _product(self) -> list[Codes]:
        terms = self._interaction()
        while operator := self._take("*", "/", "%in%"):
            others = self._interaction()
            if operator == "*":
                terms = _distinct(terms + others + self._interacting(terms, others))
            else:
                outer, inner = (terms, others) if operator == "/" else (others, terms)
                terms = _distinct(outer + _crossed([sum(outer, ())], inner))
        return terms

    def _interaction(self) -> list[Codes]:
        terms = self._power()
        while self._take(":"):
            terms = self._interacting(terms, self._power())
        return terms

    def _interacting(self, left: list[Codes], right: list[Codes]) -> list[Codes]:
        if left == right and len(left) == 1:
            self._misleading(_not_a_power(left[0], "2"))
        return _crossed(left, right)

    def _power(self) -> list[Codes]:
        terms = base = self._atom()
        if self._take("**", "^"):
            power = self.ahead.pop() if self.ahead else ""
            if len(base) == 1:
                self._misleading(_not_a_power(base[0], power))
            if power not in ("1", "2", "3"):
                raise InputError("A formula may cross a sum of terms up to the power 3.")
            for _ in range(int(power) - 1):
                terms = _crossed(terms, base)
        return terms

    def _atom(self) -> list[Codes]:
        text = self.ahead.pop() if self.ahead else "its end"
        if text == "(":
            terms = self._sum()
            if not self._take(")"):
                raise self._unreadable(self.ahead[-1] if self.ahead else "its end")
            return terms
        if self.ahead[-1:] == ["|"]:
            raise self._unreadable("|")
        if re.fullmatch(NUMBER, text):
            self._misleading(
                f"In the formula, arithmetic with {text} goes inside I( ), as in I((x - 3)**2)."
            )
            return [()] if text == "1" else []
        if text == "its end" or not is_factor(text):
            raise self._unreadable(text)
        return [(canonical(text),)]


def _not_a_power(term: Codes, power: str) -> str:
    code = ":".join(term)
    return (
        f"In a formula, {code} crossed with itself is just {code}. For a power, write "
        f"I({code}**{power})."
    )
