"""A maximum-entropy distribution on a stated support, from data or from moments."""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any, Self, get_args

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from bayes_maxent.arrays import Array
from bayes_maxent.data.columns import Reader, as_numbers
from bayes_maxent.data.observations import Faults, open_data, representative
from bayes_maxent.data.study import COUNT, masses, variables_of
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
    refuse_by,
    template_of,
    whole_data,
)
from bayes_maxent.families.density import base as densities
from bayes_maxent.families.density import rounding
from bayes_maxent.families.density.supports.grid import Grid
from bayes_maxent.families.density.supports.matching import Sample, match_all, with_features
from bayes_maxent.families.density.supports.moments import stated_means
from bayes_maxent.families.density.supports.reading import AnySupport, read_support
from bayes_maxent.families.density.weighted import weighted
from bayes_maxent.families.distributions import Weighted
from bayes_maxent.families.estimates import POINTS, Estimates, labelled, thinned
from bayes_maxent.families.groups import Groups, Whose
from bayes_maxent.families.measured import UNMET, measured_problem, trade_off
from bayes_maxent.families.predictors import Evaluation, Predictor, faults_of
from bayes_maxent.families.targets import Targets, refuse_learning
from bayes_maxent.inference import solvers
from bayes_maxent.inference.problem import GroupEffects, Problem
from bayes_maxent.likelihoods.base import Likelihood
from bayes_maxent.likelihoods.densities import Points
from bayes_maxent.likelihoods.elementwise import exponential
from bayes_maxent.likelihoods.grouped import GroupedPoints
from bayes_maxent.likelihoods.inexact import Measured
from bayes_maxent.priors.coordinates import Coordinates, Parameter
from bayes_maxent.spec import MaxentSpec, Solver
from bayes_maxent.terms import formulas
from bayes_maxent.terms.design import Design
from bayes_maxent.terms.groups import GroupTerm, split_groups
from bayes_maxent.terms.scaling import Scaling
from bayes_maxent.terms.selection import Selection
from bayes_maxent.terms.spread import inverse_root, spanned

_OUTSIDE = "(outside)"
_CELL_LAMS, _CELLS_CACHED, _MOST_MIXED = 20_000, 500, 300
_NOMINAL_N = 10**7  # sets the accuracy of a solution that has no sample size
_AT_EDGE = (
    "The data have heavier tails than these features can give, so ML lies at the edge of where "
    "the density falls toward each end, and misses some moments. Quote the posterior, or try "
    "other features"
)


class Maxent(densities.OnSupport):
    spec: MaxentSpec
    means: list[float]
    precision_root: list[list[float]] | None = None  # of the means, if they have errors

    @classmethod
    def prepare(cls, spec: MaxentSpec, sources: Sources) -> Prepared:
        if spec.moments is None:
            return cls._from_data(spec, sources)
        if "data" in sources.given:
            raise InputError("Give either data or `moments`, not both.")
        targets = Targets.read(spec, sources)
        has_errors = targets.covariance is not None
        support, features, _ = _bare_support(spec, sources, targets.implied, has_errors)
        refuse_learning(features)
        support, chosen = with_features(support, features, None, spec if spec.n else None)
        means, root = stated_means(targets, support)
        family = cls(
            spec=spec, rows=pd.DataFrame({COUNT: []}), support=support, means=means.tolist()
        )
        if root is None:
            return family._matched(Sample(means), chosen, [])
        return family.replace(precision_root=root.tolist())._measured(chosen.notices)

    @classmethod
    def _from_data(cls, spec: MaxentSpec, sources: Sources) -> Prepared:
        support, features, varying = _bare_support(spec, sources, "", bool(spec.resolution))
        columns = [name for term in varying for name in term.columns]
        reader = open_data(spec, sources, [*support.kinds, *columns])
        labels = {name: reader.labels(name) for name in columns}
        rows, notices = densities.observations(support, reader, spec, labels)
        if (steps := rounding.steps_of(spec, support)) and varying:
            raise InputError(f"{varying[0]} cannot be combined with `resolution`.")
        typical = rounding.spread_out(support, rows, steps) if steps else rows
        support, chosen = with_features(support, features, typical, spec)
        if spec.resolution is None:
            rounding.refuse_ties(support, rows)
        weights, sample = masses(rows), Sample.of(support.design, typical)
        groups = Groups.learn(varying, rows, spec, weights, lambda f: f - np.average(f, 0, weights))
        means = sample.means.tolist()
        family = cls(spec=spec, rows=rows, support=support, means=means, groups=groups)
        return family._matched(sample, chosen, notices)

    def _matched(self, sample: Sample, chosen: Selection, notices: list[str]) -> Prepared:
        support, (solution,) = match_all(self.support, [sample], chosen.is_collinear)
        family, solver, has_n = self.replace(support=support), self.spec.solver, self.n is not None
        names, transform = listing(support.design.names), solution.scaling.transform
        if not (solution.exists or has_n):
            raise InputError(
                f"The moments of {names} lie on the boundary of what the support allows, so no "
                "finite λ matches them. Give `n` for a posterior."
            )
        if solution.is_at_edge and not has_n:
            raise InputError(
                f"No distribution with {support.describe()} has the most entropy for these "
                f"moments of {names}: they ask for heavier tails than the features can give. "
                "State finite bounds, or give `n` for a posterior."
            )
        notices = notices + [_AT_EDGE] * solution.is_at_edge
        likelihood, start = family._likelihood(transform), np.linalg.solve(transform, solution.lam)
        if solver != "newton":
            if chosen.is_collinear or self._steps:
                raise InputError(
                    f"The solver {solver} needs features that are not collinear, and exact values."
                )
            if not likelihood.z_is_always_finite:
                raise InputError(f"The solver {solver} needs finite bounds, and finite features.")
            if solution.exists:
                start, outcome = _by_solver(solver, likelihood, start)
                notices.append(outcome)
        measure = "the maxent solution" if solution.exists else "the base measure"
        problem = Problem(
            likelihood,
            _coordinates(solution.scaling, support, "the data" if len(self.rows) else measure),
            start,
            is_likelihood=has_n,
            is_collinear=chosen.is_collinear,
            has_prior=has_n,
            has_posterior=has_n,
            groups=family._group_effects(transform),
        )
        return Prepared(family, problem, notices + chosen.notices)

    def _measured(self, notices: list[str]) -> Prepared:
        """Errors allow for means that no distribution has."""
        support, means, exact = self.support, np.array(self.means), None
        is_open = isinstance(support, Grid) and any(
            math.isinf(end) for name in support.edges for end in support.ends(name)
        )
        if self.spec.solver != "newton" or (is_open and self.spec.theta):
            raise InputError("Errors need the solver newton, and `theta` needs finite bounds.")
        lam = np.zeros(len(means))
        with nullcontext() if getattr(support, "warps", None) else suppress(InputError):
            support, (solution,) = match_all(support, [Sample(means)], False)
            lam, exact = solution.lam, solution.lam if solution.exists else None
        density = support.in_user_units(means)
        under_base = density.z_is_always_finite
        root = np.linalg.qr(density.covariance_root(lam * (not under_base)), "r")
        transform, family = inverse_root(root), self.replace(support=support)
        scaling = Scaling(means, transform, np.linalg.norm(root, axis=0))
        measure = "the base measure" if under_base else "the maxent solution"
        likelihood, start = family._likelihood(transform), np.linalg.solve(transform, lam)
        assert isinstance(likelihood, Measured)
        coordinates = _coordinates(scaling, support, measure)
        problem = measured_problem(
            self.spec, likelihood, coordinates, None if exact is None else start, start
        )
        return Prepared(family, problem, notices)

    @classmethod
    def without_data(cls, spec: MaxentSpec, sources: Sources, names: list[str]) -> Family:
        if spec.moments:
            return cls.prepare(spec, sources).family
        support, features, varying = _bare_support(spec, sources)
        if varying:
            raise InputError(f"To simulate {varying[0]}, give data that name the groups.")
        refuse_learning(features)
        support = with_features(support, features, None, None)[0]
        return cls(
            spec=spec,
            rows=pd.DataFrame({COUNT: []}),
            support=support,
            means=[0] * len(support.design.names),
        )

    def observe(self, lam: Any, add: Addition | None) -> None:
        from bayes_maxent.backends import groups, observations

        if self.groups:
            cells, index = self.groups.cells_of(self.rows)
            lams = lam + groups.local_effects(index, "cell") @ self._loadings
            self.observe_states(lams, cells.repeat(self.rows[COUNT].astype(int)), add)
            return
        if len(self.rows) and not self._steps:
            self.observe_states(lam[None], None, add)
            return
        refuse_addition(self, add)
        size = len(self.means)
        observations.summaries(self._likelihood(np.eye(size), np.zeros(size)), lam)

    @cached_property
    def _steps(self) -> rounding.Steps:
        return rounding.steps_of(self.spec, self.support)

    @cached_property
    def _bins(self) -> rounding.Bins:
        return rounding.Bins.of(self.support, self.rows, self._steps)

    def _likelihood(self, transform: Array, centre: Array | None = None) -> Likelihood:
        counts, means = np.array([self.n or _NOMINAL_N], float), np.array([self.means])
        centre = means[0] if centre is None else centre
        if self._steps:
            return self._bins.likelihood(self.support, self.rows, centre, transform)
        if self.precision_root is None:
            return self.support.density(centre, transform, counts, means)
        root = np.linalg.solve(transform, np.transpose(self.precision_root)).T
        return Measured(self.support.points(centre, transform, counts, means), root)

    @cached_property
    def _loadings(self) -> Array:
        """What each of a row's effects adds to λ."""
        varying, features = self.groups.matrix(self.support.nodes), self.support.features
        varying, features = varying - varying.mean(axis=0), features - features.mean(axis=0)
        if not (is_spanned := spanned(features, varying)).all():
            names = np.array([name for own in self.groups.groupings for name in own.names])
            raise InputError(
                f"{listing(names[~is_spanned])} differs between groups, so it must be among the "
                "formula's own features too."
            )
        sizes = np.abs(features).max(axis=0)
        return np.linalg.lstsq(features / sizes, varying)[0].T / sizes

    def _grouped(self, transform: Array) -> GroupedPoints:
        (cells, index), pooled = self.groups.cells_of(self.rows), self._likelihood(transform)
        assert isinstance(pooled, Points)
        weights, features = masses(self.rows), self.support.design.matrix(self.rows) - self.means
        counts = np.bincount(cells, weights)
        means = np.column_stack([np.bincount(cells, weights * f) / counts for f in features.T])
        loadings = np.linalg.solve(transform, self._loadings.T @ self.groups.transform).T.copy()
        return GroupedPoints(index, pooled, loadings, counts, means @ transform)

    def _group_effects(self, transform: Array) -> GroupEffects | None:
        prior = self.groups.prior(self.spec)[0]
        return GroupEffects(self._grouped(transform), prior) if self.groups else None

    def grouped_likelihood(self) -> GroupedPoints:
        return self._grouped(np.eye(len(self.means)))

    def _cells(
        self, rows: pd.DataFrame, lams: Array, points: int = 0
    ) -> tuple[Array, Callable[[Any], Array]]:
        """Each row's cell; and a function from cells to their λ, as (cells, rows of `lams`, λ)."""
        own = lams[None, :, : len(self.means)]
        if not self.groups:
            return np.zeros(len(rows), int), lambda cells: own
        cells = rows.groupby(self.groups.columns, dropna=False).ngroup().to_numpy()
        examples = rows.iloc[np.unique(cells, return_index=True)[1]]
        local = self.groups.local_effects(examples, lams, points=points)
        return cells, lambda cells: own + local(cells).mT @ self._loadings

    def _every_lam(self, lams: Array) -> Array:
        """Those of every cell, at as many draws as can be afforded."""
        if not self.groups:
            return lams
        lams = thinned(lams, max(5, _CELL_LAMS // self.groups.count))
        return self._cells(self.rows, lams)[1](slice(None)).reshape(-1, len(self.means))

    def refined(self, problem: Problem, lams: Array) -> tuple[Self, Problem] | None:
        tolerance = densities.LOG_Z_ERROR / (self.n or (1e4 if self.precision_root else _NOMINAL_N))
        if (support := self.support.resolving(self._every_lam(lams), tolerance)) is self.support:
            return None
        family, to_user = self.replace(support=support), problem.coordinates.to_user
        likelihood, groups = family._likelihood(to_user), family._group_effects(to_user)
        return family, replace(problem, likelihood=likelihood, groups=groups)

    def exact_at(self, lam: Array) -> Self:
        return self.replace(support=self.support.resolving(self._every_lam(lam[None]), 1e-7))

    @property
    def parameters(self) -> list[Parameter]:
        return self.support.design.parameters()

    @property
    def n(self) -> int | None:
        return super().n if len(self.rows) else self.spec.n

    def description(self) -> str:
        source = counted(self.n, "observation") if self.n else "moments without a sample size"
        source = "moments with errors" if self.precision_root else source
        source += "".join(f", with {n} rounded to {step:g}" for n, step in self._steps.items())
        source = f"the moments of {source}" if self.spec.n else source + self.groups.described()
        return f"A maximum-entropy distribution with {self.support.describe()}, fitted to {source}."

    def without_ml(self, diverging: str) -> str:
        return UNMET if self.precision_root else super().without_ml(diverging)

    def equation(self) -> str:
        base = f"({self.spec.base}) · " if self.spec.base else ""
        variables = listing(self.support.design.inputs)
        features = self.support.design.listed()
        energy, z = self.support.design.written() + self.groups.written(), ", b" * bool(self.groups)
        return f"P({variables}) = {base}exp({energy}) / Z(λ{z}),  f = ({features})"

    def quantities(self) -> list[str]:
        if self.groups:
            return ["distribution", "variance_components", "group_effects"]
        return [
            *["joint_distribution"] * (len(self.support.design.inputs) > 1),
            "distribution",
            "entropy",
            *["moments"] * (not (self.wiggles or self._steps)),
            *["trade_off"] * bool(self.precision_root and not len(self.support.outer)),
            *["convergence"] * (self.spec.solver != "newton"),
        ]

    def predictor(self, estimates: Estimates) -> Predictor:
        """A number outside the support has probability 0; an unknown label has none."""

        def evaluate(rows: pd.DataFrame, whose: Whose) -> Evaluation:
            inside, terms = ~rows[_OUTSIDE].to_numpy(), np.zeros((len(rows), 1 + len(self.means)))
            terms[:, 0] = -np.inf
            if inside.any():
                terms[inside] = densities.terms(self.support, rows[inside])
            log_density = self._log_density(rows, terms, estimates.stack, POINTS)
            return Evaluation.in_slices(
                len(rows), len(estimates.stack), lambda p: exponential(log_density(p))[:, None]
            )

        def read(reader: Reader) -> tuple[pd.DataFrame, Faults, Faults]:
            rows, outside = self.support.locate(reader)
            unknown = {name: own & rows[name].isna().to_numpy() for name, own in outside.items()}
            faults = faults_of(reader, rows, unknown, "is not in the support")
            rows, new = self.groups.read(reader, rows)
            return rows.assign(**{_OUTSIDE: np.any(list(outside.values()), axis=0)}), faults, new

        return Predictor(estimates, list(self.support.kinds), read, evaluate)

    @property
    def main_design(self) -> Design:
        return self.support.design

    def _mixture(self, by: list[str]) -> tuple[Callable[[Array], Array], Array, list[str]]:
        """A function from rows of λ to each cell's; the cells' shares of each level; the levels."""
        if not self.groups:
            return lambda lams: lams[None], np.ones((1, 1)), [""]
        is_whole = by or self.groups.count <= _MOST_MIXED
        rows = self.rows if is_whole else representative(self.rows, _MOST_MIXED)
        cells = self._cells(rows, np.zeros((1, len(self.listed) + self.groups.count)))[0]
        levels = [rows[name].to_numpy() for name in by] or np.zeros(len(rows))
        shares = pd.crosstab(levels, cells, masses(rows), aggfunc="sum", normalize="index").fillna(
            0
        )
        names = [", ".join(own) if isinstance(own, tuple) else str(own) for own in shares.index]
        return lambda lams: self._cells(rows, lams)[1](slice(None)), shares.to_numpy(), names

    def distributions(self, estimates: Estimates, cuts: Sequence[float], by: list[str]) -> Weighted:
        refuse_by([name for name in by if name not in self.groups.columns], "Use `where`.")
        lams_of, shares, levels = self._mixture(by)
        labels = {"by": [", ".join(by)] * len(levels), "level": levels} if by else {}
        return weighted(self.support, estimates, lams_of, shares, cuts, labels)

    def units(self) -> Units:
        names = [name for name in variables_of(self.rows) if name not in self.groups.columns]
        base = 0 if self._steps else logsumexp(self.support.log_base(self.rows))
        measure = f"{self.support.describe()}; base {base:.12g}; steps {self._steps}"
        outcome = Outcome("distribution", names, measure)
        return Units(outcome, self.rows, self._log_likelihood, self._response)

    def _response(self) -> Response:
        name = next(iter(self.support.design.inputs))
        return whole_data(self).response(name, lambda rows: as_numbers(rows)[name])

    def _log_density(
        self, rows: pd.DataFrame, terms: Array, lams: Array, points: int = 0
    ) -> Callable[[Any], Array]:
        """A function from positions of rows to (rows, rows of `lams`)."""
        (cells, lams_of), centre = self._cells(rows, lams, points), np.array(self.means)

        @lru_cache(_CELLS_CACHED)
        def of_cell(cell: int) -> Callable[[Array], Array]:
            return densities.log_density(self.support, centre, lams_of([cell])[0])

        def evaluate(part: Any) -> Array:
            own, values = cells[part], np.empty((len(cells[part]), len(lams)))
            for cell in np.unique(own):
                values[own == cell] = of_cell(cell)(terms[part][own == cell])
            return values

        return evaluate if self.groups else lambda part: of_cell(0)(terms[part])

    def _log_likelihood(self, lams: Array) -> Callable[[Array], Array]:
        if self._steps:
            centre = np.array(self.means)
            log_z = self.support.in_user_units(centre).normalizers(lams)[0]
            logs = self._bins.log_means(centre, lams) - log_z
            return lambda part: logs[self._bins.of_row[part]]
        return self._log_density(self.rows, densities.terms(self.support, self.rows), lams)

    def simulator(self, n: int | None, most: int, rng: np.random.Generator) -> Simulator:
        template = template_of(self.rows, n or self.spec.n, most, rng)

        def simulate(lam: Array, rng: np.random.Generator) -> pd.DataFrame:
            if not self.groups:
                states = self.support.draw(lam, len(template), rng)
                return rounding.rounded(states, self.rows, self._steps)
            cells, lams_of = self._cells(template, lam[None])
            states = self.support.draw_each(lams_of(slice(None))[:, 0], cells, rng)
            return states.join(template[self.groups.columns])

        return Simulator(template, simulate)

    def statistics(self, template: pd.DataFrame, estimates: Estimates) -> Statistics:
        design, names = self.support.design, list(self.support.design.inputs)
        return Statistics(
            lambda rows: densities.shape_statistics(rows, names),
            densities.fitted_statistics(design, self.support.nodes, names),
        )

    def _affordable(self, estimates: Estimates) -> Estimates:
        return estimates.thinned(max(200, 50_000_000 // len(self.support.nodes)))

    def distribution(self, estimates: Estimates) -> pd.DataFrame:
        """The density or probabilities of each variable, averaged over any groups."""
        estimates = self._affordable(estimates)
        if not self.groups:
            rows = self.rows
            rows = rounding.spread_out(self.support, rows, self._steps) if self._steps else rows
            return densities.marginals(self.support, estimates, estimates.stack, rows)
        estimates, (lams_of, shares, _) = estimates.thinned(200), self._mixture([])
        lams = lams_of(estimates.stack).swapaxes(0, 1).reshape(-1, len(self.means))
        return densities.marginals(self.support, estimates, lams, self.rows, shares[0])

    def joint_distribution(self, estimates: Estimates) -> pd.DataFrame:
        """The density or probabilities of the first two variables together."""
        return densities.joint(self.support, estimates.thinned(100), np.array(self.means))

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

    def trade_off(self, estimates: Estimates) -> pd.DataFrame:
        """How closely the classic solution follows the targets, at each θ."""
        root = self.support.in_user_units(np.array(self.means)).covariance_root(estimates.centre)
        likelihood = self._likelihood(transform := inverse_root(root))
        assert isinstance(likelihood, Measured)
        return trade_off(likelihood, np.linalg.solve(transform, estimates.stack[1]))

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


def _coordinates(scaling: Scaling, support: AnySupport, measure: str) -> Coordinates:
    subject = f"the coefficients of features orthonormalized under {measure}"
    return scaling.coordinates(support.design, subject=subject)


def _bare_support(
    spec: MaxentSpec, sources: Sources, implied: str = "", needs_nodes: bool = False
) -> tuple[AnySupport, str, list[GroupTerm]]:
    outcome, features = formulas.split_outcome(spec.formula)
    if outcome:
        raise InputError(f"A maxent formula lists features alone. Remove `{outcome} ~`.")
    features, varying = split_groups(features) if spec.moments is None else (features + implied, [])
    needs_nodes |= bool(varying)
    support = read_support(
        spec.support, sources, features, spec.base, spec.categorical, needs_nodes
    )
    for term in varying:
        if not np.isfinite([support.ends(n) for n in support.kinds if support.is_density(n)]).all():
            raise InputError(
                f"{term} needs a support with finite bounds, where every group has a Z."
            )
        if clash := [name for name in term.columns if name in support.kinds]:
            raise InputError(f"{clash[0]!r} names the groups of {term}. Remove it from `support`.")
        if absent := set(formulas.usage(term.features).columns) - set(support.design.kinds):
            raise InputError(
                f"{term} uses {listing(absent)}, which the formula's own features do not."
            )
    return support, features, varying


def _by_solver(solver: Solver, likelihood: Likelihood, fallback: Array) -> tuple[Array, str]:
    assert isinstance(likelihood, Points)
    path = solvers.solve(solver, likelihood)
    iterations = counted(len(path.gaps) - 1, "iteration")
    if path.converged:
        return path.theta, f"ML was found by {solver} in {iterations}"
    return fallback, f"{solver} had not converged after {iterations}, so Newton's method found ML"
