"""A prior as plain numbers: coordinates u that each have a family, and the maps to θ and λ."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from bayes_maxent.arrays import Array
from bayes_maxent.priors.coordinates import Matrix
from bayes_maxent.priors.families import Distribution, Fixed, Hierarchical, Normal


@dataclass(frozen=True)
class Prior:
    """θ = basis @ u, and λ = to_user @ u."""

    parts: tuple[Distribution, ...]  # between them they cover u
    basis: Array | None
    to_user: Matrix
    terms: Array  # of each coordinate
    description: str
    variables: Array  # of each coordinate in the PyMC model: its term, unless terms are mixed
    tau_names: tuple[str, ...] = ()

    @property
    def size(self) -> int:
        return len(self.terms)

    @cached_property
    def hierarchical(self) -> list[Hierarchical]:
        return [part for part in self.parts if isinstance(part, Hierarchical)]

    def joined(self, values: list[Array]) -> Array:
        """From the values of each part to those of u, over the last axis."""
        return np.concatenate(values, axis=-1)[..., self.order]

    @cached_property
    def order(self) -> Array:
        return np.argsort(np.concatenate([part.places for part in self.parts]))

    @cached_property
    def mean(self) -> Array:
        return self.joined([part.mean for part in self.parts])

    @cached_property
    def scales(self) -> Array:
        return self.joined([part.scale for part in self.parts])

    @property
    def dense_basis(self) -> Array:
        return np.eye(self.size) if self.basis is None else self.basis

    def theta(self, u: Array) -> Array:
        return u if self.basis is None else u @ self.basis.T

    def coordinates_of(self, theta: Array) -> Array:
        return theta if self.basis is None else np.linalg.solve(self.basis, theta)

    def lam(self, u: Array) -> Array:
        return np.asarray(self.to_user @ u.T).T

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        return self.joined([part.draw(size, rng) for part in self.parts])

    def with_scales(self, scales: Array) -> Prior:
        """A hierarchical part becomes a normal with those SDs."""
        parts = (
            (type(part) if isinstance(part, Fixed) else Normal)(
                **vars(part) | {"scale": scales[part.places]}
            )
            for part in self.parts
        )
        return replace(self, parts=tuple(parts), tau_names=())

    def as_normal(self) -> Prior:
        return replace(self, parts=tuple(Normal(**vars(part)) for part in self.parts))

    def extended(self, count: int) -> Prior:
        """With further coordinates, on which it is flat. λ stays that of the first."""
        flat = Normal.alike(self.size + np.arange(count), np.zeros(count), 1e8, 0)
        basis = None if self.basis is None else block_diag(self.basis, np.eye(count))
        terms = np.append(self.terms, [""] * count)
        return replace(self, parts=(*self.parts, flat), basis=basis, terms=terms)

    def rotated(self, rotation: Array) -> Prior:
        """The same prior, if the rotation stays within the blocks of isotropic parts."""
        mean = self.mean @ rotation
        return replace(
            self,
            parts=tuple(replace(part, mean=mean[part.places]) for part in self.parts),
            basis=rotation if self.basis is None else self.basis @ rotation,
            to_user=self.to_user @ rotation,
        )

    def _standardized(self, u: Array) -> list[tuple[Fixed, Array]]:
        fixed = [part for part in self.parts if isinstance(part, Fixed)]
        return [(part, (u[..., part.places] - part.mean) / part.scale) for part in fixed]

    def log_density(self, u: Array) -> Array:
        """Of the parts with a fixed scale; over the last axis."""
        terms = (part.log_density(x) - np.log(part.scale) for part, x in self._standardized(u))
        return sum((own.sum(axis=-1) for own in terms), np.zeros(u.shape[:-1]))

    def precision(self, u: Array) -> Array:
        """Of a normal approximation, if every scale is fixed."""
        return self.joined([part.precision(x) / part.scale**2 for part, x in self._standardized(u)])

    @cached_property
    def kinks(self) -> Array:
        """The weight of |u − mean| in minus the log density, if every scale is fixed."""
        return self.joined([part.kink / part.scale for part, _ in self._standardized(self.mean)])

    def top_level_log_density(self, u: Array, tau: Array) -> Array:
        """What power-scaling scales: a hierarchical prior's top level, or else the prior."""
        if not self.hierarchical:
            return self.log_density(u)
        ends = np.cumsum([len(part.first) for part in self.hierarchical])
        pairs = zip(self.hierarchical, np.split(tau, ends, axis=-1), strict=False)
        return np.concatenate([part.log_tau_density(own) for part, own in pairs], -1).sum(axis=-1)
