"""What may be a label, and which label a cell means."""

import re
import unicodedata
from collections.abc import Callable

import numpy as np
import pandas as pd

from bayes_maxent.data.headers import folded
from bayes_maxent.data.numbers import SPREADSHEET_ERRORS, as_number

TRUTH = {"no": 0, "false": 0, "n": 0, "f": 0, "yes": 1, "true": 1, "y": 1, "t": 1}
NOT_LABELS = {"", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "<NA>", "?", *SPREADSHEET_ERRORS}

_DIGITS = r"\d[\d.,' \u00a0\u202f]*"
_CURRENCY = r"([A-Z]{0,2}[$€£¥₹₩₽₺₪]|EUR|USD|GBP|CHF|JPY|CAD|AUD|CNY|INR|[SND][EOK]K|kr\.?|zł)"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){1,2}|"
    rf"\d\d?[- ]?{_MONTH}[- ,]*\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}}"
)
_AMOUNT = rf"{_CURRENCY} ?[-−(]?{_DIGITS}\)?|{_DIGITS}({_CURRENCY}|%)"
# What text may really be, and how many distinct values of it can still pass for labels.
_QUANTITIES = [
    ("a date", 2, re.compile(rf"(\w+,? )?({_DAY})([T ,].*)?")),
    ("not a plain number", 2, re.compile(rf"[-+−(]? ?({_AMOUNT})\)?|\({_DIGITS}\)")),
    ("not a plain number", 12, re.compile(r"[^\w\s]?\s*[+-]?\d[\d.,:/ -]*\D{0,8}")),
]
_BAND, _MOST_BANDS = re.compile(r"([<>]=?|[≤≥])? ?\d+ ?(\+|[-–] ?\d+|or more)?"), 12


def label(value: object) -> str:
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return unicodedata.normalize("NFC", str(value)).strip()


def as_labels(column: pd.Series) -> pd.Series:
    """A typed column as labels, numbers in numeric order."""
    if column.dtype == "category":
        return column
    return column.astype("category").cat.rename_categories(label)


def match_label(text: str, levels: list[str], exact: bool = False) -> int:
    """The position of the level that `text` means, or -1."""
    return int(match_labels([text], levels, exact)[0])


def match_labels(texts: list[str], levels: list[str], exact: bool = False) -> np.ndarray:
    is_answer = len(levels) == 2 and set(map(as_count, levels)) == {0, 1}
    meanings: list[Callable[[str], object]] = [str, as_number]
    meanings += [] if exact else [folded, *[as_count] * is_answer]
    found = np.full(len(texts), -1)
    for meaning in meanings:
        if not (unmatched := np.flatnonzero(found < 0)).size:
            break
        places: dict[object, int] = {}
        for i, key in enumerate(map(meaning, levels)):
            if key == key:  # NaN means nothing
                places[key] = -1 if key in places else i
        found[unmatched] = [places.get(meaning(texts[i]), -1) for i in unmatched]
    return found


def as_count(text: str) -> float:
    """Yes is 1 and no is 0."""
    return TRUTH.get(text.casefold(), as_number(text))


def are_bands(texts: list[str]) -> bool:
    """Whether these are a few counts and ranges of them, such as 0, 1, 2-3 and 4+."""
    return len(texts) <= _MOST_BANDS and all(map(_BAND.fullmatch, texts))


def band_order(text: str) -> tuple[int, bool]:
    return int(re.findall(r"\d+", text)[0]), text[0] not in "<≤"


def disguised_quantity(levels: list[str]) -> tuple[str, str] | None:
    """If most of these labels are dates, amounts or numbers with units: one, and what it is."""
    sample = levels[:: max(1, len(levels) // 500)]
    for kind, most, pattern in _QUANTITIES:
        found = list(filter(pattern.fullmatch, sample))
        if len(found) > max(most, len(sample) / 2):
            return found[0], kind
    return None
