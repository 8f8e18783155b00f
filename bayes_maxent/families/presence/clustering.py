"""Records that lie close together repeat each other, so the likelihood is raised to a power.

The power is 1 over the design effect: how much more the score varies between square blocks of land
than it would if the records were independent.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from bayes_maxent.arrays import Array
from bayes_maxent.inference.modes import empirical_bayes
from bayes_maxent.likelihoods.base import Likelihood, Tempered
from bayes_maxent.priors.prior import Prior

# At one θ: each site's features, its presences less those expected, and their variance.
type Residuals = Callable[[Array], tuple[Array, Array, Array]]

_MATTERS = 1.2  # a smaller design effect may be noise, and costs under 4 points of coverage
_MOST_ROUNDS = 4


class Declustered(Tempered):
    """As its inner likelihood in all but its power."""

    def simulate(self, theta: Array, rng: np.random.Generator) -> Likelihood:
        return self.inner.simulate(theta, rng)  # simulated records are independent

    def violations(self, direction: Array) -> Array | None:
        return self.inner.violations(direction)

    def after(self, basis: Array) -> Likelihood | None:
        inner = self.inner.after(basis)
        return inner and replace(self, inner=inner)


def square_blocks(points: Array, is_present: Array, count: int) -> Array:
    """Each site's block, where about `count` of them would tile the presences' own extent."""
    side = np.sqrt(6 * points[is_present].var(axis=0).sum() / count) or 1
    corners = np.floor((points - points[is_present].mean(axis=0)) / side)
    return pd.factorize(corners[:, 0] + 1j * corners[:, 1])[0]


def against_background(features: Array, known: Array, found: Array, counts: Array) -> Residuals:
    def at(theta: Array) -> tuple[Array, Array, Array]:
        chances = expit(features @ theta + known)
        return features, found - counts * chances, counts * chances * (1 - chances)

    return at


def among_sites(features: Array, known: Array, found: Array, counts: Array) -> Residuals:
    def at(theta: Array) -> tuple[Array, Array, Array]:
        shares = softmax(features @ theta + known + np.log(counts))
        expected = found.sum() * shares
        return features - shares @ features, found - expected, expected

    return at


def likelihood_power(
    likelihood: Likelihood, prior: Prior, start: Array, residuals: Residuals, blocks: Array
) -> float:
    """A fit at too high a power follows the clusters and hides them, so this goes in rounds."""
    members, power = list(pd.Series(blocks).groupby(blocks).indices.values()), 1.0
    for _ in range(_MOST_ROUNDS):
        mode = empirical_bayes(Tempered(likelihood, power), prior, start)[0]
        start = prior.theta(mode.point)
        axes = prior.theta(mode.covariance_factor().T).T
        excess = _excess_variance(*residuals(start), axes * np.sqrt(power), members) * power
        if excess < (_MATTERS if power == 1 else 1.05):
            break
        power /= excess
    return float(f"{power:.2g}")


def _excess_variance(
    features: Array, residuals: Array, variances: Array, axes: Array, members: list[Array]
) -> float:
    """Along the posterior's axes, a block with information H has a score of variance H − H²."""
    features, observed, expected = features @ axes, 0.0, 1e-12
    for own in members:
        observed += ((residuals[own] @ features[own]) ** 2).sum()
        root = features[own] * np.sqrt(variances[own, None])
        information = root.T @ root if len(own) > root.shape[1] else root @ root.T
        expected += np.trace(information) - (information**2).sum()
    return observed / expected
