"""How much the posterior moves when the prior is raised to a power (Kallioinen et al. 2024)."""

import numpy as np

from bayes_maxent.arrays import Array

SENSITIVE = 0.05
_POWERS = (0.99, 1 / 0.99)


def prior_sensitivity(draws: Array, log_prior: Array) -> Array:
    """For each parameter, from draws of (chains, draws, parameters)."""
    from arviz_stats.base import array_stats

    values = np.moveaxis(draws, -1, 0)
    weights = [np.exp((power - 1) * (log_prior - log_prior.mean())) for power in _POWERS]
    lower, upper = (np.broadcast_to(w / w.sum(), values.shape) for w in weights)
    return array_stats.power_scale_sense(values, lower, upper, *_POWERS)
