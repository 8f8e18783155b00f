"""Tables as people save them or hold them in memory, with every cell left as it is."""

import bz2
import gzip
import io
import lzma
import os
import struct
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import IO, Any, Protocol
from zipfile import BadZipFile, ZipFile

import numpy as np
import pandas as pd
import pyarrow as pa

from bayes_maxent import limits
from bayes_maxent.data.delimited import read_delimited
from bayes_maxent.data.headers import HEAD_LINES, data_rows, find_header, folded
from bayes_maxent.errors import InputError, listing, suggestion
from bayes_maxent.files import PathLike, decoded, existing


class ArrowTable(Protocol):
    """A polars frame, an Arrow table, or anything else that Arrow can read."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


type TableLike = pd.DataFrame | ArrowTable | PathLike

_FORMATS = "CSV or other delimited text, xlsx, Parquet, Feather or Stata"
_UNREADABLE = (
    *(pa.ArrowException, BadZipFile, lzma.LZMAError, zlib.error, struct.error),
    *(OSError, EOFError, KeyError, ValueError, SyntaxError),
)


def is_frame(source: object) -> bool:
    return hasattr(source, "__arrow_c_stream__") and hasattr(source, "columns")


@dataclass(frozen=True)
class Table:
    """Untyped columns. The index holds what a message calls each row: in a file, its line."""

    frame: pd.DataFrame
    source: str
    separator: str = ""
    # If it is part of another table: that table, and its rows' positions there.
    whole: Table | None = None
    places: Any = None

    @cached_property
    def inferred(self) -> dict[Any, Any]:
        """Its columns once they are typed, which its parts share."""
        return {}

    def part(self, places: Any) -> Table:
        return replace(self, frame=self.frame.iloc[places], whole=self, places=places)

    @cached_property
    def _typed(self) -> list[str]:
        return [str(name).strip() for name in self.frame.columns]

    @property
    def names(self) -> list[str]:
        """The named columns, which leaves out R's row names and pandas' index."""
        return [name for name in self._typed if name and name != "Unnamed: 0"]

    def has(self, name: str) -> bool:
        return folded(name) in map(folded, self.names)

    def column(self, name: str) -> pd.Series:
        alike = [typed for typed in self._typed if typed == name] or [
            typed for typed in self._typed if folded(typed) == folded(name)
        ]
        if not alike:
            hint = suggestion(name, self.names)
            raise InputError(f"{self.source} has no column {name!r}. {hint}")
        if len(set(alike)) > 1:
            raise InputError(f"{name!r} could be {listing(map(repr, alike), last=' or ')}.")
        if len(alike) > 1:
            raise InputError(f"{self.source} has {len(alike)} columns named {name!r}. Rename one.")
        cells = self.frame.iloc[:, self._typed.index(alike[0])].rename(name)
        if isinstance(cells.dtype, pd.ArrowDtype):  # as a dictionary, it has an order to keep
            return pa.array(cells).to_pandas().set_axis(cells.index).rename(name)
        return cells


def read_table(source: TableLike, wanted: Sequence[str] = ()) -> Table:
    """Read a table. The `wanted` names tell its header from titles, and so its separator."""
    if isinstance(source, str | os.PathLike):
        table = _read_file(existing(source), wanted)
    elif isinstance(source, Table):
        table = source
    elif isinstance(source, pd.DataFrame):
        table = Table(source, "the table")
    elif is_frame(source):
        table = Table(pa.table(source).to_pandas(), "the table")
    else:
        raise InputError(f"Expected a DataFrame or a path, not {type(source).__name__}.")
    if table.frame.empty:
        raise InputError(f"There are no rows in {table.source}.")
    return table


def release_text() -> None:
    """Once a table is typed. Arrow would keep the memory of its text, where NumPy cannot use it."""
    pa.default_memory_pool().release_unused()


def _read_file(path: Path, wanted: Sequence[str]) -> Table:
    try:
        name, contents = _unpacked(path)
        read = _READERS.get(Path(name).suffix.lower(), _read_text)
        table = read(contents, path.name, wanted)
    except InputError, PermissionError:
        raise
    except _UNREADABLE as error:
        raise InputError(f"{path.name} cannot be read as a table: {error}") from error
    if not table.frame.empty:
        for position, cell in enumerate(table.frame.iloc[-1]):
            is_total = folded(cell) in ("total", "totals", "grand total")
            if is_total and (table.frame.iloc[:, position] == cell).sum() == 1:
                row = table.frame.index[-1]
                raise InputError(f"Row {row} of {path.name} holds totals. Remove it.")
    return table


def _unpacked(path: Path) -> tuple[str, bytes]:
    """The name and the contents of a file, or of the one file that is packed in it."""
    openers: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}

    def read(file: IO[bytes]) -> bytes:
        contents = io.BytesIO()
        while piece := file.read(2**24):  # a small archive may hold more than memory does
            contents.write(piece)
            limits.require(contents.tell(), limits.FILE_BYTES, what, "Use Parquet.")
        return contents.getvalue()

    suffix, what = path.suffix.lower(), f"bytes in {path.name}"
    limits.require(path.stat().st_size, limits.FILE_BYTES, what, "Keep fewer columns.")
    if suffix in openers:
        with openers[suffix](path) as file:
            return path.stem, read(file)
    if suffix != ".zip":
        return path.name, path.read_bytes()
    with ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if len(names) != 1:
            raise InputError(f"{path.name} must hold one table, but has: {listing(names)}.")
        with archive.open(names[0]) as file:
            return names[0], read(file)


def _numbered(frame: pd.DataFrame, source: str) -> Table:
    frame = frame.reset_index(drop=not any(frame.index.names))
    return Table(frame.set_axis(frame.index + 1), source)


def _read_parquet(contents: bytes, source: str, wanted: Sequence[str]) -> Table:
    from pyarrow import parquet

    shape = parquet.read_metadata(io.BytesIO(contents))
    cells = shape.num_rows * shape.num_columns
    limits.require(cells, 2 * limits.CELLS, f"cells in {source}", "Keep fewer columns.")
    return _numbered(pd.read_parquet(io.BytesIO(contents)), source)


def _read_feather(contents: bytes, source: str, wanted: Sequence[str]) -> Table:
    return _numbered(pd.read_feather(io.BytesIO(contents)), source)


def _read_stata(contents: bytes, source: str, wanted: Sequence[str]) -> Table:
    frame = pd.read_stata(io.BytesIO(contents), convert_categoricals=False)
    for name, cells in pd.read_stata(io.BytesIO(contents)).select_dtypes("category").items():
        is_labelled = [isinstance(level, str) for level in cells.cat.categories]
        has_no_gaps = (np.diff(np.unique(frame[name].dropna())) == 1).all()
        if all(is_labelled):
            frame[name] = cells
        elif not (is_labelled[0] and is_labelled[-1] and has_no_gaps):  # as a scale's ends are
            frame[name] = cells.astype(object)  # numbers, among labels such as "refused"
    return _numbered(frame, source)


def _read_workbook(contents: bytes, source: str, wanted: Sequence[str]) -> Table:
    sheets = pd.read_excel(
        io.BytesIO(contents), None, header=None, dtype=object, na_filter=False, engine="openpyxl"
    )
    texts = {name: sheet.astype(str).fillna("") for name, sheet in sheets.items() if len(sheet)}
    if not texts:
        return Table(pd.DataFrame(), source)
    found = {n: find_header(text.head(HEAD_LINES).to_numpy(), wanted) for n, text in texts.items()}
    best = max(matches for _, matches in found.values())
    name, *others = [name for name, (_, matches) in found.items() if matches == best]
    if others and best == len(set(wanted)):
        raise InputError(
            f"The sheets {name!r} and {others[0]!r} of {source} could both be the table. "
            "Save the one you mean as a file of its own."
        )
    line = found[name][0]

    def below_header(sheet: pd.DataFrame) -> pd.DataFrame:
        rows = sheet.iloc[line + 1 :]
        return rows.set_axis(list(texts[name].iloc[line]), axis=1).set_axis(rows.index + 1)

    # The cells keep their types: the number 1.234 is plain, where that text may not be.
    kept = data_rows(below_header(texts[name]), source, wanted).index
    return Table(below_header(sheets[name]).loc[kept], source)


def _read_text(contents: bytes, source: str, wanted: Sequence[str]) -> Table:
    text = decoded(contents)
    if text is None or text.count(b"\0", 0, 1000) > 10:
        raise InputError(
            f"{source} is not a table that can be read. Save it as {_FORMATS}, with any text in "
            "UTF-8, UTF-16 or Windows-1252."
        )
    frame, separator = read_delimited(text, source, wanted)
    return Table(data_rows(frame, source, wanted), source, separator)


_READERS = {
    ".parquet": _read_parquet,
    ".feather": _read_feather,
    ".arrow": _read_feather,
    ".dta": _read_stata,
    ".xlsx": _read_workbook,
    ".xlsm": _read_workbook,
}
