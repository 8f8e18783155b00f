"""What a pseudo-likelihood needs before it is sampled: its blanks filled in, and its power."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayes_maxent.arrays import Array, slices
from bayes_maxent.inference.modes import posterior_mode
from bayes_maxent.inference.newton import Optimum
from bayes_maxent.likelihoods.base import Likelihood, Tempered
from bayes_maxent.likelihoods.networks import BLANK, Network
from bayes_maxent.likelihoods.pairwise import PseudoPairwise, pseudo_scores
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
        cls,
        network: Network,
        states: Array,
        counts: Array,
        prior_for: Callable[[Likelihood], Prior],
        rng: np.random.Generator,
    ) -> "Pseudo":
        is_blank, start = states == BLANK, np.zeros(network.pairs.shape[1])
        slopes = np.zeros((IMPUTATIONS, len(start)))
        if not (is_blank.any() or network.is_ordinal):
            return cls(states, USUAL_POWER, start, slopes)
        states = states.copy()
        for column, own in zip(states.T, is_blank.T, strict=True):
            column[own] = rng.choice(column[~own], own.sum())

        def likelihood_of(states: Array) -> Likelihood:
            return Tempered(PseudoPairwise.of(network, states, counts), USUAL_POWER)

        prior = prior_for(likelihood := likelihood_of(states))
        pilot = posterior_mode(likelihood, prior, start)
        if is_blank.any():
            states = _augmented(network, states, is_blank, counts, pilot, _BURN_IN, rng)[0]
            pilot = posterior_mode(likelihood_of(states), prior, pilot.point)
            slopes = _augmented(network, states, is_blank, counts, pilot, IMPUTATIONS, rng)[1]
        power = _power(network, states, counts, pilot) if network.is_ordinal else USUAL_POWER
        return cls(states, power, pilot.point, power * slopes)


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
    # Fitting has pulled each variable's residuals in, by its share of the free parameters (HC3).
    free = USUAL_POWER * (factor * (information @ factor)).sum()
    leverage = min(2 * free / len(network.codes) / counts.sum(), 0.5)
    return round(float(min((1 - leverage) ** 2 / ratio, USUAL_POWER)), 3)
