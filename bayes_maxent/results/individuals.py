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


def individual_groups(units: Units, lam: xr.DataArray, seed: int) -> dict[str, xr.Dataset]:
    counts, lams = units.counts.astype(np.int64), lam.to_numpy().reshape(-1, lam.shape[-1])
    name, observed, draw = units.response()
    name = name.replace("/", "∕") if name not in (*SAMPLE, "individual") else "observed"

    def log_likelihood() -> Array:
        evaluate, owners = units.log_likelihood(lams), np.arange(len(counts)).repeat(counts)
        values = np.empty((len(lams), len(owners)))
        for part in slices(len(owners), len(lams)):
            distinct, same = np.unique(owners[part], return_inverse=True)
            values[:, part] = evaluate(distinct)[same].T
        return values

    def replicates() -> Array:
        def replicate(i: int) -> Array:
            return draw(lams[i], np.random.default_rng([seed, i]))

        return np.array(list(threaded(replicate, range(len(lams)))), observed.dtype)

    def group(compute: Callable[[], Array], dtype: Any) -> xr.Dataset:
        values = indexing.LazilyIndexedArray(
            _OnFirstUse(compute, (*lam.shape[:2], len(observed)), dtype)
        )
        coords = {dim: lam[dim].to_numpy() for dim in SAMPLE} | individuals
        return xr.Dataset({name: xr.Variable(tuple(coords), values)}, coords)

    individuals = {"individual": np.arange(len(observed))}
    return {
        "observed_data": xr.Dataset({name: ("individual", observed)}, individuals),
        "log_likelihood": group(log_likelihood, float),
        "posterior_predictive": group(replicates, observed.dtype),
    }


class _OnFirstUse(BackendArray):
    def __init__(self, compute: Callable[[], Array], shape: tuple[int, ...], dtype: Any) -> None:
        self.shape, self.dtype = shape, np.dtype(dtype)
        self._values = cache(serial_blas()(lambda: compute().reshape(shape)))

    def __getitem__(self, key: Any) -> Any:
        return indexing.explicit_indexing_adapter(
            key, self.shape, indexing.IndexingSupport.BASIC, lambda key: self._values()[key]
        )

    def __deepcopy__(self, memo: Any) -> "_OnFirstUse":
        return self

    def __reduce__(self) -> Any:
        return _OnFirstUse, (partial(np.asarray, self._values()), self.shape, self.dtype)
