"""Our Numba kernels as PyTensor operations."""

from importlib import import_module
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, grad_undefined
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key

from bayes_maxent.arrays import Array
from bayes_maxent.native.cache import code_version, compiled


def numba_function(function: Any) -> Any:
    """The Numba function within a PyTensor one."""
    return function.vm.jit_fn


class _Kernel(Op):
    """Named rather than held, so that it compares and pickles by its name."""

    __props__ = ("module", "kernel_name")

    def __init__(self, kernel: Any) -> None:
        self.module, self.kernel_name = kernel.__module__, kernel.__name__

    @property
    def kernel(self) -> Any:
        return getattr(import_module(self.module), self.kernel_name)


class Map(_Kernel):
    """A kernel from a vector and data to a vector.

    Its slopes come from its namesake with `_back`, which first takes slopes and the result.
    """

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, list(inputs), [pt.dvector()])

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        outputs[0][0] = self.kernel(*map(np.ascontiguousarray, inputs))

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        back = Map(getattr(import_module(self.module), f"{self.kernel_name}_back"))
        data = [grad_undefined(self, i, array) for i, array in enumerate(inputs[1:], 1)]
        return [back(cotangents[0], outputs[0], *inputs), *data]


@register_funcify_default_op_cache_key(Map)
def _map_in_numba(op: Map, **_: Any) -> tuple[Any, int]:
    kernel, contiguous = op.kernel, np.ascontiguousarray

    @numba_njit
    def forward(x: Array, *arrays: Array) -> Array:
        return kernel(contiguous(x), *arrays)

    @numba_njit
    def back(slopes: Array, out: Array, x: Array, *arrays: Array) -> Array:
        return kernel(contiguous(slopes), contiguous(out), contiguous(x), *arrays)

    return back if op.kernel_name.endswith("_back") else forward, int(code_version(), 16)


class LogLikelihood(_Kernel):
    """A likelihood's own kernel: θ and data to value and gradient."""

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, list(inputs), [pt.dscalar(), pt.dvector()])

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        value, gradient = self.kernel(*map(np.ascontiguousarray, inputs))
        outputs[0][0], outputs[1][0] = np.asarray(value), gradient

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        if not isinstance(cotangents[1].type, DisconnectedType):
            raise NotImplementedError("The log-likelihood has no second derivative in PyTensor.")
        data = [grad_undefined(self, i, array) for i, array in enumerate(inputs[1:], 1)]
        return [cotangents[0] * outputs[1], *data]


@register_funcify_default_op_cache_key(LogLikelihood)
def _likelihood_in_numba(op: LogLikelihood, **_: Any) -> tuple[Any, int]:
    kernel = op.kernel

    @numba_njit
    def evaluate(theta: Array, *arrays: Array) -> tuple[Array, Array]:
        value, gradient = kernel(theta.copy(), *arrays)
        return np.asarray(value), gradient

    return evaluate, int(code_version(), 16)


class Times(Op):
    """A fixed square matrix times a vector. A matrix of one column is a diagonal.

    PyTensor's own product would read a triangle's zeros, and import PyTensor to find BLAS.
    """

    __props__ = ("is_upper", "transposed")

    def __init__(self, is_upper: bool, transposed: bool = False) -> None:
        self.is_upper, self.transposed = is_upper, transposed

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, list(map(pt.as_tensor, inputs)), [pt.dvector()])

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        outputs[0][0] = _times(inputs[0], inputs[1].copy(), self.is_upper, self.transposed)

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        back = Times(self.is_upper, not self.transposed)
        return [grad_undefined(self, 0, inputs[0]), back(inputs[0], cotangents[0])]


@register_funcify_default_op_cache_key(Times)
def _times_in_numba(op: Times, **_: Any) -> tuple[Any, int]:
    is_upper, transposed = op.is_upper, op.transposed

    @numba_njit
    def evaluate(matrix: Array, x: Array) -> Array:
        return _times(matrix, x.copy(), is_upper, transposed)

    return evaluate, int(code_version(), 16)


@compiled
def _times(matrix: Array, x: Array, is_upper: bool, transposed: bool) -> Array:
    product = np.zeros(len(x))
    for i in range(len(x)):
        first = i if is_upper else 0
        row = matrix[i, first:] if matrix.shape[1] > 1 else matrix[i]
        if transposed:
            sums, weight = product[first:], x[i]
            for j in range(len(row)):
                sums[j] += row[j] * weight
        else:
            weights, total = x[first:], 0.0
            for j in range(len(row)):
                total += row[j] * weights[j]
            product[i] = total
    return product
