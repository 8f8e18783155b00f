"""A prior as plain numbers: independent coordinates u, and the maps from u to θ and to λ."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import gammaln

from bayes_maxent.arrays import Array
from bayes_maxent.spec import PriorFamily, PriorSpec

type Matrix = Any  # dense or sparse

INTERCEPTS = -1
_DEFAULT_SCALES = {
    "normal": 2.5,
    "laplace": 1.0,
    "student-t": 2.5,
    "horseshoe": 0.1,
    "learned": 1.0,
}
_INTERCEPT_SCALE = 10.0


@dataclass(frozen=True)
class Coordinates:
    """The well-scaled parameters θ that a likelihood takes, and how they give the user's λ."""

    to_user: Matrix
    groups: Array  # INTERCEPTS, or the group that shares a learned scale
    # If θ mixes features: the map to λ from one standardized coefficient a feature,
    # and the size of each feature that it divides by.
    standardized: Array | None = None
    units: Array | None = None
    group_names: tuple[str, ...] = ("all",)
    # Coordinates with one number span the same variables: relabelling rotates them together.
    blocks: Array | None = None
    mixing: Array | None = None  # θ = mixing @ u, where a prior on θ itself would favour a class
    # Wording for the printed prior.
    subject: str = "the coefficients of features orthonormalized under the data"
    intercepts: str = "the intercept at the features' mean"
    intercepts_are_nuisance: bool = False


@dataclass(frozen=True)
class Prior:
    """u ~ family(0, scale), θ = basis @ u, λ = to_user @ u."""

    family: PriorFamily
    scales: Array  # fixed; where a scale is learned, the scale of its own prior
    groups: Array
    group_names: tuple[str, ...]
    shape: float  # the Student-t's degrees of freedom, or the horseshoe's slab
    basis: Array | None
    to_user: Matrix
    description: str
    blocks: Array  # coordinates with one number have a joint Student-t
    may_widen: bool = False  # a default gives way where the data clearly contradict it

    @classmethod
    def build(
        cls, spec: PriorSpec, coordinates: Coordinates, default: PriorSpec | None = None
    ) -> Self:
        """The stated prior, or failing that the `default` family and scale, or a wide normal."""
        chosen = spec if spec.is_stated or default is None else default
        family = chosen.family or "normal"
        scale = chosen.scale or _DEFAULT_SCALES[family]
        is_fixed = family not in ("horseshoe", "learned")
        is_literal = not spec.autoscale and is_fixed and not coordinates.intercepts_are_nuisance
        wide = spec.intercept_scale or (scale if is_literal else _INTERCEPT_SCALE)
        to_user, subject, basis = coordinates.to_user, coordinates.subject, None
        if not spec.autoscale:
            subject = "λ in your own units"
        if coordinates.standardized is not None:
            if not spec.autoscale:
                in_units = coordinates.standardized * coordinates.units
                to_user = np.eye(len(in_units)) if is_literal else in_units
            elif spec.family in (
                "laplace",
                "student-t",
                "horseshoe",
            ):  # sparse in λ, not in mixtures
                to_user = coordinates.standardized
                subject = "the coefficients of standardized features"
            if to_user is not coordinates.to_user:
                basis = np.linalg.solve(coordinates.to_user, to_user)
        if basis is None and coordinates.mixing is not None:
            basis, to_user = coordinates.mixing, to_user @ coordinates.mixing
        groups, names = coordinates.groups, coordinates.group_names
        blocks = np.arange(len(groups))
        if family == "student-t" and not spec.is_stated and coordinates.blocks is not None:
            blocks = np.unique(coordinates.blocks, return_inverse=True)[1]
        if family == "horseshoe":
            groups, names = np.minimum(groups, 0), ("all",)
        shape = spec.slab if family == "horseshoe" else spec.df
        description = f"{_distribution(family, scale, shape, names)} on {subject}"
        if (np.bincount(blocks, groups != INTERCEPTS) > 1).any():
            description += ", joint and √k times wider for the k coefficients of one term"
        if (groups == INTERCEPTS).any() and (spec.intercept_scale or not is_literal):
            place = "the intercepts" if is_literal else coordinates.intercepts
            description += (
                f"; {_distribution(family if is_fixed else 'normal', wide, shape)} on {place}"
            )
        # Any one level of a factor may hold its whole effect, and must not be shrunk to the rest.
        scales = np.where(groups == INTERCEPTS, wide, scale * np.sqrt(np.bincount(blocks))[blocks])
        if (groups == INTERCEPTS).all() and not is_fixed:
            family = "normal"
        may_widen = family == "normal" and not (spec.is_stated or spec.intercept_scale)
        return cls(
            family, scales, groups, names, shape, basis, to_user, description, blocks, may_widen
        )

    @property
    def is_hierarchical(self) -> bool:
        return self.family in ("horseshoe", "learned")

    @property
    def hyper_scale(self) -> float:
        return float(self.scales[self.groups != INTERCEPTS][0])

    def theta(self, u: Array) -> Array:
        return u if self.basis is None else u @ self.basis.T

    def lam(self, u: Array) -> Array:
        return np.asarray(self.to_user @ u.T).T

    def as_normal(self, scales: Array) -> "Prior":
        return replace(self, family="normal", scales=scales)

    def rotated(self, rotation: Array) -> "Prior":
        basis = rotation if self.basis is None else self.basis @ rotation
        return replace(self, basis=basis, to_user=self.to_user @ rotation)

    @property
    def block_sizes(self) -> Array:
        return np.bincount(self.blocks)[self.blocks].astype(float)

    def _pooled(self, values: Array) -> Array:
        """The total of each coordinate's block, over the last axis."""
        totals = np.zeros(values.shape[::-1])
        np.add.at(totals, self.blocks, values.T)
        return totals[self.blocks].T

    def log_density(self, u: Array) -> Array:
        """For a fixed scale; over the last axis."""
        x, df = u / self.scales, self.shape
        if self.family == "laplace":
            terms = -np.abs(x) - np.log(2)
        elif self.family == "student-t":
            terms = student_t_terms(self._pooled(x**2), self.block_sizes, df, np, gammaln)
        else:
            terms = -(x**2 + np.log(2 * np.pi)) / 2
        return (terms - np.log(self.scales)).sum(axis=-1)

    def precision(self, u: Array) -> Array:
        """Of a Gaussian stand-in. For a smooth prior, the gradient of its log is −precision · u."""
        if self.family == "laplace":
            return 1 / (self.scales * (np.abs(u) + 2 * self.scales))
        if self.family == "student-t":
            return (self.shape + self.block_sizes) / (
                self.shape * self.scales**2 + self._pooled(u**2)
            )
        return self.scales**-2

    def log_hyper_density(self, shared: Array) -> Array:
        """Of the learned scales, up to a constant; over the last axis."""
        x = shared / self.hyper_scale
        return (-np.log1p(x**2) if self.family == "horseshoe" else -(x**2) / 2).sum(axis=-1)

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        shape = (size, len(self.scales))
        if self.family == "laplace":
            return rng.laplace(size=shape) * self.scales
        if self.family == "student-t":
            spreads = np.sqrt(self.shape / rng.chisquare(self.shape, shape))
            return rng.standard_normal(shape) * spreads[:, self.blocks] * self.scales
        scales, local = self.scales, None
        if self.is_hierarchical:
            sizes = (size, len(self.group_names))
            shared = rng.standard_normal(sizes)
            if self.family == "horseshoe":
                shared, local = rng.standard_cauchy(sizes), np.abs(rng.standard_cauchy(shape))
            shared = self.hyper_scale * np.abs(shared)
            scales = learned_scales(shared, local, self.scales, self.groups, self.shape, np)
        return rng.standard_normal(shape) * scales


def student_t_terms(squares: Any, sizes: Any, df: Any, xp: Any, log_gamma: Any) -> Any:
    """Each coordinate's share of its block's log density, from the block's sum of squares."""
    constant = log_gamma((df + sizes) / 2) - log_gamma(df / 2) - sizes / 2 * xp.log(df * np.pi)
    return (constant - (df + sizes) / 2 * xp.log1p(squares / df)) / sizes


def learned_scales(shared: Any, local: Any, fixed: Any, groups: Any, slab: Any, xp: Any) -> Any:
    """The standard deviation of each u. `xp` is NumPy or PyTensor; `local` is the horseshoe's."""
    scales = shared[..., xp.maximum(groups, 0)]
    if local is not None:
        scales = ((scales * local) ** -2 + slab**-2) ** -0.5
    return xp.where(groups > INTERCEPTS, scales, fixed)


def _distribution(family: str, scale: float, shape: float, groups: tuple[str, ...] = ()) -> str:
    each = f", one for each of {', '.join(groups)}," if len(groups) > 1 else ""
    return {
        "normal": f"Normal(0, {scale:g})",
        "laplace": f"Laplace(0, {scale:g})",
        "student-t": f"Student-t({shape:g}, 0, {scale:g})",
        "learned": f"Normal(0, τ) with a learned τ ~ HalfNormal({scale:g}){each}",
        "horseshoe": f"Regularized horseshoe (τ ~ HalfCauchy({scale:g}), slab {shape:g})",
    }[family]
