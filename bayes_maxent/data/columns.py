"""From cells as typed to columns of numbers or labels, refusing what is ambiguous."""

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array, threaded
from bayes_maxent.data.headers import folded
from bayes_maxent.data.labels import (
    NOT_LABELS,
    TRUTH,
    are_bands,
    band_order,
    disguised_quantity,
    label,
    match_label,
    match_labels,
)
from bayes_maxent.data.numbers import (
    MISSING,
    as_number,
    is_coded,
    is_number,
    plain_numbers,
    proven_marks,
    readings,
)
from bayes_maxent.data.tables import Table
from bayes_maxent.errors import InputError

# The labels of each column, or None for a column of numbers.
type Kinds = dict[str, list[str] | None]

_ANSWERS = ({"no", "yes", "n", "y"}, {"false", "true", "f", "t"}, {"no", "yes", "false", "true"})


def frame_of(columns: dict[str, Any], index: Any = None) -> pd.DataFrame:
    """Shares the arrays, unless there are so many that pandas would warn of fragments."""
    return pd.DataFrame(columns, index=index, copy=len(columns) > 80)


def kinds_of(rows: pd.DataFrame) -> Kinds:
    return {
        str(name): list(column.cat.categories) if column.dtype == "category" else None
        for name, column in rows.items()
    }


def as_numbers(rows: pd.DataFrame) -> pd.DataFrame:
    """With each label as its place among the column's."""
    return rows.assign(**{name: rows[name].cat.codes for name in rows.select_dtypes("category")})


@dataclass(frozen=True)
class Reader:
    """Types the columns of one table. Missing values become NaN."""

    table: Table
    categorical: Collection[str] = ()
    missing: Sequence[str] = ()  # further codes for a missing value
    numeric: Collection[str] = ()  # where yes and no should be 1 and 0
    blank: float | None = None  # what an empty cell of a feature stands for

    def read(self, names: Iterable[str]) -> pd.DataFrame:
        names = list(dict.fromkeys(names))
        columns = dict(zip(names, threaded(self._feature, names), strict=True))
        return frame_of(columns, self.table.frame.index)

    def read_as(self, kinds: Kinds) -> tuple[pd.DataFrame, dict[str, Array]]:
        """Columns of known kinds, and for each column the rows that hold an unknown label."""
        columns, unknown = {}, {}
        numeric = [name for name, levels in kinds.items() if levels is None]
        numbers = iter(list(threaded(partial(self._feature, must_be_numbers=True), numeric)))
        for name, levels in kinds.items():
            if levels is None:
                columns[name] = next(numbers)
                continue
            codes, texts = self._distinct(name)
            found = match_labels(texts, levels, self.is_listed(name))
            is_stated = np.array([text not in NOT_LABELS for text in texts])
            columns[name] = pd.Categorical.from_codes(found[codes], levels)
            unknown[name] = (is_stated & (found < 0))[codes]
        return frame_of(columns, self.table.frame.index), unknown

    def outcome(self, name: str) -> Array | pd.Categorical:
        """An empty cell of it is missing, whatever `blank` says."""
        return self._infer(name)

    def numbers(self, name: str) -> Array:
        values = self._infer(name, must_be_numbers=True)
        assert isinstance(values, np.ndarray)
        return values

    def labels(self, name: str) -> pd.Categorical:
        """Labels exactly as typed, in sorted order."""
        codes, texts = self._distinct(name)
        real = [text for text in texts if text.casefold() not in MISSING]
        if real and all(map(is_number, real)):
            levels = sorted(real, key=lambda text: (as_number(text), text))
        else:
            levels = sorted(filter(None, texts))
        return self._categorical(name, codes, texts, levels)

    def refuse(self, name: str, bad: Array, problem: str) -> InputError:
        position = int(np.argmax(bad))
        value = label(self.table.column(name).iloc[position])
        row = self.table.frame.index[position]
        return InputError(
            f"Column {name!r} of {self.table.source} holds {value!r} in row {row}, {problem}"
        )

    def is_listed(self, name: str) -> bool:
        return folded(name) in map(folded, self.categorical)

    def _cells(self, name: str) -> pd.Series:
        """A column with its stated codes for a missing value blanked."""
        cells, codes = self.table.column(name), list(self.missing)
        if not codes:
            return cells
        if (values := plain_numbers(cells)) is not None:
            return cells.mask(is_coded(values, list(map(as_number, codes))))
        coded = [cell for cell in cells.dropna().unique() if match_label(label(cell), codes) >= 0]
        return cells.mask(cells.isin(coded))

    def _distinct(self, name: str) -> tuple[Array, list[str]]:
        try:
            codes, values = pd.factorize(self._cells(name), use_na_sentinel=False)
        except TypeError:
            raise InputError(f"Column {name!r} must hold one number or label a cell.") from None
        tidy = [
            "" if absent else label(v) for v, absent in zip(values, pd.isna(values), strict=True)
        ]
        if (has_nul := np.array(["\0" in text for text in tidy])).any():
            raise self.refuse(name, has_nul[codes], "and a label cannot hold a NUL. Remove it.")
        merged, texts = pd.factorize(np.array(tidy, dtype=object))
        return merged[codes], list(texts)

    def _categorical(
        self, name: str, codes: Array, texts: list[str], levels: list[str]
    ) -> pd.Categorical:
        cells, is_ordered = self.table.column(name), False
        if cells.dtype == "category":  # the caller has chosen an order
            order = {label(value): i for i, value in enumerate(cells.cat.categories)}
            levels = sorted(levels, key=lambda level: order.get(level, 0))
            is_ordered = cells.cat.ordered
        levels = list(dict.fromkeys(levels))
        places = pd.Index(levels).get_indexer(texts)
        return pd.Categorical.from_codes(places[codes], levels, is_ordered)

    @cached_property
    def _marks(self) -> set[str]:
        return proven_marks(cells for _, cells in self.table.frame.iloc[:, :200].items())

    @property
    def _points_are_decimal(self) -> bool:
        """Whether 1.234 needs no second look."""
        return "," not in self._marks or (self.table.separator == "," and "." in self._marks)

    def _feature(self, name: str, must_be_numbers: bool = False) -> Array | pd.Categorical:
        values = self._infer(name, must_be_numbers)
        if self.blank is None or not isinstance(values, np.ndarray):
            return values
        return np.where(_as_text(self.table.column(name)) == "", self.blank, values)

    def _as_in(self, whole: Table, name: str, must_be_numbers: bool) -> Any:
        """A part that lacks "3+" must not turn that column into numbers. None if the whole
        column cannot be read, since a typo in one part should not stop the others."""
        key = name, must_be_numbers, self.is_listed(name), name in self.numeric, *self.missing
        if key not in whole.inferred:
            whole.inferred[key] = None
            with suppress(InputError):
                whole.inferred[key] = replace(self, table=whole)._infer(name, must_be_numbers)
        if (values := whole.inferred[key]) is None:
            return None
        own = values[self.table.places]
        return own if isinstance(own, np.ndarray) else own.remove_unused_categories()

    def _infer(self, name: str, must_be_numbers: bool = False) -> Array | pd.Categorical:
        whole = self.table.whole
        if whole and (known := self._as_in(whole, name, must_be_numbers)) is not None:
            return known
        cells = self._cells(name)
        if not must_be_numbers and (self.is_listed(name) or cells.dtype == "category"):
            return self.labels(name)
        if cells.dtype.kind in "mM":
            problem = "which is a date or a duration. Make it a number, such as days since a start."
            raise self.refuse(name, cells.notna().to_numpy(), problem)
        values = plain_numbers(cells)
        if values is None or (cells.dtype.kind == "O" and not self._points_are_decimal):
            values = self._interpret(name, _as_text(cells), must_be_numbers)
        if values is None:
            return self._words(name)
        if np.isinf(values).any():
            raise self.refuse(name, np.isinf(values), "and a model needs finite numbers.")
        return values

    def _interpret(self, name: str, text: pd.Series, must_be_numbers: bool) -> Array | None:
        present = ~text.str.lower().isin(MISSING).to_numpy()
        if (values := plain_numbers(text.where(present))) is not None and self._points_are_decimal:
            return values
        found = readings(text)
        words = {mark: present & np.isnan(values) for mark, values in found.items()}
        marks = [mark for mark in found if not words[mark].any()]
        if not marks:
            stray = min(words.values(), key=np.sum)
            if must_be_numbers and text[stray].str.lower().isin(TRUTH).all():
                return np.where(stray, text.str.lower().map(TRUTH).to_numpy(float), found["."])
            is_words = (stray == present).all() or are_bands(list(text[present].unique()))
            if is_words and not must_be_numbers:
                return None
            mend = ", or list it under `missing`"
            mend += "" if must_be_numbers else ", or the column under `categorical`"
            if stray[0] and not stray[1:].any():
                mend += ". If that row is a second header, remove it"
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
        if any(words <= kind for kind in _ANSWERS) and len({TRUTH[word] for word in words}) == 2:
            return self._answers(name, codes, texts)
        levels = [text for text in texts if text not in NOT_LABELS]
        if "NA" in texts and all(re.fullmatch("[A-Z]{2}", level) for level in levels):
            levels.append("NA")  # among country codes it is Namibia
        if (
            are_bands(levels)
            and not all(map(str.isdigit, levels))
            and any(map(str.isdigit, levels))
        ):
            return self._categorical(name, codes, texts, sorted(levels, key=band_order))
        if quantity := disguised_quantity(levels):
            example, kind = quantity
            problem = f"which is {kind}. Make it a number, or list the column under `categorical`."
            raise self.refuse(name, codes == texts.index(example), problem)
        seen: dict[str, str] = {}
        for level in levels:
            if (first := seen.setdefault(folded(level).rstrip("."), level)) != level:
                problem = (
                    f"and {first!r} elsewhere. Spell them alike, or if they differ, "
                    "list the column under `categorical`."
                )
                raise self.refuse(name, codes == texts.index(level), problem)
        return self._categorical(name, codes, texts, sorted(levels))

    def _answers(self, name: str, codes: Array, texts: list[str]) -> Array | pd.Categorical:
        """Yes and no, however they are spelled."""
        truths = np.array([TRUTH.get(text.casefold(), -1) for text in texts])
        if name in self.numeric:
            return np.where(truths < 0, np.nan, truths)[codes]
        spellings = [[text for text in texts if TRUTH.get(text.casefold()) == v] for v in (0, 1)]
        is_consistent = all(len(own) == 1 for own in spellings)
        levels = [own[0] for own in spellings] if is_consistent else ["no", "yes"]
        return pd.Categorical.from_codes(truths[codes], levels)


def _as_text(cells: pd.Series) -> pd.Series:
    """A cell that is already a number gets an exponent, so that its point cannot be doubted."""

    def text(cell: object) -> str:
        return f"{cell:.17e}" if isinstance(cell, float) and cell % 1 else label(cell)

    if not isinstance(cells.dtype, pd.StringDtype):
        cells = cells.astype(object).map(text, na_action="ignore").astype(str)
    return cells.fillna("").str.strip()
