"""Text with a separator between its cells, every cell left as typed."""

import csv
import io
import re
from collections.abc import Sequence
from itertools import islice
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from bayes_maxent.arrays import cores
from bayes_maxent.data.headers import HEAD_LINES, filled, find_header
from bayes_maxent.errors import InputError

_SEPARATORS = ",;\t| "
_NO_SEPARATOR = "\x1f"


def read_delimited(text: bytes, source: str, wanted: Sequence[str]) -> tuple[pd.DataFrame, str]:
    """From UTF-8: the rows below the header, indexed by their line; and the separator."""
    lines = list(islice(io.TextIOWrapper(io.BytesIO(text), "utf-8-sig"), HEAD_LINES))
    if not "".join(lines).strip():
        return pd.DataFrame(), ""
    splits = {mark: [_split(line, mark) for line in lines] for mark in _SEPARATORS}
    separator = max(splits, key=lambda mark: _merit(splits[mark], wanted, mark))
    line = find_header(splits[separator], wanted)[0]
    names, body = splits[separator][line], splits[separator][line + 1 :]
    if len(names) == 1:
        separator = _NO_SEPARATOR  # so that the commas of a lone column are decimal commas
    else:
        is_quoted = all(own.startswith('"') for own in lines[line:] if own.strip())
        names = _aligned(names, [row for row in body if filled(row)], is_quoted)
    if separator == " ":  # columns that are lined up have any number of blanks between them
        text = re.sub(rb'(?m)("[^"\n]*")|^ +| +(?=[ \r]|$)', rb"\1", text)
    frame = _parse(text, source, separator, line + 1, len(names))
    return frame.set_axis(names, axis=1), separator


def _split(line: str, separator: str) -> list[str]:
    line = re.sub(r"^# +", "", line)  # numpy.savetxt writes its header as a comment
    line = line.strip() if separator == " " else line
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _merit(rows: list[list[str]], wanted: Sequence[str], separator: str) -> tuple[int, ...]:
    line, matches = find_header(rows, wanted)
    width = len(rows[line])
    like_header = sum(len(row) - width in (0, 1) for row in rows[line:])
    splits = width > 1 and 2 * like_header > sum(map(bool, rows[line:]))
    is_words = separator == " " and width > 1 and not splits  # blanks within names
    return matches * (not is_words), splits, separator != " ", -line, width


def _aligned(names: list[str], body: list[list[str]], is_quoted: bool) -> list[str]:
    """Match the header to the rows where only one of them has row names or trailing blanks."""
    if not body or len({len(row) for row in body}) > 1:
        return names
    width = len(body[0])
    if not filled(names[width:]) and not any(filled(row[len(names) :]) for row in body):
        return (names + [""] * width)[:width]
    labels = [row[0] for row in body]
    is_counted = any(labels == [str(i + first) for i in range(len(body))] for first in (0, 1))
    are_names = is_quoted and len(set(labels)) == len(labels)
    has_row_names = width == len(names) + 1 and (is_counted or are_names)
    return ["", *names] if has_row_names else names


def _parse(text: bytes, source: str, separator: str, skip: int, width: int) -> pd.DataFrame:
    try:
        frame = _cells(text, source, separator, skip, width, '"')
        if b'"' in text:
            _refuse_swallowed_rows(frame, source, separator)
    except InputError:
        if separator != "\t" or b'"' not in text:
            raise
        # GBIF and others never quote between tabs, so a quote there is a character like any other.
        frame = _cells(text, source, separator, skip, width, False)
        return frame.apply(lambda cells: cells.str.replace(r'^"(.*)"$', r"\1", regex=True))
    return frame


def _refuse_swallowed_rows(frame: pd.DataFrame, source: str, separator: str) -> None:
    """A quote that is never closed makes one cell of the lines after it, each a whole row."""
    for position, (_, cells) in enumerate(frame.items()):
        for row, cell in cells[cells.str.contains("[\r\n]")].items():
            first, *others = cell.splitlines()
            counts = [line.count(separator) for line in others if line.strip()]
            if (
                counts
                and first.count(separator) >= frame.shape[1] - 1 - position
                and all(count >= frame.shape[1] - 1 for count in counts[:-1])
                and counts[-1] >= position
            ):
                raise InputError(
                    f"Row {row} of {source} opens a quote that its line does not close, before "
                    f"{first[:40]!r}. The rows after it would be lost. Remove or close the quote."
                )


def _cells(
    text: bytes,
    source: str,
    separator: str,
    skip: int,
    width: int,
    quote: str | bool,
    in_threads: bool = True,
) -> pd.DataFrame:
    in_threads = in_threads and cores() > 1
    ragged: list[Any] = []

    def on_ragged(row: Any) -> str:
        if row.text.strip(" \t\x1a" + separator):
            ragged.append(row)
        return "error" if ragged else "skip"

    names = [str(i) for i in range(width)]
    try:
        frame = pyarrow.csv.read_csv(
            pa.BufferReader(text),
            pyarrow.csv.ReadOptions(
                column_names=names,
                skip_rows=skip,
                use_threads=in_threads,
                block_size=2**24,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                quote_char=quote,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        ).to_pandas()
    except pa.ArrowInvalid as error:
        if ragged and in_threads:  # which hide the row's number
            return _cells(text, source, separator, skip, width, quote, False)
        if ragged:
            row = ragged[0]
            mend = "Close its quote." if "\n" in row.text else "Mend or remove it."
            raise InputError(
                f"Row {row.number} of {source} has {row.actual_columns} cells where the header "
                f"has {width}: {row.text[:80]!r}. {mend}"
            ) from None
        if "Empty CSV" not in str(error):
            raise InputError(f"{source} cannot be read as a table: {error}") from None
        frame = pd.DataFrame(columns=names, dtype=str)
    return frame.set_axis(frame.index + skip + 1)
