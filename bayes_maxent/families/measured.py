"""Targets with errors: their prior, and the balance of χ² against entropy."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array
from bayes_maxent.inference.newton import maximize
from bayes_maxent.inference.problem import Problem
from bayes_maxent.likelihoods.inexact import Measured
from bayes_maxent.priors.coordinates import Coordinates
from bayes_maxent.spec import PriorSpec, TargetSpec

UNMET = (
    "No distribution meets every target exactly, so maximum likelihood does not exist. "
    "The errors allow for that"
)


def measured_problem(
    spec: TargetSpec,
    likelihood: Measured,
    coordinates: Coordinates,
    exact: Array | None,
    start: Array,
) -> Problem:
    """θ must be orthonormal under the base measure: KL is then about θ · θ / 2.

    `exact` is the θ that meets the targets, if any does.
    """
    has_entropy = likelihood.z_is_always_finite
    mode = maximize(likelihood.dual(1), start).point if has_entropy else start
    size = max(1.0, float(f"{2 * np.sqrt(np.mean(mode**2)):.1g}"))
    learned = PriorSpec(family="learned", scale=size)
    blamed = np.abs(coordinates.to_user @ mode) * coordinates.units
    return Problem(
        likelihood,
        coordinates,
        mode if exact is None else exact,
        exact=likelihood.without_volume,
        is_likelihood=False,
        diverging=() if exact is not None else tuple(np.flatnonzero(blamed >= blamed.max() / 2)),
        default_prior=PriorSpec(family="normal", scale=spec.theta**-0.5) if spec.theta else learned,
        has_entropy=has_entropy and not spec.has_stated_prior,
    )


def entropy_weight(likelihood: Measured, theta: Array) -> float:
    """That at which this θ is the classic solution, or comes nearest to it."""
    errors = np.linalg.solve(likelihood.root.T, theta)
    gaps = likelihood.points.means[0] - likelihood.points.normalizers(theta[None])[1][0]
    return max(float(errors @ likelihood.root @ gaps / (errors @ errors + 1e-300)), 1e-12)


def trade_off(likelihood: Measured, theta: Array) -> pd.DataFrame:
    """The classic solution at weights of the entropy around that of this θ."""
    fitted, rows = entropy_weight(likelihood, theta), {}
    points = replace(likelihood.points, means=np.zeros_like(likelihood.points.means))
    log_z_of_base = points.normalizers(0 * theta[None])[0][0]
    for powers in (np.arange(0, 3.1, 0.25), np.arange(0, -2.1, -0.25)):
        point = theta
        for power in powers:
            point = maximize(likelihood.dual(fitted * 10**power), point).point
            (log_z,), (means,) = points.normalizers(point[None])
            residuals = likelihood.root @ (likelihood.points.means[0] - means)
            divergence = point @ means - log_z + log_z_of_base
            rows[power] = fitted * 10**power, np.mean(residuals**2), np.exp(-divergence), power == 0
    columns = ["theta", "chi2_per_target", "effective_fraction", "is_fitted"]
    return pd.DataFrame([rows[power] for power in sorted(rows)], columns=columns)
