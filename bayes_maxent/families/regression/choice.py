"""Conditional maxent over the alternatives of each set: conditional logit, maxent grammars."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array, threaded
from bayes_maxent.data.columns import Reader
from bayes_maxent.data.observations import Faults, individuals, without_faults
from bayes_maxent.data.sources import Sources
from bayes_maxent.data.study import COUNT, weights_of
from bayes_maxent.data.tables import Table
from bayes_maxent.errors import InputError, counted, listing
from bayes_maxent.families.base import (
    Addition,
    Outcome,
    Prepared,
    Response,
    Simulator,
    Statistics,
    Units,
    whole_data,
)
from bayes_maxent.families.estimates import POINTS, Estimates, labelled
from bayes_maxent.families.groups import Groups, Whose
from bayes_maxent.families.predictors import Evaluation, Predictor, read_inputs
from bayes_maxent.families.regression import wide_choices
from bayes_maxent.families.regression.base import Regression, bounded
from bayes_maxent.families.regression.choice_reading import (
    constant_within_sets,
    on_offer,
    read_sets,
    set_numbers,
)
from bayes_maxent.families.regression.choice_sets import SET, Sets, log_shares
from bayes_maxent.families.regression.classifier import calibration_table
from bayes_maxent.families.regression.logistic import odds_table
from bayes_maxent.families.regression.reading import required_outcome
from bayes_maxent.families.regression.wide_choices import ALTERNATIVE
from bayes_maxent.inference.problem import GroupEffects, Problem
from bayes_maxent.likelihoods.elementwise import exponential
from bayes_maxent.likelihoods.grouped import GroupedSoftmax
from bayes_maxent.likelihoods.softmax import Softmax
from bayes_maxent.spec import ChoiceSpec
from bayes_maxent.terms import formulas
from bayes_maxent.terms.design import Design
from bayes_maxent.terms.groups import GroupTerm, split_groups
from bayes_maxent.terms.scaling import Scaling, is_ordinary, spread_of_ordinary
from bayes_maxent.terms.selection import select
from bayes_maxent.terms.spread import Spread, spanned

_OFFERED = "(offered)"


class Choice(Regression):
    """The outcome counts how often each alternative was chosen, weights included."""

    spec: ChoiceSpec

    @classmethod
    def prepare(cls, spec: ChoiceSpec, sources: Sources) -> Prepared:
        outcome = required_outcome(spec)
        rows, formula, notices = read_sets(spec, sources, outcome)
        formula, varying = split_groups(formula)
        cancelling = constant_within_sets(rows, formulas.usage(formula).columns)
        design = Design.learn(f"{formula} + 1", rows, cancelling).without_intercept()
        matrix, sets = design.finite_matrix(rows), Sets(rows[SET].to_numpy())
        counts = rows[outcome].to_numpy() * weights_of(rows)

        # Only differences within a set matter, so they are what the prior is scaled by.
        within = sets.deviations(matrix)
        weights = sets.totals(counts) / np.repeat(sets.sizes, sets.sizes)
        spread = Spread.of(within, weights)
        chosen = select(design, spread, spec, len(rows) - len(sets.sizes), "within each set")
        kept, columns, within = chosen.design, chosen.columns, within[:, chosen.columns]
        if not kept.names:
            raise InputError("No feature varies within a set, so nothing explains the choices.")
        _require_whole_sets(rows, varying)
        groups = Groups.learn(varying, rows, spec, weights, sets.deviations)
        weights = weights * sets.totals(is_ordinary(kept, rows, weights), np.logical_and)
        spread = spread_of_ordinary(kept, within, weights, spread.select(columns))
        scaling = Scaling.measured(kept, matrix[:, columns], spread, rows, chosen.is_collinear)
        subject = "the coefficients of features orthonormalized within sets"
        family = cls(spec=spec, rows=rows, outcome=outcome, design=kept, groups=groups)
        features = within @ scaling.transform
        grouped = family._grouped(features) if groups else None
        problem = Problem(
            grouped.pooled if grouped else family._softmax(features),
            scaling.coordinates(kept, subject=subject),
            np.zeros(len(columns)),
            is_collinear=chosen.is_collinear,
            trials=counts @ (np.repeat(sets.sizes, sets.sizes) - 1),
            groups=GroupEffects(grouped, groups.prior(spec)[0]) if grouped else None,
        )
        return Prepared(family, problem, notices + chosen.notices)

    def _softmax(self, features: Array) -> Softmax:
        offsets = self.design.offset(self.rows)
        return Softmax.of_sets(features, self._masses, self._sets.sizes, offsets)

    def _grouped(self, features: Array) -> GroupedSoftmax:
        cells, index = self.groups.cells_of(self.rows)
        cells = cells * (np.diff(self._numbers, prepend=np.nan) == 0)  # panels hold differences
        wide = np.column_stack(
            [features, self.groups.matrix(self.rows) @ self.groups.transform, cells]
        )
        return GroupedSoftmax.of(self._softmax(wide), features.shape[1], index)

    def grouped_likelihood(self) -> GroupedSoftmax:
        return self._grouped(self.design.matrix(self.rows))

    def _utilities(
        self, rows: pd.DataFrame, lams: Array, whose: Whose = "own", points: int = 0
    ) -> Callable[[Any], Array]:
        """A function from positions of rows to (rows, rows of λ)."""
        features = self.features if rows is self.rows else bounded(self.matrix(rows))
        weights, shifts = self.design.weights(lams), self.groups.shifts(rows, lams, whose, points)

        def of(part: Any) -> Array:
            with np.errstate(invalid="ignore", over="ignore"):
                eta = features[part] @ weights.T
                return eta + shifts(part)[:, 0] if self.groups and whose != "typical" else eta

        return of

    def observe(self, lam: Any, add: Addition | None) -> None:
        from bayes_maxent.backends import observations

        sets, ranks = self._sets, np.arange(self._sets.sizes.max())
        members = np.where(ranks < sets.sizes[:, None], sets.starts[:, None] + ranks, -1)
        eta = self.linear_predictor(self.rows, lam, add)
        observations.choices(self.outcome, eta, members, self._counts.astype(np.int64))
        observations.weigh(weights_of(self.rows)[sets.starts])

    @property
    def counted_in(self) -> str:
        return self.outcome

    @cached_property
    def _masses(self) -> Array:
        return self._counts * weights_of(self.rows)

    @cached_property
    def _numbers(self) -> Array:
        return self.rows[SET].to_numpy()

    @cached_property
    def _sets(self) -> Sets:
        return Sets(self._numbers)

    @cached_property
    def _counts(self) -> Array:
        return self.rows[self.outcome].to_numpy()

    @property
    def _set_name(self) -> str:
        return " and ".join(self.spec.group) or "row"

    @property
    def n(self) -> int:
        return int(self._counts.sum())

    def description(self) -> str:
        sizes = self._sets.sizes
        size = listing(np.unique([sizes.min(), sizes.max()]), last=" to ")
        return (
            f"A choice among the alternatives of each {self._set_name}, fitted to "
            f"{counted(self.n, 'choice')} in {counted(len(sizes), 'set')} of {size} alternatives"
            f"{self.groups.described()}."
        )

    def equation(self) -> str:
        utility = self.design.written() + self.groups.written()
        return f"P(alternative | {self._set_name}) ∝ exp({utility}),  f = ({self.design.listed()})"

    def quantities(self) -> list[str]:
        return ["odds_ratios", *self._group_quantities(), *self._checks()]

    def as_rows(self, table: Table) -> Table:
        is_wide = bool(self.spec.alternatives)
        return wide_choices.to_long(table, self.spec, list(self.inputs)) if is_wide else table

    @property
    def response(self) -> str:
        return "the share of choices"

    def population(self) -> tuple[pd.DataFrame, Array]:
        return self.rows, self._sets.totals(self._masses)

    def predictor(self, estimates: Estimates) -> Predictor:
        spec, lams = self.spec, estimates.stack
        names = [*self.inputs, *spec.group, *filter(None, [spec.available])]

        def evaluate(rows: pd.DataFrame, whose: Whose) -> Evaluation:
            """An alternative that is not on offer has probability 0, whatever its features."""
            numbers, eta = rows[SET].to_numpy(), self._utilities(rows, lams, whose, POINTS)
            is_offered = (
                rows[_OFFERED].to_numpy() == 1 if _OFFERED in rows else np.isfinite(numbers)
            )

            def shares(part: Array) -> Array:
                utilities = np.where(is_offered[part, None], eta(part), -np.inf)
                return exponential(log_shares(utilities, numbers[part]))[:, None]

            order = np.argsort(numbers, kind="stable")
            return Evaluation([order[own] for own in Sets(numbers[order]).parts(len(lams))], shares)

        def read_wide(reader: Reader) -> tuple[pd.DataFrame, Faults, Faults]:
            given = [name for name in self.groups.columns if reader.table.has(name)]
            return self._read(
                replace(reader, table=wide_choices.to_long(reader.table, spec, names + given))
            )

        if not spec.alternatives:
            return Predictor(estimates, names, self._read, evaluate)
        inputs, size = wide_choices.header_names(spec, names), len(spec.alternatives)
        return Predictor(estimates, inputs, read_wide, evaluate, spec.alternatives, size)

    def _read(self, reader: Reader) -> tuple[pd.DataFrame, Faults, Faults]:
        wide = {ALTERNATIVE: self.spec.alternatives} if self.spec.alternatives else {}
        rows, faults = read_inputs(reader, wide | self.inputs)
        rows, new = self.groups.read(reader, rows)
        numbers, offered = set_numbers(reader, self.spec), on_offer(reader, self.spec)
        faults = {why: applies & (offered != 0) for why, applies in faults.items()}
        faults[f"{self._set_name} is missing"] = np.isnan(numbers)
        faults[f"{self.spec.available} is missing"] = np.isnan(offered)
        spoiled = numbers[~without_faults(faults, len(rows))[0]]
        faults["another alternative in its set cannot be predicted"] = np.isin(numbers, spoiled)
        faults["nothing in its set is on offer"] = ~np.isin(numbers, numbers[offered == 1])
        doubts = {why: own & (offered == 1) for why, own in (self.far_outside(rows) | new).items()}
        return rows.assign(**{SET: numbers, _OFFERED: offered}), faults, doubts

    def units(self) -> Units:
        outcome = Outcome("choices within sets", [self.outcome, SET])
        chosen = self.rows.assign(**{COUNT: self._counts})[self._counts > 0]
        return Units(outcome, chosen, self._log_likelihood, self._response)

    def _response(self) -> Response:
        """The place of the chosen alternative in its set."""
        simulator = whole_data(self)
        starts = Sets(simulator.template[SET].to_numpy()).starts
        return simulator.response(
            self.outcome, lambda rows: np.flatnonzero(rows[self.outcome]) - starts
        )

    def _log_likelihood(self, lams: Array) -> Callable[[Array], Array]:
        eta = self._utilities(self.rows, lams)
        chosen = np.flatnonzero(self._counts)
        owners = np.searchsorted(self._sets.starts, chosen, side="right") - 1

        def evaluate(units: Array) -> Array:
            rows = self._sets.rows_of(np.unique(owners[units]))
            return log_shares(eta(rows), self._numbers[rows])[np.searchsorted(rows, chosen[units])]

        return evaluate

    def _template(self, n: int | None, most: int, rng: np.random.Generator) -> pd.DataFrame:
        """One set for each single choice."""
        chosen = np.flatnonzero(self._counts)
        if n is None:
            picks = individuals(pd.DataFrame({"row": chosen, COUNT: self._counts[chosen]}), most)[
                "row"
            ].to_numpy()
        else:
            picks = rng.choice(len(self._counts), n, p=self._masses / self._masses.sum())
        owners = np.searchsorted(self._sets.starts, picks, side="right") - 1
        rows, sizes = self._sets.rows_of(owners), self._sets.sizes[owners]
        numbers = np.repeat(np.arange(len(picks)) + 1, sizes)
        is_pick = rows == np.repeat(picks, sizes)
        return (
            self.rows.iloc[rows]
            .assign(**{SET: numbers, self.outcome: is_pick.astype(int)})
            .reset_index(drop=True)
        )

    def simulator(self, n: int | None, most: int, rng: np.random.Generator) -> Simulator:
        rows = self._template(n, most, rng)
        features, sets = self.matrix(rows), Sets(rows[SET].to_numpy())

        def simulate(lam: Array, rng: np.random.Generator) -> pd.DataFrame:
            utility = features @ self.design.weights(lam) + rng.gumbel(size=len(features))
            utility += np.ravel(self.groups.shifts(rows, lam[None])(slice(None)))
            return rows.assign(
                **{self.outcome: (utility == sets.totals(utility, np.maximum)).astype(int)}
            )

        return Simulator(rows, simulate, self._as_typed)

    def _as_typed(self, rows: pd.DataFrame) -> pd.DataFrame:
        spec, numbers = self.spec, rows[SET]
        rows = rows.drop(columns=SET).assign(**{spec.available: 1} if spec.available else {})
        if spec.alternatives:
            return wide_choices.to_wide(rows, numbers, self.outcome, spec.available)
        free = [
            name for name in spec.group if name not in [*self.inputs, *self.groups.columns]
        ] or spec.group
        return rows.assign(**dict.fromkeys(free, numbers))

    def statistics(self, template: pd.DataFrame, estimates: Estimates) -> Statistics:
        sets, marks = Sets(template[SET].to_numpy()), {}
        for name, column in list(
            zip(self.design.names, self.design.matrix(template).T, strict=True)
        )[:8]:
            for end, reduce in (("lowest", np.minimum), ("highest", np.maximum)):
                marks[f"share choosing the {end} {name}"] = column == sets.totals(column, reduce)
        within = sets.deviations(np.column_stack([self.design.matrix(template), *marks.values()]))
        is_fitted = spanned(*np.split(within, [len(self.design.names)], axis=1))
        return Statistics(
            lambda rows: {
                k: rows[self.outcome] @ mark / len(sets.sizes) for k, mark in marks.items()
            },
            np.array(list(marks))[is_fitted].tolist(),
        )

    def odds_ratios(self, estimates: Estimates) -> pd.DataFrame:
        """exp(λ): the factor on an alternative's odds against another, per unit of a feature."""
        return odds_table(estimates, self)

    def intraclass_correlation(self, estimates: Estimates) -> pd.DataFrame:
        """Each grouping's share of the utilities' variance within sets; the noise has π²/6."""
        sets, sizes = self._sets, self._sets.sizes.repeat(self._sets.sizes)
        features = (
            sets.deviations(self.groups.matrix(self.rows)) * np.sqrt(sizes / (sizes - 1))[:, None]
        )
        variances = self.groups.variances(
            features, sets.totals(self._masses) / sizes, estimates.stack
        )
        return self._share_of_groups(estimates, variances, np.pi**2 / 6)

    def _over_sets[R](self, lams: Array, reduce: Callable[[slice, Array], R]) -> list[R]:
        eta = self._utilities(self.rows, lams)

        def of(part: slice) -> R:
            return reduce(part, exponential(log_shares(eta(part), self._numbers[part])))

        return list(threaded(of, self._sets.parts(len(lams))))

    def calibration(self, estimates: Estimates) -> pd.DataFrame:
        """Observed against predicted shares, in bins of predicted probability."""
        shares = np.concatenate(
            self._over_sets(
                self._for_calibration(estimates, 200).stack, lambda _, p: p.mean(axis=1)
            )
        )
        table = calibration_table(self._counts, shares, self._sets.totals(self._counts), self.rows)
        return labelled(table, response="alternative chosen")

    def balance(self, estimates: Estimates) -> pd.DataFrame:
        """Observed minus fitted means of the chosen alternatives' features."""
        estimates, totals = estimates.thinned(500), self._sets.totals(self._masses)
        fitted = self._over_sets(
            estimates.stack, lambda part, p: (self.features[part].T * totals[part]) @ p
        )
        observed = self._masses @ self.features / self.n
        own = slice(len(self.design.names))
        table = estimates.summarize((observed[:, None] - sum(fitted) / self.n)[own])
        return labelled(table, feature=self.design.names, observed=observed[own])


def _require_whole_sets(rows: pd.DataFrame, terms: list[GroupTerm]) -> None:
    for term in terms:
        if len(constant_within_sets(rows, term.columns)) < len(term.columns):
            raise InputError(
                f"The groups of {term} differ within a set, but must be those of the chooser. For "
                f"the alternatives' own effects, add {':'.join(term.columns)} as a plain term."
            )
