"""Format 2: the JSON of a saved fit.

`format2.schema.json` spells it out down to the last field, and a test holds the two equal. So a
change to any class that is named here shows up as a change of format.
"""

from typing import Any, Literal

from pydantic import ConfigDict

from bayes_maxent.data.columns import Kinds
from bayes_maxent.families.density.supports.grid import Grid
from bayes_maxent.families.density.supports.unbounded import Unbounded
from bayes_maxent.families.groups import Groups
from bayes_maxent.frozen import Frozen
from bayes_maxent.results.record import Record
from bayes_maxent.terms.design import Design

VERSION = 2


class SavedStates(Frozen):
    """A support whose states are in the group `support`."""

    model_config = ConfigDict(extra="forbid")

    kinds: Kinds
    base: Design | None = None
    design: Design


class Learned(Frozen):
    """What a model took from its data. Each kind of model has some of these."""

    model_config = ConfigDict(extra="forbid")

    outcome: str | None = None
    design: Design | None = None
    groups: Groups = Groups()
    # Densities:
    support: Grid | Unbounded | SavedStates | None = None
    means: list[float] | list[list[float]] | None = None
    precision_root: list[list[float]] | None = None
    # Reweighting, with `design` and those two:
    matched: list[str] | None = None
    solution: list[float] | None = None
    table_length: int | None = None
    # Networks:
    levels: dict[str, list[str]] | None = None
    sampled_by: Literal["exact", "pseudo"] | None = None
    estimated_by: Literal["exact", "pseudo"] | None = None
    scores: dict[str, list[int]] | None = None
    powers: list[float] | None = None
    imputed: list[list[int]] | None = None
    unshrunk: list[list[float]] | None = None
    # Species:
    formula: str | None = None
    feature_classes: list[str] | None = None
    bands: dict[str, str] | None = None


class SavedFit(Frozen):
    model_config = ConfigDict(extra="forbid")

    model: dict[str, Any]  # the keys of its model file
    learned: Learned
    record: Record
    tables: dict[str, Kinds]  # for each group that holds a table, its columns


def saved_schema() -> dict[str, Any]:
    """As JSON Schema, without the wording."""

    def bare(value: Any) -> Any:
        if not isinstance(value, dict):
            return [bare(item) for item in value] if isinstance(value, list) else value
        return {
            key: bare(item) for key, item in value.items() if key not in ("title", "description")
        }

    return bare(SavedFit.model_json_schema())
