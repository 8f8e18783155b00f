"""Densities that were not seen exactly: through means with errors, or through rounded values."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayes_maxent.arrays import Array
from bayes_maxent.errors import InputError
from bayes_maxent.likelihoods.base import Fused, Likelihood, Penalized
from bayes_maxent.likelihoods.densities import Points, point_masses
from bayes_maxent.native.cache import compiled


@compiled
def measured_kernel(
    theta: Array, means: Array, root: Array, features: Array, log_weights: Array, outer: Array
) -> tuple[float, Array]:
    masses, total, log_z = point_masses(theta, features, log_weights, outer)
    if not np.isfinite(log_z):
        return -np.inf, np.zeros(len(theta))
    fitted = masses @ features / total
    residuals = root @ (means - fitted)
    pull = residuals @ root
    return -(residuals @ residuals) / 2, masses * (
        features @ pull - fitted @ pull
    ) @ features / total


@compiled
def volume_kernel(
    theta: Array, features: Array, log_weights: Array, outer: Array
) -> tuple[float, Array]:
    """log det Cov f, by Gram–Schmidt: a narrow distribution's covariance is nearly singular."""
    masses, total, log_z = point_masses(theta, features, log_weights, outer)
    if not np.isfinite(log_z):
        return -np.inf, np.zeros(len(theta))
    axes, leverages = np.empty((len(theta), len(masses))), np.zeros(len(masses))
    value, fitted = 0.0, masses @ features / total
    for j in range(len(theta)):
        for i in range(len(masses)):
            axes[j, i] = np.sqrt(masses[i] / total) * (features[i, j] - fitted[j])
        for k in range(j):
            shared = np.dot(axes[j], axes[k])
            for i in range(len(masses)):
                axes[j, i] -= shared * axes[k, i]
        variance = np.dot(axes[j], axes[j])
        if not variance > 0:
            return -np.inf, np.zeros(len(theta))
        value += np.log(variance)
        for i in range(len(masses)):
            axes[j, i] /= np.sqrt(variance)
            leverages[i] += axes[j, i] ** 2
    return value, leverages @ features - len(theta) * fitted


@dataclass(frozen=True)
class Measured(Likelihood):
    """The means of `points` are normal around E f, with the precision rootᵀ · root.

    Most of a wide prior on θ lies on narrow distributions, which pulls a rough spread low. So it
    may be taken `with_volume`: as a density over Fisher's volume, √det Cov f · dθ.
    """

    points: Points
    root: Array
    with_volume: bool = False
    has_walls = True

    def factors(self) -> list[Fused]:
        own = self.points
        support = own.features, own.log_weights, own.outer
        arrays = own.means[0], np.ascontiguousarray(self.root), *support
        volume = Fused(volume_kernel, support, 0, own.size, power=0.5)
        return [Fused(measured_kernel, arrays, 0, own.size), *[volume] * self.with_volume]

    @property
    def without_volume(self) -> Self | None:
        """For ML and the MAP, if it differs."""
        return replace(self, with_volume=False) if self.with_volume else None

    def information(self, theta: Array) -> Array:
        """Gauss and Newton's, which is never negative."""
        slopes = self.root @ self.points.information(theta) / self.points.counts[0]
        return slopes.T @ slopes

    def largest_move(self, theta: Array, step: Array) -> float:
        return self.points.largest_move(theta, step)

    def simulate(self, theta: Array, rng: np.random.Generator) -> Self:
        errors = np.linalg.solve(self.root, rng.normal(size=len(theta)))
        means = self.points.normalizers(theta[None])[1] + errors
        # The volume cannot be drawn from, so θ came from the prior without it.
        return replace(self, points=replace(self.points, means=means), with_volume=False)

    @property
    def z_is_always_finite(self) -> bool:
        return self.points.z_is_always_finite

    def dual(self, weight: float) -> Likelihood:
        """Its maximum is the distribution that minimizes χ²/2 + weight · KL."""
        covariance = np.linalg.inv(self.root.T @ self.root)
        return Penalized(self.points, self.points.counts[0] * weight * covariance)


@compiled
def bins_kernel(
    theta: Array, counts: Array, starts: Array, features: Array, log_weights: Array, penalty: Array
) -> tuple[float, Array]:
    masses, pull = features @ theta + log_weights, penalty @ theta
    value = -(theta @ pull) / 2
    for b in range(len(counts)):
        own = masses[starts[b] : starts[b + 1]]
        top = own.max()
        own[:] = np.exp(own - top)
        total = own.sum()
        own *= counts[b] / total
        value += counts[b] * (top + np.log(total))
    return value, masses @ features - pull


@dataclass(frozen=True)
class Binned(Likelihood):
    """log L = Σ countᵦ · log P(bin b) − θᵀ · penalty · θ / 2. Each bin has a run of nodes."""

    points: Points  # for Z, with means of 0
    counts: Array
    starts: Array
    features: Array
    log_weights: Array
    penalty: Array  # on ripples within the bins, which their counts cannot show
    has_walls = True

    def factors(self) -> list[Fused]:
        arrays = self.counts, self.starts, self.features, self.log_weights, self.penalty
        return [Fused(bins_kernel, arrays, 0, self.points.size), *self.points.factors()]

    def information(self, theta: Array) -> Array:
        """That of exact values, less what rounding has hidden."""
        starts, sizes = self.starts[:-1], np.diff(self.starts)
        energies = self.features @ theta + self.log_weights
        masses = np.exp(energies - np.logaddexp.reduceat(energies, starts).repeat(sizes))
        means = np.add.reduceat(masses[:, None] * self.features, starts)
        hidden = (self.features - means.repeat(sizes, axis=0)).T * np.sqrt(
            masses * self.counts.repeat(sizes)
        )
        return self.points.information(theta) - hidden @ hidden.T + self.penalty

    def largest_move(self, theta: Array, step: Array) -> float:
        return self.points.largest_move(theta, step)

    def simulate(self, theta: Array, rng: np.random.Generator) -> Likelihood:
        raise InputError("Calibration does not simulate rounding. Remove `resolution`.")

    @property
    def z_is_always_finite(self) -> bool:
        return self.points.z_is_always_finite
