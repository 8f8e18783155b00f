"""Compiled functions on disk.

Numba's own cache is stamped with one source file, so it would keep a function whose callee has
changed. Two processes can also race for its index. Here a folder belongs to one version of all
the compiled code, and each entry is one file that appears whole.
"""

import hashlib
import os
import pickle
import platform
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.extending import register_jitable

from bayes_maxent.files import replacing

_PACKAGE = Path(__file__).parents[1]
_COMPILED_SOURCES = (
    *("backends/*kernels.py", "inference/modes.py", "inference/whitening.py"),
    *("inference/mixed/cholesky.py", "inference/mixed/transport.py", "inference/mixed/*kernels.py"),
    *("likelihoods/*.py", "native/*.py", "priors/families.py"),
)
# Not the full `fastmath`, which would assume that nothing is infinite.
_OPTIONS: Any = {"fastmath": {"reassoc", "contract", "arcp", "nsz"}, "error_model": "numpy"}


@cache
def code_version() -> str:
    """Changes with anything that goes into the machine code."""
    files = sorted(file for pattern in _COMPILED_SOURCES for file in _PACKAGE.glob(pattern))
    libraries = [platform.python_version(), *map(version, ("numba", "numpy", "scipy"))]
    contents = b"".join(map(Path.read_bytes, files)) + repr(libraries).encode()
    return hashlib.sha256(contents).hexdigest()[:16]


class DiskCache(NullCache):
    """Where it cannot write, each process compiles for itself."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _path(self, signature: Any, codegen: Any) -> Path:
        home = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir()
        key = hashlib.sha256(repr((signature, codegen.magic_tuple())).encode()).hexdigest()[:16]
        return Path(home, "bayes-maxent", code_version(), f"{self._name}-{key}")

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        try:
            contents = pickle.loads(self._path(signature, context.codegen()).read_bytes())
        except OSError, EOFError, pickle.UnpicklingError:
            return None
        return CompileResult._rebuild(context, *contents)

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # addresses mean nothing in another process
            return
        with suppress(OSError), replacing(self._path(signature, result.codegen)) as draft:
            draft.write_bytes(dumps(result._reduce()))


def compiled[F: Callable[..., Any]](function: F) -> F:
    """Compile on first use.

    A caller always gets its own copy. Otherwise the linker would pick whichever copy was loaded
    first, and as they round differently, a first run would give other draws than later ones.
    """
    dispatcher = numba.njit(nogil=True, forceinline=True, **_OPTIONS)(function)
    dispatcher._cache = DiskCache(f"{function.__module__}.{function.__name__}")
    return dispatcher


def inlined[F: Callable[..., Any]](function: F) -> F:
    """For what only compiled code calls. It compiles sooner, as it needs no entry from Python."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def give_pytensor_a_folder() -> None:
    """PyTensor cannot be imported without one to write to. Its own is in the home folder."""
    flags = os.environ.get("PYTENSOR_FLAGS", "")
    if not os.access(Path.home(), os.W_OK) and "compiledir" not in flags:
        folder = tempfile.mkdtemp(prefix="bayes-maxent-")
        os.environ["PYTENSOR_FLAGS"] = f"base_compiledir={folder},{flags}"
