"""Pairwise networks in the plain PyMC model."""

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from scipy.linalg import block_diag

from bayes_maxent.arrays import Array
from bayes_maxent.backends.observations import IMPOSSIBLE, observed_rows
from bayes_maxent.likelihoods.blanks import completions
from bayes_maxent.likelihoods.networks import Network


def _couplings(network: Network, lam: Any) -> Any:
    """The symmetric matrix of fields and couplings."""
    upper = pt.zeros((len(network.owners),) * 2)[tuple(network.pairs)].set(lam)
    return upper + upper.T


def _encoded(network: Network, states: Any) -> Any:
    levels = block_diag(1, *network.codes)  # a row for the constant, then one for each level
    firsts = 1 + np.cumsum([0, *network.levels[:-1]])
    indicators = pt.eq(
        (states + firsts)[:, np.repeat(range(len(firsts)), network.levels)],
        np.arange(1, len(levels)),
    )
    return levels[0] + pt.cast(indicators, "float64") @ levels[1:]


def _energies(network: Network, w: Any, states: Any) -> Any:
    codes = _encoded(network, states)
    return ((codes @ w) * codes).sum(axis=1) / 2


def _log_z(network: Network, w: Any) -> Any:
    """Z is a product of three matrices, one for each pair of three groups of variables."""
    a, b, c = network.tables
    energies = [
        one @ w @ other.T + ((one @ w) * one).sum(axis=1)[:, None] / 2
        for one, other in ((a, b), (b, c), (c, a))
    ]
    ab, bc, ca = (pt.exp(own - own.max()) for own in energies)
    return pt.log(((ab @ bc) * ca.T).sum()) + sum(own.max() for own in energies)


def exact_network(values: pd.DataFrame, network: Network, lam: Any) -> None:
    name, observed, dims = observed_rows(values, "int64")

    def logp(states: Any, lam: Any, _: Any) -> Any:
        w = _couplings(network, lam.ravel())
        return _energies(network, w, states) - _log_z(network, w)

    def random(lam: Array, like: Array, rng: Any, size: Any) -> Array:
        return network.draw(lam.ravel(), len(like), rng)

    options = {"signature": "(d),(v)->(v)", "dtype": "int64", "observed": observed, "dims": dims}
    pm.CustomDist(name, lam, observed, logp=logp, random=random, **options)


def summed_logs(states: Array, network: Network, lam: Any) -> Any:
    """Each row's log probability, summed over its blanks."""
    (listed, starts), w = completions(network, states), _couplings(network, lam)
    rows = np.arange(len(states)).repeat(np.diff(starts))
    shares = pt.exp(_energies(network, w, listed) - _log_z(network, w))
    return pt.log(pt.zeros(len(states))[rows].inc(shares))


def pseudo_logs(states: Any, network: Network, lam: Any) -> Any:
    """For each row, the sum of each variable's log probability given the others."""
    levels, sizes = block_diag(1, *network.codes)[1:], np.array(network.levels)
    eta = _encoded(network, states) @ _couplings(network, lam) @ levels.T  # one column a level
    is_level = np.arange(sizes.max()) < sizes[:, None]
    places = np.where(is_level, is_level.cumsum().reshape(is_level.shape) - 1, 0)
    logs = pt.special.log_softmax(pt.where(is_level, eta[:, places], IMPOSSIBLE), axis=2)
    return (logs * pt.eq(states[:, :, None], np.arange(sizes.max()))).sum(axis=(1, 2))


def potential(name: str, counts: Array, logs: Any) -> None:
    """For what is no distribution of whole rows."""
    pm.Potential(name, pm.Data("trials", counts, dims="row") @ pt.concatenate(logs))
