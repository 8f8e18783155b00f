"""The maxent solution for target moments, found while the quadrature adapts to it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array
from bayes_maxent.data.observations import individuals
from bayes_maxent.data.study import masses
from bayes_maxent.errors import InputError, listing
from bayes_maxent.families.density.supports.base import Support
from bayes_maxent.families.density.supports.unbounded import Unbounded
from bayes_maxent.inference.newton import line_search, maximize
from bayes_maxent.likelihoods.densities import Points
from bayes_maxent.spec import Spec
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
    def of(cls, design: Design, rows: pd.DataFrame, subject: str = "these data") -> "Sample":
        spread = Spread.of(design.finite_matrix(rows), masses(rows))
        return cls(spread.centre, rows, spread, subject)


def with_features[S: Support](
    support: S, formula: str, rows: pd.DataFrame | None, spec: Spec | None
) -> tuple[S, Selection]:
    """Learn the features, and `select` among them on the support."""
    support = support if rows is None else support.near(rows)
    design = Design.learn(
        f"{formula} + 1", support.nodes if rows is None else rows
    ).without_intercept()
    support = support.replace(design=design)
    if isinstance(support, Unbounded):  # its few nodes cannot tell what is constant
        support.require_closed_form()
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


def match_all[S: Support](
    support: S, samples: Sequence[Sample], is_collinear: bool
) -> tuple[S, list[Array | None], list[Scaling]]:
    """For each sample: its solution, or None on the boundary; and its features' scaling."""
    solutions, scalings = [], []
    rank = len(independent(support) if is_collinear else support.design.names)
    for sample in samples:
        support, lam = (_match_some if is_collinear or any(support.design.curves) else match)(
            support, sample
        )
        design, spread = support.design, sample.spread
        if spread is None or len(informative(spread, design.blocks)) < rank:
            density = support.in_user_units(sample.means)
            root = density.covariance_root(np.zeros(len(design.names)) if lam is None else lam)
            spread = Spread(sample.means, np.linalg.qr(root, "r"))
        solutions.append(lam)
        scalings.append(
            Scaling.measured(design, support.features, spread, support.nodes, is_collinear)
        )
    return support, solutions, scalings


def _match_some[S: Support](support: S, sample: Sample) -> tuple[S, Array | None]:
    """One of the solutions: that in which wiggles and redundant features have no weight."""
    design = support.design
    own = [j for j in independent(support) if not design.curves[j]]
    spread = sample.spread and sample.spread.select(own)
    reduced, lam = match(
        support.replace(design=design.keeping([design.names[j] for j in own])),
        replace(sample, means=sample.means[own], spread=spread),
    )
    return reduced.replace(design=design), None if lam is None else lam @ np.eye(len(design.names))[
        own
    ]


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
        rounding = (
            1e-12
            * np.abs(lam)
            @ (
                np.abs(target)
                + np.abs(features[energies.argmax()])
                + 1e-3 * np.ptp(features, axis=0)
            )
        )
        if energies.max() < -rounding - 5 * grid.is_continuous:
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
    if sample.rows is None or sample.spread is None or not support.is_continuous:
        return zero
    rows, scales = individuals(sample.rows, 2000), sample.spread.sd + sample.spread.noise + 1e-300
    numbers = rows[[name for name, levels in support.kinds.items() if levels is None]]
    energies = -(((numbers - numbers.mean()) / numbers.std()) ** 2).sum(axis=1).to_numpy() / 2
    features = (support.design.matrix(rows) - sample.means) / scales
    guess = np.linalg.lstsq(features, energies - energies.mean())[0] / scales
    values = support.in_user_units(sample.means).values(np.array([zero, guess]))
    return guess if values[1] > values[0] else zero


def _impossible(support: Support, sample: Sample, lam: Array) -> InputError:
    names, features = np.array(support.design.names), support.features
    weights = np.abs(lam) * np.ptp(features, axis=0)
    blamed = weights >= 1e-3 * weights.max()
    beyond = (sample.means < features.min(axis=0)) | (sample.means > features.max(axis=0))
    if beyond.any() and not support.is_continuous:
        blamed = beyond
    stated = (
        f"E[{name}] = {mean:g}"
        for name, mean in zip(names[blamed], sample.means[blamed], strict=True)
    )
    return InputError(
        f"No distribution with {support.describe()} matches {sample.subject}: {listing(stated)} "
        "cannot be attained. Check the support, and that each is a raw mean, not a variance."
    )
