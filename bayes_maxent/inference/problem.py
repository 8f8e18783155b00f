"""What a model hands to inference."""

from dataclasses import dataclass

import numpy as np

from bayes_maxent.arrays import Array
from bayes_maxent.likelihoods.base import Likelihood
from bayes_maxent.priors.prior import Coordinates, Prior


@dataclass(frozen=True)
class Problem:
    likelihood: Likelihood
    coordinates: Coordinates
    prior: Prior
    start: Array  # a θ at which Z is finite
    # A slower, exact likelihood for ML and MAP, where the sampled one is an approximation.
    exact: Likelihood | None = None
    # Parameters already known to have no finite ML estimate.
    diverging: tuple[int, ...] = ()
    has_map: bool = True
    has_posterior: bool = True


@dataclass(frozen=True)
class LogPosterior:
    """Log-likelihood plus log prior, as a function of the prior's coordinates u."""

    likelihood: Likelihood
    prior: Prior

    def coordinates_of(self, theta: Array) -> Array:
        return theta if self.prior.basis is None else np.linalg.solve(self.prior.basis, theta)

    def data_value_and_gradient(self, u: Array) -> tuple[float, Array]:
        value, gradient = self.likelihood.value_and_gradient(self.prior.theta(u))
        return value, gradient if self.prior.basis is None else gradient @ self.prior.basis

    def data_information(self, u: Array) -> Array:
        information, basis = self.likelihood.information(self.prior.theta(u)), self.prior.basis
        return information if basis is None else basis.T @ information @ basis

    def value_and_gradient(self, u: Array) -> tuple[float, Array]:
        value, gradient = self.data_value_and_gradient(u)
        return value + float(self.prior.log_density(u)), gradient - self.prior.precision(u) * u

    def information(self, u: Array) -> Array:
        information = self.data_information(u)
        information[np.diag_indices(len(u))] += self.prior.precision(u)
        return information

    def signs(self) -> Array:
        """The likelihood's sign constraints, where each still falls on a single coordinate."""
        signs, basis = self.likelihood.signs(), self.prior.basis
        if basis is None or not signs.any():
            return signs
        involved = np.abs(basis) > 1e-9 * np.abs(basis).max(axis=0)
        return np.sign(signs @ (basis * involved * (involved.sum(axis=1, keepdims=True) == 1)))
