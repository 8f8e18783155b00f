"""Which row of a file is its header, and which further rows only repeat or continue it."""

import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from bayes_maxent.data.numbers import MISSING, is_number
from bayes_maxent.errors import InputError, listing

HEAD_LINES = 100
_FEWEST_TO_JUDGE = 10  # rows


def folded(name: object) -> str:
    """A name without the differences that people do not mean: case, blanks, Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def filled(row: Iterable[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def find_header(rows: Sequence[Sequence[str]], wanted: Sequence[str]) -> tuple[int, int]:
    """The first row that holds most wanted names and is as wide as the data; and how many."""
    widths = sorted(filter(None, map(filled, rows)))
    usual = widths[len(widths) // 2] if widths else 0
    names = set(map(folded, wanted))
    scores = [
        (len(names & set(map(folded, row))), filled(row) >= max(usual - 1, min(usual, 2), 1))
        for row in rows
    ] or [(0, False)]
    return scores.index(max(scores)), max(scores)[0]


def data_rows(frame: pd.DataFrame, source: str, wanted: Sequence[str]) -> pd.DataFrame:
    """The rows of a file that are data. `frame` holds the text of all that follow the header."""
    frame = _without_blanks(frame)
    # Qualtrics follows its header with the questions, and then with a row of their import ids.
    is_ids = [any('{"ImportId":' in cell for cell in row) for row in frame.head(2).to_numpy()]
    if any(is_ids):
        frame = frame.iloc[is_ids.index(True) + 1 :]
    frame = _without_repeated_header(frame, source)
    if len(frame) >= _FEWEST_TO_JUDGE:
        if not set(map(folded, wanted)) & set(map(folded, frame.columns)):
            _require_header(frame.head(1000), source)
        _refuse_second_header(frame, source)
    return frame


def _without_blanks(frame: pd.DataFrame) -> pd.DataFrame:
    blank = pd.Series(True, frame.index)
    for _, cells in frame.items():
        if blank.any():
            blank &= cells.str.strip() == ""
    if frame.shape[1] == 1:  # between the values of a lone column, a blank is a missing value
        blank = blank.cummin() | blank[::-1].cummin()[::-1]
    return frame[~blank] if blank.any() else frame


def _without_repeated_header(frame: pd.DataFrame, source: str) -> pd.DataFrame:
    """Files that were joined end to end each bring their header."""
    names = [name.strip().lower() for name in frame.columns]
    if any(map(is_number, names)) or len(set(names)) < min(len(names), 2):
        return frame  # data could look like such a header
    suspects = frame
    for position in range(len(names)):
        cells = suspects.iloc[:, position].str.strip("\ufeff ").str.lower()
        suspects = suspects[cells.isin(names)]
    repeats = []
    for line, *row in suspects.head(10_000).itertuples():
        cells = [cell.strip("\ufeff ").lower() for cell in row]
        if cells == names:
            repeats.append(line)
        elif sorted(cells) == sorted(names):
            raise InputError(
                f"Row {line} of {source} repeats the header with the columns in another order. "
                "Put all rows in one order."
            )
    return frame.drop(repeats) if repeats else frame


def _require_header(head: pd.DataFrame, source: str) -> None:
    """A header that is like the rows below it is the first row of data."""
    names = [name.strip() for name in head.columns]
    recurs = np.array([(cells.str.strip() == name.strip()).any() for name, cells in head.items()])
    is_varied = (head.nunique() > len(head) / 4).to_numpy()
    are_numbers = all(is_number(name) for name in names if name)
    are_measured = are_numbers and not all(name.isdigit() for name in names if name)
    if are_measured or (recurs.any() and (recurs | is_varied).all()):
        raise InputError(
            f"{source} seems to have no header: its first row ({listing(names, 5)}) is like the "
            "others. Add a row of column names."
        )


def _refuse_second_header(frame: pd.DataFrame, source: str) -> None:
    """Questions or units below the names would become a respondent with labels of their own."""
    stated = [
        position
        for position, cell in enumerate(frame.iloc[0])
        if cell.strip().casefold() not in MISSING
    ]
    if any(is_number(cell) for cell in frame.iloc[0, stated]):
        return
    unlike = 0
    for position in stated:
        first, rest = frame.iloc[0, position], frame.iloc[1:, position]
        if (rest == first).any():
            return
        head = rest.head(200)
        unlike += head.nunique() <= len(head) / 5 or head.map(is_number).mean() > 0.5
    if unlike >= 2:
        raise InputError(
            f"Row {frame.index[0]} of {source} seems to be a second header "
            f"({listing(frame.iloc[0, stated].str[:30], 3)}). Remove it."
        )
