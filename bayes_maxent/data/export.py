"""Tables out, as CSV that a spreadsheet shows and does not run."""

from collections.abc import Iterable

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from bayes_maxent.arrays import threaded
from bayes_maxent.data.numbers import plain_numbers
from bayes_maxent.files import PathLike, replacing

_FORMULA = r"\s*(?:[=@]|[+-].*\S)"
_NUMBER = r"\s*[+-](?:[\d.,]+(?:[eE][+-]?\d+)?%?|(?i:inf))\s*"


def _inert(cells: pd.Series) -> tuple[pa.Array, bool]:
    """The cells as they are to be written, and whether any needs quotes."""
    if plain_numbers(cells) is not None:
        return pa.array(cells), False
    if cells.dtype == object:  # Parquet holds a geometry as bytes
        cells = cells.map(lambda cell: cell.hex() if isinstance(cell, bytes) else cell)
    text = cells.astype(str)
    runs = text.str.match(_FORMULA) & ~text.str.fullmatch(_NUMBER)
    return pa.array(text.mask(runs, "'" + text)), text.str.contains('[",\r\n]').any()


def write_csv(frame: pd.DataFrame, path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Write a table. Text that a spreadsheet would take for a formula gets a leading apostrophe."""
    columns, quotes = zip(*threaded(_inert, (cells for _, cells in frame.items())), strict=True)
    names, is_quoted = _inert(pd.Series(frame.columns, dtype=str))
    options = pyarrow.csv.WriteOptions(
        quoting_style="needed" if any(quotes) else "none",
        quoting_header="needed" if is_quoted else "none",
    )
    with replacing(path, inputs, ".csv") as draft, draft.open("wb") as file:
        pyarrow.csv.write_csv(pa.Table.from_arrays(columns, names.to_pylist()), file, options)
