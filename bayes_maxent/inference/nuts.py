"""One run of nutpie's NUTS on the PyMC model."""

import time
import warnings
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import nutpie
from nutpie.compiled_pyfunc import from_pyfunc

from bayes_maxent.arrays import Array, cores
from bayes_maxent.inference.pymc_model import log_density
from bayes_maxent.inference.whitening import Target
from bayes_maxent.progress import progress

_STATISTICS = ("diverging", "energy", "depth", "maxdepth_reached", "n_steps", "step_size", "logp")
_WORTH_A_THREAD = 25e-6  # below this many seconds a gradient, threads mostly wait for the GIL


@dataclass(frozen=True)
class Settings:
    draws: int
    chains: int
    seed: int
    tune: int
    target_accept: float
    maxdepth: int = 10


def run_nuts(target: Target, settings: Settings) -> tuple[Array, dict[str, Array]]:
    """Positions as (chains, draws, size), and the sampler's statistics."""
    evaluate, origin = log_density(target), np.concatenate(target.origin())
    model = from_pyfunc(
        len(origin),
        lambda: evaluate,
        lambda *_: lambda position: {"position": position.copy()},
        [np.dtype(float)],
        [origin.shape],
        ["position"],
        make_initial_point_fn=target.plausible_position,
    )
    is_slow = min(_seconds(evaluate, origin) for _ in range(4)) > _WORTH_A_THREAD
    done = [0]

    def count(chains: list[Any]) -> None:
        done[0] = sum(chain.finished_draws for chain in chains)

    sampler = nutpie.sample(
        model,
        **vars(settings),
        cores=min(cores(), settings.chains) if is_slow else 1,
        save_warmup=False,
        progress_bar=False,
        progress_callback=count,
        blocking=False,  # a blocking call would swallow Ctrl-C and return short chains
    )
    trace, total = None, settings.chains * (settings.tune + settings.draws)
    try:
        with progress("Sampling", total) as report, warnings.catch_warnings(action="ignore"):
            while trace is None:
                with suppress(TimeoutError):
                    trace = sampler.wait(timeout=0.2)
                report(done[0])
    except KeyboardInterrupt:
        sampler.cancel()
        raise
    statistics = {name: trace["sample_stats"][name].to_numpy() for name in _STATISTICS}
    return trace["posterior"]["position"].to_numpy(), statistics


def _seconds(evaluate: Any, position: Array) -> float:
    start = time.perf_counter()
    evaluate(position)
    return time.perf_counter() - start
