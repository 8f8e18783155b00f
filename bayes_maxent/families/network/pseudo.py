"""What a pseudo-likelihood needs before it is sampled: its blanks filled in, and its power."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayes_maxent.arrays import Array, slices
from bayes_maxent.inference.modes import posterior_mode
from bayes_maxent.inference.newton import Optimum, line_search
from bayes_maxent.inference.problem import LogPosterior
from bayes_maxent.likelihoods.base import Likelihood, Tempered
from bayes_maxent.likelihoods.networks import BLANK, Network
from bayes_maxent.likelihoods.pairwise import PseudoPairwise, pseudo_scores
from bayes_maxent.priors.prior import Prior

USUAL_POWER = 0.5  # since each coupling is used twice
IMPUTATIONS = 100
_BURN_IN, _SWEEPS, _NEAR = (4, 8, 12), 3, 0.05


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
    ) -> Pseudo:
        is_blank, start = states == BLANK, np.zeros(network.pairs.shape[1])
        slopes = np.zeros((IMPUTATIONS, len(start)))
        if not (is_blank.any() or network.is_ordinal):
            return cls(states, USUAL_POWER, start, slopes)
        states = states.copy()
        for column, own in zip(states.T, is_blank.T, strict=True):
            column[own] = rng.choice(column[~own], own.sum())

        def likelihood_of(states: Array) -> Likelihood:
            return Tempered(PseudoPairwise.of(network, states, counts), USUAL_POWER)

        def settled(states: Array, start: Array) -> tuple[Prior, Optimum]:
            prior = prior_for(likelihood := likelihood_of(states))
            return prior, posterior_mode(likelihood, prior, start)

        prior, pilot = settled(states, start)
        if is_blank.any():
            # The fewer rows have answered a pair, the more slowly its coupling moves.
            steps = int(np.ceil(0.4 / least_answered(is_blank, counts)[0]))
            chain = _Augmentation(network, is_blank, likelihood_of, rng)
            for rounds in _BURN_IN:
                states = chain.run(states, prior, pilot, steps * rounds)[0]
                pilot = posterior_mode(likelihood_of(states), prior, pilot.point)
            prior, pilot = settled(states, pilot.point)
            modes = chain.run(states, prior, pilot, steps * IMPUTATIONS)[1][steps - 1 :: steps]
            slopes = (modes - pilot.point) @ pilot.root.T @ pilot.root / USUAL_POWER
        power = _power(network, states, counts, pilot) if network.is_ordinal else USUAL_POWER
        return cls(states, power, pilot.point, power * slopes)


def least_answered(is_blank: Array, counts: Array) -> tuple[float, int, int]:
    """The least share of the rows that has both of a pair's answers; and that pair."""
    shares = (~is_blank.T * counts) @ ~is_blank / counts.sum()
    first, second = np.triu_indices(len(shares), 1)
    least = np.argmin(shares[first, second])
    return shares[first[least], second[least]], first[least], second[least]


class _Augmentation(NamedTuple):
    """Draw the blanks given θ, and θ given them by the normal approximation."""

    network: Network
    is_blank: Array
    likelihood_of: Callable[[Array], Likelihood]
    rng: np.random.Generator

    def run(self, states: Array, prior: Prior, pilot: Optimum, rounds: int) -> tuple[Array, Array]:
        """The last states, and each round's mode. The curvature stays the pilot's."""
        rows, factor = self.is_blank.any(axis=1), pilot.covariance_factor()
        states, modes = states.copy(), [pilot.point]
        for _ in range(rounds):
            theta = modes[-1] + factor @ self.rng.normal(size=len(factor))
            states[rows] = self.network.redrawn(
                theta, states[rows], self.is_blank[rows], _SWEEPS, self.rng
            )
            modes.append(
                _climbed(LogPosterior(self.likelihood_of(states), prior), modes[-1], factor)
            )
        return states, np.array(modes[1:])


def _climbed(target: LogPosterior, point: Array, factor: Array) -> Array:
    """To near the mode. A single step could overshoot it, and the chain would then oscillate."""
    value, gradient = target.value_and_gradient(point)
    for _ in range(30):
        gain = float((z := gradient @ factor) @ z)
        moved = gain > _NEAR and line_search(
            target.value_and_gradient, point, value, factor @ z, gain
        )
        if not moved:
            break
        point, value, gradient = moved
    return point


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
