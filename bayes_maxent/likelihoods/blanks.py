"""The exact likelihood of a pairwise model whose rows have blanks, which are summed over."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from bayes_maxent.arrays import Array, threaded
from bayes_maxent.likelihoods.base import Fused, Likelihood
from bayes_maxent.likelihoods.networks import BLANK, Network, exact_moments, unpack
from bayes_maxent.likelihoods.pairwise import ExactPairwise
from bayes_maxent.native.cache import compiled

MOST_LISTED = 128  # completions of a row; more are summed as Z is
_STEP = 1e-7


def sizes_of(network: Network, states: Array) -> Array:
    """In how many ways each row can be completed."""
    return np.where(states == BLANK, network.levels, 1.0).prod(axis=1)


def completions(network: Network, states: Array) -> tuple[Array, Array]:
    """Every one, row after row; and where each row's begin."""
    starts = np.append(0, np.cumsum(sizes_of(network, states))).astype(int)
    for variable, levels in enumerate(network.levels):
        is_blank = states[:, variable] == BLANK
        times = np.where(is_blank, levels, 1)
        states = states.repeat(times, axis=0)
        states[is_blank.repeat(times), variable] = np.tile(range(levels), is_blank.sum())
    return states, starts


def cost_in_states(network: Network, states: Array) -> float:
    """The sums over these rows' blanks take as long as a Z of so many states."""
    sizes = sizes_of(network, np.unique(states[(states == BLANK).any(axis=1)], axis=0))
    squares = len(network.owners) ** 2
    return float(
        np.where(sizes > MOST_LISTED, sizes + 50_000 + 30 * squares, sizes * squares).sum()
    )


@compiled
def _sums(
    w: Array, counts: Array, codes: Array, starts: Array, tables: Array, bounds: Array
) -> tuple[Array, Array]:
    """For each row, the log of its sum of exp(energy); and Σ count · E[ssᵀ | row]."""
    logs, listed = np.empty(len(counts)), len(starts) - 1
    weighted, masses = codes @ w, np.zeros(len(codes))
    for i in range(len(codes)):
        for k in range(len(w)):
            masses[i] += weighted[i, k] * codes[i, k] / 2
    for row in range(listed):
        first, stop, top, total = starts[row], starts[row + 1], -np.inf, 0.0
        for i in range(first, stop):
            top = max(top, masses[i])
        for i in range(first, stop):
            masses[i] = np.exp(masses[i] - top)
            total += masses[i]
        logs[row] = top + np.log(total)
        for i in range(first, stop):
            for k in range(len(w)):
                weighted[i, k] = codes[i, k] * masses[i] * counts[row] / total
    second = weighted.T @ codes
    for row in range(listed, len(counts)):
        a, b, c, end = bounds[3 * (row - listed) : 3 * (row - listed) + 4]
        logs[row], own = exact_moments(w, tables[a:b], tables[b:c], tables[c:end])
        second += counts[row] * own
    return logs, second


@compiled
def blanks_kernel(
    theta: Array,
    pairs: Array,
    counts: Array,
    codes: Array,
    starts: Array,
    tables: Array,
    bounds: Array,
) -> tuple[float, Array]:
    logs, second = _sums(
        unpack(theta, pairs, codes.shape[1]), counts, codes, starts, tables, bounds
    )
    gradient = np.empty(len(theta))
    for j in range(len(theta)):
        gradient[j] = second[pairs[0, j], pairs[1, j]]
    return (counts * logs).sum(), gradient


class Blanks(NamedTuple):
    """Rows with blanks, as the kernel takes them: those with few completions first."""

    counts: Array
    codes: Array  # of those completions
    starts: Array
    tables: Array  # for each other row, the three groups' states that agree with it
    bounds: Array

    @classmethod
    def of(cls, network: Network, states: Array, counts: Array) -> tuple[Self, Array]:
        """With each row's place among them."""
        states, same = np.unique(states, axis=0, return_inverse=True)
        is_long = sizes_of(network, states) > MOST_LISTED
        order = np.argsort(is_long, kind="stable")
        listed, starts = completions(network, states[~is_long])
        tables = [network.tables[0][:0]] + [
            table[((own < 0) | (row == BLANK) | (own == row)).all(axis=1)]
            for row in states[is_long]
            for own, table in network.thirds
        ]
        arrays = (
            network.encode(listed),
            starts,
            np.vstack(tables),
            np.cumsum(list(map(len, tables))),
        )
        return cls(np.bincount(same, counts)[order], *arrays), np.argsort(order)[same]

    def log_sums(self, network: Network, thetas: Array) -> Array:
        """As (rows, draws)."""
        return np.column_stack(list(threaded(lambda t: _sums(network.matrix(t), *self)[0], thetas)))


@dataclass(frozen=True)
class IncompletePairwise(Likelihood):
    rest: ExactPairwise  # the complete rows' energy, and every row's Z
    blanks: Blanks
    is_blank: Array  # of each row
    counts: Array

    @classmethod
    def of(cls, network: Network, states: Array, counts: Array) -> Self:
        is_blank = states == BLANK
        is_whole = ~is_blank.any(axis=1)
        codes = network.encode(states[is_whole])
        second = (codes.T * counts[is_whole]) @ codes / counts.sum()
        rest = ExactPairwise(network, np.array([counts.sum()], float), second[tuple(network.pairs)])
        blanks = Blanks.of(network, states[~is_whole], counts[~is_whole])[0]
        return cls(rest, blanks, is_blank, counts)

    def factors(self) -> list[Fused]:
        arrays = self.rest.network.pairs, *self.blanks
        return [Fused(blanks_kernel, arrays, 0, self.rest.size), *self.rest.factors()]

    @property
    def work(self) -> int:
        return self.rest.work + self.blanks.codes.size * self.blanks.codes.shape[1]

    def information(self, theta: Array) -> Array:
        """That of complete rows, less what the blanks hide, which is found by differences."""
        arrays, points = self.factors()[0].arrays, theta + _STEP * np.eye(len(theta))
        here, *ahead = threaded(
            lambda point: blanks_kernel(point, *arrays)[1], [theta + 0, *points]
        )
        hidden = (np.array(ahead) - here) / _STEP
        return self.rest.information(theta) - (hidden + hidden.T) / 2

    def largest_move(self, theta: Array, step: Array) -> float:
        return self.rest.largest_move(theta, step)

    def simulate(self, theta: Array, rng: np.random.Generator) -> Likelihood:
        is_blank, network = self.is_blank.repeat(self.counts.astype(int), axis=0), self.rest.network
        states = np.where(is_blank, BLANK, network.draw(theta, len(is_blank), rng))
        return self.of(network, states, np.ones(len(states)))
