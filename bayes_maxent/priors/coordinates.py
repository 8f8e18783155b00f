"""The user's parameters λ, and the well-scaled coordinates θ that a likelihood takes."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayes_maxent.arrays import Array

type Matrix = Any  # dense or sparse


class Parameter(NamedTuple):
    name: str
    term: str
    of_class: str | None = None
    is_wiggle: bool = False  # it only shapes a curve, and means nothing by itself
    is_coupling: bool = False  # one of a network's many that are alike

    @property
    def label(self) -> str:
        return self.name if self.of_class is None else f"{self.of_class}:{self.name}"

    def names(self, *wider: str) -> list[str]:
        """What `priors` may call it, the narrowest first."""
        in_class = self._replace(name=self.term).label
        return [self.label, in_class, self.name, self.term, *wider]


class Typical(NamedTuple):
    """What experience says of each coordinate: a mean, and a scale for the learned SD."""

    means: Array
    scales: Array


@dataclass(frozen=True)
class Coordinates:
    """λ = to_user @ θ. The other arrays have an entry for each coordinate."""

    to_user: Matrix
    is_intercept: Array
    terms: Array  # each one's variable in the PyMC model
    blocks: Array  # those with one number span the same columns: relabelling rotates them together
    # If θ mixes features: the map to λ from one standardized coefficient a feature,
    # and the size of each feature that it divides by.
    standardized: Array | None = None
    units: Array | None = None
    mixing: Array | None = None  # θ = mixing @ u, where a prior on θ itself would favour a class
    penalties: Array | None = None  # the curve whose wiggle each one is, or ""
    has_scale_by_term: bool = False  # whether each term learns its own
    typical: Typical | None = None  # for the default prior
    intercept_mean: float = 0.0  # what makes up for an offset
    intercepts_are_nuisance: bool = False
    # Wording for the printed prior.
    subject: str = "the coefficients of features orthonormalized under the data"
    intercepts: str = "the intercept at the features' mean"

    @property
    def curves(self) -> Array:
        return np.full(len(self.terms), "", object) if self.penalties is None else self.penalties

    @property
    def is_penalized(self) -> Array:
        return self.curves != ""
