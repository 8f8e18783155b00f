"""The distribution of a species over the training sites, and the output scales that follow."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import log_expit, logsumexp, softmax

from bayes_maxent.arrays import Array, slices, threaded
from bayes_maxent.likelihoods.elementwise import cloglog, exponential, logistic

_OUTPUTS = {"cloglog": cloglog, "logistic": logistic, "raw": exponential}


@dataclass(frozen=True)
class SiteDistribution:
    features: Array
    log_counts: Array
    log_effort: Array
    is_sampled: bool

    def _log_weights(self, eta: Array) -> Array:
        """Unnormalized log P(site | presence), free of sampling effort.

        With a sampled background these are the bounded weights P(presence | site) of the paper's
        Claim 2: exp(η) itself explodes at presences that lie beyond all of the background.
        """
        bounded = eta + log_expit(-eta - self.log_effort) if self.is_sampled else eta
        return bounded + self.log_counts

    def normalizers(self, lams: Array) -> tuple[Array, Array]:
        """log Z and the entropy of raw = exp(λ · f) / Z, for each row of `lams`."""

        def of(part: slice) -> Array:
            eta = lams[part] @ self.features.T
            weights = self._log_weights(eta)
            log_z = logsumexp(weights, axis=1)
            shares = exponential(weights - log_z[:, None])
            return np.array([log_z, log_z - (shares * eta).sum(axis=1)])

        parts = slices(len(lams), len(self.features), cells=500_000)
        log_z, entropy = np.hstack(list(threaded(of, parts)))
        return log_z, entropy

    def shares(self, lams: Array) -> Array:
        """The chance that a presence is at each site, as (sites, rows of `lams`)."""
        return softmax(self._log_weights(lams @ self.features.T), axis=1).T

    def recorded(self, lam: Array) -> Array:
        """The chance that a record falls on each site, sampling effort included."""
        return softmax(self._log_weights(self.features @ lam) + self.log_effort)

    def suitability(self, lams: Array, output: str) -> Callable[[Array], Array]:
        """A function from new sites' features to (sites, rows of `lams`)."""
        log_z, entropy = self.normalizers(lams)
        shift = log_z if output == "raw" else log_z - entropy
        return lambda features: _OUTPUTS[output](np.minimum(features @ lams.T - shift, 700))
