"""Tables out, as CSV that a spreadsheet shows and does not run."""

from collections.abc import Iterable

import pandas as pd

from bayes_maxent.files import PathLike, replacing

_FORMULA = r"\s*(?:[=@]|[+-].*\S)"
_NUMBER = r"\s*[+-](?:[\d.,]+(?:[eE][+-]?\d+)?%?|(?i:inf))\s*"


def _as_text(cells: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(cells):
        return cells
    text = cells.astype(str)
    runs = text.str.match(_FORMULA) & ~text.str.fullmatch(_NUMBER)
    return text.mask(runs, "'" + text)


def write_csv(frame: pd.DataFrame, path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Write a table. Text that a spreadsheet would take for a formula gets a leading apostrophe."""
    safe = pd.concat([_as_text(cells) for _, cells in frame.items()], axis=1)
    header = list(_as_text(pd.Series(frame.columns, dtype=str)))
    with replacing(path, inputs) as draft:
        safe.to_csv(draft, index=False, header=header, compression=None)
