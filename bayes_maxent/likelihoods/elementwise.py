"""Functions of large arrays, several times faster than NumPy's and SciPy's in double precision."""

from collections.abc import Callable

import numpy as np

from bayes_maxent.arrays import Array
from bayes_maxent.likelihoods.fast_math import exp
from bayes_maxent.native.cache import compiled


@compiled
def _exponential(values: Array, out: Array) -> None:
    for i in range(len(values)):
        out[i] = exp(values[i])


@compiled
def _logistic(values: Array, out: Array) -> None:
    for i in range(len(values)):
        out[i] = 1 / (1 + exp(-values[i]))


def _applying(kernel: Callable[[Array, Array], None]) -> Callable[[Array], Array]:
    def apply(values: Array) -> Array:
        out = np.empty(values.shape)
        kernel(np.ravel(values), out.ravel())
        return out

    return apply


exponential, logistic = map(_applying, (_exponential, _logistic))


def softmax(values: Array, axis: int) -> Array:
    shares = exponential(values - values.max(axis=axis, keepdims=True))
    shares /= shares.sum(axis=axis, keepdims=True)
    return shares
