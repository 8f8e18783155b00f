"""Where a model's tables come from, and their rows for one value of `each`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from bayes_maxent.arrays import Array
from bayes_maxent.data.columns import Reader
from bayes_maxent.data.headers import folded
from bayes_maxent.data.labels import match_labels
from bayes_maxent.data.tables import Table, TableLike, read_table
from bayes_maxent.errors import InputError, suggestion


def rows_of(values: list[str], parts: dict[str, Array]) -> dict[str, Array]:
    """For those of the values that have any. One table may write 06 where another has 6."""
    names = list(parts)
    places = zip(values, match_labels(values, names, exact=True), strict=True)
    return {value: parts[names[place]] for value, place in places if place >= 0}


@dataclass(frozen=True)
class Sources:
    """Frames by key, or files relative to a folder."""

    folder: Path = Path()
    given: dict[str, TableLike] = field(default_factory=dict)
    each: str | None = None
    only: str | None = None
    missing: Sequence[str] = ()  # codes that are no value of `each`
    _shared: dict[Any, Any] = field(default_factory=dict)

    def shared[T](self, key: object, compute: Callable[[], T]) -> T:
        """What is the same for all values of `each` is computed once."""
        if self.each is None:
            return compute()
        if key not in self._shared:
            self._shared[key] = compute()
        return self._shared[key]

    def table(self, key: str, path: str | None, wanted: Sequence[str]) -> Table:
        table, parts = self.parts(key, path, wanted)
        if parts is None or self.only is None:
            return table
        if not (own := rows_of([self.only], parts)):
            raise InputError(
                f"No row of `{key}` has {self.only!r} under {self.each}. "
                f"{suggestion(self.only, parts)}"
            )
        part = table.part(own[self.only])
        if key in ("data", "background"):
            return part
        others = [folded(name) != folded(self.each) for name in part.frame.columns]
        return replace(part, frame=part.frame.loc[:, others])

    def parts(
        self, key: str, path: str | None, wanted: Sequence[str]
    ) -> tuple[Table, dict[str, Array] | None]:
        """A whole table; and if it has the column `each`, the positions of each value's rows."""

        def read() -> tuple[Table, dict[str, Array] | None]:
            if key not in self.given and path is None:
                raise InputError(f"The model needs `{key}`: name a file, or pass a DataFrame.")
            table = read_table(self.given.get(key, self.folder / (path or "")), wanted)
            if self.each is None or not (key == "data" or table.has(self.each)):
                return table, None
            labels = Reader(table, missing=self.missing).labels(self.each)
            # Maxent's background files say "background" under species.
            if key == "background" and len(labels.categories) < 2:
                return table, None
            places = pd.Series(labels).groupby(labels.codes).indices
            return table, {name: places[code] for code, name in enumerate(labels.categories)}

        return self.shared((key, *wanted), read)
