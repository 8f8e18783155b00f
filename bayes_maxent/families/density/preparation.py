"""From a maxent model's data or targets to its family and its problem."""

import math
from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array
from bayes_maxent.data.observations import open_data
from bayes_maxent.data.sources import Sources
from bayes_maxent.data.study import COUNT, masses
from bayes_maxent.errors import InputError, counted, listing
from bayes_maxent.families.base import (
    Family,
    Prepared,
)
from bayes_maxent.families.density import base as densities
from bayes_maxent.families.density import rounding
from bayes_maxent.families.density.supports.grid import Grid
from bayes_maxent.families.density.supports.matching import Sample, match_all, with_features
from bayes_maxent.families.density.supports.moments import stated_means
from bayes_maxent.families.density.supports.reading import AnySupport, read_support
from bayes_maxent.families.groups import Groups
from bayes_maxent.families.measured import measured_problem
from bayes_maxent.families.targets import Targets, refuse_learning
from bayes_maxent.inference import solvers
from bayes_maxent.inference.problem import Problem
from bayes_maxent.likelihoods.base import Likelihood
from bayes_maxent.likelihoods.densities import Points
from bayes_maxent.likelihoods.inexact import Measured
from bayes_maxent.priors.coordinates import Coordinates
from bayes_maxent.spec import MaxentSpec, Solver
from bayes_maxent.terms import formulas
from bayes_maxent.terms.groups import GroupTerm, split_groups
from bayes_maxent.terms.scaling import Scaling
from bayes_maxent.terms.selection import Selection
from bayes_maxent.terms.spread import inverse_root

if TYPE_CHECKING:
    from bayes_maxent.families.density.maxent import Maxent

_AT_EDGE = (
    "The data have heavier tails than these features can give, so ML lies at the edge of where "
    "the density falls toward each end, and misses some moments. Quote the posterior, or try "
    "other features"
)


def prepare(cls: type[Maxent], spec: MaxentSpec, sources: Sources) -> Prepared:
    if spec.moments is None:
        return _from_data(cls, spec, sources)
    if "data" in sources.given:
        raise InputError("Give either data or `moments`, not both.")
    targets = Targets.read(spec, sources)
    has_errors = targets.covariance is not None
    support, features, _ = _bare_support(spec, sources, targets.implied, has_errors)
    refuse_learning(features)
    support, chosen = with_features(support, features, None, spec if spec.n else None)
    means, root = stated_means(targets, support)
    family = cls(spec=spec, rows=pd.DataFrame({COUNT: []}), support=support, means=means.tolist())
    if root is None:
        return _matched(family, Sample(means), chosen, [])
    return _measured(family.replace(precision_root=root.tolist()), chosen.notices)


def _from_data(cls: type[Maxent], spec: MaxentSpec, sources: Sources) -> Prepared:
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
    return _matched(family, sample, chosen, notices)


def _matched(stated: Maxent, sample: Sample, chosen: Selection, notices: list[str]) -> Prepared:
    support, (solution,) = match_all(stated.support, [sample], chosen.is_collinear)
    family, solver, has_n = (
        stated.replace(support=support),
        stated.spec.solver,
        stated.n is not None,
    )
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
    likelihood, start = family.likelihood_in(transform), np.linalg.solve(transform, solution.lam)
    if solver != "newton":
        if chosen.is_collinear or stated.steps:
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
        _coordinates(solution.scaling, support, "the data" if len(stated.rows) else measure),
        start,
        is_likelihood=has_n,
        is_collinear=chosen.is_collinear,
        has_prior=has_n,
        has_posterior=has_n,
        groups=family.effects_in(transform),
    )
    return Prepared(family, problem, notices + chosen.notices)


def _measured(stated: Maxent, notices: list[str]) -> Prepared:
    """Errors allow for means that no distribution has."""
    support, means, exact = stated.support, np.array(stated.means), None
    is_open = isinstance(support, Grid) and any(
        math.isinf(end) for name in support.edges for end in support.ends(name)
    )
    if stated.spec.solver != "newton" or (is_open and stated.spec.theta):
        raise InputError("Errors need the solver newton, and `theta` needs finite bounds.")
    lam = np.zeros(len(means))
    with nullcontext() if getattr(support, "warps", None) else suppress(InputError):
        support, (solution,) = match_all(support, [Sample(means)], False)
        lam, exact = solution.lam, solution.lam if solution.exists else None
    density = support.in_user_units(means)
    under_base = density.z_is_always_finite
    root = np.linalg.qr(density.covariance_root(lam * (not under_base)), "r")
    transform, family = inverse_root(root), stated.replace(support=support)
    scaling = Scaling(means, transform, np.linalg.norm(root, axis=0))
    measure = "the base measure" if under_base else "the maxent solution"
    likelihood, start = family.likelihood_in(transform), np.linalg.solve(transform, lam)
    assert isinstance(likelihood, Measured)
    coordinates = _coordinates(scaling, support, measure)
    problem = measured_problem(
        stated.spec, likelihood, coordinates, None if exact is None else start, start
    )
    return Prepared(family, problem, notices)


def without_data(cls: type[Maxent], spec: MaxentSpec, sources: Sources) -> Family:
    if spec.moments:
        return prepare(cls, spec, sources).family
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
