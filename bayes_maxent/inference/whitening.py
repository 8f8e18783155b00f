"""The change of variables under which the posterior is close to a standard normal."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import rq

from bayes_maxent.arrays import Array
from bayes_maxent.inference.modes import posterior_mode, stand_in
from bayes_maxent.inference.newton import Optimum
from bayes_maxent.inference.problem import LogPosterior
from bayes_maxent.likelihoods.base import Likelihood
from bayes_maxent.priors.prior import INTERCEPTS, Prior, learned_scales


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
    typical: Any = None  # the scales that centre and factor belong to
    pull: Any = None  # the prior's share of each coordinate's precision there

    def stretch(self, scales: Any) -> Any:
        if self.typical is None:
            return 1.0
        return (1 - self.pull + self.pull * (self.typical / scales) ** 2) ** -0.5

    def unwhiten(self, z: Array, scales: Array | None = None) -> tuple[Array, Array]:
        """Rows of z as in `place`."""
        is_diagonal = self.factor.shape[1] == 1
        return self.place(z * self.factor.T if is_diagonal else z @ self.factor.T, scales, np)

    def place(self, moves: Any, scales: Any, xp: Any) -> tuple[Any, Any]:
        """From factor · z: u, and each coordinate's log-Jacobian beyond the factor's.

        `xp` is NumPy or PyTensor.
        """
        stretch = self.stretch(scales)
        u = (self.centre * stretch + self.sd * moves) * stretch
        log_jacobian = xp.log(stretch) * xp.ones_like(moves)
        if self.signs is None:
            return u, log_jacobian
        logs = u * abs(self.signs)
        return u - logs + self.signs * xp.exp(logs), log_jacobian + logs


@dataclass(frozen=True)
class Target:
    """A posterior, ready to sample. A position is z, then the logs of any learned scales."""

    likelihood: Likelihood
    prior: Prior
    whitening: Whitening
    mode: Optimum  # the MAP; under a hierarchical prior, only the stand-in's optimum

    @classmethod
    def around_mode(cls, likelihood: Likelihood, prior: Prior, start: Array) -> "Target":
        typical = pull = None
        if prior.is_hierarchical:
            mode, typical = stand_in(likelihood, prior, start)
        else:
            mode = posterior_mode(likelihood, prior, start)
        centre, factor = mode.point, mode.covariance_factor()
        is_dense = _dense_factor_pays(likelihood)
        if prior.family == "learned" and is_dense and not likelihood.signs().any():
            rotation = _principal_axes(factor, prior.groups)
            prior = prior.rotated(rotation)
            centre = rotation.T @ centre
            factor = rq(rotation.T @ factor, mode="r")
        signs = LogPosterior(likelihood, prior).signs()
        sd = np.linalg.norm(factor, axis=1)
        if typical is not None:
            pull = np.minimum(sd / typical, 1) ** 2 * (signs == 0)
        if signs.any():
            slopes = np.where(signs == 0, 1, centre)
            centre = np.where(signs == 0, centre, np.log(np.abs(slopes)))
            factor, sd = factor / slopes[:, None], sd / np.abs(slopes)
        # Any factor gives the same posterior, and a rounded one is read twice as fast.
        factor = np.array(
            (factor if is_dense else sd[:, None]) / sd[:, None], np.float32, order="C"
        )
        whitening = Whitening(centre, sd, factor, signs if signs.any() else None, typical, pull)
        return cls(likelihood, prior, whitening, mode)

    def inputs(self) -> dict[str, Array]:
        """Every number that the PyMC model reads."""
        prior, factor = self.prior, self.whitening.factor
        diagonal = factor[:, 0] if factor.shape[1] == 1 else np.diag(factor)
        inputs = vars(self.whitening) | {
            "log_determinant": np.log(np.abs(diagonal) * self.whitening.sd).sum(),
            "ends": np.cumsum(list(map(len, self.origin()))),
            "scales": prior.scales,
            "basis": prior.basis,
            "shape": float(prior.shape),
        }
        if prior.family == "student-t":
            inputs |= {"blocks": prior.blocks, "block_sizes": prior.block_sizes}
        if prior.is_hierarchical:
            inputs["groups"] = prior.groups
            inputs["hyper_scales"] = np.full(len(prior.group_names), prior.hyper_scale)
        for i, term in enumerate(self.likelihood.terms()):
            inputs |= {f"data_{i}_{j}": array for j, array in enumerate(term.arrays)}
            inputs |= {f"span_{i}": [term.start, term.stop], f"power_{i}": float(term.power)}
        return {
            name: np.require(value, requirements=["C", "W"])
            for name, value in inputs.items()
            if value is not None
        }

    def origin(self) -> list[Array]:
        """The position of the mode, variable by variable."""
        z = np.zeros(len(self.prior.scales))
        typical = self.whitening.typical
        groups = self.prior.groups
        if typical is None:
            return [z]
        shared = np.array([np.median(typical[groups == g]) for g in range(groups.max() + 1)])
        if self.prior.family == "learned":
            return [z, np.log(shared)]
        return [
            z,
            np.log(shared / 2),
            np.log(np.where(groups == INTERCEPTS, 1, 2 * typical / shared)),
        ]

    def unpack(self, positions: Array) -> tuple[Array, Array | None]:
        """Rows of positions as u, and the shared learned scales."""
        prior, size = self.prior, len(self.prior.scales)
        if not prior.is_hierarchical:
            return self.whitening.unwhiten(positions)[0], None
        shared, local = np.split(np.exp(positions[:, size:]), [len(prior.group_names)], axis=1)
        scales = learned_scales(
            shared, local if local.size else None, prior.scales, prior.groups, prior.shape, np
        )
        return self.whitening.unwhiten(positions[:, :size], scales)[0], shared

    def thetas(self, positions: Array) -> Array:
        return self.prior.theta(self.unpack(positions)[0])

    def plausible_position(self, seed: int) -> Array:
        """One SD from the mode along each axis, pulled back if it has hit a wall.

        nutpie takes its first metric from the gradient here, which is then the right one.
        """
        origin, size = np.concatenate(self.origin()), len(self.prior.scales)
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


def _principal_axes(factor: Array, groups: Array) -> Array:
    """A rotation within each group, which leaves a normal prior as it is."""
    rotation = np.eye(len(groups))
    for group in range(groups.max() + 1):
        own = groups == group
        rotation[np.ix_(own, own)] = np.linalg.eigh(factor[own] @ factor[own].T)[1]
    return rotation
