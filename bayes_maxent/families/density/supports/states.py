"""A support given as a table with one state a row."""

import numpy as np
import pandas as pd
from pydantic import Field

from bayes_maxent.arrays import Array
from bayes_maxent.data.columns import Reader
from bayes_maxent.errors import InputError, counted, listing
from bayes_maxent.families.density.supports.base import Support


class StateTable(Support):
    states: pd.DataFrame = Field(exclude=True)

    @property
    def nodes(self) -> pd.DataFrame:
        return self.states

    def describe(self) -> str:
        return f"a table of {counted(len(self.states), 'state')}"

    def locate(self, reader: Reader) -> tuple[pd.DataFrame, dict[str, Array]]:
        """Rows name their state by whichever of the table's columns they have."""
        keys = [name for name in self.kinds if reader.table.has(name)]
        needed = [*self.design.kinds, *(self.base.kinds if self.base else ())]
        distinct = self.states[list(dict.fromkeys(keys + needed))].drop_duplicates()
        if not keys or distinct.duplicated(keys).any():
            raise InputError(
                f"The rows of {reader.table.source} do not say which state they are. Give it "
                f"more of the support's columns: {listing(n for n in self.kinds if n not in keys)}."
            )
        rows, unknown = reader.read_as({name: self.kinds[name] for name in keys})
        found = rows.merge(
            self.states.drop_duplicates(keys), how="left", on=keys, indicator="(found)"
        )
        absent = (found.pop("(found)") != "both").to_numpy() & rows.notna().all(axis=1).to_numpy()
        unknown[keys[0]] = np.logical_or(unknown.get(keys[0], False), absent)
        return found.set_axis(rows.index)[list(self.kinds)], unknown
