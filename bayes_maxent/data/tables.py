"""Tables as people save them, read with every cell left as typed."""

import csv
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from bayes_maxent import limits
from bayes_maxent.errors import InputError, suggestion
from bayes_maxent.files import PathLike, decoded, existing

type TableLike = pd.DataFrame | PathLike

_SEPARATORS = ",;\t| "
_HEAD_LINES = 100


def folded(name: object) -> str:
    """A name without the differences that people do not mean: case, blanks, Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


@dataclass(frozen=True)
class Table:
    """Untyped columns. The index holds what a message calls each row: in a file, its line."""

    frame: pd.DataFrame
    source: str
    separator: str = ""

    def __post_init__(self) -> None:
        for name, count in Counter(str(name).strip() for name in self.frame.columns).items():
            if name and count > 1:
                raise InputError(f"{self.source} has {count} columns named {name!r}. Rename one.")

    @property
    def names(self) -> list[str]:
        """The named columns, which leaves out R's row names and pandas' index."""
        names = (str(name).strip() for name in self.frame.columns)
        return [name for name in names if name and name != "Unnamed: 0"]

    def has(self, name: str) -> bool:
        return folded(name) in map(folded, self.names)

    def column(self, name: str) -> pd.Series:
        typed = [str(column).strip() for column in self.frame.columns]
        if name in typed:
            return self.frame.iloc[:, typed.index(name)].rename(name)
        alike = [other for other in typed if folded(other) == folded(name)]
        if len(alike) > 1:
            raise InputError(f"{name!r} could be {alike[0]!r} or {alike[1]!r} in {self.source}.")
        if not alike:
            hint = suggestion(name, self.names)
            raise InputError(f"{self.source} has no column {name!r}. {hint}")
        return self.column(alike[0]).rename(name)


@dataclass(frozen=True)
class Sources:
    """Where a model's tables come from: DataFrames by key, or files relative to a folder."""

    folder: Path = Path()
    given: dict[str, TableLike] = field(default_factory=dict)

    def table(self, key: str, path: str | None, wanted: Sequence[str]) -> Table:
        if key in self.given:
            return read_table(self.given[key], wanted)
        if path is None:
            raise InputError(f"The model needs `{key}`: name a file, or pass a DataFrame.")
        return read_table(self.folder / path, wanted)


def read_table(source: TableLike, wanted: Sequence[str] = ()) -> Table:
    """Read a table. The `wanted` names tell its header from titles, and so its separator."""
    if isinstance(source, pd.DataFrame):
        table = Table(source, "the table")
    elif not isinstance(source, str | Path):
        raise InputError(f"Expected a pandas DataFrame or a path, not {type(source).__name__}.")
    else:
        path = existing(source)
        reader = {".parquet": _read_parquet, ".xlsx": _read_workbook}.get(path.suffix.lower())
        try:
            table = (reader or _read_text)(path, wanted)
        except (pa.ArrowException, BadZipFile, csv.Error, KeyError) as error:
            raise InputError(f"{path.name} cannot be read as a table: {error}") from error
    if table.frame.empty:
        raise InputError(f"There are no rows in {table.source}.")
    if isinstance(source, str | Path):
        _refuse_totals(table)
    return table


def _refuse_totals(table: Table) -> None:
    first = table.frame.iloc[:, 0]
    if (
        folded(first.iloc[-1]) in ("total", "totals", "grand total")
        and (first == first.iloc[-1]).sum() == 1
    ):
        raise InputError(f"Row {first.index[-1]} of {table.source} holds totals. Remove it.")


def _read_parquet(path: Path, wanted: Sequence[str]) -> Table:
    from pyarrow import parquet

    shape = parquet.read_metadata(path)
    cells = shape.num_rows * shape.num_columns
    limits.require(cells, 2 * limits.CELLS, f"cells in {path.name}", "Keep fewer columns.")
    frame = pd.read_parquet(path)
    frame = frame.reset_index(drop=not any(frame.index.names))
    return Table(frame.set_axis(frame.index + 1), path.name)


def _read_workbook(path: Path, wanted: Sequence[str]) -> Table:
    sheets = pd.read_excel(
        path, sheet_name=None, header=None, dtype=str, na_filter=False, engine="openpyxl"
    )
    found = {
        name: _header(s.head(_HEAD_LINES).values.tolist(), wanted) for name, s in sheets.items()
    }
    best = max(score[0] for score, _ in found.values())
    name, *others = [n for n in found if found[n][0][0] == best and len(sheets[n])] or [*sheets][:1]
    if others and best == len(set(wanted)):
        raise InputError(
            f"The sheets {name!r} and {others[0]!r} of {path.name} could both be the table. "
            "Save the one you mean as a file of its own."
        )
    sheet, line = sheets[name], found[name][1]
    if sheet.empty:
        return Table(sheet, path.name)
    frame = sheet.iloc[line + 1 :].set_axis(list(sheet.iloc[line]), axis=1)
    return Table(_without_blanks(frame.set_axis(frame.index + 1)), path.name)


def _read_text(path: Path, wanted: Sequence[str]) -> Table:
    encoding = decoded(path).encoding
    with path.open(encoding=encoding) as file:
        lines = [line.lstrip("\ufeff") for line in islice(file, _HEAD_LINES)]
    if not "".join(lines).strip():
        return Table(pd.DataFrame(), path.name)
    splits = {mark: [_split(line, mark) for line in lines] for mark in _SEPARATORS}
    separator = max(splits, key=lambda mark: _merit(splits[mark], wanted, mark))
    line = _header(splits[separator], wanted)[1]
    names, body = splits[separator][line], splits[separator][line + 1 :]
    if len(names) == 1:
        separator = "\x1f"  # a lone column has none, so its commas are decimal commas
    else:
        names = _aligned(names, [row for row in body if _filled(row)])
    frame = _parse(path, encoding, separator, line + 1, len(names)).set_axis(names, axis=1)
    return Table(_without_blanks(frame.set_axis(frame.index + line + 2)), path.name, separator)


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=separator != " "), [])


def _filled(row: Iterable[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _header(rows: list[list[str]], wanted: Sequence[str]) -> tuple[tuple[int, bool], int]:
    """The first row that holds most wanted names and is as wide as the data, with its score."""
    widths = sorted(filter(None, map(_filled, rows)))
    usual = widths[len(widths) // 2] if widths else 0
    names = set(map(folded, wanted))
    scores = [
        (len(names & set(map(folded, row))), _filled(row) >= max(usual - 1, min(usual, 2), 1))
        for row in rows
    ] or [(0, False)]
    return max(scores), scores.index(max(scores))


def _merit(rows: list[list[str]], wanted: Sequence[str], separator: str) -> tuple[int, ...]:
    (matches, _), line = _header(rows, wanted)
    width = len(rows[line])
    like_header = sum(len(row) - width in (0, 1) for row in rows[line:])
    splits = width > 1 and 2 * like_header > sum(map(bool, rows[line:]))
    return matches, splits, separator != " ", -line, width


def _aligned(names: list[str], body: list[list[str]]) -> list[str]:
    """Match the header to the rows where only one of them has row names or trailing blanks."""
    if not body or len({len(row) for row in body}) > 1:
        return names
    width = len(body[0])
    if not _filled(names[width:]) and not any(_filled(row[len(names) :]) for row in body):
        return (names + [""] * width)[:width]
    labels = [row[0] for row in body]
    has_row_names = width == len(names) + 1 and labels == [str(i + 1) for i in range(len(body))]
    return ["", *names] if has_row_names else names


def _parse(path: Path, encoding: str, separator: str, skip: int, width: int) -> pd.DataFrame:
    ragged: list[Any] = []

    def on_ragged(row: Any) -> str:
        if row.text.strip(" \t\x1a" + separator):
            ragged.append(row)
        return "error" if ragged else "skip"

    names = [str(i) for i in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            path,
            pyarrow.csv.ReadOptions(
                column_names=names,
                skip_rows=skip,
                encoding="utf8" if encoding == "utf_8" else encoding,
                use_threads=False,  # threads would hide the line number of a ragged row
                block_size=2**24,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid as error:
        if ragged:
            raise InputError(
                f"Row {ragged[0].number} of {path.name} has {ragged[0].actual_columns} cells where "
                f"the header has {width}: {ragged[0].text[:80]!r}. Mend or remove it."
            ) from None
        if "Empty CSV" not in str(error):
            raise
        return pd.DataFrame(columns=names)
    return table.to_pandas()


def _without_blanks(frame: pd.DataFrame) -> pd.DataFrame:
    blank = pd.Series(True, frame.index)
    for position in range(frame.shape[1]):
        if blank.any():
            blank &= frame.iloc[:, position].str.strip() == ""
    if frame.shape[1] == 1:  # between the values of a lone column, a blank is a missing value
        blank = blank.cummin() | blank[::-1].cummin()[::-1]
    return frame[~blank] if blank.any() else frame
