"""What a model hands to inference."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayes_maxent.arrays import Array, symmetric_product
from bayes_maxent.likelihoods.base import Likelihood
from bayes_maxent.likelihoods.grouped import Grouped
from bayes_maxent.priors.coordinates import Coordinates
from bayes_maxent.priors.covariances import Covariances
from bayes_maxent.priors.prior import Prior
from bayes_maxent.spec import PriorSpec


class GroupEffects(NamedTuple):
    likelihood: Grouped
    covariances: Covariances


@dataclass(frozen=True)
class Problem:
    likelihood: Likelihood
    coordinates: Coordinates
    start: Array  # a θ at which Z is finite
    # For ML and MAP, where the sampled one is an approximation or holds a part of the prior.
    exact: Likelihood | None = None
    is_likelihood: bool = True  # false for a pseudo-likelihood
    diverging: tuple[int, ...] = ()  # parameters already known to have no finite ML estimate
    is_collinear: bool = False  # only the prior tells some parameters apart
    default_prior: PriorSpec | None = None  # if not a wide normal
    trials: float = 0  # of a regression: its observations, times the log-odds that each has
    has_common_scale: bool = False  # its coefficients are alike, as a network's couplings are
    has_entropy: bool = False  # its prior stands for exp(−weight · KL), with weight = 1 / scale²
    has_prior: bool = True
    has_posterior: bool = True
    # If `likelihood` is of imputed data: how its gradient along λ differs in other imputations.
    imputations: Array | None = None
    groups: GroupEffects | None = None  # `likelihood` is then that with every effect at 0


@dataclass(frozen=True)
class LogPosterior:
    """Log-likelihood plus log prior, as a function of the prior's coordinates u."""

    likelihood: Likelihood
    prior: Prior

    @property
    def roughness(self) -> float:
        return self.likelihood.roughness

    def data_value_and_gradient(self, u: Array) -> tuple[float, Array]:
        value, gradient = self.likelihood.value_and_gradient(self.prior.theta(u))
        return value, gradient if self.prior.basis is None else gradient @ self.prior.basis

    def value_and_gradient(self, u: Array) -> tuple[float, Array]:
        """The gradient leaves out the prior's kinks."""
        value, gradient = self.data_value_and_gradient(u)
        pull = self.prior.precision(u) * (u - self.prior.mean) * (self.prior.kinks == 0)
        return value + float(self.prior.log_density(u)), gradient - pull

    def data_information(self, u: Array) -> Array:
        information, basis = self.likelihood.information(self.prior.theta(u)), self.prior.basis
        return information if basis is None else symmetric_product(basis, information @ basis)

    def information(self, u: Array, with_kinks: bool = True) -> Array:
        information = self.data_information(u)
        is_counted = with_kinks | (self.prior.kinks == 0)
        information[np.diag_indices(len(u))] += self.prior.precision(u) * is_counted
        return information

    def signs(self) -> Array:
        """The likelihood's sign constraints, where each still falls on a single coordinate."""
        signs, basis = self.likelihood.signs(), self.prior.basis
        if basis is None or not signs.any():
            return signs
        involved = np.abs(basis) > 1e-9 * np.abs(basis).max(axis=0)
        return np.sign(signs @ (basis * involved * (involved.sum(axis=1, keepdims=True) == 1)))
