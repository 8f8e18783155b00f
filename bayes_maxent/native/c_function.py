"""A log density as a C function, which is kept on disk.

It is built only for a structure that the cache lacks. The data arrive by address,
so one function serves every data set, and chains call it without the GIL.
"""

import ctypes
import hashlib
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core.ccallback import CFunc
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic, overload

from bayes_maxent.arrays import Array
from bayes_maxent.native.cache import DiskCache, give_pytensor_a_folder

_DOUBLES = types.CPointer(types.double)
_ARGUMENTS = (types.uint64, _DOUBLES, _DOUBLES, _DOUBLES, types.voidptr)
_REJECTED = 1  # nutpie counts a step with a positive status as a divergence

_functions: dict[str, Any] = {}
_to_compile: dict[str, tuple[Callable[[], Any], dict[str, Array]]] = {}


class LogDensity:
    """`function(size, position, gradient, value, data)` fills in the gradient and the value."""

    def __init__(
        self, arrays: dict[str, Array], structure: object, build: Callable[[], Any]
    ) -> None:
        """`build` gives a Numba function of a position and the arrays, to a value and gradient.

        Its code may depend only on `structure`, and on the arrays' names and types.
        """
        self.arrays = arrays
        self.data = np.array([word for a in arrays.values() for word in _header(a)], np.intp)
        facts = structure, [(name, a.dtype.str, a.ndim) for name, a in arrays.items()]
        key = hashlib.sha256(repr(facts).encode()).hexdigest()[:20]
        with global_compiler_lock:  # fits may run in threads
            if key not in _functions:
                _to_compile[key] = build, arrays
                try:
                    _functions[key] = _c_function(key)
                finally:
                    del _to_compile[key]
        self.function = _functions[key]

    def __call__(self, position: Array) -> tuple[float, Array]:
        """The value and gradient; the value is −∞ where the sampler would reject the position."""
        arrays = np.array(position, float), np.zeros(len(position)), np.zeros(1)
        pointers = (array.ctypes.data_as(ctypes.POINTER(ctypes.c_double)) for array in arrays)
        status = self.function.ctypes(len(position), *pointers, self.data.ctypes.data)
        return -np.inf if status else arrays[2][0], arrays[1]


def _header(array: Array) -> list[int]:
    """An array as Numba lays it out. It has no owner, so threads share no reference count."""
    return [0, 0, array.size, array.itemsize, array.ctypes.data, *array.shape, *array.strides]


def _c_function(key: str) -> Any:
    def log_density(size: int, position: Any, gradient: Any, value: Any, data: Any) -> int:
        try:
            logp, slope = _evaluate(key, numba.carray(position, size), data)
        except Exception:
            return _REJECTED
        value[0] = total = logp.item()
        for j, entry in enumerate(slope):
            gradient[j] = entry
            total += entry
        return 0 if np.isfinite(total) else _REJECTED

    log_density.__qualname__ = f"log_density_{key}"
    function: Any = CFunc(log_density, (_ARGUMENTS, types.int64), {}, {})
    # The code never reads its modules, and loading them would import PyTensor.
    function._cache = DiskCache(log_density.__qualname__, needs_modules=False)
    function.compile()
    return function


def _evaluate(key: str, position: Array, data: Any) -> tuple[Array, Array]:
    raise NotImplementedError("Only compiled code can call this.")


@overload(_evaluate, prefer_literal=True, strict=False)
def _compile(key: Any, position: Any, data: Any) -> Any:
    """Numba calls this only when it has to compile."""
    give_pytensor_a_folder()
    build, examples = _to_compile[key.literal_value]
    function, arrays = build(), numba.typeof(tuple(examples.values()))

    def load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.bitcast(arguments[0], context.get_data_type(arrays).as_pointer())
        return context.unpack_value(builder, arrays, pointer)

    arrays_at: Any = intrinsic(lambda _, address: (arrays(address), load))
    return lambda key, position, data: function(position, *arrays_at(data))
