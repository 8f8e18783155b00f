"""The families of priors. Each is one class; `prior: {family: NAME}` finds it by its name."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]  # not that of `arrays`, whose imports would slow every pipeline step

FAMILIES: dict[str, type[Distribution]] = {}


@dataclass(frozen=True)
class Distribution(ABC):
    """One family's prior on some of the coordinates u."""

    name: ClassVar[str]
    default_scale: ClassVar[float]
    shape_key: ClassVar[str] = "df"  # the key of a prior that gives `shape`
    is_sparse: ClassVar[bool] = False  # it belongs on single features, and not on mixtures of them
    is_log_concave: ClassVar[bool] = True

    # One entry a coordinate:
    places: Any  # in u
    mean: Any
    scale: Any
    shape: Any
    block: Any  # coordinates with one number share something, such as a learned scale
    block_size: Any
    # One entry a block:
    first: Any

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            FAMILIES[cls.name] = cls

    @classmethod
    def on(cls, places: Array, mean: Array, scale: Array, shape: Array, block: Array) -> Self:
        _, first, block, sizes = np.unique(block, True, True, True)
        return cls(places, mean, scale, shape, block, 1.0 * sizes[block], first)

    @classmethod
    def alike(cls, places: Array, mean: Array, scale: float, shape: float) -> Self:
        """Independent coordinates."""
        ones = np.ones(len(places))
        return cls.on(places, mean, scale * ones, shape * ones, places)

    @classmethod
    def around_zero(cls, scale: Array, shape: float = 0) -> Self:
        places = np.arange(len(scale))
        return cls(places, 0 * scale, scale, 0 * scale + shape, places, 0 * scale + 1, places)

    @classmethod
    def merged(cls, parts: list[Any]) -> Self:
        """One part for the coordinates of several."""
        fields = [(p.places, p.mean, p.scale, p.shape, p.places[p.first][p.block]) for p in parts]
        columns = [np.concatenate(column) for column in zip(*fields, strict=True)]
        return cls.on(*(column[np.argsort(columns[0])] for column in columns))

    def take(self, own: Array) -> Self:
        return self.on(
            *(a[own] for a in (self.places, self.mean, self.scale, self.shape, self.block))
        )

    @staticmethod
    @abstractmethod
    def describe(mean: float, scale: float, shape: float) -> str: ...

    @abstractmethod
    def draw(self, size: int, rng: np.random.Generator) -> Array:
        """As (size, coordinates)."""

    @abstractmethod
    def pymc(self, mean: Any, scale: Any) -> Any:
        """The distribution in PyMC, as `.dist` gives it."""


class Fixed(Distribution):
    """A family whose scale is stated. x is (u − mean) / scale."""

    kink: ClassVar[float] = 0.0  # the log density is −kink · |x|, if it has one at 0

    @staticmethod
    @abstractmethod
    def radial(squares: Any, size: Any, shape: Any) -> tuple[Any, Any]:
        """A block's log density from its Σx², up to a constant; and the slope along that sum.

        It is plain arithmetic, so that NumPy can run it and Numba can compile it.
        """

    @abstractmethod
    def _log_constant(self) -> Array | float:
        """Of each coordinate's block."""

    def _radial(self, x: Array) -> tuple[Array, Array]:
        """For each coordinate's block, over the last axis."""
        squares = x**2
        if len(self.first) < len(self.block):
            totals = np.zeros(x.shape[::-1])
            np.add.at(totals, self.block, squares.T)
            squares = totals[self.block].T
        return self.radial(squares, self.block_size, self.shape)

    def log_density(self, x: Array) -> Array:
        """Each coordinate's share."""
        return (self._radial(x)[0] + self._log_constant()) / self.block_size

    def precision(self, x: Array) -> Array:
        """Of a normal approximation. Without a kink, the log density's slope is −precision · x."""
        return -2 * self._radial(x)[1] * np.ones_like(x)


class Hierarchical(Distribution):
    """A normal whose SDs are products of positive hyperparameters, of which `tau` comes first."""

    is_isotropic: ClassVar[bool] = False  # a rotation within a block changes nothing
    target_accept: ClassVar[float]

    @abstractmethod
    def hyperpriors(self) -> dict[str, Any]:
        """Their PyMC distributions, by name."""

    @abstractmethod
    def halves(self) -> list[tuple[Fixed, Array]]:
        """For each hyperparameter: the prior whose positive half it has, and which of its
        entries each coordinate takes."""

    @abstractmethod
    def typical_hyper(self, sds: Array) -> list[Array]:
        """Hyperparameters that give about these SDs."""

    @abstractmethod
    def estimate_sds(self, sds: Array, deviations: Array, variances: Array) -> Array:
        """A step of empirical Bayes, from the posterior that the current `sds` give."""

    @property
    def slab(self) -> Array | None:
        """A soft limit on each SD."""
        return None

    @property
    def largest_sd(self) -> Array:
        return self.scale if self.slab is None else self.slab

    def sds(self, hyper: list[Any]) -> Any:
        """Over the last axis, for arrays or tensors."""
        first, *rest = (own[..., k] for own, (_, k) in zip(hyper, self.halves(), strict=True))
        product = math.prod(rest, start=first)
        return product if self.slab is None else (product**-2 + self.slab**-2) ** -0.5

    def log_tau_density(self, tau: Array) -> Array:
        """Up to a constant."""
        prior = self.halves()[0][0]
        return prior.radial((tau / prior.scale) ** 2, 1, prior.shape)[0]

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        sds = self.sds([np.abs(prior.draw(size, rng)) for prior, _ in self.halves()])
        return self.mean + sds * rng.standard_normal(sds.shape)

    def pymc(self, mean: Any, scale: Any) -> Any:
        import pymc as pm

        return pm.Normal.dist(mean, scale)


class Normal(Fixed):
    name, default_scale = "normal", 2.5

    @staticmethod
    def describe(mean: float, scale: float, shape: float) -> str:
        return f"Normal({mean:g}, {scale:g})"

    @staticmethod
    def radial(squares: Any, size: Any, shape: Any) -> tuple[Any, Any]:
        return -squares / 2, -0.5

    def _log_constant(self) -> Array:
        return -self.block_size * np.log(2 * np.pi) / 2

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        return self.mean + self.scale * rng.standard_normal((size, len(self.places)))

    def pymc(self, mean: Any, scale: Any) -> Any:
        import pymc as pm

        return pm.Normal.dist(mean, scale)


class Laplace(Fixed):
    name, default_scale, is_sparse, kink = "laplace", 1.0, True, 1.0

    @staticmethod
    def describe(mean: float, scale: float, shape: float) -> str:
        return f"Laplace({mean:g}, {scale:g})"

    @staticmethod
    def radial(squares: Any, size: Any, shape: Any) -> tuple[Any, Any]:
        length = np.sqrt(squares)
        return -length, -0.5 / (length + 1e-300)

    def _log_constant(self) -> float:
        return -np.log(2)

    def precision(self, x: Array) -> Array:
        return 1 / (np.abs(x) + 2)

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        return rng.laplace(self.mean, self.scale, (size, len(self.places)))

    def pymc(self, mean: Any, scale: Any) -> Any:
        import pymc as pm

        return pm.Laplace.dist(mean, scale)


class StudentT(Fixed):
    """Multivariate within each block."""

    name, default_scale, is_sparse, is_log_concave = "student-t", 2.5, True, False

    @staticmethod
    def describe(mean: float, scale: float, shape: float) -> str:
        return f"Student-t({shape:g}, {mean:g}, {scale:g})"

    @staticmethod
    def radial(squares: Any, size: Any, shape: Any) -> tuple[Any, Any]:
        power = -(shape + size) / 2
        return power * np.log1p(squares / shape), power / (shape + squares)

    @staticmethod
    def _constant(df: Any, size: Any, log_gamma: Any) -> Any:
        return log_gamma((df + size) / 2) - log_gamma(df / 2) - size / 2 * np.log(df * math.pi)

    def _log_constant(self) -> Array:
        from scipy.special import gammaln

        return self._constant(self.shape, self.block_size, gammaln)

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        shape = (size, len(self.places))
        spreads = np.sqrt(self.shape / rng.chisquare(self.shape, shape).clip(1e-30))[
            :, self.first[self.block]
        ]
        return self.mean + self.scale * spreads * rng.standard_normal(shape)

    def pymc(self, mean: Any, scale: Any) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        if isinstance(self.block_size, np.ndarray) and self.block_size.max() == 1:
            return pm.StudentT.dist(self.shape.reshape(np.shape(mean)), mu=mean, sigma=scale)

        def joint(df: Any, leader: Any, _: Any, mean: Any, scale: Any, size: Any) -> Any:
            return pm.Normal.dist(mean, scale * pt.sqrt(df / pm.ChiSquared.dist(df))[leader])

        def logp(u: Any, df: Any, leader: Any, sizes: Any, mean: Any, scale: Any) -> Any:
            squares = pt.zeros_like(scale)[leader].inc(((u - mean) / scale) ** 2)[leader]
            joint = self.radial(squares, sizes, df)[0] + self._constant(df, sizes, pt.gammaln)
            return joint / sizes - pt.log(scale)

        parameters = self.shape, self.first[self.block], self.block_size, mean, scale
        return pm.CustomDist.dist(*parameters, dist=joint, logp=logp, class_name="JointStudentT")


class Learned(Hierarchical):
    """One SD, τ, for each block."""

    name, default_scale, is_isotropic, target_accept = "learned", 1.0, True, 0.9

    @staticmethod
    def describe(mean: float, scale: float, shape: float) -> str:
        return f"Normal({mean:g}, τ) with a learned τ ~ HalfNormal({scale:g})"

    def hyperpriors(self) -> dict[str, Any]:
        import pymc as pm

        return {"tau": pm.HalfNormal.dist(self.scale[self.first])}

    def halves(self) -> list[tuple[Fixed, Array]]:
        return [(Normal.around_zero(self.scale[self.first]), self.block)]

    def typical_hyper(self, sds: Array) -> list[Array]:
        return [sds[self.first]]

    def estimate_sds(self, sds: Array, deviations: Array, variances: Array) -> Array:
        """MacKay's update, for the mode of log τ."""
        excess = np.bincount(self.block, 1 - variances / sds**2) - 1
        squares = np.bincount(self.block, (deviations / self.scale) ** 2)
        shares = np.sqrt((np.sqrt(excess**2 + 4 * squares) - excess) / 2 + 1e-12)
        return self.scale * shares[self.block]


class Horseshoe(Hierarchical):
    """Regularized (Piironen and Vehtari 2017): no SD exceeds the slab's."""

    name, default_scale, shape_key, is_sparse, target_accept = "horseshoe", 0.1, "slab", True, 0.95

    @staticmethod
    def describe(mean: float, scale: float, shape: float) -> str:
        around = f" around {mean:g}" * (mean != 0)
        return f"Regularized horseshoe{around} (τ ~ HalfCauchy({scale:g}), slab {shape:g})"

    @property
    def slab(self) -> Array:
        return self.shape

    def hyperpriors(self) -> dict[str, Any]:
        import pymc as pm

        tau, local = (pm.HalfCauchy.dist(s) for s in (self.scale[self.first], 0 * self.scale + 1))
        return {"tau": tau, "local": local}

    def halves(self) -> list[tuple[Fixed, Array]]:
        tau, local = (
            StudentT.around_zero(s, 1) for s in (self.scale[self.first], 0 * self.scale + 1)
        )
        return [(tau, self.block), (local, local.places)]

    def typical_hyper(self, sds: Array) -> list[Array]:
        tau = np.array([np.median(sds[self.block == k]) for k in range(len(self.first))]) / 2
        return [tau, sds / tau[self.block]]

    def estimate_sds(self, sds: Array, deviations: Array, variances: Array) -> Array:
        """The SDs that shrink each coordinate as much as the horseshoe does on average.

        Each coordinate's evidence is taken as normal, and τ and τ · local are summed on a grid.
        """
        information = np.maximum(1 / variances - sds**-2, 0)[:, None]
        logs = np.linspace(-12, 6, 73)
        grid = 1 / ((self.scale[:, None] * np.exp(logs)) ** -2 + self.shape[:, None] ** -2)
        spreads = grid / (1 + information * grid)  # the posterior variance at each grid point
        evidence = (np.log(spreads / grid) + (deviations / variances)[:, None] ** 2 * spreads) / 2
        evidence = np.exp(evidence - evidence.max(axis=1, keepdims=True))
        local = 1 / np.cosh(logs[:, None] - logs)  # a half-Cauchy's density on the log scale
        marginal, of_tau = evidence @ local, np.zeros((len(self.first), len(logs)))
        np.add.at(of_tau, self.block, np.log(marginal))
        of_tau = np.exp(of_tau - of_tau.max(axis=1, keepdims=True)) / np.cosh(logs)
        weights = evidence * ((of_tau[self.block] / marginal) @ local)
        updated = (weights * spreads).sum(axis=1) / (weights * spreads / grid).sum(axis=1)
        return (updated * sds**2) ** 0.25  # half a step, since all coordinates move at once
