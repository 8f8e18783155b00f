"""The one error that bad input raises, and help with wording it."""

from collections.abc import Callable, Iterable
from difflib import get_close_matches
from inspect import signature


class InputError(ValueError):
    """Something the user gave cannot be used. The message names the cause and the mend."""


def listing(names: Iterable[object], most: int = 8, last: str = ", ") -> str:
    """Join names with commas, cutting a long list short."""
    items = [str(name) for name in names]
    if len(items) > most:
        return f"{', '.join(items[:most])} and {len(items) - most:,} more"
    return last.join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or lists them."""
    by_case = {option.casefold(): option for option in known}
    if close := get_close_matches(name.casefold(), by_case, n=1):
        return f"Did you mean {by_case[close[0]]!r}?"
    return f"Choose from: {listing(by_case.values(), 20)}."


def counted(number: float, noun: str, plural: str | None = None) -> str:
    return f"{number:,.0f} {noun if number == 1 else plural or noun + 's'}"


def require_options(function: Callable[..., object], options: Iterable[str], owner: str) -> None:
    """Refuse options that are not among the function's parameters."""
    if unknown := set(options) - set(list(signature(function).parameters)[1:]):
        raise InputError(f"{owner} has no option {min(unknown)!r}.")
