"""Numbers as people type them: decimal commas, grouped thousands, marks for a missing value."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa

from bayes_maxent.arrays import Array

SPREADSHEET_ERRORS = {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}
MISSING = {"", "na", "n/a", "n.a.", "nan", "null", "none", "nil", "missing", "<na>"}
MISSING |= {".", "..", "-", "--", "–", "—", "?", "\\n", *map(str.lower, SPREADSHEET_ERRORS)}

_GAPS = " '’\u00a0\u202f"
_USUAL_CODES = (-99, -999, -9999, -99999, 99, 999, 9999, 99999)


def _pattern(decimal: str, group: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group}{_GAPS}]\d{{3}})+)"
    return rf"[+-]?(({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[+-]?\d+)?|inf|infinity)"


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def as_number(text: str) -> float:
    """One plain number with either decimal mark; otherwise NaN."""
    is_plain = re.fullmatch(r"[+-]?\d+([.,]\d*)?([eE][+-]?\d+)?", text := text.replace("−", "-"))
    return float(text.replace(",", ".")) if is_plain else np.nan


def is_number(text: str) -> bool:
    return not np.isnan(as_number(text.strip()))


def plain_numbers(cells: pd.Series) -> Array | None:
    """The column as floats, if it needs no interpretation."""
    if pd.api.types.is_any_real_numeric_dtype(cells):
        return cells.to_numpy(float, na_value=np.nan)
    if isinstance(cells.dtype, pd.StringDtype):
        try:
            text = pa.array(cells)
            text[:20].cast(pa.float64())  # a failing cast is slow, so try a few cells first
            return np.asarray(text.cast(pa.float64()))
        except pa.ArrowInvalid:
            pass
    return None


def readings(text: pd.Series) -> dict[str, Array]:
    """Stripped cells as numbers under each decimal mark; NaN where they are not numbers."""
    text = text.str.lower().str.replace("−", "-")
    found = {}
    for mark, pattern in _PATTERNS.items():
        digits = text.where(text.str.fullmatch(pattern))
        digits = digits.str.replace(f"[{_GAPS}{'.' if mark == ',' else ','}]", "", regex=True)
        found[mark] = np.asarray(pa.array(digits.str.replace(",", ".")).cast(pa.float64()))
    return found


def proven_marks(columns: Iterable[pd.Series]) -> set[str]:
    """The decimal marks without which some of the first text cells would not be numbers."""
    heads = (cells.iloc[:100].tolist() for cells in columns if cells.dtype.kind == "O")
    texts = [cell.strip() for head in heads for cell in head if isinstance(cell, str)]
    point, comma = map(np.isfinite, readings(pd.Series(texts, dtype=str)).values())
    return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}


def likely_code(values: Array) -> float | None:
    """A usual code for a missing value, such as −99, if it lies far from all the other values."""
    for end in (np.fmin.reduce(values), np.fmax.reduce(values)):
        if end in _USUAL_CODES:
            others = values[np.isfinite(values) & (values != end)]
            if len(others) and (others / end).max() < 1 / 8:
                return float(end)
    return None
