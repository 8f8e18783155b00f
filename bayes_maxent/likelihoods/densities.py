"""Maxent densities from sufficient statistics: on weighted points, or with Z in closed form.

Each holds K independent samples on one support; θ holds their parameters one after another.
"""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.linalg import block_diag
from scipy.special import softmax

from bayes_maxent.arrays import Array, slices, threaded
from bayes_maxent.likelihoods.base import MOST_VIOLATIONS, Fused, Kernel, Likelihood
from bayes_maxent.likelihoods.elementwise import exponential
from bayes_maxent.likelihoods.fast_math import exp
from bayes_maxent.native.cache import compiled, inlined

_MOST_OUTER = 1e-3


@dataclass(frozen=True)
class Density(Likelihood):
    """log L = Σₖ nₖ (θₖ · meanₖ − log Z(θₖ))."""

    counts: Array  # (K,)
    means: Array  # (K, d)
    has_walls = True

    @abstractmethod
    def _support(self) -> tuple[Kernel, tuple[Array, ...]]: ...

    @abstractmethod
    def covariance_root(self, theta: Array) -> Array:
        """A matrix R with RᵀR = Cov f under one sample's θ."""

    @abstractmethod
    def draw_mean(self, theta: Array, n: int, rng: np.random.Generator) -> Array:
        """The mean of f over n draws."""

    def factors(self) -> list[Fused]:
        kernel, arrays = self._support()
        return [Fused(kernel, (self.counts, self.means, *arrays), 0, self.means.size)]

    def normalizers(self, thetas: Array) -> tuple[Array, Array]:
        """log Z and E f at each row of `thetas`, one sample's θ."""
        kernel, arrays = self._support()
        unit = np.ones(1), np.zeros((1, thetas.shape[1]))
        results = [kernel(np.array(theta), *unit, *arrays) for theta in thetas]
        return -np.array([value for value, _ in results]), -np.array(
            [slope for _, slope in results]
        )

    def _each(self, theta: Array) -> Array:
        return theta.reshape(self.means.shape)

    def information(self, theta: Array) -> Array:
        roots = map(self.covariance_root, self._each(theta))
        return block_diag(*(n * root.T @ root for n, root in zip(self.counts, roots, strict=True)))

    def largest_move(self, theta: Array, step: Array) -> float:
        return 0.0  # with Z in closed form, L falls without bound in every direction

    def simulate(self, theta: Array, rng: np.random.Generator) -> Self:
        pairs = zip(self._each(theta), self.counts, strict=True)
        return replace(self, means=np.array([self.draw_mean(own, int(n), rng) for own, n in pairs]))


@compiled
def point_masses(
    theta: Array, features: Array, log_weights: Array, outer: Array
) -> tuple[Array, float, float]:
    """The masses up to a factor, their total, and log Z."""
    mass = features @ theta.astype(features.dtype)
    top, total, beyond = mass[0] + log_weights[0], 0.0, 0.0
    for i in range(len(mass)):
        mass[i] += log_weights[i]
        top = mass[i] if mass[i] > top else top
    for i in range(len(mass)):
        mass[i] = exp(mass[i] - top)
    for i in range(len(mass)):
        total += mass[i]
    for i in outer:
        beyond += mass[i]
    return mass, total, np.inf if beyond > _MOST_OUTER * total else top + np.log(total)


@compiled
def points_kernel(
    theta: Array, counts: Array, means: Array, features: Array, log_weights: Array, outer: Array
) -> tuple[float, Array]:
    thetas = theta.reshape(means.shape)
    value, gradient = 0.0, np.empty(means.shape)
    for k in range(len(counts)):
        mass, total, log_z = point_masses(thetas[k], features, log_weights, outer)
        sums = mass @ features
        value -= counts[k] * log_z
        for j in range(len(sums)):
            value += counts[k] * thetas[k, j] * means[k, j]
            gradient[k, j] = counts[k] * (means[k, j] - sums[j] / total)
    return value, gradient.ravel()


@dataclass(frozen=True)
class Points(Density):
    """Z = Σ wᵢ exp(θ · fᵢ) over states, sites or quadrature nodes."""

    features: Array  # (points, d)
    log_weights: Array  # (points,)
    # The last points toward an open end. If they have mass, Z is infinite.
    outer: Array = field(default_factory=lambda: np.empty(0, int))

    def _support(self) -> tuple[Kernel, tuple[Array, ...]]:
        return points_kernel, (self.features, self.log_weights, self.outer)

    def __post_init__(self) -> None:
        for name in ("counts", "means", "features", "log_weights"):  # one layout, one compilation
            object.__setattr__(self, name, np.require(getattr(self, name), requirements=["C", "W"]))

    def normalizers(self, thetas: Array) -> tuple[Array, Array]:
        log_z, means = np.empty(len(thetas)), np.empty(thetas.shape)
        for part in slices(len(thetas), len(self.features), 100_000):
            energies = thetas[part] @ self.features.T + self.log_weights
            tops = energies.max(axis=1, keepdims=True)
            masses = exponential(energies - tops)
            totals = masses.sum(axis=1, keepdims=True)
            log_z[part], means[part] = (
                (tops + np.log(totals))[:, 0],
                masses @ self.features / totals,
            )
        return log_z, means

    def masses(self, theta: Array) -> Array:
        return softmax(self.features @ theta + self.log_weights)

    @property
    def z_is_always_finite(self) -> bool:
        return not len(self.outer)

    def information(self, theta: Array) -> Array:
        """A few points at a time, as they may be millions."""
        return block_diag(*map(self._information, self.counts, self._each(theta), strict=True))

    def _information(self, count: float, theta: Array) -> Array:
        masses = self.masses(theta)
        mean, roots = masses @ self.features, np.sqrt(masses)[:, None]

        def of(part: slice) -> Array:
            return (root := roots[part] * (self.features[part] - mean)).T @ root

        parts = slices(len(masses), len(mean), max(200_000, 4 * len(mean) ** 2))
        return count * sum(threaded(of, parts), np.zeros(1))

    def covariance_root(self, theta: Array) -> Array:
        masses = self.masses(theta)
        return np.sqrt(masses)[:, None] * (self.features - masses @ self.features)

    def draw_mean(self, theta: Array, n: int, rng: np.random.Generator) -> Array:
        return rng.multinomial(n, self.masses(theta)) @ self.features / n

    def largest_move(self, theta: Array, step: Array) -> float:
        # Points without mass played no part in the step, so the certificate can do without them.
        pairs = zip(self._each(theta), self._each(step), strict=True)
        return max(float(np.ptp((self.features @ s)[self.masses(t) > 1e-40])) for t, s in pairs)

    def violations(self, direction: Array) -> Array:
        pairs = zip(self.means, self._each(direction), strict=True)
        highest = [
            (mean, np.argsort(-self.features @ own)[:MOST_VIOLATIONS]) for mean, own in pairs
        ]
        return block_diag(*(mean - self.features[points] for mean, points in highest))

    def single_precision(self) -> Likelihood:
        if self.features.size < 20_000 or len(self.outer) or np.abs(self.features).max() > 1e15:
            return self
        shifted = self.log_weights.astype(np.float32)
        return replace(self, features=self.features.astype(np.float32), log_weights=shifted)


@inlined
def _invert(matrix: Array) -> float:
    """In place, by sweeps. Returns the log determinant, or NaN unless it is positive definite."""
    log_determinant = 0.0
    for p in range(len(matrix)):
        pivot, matrix[p, p] = matrix[p, p], 1.0
        if not pivot > 0:
            return np.nan
        log_determinant += np.log(pivot)
        for j in range(len(matrix)):
            matrix[p, j] /= pivot
        for i in range(len(matrix)):
            if i != p:
                weight, matrix[i, p] = matrix[i, p], 0.0
                for j in range(len(matrix)):
                    matrix[i, j] -= weight * matrix[p, j]
    return log_determinant


@compiled
def gaussian_kernel(
    theta: Array, counts: Array, means: Array, forms: Array, log_volume: Array
) -> tuple[float, Array]:
    count, size = len(forms), forms.shape[1] - 1
    value, gradient = 0.0, np.zeros(len(theta))
    for k in range(len(counts)):
        own, constant = theta[k * count :], 0.0
        linear, spread, centre = np.zeros(size), np.zeros((size, size)), np.zeros(size)
        for f in range(count):
            constant += own[f] * forms[f, 0, 0]
            for i in range(size):
                linear[i] += 2 * own[f] * forms[f, 0, i + 1]
                for j in range(size):
                    spread[i, j] -= 2 * own[f] * forms[f, i + 1, j + 1]
        log_z = constant + (size * np.log(2 * np.pi) - _invert(spread)) / 2 + log_volume[0]
        for i in range(size):
            for j in range(size):
                centre[i] += spread[i, j] * linear[j]
            log_z += centre[i] * linear[i] / 2
        if not np.isfinite(log_z):
            return -np.inf, gradient
        value -= counts[k] * log_z
        for f in range(count):
            expected = forms[f, 0, 0]
            for i in range(size):
                expected += 2 * forms[f, 0, i + 1] * centre[i]
                for j in range(size):
                    expected += forms[f, i + 1, j + 1] * (spread[i, j] + centre[i] * centre[j])
            value += counts[k] * own[f] * means[k, f]
            gradient[k * count + f] = counts[k] * (means[k, f] - expected)
    return value, gradient


@dataclass(frozen=True)
class Gaussian(Density):
    """Quadratic features of y ∈ ℝᵐ: fⱼ = (1, y)ᵀ formsⱼ (1, y)."""

    forms: Array  # (d, m + 1, m + 1), symmetric
    log_volume: Array  # (1,): log dx/dy

    def _support(self) -> tuple[Kernel, tuple[Array, ...]]:
        return gaussian_kernel, (self.forms, self.log_volume)

    def location_and_scale(self, theta: Array) -> tuple[Array, Array]:
        form = np.tensordot(theta, self.forms, 1)
        covariance = np.linalg.inv(-2 * form[1:, 1:])
        return covariance @ (2 * form[0, 1:]), np.linalg.cholesky(covariance)

    def _standardized(self, theta: Array) -> Array:
        """The forms in terms of a standard normal vector."""
        centre, scale = self.location_and_scale(theta)
        change = block_diag(1, scale)
        change[1:, 0] = centre
        return change.T @ self.forms @ change

    def covariance_root(self, theta: Array) -> Array:
        forms = self._standardized(theta)
        return np.hstack([2 * forms[:, 0, 1:], 2**0.5 * forms[:, 1:, 1:].reshape(len(forms), -1)]).T

    def draw_mean(self, theta: Array, n: int, rng: np.random.Generator) -> Array:
        normal = np.column_stack([np.ones(n), rng.normal(size=(n, self.forms.shape[1] - 1))])
        return np.tensordot(self._standardized(theta), normal.T @ normal / n)

    def signs(self) -> Array:
        is_scalar = self.forms.shape[1] == 2
        return _signs(self.forms[:, 1, 1:] if is_scalar else 0 * self.forms[:, 1], len(self.counts))


@compiled
def exponential_kernel(
    theta: Array, counts: Array, means: Array, levels: Array, slopes: Array, log_volume: Array
) -> tuple[float, Array]:
    thetas = theta.reshape(means.shape)
    value, gradient = 0.0, np.zeros(means.shape)
    for k in range(len(counts)):
        rates = -(thetas[k] @ slopes)
        if not (rates > 0).all():
            return -np.inf, gradient.ravel()
        value += counts[k] * (thetas[k] @ (means[k] - levels) + np.log(rates).sum() - log_volume[0])
        gradient[k] = counts[k] * (means[k] - levels - slopes @ (1 / rates))
    return value, gradient.ravel()


@dataclass(frozen=True)
class Exponential(Density):
    """Linear features of y ∈ [0, ∞)ᵐ: f = levels + slopes @ y."""

    levels: Array  # (d,)
    slopes: Array  # (d, m)
    log_volume: Array  # (1,): log dx/dy

    def _support(self) -> tuple[Kernel, tuple[Array, ...]]:
        return exponential_kernel, (self.levels, self.slopes, self.log_volume)

    def scales(self, theta: Array) -> Array:
        return -1 / (theta @ self.slopes)

    def covariance_root(self, theta: Array) -> Array:
        return (self.slopes * self.scales(theta)).T

    def draw_mean(self, theta: Array, n: int, rng: np.random.Generator) -> Array:
        return self.levels + self.slopes @ rng.gamma(n, self.scales(theta) / n)

    def signs(self) -> Array:
        return _signs(self.slopes, len(self.counts))


def _signs(loadings: Array, samples: int) -> Array:
    """Each entry of θ @ loadings must be negative. Where one θⱼ alone decides, that is its sign."""
    involved = np.abs(loadings) > 1e-9 * np.abs(loadings).max(axis=0)
    alone = involved & (involved.sum(axis=0) == 1)
    return np.tile(-np.sign((loadings * alone).sum(axis=1)), samples)
