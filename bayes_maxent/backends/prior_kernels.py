"""What every fused density has: the prior, and the likelihood's factors. Slopes are by hand.

They add to arrays whose names begin with `of_`, which hold the log density's slopes.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bayes_maxent.arrays import Array
from bayes_maxent.native.c_function import call_at
from bayes_maxent.native.cache import inlined
from bayes_maxent.priors.families import FAMILIES, Fixed

KINDS = [family for family in FAMILIES.values() if issubclass(family, Fixed)]


class PriorArrays(NamedTuple):
    # For each coordinate of u, and then each hyperparameter:
    mean: Array
    scale: Array
    block: Array
    # For each block:
    kind: Array  # its place in KINDS
    size: Array
    shape: Array
    # For each coordinate of u:
    hyper: Array  # the hyperparameters whose product is its SD; −1 for none
    slab: Array  # 1 / the soft limit on that SD²


class Factors(NamedTuple):
    addresses: Array  # of each one's function and data
    spans: Array  # in θ
    powers: Array


def _one_of(first: Callable[..., Any], *others: Callable[..., Any]) -> Callable[..., Any]:
    own = inlined(first)
    if not others:
        return inlined(lambda kind, squares, size, shape: own(squares, size, shape))
    rest = _one_of(*others)

    def chosen(kind: int, squares: float, size: float, shape: float) -> Any:
        return own(squares, size, shape) if kind == 0 else rest(kind - 1, squares, size, shape)

    return inlined(chosen)


_radial = _one_of(*(family.radial for family in KINDS))


@inlined
def prior_scales(prior: PriorArrays, logs: Array, sds: Array) -> None:
    """From the logs of the hyperparameters."""
    for j in range(len(sds)):
        sds[j], total = prior.scale[j], 0.0
        if prior.hyper[j, 0] >= 0:
            for k in range(prior.hyper.shape[1]):
                total += logs[prior.hyper[j, k]] if prior.hyper[j, k] >= 0 else 0.0
            sds[j] = 1 / np.sqrt(np.exp(-2 * total) + prior.slab[j])


@inlined
def prior_scales_back(prior: PriorArrays, sds: Array, of_sds: Array, of_logs: Array) -> None:
    for j in range(len(sds)):
        for k in range(prior.hyper.shape[1]):
            if prior.hyper[j, k] >= 0:
                of_logs[prior.hyper[j, k]] += of_sds[j] * (1 - prior.slab[j] * sds[j] * sds[j])


@inlined
def log_prior(
    prior: PriorArrays,
    u: Array,
    logs: Array,
    sds: Array,
    of_u: Array,
    of_sds: Array,
    of_logs: Array,
) -> float:
    """`of_sds` is along their logs."""
    count, value = len(u), 0.0
    x, sums = np.empty(len(prior.mean)), np.zeros(len(prior.kind))
    for j in range(len(x)):
        if j < count:
            x[j] = (u[j] - prior.mean[j]) / sds[j]
        else:
            x[j] = np.exp(logs[j - count]) / prior.scale[j]
            value += logs[j - count]
        sums[prior.block[j]] += x[j] * x[j]
    for b in range(len(sums)):
        own, sums[b] = _radial(prior.kind[b], sums[b], prior.size[b], prior.shape[b])
        value += own
    for j in range(len(x)):
        slope = 2 * x[j] * sums[prior.block[j]]
        if j >= count:
            of_logs[j - count] += slope * x[j] + 1
            continue
        of_u[j] += slope / sds[j]
        if prior.hyper[j, 0] >= 0:
            value -= np.log(sds[j])
            of_sds[j] -= slope * x[j] + 1
    return value


@inlined
def log_likelihood(factors: Factors, theta: Array, of_theta: Array) -> float:
    total, value, slopes = 0.0, np.empty(1), np.empty(len(theta))
    for i in range(len(factors.powers)):
        start, stop, power = factors.spans[i, 0], factors.spans[i, 1], factors.powers[i]
        if call_at(
            factors.addresses[i, 0], factors.addresses[i, 1], theta[start:stop], slopes, value
        ):
            return -np.inf
        total += power * value[0]
        for j in range(stop - start):
            of_theta[start + j] += power * slopes[j]
    return total
