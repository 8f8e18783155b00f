"""Likelihoods of the population's parameters alone, for Newton's method."""

from dataclasses import dataclass, field

import numpy as np

from bayes_maxent.arrays import Array
from bayes_maxent.inference.mixed.conditional import Conditional, Layout
from bayes_maxent.likelihoods.base import Unsampled
from bayes_maxent.likelihoods.grouped import Grouped
from bayes_maxent.priors.covariances import Covariances

_STEP = 1e-3  # standard errors
_QUADRATURE_ERROR = 0.002
_POINTS = (5, 9, 15, 25, 40, 65, 100, 160)


@dataclass
class Marginal(Unsampled):
    """Of θ and the entries of the factor, with the effects integrated out."""

    grouped: Grouped
    covariances: Covariances
    points: int = 1  # of quadrature; one is Laplace's approximation
    has_prior: bool = True  # on the entries; without it, the information must give ML's errors
    _last: tuple[Array, Array] | None = None
    _layout: Layout = field(init=False)
    _v: Array = field(init=False)

    roughness = 1e-4

    def __post_init__(self) -> None:
        self._layout = Layout.of(self.grouped.index, self.covariances.columns)
        self._v = np.zeros(self.covariances.count)

    def aim_at_ml(self) -> None:
        self.has_prior, self._last = False, None

    def conditional(self, point: Array) -> Conditional:
        theta, entries = np.split(point, [self.grouped.pooled.size])
        factor = self.covariances.factor(entries)
        found = Conditional.at(self.grouped, self._layout, theta, factor, self._v)
        if np.isfinite(found.height):
            self._v = found.v
        return found

    def resolve(self, point: Array) -> bool:
        """With one scalar effect, take enough points of quadrature. Whether that is more."""
        if len(self.covariances.parts) > 1:
            return False
        before, found = self.points, self.conditional(point)
        ladder = [points for points in _POINTS if points >= before]
        self.points, value = ladder[0], found.by_level(ladder[0])
        for points in ladder[1:]:
            if abs(((finer := found.by_level(points)) - value).sum()) < _QUADRATURE_ERROR:
                break
            self.points, value = points, finer
        return self.points > before

    @property
    def method(self) -> str:
        quadrature = f"adaptive quadrature with {self.points} points"
        return quadrature if self.points > 1 else "Laplace's approximation"

    def value_and_gradient(self, point: Array) -> tuple[float, Array]:
        value, gradient = self._of_data(point)
        if self.has_prior:
            size = self.grouped.pooled.size
            height, slope = self.covariances.log_density(point[size:])
            value, gradient[size:] = value + height, gradient[size:] + slope
        return value, gradient

    def _of_data(self, point: Array) -> tuple[float, Array]:
        found = self.conditional(point)
        value, of_theta, of_factor = (
            found.quadrature(self.points) if self.points > 1 else found.laplace()
        )
        return value, np.append(
            of_theta, (self.covariances.mixing.T @ of_factor)[self.covariances.places]
        )

    def information(self, point: Array) -> Array:
        """By differences. Where the function curves upward, Newton takes it to curve downward."""
        information, size = self._data_information(point), self.grouped.pooled.size
        if self.has_prior:
            entries, slope = point[size:], self.covariances.log_density(point[size:])[1]
            ahead = [
                self.covariances.log_density(e)[1] for e in entries + 1e-7 * np.eye(len(slope))
            ]
            information[size:, size:] -= (ahead - slope) / 1e-7
        scales = np.sqrt(np.abs(np.diag(information))) + 1e-6
        values, vectors = np.linalg.eigh(information / np.outer(scales, scales))
        return (vectors * np.abs(values).clip(1e-9) @ vectors.T) * np.outer(scales, scales)

    def _data_information(self, point: Array) -> Array:
        steps = np.full(len(point), 1e-4)
        if self._last:
            where, information = self._last
            curvatures = np.abs(np.diag(information))
            distance = abs((point - where) @ information @ (point - where))
            near = 1.0 if self.has_prior else 0.1  # standard errors
            if distance <= near**2 and np.abs(point - where).max() <= near / 4:
                return information.copy()
            steps = np.minimum(_STEP / np.sqrt(curvatures + 1e-30), 1e-3)
        # On the way to a mode, the effects' own mode is near enough to their integral for θ.
        size, here = self.grouped.pooled.size * self.has_prior, self._of_data(point)[1]
        information = np.zeros((len(point),) * 2)
        if size:
            information[:size, :size] = Profile(self, point[size:]).information(point[:size])
        for j, step in list(enumerate(np.diag(steps)))[size:]:
            information[j] = (here - self._of_data(point + step)[1]) / steps[j]
        information[:size, size:] = information[size:, :size].T
        self._last = point, (information + information.T) / 2
        return self._last[1].copy()


@dataclass(frozen=True)
class Profile(Unsampled):
    """Of θ, with the effects at their mode under a fixed covariance. It is smooth and cheap."""

    marginal: Marginal
    entries: Array

    def _at(self, theta: Array) -> Conditional:
        return self.marginal.conditional(np.append(theta, self.entries))

    def value_and_gradient(self, theta: Array) -> tuple[float, Array]:
        found = self._at(theta)
        return found.height, found.found.of_theta

    def information(self, theta: Array) -> Array:
        found = self._at(theta)
        own, cross = information_with_theta(found, self.marginal.covariances)
        return own - cross.T @ np.column_stack([found.precision.solve(c) for c in cross.T])

    @property
    def work(self) -> int:
        return 20 * self.marginal.grouped.work


def information_with_theta(found: Conditional, covariances: Covariances) -> tuple[Array, Array]:
    """That of θ; and that between v and θ."""
    own, cross = found.cells.cross_information(found.theta, found.local)
    return own, covariances.effects(found.factor.T, cross.T).T
