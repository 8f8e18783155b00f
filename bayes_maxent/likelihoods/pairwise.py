"""The exact likelihood of a pairwise model, and its pseudo-likelihood."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import block_diag
from scipy.special import softmax

from bayes_maxent.arrays import Array, threaded
from bayes_maxent.likelihoods.base import Fused, Likelihood
from bayes_maxent.likelihoods.fast_math import softmax_residuals
from bayes_maxent.likelihoods.networks import Network, exact_moments, unpack
from bayes_maxent.likelihoods.softmax import blocked
from bayes_maxent.native.cache import compiled


def _largest_move(network: Network, step: Array) -> float:
    largest = np.concatenate([[1.0], *(np.abs(code).max(axis=0) for code in network.codes)])
    return float(2 * np.abs(step) @ largest[network.pairs].prod(axis=0))


@compiled
def exact_kernel(
    theta: Array, count: Array, means: Array, pairs: Array, a: Array, b: Array, c: Array
) -> tuple[float, Array]:
    log_z, second = exact_moments(unpack(theta, pairs, a.shape[1]), a, b, c)
    gradient = np.empty(len(theta))
    for j in range(len(theta)):
        gradient[j] = count[0] * (means[j] - second[pairs[0, j], pairs[1, j]])
    return count[0] * (theta @ means - log_z), gradient


@dataclass(frozen=True)
class ExactPairwise(Likelihood):
    network: Network
    count: Array  # (1,)
    means: Array

    @classmethod
    def of(cls, network: Network, states: Array, counts: Array) -> Self:
        codes = network.encode(states)
        second = (codes.T * counts) @ codes / counts.sum()
        return cls(network, np.array([counts.sum()], float), second[tuple(network.pairs)])

    def factors(self) -> list[Fused]:
        arrays = (self.count, self.means, self.network.pairs, *self.network.tables)
        return [Fused(exact_kernel, arrays, 0, len(self.means))]

    @property
    def work(self) -> int:
        return 10 * self.network.states

    def information(self, theta: Array) -> Array:
        """Cov(indicator, f) = P(indicator) (E[f | indicator] − E f): a smaller sum like Z."""
        network, indicators = self.network, self.network.indicators()
        matrix, (log_z, mean) = network.matrix(theta), network.normalizer(theta)
        owners = indicators.owners
        levels = np.arange(len(owners)) - np.searchsorted(owners, owners) + 1

        def covariance(pair: Array) -> Array:
            tables = []
            for states, table in network.thirds:
                fixed = states[:, owners[pair[pair > 0]]]
                tables.append(table[((fixed < 0) | (fixed == levels[pair[pair > 0]])).all(axis=1)])
            log_part, second = exact_moments(matrix, *tables)
            return np.exp(log_part - log_z) * (second[tuple(network.pairs)] - mean)

        compute = threaded if network.states > 2**18 else map
        mixed = network.conversion(indicators).T @ np.array(
            list(compute(covariance, indicators.pairs.T))
        )
        return self.count * (mixed + mixed.T) / 2

    def largest_move(self, theta: Array, step: Array) -> float:
        return _largest_move(self.network, step)

    def simulate(self, theta: Array, rng: np.random.Generator) -> Likelihood:
        n = int(self.count[0])
        return self.of(self.network, self.network.draw(theta, n, rng), np.ones(n))


def pseudo_scores(network: Network, states: Array, theta: Array) -> Array:
    """The gradient of each row's log pseudo-likelihood."""
    codes = network.encode(states)
    fields, residuals = codes @ network.matrix(theta), codes * (network.owners >= 0)
    for variable, code in enumerate(network.codes):
        own = network.owners == variable
        residuals[:, own] -= softmax(fields[:, own] @ code.T, axis=1) @ code
    first, second = network.pairs
    return residuals[:, first] * codes[:, second] + residuals[:, second] * codes[:, first]


@compiled
def pseudo_kernel(
    theta: Array,
    pairs: Array,
    contrasts: Array,
    firsts: Array,
    coupled: Array,
    codes: Array,
    counts: Array,
    totals: Array,
) -> tuple[float, Array]:
    (levels, size), rows = contrasts.shape, codes.shape[2]
    weights = (contrasts @ unpack(theta, pairs, size)[coupled].T).astype(codes.dtype)
    utilities, scratch = np.empty((levels, rows), codes.dtype), np.empty((3, rows), codes.dtype)
    value, slopes = 0.0, np.zeros((levels, len(coupled)))
    for block in range(len(codes)):
        np.dot(weights, codes[block], utilities)
        for variable in range(len(firsts) - 1):
            first, last = firsts[variable], firsts[variable + 1]
            value += softmax_residuals(
                utilities[first:last], counts[block, first:last], totals[block], scratch
            )
        slopes += utilities @ codes[block].T
    of_w = np.zeros((size, size))
    of_w[coupled] = slopes.T @ contrasts
    gradient = np.empty(len(theta))
    for j in range(len(theta)):
        gradient[j] = of_w[pairs[0, j], pairs[1, j]] + of_w[pairs[1, j], pairs[0, j]]
    return value, gradient


@dataclass(frozen=True)
class PseudoPairwise(Likelihood):
    """The product over variables of P(variable | the others), in blocks of rows."""

    network: Network
    contrasts: Array  # each level's code minus the first level's, over the entries of s
    codes: Array  # (blocks, coupled entries of s, rows in a block)
    counts: Array  # (blocks, levels but the first ones, rows in a block)
    totals: Array  # (blocks, rows in a block)

    @classmethod
    def of(cls, network: Network, states: Array, counts: Array) -> Self:
        states, same = np.unique(states, axis=0, return_inverse=True)
        counts = np.bincount(same, counts)[:, None]
        return cls(
            network,
            block_diag(1.0, *(code[1:] - code[0] for code in network.codes))[1:].copy(),
            blocked(network.encode(states)[:, network.is_coupled]),
            blocked(network.indicators().encode(states)[:, 1:] * counts),
            blocked(counts)[:, 0].copy(),
        )

    def factors(self) -> list[Fused]:
        pairs, coupled = self.network.pairs, np.flatnonzero(self.network.is_coupled)
        firsts = np.cumsum([1, *self.network.levels]) - np.arange(1, len(self.network.codes) + 2)
        arrays = (pairs, self.contrasts, firsts, coupled, self.codes, self.counts, self.totals)
        return [Fused(pseudo_kernel, arrays, 0, pairs.shape[1])]

    @property
    def work(self) -> int:
        return self.codes.size * len(self.contrasts) // 2  # matrix products are fast for their size

    def information(self, theta: Array) -> Array:
        network = self.network
        codes = self.codes.transpose(0, 2, 1).reshape(-1, self.codes.shape[1])
        fields = codes @ network.matrix(theta)[network.is_coupled]
        totals = self.totals.reshape(-1, 1)

        def of_variable(variable: int) -> tuple[Array, Array]:
            own, code = network.owners == variable, network.codes[variable]
            shares = softmax(fields[:, own] @ code.T, axis=1)
            spread = (code - (shares @ code)[:, None]) * np.sqrt(totals * shares)[:, :, None]
            covariances = np.einsum("nla,nlb->abn", spread, spread)
            places = network.places[np.ix_(own, network.is_coupled)]
            others = [codes[:, row >= 0] for row in places]
            blocks = [
                [(first.T * entry) @ second for second, entry in zip(others, row, strict=True)]
                for first, row in zip(others, covariances, strict=True)
            ]
            return places[places >= 0], np.block(blocks)

        information = np.zeros((len(theta), len(theta)))
        for touched, block in threaded(of_variable, range(len(network.codes))):
            information[np.ix_(touched, touched)] += block
        return information

    def largest_move(self, theta: Array, step: Array) -> float:
        weights = self.contrasts @ self.network.matrix(step)[:, self.network.is_coupled]
        return float(2 * np.abs(weights @ self.codes).max())

    def simulate(self, theta: Array, rng: np.random.Generator) -> Likelihood:
        n = int(self.totals.sum())
        return self.of(self.network, self.network.draw(theta, n, rng), np.ones(n))

    def single_precision(self) -> Likelihood:
        names = ("codes", "counts", "totals")
        return replace(self, **{name: getattr(self, name).astype(np.float32) for name in names})
