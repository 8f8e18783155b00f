"""From cells as typed to columns of numbers or labels, refusing what is ambiguous."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array, threaded
from bayes_maxent.data.numbers import MISSING, plain_numbers, proven_marks, readings
from bayes_maxent.data.tables import Table, folded
from bayes_maxent.errors import InputError

# The labels of each column, or None for a column of numbers.
type Kinds = dict[str, list[str] | None]

_TRUTH = {"no": 0, "false": 0, "n": 0, "f": 0, "yes": 1, "true": 1, "y": 1, "t": 1}
_ANSWERS = ({"no", "yes", "n", "y"}, {"false", "true", "f", "t"}, {"no", "yes", "false", "true"})
_NOT_LABELS = {"NA", "N/A", "n/a", "NaN", "nan", "NULL", "<NA>", "#N/A", "?"}
_NUMBER_WITH_UNIT = re.compile(r"[^\w\s]?\s*[+-]?\d[\d.,:/ -]*\D{0,8}")


def label(value: object) -> str:
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return unicodedata.normalize("NFC", str(value)).strip()


def frame_of(columns: dict[str, Any], index: Any = None) -> pd.DataFrame:
    """Shares the arrays, unless there are so many that pandas would warn of fragments."""
    return pd.DataFrame(columns, index=index, copy=len(columns) > 80)


def kinds_of(rows: pd.DataFrame) -> Kinds:
    return {
        str(name): list(column.cat.categories) if column.dtype == "category" else None
        for name, column in rows.items()
    }


def as_labels(column: pd.Series) -> pd.Series:
    """A typed column as labels, numbers in numeric order."""
    if column.dtype == "category":
        return column
    return column.astype("category").cat.rename_categories(label)


def match_label(text: str, levels: list[str], exact: bool = False) -> int:
    """The position of the level that `text` means, or -1."""
    if text in levels:
        return levels.index(text)
    is_answer = len(levels) == 2 and set(map(_truth, levels)) == {0, 1}
    meanings = [_number] if exact else [_number, folded, *[_truth] * is_answer]
    for meaning in meanings:
        matches = [i for i, level in enumerate(levels) if meaning(level) == meaning(text)]
        if len(matches) == 1:
            return matches[0]
    return -1


def _number(text: str) -> float:
    is_number = re.fullmatch(r"[+-]?\d+([.,]\d*)?([eE][+-]?\d+)?", text)
    return float(text.replace(",", ".")) if is_number else float("nan")


def _truth(text: str) -> float:
    return _TRUTH.get(text.casefold(), _number(text))


@dataclass(frozen=True)
class Reader:
    """Types the columns of one table. Missing values become NaN."""

    table: Table
    categorical: Collection[str] = ()
    numeric: Collection[str] = ()  # where yes and no should be 1 and 0

    def read(self, names: Iterable[str]) -> pd.DataFrame:
        names = list(dict.fromkeys(names))
        columns = dict(zip(names, threaded(self._infer, names), strict=True))
        return frame_of(columns, self.table.frame.index)

    def read_as(self, kinds: Kinds) -> tuple[pd.DataFrame, dict[str, Array]]:
        """Columns of known kinds, and for each column the rows that hold an unknown label."""
        columns, unknown = {}, {}
        for name, levels in kinds.items():
            if levels is None:
                columns[name] = self.numbers(name)
                continue
            codes, texts = self._distinct(name)
            found = np.array([match_label(text, levels, self._is_listed(name)) for text in texts])
            is_stated = np.array([bool(text) and text not in _NOT_LABELS for text in texts])
            columns[name] = pd.Categorical.from_codes(found[codes], levels)
            unknown[name] = (is_stated & (found < 0))[codes]
        return frame_of(columns, self.table.frame.index), unknown

    def numbers(self, name: str) -> Array:
        values = self._infer(name, must_be_numbers=True)
        assert isinstance(values, np.ndarray)
        return values

    def labels(self, name: str) -> pd.Categorical:
        """Labels exactly as typed, in sorted order."""
        codes, texts = self._distinct(name)
        real = [text for text in texts if text.casefold() not in MISSING]
        if real and all(np.isfinite(_number(text)) for text in real):
            return self._categorical(
                name, codes, texts, sorted(real, key=lambda t: (_number(t), t))
            )
        return self._categorical(name, codes, texts, sorted(filter(None, texts)))

    def refuse(self, name: str, bad: Array, problem: str) -> InputError:
        position = int(np.argmax(bad))
        value = label(self.table.column(name).iloc[position])
        row = self.table.frame.index[position]
        return InputError(
            f"Column {name!r} of {self.table.source} holds {value!r} in row {row}, {problem}"
        )

    def _is_listed(self, name: str) -> bool:
        return folded(name) in map(folded, self.categorical)

    def _distinct(self, name: str) -> tuple[Array, list[str]]:
        try:
            codes, values = pd.factorize(self.table.column(name), use_na_sentinel=False)
        except TypeError:
            raise InputError(f"Column {name!r} must hold one number or label a cell.") from None
        tidy = [
            "" if absent else label(v) for v, absent in zip(values, pd.isna(values), strict=True)
        ]
        merged, texts = pd.factorize(np.array(tidy, dtype=object))
        return merged[codes], list(texts)

    def _categorical(
        self, name: str, codes: Array, texts: list[str], levels: list[str]
    ) -> pd.Categorical:
        cells = self.table.column(name)
        if cells.dtype == "category":  # the caller has chosen an order
            order = {label(value): i for i, value in enumerate(cells.cat.categories)}
            levels = sorted(levels, key=lambda level: order.get(level, 0))
        levels = list(dict.fromkeys(levels))
        return pd.Categorical.from_codes(pd.Index(levels).get_indexer(texts)[codes], levels)

    @cached_property
    def _marks(self) -> set[str]:
        return proven_marks(cells for _, cells in self.table.frame.iloc[:, :200].items())

    def _infer(self, name: str, must_be_numbers: bool = False) -> Array | pd.Categorical:
        cells = self.table.column(name)
        if not must_be_numbers and (self._is_listed(name) or cells.dtype == "category"):
            return self.labels(name)
        if cells.dtype.kind in "mM":
            problem = "which is a date or a duration. Make it a number, such as days since a start."
            raise self.refuse(name, cells.notna().to_numpy(), problem)
        values = plain_numbers(cells)
        if values is None or (self.table.separator not in ("", ",") and "," in self._marks):
            if not isinstance(cells.dtype, pd.StringDtype):
                cells = cells.astype(object).map(label, na_action="ignore").astype(str)
            text = cells.fillna("").str.strip()
            values = self._interpret(name, text, must_be_numbers)
        if values is None:
            return self._words(name)
        if np.isinf(values).any():
            raise self.refuse(name, np.isinf(values), "and a model needs finite numbers.")
        return values

    def _interpret(self, name: str, text: pd.Series, must_be_numbers: bool) -> Array | None:
        present = ~text.str.lower().isin(MISSING).to_numpy()
        if (values := plain_numbers(text.where(present))) is not None and "," not in self._marks:
            return values
        found = readings(text)
        words = {mark: present & np.isnan(values) for mark, values in found.items()}
        marks = [mark for mark in found if not words[mark].any()]
        if not marks:
            stray = min(words.values(), key=np.sum)
            if must_be_numbers and text[stray].str.lower().isin(_TRUTH).all():
                return np.where(stray, text.str.lower().map(_TRUTH).to_numpy(float), found["."])
            if (stray == present).all() and not must_be_numbers:
                return None
            mend = "" if must_be_numbers else ", or list the column under `categorical`"
            raise self.refuse(name, stray, f"which is not a number like the rest. Mend it{mend}.")
        unclear = present & (found[marks[0]] != found[marks[-1]])
        if not unclear.any():
            return found[marks[0]]
        # Only forms such as 1,234 and 1.234 are left; the rest of the file must tell which.
        typed = "," if "," in text[unclear].iloc[0] else "."
        evidence = self._marks or {"," if self.table.separator == ";" else "."}
        if evidence == {typed} or (evidence == {"."} and self._marks):
            return found[min(evidence)]
        problem = "which could have decimals or thousands. Save it without thousands separators."
        raise self.refuse(name, unclear, problem)

    def _words(self, name: str) -> Array | pd.Categorical:
        codes, texts = self._distinct(name)
        words = {text.casefold() for text in texts} - (MISSING - {"none"})
        if any(words <= kind for kind in _ANSWERS) and len({_TRUTH[word] for word in words}) == 2:
            return self._answers(name, codes, texts)
        levels = [text for text in texts if text and text not in _NOT_LABELS]
        if "NA" in texts and all(re.fullmatch("[A-Z]{2}", level) for level in levels):
            levels.append("NA")  # among country codes it is Namibia
        seen: dict[str, str] = {}
        for level in levels:
            if (first := seen.setdefault(folded(level).rstrip("."), level)) != level:
                problem = (
                    f"and {first!r} elsewhere. Spell them alike, or if they differ, "
                    "list the column under `categorical`."
                )
                raise self.refuse(name, codes == texts.index(level), problem)
        if len(levels) > 12 and all(map(_NUMBER_WITH_UNIT.fullmatch, levels)):
            problem = (
                "which is not a plain number. Make it one, or list the column under `categorical`."
            )
            raise self.refuse(name, codes == texts.index(levels[0]), problem)
        return self._categorical(name, codes, texts, sorted(levels))

    def _answers(self, name: str, codes: Array, texts: list[str]) -> Array | pd.Categorical:
        """Yes and no, however they are spelled."""
        truths = np.array([_TRUTH.get(text.casefold(), -1) for text in texts])
        if name in self.numeric:
            return np.where(truths < 0, np.nan, truths)[codes]
        spellings = [[text for text in texts if _TRUTH.get(text.casefold()) == v] for v in (0, 1)]
        is_consistent = all(len(own) == 1 for own in spellings)
        levels = [own[0] for own in spellings] if is_consistent else ["no", "yes"]
        return pd.Categorical.from_codes(truths[codes], levels)
