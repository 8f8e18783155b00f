"""Numba building blocks. In single precision, exp and log are polynomials, so loops vectorize."""

import math
from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import intrinsic, overload

from bayes_maxent.arrays import Array

# Not the full `fastmath`, which would assume that nothing is infinite.
_FLAGS = {"reassoc", "contract", "arcp", "nsz"}
compiled = njit(cache=True, nogil=True, fastmath=_FLAGS, error_model="numpy")
_INLINE: Any = {"fastmath": {"contract"}, "error_model": "numpy", "forceinline": True}

_EXP_SERIES = tuple(np.float32(1 / math.factorial(k)) for k in range(7, -1, -1))
_LOG_SERIES = tuple(np.float32(2 / k) for k in (9, 7, 5, 3, 1))
_LN2_HIGH, _LN2_LOW = np.float32(355 / 512), np.float32(math.log(2) - 355 / 512)
_SQRT_HALF_BITS = 0x3F3504F3


_intrinsic: Any = intrinsic  # its type hints do not drop the first argument


@_intrinsic
def _reinterpret(context: Any, value: Any) -> Any:
    """The same 32 bits as a float if they were an integer, and the reverse."""
    target = types.float32 if value == types.int32 else types.int32

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(target))

    return target(value), generate


def exp(x: Any) -> Any:
    """exp(x) for x ≤ 0."""
    return math.exp(x)


def log(x: Any) -> Any:
    """log(x) for x ≥ 1."""
    return math.log(x)


@overload(exp, jit_options=_INLINE)
def _exp(x: Any) -> Any:
    def single(x: Any) -> Any:
        x = x if x > np.float32(-60) else np.float32(-60)  # keeps clear of slow subnormal numbers
        power = np.floor(x * np.float32(1 / math.log(2)) + np.float32(0.5))
        rest = x - power * _LN2_HIGH - power * _LN2_LOW
        series = np.float32(0)
        for coefficient in _EXP_SERIES:
            series = series * rest + coefficient
        return series * _reinterpret(np.int32(np.int32(power + np.float32(127)) << 23))

    return single if x == types.float32 else exp


@overload(log, jit_options=_INLINE)
def _log(x: Any) -> Any:
    def single(x: Any) -> Any:
        bits = _reinterpret(x)
        power = np.int32(np.int32(bits - _SQRT_HALF_BITS) >> 23)
        mantissa = _reinterpret(np.int32(bits - (power << 23)))
        ratio = (mantissa - np.float32(1)) / (mantissa + np.float32(1))
        series = np.float32(0)
        for coefficient in _LOG_SERIES:
            series = series * (ratio * ratio) + coefficient
        return series * ratio + np.float32(power) * np.float32(math.log(2))

    return single if x == types.float32 else log


@compiled
def softmax_residuals(utilities: Array, counts: Array, totals: Array, scratch: Array) -> float:
    """The log-likelihood of a block of choices; `utilities` become observed − expected counts.

    utilities, counts: (alternatives, sets), beside a reference alternative of utility 0.
    totals: (sets,), the reference's counts included. scratch: (3, sets).
    """
    zero, one = utilities.dtype.type(0), utilities.dtype.type(1)
    top, norm, terms = scratch[0], scratch[1], scratch[2]
    sets = len(totals)
    if len(utilities) == 1:  # two alternatives need one exponential and one pass
        eta, chosen = utilities[0], counts[0]
        for i in range(sets):
            x = eta[i]
            odds = exp(-abs(x))
            terms[i] = chosen[i] * x - totals[i] * (x if x > zero else zero)
            terms[i] -= totals[i] * log(one + odds)
            eta[i] = chosen[i] - totals[i] * (one if x > zero else odds) / (one + odds)
    else:
        top[:] = zero
        for eta in utilities:
            for i in range(sets):
                top[i] = eta[i] if eta[i] > top[i] else top[i]
        for i in range(sets):
            norm[i] = exp(-top[i])
            terms[i] = -totals[i] * top[i]
        for k in range(len(utilities)):
            eta, chosen = utilities[k], counts[k]
            for i in range(sets):
                terms[i] += chosen[i] * eta[i]
                eta[i] = exp(eta[i] - top[i])
                norm[i] += eta[i]
        for i in range(sets):
            terms[i] -= totals[i] * log(norm[i])
            norm[i] = totals[i] / norm[i]
        for k in range(len(utilities)):
            eta, chosen = utilities[k], counts[k]
            for i in range(sets):
                eta[i] = chosen[i] - eta[i] * norm[i]
    value = 0.0
    for i in range(sets):
        value += terms[i]
    return value
