"""Numba building blocks. exp and log are polynomials, so that loops over them vectorize."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic, overload

from bayes_maxent.arrays import Array
from bayes_maxent.native.cache import inlined

_INLINE: Any = {"fastmath": {"contract"}, "error_model": "numpy", "forceinline": True}

_LN2_HIGH = 355 / 512  # has few enough digits that its multiples are exact
_LN2_LOW = -2.1219444005469058e-4


class _Format(NamedTuple):
    real: Any
    integer: Any
    exp_terms: int
    log_terms: int
    lowest: float  # exp is 0 below this, which keeps clear of slow subnormal numbers


_FORMATS = {
    types.float32: _Format(np.float32, np.int32, 8, 5, -60),
    types.float64: _Format(np.float64, np.int64, 14, 11, -708),
}
_TWINS: dict[Any, Any] = {types.float32: types.int32, types.float64: types.int64}
_TWINS |= {integer: real for real, integer in _TWINS.items()}
_intrinsic: Any = intrinsic  # its type hints do not drop the first argument


@_intrinsic
def _reinterpret(context: Any, value: Any) -> Any:
    """The same bits as a float if they were an integer, and the reverse."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(_TWINS[value]))

    return _TWINS[value](value), generate


def exp(x: Any) -> Any:
    return math.exp(x)


def log(x: Any) -> Any:
    """For a finite x ≥ 1."""
    return math.log(x)


@overload(exp, jit_options=_INLINE)
def _exp(x: Any) -> Any:
    real, integer, terms, _, lowest = _FORMATS[x]
    coefficients = tuple(real(1 / math.factorial(k)) for k in reversed(range(terms)))
    digits, bias = np.finfo(real).nmant, np.finfo(real).maxexp - 1
    # Adding this rounds to a whole number, and leaves its exponent in the lowest bits.
    rounder, highest = real(1.5 * 2**digits + bias), bias * math.log(2)

    def polynomial(x: Any) -> Any:
        shifted = x * real(1 / math.log(2)) + rounder
        power = shifted - rounder
        rest = x - power * real(_LN2_HIGH) - power * real(_LN2_LOW)
        series = real(0)
        for coefficient in coefficients:
            series = series * rest + coefficient
        value = series * _reinterpret(integer(_reinterpret(shifted) << digits))
        return real(0) if x < real(lowest) else real(np.inf) if x > real(highest) else value

    return polynomial


@overload(log, jit_options=_INLINE)
def _log(x: Any) -> Any:
    real, integer, _, terms, _ = _FORMATS[x]
    coefficients = tuple(real(2 / (2 * k + 1)) for k in reversed(range(terms)))
    digits, root_half = np.finfo(real).nmant, real(0.5**0.5).view(integer)

    def polynomial(x: Any) -> Any:
        bits = _reinterpret(x)
        power = np.int32(integer(bits - root_half) >> digits)
        mantissa = _reinterpret(integer(bits - (power << digits)))
        ratio = (mantissa - real(1)) / (mantissa + real(1))
        series = real(0)
        for coefficient in coefficients:
            series = series * (ratio * ratio) + coefficient
        return series * ratio + real(power) * real(math.log(2))

    return polynomial


@inlined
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
