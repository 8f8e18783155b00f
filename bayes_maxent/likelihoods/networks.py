"""Pairwise models of discrete variables: their parameters, Z, and draws from them."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from bayes_maxent import limits
from bayes_maxent.arrays import Array, slices
from bayes_maxent.errors import InputError
from bayes_maxent.likelihoods.fast_math import exp
from bayes_maxent.native.cache import compiled, inlined

MOST_SWEEPS = 512
BLANK = -1  # in place of a level


class NotMixingError(InputError):
    """Gibbs chains from different starts still disagree."""


@dataclass(frozen=True)
class Network:
    """Variables with a code vector for each level. The energy is ½ sᵀWs, with s = (1, codes).

    W is symmetric, with the fields in its first row and no entries within a variable.
    θ lists the fields, then the couplings.

    In an ordinal network a code begins with the level's score, which alone has couplings. Any
    further entries have the fields.
    """

    codes: tuple[Array, ...]  # for each variable: (levels, code length)
    is_ordinal: bool = False

    @cached_property
    def owners(self) -> Array:
        """The variable of each entry of s; -1 for the constant."""
        return np.repeat(np.arange(-1, len(self.codes)), [1, *(c.shape[1] for c in self.codes)])

    @cached_property
    def is_coupled(self) -> Array:
        """For each entry of s."""
        return (np.diff(self.owners, prepend=-2) > 0) | (not self.is_ordinal)

    @cached_property
    def pairs(self) -> Array:
        """(2, parameters): the place of each parameter in W."""
        is_free = np.outer(self.is_coupled, self.is_coupled)
        is_free[0] = ~self.is_coupled | np.append(self.is_coupled[1:], True)  # or a score alone
        rows, columns = np.nonzero(is_free & (self.owners[:, None] < self.owners))
        order = np.lexsort((self.owners[columns], self.owners[rows]))
        return np.array([rows[order], columns[order]])

    @cached_property
    def places(self) -> Array:
        """Of each entry of W in θ, or -1."""
        return self.matrix(np.arange(1.0, self.pairs.shape[1] + 1)).astype(int) - 1

    @property
    def levels(self) -> list[int]:
        return [len(code) for code in self.codes]

    @property
    def states(self) -> int:
        return math.prod(self.levels)

    def indicators(self) -> Network:
        """The same variables, coded by an indicator of each level but the first."""
        return Network(tuple(np.eye(levels)[:, 1:] for levels in self.levels))

    def encode(self, states: Array) -> Array:
        columns = [code[level] for code, level in zip(self.codes, states.T, strict=True)]
        return np.hstack([np.ones((len(states), 1)), *columns])

    def matrix(self, theta: Array) -> Array:
        return unpack(np.array(theta), self.pairs, len(self.owners))

    def energies(self, states: Array, thetas: Array) -> Array:
        """(states, draws)."""
        codes = self.encode(states)
        return (codes[:, self.pairs[0]] * codes[:, self.pairs[1]]) @ thetas.T

    def conversion(self, target: Network) -> sparse.csr_array:
        """The matrix that turns θ into the parameters of the same distribution in other codes."""
        blocks, shifts, folds = [], [np.ones(1)], []
        for own, other in zip(self.codes, target.codes, strict=True):
            centred, given = other - other.mean(axis=0), own - own.mean(axis=0)
            if target.is_ordinal and other.shape[1] > 1:
                to_fields = np.linalg.pinv(centred[:, 1:])
                score = np.linalg.pinv(centred[:, :1]) @ given[:, :1]
                blocks.append(block_diag(score, to_fields @ given[:, 1:]))
                folds.append(to_fields @ centred)  # what falls on the score joins the fields
            else:
                blocks.append(np.linalg.pinv(centred, rcond=1e-9) @ given)
                folds.append(np.eye(other.shape[1]))
            shifts.append(own.mean(axis=0) - other.mean(axis=0) @ blocks[-1])
        change = block_diag(1, *blocks)  # s = changeᵀ t, so W becomes change W changeᵀ
        change[0] = np.concatenate(shifts)
        change = sparse.csr_array(np.where(np.abs(change) < 1e-14, 0, change))
        both = sparse.kron(change, change, format="csr")
        couplings = tuple(target.pairs[:, target.pairs[0] > 0])
        fields = sparse.csr_array(block_diag(*folds)) @ both[1 : change.shape[0]]
        rows = both[np.ravel_multi_index(couplings, (change.shape[0],) * 2)]
        rows = sparse.vstack([fields, rows], "csr")
        places = [
            np.ravel_multi_index(tuple(p), (change.shape[1],) * 2)
            for p in (self.pairs, self.pairs[::-1])
        ]
        return sparse.csr_array(rows[:, places[0]] + rows[:, places[1]])

    @cached_property
    def thirds(self) -> list[tuple[Array, Array]]:
        """Three groups of variables. For each: its states (-1 elsewhere) and its part of s."""
        groups: list[list[int]] = [[], [], []]
        for variable in np.argsort(self.levels, kind="stable")[::-1]:
            min(groups, key=lambda group: math.prod(self.levels[v] for v in group)).append(variable)
        thirds = []
        for number, group in enumerate(groups):
            listed = list(itertools.product(*(range(self.levels[v]) for v in group)))
            states = np.full((len(listed), len(self.codes)), -1)
            states[:, group] = listed
            own = np.isin(self.owners, group + [-1] * (number == 0))
            thirds.append((states, self.encode(states) * own))
        return thirds

    @property
    def tables(self) -> list[Array]:
        return [table for _, table in self.thirds]

    def normalizer(self, theta: Array) -> tuple[float, Array]:
        """log Z, and the expected features."""
        log_z, second = exact_moments(self.matrix(theta), *self.tables)
        return log_z, second[tuple(self.pairs)]

    def draw(self, theta: Array, n: int, rng: np.random.Generator) -> Array:
        """n independent states: exact where Z is, and otherwise by Gibbs sampling."""
        if self.states > limits.EXACT_ESTIMATE_STATES:
            return self._gibbs(theta, n, rng)
        ab, bc, ca = _pair_energies(self.matrix(theta), *self.tables)
        joint = _pair_masses(ab, bc, ca)[1]
        a, b = np.unravel_index(
            rng.choice(joint.size, n, p=joint.ravel() / joint.sum()), joint.shape
        )
        c = np.empty(n, int)
        for part in slices(n, bc.shape[1]):
            energies = bc[b[part]] + ca.T[a[part]]
            c[part] = (energies + rng.gumbel(size=energies.shape)).argmax(axis=1)
        return np.max(
            [states[i] for (states, _), i in zip(self.thirds, (a, b, c), strict=True)], axis=0
        )

    def _between_levels(self, theta: Array) -> tuple[Array, Array]:
        """W for an indicator of every level; and where each variable's begin."""
        change = block_diag(1, *self.codes)
        return change @ self.matrix(theta) @ change.T, np.cumsum([1, *self.levels])

    def redrawn(
        self, theta: Array, states: Array, is_blank: Array, sweeps: int, rng: np.random.Generator
    ) -> Array:
        """With the marked cells drawn anew, by Gibbs sampling from where they are."""
        states, is_blank = np.array(states, np.int64, order="C"), np.ascontiguousarray(is_blank)
        _sweep(states, is_blank, *self._between_levels(theta), sweeps, rng)
        return states

    def _gibbs(self, theta: Array, n: int, rng: np.random.Generator) -> Array:
        """One chain a row, run until chains from the two extremes and from noise agree."""
        full = Network(tuple(np.eye(levels) for levels in self.levels))
        weights, firsts = self._between_levels(theta)
        chains = max(n, 600)
        states = rng.integers(self.levels, size=(chains, len(self.codes)))
        states[0::3], states[1::3] = 0, np.array(self.levels) - 1
        sweeps, every = 8, np.ones(states.shape, bool)
        while sweeps <= MOST_SWEEPS:
            _sweep(states, every, weights, firsts, sweeps, rng)
            if _starts_agree(full.encode(states[:6000]), weights):
                _sweep(states, every, weights, firsts, sweeps, rng)  # past what can be detected
                return states[rng.permutation(chains)[:n]]
            sweeps *= 2
        raise NotMixingError(
            f"Gibbs chains from different starts still disagree after {sweeps - 8:,} sweeps, "
            "so these parameters cannot be simulated: the distribution has separate modes."
        )


def _starts_agree(indicators: Array, weights: Array) -> bool:
    energy = ((indicators @ weights) * indicators).sum(axis=1)
    statistics = np.column_stack([indicators, energy, indicators @ np.arange(len(weights))])
    means = np.array([statistics[start::3].mean(axis=0) for start in range(3)])
    error = statistics.std(axis=0) * np.sqrt(6 / len(statistics))
    return bool((np.ptp(means, axis=0) <= 4 * error + 1e-9).all())


@compiled
def _sweep(
    states: Array,
    is_free: Array,
    weights: Array,
    firsts: Array,
    sweeps: int,
    rng: np.random.Generator,
) -> None:
    odds, fields = np.empty(len(weights)), np.empty(len(weights))
    for row in range(len(states)):
        state = states[row]
        for k in range(len(fields)):
            fields[k] = weights[0, k]
        for place in range(len(state)):
            added = weights[firsts[place] + state[place]]
            for k in range(len(fields)):
                fields[k] += added[k]
        for _ in range(sweeps):
            for variable in range(len(state)):
                if not is_free[row, variable]:
                    continue
                first, last = firsts[variable], firsts[variable + 1]
                top, total = fields[first], 0.0
                for k in range(first, last):
                    top = max(top, fields[k])
                for k in range(first, last):
                    total += exp(fields[k] - top)
                    odds[k] = total
                chosen, pick = first, rng.random() * total
                while odds[chosen] < pick:
                    chosen += 1
                old = first + state[variable]
                if old != chosen:
                    added, removed = weights[chosen], weights[old]
                    for k in range(len(fields)):
                        fields[k] += added[k] - removed[k]
                    state[variable] = chosen - first


@compiled
def unpack(theta: Array, pairs: Array, size: int) -> Array:
    matrix = np.zeros((size, size))
    for j in range(len(theta)):
        matrix[pairs[0, j], pairs[1, j]] = matrix[pairs[1, j], pairs[0, j]] = theta[j]
    return matrix


@compiled
def _pair_energies(w: Array, a: Array, b: Array, c: Array) -> tuple[Array, Array, Array]:
    """The energy as ab[a, b] + bc[b, c] + ca[c, a]; each holds one group's own terms."""
    aw, bw, cw = a @ w, b @ w, c @ w
    ab, bc, ca = aw @ b.T, bw @ c.T, cw @ a.T
    for between, fields, codes in ((ab, aw, a), (bc, bw, b), (ca, cw, c)):
        for i in range(len(between)):
            row, own = between[i], 0.0
            for k in range(len(w)):
                own += 0.5 * fields[i, k] * codes[i, k]
            for j in range(len(row)):
                row[j] += own
    return ab, bc, ca


@inlined
def _highest(values: Array) -> float:
    top = -np.inf
    for value in values.ravel():
        top = value if value > top else top
    return top


@inlined
def _shifted_exp(energies: Array, top: float) -> Array:
    # The floor keeps products of three out of the slow subnormal range.
    flat, masses = energies.ravel(), np.empty(energies.size)
    for i in range(len(flat)):
        masses[i] = exp(max(flat[i] - top, -230.0))
    return masses.reshape(energies.shape)


@inlined
def _multiply(target: Array, factors: Array) -> Array:
    flat, other = target.ravel(), factors.ravel()
    for i in range(len(flat)):
        flat[i] *= other[i]
    return target


@compiled
def _pair_masses(ab: Array, bc: Array, ca: Array) -> tuple[float, Array, Array, Array]:
    """Each two groups' marginal, not normalized: it sums to Z / exp(the first value)."""
    tops = _highest(ab), _highest(bc), _highest(ca)
    x, y, z = _shifted_exp(ab, tops[0]), _shifted_exp(bc, tops[1]), _shifted_exp(ca, tops[2])
    p_ab, p_bc, p_ca = _multiply(z.T @ y.T, x), _multiply(x.T @ z.T, y), _multiply(y.T @ x.T, z)
    shift = tops[0] + tops[1] + tops[2]
    if p_ab.sum() < 1e-70:  # frustration: no state comes near all three maxima, so visit each
        shift = -np.inf
        for i in range(len(ab)):
            for j in range(len(bc)):
                for k in range(len(ca)):
                    shift = max(shift, ab[i, j] + bc[j, k] + ca[k, i])
        p_ab, p_bc, p_ca = np.zeros(ab.shape), np.zeros(bc.shape), np.zeros(ca.shape)
        for i in range(len(ab)):
            for j in range(len(bc)):
                for k in range(len(ca)):
                    mass = exp(max(ab[i, j] + bc[j, k] + ca[k, i] - shift, -230.0))
                    p_ab[i, j] += mass
                    p_bc[j, k] += mass
                    p_ca[k, i] += mass
    return shift, p_ab, p_bc, p_ca


@compiled
def exact_moments(w: Array, a: Array, b: Array, c: Array) -> tuple[float, Array]:
    """log Z and E ssᵀ, by matrix products over three groups of variables."""
    shift, p_ab, p_bc, p_ca = _pair_masses(*_pair_energies(w, a, b, c))
    second = np.zeros(w.shape)
    total = _add_moments(p_ab, a, b, second)
    _add_moments(p_bc, b, c, second)
    _add_moments(p_ca, c, a, second)
    for i in range(len(w)):
        for j in range(i + 1):
            second[i, j] = second[j, i] = (second[i, j] + second[j, i]) / total
    return shift + np.log(total), second


@inlined
def _add_moments(masses: Array, first: Array, other: Array, second: Array) -> float:
    """Adds the sums across two groups, and half of the first's own. Returns the total mass."""
    weighted, total = masses @ other, 0.0
    for i in range(len(first)):
        mass = 0.0
        for j in range(len(other)):
            mass += masses[i, j]
        for k in range(first.shape[1]):
            weighted[i, k] += mass / 2 * first[i, k]
        total += mass
    sums = first.T @ weighted
    for i in range(len(sums)):
        for j in range(len(sums)):
            second[i, j] += sums[i, j]
    return total
