"""The maxent solution for target moments, found while the quadrature adapts to it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array
from bayes_maxent.data.observations import individuals
from bayes_maxent.data.study import COUNT, masses
from bayes_maxent.errors import InputError, listing
from bayes_maxent.families.density.supports import tails
from bayes_maxent.families.density.supports.base import Support
from bayes_maxent.families.density.supports.grid import Grid
from bayes_maxent.families.density.supports.reading import AnySupport, grid_of
from bayes_maxent.families.density.supports.unbounded import Unbounded
from bayes_maxent.inference.newton import line_search, maximize
from bayes_maxent.likelihoods.densities import Points
from bayes_maxent.spec import Domain, Spec
from bayes_maxent.terms.design import Design
from bayes_maxent.terms.scaling import Scaling
from bayes_maxent.terms.selection import Selection, select
from bayes_maxent.terms.spread import Spread, informative, inverse_root


@dataclass(frozen=True)
class Sample:
    """What one density is fitted to: data, or only moments."""

    means: Array
    rows: pd.DataFrame | None = None
    spread: Spread | None = None
    subject: str = "these moments"

    @classmethod
    def of(cls, design: Design, rows: pd.DataFrame, subject: str = "these data") -> Sample:
        spread = Spread.of(design.finite_matrix(rows), masses(rows))
        return cls(spread.centre, rows, spread, subject)


class Solution(NamedTuple):
    lam: Array  # Z is finite there
    scaling: Scaling
    exists: bool = True  # if not, the means lie on the boundary of what the support allows
    is_at_edge: bool = False  # it misses the means, which only an infinite Z would meet


def with_features(
    support: AnySupport, formula: str, rows: pd.DataFrame | None, spec: Spec | None
) -> tuple[AnySupport, Selection]:
    """Learn the features, and `select` among them on the support."""
    design = Design.learn(
        f"{formula} + 1", support.nodes if rows is None else rows
    ).without_intercept()
    support = support.replace(design=design)
    placed = support if rows is None else support.near(rows)
    if isinstance(placed, Unbounded) and not placed.has_closed_form:
        domains = {name: Domain(interval=support.ends(name)) for name in support.kinds}
        support = grid_of(domains, [], design.usage).replace(design=design)
    support = tails.with_singular_ends(support) if isinstance(support, Grid) else support
    support = support if rows is None else support.near(rows)
    nodes = support.features
    spread = Spread.of(nodes, np.ones(len(nodes)))
    chosen = select(design, spread, spec, where="on the support")
    if not chosen.columns:
        raise InputError(f"The features {listing(design.names)} are constant on the support.")
    return support.replace(design=chosen.design), chosen


def independent(support: Support) -> list[int]:
    """The features that earlier ones do not determine on the support."""
    spread = Spread.of(support.features, np.ones(len(support.features)))
    return informative(spread, support.design.blocks)


def match_all(
    support: AnySupport, samples: Sequence[Sample], is_collinear: bool
) -> tuple[AnySupport, list[Solution]]:
    solutions = []
    rank = len(independent(support) if is_collinear else support.design.names)
    is_partial = is_collinear or any(support.design.curves)
    for sample in samples:
        design, spread, solve = support.design, sample.spread, _match_some if is_partial else match
        is_inside = spread is not None and len(informative(spread, design.blocks)) >= rank
        support, lam = _match_anywhere(solve, support, sample)
        if lam is None and is_inside and isinstance(support, Grid):
            # ML exists, with a speck of mass at a far end, which must be approached in stages.
            support, lam = solve(tails.with_far_ends(support, sample.rows), sample)
        start = np.zeros(len(design.names)) if lam is None else lam
        if spread is None or not is_inside:
            root = support.in_user_units(sample.means).covariance_root(start)
            spread = Spread(sample.means, np.linalg.qr(root, "r"))
        scaling = Scaling.measured(design, support.features, spread, support.nodes, is_collinear)
        solutions.append(Solution(start, scaling, lam is not None))
    if not (isinstance(support, Grid) and any(any(w.is_open) for w in support.warps.values())):
        return support, solutions
    for place, (sample, own) in enumerate(zip(samples, solutions, strict=True)):
        ridge = np.full(len(own.lam), 1e-3 * (is_partial or not own.exists))
        support, lam, is_met = tails.extended(
            support, sample.means, own.lam, own.scaling.transform, ridge
        )
        solutions[place] = own._replace(lam=lam, is_at_edge=not is_met)
    return support, solutions


def _match_anywhere[S: Support](
    solve: Callable[[S, Sample], tuple[S, Array | None]], support: S, sample: Sample
) -> tuple[S, Array | None]:
    """Without data, panels must first find where on an open axis the mass lies."""
    if sample.rows is not None or not (isinstance(support, Grid) and support.warps):
        return solve(support, sample)
    around = tails.crossings(support, sample.means)
    sample = replace(sample, rows=around.assign(**{COUNT: 1.0}))
    for margin in (2, 5):
        with suppress(InputError):
            if (found := solve(support.near(around, margin), sample))[1] is not None:
                return found
    return solve(support.near(around, 10), sample)


def _match_some[S: Support](support: S, sample: Sample) -> tuple[S, Array | None]:
    """One of the solutions: that in which wiggles and redundant features have no weight."""
    design = support.design
    own = [j for j in independent(support) if not design.curves[j]]
    spread = sample.spread and sample.spread.select(own)
    reduced, lam = match(
        support.replace(design=design.keeping([design.names[j] for j in own])),
        replace(sample, means=sample.means[own], spread=spread),
    )
    lam = None if lam is None else lam @ np.eye(len(design.names))[own]
    return reduced.replace(design=design), lam


def match[S: Support](support: S, sample: Sample) -> tuple[S, Array | None]:
    """Newton's method, whitened afresh at each step. Refuses moments that nothing can have."""
    target = sample.means
    if isinstance(support, Unbounded):
        lam = support.solve(target, _impossible(support, sample, np.ones(len(target))))
        transform = inverse_root(support.in_user_units(target).covariance_root(lam))
        density = support.density(target, transform, np.ones(1), target[None])
        optimum = maximize(density, np.linalg.solve(transform, lam))
        if not optimum.converged:
            raise _impossible(support, sample, np.ones(len(target)))
        return support, transform @ optimum.point
    grid, lam, origin = support, _first_guess(support, sample), np.zeros(len(target))
    for _ in range(500):
        for _ in range(8):
            if (finer := grid.refined(lam[None], 1e-5)) is None or finer is grid:
                break
            grid = finer
        features = grid.features - target
        energies = features @ lam
        # If λ·f is below its target everywhere, no distribution reaches that target.
        # Between quadrature nodes it can be a little higher than at them.
        sizes = np.abs(target) + np.abs(features[energies.argmax()]) + 1e-3 * np.ptp(features, 0)
        rounding = 1e-12 * np.abs(lam) @ sizes
        if energies.max() < -rounding - 5 * (not grid.is_listed):
            raise _impossible(support, sample, lam)
        here = Points(np.ones(1), origin[None], features, grid.log_weights + energies)
        root = np.linalg.qr(here.covariance_root(origin), "r")
        floor = 1e-11 * (np.abs(target) + np.linalg.norm(root, axis=0)) + 1e-30
        if len(root) < len(target) or (np.abs(np.diag(root)) < floor).any():
            return support, None
        transform = inverse_root(root)
        here = Points(np.ones(1), origin[None], features @ transform, here.log_weights)
        value, step = here.value_and_gradient(origin)
        size = np.linalg.norm(step)
        if size < 1e-5 and here.largest_move(origin, step) < 0.5:
            return grid, lam + transform @ step
        length = min(1, 3 / size)  # a longer step could outrun the quadrature
        moved = line_search(here.value_and_gradient, origin, value, length * step, length * size**2)
        if moved is None or size < 1e-12:
            return (grid, lam) if size > 1e-5 and energies.max() > 0 else (support, None)
        lam = lam + transform @ moved[0]
    return grid, lam


def _first_guess(support: Support, sample: Sample) -> Array:
    """The nearest thing to a Gaussian around the data, if it beats the base measure."""
    zero = np.zeros(len(sample.means))
    if sample.rows is None or support.is_listed:
        return zero
    rows = individuals(sample.rows, 2000)
    numbers = rows[[name for name, levels in support.kinds.items() if levels is None]]
    energies = -(((numbers - numbers.mean()) / numbers.std()) ** 2).sum(axis=1).to_numpy() / 2
    energies, features = energies - support.log_base(rows), support.design.matrix(rows)
    scales = features.std(axis=0) + 1e-12 * np.abs(sample.means) + 1e-300
    features = (features - features.mean(axis=0)) / scales
    guess = np.linalg.lstsq(features, energies - energies.mean())[0] / scales
    values = support.in_user_units(sample.means).values(np.array([zero, guess]))
    return guess if values[1] > values[0] else zero


def _impossible(support: Support, sample: Sample, lam: Array) -> InputError:
    names, features = np.array(support.design.names), support.features
    weights = np.abs(lam) * np.ptp(features, axis=0)
    blamed = weights >= 1e-3 * weights.max()
    beyond = (sample.means < features.min(axis=0)) | (sample.means > features.max(axis=0))
    if beyond.any() and support.is_listed:
        blamed = beyond
    stated = (
        f"E[{name}] = {mean:g}"
        for name, mean in zip(names[blamed], sample.means[blamed], strict=True)
    )
    return InputError(
        f"No distribution with {support.describe()} matches {sample.subject}: {listing(stated)} "
        "cannot be attained. Check the support, and that each is a raw mean, not a variance."
    )
