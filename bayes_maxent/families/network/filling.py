"""The probabilities of a row's blank answers, given its others."""

import numpy as np
from scipy.special import softmax

from bayes_maxent.arrays import Array
from bayes_maxent.likelihoods.blanks import completions, sizes_of
from bayes_maxent.likelihoods.networks import BLANK, Network

_MOST_LISTED, _SWEEPS = 1000, 30


def level_probabilities(network: Network, states: Array, centre: Array, lams: Array) -> Array:
    """As (rows, every variable's levels, rows of `lams`).

    A row with very many completions gets a sample of them at `centre`, reweighted to each λ.
    """
    cells, found = Network(tuple(np.eye(levels) for levels in network.levels)), []
    for row, size in zip(states[:, None], sizes_of(network, states), strict=True):
        if size <= _MOST_LISTED:
            listed = completions(network, row)[0]
            energies = network.energies(listed, lams)
        else:
            rng, rows = np.random.default_rng(0), row.repeat(_MOST_LISTED, axis=0)
            start = np.where(rows == BLANK, rng.integers(network.levels, size=rows.shape), rows)
            listed = network.redrawn(centre, start, rows == BLANK, _SWEEPS, rng)
            energies = network.energies(listed, lams - centre)
        found.append(cells.encode(listed)[:, 1:].T @ softmax(energies, axis=0))
    return np.array(found).round(12)
