"""What models with a formula over rows share: reading it, scaling it, and profiles along it."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayes_maxent import limits
from bayes_maxent.arrays import Array, slices, threaded
from bayes_maxent.data.columns import Kinds, Reader
from bayes_maxent.data.headers import folded
from bayes_maxent.data.labels import label
from bayes_maxent.data.numbers import plain_numbers
from bayes_maxent.data.observations import COUNT, individuals, open_data
from bayes_maxent.data.tables import Sources, Table
from bayes_maxent.errors import InputError, suggestion
from bayes_maxent.families.base import Family
from bayes_maxent.priors.prior import INTERCEPTS, Coordinates
from bayes_maxent.spec import FormulaSpec
from bayes_maxent.terms import formulas
from bayes_maxent.terms.design import Design
from bayes_maxent.terms.products import INTERCEPT
from bayes_maxent.terms.scaling import (
    FeatureSet,
    discrete_columns,
    is_ordinary,
    redundancy_notices,
    spread_of_ordinary,
)
from bayes_maxent.terms.spread import Spread, informative

MOST_SHOWN = 12
_IDENTIFIER = re.compile(r"(?i:(^|[\W_])id|^row_?names?)$|[a-z]I[dD]$")


def open_formula(
    spec: FormulaSpec,
    sources: Sources,
    roles: Sequence[str] = (),
    not_features: Callable[[Table], Iterable[str]] = lambda table: (),
) -> tuple[Reader, str, list[str]]:
    """The data, the features with `.` written out, and their columns. `roles` are other columns."""
    outcome, features = formulas.split_outcome(spec.formula)
    roles = [*filter(None, [outcome]), *roles]
    reader = open_data(spec, sources, [*roles, *formulas.named_columns(features)])
    named = formulas.named_columns(features)
    if formulas.has_dot(features):
        for name in named:
            reader.table.column(name)  # a misspelled `- id` would leave id in
        taken = set(map(folded, [*roles, *not_features(reader.table), spec.weights or ""]))
        names = [name for name in reader.table.names if folded(name) not in taken]
        features = formulas.expand_dot(features, names)
    used = formulas.usage(features)
    if outcome and folded(outcome) in map(folded, used.columns):
        raise InputError(f"The formula has {outcome!r} on both sides.")
    reader = replace(
        reader, categorical=[*spec.categorical, *used.only_labels], numeric=used.as_numbers
    )
    _refuse_row_numbers(reader, [name for name in used.columns if name not in named])
    return reader, features, list(used.columns)


def _refuse_row_numbers(reader: Reader, names: list[str]) -> None:
    """`.` would take an identifier that is a number for a measurement."""
    for name in filter(_IDENTIFIER.search, names):
        values = plain_numbers(reader.table.column(name))
        if values is not None and not reader.is_listed(name) and not (values % 1 > 0).any():
            raise InputError(
                f"The formula's `.` includes {name!r}, which looks like an identifier. Write "
                f"`. - {name}`, or to keep it, `. + {name}`."
            )


def required_outcome(spec: FormulaSpec) -> str:
    outcome = formulas.split_outcome(spec.formula)[0]
    if outcome is None:
        raise InputError(
            f"A {spec.model} formula needs an outcome, as in `outcome ~ {spec.formula}`."
        )
    return outcome


def bounded(features: Array) -> Array:
    """New rows' features, clipped in place against overflow; NaN where they are not finite."""
    features[np.isinf(features)] = np.nan
    return features.clip(-1e200, 1e200, out=features)


@dataclass(frozen=True)
class Scaled:
    """The informative features of a design, in the coordinates that a likelihood takes."""

    design: Design
    features: Array
    coordinates: Coordinates
    notices: list[str]

    @classmethod
    def of(cls, design: Design, rows: pd.DataFrame) -> "Scaled":
        """With a constant among the features, it gets the wide prior and the rest are centred."""
        constant = _constant_block(design, rows)
        slopes = design.keeping([name for name in design.names if name not in constant[:1]])
        limits.require(len(design.names), limits.PARAMETERS, "parameters", "Use fewer terms.")
        if not design.names:
            raise InputError("The formula has no features.")
        matrix = slopes.finite_matrix(rows)
        spread = Spread.of(matrix, rows[COUNT].to_numpy(), centred=bool(constant))
        columns = informative(spread, slopes.blocks, across=len(design.names) < len(rows))
        kept = slopes.keeping([slopes.names[j] for j in columns])
        notices = redundancy_notices(slopes, kept, spread)
        matrix = matrix if len(columns) == matrix.shape[1] else matrix[:, columns]
        counts = rows[COUNT].to_numpy()
        spread = spread_of_ordinary(
            kept, matrix, counts * is_ordinary(kept, rows, counts), spread.select(columns)
        )
        scaling = FeatureSet.measured(kept, matrix, spread, rows)
        features = np.ones((len(rows), bool(constant) + len(columns)), order="F")

        def transform(part: slice) -> None:
            deviations = (matrix[part] - scaling.centre).T
            features[part, bool(constant) :] = (scaling.transform.T @ deviations).T

        list(threaded(transform, slices(*features.shape, cells=200_000)))
        if not constant:
            if not columns:
                raise InputError(f"No features are left: {notices[0]}.")
            return cls(kept, features, scaling.coordinates(blocks=kept.block_numbers), notices)
        design = design.keeping(constant[:1] + kept.names)
        spreading = np.eye(len(design.names))  # the constant is the sum of its block's features
        spreading[:, 0] = np.isin(design.names, constant)
        maps = [
            spreading @ scaling.with_intercept(m)
            for m in (scaling.transform, np.diag(1 / scaling.units))
        ]
        groups = np.append(INTERCEPTS, np.zeros(len(columns), int))
        units, blocks = np.append(1, scaling.units), np.append(-1, kept.block_numbers)
        coordinates = Coordinates(maps[0], groups, maps[1], units, blocks=blocks)
        return cls(design, features, coordinates, notices)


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
    def inputs(self) -> Kinds:
        return self.design.inputs

    def doubts(self, rows: pd.DataFrame) -> dict[str, int]:
        counts = {}
        for name in (name for name, levels in self.design.inputs.items() if levels is None):
            low, high = self.rows[name].min(), self.rows[name].max()
            margin = (high - low) / 4
            doubt = f"{name} is far outside the fitted range, {low:g} to {high:g}"
            counts[doubt] = int((~rows[name].between(low - margin, high + margin)).sum())
        return counts

    @cached_property
    def features(self) -> Array:
        return self.design.matrix(self.rows)

    @cached_property
    def sample(self) -> pd.DataFrame:
        return individuals(self.rows, 2000)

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
        features = self.design.matrix(self.sample)
        columns: dict[str, list[int]] = {name: [] for name in self.inputs}
        for j, block in enumerate(self.design.blocks):
            for name in block:
                columns[name].append(j)
        sizes = {
            n: (features[:, j] @ coefficients[:, j].T).std(axis=0).max() for n, j in columns.items()
        }
        return sorted(sizes, key=lambda name: -sizes[name])[:MOST_SHOWN]

    @cached_property
    def _discrete(self) -> list[str]:
        return discrete_columns(self.design, self.rows)

    def levels(self, name: str) -> list[str] | list[float] | None:
        """The values of a variable that has labels or is an indicator."""
        if name not in self._discrete:
            return None
        return self.design.kinds[name] or np.unique(self.rows[name]).tolist()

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
        self, names: list[str], most_levels: int, shift: Callable[[str], "Contrast"]
    ) -> Iterator["Contrast"]:
        for name in names:
            if levels := self.levels(name):
                for level in levels[1 : 1 + most_levels]:
                    described = f"{label(level)} against {label(levels[0])}"
                    yield Contrast(self, name, levels[0], level, described)
            else:
                yield shift(name)

    def slope(self, name: str) -> "Contrast":
        """A derivative; but across a jump such as I(x > 3), a whole unit or one SD."""
        values, sd = self.rows[name], float(self.sample[name].std())
        if name not in self.design.usage.steps:
            ends = np.array([-1e-5, 1e-5]) * (sd or np.ptp(values))
        else:
            ends = np.array([0, 1] if (values % 1 == 0).all() else [-sd / 2, sd / 2])
        return Contrast(self, name, ends[0], ends[1], "per unit", True, np.ptp(ends))

    def step(self, name: str) -> "Contrast":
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

    def ends(self, rows: pd.DataFrame) -> tuple[list[int], list[Array]]:
        """The features that read the variable: their columns, and their values before and after."""
        design = self.model.design
        columns = [j for j, block in enumerate(design.blocks) if self.name in block]
        design = design.keeping([design.names[j] for j in columns])
        values = [rows[self.name] + v if self.is_shift else v for v in (self.before, self.after)]
        return columns, [design.matrix(self.model.setting(rows, self.name, v)) for v in values]
