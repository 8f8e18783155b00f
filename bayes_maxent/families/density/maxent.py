"""A maximum-entropy distribution on a stated support, from data or from moments."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self, get_args

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array
from bayes_maxent.data.columns import Reader, as_numbers
from bayes_maxent.data.observations import open_data
from bayes_maxent.data.study import COUNT, variables_of
from bayes_maxent.data.tables import Sources
from bayes_maxent.errors import InputError, counted, listing
from bayes_maxent.families.base import (
    Addition,
    Family,
    Outcome,
    Prepared,
    Response,
    Simulator,
    Statistics,
    Units,
    refuse_addition,
    template_of,
    whole_data,
)
from bayes_maxent.families.density import base as densities
from bayes_maxent.families.density.supports.matching import Sample, match_all, with_features
from bayes_maxent.families.density.supports.moments import refuse_learning, stated_means
from bayes_maxent.families.density.supports.reading import AnySupport, read_support
from bayes_maxent.families.density.supports.unbounded import Unbounded
from bayes_maxent.families.estimates import COLUMNS, Estimates, labelled
from bayes_maxent.families.predictors import Predicted, Predictor, faults_of, predict_usable
from bayes_maxent.inference import solvers
from bayes_maxent.inference.problem import Problem
from bayes_maxent.likelihoods.densities import Density, Points
from bayes_maxent.likelihoods.elementwise import exponential
from bayes_maxent.priors.coordinates import Parameter
from bayes_maxent.spec import MaxentSpec, Solver
from bayes_maxent.terms import formulas
from bayes_maxent.terms.spread import inverse_root

_OUTSIDE = "(outside)"
_NOMINAL_N = 10**7  # sets the accuracy of a solution that has no sample size


class Maxent(densities.OnSupport):
    spec: MaxentSpec
    means: list[float]

    @classmethod
    def prepare(cls, spec: MaxentSpec, sources: Sources) -> Prepared:
        support, features = _bare_support(spec, sources)
        if spec.moments is None:
            reader = open_data(spec, sources, list(support.kinds))
            rows, notices = densities.observations(support, reader, spec, {})
            support, chosen = with_features(support, features, rows, spec)
            sample = Sample.of(support.design, rows)
        elif "data" in sources.given:
            raise InputError("Give either data or `moments`, not both.")
        else:
            rows, notices = pd.DataFrame({COUNT: []}), []
            support, chosen = with_features(support, features, None, spec if spec.n else None)
            sample = Sample(stated_means(spec.moments, features, support))
        support, (lam,), (scaling,) = match_all(support, [sample], chosen.is_collinear)
        family = cls(spec=spec, rows=rows, support=support, means=sample.means.tolist())
        if lam is None and family.n is None:
            raise InputError(
                f"The moments of {listing(support.design.names)} lie on the boundary of what the "
                "support allows, so no finite λ matches them. Give `n` for a posterior."
            )
        likelihood = family._likelihood(scaling.transform)
        start = (
            np.zeros(len(sample.means)) if lam is None else np.linalg.solve(scaling.transform, lam)
        )
        if spec.solver != "newton" and chosen.is_collinear:
            raise InputError(f"The solver {spec.solver} needs features that are not collinear.")
        if spec.solver != "newton" and lam is not None:
            start, outcome = _by_solver(spec.solver, likelihood, start)
            notices.append(outcome)
        measure = (
            "the data"
            if len(rows)
            else "the base measure"
            if lam is None
            else "the maxent solution"
        )
        coordinates = scaling.coordinates(
            support.design, subject=f"the coefficients of features orthonormalized under {measure}"
        )
        has_n = family.n is not None
        problem = Problem(
            likelihood,
            coordinates,
            start,
            is_likelihood=has_n,
            is_collinear=chosen.is_collinear,
            has_prior=has_n,
            has_posterior=has_n,
        )
        return Prepared(family, problem, notices + chosen.notices)

    @classmethod
    def without_data(cls, spec: MaxentSpec, sources: Sources, names: list[str]) -> Family:
        if spec.moments:
            return cls.prepare(spec, sources).family
        support, features = _bare_support(spec, sources)
        refuse_learning(features)
        support = with_features(support, features, None, None)[0]
        return cls(
            spec=spec,
            rows=pd.DataFrame({COUNT: []}),
            support=support,
            means=[0] * len(support.design.names),
        )

    def observe(self, lam: Any, add: Addition | None) -> None:
        from bayes_maxent.backends import observations

        if len(self.rows):
            self.observe_states(lam[None], None, add)
            return
        refuse_addition(self, add)
        size = len(self.means)
        counts, means = np.array([self.n], float), np.array([self.means])
        observations.moments(self.support.density(np.zeros(size), np.eye(size), counts, means), lam)

    def _likelihood(self, transform: Array) -> Density:
        counts, means = np.array([self.n or _NOMINAL_N], float), np.array(self.means)
        return self.support.density(means, transform, counts, means[None])

    def refined(self, problem: Problem, lams: Array) -> tuple[Self, Problem] | None:
        support = self.support.resolving(lams, densities.LOG_Z_ERROR / (self.n or _NOMINAL_N))
        if support is self.support:
            return None
        family = self.replace(support=support)
        return family, replace(problem, likelihood=family._likelihood(problem.coordinates.to_user))

    def exact_at(self, lam: Array) -> Self:
        return self.replace(support=self.support.resolving(lam[None], 1e-7))

    @property
    def parameters(self) -> list[Parameter]:
        return self.support.design.parameters()

    @property
    def n(self) -> int | None:
        return super().n if len(self.rows) else self.spec.n

    def description(self) -> str:
        source = counted(self.n, "observation") if self.n else "moments without a sample size"
        source = f"the moments of {source}" if self.spec.n else source
        return f"A maximum-entropy distribution with {self.support.describe()}, fitted to {source}."

    def equation(self) -> str:
        base = f"({self.spec.base}) · " if self.spec.base else ""
        variables = listing(self.support.design.inputs)
        features = listing(self.support.design.names)
        return (
            f"P({variables}) = {base}exp({self.support.design.written()}) / Z(λ),  f = ({features})"
        )

    def quantities(self) -> list[str]:
        return [
            "distribution",
            "entropy",
            "moments",
            *["convergence"] * (self.spec.solver != "newton"),
        ]

    def predictor(self, estimates: Estimates) -> Predictor:
        """A number outside the support has probability 0; an unknown label has none."""
        log_density = densities.log_density(self.support, np.array(self.means), estimates.stack)

        def compute(rows: pd.DataFrame) -> pd.DataFrame:
            inside, terms = ~rows[_OUTSIDE].to_numpy(), np.zeros((len(rows), 1 + len(self.means)))
            terms[:, 0] = -np.inf
            if inside.any():
                terms[inside] = densities.terms(self.support, rows[inside])
            return estimates.summarize_rows(
                lambda part: exponential(log_density(terms[part])), len(rows)
            )

        def predict(reader: Reader) -> Predicted:
            rows, outside = self.support.locate(reader)
            unknown = {name: own & rows[name].isna().to_numpy() for name, own in outside.items()}
            faults = faults_of(reader, rows, unknown, "is not in the support")
            is_outside = np.any(list(outside.values()), axis=0)
            return predict_usable(rows.assign(**{_OUTSIDE: is_outside}), faults, compute)

        return Predictor(list(self.support.kinds), COLUMNS, predict)

    def units(self) -> Units:
        names = variables_of(self.rows)
        base = np.exp(self.support.log_base(self.rows)).sum()
        outcome = Outcome("distribution", names, f"{self.support.describe()}; base {base:.12g}")
        return Units(outcome, self.rows, self._log_likelihood, self._response)

    def _response(self) -> Response:
        name = next(iter(self.support.design.inputs))
        return whole_data(self).response(name, lambda rows: as_numbers(rows)[name])

    def _log_likelihood(self, lams: Array) -> Callable[[Array], Array]:
        log_density = densities.log_density(self.support, np.array(self.means), lams)
        terms = densities.terms(self.support, self.rows)
        return lambda units: log_density(terms[units])

    def simulator(self, n: int | None, most: int, rng: np.random.Generator) -> Simulator:
        template = template_of(self.rows, n or self.spec.n, most, rng)
        return Simulator(template, lambda lam, rng: self.support.draw(lam, len(template), rng))

    def statistics(self, template: pd.DataFrame, estimates: Estimates) -> Statistics:
        design, names = self.support.design, list(self.support.design.inputs)
        return Statistics(
            lambda rows: densities.shape_statistics(rows, names),
            densities.fitted_statistics(design, self.support.nodes, names),
        )

    def _affordable(self, estimates: Estimates) -> Estimates:
        return estimates.thinned(max(200, 50_000_000 // len(self.support.nodes)))

    def distribution(self, estimates: Estimates) -> pd.DataFrame:
        """The density or probabilities of each variable."""
        estimates = self._affordable(estimates)
        return densities.marginals(self.support, estimates, estimates.stack, self.rows)

    def entropy(self, estimates: Estimates) -> pd.DataFrame:
        """−E log(P / q) in nats, with q the base measure."""
        estimates = self._affordable(estimates)
        log_z, offsets = self.support.in_user_units(np.array(self.means)).normalizers(
            estimates.stack
        )
        entropies = log_z - (estimates.stack * offsets).sum(axis=1)
        return labelled(estimates.summarize(entropies[None]), quantity="entropy")

    def moments(self, estimates: Estimates) -> pd.DataFrame:
        """Each feature's target mean, beside its mean under the fit."""
        estimates, means = self._affordable(estimates), np.array(self.means)
        fitted = means + self.support.in_user_units(means).normalizers(estimates.stack)[1]
        return labelled(
            estimates.summarize(fitted.T), feature=self.support.design.names, target=means
        )

    def convergence(self, estimates: Estimates) -> pd.DataFrame:
        """The largest gap between target and fitted moments, as each solver proceeds."""
        root = self.support.in_user_units(np.array(self.means)).covariance_root(estimates.stack[0])
        likelihood, tables = self._likelihood(inverse_root(root)), []
        assert isinstance(likelihood, Points)
        for solver in get_args(Solver):
            gaps = solvers.solve(solver, likelihood, 20_000).gaps
            tables.append(
                pd.DataFrame({"solver": solver, "iteration": np.arange(len(gaps)) + 1, "gap": gaps})
            )
        return pd.concat(tables, ignore_index=True)


def _bare_support(spec: MaxentSpec, sources: Sources) -> tuple[AnySupport, str]:
    outcome, features = formulas.split_outcome(spec.formula)
    if outcome:
        raise InputError(f"A maxent formula lists features alone. Remove `{outcome} ~`.")
    support = read_support(spec.support, sources, features, spec.base, spec.categorical)
    if spec.solver != "newton" and isinstance(support, Unbounded):
        raise InputError(f"The solver {spec.solver} needs finite bounds.")
    return support, features


def _by_solver(solver: Solver, likelihood: Density, fallback: Array) -> tuple[Array, str]:
    assert isinstance(likelihood, Points)
    path = solvers.solve(solver, likelihood)
    iterations = counted(len(path.gaps) - 1, "iteration")
    if path.converged:
        return path.theta, f"ML was found by {solver} in {iterations}"
    return fallback, f"{solver} had not converged after {iterations}, so Newton's method found ML"
