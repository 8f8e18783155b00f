"""What every model provides. A family is plain data: a spec, tables, and what it learned."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import Field

from bayes_maxent.arrays import Array
from bayes_maxent.data.columns import Kinds, Reader
from bayes_maxent.data.labels import label
from bayes_maxent.data.observations import COUNT, individuals
from bayes_maxent.data.tables import Sources, Table, TableLike
from bayes_maxent.errors import InputError
from bayes_maxent.families.estimates import COLUMNS, Estimates
from bayes_maxent.frozen import Frozen
from bayes_maxent.inference.problem import Problem
from bayes_maxent.spec import Spec

if TYPE_CHECKING:
    from bayes_maxent.data.geography import Locations
    from bayes_maxent.data.rasters import Layers

type Faults = dict[str, Array]  # a reason, and the rows that it keeps from being predicted
type Predictor = Callable[[pd.DataFrame], pd.DataFrame]
type Simulator = Callable[[Array, np.random.Generator], pd.DataFrame]


class Parameter(NamedTuple):
    name: str
    of_class: str | None = None

    @property
    def label(self) -> str:
        return self.name if self.of_class is None else f"{self.of_class}:{self.name}"


class Target(NamedTuple):
    """What a likelihood is of. Fits can be compared only if these agree."""

    kind: str
    columns: Sequence[str]
    measure: str = ""


class Statistics(NamedTuple):
    measure: Callable[[pd.DataFrame], dict[str, float]]
    fitted: Collection[str] = ()  # those that the model is bound to match


@dataclass(frozen=True)
class Prepared:
    family: "Family"
    problem: Problem
    notices: list[str]


class Family(Frozen, ABC):
    spec: Spec
    rows: pd.DataFrame = Field(exclude=True)  # the observations, with their counts

    # Fitting

    @classmethod
    @abstractmethod
    def prepare(cls, spec: Any, sources: Sources) -> Prepared: ...

    @property
    def approximates_z(self) -> bool:
        return False

    def refined(self, problem: Problem, lams: Array) -> tuple[Self, Problem] | None:
        """A more exact problem, if this one's Z is too coarse at any row of `lams`."""
        return None

    # Saving

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"constant_data": self.rows}

    @classmethod
    def restore(cls, state: dict[str, Any], tables: dict[str, pd.DataFrame]) -> Self:
        return cls.model_validate(state | {"rows": tables["constant_data"]})

    # Describing

    @property
    @abstractmethod
    def parameters(self) -> list[Parameter]: ...

    @property
    def n(self) -> int | None:
        return int(self.rows[COUNT].sum())

    @abstractmethod
    def description(self) -> str:
        """What was fitted to what, in a sentence."""

    @abstractmethod
    def equation(self) -> str: ...

    @abstractmethod
    def quantities(self) -> list[str]:
        """The methods that turn `Estimates` into a table of something users came for."""

    @property
    def has_likelihood(self) -> bool:
        """Whether the maximized function is a true log-likelihood."""
        return True

    # Predicting

    @property
    @abstractmethod
    def inputs(self) -> Kinds:
        """The columns that a prediction reads."""

    @property
    def outputs(self) -> list[str]:
        """The columns that a prediction writes."""
        return COLUMNS

    def layer_file(self, name: str) -> str:
        """The file in which the model found this variable's layer, or failing that its name."""
        return name

    def points(self, rows: TableLike, layers: "Layers") -> tuple[Table, "Locations"]:
        """A table of coordinates, and the cell of the layers that each row lies in."""
        raise InputError(f"A {self.spec.model} model has no coordinates to look up in layers.")

    def read(self, reader: Reader) -> tuple[pd.DataFrame, Faults]:
        rows, unknown = reader.read_as(self.inputs)
        return rows, faults_of(reader, rows, unknown, "has an unseen label")

    @abstractmethod
    def predictor(self, estimates: Estimates) -> Predictor:
        """A function from readable rows to one row of outputs each."""

    def doubts(self, rows: pd.DataFrame) -> dict[str, int]:
        """Reasons to doubt predictions, each with the number of rows that it applies to."""
        return {}

    def predicting(self, **options: Any) -> Self:
        """The same fit, with other options for its predictions."""
        if options:
            raise InputError(f"A {self.spec.model} model has no option {next(iter(options))!r}.")
        return self

    # Checking

    @abstractmethod
    def target(self) -> Target: ...

    def unit_counts(self) -> Array:
        """How many individuals share each unit of the likelihood."""
        return self.rows[COUNT].to_numpy()

    @abstractmethod
    def log_likelihood(self, lams: Array) -> Callable[[Array], Array]:
        """A function from positions of units to (units, rows of `lams`), for one individual."""

    @property
    def loo_draws(self) -> int:
        """How many draws cross-validation can afford."""
        return 4000

    @classmethod
    def for_simulation(cls, spec: Any, sources: Sources, names: list[str]) -> "Family":
        """A family whose parameters have these `names`, with as little data as will do."""
        return cls.prepare(spec, sources).family

    def template(self, n: int | None, most: int, rng: np.random.Generator) -> pd.DataFrame:
        """One row an individual, to simulate for: the data's own, or n drawn from them."""
        if n is None:
            return individuals(self.rows, most)
        shares = self.rows[COUNT] / self.rows[COUNT].sum()
        drawn = self.rows.iloc[rng.choice(len(shares), n, p=shares)]
        return drawn.assign(**{COUNT: 1.0}).reset_index(drop=True)

    def exact_at(self, lam: Array) -> Self:
        """The same family, with a Z that is accurate at this λ."""
        return self

    @abstractmethod
    def simulator(self, template: pd.DataFrame) -> Simulator: ...

    def class_simulator(self, template: pd.DataFrame, given: str) -> Simulator:
        raise InputError("Only a fit with `generative: exact` can simulate features given a class.")

    @abstractmethod
    def statistics(self, template: pd.DataFrame, estimates: Estimates) -> Statistics:
        """For predictive checks of data like `template`."""

    @property
    def replications(self) -> int:
        """How many data sets a predictive check can afford."""
        return 200


def faults_of(
    reader: Reader, rows: pd.DataFrame, unknown: dict[str, Array], problem: str
) -> Faults:
    faults = {}
    for name in rows.columns:
        is_unknown = unknown.get(name, np.zeros(len(rows), bool))
        if is_unknown.any():
            example = label(reader.table.column(name).iloc[int(np.argmax(is_unknown))])
            faults[f"{name} {problem}, such as {example!r}"] = is_unknown
        if reader.table.has(name):
            faults[f"{name} is missing"] = rows[name].isna().to_numpy() & ~is_unknown
    return faults


def sift(faults: Faults, length: int) -> tuple[Array, dict[str, Array]]:
    """The rows without a fault; and each other row, under the first reason that applies."""
    usable, blamed = np.ones(length, bool), {}
    for reason, applies in faults.items():
        blamed[reason] = applies & usable
        usable = usable & ~applies
    return usable, blamed
