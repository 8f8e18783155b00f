"""One run of nutpie's NUTS on a compiled log density."""

import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
import pyarrow as pa
from numba.core.ccallback import CFunc
from numba.core.compiler_lock import global_compiler_lock
from numba.core.sigutils import normalize_signature

from bayes_maxent.arrays import Array, cores
from bayes_maxent.errors import InputError
from bayes_maxent.native.c_function import LogDensity
from bayes_maxent.native.cache import DiskCache
from bayes_maxent.progress import progress

_EXPAND = "int64(uint64, uint64, CPointer(double), CPointer(double), voidptr)"
# From ArviZ's name for each to nutpie's.
_STATISTICS = {name: name for name in ("diverging", "energy", "n_steps", "step_size")}
_STATISTICS |= {"tree_depth": "depth", "reached_max_treedepth": "maxdepth_reached"}


@dataclass(frozen=True)
class Settings:
    draws: int
    chains: int
    seed: int
    tune: int
    target_accept: float
    maxdepth: int = 10
    # Integrate the standard normal part of the density exactly, and only the rest by leapfrog.
    exact_normal_trajectory: bool = False
    thinning: int = 1  # of slice sampling
    longest_step: float | None = None

    def options(self) -> dict[str, Any]:
        options = {name: own for name, own in vars(self).items() if name != "thinning"}
        # Three exact steps of 1.15 make a U-turn; longer ones overshoot it and gain nothing.
        longest = options.pop("longest_step") or 1.15 * self.exact_normal_trajectory
        return options | ({"max_step_size": longest} if longest else {})


@global_compiler_lock  # another thread must not take the stand-in for ArviZ
def _import_nutpie() -> Any:
    """nutpie imports all of ArviZ, a second's work, though raw draws need none of it."""
    if "arviz" in sys.modules:
        return import_module("nutpie")
    deferred: Any = ModuleType("arviz")
    sys.modules["arviz"] = deferred
    try:
        return import_module("nutpie")
    finally:
        del sys.modules["arviz"]
        deferred.__getattr__ = lambda name: getattr(import_module("arviz"), name)


@cache
def _keeping_position() -> Any:
    """What nutpie calls to record a draw."""

    def keep(size: int, kept: int, position: Any, draw: Any, data: Any) -> int:
        for j in range(size):
            draw[j] = position[j]
        return 0

    function: Any = CFunc(keep, normalize_signature(_EXPAND), {}, {})
    function._cache = DiskCache("keep")
    function.compile()
    return function


def _nutpie_model(density: LogDensity, plausible: Callable[[int], Array]) -> Any:
    """What `nutpie.compile_pymc_model` returns, which compiles anew in every process."""
    # After a failed start nutpie's threads keep calling Python, and crash it as it exits.
    sure = plausible(0)
    if not np.isfinite(density(sure)[0]):
        raise InputError(
            "Sampling cannot start: the posterior's density is not finite at its mode."
        )

    def start(seed: int) -> Array:
        position = plausible(seed)
        return position if np.isfinite(density(position)[0]) else sure

    size = len(sure)
    return import_module("nutpie.compile_pymc").CompiledPyMCModel(
        compiled_logp_func=density.function,
        compiled_expand_func=_keeping_position(),
        initial_point_func=start,
        user_data=density.data,
        n_expanded=size,
        shape_info=(["position"], None, [(size,)]),
        _n_dim=size,
        _shapes={"position": (size,)},
        shared_data={"density": density},  # the model keeps its arrays alive while any chain runs
        **dict.fromkeys(["dims", "shared_var_keys", "logp_func", "expand_func", "_coords"]),
    )


def run_nuts(
    density: LogDensity, plausible: Callable[[int], Array], settings: Settings
) -> tuple[list[Array], dict[str, Array], float]:
    """Each chain's positions, the sampler's statistics, and its time in seconds.

    `plausible` gives a position to start from, for a seed.
    """
    nutpie = _import_nutpie()
    done, start = [0], time.perf_counter()

    def count(chains: list[Any]) -> None:
        done[0] = sum(chain.finished_draws for chain in chains)

    sampler = nutpie.sample(
        _nutpie_model(density, plausible),
        **settings.options(),
        cores=min(cores(), settings.chains),
        progress_bar=False,
        progress_callback=count,
        return_raw_trace=True,
        blocking=False,  # a blocking call would swallow Ctrl-C and return short chains
    )
    trace, total = None, settings.chains * (settings.tune + settings.draws)
    try:
        with progress("Sampling", total) as report:
            while trace is None:
                with suppress(TimeoutError):
                    trace = sampler.wait(timeout=0.2)
                report(done[0])
    except BaseException:
        sampler.cancel()
        raise
    draws, statistics = trace.get_arrow_trace()

    def kept(chains: list[Any], name: str) -> list[Any]:
        return [pa.array(chain.column(name))[settings.tune :] for chain in chains]

    return (
        [own.flatten().to_numpy().reshape(settings.draws, -1) for own in kept(draws, "position")],
        {name: np.array(kept(statistics, own)) for name, own in _STATISTICS.items()},
        time.perf_counter() - start,
    )
