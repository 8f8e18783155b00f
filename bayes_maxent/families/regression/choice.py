"""Conditional maxent over the alternatives of each set: conditional logit, maxent grammars."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array, threaded
from bayes_maxent.data.columns import Kinds, Reader
from bayes_maxent.data.observations import (
    COUNT,
    individuals,
    read_rows,
)
from bayes_maxent.data.tables import Sources
from bayes_maxent.errors import InputError, counted, listing
from bayes_maxent.families.base import (
    Faults,
    Parameter,
    Predictor,
    Prepared,
    Simulator,
    Statistics,
    Target,
    faults_of,
    sift,
)
from bayes_maxent.families.estimates import Estimates, labelled
from bayes_maxent.families.regression.base import (
    Regression,
    bounded,
    open_formula,
    required_outcome,
)
from bayes_maxent.families.regression.choice_sets import (
    SET,
    Sets,
    check_single_choices,
    constant_within_sets,
    log_shares,
    read_choices,
    set_numbers,
    usable_sets,
)
from bayes_maxent.families.regression.classifier import calibration_table
from bayes_maxent.families.regression.logistic import odds_table
from bayes_maxent.inference.default_prior import crowds_regression, regression_prior
from bayes_maxent.inference.problem import Problem
from bayes_maxent.likelihoods.elementwise import exponential
from bayes_maxent.likelihoods.softmax import Softmax
from bayes_maxent.spec import ChoiceSpec
from bayes_maxent.terms.design import Design
from bayes_maxent.terms.scaling import (
    FeatureSet,
    is_ordinary,
    redundancy_notices,
    spread_of_ordinary,
)
from bayes_maxent.terms.spread import Spread, informative, spanned


class Choice(Regression):
    """The outcome counts how often each alternative was chosen, weights included."""

    spec: ChoiceSpec

    @classmethod
    def prepare(cls, spec: ChoiceSpec, sources: Sources) -> Prepared:
        outcome = required_outcome(spec)
        reader, formula, names = open_formula(spec, sources, [spec.group])
        rows = read_rows(reader, names, spec)
        marks, numbers = read_choices(reader, outcome), set_numbers(reader, spec.group)
        if np.isnan(numbers).any():
            raise reader.refuse(spec.group, np.isnan(numbers), "so that row belongs to no set.")
        notices = [] if spec.counts else check_single_choices(marks, numbers, outcome, spec.group)
        chosen = marks * rows[COUNT].to_numpy()
        rows, left_out = usable_sets(
            rows.assign(**{outcome: chosen, SET: numbers, COUNT: 1.0}), outcome, spec.group
        )
        notices += left_out
        design = Design.learn(f"{formula} + 1", rows, constant_within_sets(rows, names))
        design = design.without_intercept()
        matrix = design.finite_matrix(rows)
        sets = Sets(rows[SET].to_numpy())
        counts = rows[outcome].to_numpy()

        # Only differences within a set matter, so they are what the prior is scaled by.
        within = sets.deviations(matrix)
        weights = sets.totals(counts) / np.repeat(sets.sizes, sets.sizes)
        spread = Spread.of(within, weights)
        columns = informative(
            spread, design.blocks, across=len(design.names) < len(rows) - len(sets.sizes)
        )
        kept, within = design.keeping([design.names[j] for j in columns]), within[:, columns]
        notices += redundancy_notices(design, kept, spread, "within each set")
        if not kept.names:
            raise InputError("No feature varies within a set, so nothing explains the choices.")
        weights = weights * sets.totals(is_ordinary(kept, rows, weights), np.logical_and)
        spread = spread_of_ordinary(kept, within, weights, spread.select(columns))
        scaling = FeatureSet.measured(kept, matrix[:, columns], spread, rows)
        likelihood = Softmax.of_sets(within @ scaling.transform, counts, sets.sizes)
        coordinates = scaling.coordinates(
            blocks=kept.block_numbers,
            subject="the coefficients of features orthonormalized within sets",
        )
        is_crowded = crowds_regression(len(kept.names), counts.sum())
        prior = regression_prior(spec.prior, coordinates, likelihood, is_crowded)
        family = cls(spec=spec, rows=rows, outcome=outcome, design=kept)
        return Prepared(
            family, Problem(likelihood, coordinates, prior, np.zeros(likelihood.size)), notices
        )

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
    def parameters(self) -> list[Parameter]:
        return [Parameter(name) for name in self.design.names]

    @property
    def n(self) -> int:
        return int(self._counts.sum())

    def description(self) -> str:
        sizes = self._sets.sizes
        size = listing(np.unique([sizes.min(), sizes.max()]), last=" to ")
        return (
            f"A choice among the alternatives of each {self.spec.group}, fitted to "
            f"{counted(self.n, 'choice')} in {counted(len(sizes), 'set')} of {size} alternatives."
        )

    def equation(self) -> str:
        return (
            f"P(alternative | {self.spec.group}) = exp(λ · f) / Σ exp(λ · f),  f = "
            f"({listing(self.design.names)})"
        )

    def quantities(self) -> list[str]:
        return ["odds_ratios", "calibration", "balance"]

    @property
    def inputs(self) -> Kinds:
        return self.design.inputs | {self.spec.group: self.design.kinds.get(self.spec.group)}

    def read(self, reader: Reader) -> tuple[pd.DataFrame, Faults]:
        rows, unknown = reader.read_as(self.design.inputs)
        faults = faults_of(reader, rows, unknown, "has an unseen label")
        numbers = set_numbers(reader, self.spec.group)
        faults[f"{self.spec.group} is missing"] = np.isnan(numbers)
        spoiled = numbers[~sift(faults, len(rows))[0]]
        faults["another alternative in its set cannot be predicted"] = np.isin(numbers, spoiled)
        return rows.assign(**{SET: numbers}), faults

    def predictor(self, estimates: Estimates) -> Predictor:
        def predict(rows: pd.DataFrame) -> pd.DataFrame:
            order = np.argsort(rows[SET].to_numpy(), kind="stable")
            features, numbers = (
                bounded(self.design.matrix(rows.iloc[order])),
                rows[SET].to_numpy()[order],
            )

            def of(part: slice) -> pd.DataFrame:
                return estimates.summarize(
                    exponential(log_shares(features[part], numbers[part], estimates.stack))
                )

            table = pd.concat(
                threaded(of, Sets(numbers).parts(len(estimates.stack))), ignore_index=True
            )
            return table.iloc[np.argsort(order)]

        return predict

    def target(self) -> Target:
        return Target("choices within sets", [self.outcome, SET])

    def unit_counts(self) -> Array:
        return self._counts[self._counts > 0]

    def log_likelihood(self, lams: Array) -> Callable[[Array], Array]:
        chosen = np.flatnonzero(self._counts)
        owners = np.searchsorted(self._sets.starts, chosen, side="right") - 1

        def evaluate(units: Array) -> Array:
            rows = self._sets.rows_of(np.unique(owners[units]))
            return log_shares(self.features[rows], self._numbers[rows], lams)[
                np.searchsorted(rows, chosen[units])
            ]

        return evaluate

    def template(self, n: int | None, most: int, rng: np.random.Generator) -> pd.DataFrame:
        """One set for each single choice."""
        chosen = np.flatnonzero(self._counts)
        if n is None:
            picks = individuals(pd.DataFrame({"row": chosen, COUNT: self._counts[chosen]}), most)[
                "row"
            ].to_numpy()
        else:
            picks = rng.choice(len(self._counts), n, p=self._counts / self.n)
        owners = np.searchsorted(self._sets.starts, picks, side="right") - 1
        rows, sizes = self._sets.rows_of(owners), self._sets.sizes[owners]
        numbers = np.repeat(np.arange(len(picks)) + 1, sizes)
        is_pick = rows == np.repeat(picks, sizes)
        return (
            self.rows.iloc[rows]
            .assign(**{SET: numbers, self.outcome: is_pick.astype(int)})
            .reset_index(drop=True)
        )

    def simulator(self, template: pd.DataFrame) -> Simulator:
        features, sets = self.design.matrix(template), Sets(template[SET].to_numpy())
        rows = template.drop(columns=SET).assign(**{self.spec.group: template[SET]})

        def simulate(lam: Array, rng: np.random.Generator) -> pd.DataFrame:
            utility = features @ lam + rng.gumbel(size=len(features))
            return rows.assign(
                **{self.outcome: (utility == sets.totals(utility, np.maximum)).astype(int)}
            )

        return simulate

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
        return odds_table(estimates, self.parameters, self.design)

    def _over_sets[R](self, lams: Array, reduce: Callable[[slice, Array], R]) -> list[R]:
        def of(part: slice) -> R:
            return reduce(
                part, exponential(log_shares(self.features[part], self._numbers[part], lams))
            )

        return list(threaded(of, self._sets.parts(len(lams))))

    def calibration(self, estimates: Estimates) -> pd.DataFrame:
        """Observed against predicted shares, in bins of predicted probability."""
        shares = np.concatenate(
            self._over_sets(estimates.thinned(200).stack, lambda _, p: p.mean(axis=1))
        )
        table = calibration_table(self._counts, shares, self._sets.totals(self._counts))
        return labelled(table, response="alternative chosen")

    def balance(self, estimates: Estimates) -> pd.DataFrame:
        """Observed minus fitted means of the chosen alternatives' features."""
        estimates, totals = estimates.thinned(500), self._sets.totals(self._counts)
        fitted = self._over_sets(
            estimates.stack, lambda part, p: (self.features[part].T * totals[part]) @ p
        )
        observed = self._counts @ self.features / self.n
        table = estimates.summarize(observed[:, None] - sum(fitted) / self.n)
        return labelled(table, feature=self.design.names, observed=observed)
