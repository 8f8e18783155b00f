"""Draws from the Laplace approximation, corrected by Pareto-smoothed importance weights."""

from dataclasses import dataclass

import numpy as np

from bayes_maxent.arrays import Array
from bayes_maxent.inference.whitening import Whitened

MAX_PARETO_K = 0.5
MIN_EFFECTIVE_SHARE = 0.3


@dataclass(frozen=True)
class Resample:
    positions: Array  # copies stand side by side, so that any estimate of ESS notices them
    pareto_k: float
    effective_size: float  # after weighting and resampling

    @property
    def is_reliable(self) -> bool:
        share = self.effective_size / len(self.positions)
        return self.pareto_k < MAX_PARETO_K and share > MIN_EFFECTIVE_SHARE


def resample(target: Whitened, size: int, seed: int) -> Resample:
    from arviz_stats.base import array_stats

    rng = np.random.default_rng(seed)
    z = rng.normal(size=(size, target.prior.size))
    u = target.whitening.unwhiten(z, target.sds)
    log_jacobian = np.log(np.abs(u[:, target.whitening.signs != 0])).sum(axis=1)
    log_ratios = target.likelihood.values(target.prior.theta(u)) + target.prior.log_density(u)
    log_ratios += log_jacobian + (z**2).sum(axis=1) / 2
    # ArviZ takes a log-likelihood to leave out, hence the sign.
    log_weights, k = array_stats.psislw(-np.maximum(log_ratios - log_ratios.max(), -700))
    cumulative = np.cumsum(np.exp(log_weights - log_weights.max()))
    picks = np.searchsorted(cumulative, (np.arange(size) + rng.random()) / size * cumulative[-1])
    return Resample(z[picks], float(k), size**2 / float((np.bincount(picks) ** 2).sum()))
