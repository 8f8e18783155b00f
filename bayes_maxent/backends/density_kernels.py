"""The log density of a position, and its gradient: without group effects, and with them.

Each is compiled once, for all likelihoods and priors.
"""

import numpy as np

from bayes_maxent.arrays import Array
from bayes_maxent.backends.prior_kernels import (
    Factors,
    PriorArrays,
    log_likelihood,
    log_prior,
    prior_scales,
    prior_scales_back,
)
from bayes_maxent.inference.mixed.transport import Transport
from bayes_maxent.inference.mixed.transport_kernels import place, place_back
from bayes_maxent.inference.whitening import Whitening
from bayes_maxent.native.cache import inlined


@inlined
def _add_product(matrix: Array, x: Array, out: Array, is_upper: bool, transposed: bool) -> None:
    """A matrix of one column is a diagonal."""
    for i in range(len(x)):
        first = i if is_upper else 0
        row = matrix[i][first:] if matrix.shape[1] > 1 else matrix[i]
        if transposed:
            sums, weight = out[first:], x[i]
            for j in range(len(row)):
                sums[j] += row[j] * weight
        else:
            weights, total = x[first:], 0.0
            for j in range(len(row)):
                total += row[j] * weights[j]
            out[i] += total


@inlined
def whitened_density(
    position: Array, prior: PriorArrays, factors: Factors, own: Whitening, basis: Array
) -> tuple[float, Array]:
    """The way from z to u is that of `Whitening.unwhiten`. An empty basis is the identity."""
    size, value = len(own.centre), 0.0
    work, gradient = np.zeros((9, size)), np.zeros(len(position))
    sds, moves, stretch, u, theta = work[0], work[1], work[2], work[3], work[4]
    of_sds, of_moves, of_u, of_theta = work[5], work[6], work[7], work[8]
    prior_scales(prior, position[size:], sds)
    _add_product(own.factor, position[:size], moves, True, False)
    for j in range(size):
        stretch[j], ratio = 1.0, own.typical[j] / sds[j]
        if prior.hyper[j, 0] >= 0:
            stretch[j] = 1 / np.sqrt(1 - own.pull[j] + own.pull[j] * ratio * ratio)
            value += np.log(stretch[j])
        moved = (own.centre[j] - own.mean[j]) * stretch[j] + own.sd[j] * moves[j]
        u[j] = own.mean[j] + moved * stretch[j]
        if own.signs[j]:
            value += u[j]
            u[j] = own.signs[j] * np.exp(u[j])

    if len(basis):
        _add_product(basis, u, theta, False, False)
    value += log_likelihood(factors, theta if len(basis) else u, of_theta if len(basis) else of_u)
    if len(basis):
        _add_product(basis, of_theta, of_u, False, True)
    value += log_prior(prior, u, position[size:], sds, of_u, of_sds, gradient[size:])

    for j in range(size):
        slope, s = of_u[j] * u[j] + 1 if own.signs[j] else of_u[j], stretch[j]
        of_moves[j], ratio = slope * own.sd[j] * s, own.typical[j] / sds[j]
        of_stretch = slope * (2 * (own.centre[j] - own.mean[j]) * s + own.sd[j] * moves[j]) + 1 / s
        of_sds[j] += of_stretch * s * s * s * own.pull[j] * ratio * ratio
    _add_product(own.factor, of_moves, gradient[:size], True, True)
    prior_scales_back(prior, sds, of_sds, gradient[size:])
    return value, gradient


@inlined
def transported_density(
    position: Array, prior: PriorArrays, factors: Factors, own: Transport
) -> tuple[float, Array]:
    size, stop = len(own.mean), len(own.linear) + len(own.origin)
    work, gradient = np.zeros((3, size)), np.zeros(len(position))
    sds, of_sds, normal_sds = work[0], work[1], work[2]
    prior_scales(prior, position[stop:], sds)
    for j in range(size):
        normal_sds[j] = sds[j] if prior.hyper[j, 0] >= 0 else own.sds[j]
    value, placed, entries, inputs, x = place(position, normal_sds, own)

    of_placed = np.zeros(len(placed))
    value += log_likelihood(factors, placed[size:], of_placed[size:])
    value += log_prior(
        prior, placed[:size], position[stop:], sds, of_placed, of_sds, gradient[stop:]
    )
    for j in range(size):  # `place` has counted a normal prior on u, which the real one replaces
        standard = (placed[j] - own.mean[j]) / normal_sds[j]
        value += standard * standard / 2 + (np.log(sds[j]) if prior.hyper[j, 0] >= 0 else 0.0)
        of_placed[j] += standard / normal_sds[j]
        of_sds[j] += 1 - standard * standard

    place_back(position, own, entries, inputs, x, of_placed, gradient, of_sds)
    prior_scales_back(prior, sds, of_sds, gradient[stop:])
    return value, gradient
