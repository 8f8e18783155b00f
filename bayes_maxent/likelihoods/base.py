"""What optimizers and samplers see of a likelihood, and ways to combine them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from bayes_maxent.arrays import Array, slices, threaded

type Kernel = Callable[..., tuple[float, Array]]

MOST_VIOLATIONS = 200


class Fused(NamedTuple):
    """`power * kernel(θ[start:stop], *arrays)`: a value and gradient that Newton and NUTS share."""

    kernel: Kernel
    arrays: tuple[Array, ...]
    start: int
    stop: int
    power: float = 1.0


class Likelihood(ABC):
    roughness = 0.0  # a gain below this may be an error of its approximations
    has_walls = False  # whether a small change of θ can move the mass far from the data

    @abstractmethod
    def factors(self) -> list[Fused]: ...

    @abstractmethod
    def information(self, theta: Array) -> Array:
        """Minus the Hessian."""

    @abstractmethod
    def largest_move(self, theta: Array, step: Array) -> float:
        """A bound on how far `step` moves any log-odds between two outcomes."""

    @abstractmethod
    def simulate(self, theta: Array, rng: np.random.Generator) -> Likelihood:
        """The likelihood of new data of the same size, drawn at θ."""

    @property
    def size(self) -> int:
        return self.factors()[-1].stop

    @property
    def work(self) -> int:
        """Roughly, the multiplications in one evaluation."""
        return sum(array.size for factor in self.factors() for array in factor.arrays)

    def value_and_gradient(self, theta: Array) -> tuple[float, Array]:
        total, gradient = 0.0, np.zeros(len(theta))
        for kernel, arrays, start, stop, power in self.factors():
            value, slope = kernel(np.array(theta[start:stop]), *arrays)
            total += power * value
            gradient[start:stop] += power * slope
        return total, gradient

    def values(self, thetas: Array) -> Array:
        def evaluate(part: slice) -> list[float]:
            return [self.value_and_gradient(theta)[0] for theta in thetas[part]]

        return np.concatenate(list(threaded(evaluate, slices(len(thetas), 1, cells=100))))

    def violations(self, direction: Array) -> Array | None:
        """Rows a = f(observed) − f(other outcome) with the lowest a · direction, if listable."""
        return None

    @property
    def z_is_always_finite(self) -> bool:
        return bool(np.isfinite(self.value_and_gradient(np.zeros(self.size))[0]))

    def signs(self) -> Array:
        """For each coordinate, the sign that keeps Z finite, or 0 if either does."""
        return np.zeros(self.size)

    def single_precision(self) -> Likelihood:
        """A faster, less exact twin, if there is one."""
        return self

    def after(self, basis: Array) -> Likelihood | None:
        """As a function of u, where θ = basis @ u, if that is no more work."""
        return None


@dataclass(frozen=True)
class Tempered(Likelihood):
    """A likelihood raised to a power."""

    inner: Likelihood
    power: float

    def factors(self) -> list[Fused]:
        return [factor._replace(power=factor.power * self.power) for factor in self.inner.factors()]

    def information(self, theta: Array) -> Array:
        return self.power * self.inner.information(theta)

    def largest_move(self, theta: Array, step: Array) -> float:
        return self.inner.largest_move(theta, step)

    def simulate(self, theta: Array, rng: np.random.Generator) -> Likelihood:
        return replace(self, inner=self.inner.simulate(theta, rng))

    @property
    def work(self) -> int:
        return self.inner.work

    @property
    def has_walls(self) -> bool:  # type: ignore[override]
        return self.inner.has_walls

    @property
    def z_is_always_finite(self) -> bool:
        return self.inner.z_is_always_finite

    def signs(self) -> Array:
        return self.inner.signs()

    def single_precision(self) -> Likelihood:
        reduced = self.inner.single_precision()
        return self if reduced is self.inner else replace(self, inner=reduced)


@dataclass(frozen=True)
class Joint(Likelihood):
    """Two independent likelihoods; θ holds the first one's parameters, then the second's."""

    first: Likelihood
    second: Likelihood

    def factors(self) -> list[Fused]:
        shift = self.first.size
        later = [
            t._replace(start=t.start + shift, stop=t.stop + shift) for t in self.second.factors()
        ]
        return self.first.factors() + later

    @property
    def has_walls(self) -> bool:  # type: ignore[override]
        return self.first.has_walls or self.second.has_walls

    @property
    def z_is_always_finite(self) -> bool:
        return self.first.z_is_always_finite and self.second.z_is_always_finite

    def _halves(self, theta: Array) -> list[tuple[Likelihood, Array]]:
        return list(zip((self.first, self.second), np.split(theta, [self.first.size]), strict=True))

    def information(self, theta: Array) -> Array:
        return block_diag(*(part.information(own) for part, own in self._halves(theta)))

    def largest_move(self, theta: Array, step: Array) -> float:
        pairs = zip(self._halves(theta), self._halves(step), strict=True)
        return max(part.largest_move(own, move) for (part, own), (_, move) in pairs)

    def simulate(self, theta: Array, rng: np.random.Generator) -> Likelihood:
        return Joint(*(part.simulate(own, rng) for part, own in self._halves(theta)))

    def violations(self, direction: Array) -> Array | None:
        rows = [part.violations(own) for part, own in self._halves(direction)]
        return None if any(part is None for part in rows) else block_diag(*rows)

    def signs(self) -> Array:
        return np.concatenate([self.first.signs(), self.second.signs()])


class Unsampled(Likelihood):
    """For Newton's method alone."""

    def factors(self) -> list[Fused]:
        raise NotImplementedError("It is never sampled.")

    def simulate(self, theta: Array, rng: np.random.Generator) -> Likelihood:
        raise NotImplementedError("It is never simulated.")

    def largest_move(self, theta: Array, step: Array) -> float:
        return 0.0


class Penalized(Unsampled):
    """A likelihood less θᵀ · penalty · θ / 2."""

    def __init__(self, inner: Likelihood, penalty: Array) -> None:
        self.inner, self.penalty, self.roughness = inner, penalty, inner.roughness

    def value_and_gradient(self, theta: Array) -> tuple[float, Array]:
        (value, gradient), pull = self.inner.value_and_gradient(theta), self.penalty @ theta
        return value - theta @ pull / 2, gradient - pull

    def information(self, theta: Array) -> Array:
        return self.inner.information(theta) + self.penalty

    def largest_move(self, theta: Array, step: Array) -> float:
        return self.inner.largest_move(theta, step)


class Restricted(Unsampled):
    """A likelihood of θ = axes @ its own parameters."""

    def __init__(self, inner: Likelihood, axes: Array) -> None:
        self.inner, self.axes, self.roughness = inner, axes, inner.roughness

    def value_and_gradient(self, theta: Array) -> tuple[float, Array]:
        value, gradient = self.inner.value_and_gradient(self.axes @ theta)
        return value, gradient @ self.axes

    def information(self, theta: Array) -> Array:
        return self.axes.T @ self.inner.information(self.axes @ theta) @ self.axes

    def largest_move(self, theta: Array, step: Array) -> float:
        return self.inner.largest_move(self.axes @ theta, self.axes @ step)

    def violations(self, direction: Array) -> Array | None:
        rows = self.inner.violations(self.axes @ direction)
        return None if rows is None else rows @ self.axes
