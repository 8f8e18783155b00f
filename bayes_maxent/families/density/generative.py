"""The paper's model fitted exactly: one maxent density a class, class shares, and Bayes' rule."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from scipy.special import log_softmax

from bayes_maxent.arrays import Array
from bayes_maxent.data.columns import Reader
from bayes_maxent.data.labels import label
from bayes_maxent.data.observations import Faults, open_data
from bayes_maxent.data.sources import Sources
from bayes_maxent.data.study import COUNT, masses, variables_of
from bayes_maxent.errors import InputError, counted, listing
from bayes_maxent.families.base import (
    Addition,
    Outcome,
    Prepared,
    Simulator,
    Statistics,
    Units,
    refuse_by,
    template_of,
)
from bayes_maxent.families.density import base as densities
from bayes_maxent.families.density.supports.matching import Sample, match_all, with_features
from bayes_maxent.families.density.supports.reading import read_support
from bayes_maxent.families.density.weighted import weighted
from bayes_maxent.families.distributions import Weighted
from bayes_maxent.families.estimates import Estimates, labelled
from bayes_maxent.families.predictors import faults_of
from bayes_maxent.families.regression.classifier import Classifier, with_classes
from bayes_maxent.families.regression.reading import required_outcome
from bayes_maxent.inference.problem import Problem
from bayes_maxent.likelihoods.base import Joint, Likelihood
from bayes_maxent.likelihoods.densities import Points
from bayes_maxent.priors.coordinates import Coordinates, Parameter
from bayes_maxent.spec import LogisticSpec
from bayes_maxent.terms import formulas
from bayes_maxent.terms.products import INTERCEPT

_SHARE = "log share ratio"


class Generative(Classifier, densities.OnSupport):
    """λ lists each class's density, then log P(class) / P(reference) for the other classes."""

    means: list[list[float]]  # of the features, in each class

    @classmethod
    def prepare(cls, spec: LogisticSpec, sources: Sources) -> Prepared:
        assert spec.support is not None
        outcome, features = required_outcome(spec), formulas.split_outcome(spec.formula)[1]
        support = read_support(spec.support, sources, features, None, spec.categorical)
        if outcome in support.kinds:
            raise InputError(f"`support` is for the features' variables. Remove {outcome!r}.")
        reader = open_data(spec, sources, [outcome, *support.kinds])
        labels = {outcome: reader.outcome(outcome)}
        rows, notices = densities.observations(support, reader, spec, labels)
        rows = with_classes(rows, outcome, spec.reference)
        support, chosen = with_features(support, features, rows, spec)
        if support.design.offsets:
            raise InputError("With `generative: exact`, offset() would cancel from the odds.")
        samples = [
            Sample.of(support.design, own, f"the class {k}") for k, own in rows.groupby(outcome)
        ]
        support, solutions = match_all(support, samples, chosen.is_collinear)
        scalings = [solution.scaling for solution in solutions]
        design = support.design.keeping([INTERCEPT, *support.design.names])
        means = [sample.means.tolist() for sample in samples]
        family = cls(
            spec=spec, rows=rows, outcome=outcome, design=design, support=support, means=means
        )

        # The likelihood has one scaling for all classes; the prior scales each by its own spread.
        shared, others = scalings[0].transform, np.eye(len(samples) - 1)
        units = np.concatenate([*(scaling.units for scaling in scalings), np.ones(len(others))])
        own = (np.linalg.solve(shared, scaling.transform) for scaling in scalings)
        curves = [f"{k}:{c}" * bool(c) for k in family.classes for c in support.design.curves]
        coordinates = Coordinates(
            block_diag(*[shared] * len(samples), others),
            np.arange(len(units)) >= len(units) - len(others),
            np.array([parameter.term for parameter in family.parameters], object),
            np.arange(len(units)),
            np.diag(1 / units),
            units,
            mixing=block_diag(*own, np.linalg.cholesky((others + 1) / 2)),
            penalties=np.array([*curves, *[""] * len(others)], object),
            subject="the coefficients of features orthonormalized within each class",
            intercepts="the log-ratios of the class shares",
            intercepts_are_nuisance=True,
        )
        starts = [np.linalg.solve(shared, solution.lam) for solution in solutions]
        start = np.concatenate([*starts, np.zeros(len(others))])
        likelihood = family._likelihood(shared)
        problem = Problem(likelihood, coordinates, start, is_collinear=chosen.is_collinear)
        return Prepared(family, problem, notices + chosen.notices)

    def observe(self, lam: Any, add: Addition | None) -> None:
        from bayes_maxent.backends import observations

        codes = self.codes.repeat(self.rows[COUNT].astype(int))
        self.observe_states(
            *observations.class_densities(self.outcome, lam, self.classes, codes), add
        )

    def _likelihood(self, transform: Array) -> Likelihood:
        counts, means = np.bincount(self.codes, masses(self.rows)), np.array(self.means)
        indicators = np.eye(len(counts))[:, 1:]
        shares = Points(
            counts.sum(keepdims=True),
            counts[None, 1:] / counts.sum(),
            indicators,
            np.zeros(len(counts)),
        )
        return Joint(self.support.density(means[0], transform, counts, means), shares)

    def _split(self, lams: Array) -> tuple[Array, Array]:
        """Each density's λ as (classes, draws, features), and log shares as (classes, draws)."""
        own, ratios = np.split(lams, [np.size(self.means)], axis=1)
        log_shares = log_softmax(np.pad(ratios, ((0, 0), (1, 0))), axis=1)
        return own.reshape(len(lams), len(self.means), -1).transpose(1, 0, 2), log_shares.T

    def _resolving(self, lams: Array, tolerance: float) -> Self:
        support = self.support
        for own in self._split(lams)[0]:
            support = support.resolving(own, tolerance)
        return self if support is self.support else self.replace(support=support)

    def refined(self, problem: Problem, lams: Array) -> tuple[Self, Problem] | None:
        family = self._resolving(lams, densities.LOG_Z_ERROR / (self.n or 1))
        size = len(self.means[0])
        if family is self:
            return None
        return family, replace(
            problem, likelihood=family._likelihood(problem.coordinates.to_user[:size, :size])
        )

    def exact_at(self, lam: Array) -> Self:
        return self._resolving(lam[None], 1e-7)

    @property
    def parameters(self) -> list[Parameter]:
        own = [parameter for k in self.classes for parameter in self.support.design.parameters(k)]
        return own + [Parameter(_SHARE, _SHARE, k) for k in self.classes[1:]]

    def coefficients(self, lams: Array) -> Array:
        own, intercepts = self._split(lams)
        for k, mean in enumerate(np.array(self.means)):
            intercepts[k] -= self.support.in_user_units(mean).normalizers(own[k])[0] + own[k] @ mean
        joined = np.concatenate([intercepts[:, :, None], own], axis=2)
        return (joined[1:] - joined[0]).transpose(1, 0, 2)

    def description(self) -> str:
        return (
            f"One maximum-entropy density for each class of {self.outcome} "
            f"({listing(self.classes)}), "
            f"with {self.support.describe()}, fitted to {counted(self.n or 0, 'observation')}."
        )

    def equation(self) -> str:
        return (
            f"P(x, {self.outcome} = k) = πₖ · exp(λₖ · f) / Z(λₖ),  f = "
            f"({self.support.design.listed()})"
        )

    def quantities(self) -> list[str]:
        own = ["distribution", "class_shares", "implied_coefficients"]
        return [
            "step_effects",
            *own,
            "marginal_effects",
            "response_curves",
            "expectations",
            "calibration",
        ]

    def _read(self, reader: Reader) -> tuple[pd.DataFrame, Faults]:
        rows, outside = self.support.locate(reader)
        return rows, faults_of(reader, rows, outside, "is outside the support")

    def units(self) -> Units:
        names = variables_of(self.rows)
        outcome = Outcome("classes and features jointly", names, self.support.describe())
        return Units(outcome, self.rows, self._log_likelihood, self._response)

    def _log_likelihood(self, lams: Array) -> Callable[[Array], Array]:
        (own, log_shares), terms = self._split(lams), densities.terms(self.support, self.rows)
        each = [
            densities.log_density(self.support, np.array(m), lam)
            for m, lam in zip(self.means, own, strict=True)
        ]

        def evaluate(units: Array) -> Array:
            codes = self.codes[units]
            values = log_shares[codes]
            for k in np.unique(codes):
                values[codes == k] += each[k](terms[units[codes == k]])
            return values

        return evaluate

    def simulator(
        self, n: int | None, most: int, rng: np.random.Generator, given: str | None = None
    ) -> Simulator:
        template, given = (
            template_of(self.rows, n, most, rng),
            None if given is None else label(given),
        )
        if given not in (None, *self.classes):
            raise InputError(f"{given!r} is not a class. Choose from: {listing(self.classes)}.")

        def simulate(lam: Array, rng: np.random.Generator) -> pd.DataFrame:
            own, log_shares = self._split(lam[None])
            shares = np.exp(log_shares[:, 0]) if given is None else np.array(self.classes) == given
            sizes = rng.multinomial(len(template), shares / shares.sum())
            parts = [
                self.support.draw(own[k, 0], size, rng) for k, size in enumerate(sizes) if size
            ]
            labels = pd.Categorical.from_codes(
                np.repeat(np.arange(len(sizes)), sizes), self.classes
            )
            rows = pd.concat(parts, ignore_index=True).assign(**{self.outcome: labels})
            return rows.iloc[rng.permutation(len(rows))].reset_index(drop=True)

        return Simulator(template, simulate)

    def statistics(self, template: pd.DataFrame, estimates: Estimates) -> Statistics:
        def of(rows: pd.DataFrame) -> dict[str, float]:
            found: dict[str, float] = {}
            for k in self.classes[:3]:
                own = rows[rows[self.outcome] == k]
                found |= densities.shape_statistics(own, list(self.inputs)[:1], f"{k}: ")
            return found

        own = densities.fitted_statistics(
            self.support.design, self.support.nodes, list(self.inputs)[:1]
        )
        return Statistics(of, [f"{k}: {name}" for k in self.classes for name in own])

    def distribution(self, estimates: Estimates) -> pd.DataFrame:
        """The density or probabilities of each variable, in each class."""
        estimates = estimates.thinned(max(200, 20_000_000 // len(self.support.nodes)))
        tables = [
            labelled(
                densities.marginals(self.support, estimates, lams, self.rows[self.codes == code]),
                **{"class": k},
            )
            for code, (k, lams) in enumerate(
                zip(self.classes, self._split(estimates.stack)[0], strict=True)
            )
        ]
        return pd.concat(tables, ignore_index=True)

    def distributions(self, estimates: Estimates, cuts: Sequence[float], by: list[str]) -> Weighted:
        refuse_by([name for name in by if name != self.outcome], "Use `where`.")
        each, labels = np.eye(len(self.classes)), {"class": self.classes}
        return weighted(
            self.support, estimates, lambda lams: self._split(lams)[0], each, cuts, labels
        )

    def class_shares(self, estimates: Estimates) -> pd.DataFrame:
        """P(class)."""
        return labelled(
            estimates.summarize(np.exp(self._split(estimates.stack)[1])), **{"class": self.classes}
        )

    def implied_coefficients(self, estimates: Estimates) -> pd.DataFrame:
        """The logistic coefficients that Bayes' rule gives."""
        values = self.coefficients(estimates.stack).reshape(len(estimates.stack), -1)
        names, others = self.design.names, self.classes[1:]
        labels = {"class": np.repeat(others, len(names)), "feature": names * len(others)}
        return labelled(estimates.summarize(values.T), **labels)
