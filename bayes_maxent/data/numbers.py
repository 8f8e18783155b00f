"""Numbers as people type them: decimal commas, grouped thousands, marks for a missing value."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa

from bayes_maxent.arrays import Array

MISSING = {"", "na", "n/a", "n.a.", "nan", "null", "none", "nil", "missing", "<na>", "#n/a"}
MISSING |= {".", "..", "-", "--", "–", "—", "?", "\\n"}

_GAPS = " '’\u00a0\u202f"


def _pattern(decimal: str, group: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group}{_GAPS}]\d{{3}})+)"
    return rf"[+-]?(({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[+-]?\d+)?|inf|infinity)"


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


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
    """The decimal marks without which some of the first cells would not be numbers."""
    heads = [cells.head(100) for cells in columns if isinstance(cells.dtype, pd.StringDtype)]
    if not heads:
        return set()
    point, comma = map(np.isfinite, readings(pd.concat(heads).dropna().str.strip()).values())
    return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}
