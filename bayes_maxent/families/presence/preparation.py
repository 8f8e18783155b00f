"""From sites to the likelihood of a species."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bayes_maxent.data.study import masses, weights_of
from bayes_maxent.families.presence import clustering, features
from bayes_maxent.families.presence.columns import PRESENT, X, Y
from bayes_maxent.inference.default_prior import choose_prior
from bayes_maxent.inference.problem import Problem
from bayes_maxent.likelihoods.base import Likelihood
from bayes_maxent.likelihoods.densities import Points
from bayes_maxent.likelihoods.softmax import Softmax
from bayes_maxent.spec import PriorSpec
from bayes_maxent.terms.products import INTERCEPT
from bayes_maxent.terms.selection import Selection

if TYPE_CHECKING:
    from bayes_maxent.families.presence.presence import Presence


def problem_of(family: Presence, chosen: Selection, power: float | None) -> tuple[Problem, float]:
    """And the power of its likelihood, which is estimated unless it is given."""
    rows, design = family.rows, chosen.design
    matrix, counts = design.matrix(rows), masses(rows)
    scaling, found = features.scaling(design, matrix, rows), counts * rows[PRESENT].to_numpy()
    scaled = (matrix - scaling.centre) @ scaling.transform
    coordinates = replace(
        scaling.coordinates(design, subject="the coefficients of scaled features"),
        terms=np.array(list(map(features.class_of, design.term_of.values())), object),
        has_scale_by_term=True,
        intercepts_are_nuisance=True,
    )
    offset = design.offset(rows)
    known = offset + family.log_effort
    likelihood: Likelihood
    if family.is_sampled:
        scaled = np.column_stack([np.ones(len(rows)), scaled])
        likelihood = Softmax.of_classes(scaled, family.tallies * weights_of(rows)[:, None], known)
        coordinates = scaling.after_intercept(coordinates, INTERCEPT)
        coordinates = replace(
            coordinates, intercept_mean=0 - float(np.average(offset, weights=counts))
        )
    else:
        means = (found @ scaled / found.sum())[None]
        likelihood = Points(found.sum(keepdims=True), means, scaled, np.log(counts) + known)
    problem = Problem(
        likelihood,
        replace(coordinates, typical=features.typical(coordinates.terms, coordinates.blocks)),
        coordinates.intercept_mean * coordinates.is_intercept,
        is_collinear=chosen.is_collinear,
        default_prior=PriorSpec(family="learned"),
    )
    if power is None and _may_be_clustered(family):
        points = rows[[X, Y]].to_numpy()
        blocks = clustering.square_blocks(points, found > 0, family.spec.spatial_blocks)
        residuals = clustering.against_background if family.is_sampled else clustering.among_sites
        prior = choose_prior(problem, family.spec, family.parameters)
        power = clustering.likelihood_power(
            likelihood, prior, problem.start, residuals(scaled, known, found, counts), blocks
        )
    if power in (None, 1):
        return problem, 1.0
    assert power
    tempered = clustering.Declustered(likelihood, power)
    return replace(problem, likelihood=tempered, is_likelihood=False), power


def _may_be_clustered(family: Presence) -> bool:
    """A stated design has its own adjustment."""
    rows, spec = family.rows, family.spec
    is_placed = X in rows and rows[[X, Y]].notna().all(axis=None)
    return bool(is_placed and spec.spatial_blocks and not spec.is_adjusted)
