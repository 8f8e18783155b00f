"""Numbers as people type them: decimal commas, grouped thousands, marks for a missing value."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from bayes_maxent.arrays import Array

SPREADSHEET_ERRORS = {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}
MISSING = {"", "na", "n/a", "n.a.", "nan", "null", "none", "nil", "missing", "<na>"}
MISSING |= {".", "..", "-", "--", "–", "—", "?", "\\n", *map(str.lower, SPREADSHEET_ERRORS)}

_SINGLE = float(np.finfo(np.float32).max)
_GAPS = " '’\u00a0\u202f"
# Nines, and the fill values of netCDF, CMIP and GIS programs; then what surveys put beside nines.
_CODE = re.compile(r"-?(9{2,}(\.9+)?|1e\+20|9\.96921e\+36|3\.4\d*e\+38)")
_FURTHER_CODE = re.compile(rf"{_CODE.pattern}|-?(9+[678]|8{{2,}}|7{{2,}})")


def _pattern(decimal: str, group: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group}{_GAPS}]\d{{3}})+)"
    number = rf"[+-]?(({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[+-]?\d+)?|inf|infinity)"
    return number.replace(r"\d", "[0-9]")  # Arrow reads no other script's digits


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


def is_coded(values: Array, codes: Sequence[float]) -> Array:
    """A column may have been stored in single precision, and its codes with it."""
    return np.isin(values, [*codes, *np.clip(codes, -_SINGLE, _SINGLE).astype(np.float32)])


def likely_code(values: Array) -> float | None:
    """A usual code for a missing value, such as −99, if it lies far from all the other values."""
    for end in (np.fmin.reduce(values), np.fmax.reduce(values)):
        if _CODE.fullmatch(f"{end:.7g}"):
            shares = values[np.isfinite(values)] / end
            near = np.unique(shares[shares >= 1 / 8])[:5] * end
            if (shares < 1 / 8).any() and all(_FURTHER_CODE.fullmatch(f"{v:.7g}") for v in near):
                return float(str(np.float32(end))) if np.float32(end) == end else float(end)
    return None
