"""What a pseudo-likelihood needs before it is sampled: its blanks filled in, and its power."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayes_maxent.arrays import Array, slices
from bayes_maxent.inference.modes import empirical_bayes
from bayes_maxent.inference.newton import Optimum
from bayes_maxent.likelihoods.base import Tempered
from bayes_maxent.likelihoods.networks import BLANK, Network
from bayes_maxent.likelihoods.pairwise import PseudoPairwise, pseudo_scores
from bayes_maxent.priors.families import Learned, Normal
from bayes_maxent.priors.prior import Prior

USUAL_POWER = 0.5  # since each coupling is used twice
IMPUTATIONS = 100
_BURN_IN, _SWEEPS = 25, 3


class Pseudo(NamedTuple):
    states: Array  # without blanks
    power: float
    start: Array
    imputations: Array  # how the tempered gradient differs in others

    @classmethod
    def of(
        cls, network: Network, states: Array, counts: Array, rng: np.random.Generator
    ) -> "Pseudo":
        is_blank, start = states == BLANK, np.zeros(network.pairs.shape[1])
        slopes = np.zeros((IMPUTATIONS, len(start)))
        if not (is_blank.any() or network.is_ordinal):
            return cls(states, USUAL_POWER, start, slopes)
        states = states.copy()
        for column, own in zip(states.T, is_blank.T, strict=True):
            column[own] = rng.choice(column[~own], own.sum())
        pilot = _pilot(network, states, counts, start)
        if is_blank.any():
            states = _augmented(network, states, is_blank, counts, pilot, _BURN_IN, rng)[0]
            pilot = _pilot(network, states, counts, pilot.point)
            slopes = _augmented(network, states, is_blank, counts, pilot, IMPUTATIONS, rng)[1]
        power = _power(network, states, counts, pilot) if network.is_ordinal else USUAL_POWER
        return cls(states, power, pilot.point, power * slopes)


def _pilot(network: Network, states: Array, counts: Array, start: Array) -> Optimum:
    """The mode under a learned scale of the couplings, whatever prior the model states."""
    is_field = network.pairs[0] == 0
    fields, couplings = np.flatnonzero(is_field), np.flatnonzero(~is_field)
    zeros, names = np.zeros(len(couplings)), np.where(is_field, "h", "J")
    parts = (
        Normal.alike(fields, np.zeros(len(fields)), 10, 0),
        Learned.on(couplings, zeros, zeros + 1, zeros, zeros),
    )
    prior = Prior(parts, None, sparse.eye_array(len(start)), names, "", names)
    likelihood = Tempered(PseudoPairwise.of(network, states, counts), USUAL_POWER)
    return empirical_bayes(likelihood, prior, start)[0]


def _augmented(
    network: Network,
    states: Array,
    is_blank: Array,
    counts: Array,
    pilot: Optimum,
    rounds: int,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Data augmentation: draw the blanks given θ, and θ given them by the normal approximation.

    Returns the last states, and how each round's gradient differs from the first's.
    """
    rows, factor = is_blank.any(axis=1), pilot.covariance_factor()

    def gradient(own: Array) -> Array:
        return PseudoPairwise.of(network, own, counts[rows]).value_and_gradient(pilot.point)[1]

    own = states[rows]
    first, slopes = gradient(own), np.zeros((rounds + 1, len(factor)))
    for k in range(rounds):
        z = USUAL_POWER * slopes[k] @ factor + rng.normal(size=len(factor))
        own = network.redrawn(pilot.point + factor @ z, own, is_blank[rows], _SWEEPS, rng)
        slopes[k + 1] = gradient(own) - first
    states = states.copy()
    states[rows] = own
    return states, slopes[1:]


def _power(network: Network, states: Array, counts: Array, pilot: Optimum) -> float:
    """That at which the couplings have, on average, the variance that the rows' scores show.

    Real items vary more than the model allows, so a half would be too much.
    """
    information = PseudoPairwise.of(network, states, counts).information(pilot.point)
    factor = pilot.covariance_factor()
    axes = factor @ factor[network.pairs[0] > 0].T
    seen = sum(
        counts[part] @ (pseudo_scores(network, states[part], pilot.point) @ axes) ** 2
        for part in slices(len(states), len(axes))
    )
    ratio = np.mean(seen / (axes * (information @ axes)).sum(axis=0))
    # Fitting has pulled each variable's residuals in, by its share of the free parameters.
    free = USUAL_POWER * (factor * (information @ factor)).sum()
    leverage = min(2 * free / len(network.codes) / counts.sum(), 0.5)
    return round(float(min((1 - leverage) / ratio, USUAL_POWER)), 3)
