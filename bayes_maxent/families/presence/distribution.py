"""The distribution of a species over the training sites, and the output scales that follow."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_expit, logsumexp, softmax

from bayes_maxent.arrays import Array, slices, threaded
from bayes_maxent.likelihoods.elementwise import exponential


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

    def shifts(self, lams: Array, output: str) -> Array:
        """What the log of each output scale takes from λ · f."""
        log_z, entropy = self.normalizers(lams)
        return log_z if output == "raw" else log_z - entropy

    def lowest(self, lams: Array, share: float) -> Array:
        """For each of `lams`: the λ · f below which that share of presences lie."""

        def of(lam: Array) -> float:
            eta = self.features @ lam
            order = np.argsort(eta)
            below = softmax(self._log_weights(eta))[order].cumsum()
            return float(eta[order[(below[:-1] < share).sum()]])

        return np.array(list(map(of, lams)))
