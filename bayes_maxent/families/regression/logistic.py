"""Logistic regression: the paper's Monte Carlo fit of one maxent density a class."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_expit

from bayes_maxent import limits
from bayes_maxent.arrays import Array, slices, threaded
from bayes_maxent.data.observations import complete, read_rows
from bayes_maxent.data.sources import Sources
from bayes_maxent.data.study import COUNT, masses, weights_of
from bayes_maxent.errors import InputError, counted, listing
from bayes_maxent.families.base import Addition, Outcome, Prepared, Simulator, Units, template_of
from bayes_maxent.families.estimates import Estimates, labelled
from bayes_maxent.families.groups import KINDS_OF_EFFECT, Groups
from bayes_maxent.families.regression import expectations
from bayes_maxent.families.regression.base import Regression, Scaled
from bayes_maxent.families.regression.classifier import (
    Classifier,
    utilities,
    with_classes,
)
from bayes_maxent.families.regression.reading import (
    as_counts,
    counted_outcomes,
    open_formula,
    read_counted,
    required_outcome,
)
from bayes_maxent.inference.problem import GroupEffects, Problem
from bayes_maxent.likelihoods.base import Likelihood
from bayes_maxent.likelihoods.elementwise import exponential, softmax
from bayes_maxent.likelihoods.grouped import GroupedSoftmax
from bayes_maxent.likelihoods.indexed import Indexed
from bayes_maxent.likelihoods.softmax import Softmax
from bayes_maxent.priors.coordinates import Coordinates, Parameter
from bayes_maxent.spec import LogisticSpec
from bayes_maxent.terms.design import Design
from bayes_maxent.terms.groups import GroupTerm, split_groups


class Logistic(Classifier):
    @classmethod
    def prepare(cls, spec: LogisticSpec, sources: Sources) -> Prepared:
        outcome = required_outcome(spec, may_count=True)
        reader, features, columns = open_formula(spec, sources)
        if counted_outcomes(outcome):
            rows, notices = read_counted(reader, columns, spec, outcome)
        else:
            rows, notices = complete(read_rows(reader, columns, spec, outcome=outcome))
        del reader  # a large file's text is not needed again
        rows = with_classes(rows, outcome, spec.reference)
        (features, varying), labels = split_groups(features), list(rows[outcome].cat.categories)
        design, classes = Design.learn(features, rows), len(labels)
        limits.require(
            len(design.names) * (classes - 1),
            limits.PARAMETERS,
            "parameters",
            "Use fewer terms or classes.",
        )
        limits.require(
            len(rows) * classes, limits.CELLS // 4, "rows × classes", "Use fewer classes."
        )
        if spec.expectations:
            expectations.evaluate(spec.expectations, [], rows.drop(columns=outcome))
        if design.offsets and classes > 2:
            raise InputError(
                "With three classes or more, offset() cannot say whose log-odds it shifts."
            )
        scaled = Scaled.of(design, rows, spec)
        varying, unseen = _identified(varying, rows)
        groups = Groups.learn(varying, rows, spec, masses(rows), None, labels[1:] * (classes > 2))
        family = cls(spec=spec, rows=rows, outcome=outcome, design=scaled.design, groups=groups)
        coordinates = _for_classes(scaled.coordinates, classes)
        shift = float(np.average(design.offset(rows), weights=masses(rows)))
        coordinates = replace(coordinates, intercept_mean=0 - shift)
        grouped = family._grouped(scaled.features) if groups else None
        likelihood, diverging = (grouped.pooled, ()) if grouped else family._plain(scaled)
        problem = Problem(
            likelihood,
            coordinates,
            coordinates.intercept_mean * coordinates.is_intercept,
            diverging=diverging,
            is_collinear=scaled.is_collinear,
            trials=masses(rows).sum() * (classes - 1),
            groups=GroupEffects(grouped, groups.prior(spec)[0]) if grouped else None,
        )
        return Prepared(family, problem, notices + scaled.notices + unseen)

    def _plain(self, scaled: Scaled) -> tuple[Likelihood, tuple[int, ...]]:
        """Without group effects; and any parameters that are seen to have no ML estimate."""
        factor, is_intercept = self.large_factor, scaled.coordinates.is_intercept
        if not factor or self.wiggles or scaled.is_collinear or not is_intercept.any():
            return self._softmax(scaled.features), ()
        is_own = factor.is_own[: len(is_intercept)] & ~is_intercept
        levels = pd.factorize(self.rows[factor.name])[0]
        examples, others = np.unique(levels, return_index=True)[1], len(self.classes) - 1
        wide = np.column_stack([scaled.features[:, ~is_own], np.ones(len(levels)), levels])
        index = np.arange(len(examples) * others).reshape(-1, others)
        grouped = GroupedSoftmax.of(self._softmax(wide), int((~is_own).sum()), index)
        # A level that lacks a class sends its own log-odds to infinity.
        lacks = (pd.crosstab(levels, self.codes) == 0).any(axis=1).to_numpy()
        is_blamed = self.design.matrix(self.rows.iloc[examples[lacks]]).any(axis=0) & is_own
        spans = len(examples) == is_own.sum() + 1
        diverging = np.flatnonzero(np.tile(is_blamed if is_blamed.any() else is_own, others))
        return (
            Indexed.of(grouped, scaled.features[examples], is_own),
            tuple(diverging.tolist()) * bool(lacks.any() and spans),
        )

    def _softmax(self, features: Array) -> Softmax:
        counts = self._counts * weights_of(self.rows)[:, None]
        arrays = (
            (features, counts, self.design.offset(self.rows))
            if self.design.offsets
            else _collapsed(features, counts)
        )
        if self.groups:  # a run of one group's rows would each wait for the sum before it
            order = np.random.default_rng(0).permutation(len(arrays[0]))
            return Softmax.of_classes(*(own[order] for own in arrays))
        return Softmax.of_classes(*arrays)

    def _grouped(self, features: Array) -> GroupedSoftmax:
        cells, index = self.groups.cells_of(self.rows)
        wide = np.column_stack(
            [features, self.groups.matrix(self.rows) @ self.groups.transform, cells]
        )
        return GroupedSoftmax.of(self._softmax(wide), features.shape[1], index)

    def grouped_likelihood(self) -> GroupedSoftmax:
        return self._grouped(self.design.matrix(self.rows))

    @property
    def _counts(self) -> Array:
        """(rows, classes)."""
        return np.eye(len(self.classes))[self.codes] * self.rows[[COUNT]].to_numpy()

    def observe(self, lam: Any, add: Addition | None) -> None:
        from bayes_maxent.backends import observations

        rows, counts, name = self.rows, self._counts.astype(np.int64), self.outcome
        if counted_outcomes(name):  # back to one row of counts
            firsts = np.flatnonzero(~rows.index.duplicated())
            rows, counts = rows.iloc[firsts], np.add.reduceat(counts, firsts)
            name = self.classes[1] if len(self.classes) == 2 else "counts"
        if len(self.classes) == 2:
            observations.binary(name, self.linear_predictor(rows, lam, add), counts)
        else:
            weights = observations.by_class(lam, self.classes)
            observations.multinomial(name, self.linear_predictor(rows, weights, add), counts)
        observations.weigh(weights_of(rows))

    @property
    def parameters(self) -> list[Parameter]:
        classes = self.classes[1:] if len(self.classes) > 2 else [None]
        return [parameter for k in classes for parameter in self.design.parameters(k)]

    def coefficients(self, lams: Array) -> Array:
        shape = len(lams), len(self.classes) - 1, len(self.design.names)
        return self.design.weights(lams[:, : shape[1] * shape[2]].reshape(shape))

    def description(self) -> str:
        return (
            f"A logistic regression of {self.outcome} ({listing(self.classes[1:])} against the "
            f"reference class {self.classes[0]}), fitted to {counted(self.n or 0, 'observation')}"
            f"{self.groups.described()}."
        )

    def equation(self) -> str:
        k, subscript = (self.classes[1], "") if len(self.classes) == 2 else ("k", "ₖ")
        odds = f"P({self.outcome} = {k}) / P({self.outcome} = {self.classes[0]})"
        linear = self.design.written().replace("λ", f"λ{subscript}", 1) + self.groups.written()
        return f"log[{odds}] = {linear},  f = ({self.design.listed()})"

    def quantities(self) -> list[str]:
        effects = [
            "step_effects",
            "odds_ratios",
            "marginal_effects",
            "response_curves",
            "expectations",
        ]
        own = [*effects[:1] * bool(self.inputs), *self._group_quantities()]
        return [*own, *effects[1:] * bool(self.inputs), *self._checks()]

    def units(self) -> Units:
        outcome = Outcome("classes given features", [self.outcome])
        return Units(outcome, self.rows, self._log_likelihood, self._response)

    def _log_likelihood(self, lams: Array) -> Callable[[Array], Array]:
        log_odds = self.log_odds(self.rows, lams)

        def evaluate(units: Array) -> Array:
            if len(self.classes) == 2:
                return log_expit(log_odds(units)[:, 1] * (2.0 * self.codes[units, None] - 1))
            parts = slices(len(units), len(self.classes) * len(lams), 500_000)
            return np.vstack([of_classes(units[part]) for part in parts])

        def of_classes(units: Array) -> Array:
            eta = log_odds(units)
            eta -= eta.max(axis=1, keepdims=True)
            chosen = eta[np.arange(len(units)), self.codes[units]]
            return chosen - np.log(exponential(eta).sum(axis=1))

        return evaluate

    def simulator(self, n: int | None, most: int, rng: np.random.Generator) -> Simulator:
        template = template_of(self.rows, n, most, rng)
        features = self.compact_matrix(template)

        def simulate(lam: Array, rng: np.random.Generator) -> pd.DataFrame:
            shifts = self.groups.shifts(template, lam[None])(slice(None))
            eta = utilities(features, self.coefficients(lam[None]), shifts)[:, :, 0]
            codes = (eta + rng.gumbel(size=eta.shape)).argmax(axis=1)
            drawn = pd.Categorical.from_codes(codes, self.classes)
            return template.assign(**{self.outcome: drawn})

        return Simulator(template, simulate, partial(as_counts, outcome=self.outcome))

    def odds_ratios(self, estimates: Estimates) -> pd.DataFrame:
        """exp(λ): the factor on the odds against the reference, for one unit of each feature."""
        return odds_table(estimates, self)

    def intraclass_correlation(self, estimates: Estimates) -> pd.DataFrame:
        """Each grouping's share of the variance on the latent scale, where the noise has π²/3."""
        features = self.groups.matrix(self.rows)
        variances = self.groups.variances(features, masses(self.rows), estimates.stack)
        return self._share_of_groups(estimates, variances, np.pi**2 / 3)

    def balance(self, estimates: Estimates) -> pd.DataFrame:
        """The balance equations: observed minus fitted feature sums in each class, over n."""
        cells = len(self.rows) * len(self.design.names) * len(self.classes)
        estimates = estimates.thinned(max(100, 10**9 // cells))
        coefficients = self.coefficients(estimates.stack)
        shares = masses(self.rows) / (self.n or 1)

        def sums(part: slice) -> Array:
            observed = np.eye(len(self.classes))[self.codes[part], :, None]
            residuals = observed - softmax(utilities(self.features[part], coefficients), axis=1)
            both = np.concatenate([observed, residuals], axis=2)
            weighted = self.features[part, : len(self.design.names)].T * shares[part]
            return (weighted @ both.reshape(len(both), -1)).reshape(-1, *both.shape[1:])

        parts = slices(len(self.rows), len(self.classes) * len(coefficients), 1_000_000)
        totals = (
            sum(threaded(sums, parts), np.zeros(1))
            .transpose(1, 0, 2)
            .reshape(-1, 1 + len(coefficients))
        )
        labels = {
            "class": np.repeat(self.classes, len(self.design.names)),
            "feature": self.design.names * len(self.classes),
        }
        return labelled(estimates.summarize(totals[:, 1:]), **labels, observed=totals[:, 0])


def odds_table(estimates: Estimates, model: Regression) -> pd.DataFrame:
    """`median` stands where other tables have the mean, which a ratio's long tail would inflate."""
    parameters, design = model.parameters, model.design
    table = estimates.summarize(estimates.stack.T[: len(parameters)]).rename(
        columns={"mean": "median"}
    )
    if len(estimates.draws):
        table["median"] = np.median(estimates.draws[:, : len(parameters)], axis=0)
    with np.errstate(over="ignore"):
        table = labelled(np.exp(table), feature=[parameter.label for parameter in parameters])
    table["stands_alone"] = np.resize(design.stands_alone(), len(table))
    if model.groups:
        table.insert(1, "effect", KINDS_OF_EFFECT["typical"])
    is_slope = np.array(list(map(bool, design.blocks))) & (design.curves == "")
    return table[np.resize(is_slope, len(table))].reset_index(drop=True)


def _identified(terms: list[GroupTerm], rows: pd.DataFrame) -> tuple[list[GroupTerm], list[str]]:
    """One outcome a group cannot tell the groups' intercepts from chance."""
    alone = [
        term
        for term in terms
        if term.features == "1"
        and (rows[COUNT] == 1).all()
        and not rows.duplicated(list(term.columns)).any()
    ]
    notices = [
        f"{term} was left out: with one outcome a group, differences between groups cannot be "
        "told from chance. The coefficients are averaged over them"
        for term in alone
    ]
    return [term for term in terms if term not in alone], notices


def _for_classes(single: Coordinates, classes: int) -> Coordinates:
    """One copy for each class but the reference, mixed so that every contrast between two
    classes has the same prior: the choice of reference then changes nothing."""
    if classes == 2:
        return single
    others = np.eye(classes - 1)
    maps = {name: np.kron(others, getattr(single, name)) for name in ("to_user", "standardized")}
    lists = {
        n: np.tile(getattr(single, n), classes - 1)
        for n in ("is_intercept", "terms", "units", "blocks", "penalties")
    }
    repeated: dict[str, Any] = maps | lists
    mixing = np.kron(np.linalg.cholesky((others + 1) / 2), np.eye(len(single.terms)))
    return replace(single, **repeated, mixing=mixing)


def _collapsed(features: Array, counts: Array) -> tuple[Array, Array]:
    """Merge rows with equal features, if a first look finds enough of them."""
    mix = np.random.default_rng(0).uniform(1, 2, (2, features.shape[1]))

    def keys(rows: Array) -> Array:
        total = np.zeros(len(rows), complex)
        for column, weights in zip(
            rows.T, mix.T, strict=True
        ):  # BLAS may round equal rows unequally
            total += column * complex(*weights)
        return total

    look = features[:: max(1, len(features) // 3000)]
    if len(np.unique(keys(look))) > 0.98 * len(look):
        return features, counts
    _, first, same = np.unique(keys(features), return_index=True, return_inverse=True)
    return features[first], np.column_stack([np.bincount(same, column) for column in counts.T])
