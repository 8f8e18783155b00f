"""The change of variables under which the posterior is close to a standard normal."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import rq

from bayes_maxent.arrays import Array
from bayes_maxent.inference.modes import empirical_bayes
from bayes_maxent.inference.problem import LogPosterior
from bayes_maxent.inference.sandwich import Approximation
from bayes_maxent.likelihoods.base import Likelihood
from bayes_maxent.priors.families import Hierarchical
from bayes_maxent.priors.prior import Prior


@dataclass(frozen=True)
class Whitening:
    """u = centre + sd · (factor @ z), from the Laplace approximation. Fields are arrays or tensors.

    Under a hierarchical prior, centre and spread follow the current scale as they would in a
    Gaussian model, which removes the funnel for weak and strong coefficients alike.
    A coordinate with a sign is on the log scale.
    """

    centre: Any
    sd: Any
    factor: Any  # an upper triangle, or its diagonal as one column
    signs: Any = None
    typical: Any = None  # the prior SDs that centre and factor belong to
    pull: Any = None  # the prior's share of each coordinate's precision there
    mean: Any = None  # what the prior pulls toward

    def unwhiten(self, z: Array, sds: Array | None = None) -> tuple[Array, Array]:
        """Rows of z as in `place`."""
        is_diagonal = self.factor.shape[1] == 1
        return self.place(z * self.factor.T if is_diagonal else z @ self.factor.T, sds, np)

    def place(self, moves: Any, sds: Any, xp: Any) -> tuple[Any, Any]:
        """From factor · z: u, and each coordinate's log-Jacobian beyond the factor's.

        `xp` is NumPy or PyTensor.
        """
        u, log_jacobian = self.centre + self.sd * moves, xp.zeros_like(moves)
        if self.typical is not None:
            stretch = (1 - self.pull + self.pull * (self.typical / sds) ** 2) ** -0.5
            u = self.mean + ((self.centre - self.mean) * stretch + self.sd * moves) * stretch
            log_jacobian = xp.log(stretch)
        if self.signs is None:
            return u, log_jacobian
        logs = u * abs(self.signs)
        return u - logs + self.signs * xp.exp(logs), log_jacobian + logs


@dataclass(frozen=True)
class Whitened:
    """A posterior, ready to sample. A position is z, then the logs of any hyperparameters."""

    likelihood: Likelihood
    prior: Prior  # perhaps in rotated coordinates, which leave it the same prior on λ
    whitening: Whitening
    sds: Array  # the prior's scales, with the learned ones at their estimates
    # The mode given those scales:
    theta: Array
    normal: Approximation

    @classmethod
    def around_mode(cls, likelihood: Likelihood, prior: Prior, start: Array) -> "Whitened":
        mode, sds = empirical_bayes(likelihood, prior, start)
        centre, factor = mode.point, mode.covariance_factor()
        theta, is_dense = prior.theta(centre), _dense_factor_pays(likelihood)
        prior_root = np.sqrt(prior.with_scales(sds).precision(centre))[:, None] * factor
        normal = Approximation(prior.lam(centre), prior.lam(factor.T).T, prior_root)
        isotropic = [part for part in prior.hierarchical if part.is_isotropic]
        if isotropic and is_dense and not likelihood.signs().any():
            rotation = _principal_axes(factor, isotropic)
            prior, centre = prior.rotated(rotation), centre @ rotation
            factor = rq(rotation.T @ factor, mode="r")
        signs = LogPosterior(likelihood, prior).signs()
        sd = np.linalg.norm(factor, axis=1)
        pull = np.minimum(sd / sds, 1) ** 2 * (signs == 0)
        if signs.any():
            slopes = np.where(signs == 0, 1, centre)
            centre = np.where(signs == 0, centre, np.log(np.abs(slopes)))
            factor, sd = factor / slopes[:, None], sd / np.abs(slopes)
        # Any factor gives the same posterior, and a rounded one is read twice as fast.
        factor = np.array(
            (factor if is_dense else sd[:, None]) / sd[:, None], np.float32, order="C"
        )
        following = (sds, pull, prior.mean) if prior.hierarchical else ()
        whitening = Whitening(centre, sd, factor, signs if signs.any() else None, *following)
        return cls(likelihood, prior, whitening, sds, theta, normal)

    @cached_property
    def _typical_hyper(self) -> list[list[Array]]:
        return [part.typical_hyper(self.sds[part.places]) for part in self.prior.hierarchical]

    @cached_property
    def origin(self) -> Array:
        """The position of the mode."""
        logs = (np.log(values) for own in self._typical_hyper for values in own)
        return np.concatenate([np.zeros(self.prior.size), *logs])

    @property
    def ends(self) -> Array:
        """Where z and each hyperparameter end in a position."""
        return np.cumsum([self.prior.size, *(len(v) for own in self._typical_hyper for v in own)])

    def unpack(self, positions: Array) -> tuple[Array, Array]:
        """Rows of positions as u and τ."""
        z, *logs = np.split(positions, self.ends[:-1], axis=1)
        sds, tau = np.tile(self.sds, (len(z), 1)) if logs else None, [z[:, :0]]
        for part, typical in zip(self.prior.hierarchical, self._typical_hyper, strict=True):
            assert sds is not None
            hyper = [np.exp(logs.pop(0)) for _ in typical]
            sds[:, part.places] = part.sds(hyper)
            tau.append(hyper[0])
        return self.whitening.unwhiten(z, sds)[0], np.hstack(tau)

    def thetas(self, positions: Array) -> Array:
        return self.prior.theta(self.unpack(positions)[0])

    def plausible_position(self, seed: int) -> Array:
        """One SD from the mode along each axis, pulled back if it has hit a wall.

        nutpie takes its first metric from the gradient here, which is then the right one.
        """
        origin, size = self.origin, self.prior.size
        move: Array = np.random.default_rng(seed).choice([-1.0, 1.0], len(origin))
        move[size:] *= 0.2

        def height(position: Array) -> float:
            return self.likelihood.value_and_gradient(self.thetas(position[None])[0])[0]

        floor = height(origin) - 10 - 2 * size
        for _ in range(60):
            if height(origin + move) > floor:
                break
            move /= 2
        return origin + move


def _dense_factor_pays(likelihood: Likelihood) -> bool:
    """A dense factor saves steps, but must not cost much more than the likelihood itself."""
    return likelihood.size <= 600 or likelihood.size**2 <= 2.5 * likelihood.work


def _principal_axes(factor: Array, parts: list[Hierarchical]) -> Array:
    """A rotation within each block of the parts."""
    rotation = np.eye(len(factor))
    for part in parts:
        for block in range(len(part.first)):
            own = part.places[part.block == block]
            rotation[np.ix_(own, own)] = np.linalg.eigh(factor[own] @ factor[own].T)[1]
    return rotation
