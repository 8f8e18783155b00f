"""What every model provides. A family is plain data: a spec, rows, and what it learned."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np
import pandas as pd
from pydantic import Field

from bayes_maxent.arrays import Array
from bayes_maxent.data.observations import individuals
from bayes_maxent.data.sources import Sources
from bayes_maxent.data.study import COUNT, masses
from bayes_maxent.data.tables import Table, TableLike
from bayes_maxent.errors import InputError
from bayes_maxent.families.distributions import Distributions
from bayes_maxent.families.estimates import Estimates, labelled
from bayes_maxent.families.groups import Groups
from bayes_maxent.families.predictors import Predictor
from bayes_maxent.frozen import Frozen
from bayes_maxent.inference.problem import Problem
from bayes_maxent.likelihoods.grouped import Grouped
from bayes_maxent.priors.coordinates import Parameter
from bayes_maxent.spec import Spec
from bayes_maxent.terms.design import Design

if TYPE_CHECKING:
    from bayes_maxent.data.geography import Grid, Locations

type Draw[T] = Callable[[Array, np.random.Generator], T]  # new data, at one λ
type Addition = Callable[[pd.DataFrame], Any]  # from the fitted rows to a tensor


class Outcome(NamedTuple):
    """What a likelihood is of. Fits can be compared only if these agree."""

    kind: str
    columns: Sequence[str]
    measure: str = ""


class Response(NamedTuple):
    """One number for each individual, in the data and in data drawn from the model."""

    name: str
    observed: Array
    draw: Draw[Array]


class Units(NamedTuple):
    """The likelihood in its independent pieces, each shared by some individuals."""

    outcome: Outcome
    rows: pd.DataFrame  # one a unit, with its count, and how it was sampled
    # log_likelihood(lams)(positions of units) is that of one individual, as (units, lams).
    log_likelihood: Callable[[Array], Callable[[Array], Array]]
    response: Callable[[], Response]
    most_draws: int = 4000  # that cross-validation can afford
    # As `log_likelihood`, to first order around the mean of the λ's, if that is much faster.
    linearized: Callable[[Array], Callable[[Array], Array]] | None = None

    @property
    def counts(self) -> Array:
        return self.rows[COUNT].to_numpy()


class Simulator(NamedTuple):
    template: pd.DataFrame  # the data's own individuals, or a stated number like them
    draw: Draw[pd.DataFrame]
    as_typed: Callable[[pd.DataFrame], pd.DataFrame] = pd.DataFrame  # in the layout that is fitted

    def response(self, name: str, measure: Callable[[pd.DataFrame], Any]) -> Response:
        def draw(lam: Array, rng: np.random.Generator) -> Array:
            return np.asarray(measure(self.draw(lam, rng)))

        return Response(name, np.asarray(measure(self.template)), draw)


class Statistics(NamedTuple):
    measure: Callable[[pd.DataFrame], dict[str, float]]
    fitted: Collection[str] = ()  # those that the model is bound to match
    replications: int = 200  # that a check can afford


@dataclass(frozen=True)
class Prepared:
    family: Family
    problem: Problem | None  # None for a family that is `Resampled`
    notices: list[str]


class Family(Frozen, ABC):
    spec: Spec
    rows: pd.DataFrame = Field(exclude=True)  # the observations, with their counts
    groups: Groups = Groups()
    question_tables: dict[str, pd.DataFrame] = Field(default={}, exclude=True)

    @classmethod
    @abstractmethod
    def prepare(cls, spec: Any, sources: Sources) -> Prepared:
        """Read the tables, and set up the likelihood."""

    @abstractmethod
    def observe(self, lam: Any, add: Addition | None) -> None:
        """Add the data and the likelihood to the PyMC model that is being built."""

    @property
    @abstractmethod
    def parameters(self) -> list[Parameter]: ...

    @property
    def listed(self) -> list[Parameter]:
        """The population's parameters: λ, then the variance components."""
        return self.parameters + self.groups.parameters

    @property
    def wiggles(self) -> list[str]:
        """The labels of the parameters that only shape a curve."""
        return [own.label for own in self.parameters if own.is_wiggle]

    @property
    def main_design(self) -> Design:
        """That of the formula, if there is one."""
        return Design()

    def distributions(
        self, estimates: Estimates, cuts: Sequence[float], by: list[str]
    ) -> Distributions:
        """What `expect` and `quantile` are of. A question's function may jump at the `cuts`."""
        raise InputError(f"A {self.spec.model} model has no distribution. Ask for an `average`.")

    def grouped_likelihood(self) -> Grouped:
        """Of λ in the user's units, and the scaled effects."""
        raise NotImplementedError("This model has no group effects.")

    def variance_components(self, estimates: Estimates) -> pd.DataFrame:
        """The SDs and correlations of the group effects."""
        table = estimates.summarize(self.groups.components_of(estimates.stack).T)
        return labelled(table, component=[own.label for own in self.groups.parameters])

    def group_effects(self, estimates: Estimates) -> pd.DataFrame:
        """How far each group's coefficients lie from the population's."""
        return self.groups.effects_table(estimates)

    @property
    def n(self) -> int | None:
        return int(self.rows[COUNT].sum())

    def with_evidence(self, estimates: Array, errors: Array) -> Self:
        """Told what the data say of each λ, apart from its own prior."""
        return self

    def without_ml(self, diverging: str) -> str:
        return (
            f"Maximum likelihood does not exist: the likelihood keeps rising along {diverging}. "
            "Only the prior keeps that finite"
        )

    @property
    def has_observations(self) -> bool:
        """Whether its likelihood is one of its rows, which checks can leave out or simulate."""
        return len(self.rows) > 0

    @property
    def printed(self) -> list[str]:
        """The quantities that are printed with the summary."""
        return []

    def key_figures(self, estimates: Estimates) -> pd.DataFrame | None:
        """What an overview of many fits shows of this one, if not its parameters."""
        return None

    @property
    def counted_in(self) -> str:
        """The column of `rows` that counts individuals."""
        return COUNT

    @abstractmethod
    def description(self) -> str:
        """What was fitted to what, in a sentence."""

    @abstractmethod
    def equation(self) -> str: ...

    @abstractmethod
    def quantities(self) -> list[str]:
        """The methods that turn `Estimates` into a table of something users came for."""

    @abstractmethod
    def predictor(self, estimates: Estimates) -> Predictor:
        """Any further parameters are the options of `predict`."""

    @abstractmethod
    def units(self) -> Units: ...

    @abstractmethod
    def simulator(self, n: int | None, most: int, rng: np.random.Generator) -> Simulator:
        """For n individuals, or up to `most` of the data's own."""

    @abstractmethod
    def statistics(self, template: pd.DataFrame, estimates: Estimates) -> Statistics:
        """For predictive checks of data like `template`."""


@runtime_checkable
class Refinable(Protocol):
    """A family whose Z may be a quadrature."""

    @property
    def approximates_z(self) -> bool: ...

    def refined(self, problem: Problem, lams: Array) -> tuple[Self, Problem] | None:
        """A more exact problem, if this one's Z is too coarse at any row of `lams`."""

    def exact_at(self, lam: Array) -> Self: ...


@runtime_checkable
class Resampled(Protocol):
    """A family whose λ may solve equations and have no likelihood, and that weighs its rows."""

    solution: list[float] | None

    def resampled(self, draws: int) -> Array:
        """Of λ."""

    def weights(self, estimates: Estimates, replicates: int) -> Array: ...

    def caveat(self, estimates: Estimates) -> str:
        """What the verdict adds."""


@runtime_checkable
class Mappable(Protocol):
    """A family whose rows are places."""

    @property
    def layer_files(self) -> dict[str, str]:
        """Those that the model names, by variable."""

    def points(self, rows: TableLike, grid: Grid) -> tuple[Table, Locations]: ...


@runtime_checkable
class Standalone(Protocol):
    """A family that can be simulated without any data."""

    @classmethod
    def without_data(cls, spec: Any, sources: Sources, names: list[str]) -> Family:
        """`names` are those of some of its parameters."""


def template_of(
    rows: pd.DataFrame, n: int | None, most: int, rng: np.random.Generator
) -> pd.DataFrame:
    """One row an individual, to simulate for: the data's own, or n drawn from them."""
    if rows.empty:
        if n is None:
            raise InputError("Say how many rows to simulate: this model has no sample size.")
        return pd.DataFrame({COUNT: np.ones(n)})
    if n is None:
        return individuals(rows, most)
    drawn = rows.iloc[rng.choice(len(rows), n, p=masses(rows) / masses(rows).sum())]
    return drawn.assign(**{COUNT: 1.0}).reset_index(drop=True)


def whole_data(family: Family) -> Simulator:
    """For every individual, in the order of the units."""
    return family.simulator(None, 10**15, np.random.default_rng(0))


def refuse_by(by: list[str], instead: str) -> None:
    if by:
        raise InputError(f"This distribution cannot be split by {by[0]!r}. {instead}")


def refuse_addition(family: Family, add: Addition | None) -> None:
    if add:
        raise InputError(
            f"In this {family.spec.model} model an addition would change Z, so it takes none. "
            "Build on bm.MaxentDistribution instead."
        )
