"""What a formula says before any data are read: its outcome, its kinds of term, its columns."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import get_args

from bayes_maxent.data.headers import folded
from bayes_maxent.errors import InputError
from bayes_maxent.terms import algebra
from bayes_maxent.terms.algebra import Codes
from bayes_maxent.terms.expressions import Usage, quoted
from bayes_maxent.terms.offsets import Offset
from bayes_maxent.terms.products import Product
from bayes_maxent.terms.smooths import Smooth

# Every kind of term. A product of factors goes to the first that claims it.
AnyTerm = Offset | Smooth | Product


def kind_of(codes: Codes) -> type[AnyTerm]:
    return next(kind for kind in get_args(AnyTerm) if kind.claims(codes))


def terms_of(features: str) -> list[Codes]:
    typed = algebra.parse(features)
    return list(dict.fromkeys(t for codes in typed for t in (*kind_of(codes).needs(codes), codes)))


def usage(features: str) -> Usage:
    """What a formula reads. Refuses anything that it may not do."""
    return _usage(algebra.parse(features))


def _usage(products: list[Codes]) -> Usage:
    return Usage.of(kind_of(codes).reads(codes) for codes in products)


def split_outcome(text: str) -> tuple[str | None, str]:
    """What stands left of the ~, if anything does, and the features."""
    match = re.fullmatch(r"\s*((?:`[^`]*`|[^~`])*?)\s*~(.*)", text, re.DOTALL)
    if not match or match[1].count("(") > match[1].count(")"):  # inside a function, ~ means not
        return None, text.strip()
    return re.sub(r"^`([^`]*)`$", r"\1", match[1]) or None, match[2].strip()


def has_dot(features: str) -> bool:
    return any(token.text == "." for token in algebra.tokens(features))


def named_columns(features: str) -> tuple[str, ...]:
    """The columns that a formula spells out, those that it removes included."""
    codes = [token.text for token in algebra.tokens(features) if algebra.is_factor(token.text)]
    return _usage([(algebra.canonical(code),) for code in codes]).columns


def expand_dot(features: str, names: Sequence[str]) -> str:
    """Write out `.`, which stands for these columns, spelled as elsewhere in the formula."""
    typed = {folded(name): name for name in named_columns(features) if name not in names}
    spelled = [quoted(typed.get(folded(name), name)) for name in names]
    tokens = [token.text for token in algebra.tokens(features)]
    # `. - weight` is no mistake, though the dot leaves that column out anyway.
    spelled += [b for a, b in pairwise(tokens) if a == "-" and re.fullmatch(algebra.COLUMN, b)]
    for text, start in reversed(list(algebra.tokens(features))):
        if text == ".":
            if not names:
                raise InputError("The formula's `.` stands for no column.")
            features = f"{features[:start]}({' + '.join(spelled)}){features[start + 1 :]}"
    return features
