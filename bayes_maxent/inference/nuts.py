"""One run of nutpie's NUTS on the PyMC model."""

import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
import pyarrow as pa

from bayes_maxent.arrays import Array, cores
from bayes_maxent.inference.pymc_model import log_density
from bayes_maxent.inference.whitening import Target
from bayes_maxent.progress import progress

_STATISTICS = ("diverging", "energy", "depth", "maxdepth_reached", "n_steps", "step_size")
_WORTH_A_THREAD = 25e-6  # below this many seconds a gradient, threads mostly wait for the GIL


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

    def options(self) -> dict[str, Any]:
        # Three such steps make a U-turn; longer ones overshoot it and gain nothing.
        return vars(self) | ({"max_step_size": 1.15} if self.exact_normal_trajectory else {})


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


def run_nuts(target: Target, settings: Settings) -> tuple[Array, dict[str, Array], float]:
    """Positions as (chains, draws, size), the sampler's statistics, and its time in seconds."""
    evaluate, origin = log_density(target), np.concatenate(target.origin())
    nutpie = _import_nutpie()
    model = import_module("nutpie.compiled_pyfunc").from_pyfunc(
        len(origin),
        lambda: evaluate,
        lambda *_: lambda position: {"position": position.copy()},
        [np.dtype(float)],
        [origin.shape],
        ["position"],
        make_initial_point_fn=target.plausible_position,
    )
    is_slow = min(_seconds(evaluate, origin) for _ in range(4)) > _WORTH_A_THREAD
    done, start = [0], time.perf_counter()

    def count(chains: list[Any]) -> None:
        done[0] = sum(chain.finished_draws for chain in chains)

    sampler = nutpie.sample(
        model,
        **settings.options(),
        cores=min(cores(), settings.chains) if is_slow else 1,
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
    except KeyboardInterrupt:
        sampler.cancel()
        raise
    draws, statistics = trace.get_arrow_trace()

    def kept(chains: list[Any], name: str) -> Array:
        columns = [pa.array(chain.column(name))[settings.tune :] for chain in chains]
        return np.array([c.flatten() if name == "position" else c for c in columns])

    positions = kept(draws, "position").reshape(settings.chains, settings.draws, -1)
    return (
        positions,
        {name: kept(statistics, name) for name in _STATISTICS},
        time.perf_counter() - start,
    )


def _seconds(evaluate: Any, position: Array) -> float:
    start = time.perf_counter()
    evaluate(position)
    return time.perf_counter() - start
