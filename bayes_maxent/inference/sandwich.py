"""The sandwich covariance, from the log-likelihood of each cluster.

Everything is along the axes of a normal approximation, where the model's own covariance is I.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayes_maxent.arrays import Array

_STEP = 0.01  # standard errors
_PROBE_CELLS = 50_000_000
_FEW = 100  # clusters for each parameter, beyond which leverage is negligible


class Approximation(NamedTuple):
    """λ ≈ centre + axes @ z, for standard normal z. The precision from the prior is PᵀP."""

    centre: Array
    axes: Array
    prior_root: Array

    def unshrunk(self, centre: Array, further: Array) -> tuple[Array, Array]:
        """Estimates and errors without the prior on that coordinate, but with the others'.

        It holds for each λ that is a multiple of its coordinate. The posterior's variance is
        larger by `further` than the model's own.
        """
        kept = (1 - (self.prior_root**2).sum(axis=1)).clip(1e-9)
        return centre / kept, np.sqrt((self.axes**2).sum(axis=1) / kept + further / kept**2)


@dataclass(frozen=True)
class Clusters:
    """What was sampled independently. An entry may stand for several alike."""

    log_likelihood: Callable[[Array], Array]  # from rows of λ to (entries, rows of λ)
    copies: Array
    strata: Array  # numbered from 0
    units: int  # how many pieces `log_likelihood` adds up

    @cached_property
    def sizes(self) -> Array:
        """Of the strata."""
        return np.bincount(self.strata, self.copies)

    def scores(self, centre: Array, axes: Array) -> Array:
        """Rows whose cross-product estimates the covariance of the total gradient."""
        values = self.log_likelihood(centre + _STEP * np.vstack([axes.T, -axes.T]))
        scores = np.subtract(*np.split(values, 2, axis=1)) / (2 * _STEP)
        # A cluster that is alone in its stratum is measured from 0, which errs on the wide side.
        sizes = self.sizes[self.strata]
        places = self.strata, np.arange(len(scores))
        means = sparse.csr_array((self.copies / sizes * (sizes > 1), places)) @ scores
        scale = np.sqrt(self.copies * sizes / np.maximum(sizes - 1, 1))
        return (scores - means[self.strata]) * scale[:, None]


class Sandwich(NamedTuple):
    plain: Array
    corrected: Array  # for leverage
    sole: Array | None  # a direction about which one cluster alone has information


def sandwich(clusters: Clusters, normal: Approximation, corrects: bool = True) -> Sandwich:
    """The prior adds its own share, so that what the data do not touch keeps its width."""
    centre, axes, prior_root = normal
    scores, size = clusters.scores(centre, axes), axes.shape[1]
    middle, prior = scores.T @ scores, prior_root.T @ prior_root
    if not corrects or len(scores) > _FEW * size:
        return Sandwich(middle + prior, middle + prior, None)
    # Fitting pulls each score toward 0, by the cluster's information beyond its stratum's mean.
    count = int(np.clip(_PROBE_CELLS // (size * clusters.units), 1, size))
    probes = np.linalg.qr(np.random.default_rng(0).normal(size=(size, count)))[0].T
    lost = np.zeros((size, size))
    for probe in probes:
        change = (clusters.scores(centre + _STEP * axes @ probe, axes) - scores) / _STEP
        lost += change.T @ change * size / count
    shares, directions = np.linalg.eigh(lost)
    stretch = directions * (1 - shares.clip(0, 0.5)) ** -0.6 @ directions.T
    # Where most is lost, the model's own variance stands in for what cannot be seen.
    unseen = directions * (2 * shares - 1).clip(0, 1) @ directions.T
    sole = directions[:, -1] if count == size and shares[-1] > 0.8 else None
    return Sandwich(middle + prior, stretch @ middle @ stretch + unseen + prior, sole)


def narrowness(
    clusters: Clusters, normal: Approximation, parameters: Array, are_alike: Array
) -> tuple[Array, Array]:
    """For these parameters: the robust error over the model's, and the z-score of its log.

    A last entry has those for the average over any that `are_alike`.
    """
    centre, axes, prior_root = normal
    directions = (axes[parameters] / np.linalg.norm(axes[parameters], axis=1, keepdims=True)).T
    squares = clusters.scores(centre, axes @ directions) ** 2
    pooling = np.column_stack([np.eye(len(parameters)), are_alike / max(are_alike.sum(), 1)])
    squares = squares @ pooling
    variance = squares.sum(axis=0) + ((prior_root @ directions) ** 2).sum(axis=0) @ pooling
    copies = clusters.copies[:, None]
    error = np.sqrt((copies * (squares / copies - squares.sum(axis=0) / copies.sum()) ** 2).sum(0))
    # Scores of one size make that 0, though a variance from few clusters is still uncertain.
    error = np.maximum(error, variance / np.sqrt(copies.sum())) + 1e-300
    return np.sqrt(variance), np.log(variance + 1e-300) * variance / error


def stretched(
    draws: Array, axes: Array, covariance: Array, df: float, rng: np.random.Generator
) -> Array:
    """Draws of λ, mapped linearly to this covariance along the axes, with Student-t tails."""
    centre, errors = draws.mean(axis=0), np.linalg.norm(axes, axis=1)
    z = np.linalg.lstsq(axes / errors[:, None], ((draws - centre) / errors).T)[0].T
    values, vectors = np.linalg.eigh(covariance)
    root = vectors * np.sqrt(values.clip(0)) @ vectors.T
    tails = np.sqrt(df / rng.chisquare(df, (len(draws), 1)))
    return centre + (tails * z) @ root @ axes.T
