"""Intervals as wide as the study allows: on request, or beside a model's that are too narrow."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from bayes_maxent import limits
from bayes_maxent.arrays import Array
from bayes_maxent.checks.clusters import clusters_in
from bayes_maxent.data.study import CLUSTER, WEIGHT, clusters_of, masses
from bayes_maxent.errors import InputError, counted, listing
from bayes_maxent.families.base import Family, Units
from bayes_maxent.inference.estimation import Modes
from bayes_maxent.inference.problem import Problem
from bayes_maxent.inference.sandwich import Clusters, narrowness, sandwich, stretched
from bayes_maxent.results.record import TOO_NARROW

_FEWEST_DF = 9
_MOST_CHECKED, _CLUSTERS_CHECKED = 64, 20_000
_MATTERS = 1.15  # a 90% interval then covers 85%
_FALSE_ALARMS = 0.01


@dataclass(frozen=True)
class Adjustment:
    axes: Array  # of the posterior's normal approximation
    covariance: Array  # along them
    df: float
    ml_se: Array
    notice: str
    too_narrow_by: float | None = None  # if nobody asked for it

    def of_draws(self, chains: Array, problem: Problem, seed: int) -> Array:
        draws = chains.reshape(-1, chains.shape[-1])
        rng = np.random.default_rng(seed)
        moved = stretched(draws, self.axes, self.covariance, self.df, rng)
        # A draw that lands where Z is infinite goes back, by halves, toward where it came from.
        lost = np.arange(0 if problem.likelihood.z_is_always_finite else len(draws))
        while len(lost):
            thetas = np.linalg.solve(problem.coordinates.to_user, moved[lost].T).T
            lost = lost[~np.isfinite(problem.likelihood.values(thetas))]
            moved[lost] = (moved[lost] + draws[lost]) / 2
        return moved.reshape(chains.shape)


def adjustment_of(family: Family, modes: Modes) -> Adjustment | None:
    if not family.has_observations or family.groups:
        return None
    return _requested(family, modes) if family.spec.is_adjusted else _needed(family, modes)


def _degrees_of_freedom(units: Units, clusters: Clusters) -> tuple[int, int]:
    """And the number of clusters, which leaves out any background that has none."""
    count, strata = clusters.copies.sum(), len(clusters.sizes)
    if CLUSTER in units.rows:
        real = np.unique(clusters_of(units.rows)[0][units.rows[CLUSTER].notna()])
        if len(real) < len(clusters.copies):
            count, strata = len(real), len(np.unique(clusters.strata[real]))
    return round(count - strata), round(count)


def _free_parameters(modes: Modes) -> float:
    """Those that the data rather than the prior determine."""
    prior_root = modes.normal.prior_root
    return len(prior_root) - float((prior_root**2).sum())


def _requested(family: Family, modes: Modes) -> Adjustment:
    spec, units, normal = family.spec, family.units(), modes.normal
    cells = 2 * len(units.rows) * normal.axes.shape[1]
    limits.require(cells, 2 * limits.CELLS, "scores to adjust by", "Use fewer parameters.")
    clusters = clusters_in(units)
    df, count = _degrees_of_freedom(units, clusters)
    sampled = f"{counted(count, 'cluster')} of {spec.cluster}" if spec.cluster else ""
    sampled = sampled or counted(count, "independent row")
    if spec.strata:
        sampled += f" in {count - df:,} strata of {spec.strata}"
    if df < (needed := max(_FEWEST_DF, round(_free_parameters(modes)))):
        raise InputError(
            f"{sampled} leave {df} degrees of freedom, too few to estimate this model's errors: it "
            f"needs {needed}. Use fewer terms or strata, or smaller clusters if they are "
            "independent."
        )
    found = sandwich(clusters, normal)
    errors = np.linalg.norm(normal.axes, axis=1)
    if spec.cluster and found.sole is not None:
        name = family.parameters[int(np.argmax(np.abs(normal.axes @ found.sole) / errors))].label
        raise InputError(
            f"What is known of {name} comes from one cluster of {spec.cluster}, so its error "
            "cannot be estimated. Leave that term out, or merge its rare levels."
        )
    if modes.around_ml:
        plain = sandwich(clusters, modes.around_ml, corrects=False).plain
        ml_se = np.where(np.isnan(modes.ml_se), np.nan, _errors(modes.around_ml.axes, plain))
    else:
        ml_se = modes.ml_se * _errors(normal.axes, found.plain) / errors
    ratios = _errors(normal.axes, found.corrected) / errors * np.sqrt(df / (df - 2))
    span = listing(dict.fromkeys(f"{r:.2f}" for r in (ratios.min(), ratios.max())), last=" to ")
    notice = f"Errors and intervals are adjusted for {sampled}"
    if WEIGHT in units.rows:
        worth = masses(units.rows).sum() ** 2 / (masses(units.rows) @ units.rows[WEIGHT])
        notice += f", and for the sampling weights (worth {worth:,.0f} equal ones)"
    notice += f": they are {span} times the model's own, with {df:,} degrees of freedom"
    if lonely := int((clusters.sizes == 1).sum()):
        notice += f". Strata with one cluster ({lonely}) make them err on the wide side"
    return Adjustment(normal.axes, found.corrected, df, ml_se, notice)


def _errors(axes: Array, covariance: Array) -> Array:
    return np.sqrt(((axes @ covariance) * axes).sum(axis=1).clip(0))


def _needed(family: Family, modes: Modes) -> Adjustment | None:
    """If the model's errors are below the robust ones by more than noise explains."""
    units, normal = family.units(), modes.normal
    sample = clusters_in(units, _CLUSTERS_CHECKED)
    df, size = sample.copies.sum() - 1, len(normal.axes)
    if df < max(_FEWEST_DF, _free_parameters(modes)):
        return None
    checked = np.linspace(0, size - 1, min(size, _MOST_CHECKED)).astype(int)
    # A network's couplings are many and alike, so together they can show a smaller excess.
    is_coupling = np.array([own.is_coupling for own in family.parameters])[checked]
    ratios, scores = narrowness(sample, normal, checked, is_coupling)
    is_narrow = (ratios > _MATTERS) & (scores > -ndtri(_FALSE_ALARMS / len(checked)))
    if not (is_narrow.any() or (ratios[-1] > _MATTERS**0.5 and scores[-1] > -ndtri(_FALSE_ALARMS))):
        return None
    clusters = clusters_in(units, limits.CELLS // (4 * size))
    values, vectors = np.linalg.eigh(sandwich(clusters, normal).corrected)
    covariance = vectors * values.clip(1) @ vectors.T  # never narrower than the model's own
    ratios = _errors(normal.axes, covariance) / np.linalg.norm(normal.axes, axis=1)
    least = min(_MATTERS, ratios.max())
    worst = [family.parameters[j].label for j in np.argsort(-ratios) if ratios[j] >= least]
    notice = (
        f"{TOO_NARROW}, so its own intervals are too narrow for "
        f"{listing(worst, 3)}. Quote the robust ones, or add `robust: true` to give that width "
        "to predictions too"
    )
    return Adjustment(normal.axes, covariance, df, modes.ml_se, notice, float(ratios.max()))
