"""A maximum-entropy distribution on a stated support, from data or from moments."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any, Self, get_args

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from bayes_maxent.arrays import Array
from bayes_maxent.data.columns import Reader, as_numbers
from bayes_maxent.data.observations import Faults, representative
from bayes_maxent.data.sources import Sources
from bayes_maxent.data.study import COUNT, masses, variables_of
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
from bayes_maxent.families.density import preparation, rounding
from bayes_maxent.families.density.weighted import weighted
from bayes_maxent.families.distributions import Weighted
from bayes_maxent.families.estimates import POINTS, Estimates, labelled, thinned
from bayes_maxent.families.groups import Whose
from bayes_maxent.families.measured import UNMET, trade_off
from bayes_maxent.families.predictors import Evaluation, Predictor, faults_of
from bayes_maxent.inference import solvers
from bayes_maxent.inference.problem import GroupEffects, Problem
from bayes_maxent.likelihoods.base import Likelihood
from bayes_maxent.likelihoods.densities import Points
from bayes_maxent.likelihoods.elementwise import exponential
from bayes_maxent.likelihoods.grouped import GroupedPoints
from bayes_maxent.likelihoods.inexact import Measured
from bayes_maxent.priors.coordinates import Parameter
from bayes_maxent.spec import MaxentSpec, Solver
from bayes_maxent.terms.design import Design
from bayes_maxent.terms.spread import inverse_root, spanned

_OUTSIDE = "(outside)"
_CELL_LAMS, _CELLS_CACHED, _MOST_MIXED = 20_000, 500, 300
_MOST_WITH_VOLUME = 20  # targets; its cost grows with their square
_NOMINAL_N = 10**7  # sets the accuracy of a solution that has no sample size


class Maxent(densities.OnSupport):
    spec: MaxentSpec
    means: list[float]
    precision_root: list[list[float]] | None = None  # of the means, if they have errors

    @classmethod
    def prepare(cls, spec: MaxentSpec, sources: Sources) -> Prepared:
        return preparation.prepare(cls, spec, sources)

    @classmethod
    def without_data(cls, spec: MaxentSpec, sources: Sources, names: list[str]) -> Family:
        return preparation.without_data(cls, spec, sources)

    def observe(self, lam: Any, add: Addition | None) -> None:
        from bayes_maxent.backends import groups, observations

        if self.groups:
            cells, index = self.groups.cells_of(self.rows)
            lams = lam + groups.local_effects(index, "cell") @ self._loadings
            self.observe_states(lams, cells.repeat(self.rows[COUNT].astype(int)), add)
            return
        if len(self.rows) and not self.steps:
            self.observe_states(lam[None], None, add)
            return
        refuse_addition(self, add)
        size = len(self.means)
        observations.summaries(self.likelihood_in(np.eye(size), np.zeros(size)), lam)

    @cached_property
    def steps(self) -> rounding.Steps:
        return rounding.steps_of(self.spec, self.support)

    @cached_property
    def _bins(self) -> rounding.Bins:
        return rounding.Bins.of(self.support, self.rows, self.steps)

    def likelihood_in(self, transform: Array, centre: Array | None = None) -> Likelihood:
        counts, means = np.array([self.n or _NOMINAL_N], float), np.array([self.means])
        centre = means[0] if centre is None else centre
        if self.steps:
            return self._bins.likelihood(self.support, self.rows, centre, transform)
        if self.precision_root is None:
            return self.support.density(centre, transform, counts, means)
        root = np.linalg.solve(transform, np.transpose(self.precision_root)).T
        points = self.support.points(centre, transform, counts, means)
        with_volume = len(self.means) <= _MOST_WITH_VOLUME and not self.spec.has_stated_prior
        return Measured(points, root, with_volume)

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
        (cells, index), pooled = self.groups.cells_of(self.rows), self.likelihood_in(transform)
        assert isinstance(pooled, Points)
        weights, features = masses(self.rows), self.support.design.matrix(self.rows) - self.means
        counts = np.bincount(cells, weights)
        means = np.column_stack([np.bincount(cells, weights * f) / counts for f in features.T])
        loadings = np.linalg.solve(transform, self._loadings.T @ self.groups.transform).T.copy()
        return GroupedPoints(index, pooled, loadings, counts, means @ transform)

    def effects_in(self, transform: Array) -> GroupEffects | None:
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
        likelihood, groups = family.likelihood_in(to_user), family.effects_in(to_user)
        exact = likelihood.without_volume if isinstance(likelihood, Measured) else None
        return family, replace(problem, likelihood=likelihood, exact=exact, groups=groups)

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
        source += "".join(f", with {n} rounded to {step:g}" for n, step in self.steps.items())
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
            *["moments"] * (not (self.wiggles or self.steps)),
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
        base = 0 if self.steps else logsumexp(self.support.log_base(self.rows))
        measure = f"{self.support.describe()}; base {base:.12g}; steps {self.steps}"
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
        if self.steps:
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
                return rounding.rounded(states, self.rows, self.steps)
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
            rows = rounding.spread_out(self.support, rows, self.steps) if self.steps else rows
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
        stated: dict[str, Any] = {"feature": self.support.design.names, "target": means}
        if self.precision_root:
            stated["error"] = np.linalg.norm(np.linalg.inv(self.precision_root), axis=1)
        return labelled(estimates.summarize(fitted.T), **stated)

    def trade_off(self, estimates: Estimates) -> pd.DataFrame:
        """How closely the classic solution follows the targets, at each θ."""
        root = self.support.in_user_units(np.array(self.means)).covariance_root(estimates.centre)
        likelihood = self.likelihood_in(transform := inverse_root(root))
        assert isinstance(likelihood, Measured)
        return trade_off(likelihood, np.linalg.solve(transform, estimates.stack[1]))

    def convergence(self, estimates: Estimates) -> pd.DataFrame:
        """The largest gap between target and fitted moments, as each solver proceeds."""
        root = self.support.in_user_units(np.array(self.means)).covariance_root(estimates.stack[0])
        likelihood, tables = self.likelihood_in(inverse_root(root)), []
        assert isinstance(likelihood, Points)
        for solver in get_args(Solver):
            gaps = solvers.solve(solver, likelihood, 20_000).gaps
            tables.append(
                pd.DataFrame({"solver": solver, "iteration": np.arange(len(gaps)) + 1, "gap": gaps})
            )
        return pd.concat(tables, ignore_index=True)
