"""A kernel as a C function, which is kept on disk.

The data arrive by address. So one function serves every data set, chains call it without the GIL,
and one such function can call another without being compiled together with it.
"""

import ctypes
import hashlib
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.ccallback import CFunc
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic

from bayes_maxent.arrays import Array
from bayes_maxent.native.cache import DiskCache

_DOUBLES = types.CPointer(types.double)
_ARGUMENTS = (types.uint64, _DOUBLES, _DOUBLES, _DOUBLES, types.voidptr)
_REJECTED = 1  # nutpie counts a step with a positive status as a divergence
_intrinsic: Any = intrinsic  # its type hints do not drop the first argument


class LogDensity:
    """`function(size, position, gradient, value, data)` fills in the gradient and the value."""

    def __init__(
        self, kernel: Callable[..., Any], arrays: tuple[Any, ...], calls: Sequence[object] = ()
    ) -> None:
        """`kernel(position, *arrays)` gives a value and its gradient. Arrays may come in tuples.

        It keeps alive the densities that it `calls`.
        """
        self.arrays, self._calls = _contiguous(arrays), calls
        self.data = np.array(_header(self.arrays), np.intp)
        with global_compiler_lock:  # fits may run in threads
            self.function = _c_function(kernel, numba.typeof(self.arrays))

    @property
    def addresses(self) -> tuple[int, int]:
        """What `call_at` takes."""
        return self.function.address, self.data.ctypes.data

    def __call__(self, position: Array) -> tuple[float, Array]:
        """The value and gradient; the value is −∞ where the sampler would reject the position."""
        arrays = np.array(position, float), np.zeros(len(position)), np.zeros(1)
        pointers = (array.ctypes.data_as(ctypes.POINTER(ctypes.c_double)) for array in arrays)
        status = self.function.ctypes(len(position), *pointers, self.data.ctypes.data)
        return -np.inf if status else arrays[2][0], arrays[1]


def _contiguous(own: Any) -> Any:
    if not isinstance(own, tuple):
        return np.require(own, requirements=["C", "W"])
    return getattr(own, "_make", tuple)(map(_contiguous, own))


def _header(own: Any) -> list[int]:
    """Arrays as Numba lays them out. They have no owner, so threads share no reference count."""
    if isinstance(own, tuple):
        return [word for item in own for word in _header(item)]
    return [0, 0, own.size, own.itemsize, own.ctypes.data, *own.shape, *own.strides]


@cache
def _c_function(kernel: Callable[..., Any], arrays: Any) -> Any:
    def load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.bitcast(arguments[0], context.get_data_type(arrays).as_pointer())
        return context.unpack_value(builder, arrays, pointer)

    arrays_at = _intrinsic(lambda _, address: (arrays(address), load))

    def log_density(size: int, position: Any, gradient: Any, value: Any, data: Any) -> int:
        arguments = (numba.carray(position, size), *arrays_at(data))
        try:
            logp, slope = kernel(*arguments)
        except Exception:
            return _REJECTED
        value[0] = logp
        for j in range(len(slope)):
            gradient[j] = slope[j]
            logp += slope[j]
        return 0 if np.isfinite(logp) else _REJECTED

    key = hashlib.sha256(repr(arrays).encode()).hexdigest()[:16]
    log_density.__qualname__ = f"{kernel.__name__}_{key}"
    function: Any = CFunc(log_density, (_ARGUMENTS, types.int64), {}, {})
    function._cache = DiskCache(log_density.__qualname__)
    function.compile()
    return function


@_intrinsic
def call_at(_: Any, function: Any, data: Any, position: Any, gradient: Any, value: Any) -> Any:
    """In compiled code: call the `LogDensity` at these `addresses`, and return its status."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(signature.args[2:], arguments[2:], strict=True)
        arrays = [context.make_array(kind)(context, builder, own) for kind, own in pairs]
        data = builder.inttoptr(arguments[1], context.get_value_type(types.voidptr))
        passed = [arrays[0].nitems, *(array.data for array in arrays), data]
        kind = ir.FunctionType(ir.IntType(64), [own.type for own in passed])
        return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), passed)

    return types.int64(function, data, position, gradient, value), generate
