"""The change of variables under which the posterior is close to a standard normal."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import rq

from bayes_maxent.arrays import Array
from bayes_maxent.inference.draws import Draws
from bayes_maxent.inference.modes import empirical_bayes
from bayes_maxent.inference.problem import LogPosterior
from bayes_maxent.inference.sandwich import Approximation
from bayes_maxent.likelihoods.base import Fused, Likelihood
from bayes_maxent.native.nuts import Settings
from bayes_maxent.priors.families import Hierarchical
from bayes_maxent.priors.prior import Prior
from bayes_maxent.spec import SamplerSpec

_COSTLY = 100_000  # multiplications a gradient, past which fewer steps outweigh better tails


class Whitening(NamedTuple):
    """u = centre + sd · (factor @ z), from the Laplace approximation.

    Under a hierarchical prior, centre and spread follow the current scale as they would in a
    Gaussian model, which removes the funnel for weak and strong coefficients alike.
    A coordinate with a sign is on the log scale.
    """

    centre: Array
    sd: Array
    factor: Array  # an upper triangle, or its diagonal as one column
    signs: Array
    typical: Array  # the prior SDs that centre and factor belong to
    pull: Array  # the prior's share of each coordinate's precision there
    mean: Array  # what the prior pulls toward

    def unwhiten(self, z: Array, sds: Array) -> Array:
        """Rows of z, at those rows of prior SDs, as u."""
        moves = self.sd * (z * self.factor.T if self.factor.shape[1] == 1 else z @ self.factor.T)
        if (sds == self.typical).all():
            u = self.centre + moves
        else:
            stretch = (1 - self.pull + self.pull * (self.typical / sds) ** 2) ** -0.5
            u = self.mean + ((self.centre - self.mean) * stretch + moves) * stretch
        is_signed = self.signs != 0
        u[:, is_signed] = self.signs[is_signed] * np.exp(u[:, is_signed])
        return u


@dataclass(frozen=True)
class Reparameterized(ABC):
    """A posterior, ready to sample. A position is z, then the logs of any hyperparameters."""

    likelihood: Any
    prior: Prior  # perhaps in rotated coordinates, which leave it the same prior on λ
    sds: Array  # the prior's scales, with the learned ones at their estimates
    theta: Array  # the mode given those scales

    @property
    @abstractmethod
    def size(self) -> int:
        """Of z."""

    @property
    @abstractmethod
    def arrays(self) -> tuple[Any, ...]:
        """What the compiled density needs of it."""

    @abstractmethod
    def thetas(self, positions: Array) -> Array:
        """What the likelihood takes, for rows of positions."""

    @abstractmethod
    def lams(self, positions: Array) -> Array:
        """Followed by any variance components and effects."""

    @abstractmethod
    def draws(self, chains: list[Array], **more: Any) -> Draws: ...

    def factors(self) -> list[Fused]:
        """Of the likelihood, in the compiled density."""
        return self.likelihood.factors()

    def settings(self, spec: SamplerSpec) -> Settings:
        """For the first run."""
        hierarchical, is_costly = self.prior.hierarchical, self.likelihood.work > _COSTLY
        is_exact = is_costly and all(part.is_isotropic for part in hierarchical)
        usual = 0.65 if is_exact else 0.8
        return Settings(
            spec.draws,
            spec.chains,
            spec.seed,
            tune=300,
            target_accept=max((part.target_accept for part in hierarchical), default=usual),
            exact_normal_trajectory=is_exact,
        )

    @cached_property
    def _typical_hyper(self) -> list[list[Array]]:
        return [part.typical_hyper(self.sds[part.places]) for part in self.prior.hierarchical]

    @cached_property
    def origin(self) -> Array:
        """The position of the mode."""
        logs = (np.log(values) for own in self._typical_hyper for values in own)
        return np.concatenate([np.zeros(self.size), *logs])

    @cached_property
    def ends(self) -> Array:
        """Where z and each hyperparameter end in a position."""
        return np.cumsum([self.size, *(len(v) for own in self._typical_hyper for v in own)])

    def scales(self, positions: Array, fixed: Array) -> tuple[Array, Array]:
        """For rows of positions: `fixed`, with the learned scales filled in; and τ."""
        _, *logs = np.split(positions, self.ends[:-1], axis=1)
        sds, tau = np.tile(fixed, (len(positions), 1)), [positions[:, :0]]
        for part, typical in zip(self.prior.hierarchical, self._typical_hyper, strict=True):
            hyper = [np.exp(logs.pop(0)) for _ in typical]
            sds[:, part.places] = part.sds(hyper)
            tau.append(hyper[0])
        return sds, np.hstack(tau)

    def probes(self, chains: list[Array]) -> Array:
        """The θ of a few draws, from the nearest to the furthest."""
        distances = np.array(
            [np.einsum("ij,ij->i", own[:, : self.size], own[:, : self.size]) for own in chains]
        )
        picks = np.argsort(distances, axis=None)[np.linspace(0, distances.size - 1, 8).astype(int)]
        places = zip(*np.unravel_index(picks, distances.shape), strict=True)
        return self.thetas(np.array([chains[chain][draw] for chain, draw in places]))

    def plausible_position(self, seed: int) -> Array:
        """One SD from the mode along each axis, pulled back if it has hit a wall.

        nutpie takes its first metric from the gradient here, which is then the right one.
        """
        origin, size = self.origin, self.size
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


@dataclass(frozen=True)
class Whitened(Reparameterized):
    likelihood: Likelihood
    whitening: Whitening
    normal: Approximation  # around the mode
    axes: Array  # those of that approximation, along θ

    @classmethod
    def around_mode(cls, likelihood: Likelihood, prior: Prior, start: Array) -> Whitened:
        mode, sds = empirical_bayes(likelihood, prior, start)
        centre, factor = mode.point, mode.covariance_factor()
        theta, is_dense = prior.theta(centre), _dense_factor_pays(likelihood)
        prior_root = np.sqrt(prior.with_scales(sds).precision(centre))[:, None] * factor
        normal = Approximation(prior.lam(centre), prior.lam(factor.T).T, prior_root)
        axes = prior.theta(factor.T).T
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
        whitening = Whitening(centre, sd, factor, 1.0 * signs, 1.0 * sds, pull, 1.0 * prior.mean)
        return cls(likelihood, prior, sds, theta, whitening, normal, axes)

    @property
    def size(self) -> int:
        return self.prior.size

    @cached_property
    def _with_basis(self) -> Likelihood | None:
        return None if self.prior.basis is None else self.likelihood.after(self.prior.basis)

    @property
    def arrays(self) -> tuple[Any, ...]:
        is_needed = self.prior.basis is not None and not self._with_basis
        return self.whitening, self.prior.basis if is_needed else np.empty((0, 0))

    def factors(self) -> list[Fused]:
        return (self._with_basis or self.likelihood).factors()

    def settings(self, spec: SamplerSpec) -> Settings:
        # With a dense factor and a fixed prior, there is little left to tune but the step size.
        is_white = self.whitening.factor.shape[1] == self.size and not self.prior.hierarchical
        usual = super().settings(spec)
        return replace(usual, tune=100) if is_white else usual

    def unpack(self, positions: Array) -> tuple[Array, Array]:
        """Rows of positions as u and τ."""
        sds, tau = self.scales(positions, self.sds)
        return self.whitening.unwhiten(positions[:, : self.size], sds), tau

    def thetas(self, positions: Array) -> Array:
        return self.prior.theta(self.unpack(positions)[0])

    def lams(self, positions: Array) -> Array:
        return self.prior.lam(self.unpack(positions)[0])

    def draws(self, chains: list[Array], **more: Any) -> Draws:
        u, tau = map(np.array, zip(*map(self.unpack, chains), strict=True))
        return Draws.of(self.prior, u, tau, probes=self.probes(chains), **more)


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
