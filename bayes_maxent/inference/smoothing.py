"""How much ML penalizes each smooth curve: as much as its marginal likelihood asks for."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array
from bayes_maxent.likelihoods.base import Likelihood, Penalized
from bayes_maxent.priors.coordinates import Coordinates

_SETTLED = 0.01  # effective coefficients
_SDS = 1e-3, 1e3


@dataclass(frozen=True)
class Smoothing:
    """The coefficients of a curve's wiggles are normal, with that curve's SD."""

    names: list[str]
    wiggles: Array  # from θ to those coefficients
    curve: Array  # of each
    sds: Array

    @classmethod
    def of(cls, coordinates: Coordinates, extra: int) -> Self:
        own, size = np.flatnonzero(coordinates.is_penalized), len(coordinates.terms)
        wiggles = 1.0 * (own[:, None] == np.arange(size))
        if len(own) and coordinates.mixing is not None:
            wiggles = np.linalg.inv(coordinates.mixing)[own]
        curve, names = pd.factorize(coordinates.curves[own])
        return cls(list(names), np.pad(wiggles, ((0, 0), (0, extra))), curve, np.ones(len(names)))

    @property
    def root(self) -> Array:
        """Of the penalty."""
        return self.wiggles / self.sds[self.curve, None]

    def penalized(self, likelihood: Likelihood) -> Likelihood:
        return Penalized(likelihood, self.root.T @ self.root) if self.names else likelihood

    def _sizes(self, axes: Array) -> Array:
        return np.bincount(self.curve, 1 - ((self.root @ axes) ** 2).sum(axis=1))

    def sizes(self, axes: Array) -> dict[str, float]:
        """How many coefficients each curve's wiggles are worth."""
        return dict(zip(self.names, self._sizes(axes).tolist(), strict=True))

    def log_occam_factor(self, axes: Array) -> float:
        """What the penalized log-likelihood loses when the wiggles are integrated out."""
        return -np.linalg.slogdet((self.root @ axes) @ (self.root @ axes).T)[1] / 2

    def updated(self, axes: Array, mode: Array) -> Self | None:
        """By Fellner and Schall's steps on a normal likelihood. None if the SDs already fit it.

        θ is axes @ z, where z has this `mode` and unit variance under the present penalty.
        """
        if not self.names:
            return None
        penalty = self.root @ axes
        data, found, steps = np.eye(len(mode)) - penalty.T @ penalty, self, []
        for _ in range(500):
            penalty = found.root @ axes
            values, vectors = np.linalg.eigh(data + penalty.T @ penalty)
            spread = vectors / np.sqrt(values.clip(1e-12))
            steps.append(found._sizes(axes @ spread).clip(1e-12))
            if len(steps) > 1 and np.abs(steps[-1] - steps[-2]).max() < _SETTLED / 100:
                break
            squares = np.bincount(self.curve, (self.wiggles @ axes @ spread @ (mode @ spread)) ** 2)
            found = replace(self, sds=np.sqrt(squares / steps[-1]).clip(*_SDS))
        return found if np.abs(steps[-1] - steps[0]).max() > _SETTLED else None
