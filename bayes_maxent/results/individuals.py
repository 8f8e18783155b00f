"""The groups of an ArviZ tree that have a value for each draw and individual.

They are large, so each is computed when it is first read.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from bayes_maxent.arrays import Array, serial_blas, slices, threaded
from bayes_maxent.families.base import Units
from bayes_maxent.inference.draws import SAMPLE


def individual_groups(units: Units, lam: Array, seed: int) -> dict[str, xr.Dataset]:
    """The observed data and their replicates."""
    lams, (name, observed, draw) = lam.reshape(-1, lam.shape[-1]), units.response()
    is_free = name not in (*SAMPLE, "individual", "cluster")
    name = name.replace("/", "∕") if is_free else "observed"

    def replicates() -> Array:
        def replicate(i: int) -> Array:
            return draw(lams[i], np.random.default_rng([seed, i]))

        return np.array(list(threaded(replicate, range(len(lams)))), observed.dtype)

    individuals = {"individual": np.arange(len(observed))}
    return {
        "observed_data": xr.Dataset({name: ("individual", observed)}, individuals),
        "posterior_predictive": _group(name, replicates, observed.dtype, lam, individuals),
    }


def log_likelihood_group(units: Units, lam: Array, name: str, dim: str) -> xr.Dataset:
    lams = lam.reshape(-1, lam.shape[-1])
    owners = np.arange(len(units.rows)).repeat(units.counts.astype(np.int64))

    def log_likelihood() -> Array:
        evaluate, values = units.log_likelihood(lams), np.empty((len(lams), len(owners)))
        for part in slices(len(owners), len(lams)):
            distinct, same = np.unique(owners[part], return_inverse=True)
            values[:, part] = evaluate(distinct)[same].T
        return values

    return _group(name, log_likelihood, float, lam, {dim: np.arange(len(owners))})


def _group(
    name: str, compute: Callable[[], Array], dtype: Any, lam: Array, last: dict[str, Array]
) -> xr.Dataset:
    coords = dict(zip(SAMPLE, map(np.arange, lam.shape), strict=False)) | last
    values = _OnFirstUse(compute, tuple(map(len, coords.values())), dtype)
    return xr.Dataset(
        {name: xr.Variable(tuple(coords), indexing.LazilyIndexedArray(values))}, coords
    )


class _OnFirstUse(BackendArray):
    def __init__(self, compute: Callable[[], Array], shape: tuple[int, ...], dtype: Any) -> None:
        self.shape, self.dtype = shape, np.dtype(dtype)
        self._values = cache(serial_blas()(lambda: compute().reshape(shape)))

    def __getitem__(self, key: Any) -> Any:
        return indexing.explicit_indexing_adapter(
            key, self.shape, indexing.IndexingSupport.BASIC, lambda key: self._values()[key]
        )

    def __deepcopy__(self, memo: Any) -> _OnFirstUse:
        return self

    def __reduce__(self) -> Any:
        return _OnFirstUse, (partial(np.asarray, self._values()), self.shape, self.dtype)
