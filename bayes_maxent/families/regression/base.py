"""What models with a formula over rows share: scaling it, and profiles along it."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayes_maxent import limits
from bayes_maxent.arrays import Array, Matrix, slices, threaded
from bayes_maxent.data.columns import Kinds
from bayes_maxent.data.labels import label
from bayes_maxent.data.observations import Faults, representative
from bayes_maxent.data.study import masses
from bayes_maxent.data.tables import Table
from bayes_maxent.errors import InputError, suggestion
from bayes_maxent.families.base import Addition, Family
from bayes_maxent.families.estimates import Estimates, labelled
from bayes_maxent.families.regression.large_factor import LargeFactor
from bayes_maxent.priors.coordinates import Coordinates, Parameter
from bayes_maxent.spec import Spec
from bayes_maxent.terms.design import Design
from bayes_maxent.terms.products import INTERCEPT
from bayes_maxent.terms.scaling import Scaling, discrete_columns, is_ordinary, spread_of_ordinary
from bayes_maxent.terms.selection import select
from bayes_maxent.terms.spread import Spread

MOST_SHOWN = 12


def bounded(features: Matrix) -> Matrix:
    """New rows' features, clipped in place against overflow; NaN where they are not finite."""
    values = features if isinstance(features, np.ndarray) else features.data
    if not (values.min(initial=0) > -1e200 and values.max(initial=0) < 1e200):
        values[np.isinf(values)] = np.nan
        values.clip(-1e200, 1e200, out=values)
    return features


@dataclass(frozen=True)
class Scaled:
    """The informative features of a design, in the coordinates that a likelihood takes."""

    design: Design
    features: Array
    coordinates: Coordinates
    notices: list[str]
    is_collinear: bool

    @classmethod
    def of(cls, design: Design, rows: pd.DataFrame, spec: Spec) -> Scaled:
        """With a constant among the features, it gets the wide prior and the rest are centred."""
        constant = _constant_block(design, rows)
        slopes = design.keeping([name for name in design.names if name not in constant[:1]])
        limits.require(len(design.names), limits.PARAMETERS, "parameters", "Use fewer terms.")
        if not design.names:
            raise InputError("The formula has no features.")
        matrix = slopes.finite_matrix(rows)
        counts = masses(rows)
        spread = Spread.of(matrix, counts, centred=bool(constant))
        chosen = select(slopes, spread, spec, room=len(rows) - bool(constant))
        kept, columns, notices = chosen.design, chosen.columns, chosen.notices
        matrix = matrix if len(columns) == matrix.shape[1] else matrix[:, columns]
        spread = spread_of_ordinary(
            kept, matrix, counts * is_ordinary(kept, rows, counts), spread.select(columns)
        )
        scaling = Scaling.measured(kept, matrix, spread, rows, chosen.is_collinear)
        features = np.ones((len(rows), bool(constant) + len(columns)), order="F")

        def transform(part: slice) -> None:
            deviations = (matrix[part] - scaling.centre).T
            features[part, bool(constant) :] = (scaling.transform.T @ deviations).T

        list(threaded(transform, slices(*features.shape, cells=200_000)))
        if not (constant or columns):
            raise InputError(f"No features are left: {notices[0]}.")
        coordinates = scaling.coordinates(kept)
        if constant:
            kept = design.keeping(constant[:1] + kept.names)
            spreading = np.eye(len(kept.names))  # the constant is the sum of its block's features
            spreading[:, 0] = np.isin(kept.names, constant)
            coordinates = scaling.after_intercept(coordinates, kept.term_of[constant[0]].name)
            coordinates = replace(
                coordinates,
                to_user=spreading @ coordinates.to_user,
                standardized=spreading @ np.asarray(coordinates.standardized),
            )
        return cls(kept, features, coordinates, notices, chosen.is_collinear)


def _constant_block(design: Design, rows: pd.DataFrame) -> list[str]:
    """Features that sum to one: the intercept, or all the indicators of a factor."""
    if frozenset() in design.blocks:
        return [INTERCEPT]
    for block in dict.fromkeys(design.blocks):
        names = [
            name for name, own in zip(design.names, design.blocks, strict=True) if own == block
        ]
        if len(names) > 1 and np.allclose(
            design.keeping(names).matrix(rows).sum(axis=1), 1, 0, 1e-12
        ):
            return names
    return []


class Regression(Family):
    outcome: str
    design: Design

    @property
    def parameters(self) -> list[Parameter]:
        return self.design.parameters()

    @property
    def inputs(self) -> Kinds:
        return self.design.inputs | self.groups.inputs

    @property
    def main_design(self) -> Design:
        return self.design

    @property
    @abstractmethod
    def response(self) -> str:
        """What it predicts, in words."""

    def population(self) -> tuple[pd.DataFrame, Array]:
        """The rows that predictions are averaged over, and their weights."""
        return self.rows, masses(self.rows)

    def _group_quantities(self) -> list[str]:
        return ["variance_components", "intraclass_correlation", "group_effects"] * bool(
            self.groups
        )

    def _checks(self) -> list[str]:
        """The balance equations hold only where ML shrinks nothing."""
        return ["calibration", *["balance"] * (not (self.groups or self.wiggles))]

    def _share_of_groups(
        self, estimates: Estimates, variances: Array, noise: float
    ) -> pd.DataFrame:
        """`variances` are those of `Groups.variances`."""
        shares = variances / (variances.sum(axis=0) + noise)
        names = [own.name for own in self.groups.groupings]
        table = estimates.summarize(shares.reshape(-1, shares.shape[-1]))
        classes = {"class": self.groups.classes * len(names)} if self.groups.classes else {}
        return labelled(table, grouping=np.repeat(names, shares.shape[1]), **classes)

    def _for_calibration(self, estimates: Estimates, most: int) -> Estimates:
        """With groups, one draw: their mean effects have seen the outcomes, so would seem timid."""
        if self.groups and len(estimates.draws):
            return Estimates(None, None, estimates.draws[:1])
        return estimates.thinned(most)

    def far_outside(self, rows: pd.DataFrame) -> Faults:
        """The rows at which a prediction extrapolates."""
        doubts = {}
        for name in (name for name, levels in self.inputs.items() if levels is None):
            low, high = self.rows[name].min(), self.rows[name].max()
            distances = np.abs(rows[name].to_numpy() - (low + high) / 2)
            doubt = f"{name} is far outside the fitted range, {low:g} to {high:g}"
            doubts[doubt] = distances > 0.75 * (high - low)
        return doubts

    def matrix(self, rows: pd.DataFrame) -> Array:
        """The features and any offsets: what `design.weights` multiply."""
        return self.design.with_offsets.matrix(rows)

    @cached_property
    def large_factor(self) -> LargeFactor | None:
        return LargeFactor.among(self._discrete, self.design.with_offsets, self.rows)

    def compact_matrix(self, rows: pd.DataFrame) -> Matrix:
        """`matrix`, for products: with a large factor it may be sparse."""
        return self.large_factor.matrix(rows) if self.large_factor else self.matrix(rows)

    @cached_property
    def features(self) -> Matrix:
        return self.matrix(self.rows)

    def linear_predictor(
        self, rows: pd.DataFrame, weights: Any, add: Addition | None, known: Array | float = 0.0
    ) -> Any:
        """In the PyMC model. `known` is a further offset."""
        import pytensor.tensor as pt

        from bayes_maxent.backends import groups, observations

        features = pd.DataFrame(self.matrix(rows), columns=self.design.with_offsets.names)
        if offsets := self.design.offsets:  # among the features, new rows cannot miss them
            ones = pt.ones((len(offsets), *tuple(weights.shape)[1:]))
            weights = pt.concatenate([weights, ones])
        read = {*self.design.kinds, *self.groups.inputs, *self.groups.columns}
        added, varying = add(rows[[name for name in rows if name in read]]) if add else None, None
        if self.groups:
            index = self.groups.covariances.index(self.groups.levels_of(rows))
            varying = groups.shifts(index, self.groups.matrix(rows))
        offset = np.zeros(len(rows)) + known
        return observations.linear_predictor(features, weights, offset, added, varying)

    def as_rows(self, table: Table) -> Table:
        """With a row for each row of the design."""
        return table

    @cached_property
    def sample(self) -> pd.DataFrame:
        return representative(self.rows, 2000)

    def influential(self, coefficients: Array, variables: Sequence[str] | None) -> list[str]:
        """The stated variables, or those that move the linear predictors (rows) the most."""
        if variables is not None:
            names = [variables] if isinstance(variables, str) else list(variables)
            for name in names:
                if name not in self.inputs:
                    raise InputError(
                        f"The model has no variable {name!r}. {suggestion(name, self.inputs)}"
                    )
            return names
        features = self.matrix(self.sample)
        columns: dict[str, list[int]] = {name: [] for name in self.inputs}
        for j, block in enumerate(self.design.with_offsets.blocks):
            for name in block:
                columns[name].append(j)
        sizes = {
            n: (features[:, j] @ coefficients[:, j].T).std(axis=0).max() for n, j in columns.items()
        }
        return sorted(sizes, key=lambda name: -sizes[name])[:MOST_SHOWN]

    @cached_property
    def _discrete(self) -> list[str]:
        designs = [self.design, *(p.design for g in self.groups.groupings for p in g.parts)]
        return [name for design in designs for name in discrete_columns(design, self.rows)]

    def levels(self, name: str) -> list[str] | list[float] | None:
        """The values of a variable that has labels or is an indicator."""
        if name not in self._discrete:
            return None
        return (self.design.kinds | self.inputs)[name] or np.unique(self.rows[name]).tolist()

    def setting(self, rows: pd.DataFrame, name: str, values: object) -> pd.DataFrame:
        return rows.assign(**{name: pd.Series(values, rows.index, self.rows[name].dtype)})

    def profiles(self, names: list[str], around: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Rows that sweep one variable at a time, the others at their median or commonest value."""
        typical = {
            n: around[n].mode()[:1] if self.levels(n) else [around[n].median()] for n in self.inputs
        }
        sweeps, labels, centre = [], [], pd.DataFrame(typical)
        for name in names:
            levels, column = self.levels(name), self.rows[name]
            values = levels[:40] if levels else np.linspace(column.min(), column.max(), 80).tolist()
            sweeps.append(
                self.setting(centre.iloc[[0] * len(values)].reset_index(drop=True), name, values)
            )
            labels += [(name, value, "level" if levels else "curve") for value in values]
        return pd.concat(sweeps, ignore_index=True), pd.DataFrame(
            labels, columns=["variable", "value", "kind"]
        )

    def contrasts(
        self, names: list[str], most_levels: int, shift: Callable[[str], Contrast]
    ) -> Iterator[Contrast]:
        for name in names:
            if levels := self.levels(name):
                stated = self.design.baselines.get(name)
                first = next((level for level in levels if label(level) == stated), levels[0])
                for level in [own for own in levels if own != first][:most_levels]:
                    described = f"{label(level)} against {label(first)}"
                    yield Contrast(self, name, first, level, described)
            else:
                yield shift(name)

    def slope(self, name: str) -> Contrast:
        """A derivative; but across a jump such as I(x > 3), a whole unit or one SD."""
        values, sd = self.rows[name], float(self.sample[name].std())
        if name not in self.design.usage.steps:
            ends = np.array([-1e-5, 1e-5]) * (sd or np.ptp(values))
        else:
            ends = np.array([0, 1] if (values % 1 == 0).all() else [-sd / 2, sd / 2])
        return Contrast(self, name, ends[0], ends[1], "per unit", True, np.ptp(ends))

    def step(self, name: str) -> Contrast:
        """A round number near the variable's SD."""
        values = self.rows[name]
        sd = float(self.sample[name].std() or np.ptp(values))
        unit = 10 ** np.floor(np.log10(sd))
        size = min(unit * np.array([1, 2, 5, 10]), key=lambda size: abs(np.log(size / sd)))
        size = max(size, 1) if (values % 1 == 0).all() else size
        return Contrast(self, name, 0.0, size, f"+{size:g}", is_shift=True)


@dataclass(frozen=True)
class Contrast:
    """A change in one variable: between two levels, or between two shifts of its own values."""

    model: Regression
    name: str
    before: Any
    after: Any
    label: str
    is_shift: bool = False
    per: float = 1.0  # what its effect is divided by

    def change(self, value: Any) -> Callable[[pd.DataFrame], pd.DataFrame]:
        return lambda rows: self.model.setting(
            rows, self.name, rows[self.name] + value if self.is_shift else value
        )
