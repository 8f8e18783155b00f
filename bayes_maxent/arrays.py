"""Array types, and work in slices whose results do not depend on the number of cores."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np
import scipy.linalg  # noqa: F401  (its BLAS must be loaded before it can be limited)
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

type Array = NDArray[Any]
type Matrix = Any  # an Array, or a sparse one of SciPy

CORES_VARIABLE = "BAYES_MAXENT_CORES"
_BAND = 256  # rows of a product
_BLAS = ThreadpoolController()

# glibc hands freed blocks back to the system until it has seen a larger one freed. Without this,
# temporary arrays of a few megabytes would spend more time on page faults than on arithmetic.
np.empty(30 * 2**20, np.uint8)


def cores() -> int:
    if (stated := os.environ.get(CORES_VARIABLE, "")).isdigit():
        return max(1, int(stated))
    return os.process_cpu_count() or 1


@contextmanager
def serial_blas() -> Iterator[None]:
    """Threaded BLAS rounds differently on each number of cores, which would change the draws."""
    with _BLAS.limit(limits=1):
        yield


def slices(length: int, width: int, cells: int = 2_000_000) -> list[slice]:
    """Cut `length` rows of `width` values into pieces of about `cells` values."""
    step = max(1, cells // max(1, width))
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def threaded[T, R](work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Map `work` over the cores, in order, holding only a few results at a time."""
    pending, workers = list(items), min(cores(), 8)
    # The first item runs alone, so that whatever loads lazily is loaded by one thread.
    alone = len(pending) if workers == 1 else 1
    yield from map(work, pending[:alone])
    if len(pending) > alone:
        with serial_blas(), ThreadPoolExecutor(workers) as pool:
            for start in range(alone, len(pending), 8 * workers):
                yield from pool.map(work, pending[start : start + 8 * workers])


def symmetric_product(left: Array, right: Array) -> Array:
    """leftᵀ right, where that is known to be symmetric. Of a large one, half is computed."""
    size = left.shape[1]
    if size < 2 * _BAND:
        return left.T @ right
    product = np.empty((size, size))

    def fill(band: slice) -> None:
        own = left[:, band].T @ right[:, : band.stop]
        product[band, : band.stop], product[: band.stop, band] = own, own.T

    list(threaded(fill, slices(size, 1, _BAND)))
    return product
