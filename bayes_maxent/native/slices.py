"""Slice sampling along random lines (Neal 2003), for a posterior with walls.

Where a slightly different λ would send the mass far from the data, the log density drops too
steeply for any leapfrog step. A slice has no step size, so it simply ends at the wall.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bayes_maxent.arrays import Array, threaded
from bayes_maxent.native.c_function import LogDensity
from bayes_maxent.native.cache import compiled, inlined
from bayes_maxent.native.nuts import Settings

_WIDTH, _MOST_STEPS = 4.0, 50  # in SDs; and how many of those a slice may step out
_MOVES = 3  # a dimension, for each draw
_ROUNDS = (10, 10, 10, 20, 20, 40, 100)  # the draws from which the lines' directions are learned


@inlined
def _height(function: Any, data: Array, position: Array, outputs: Array) -> float:
    """`outputs` receives the value, and then the gradient."""
    status = function(
        len(position), position.ctypes, outputs[1:].ctypes, outputs.ctypes, data.ctypes
    )
    return -np.inf if status else outputs[0]


@inlined
def _move(function: Any, data: Array, here: Array, line: Array, outputs: Array, rng: Any) -> Array:
    """`outputs` holds the value here, and then that at the new position."""
    level, low = outputs[0] - rng.standard_exponential(), -rng.random()
    high, steps = low + 1, int(_MOST_STEPS * rng.random())
    for _ in range(steps):
        if _height(function, data, here + low * line, outputs) < level:
            break
        low -= 1
    for _ in range(_MOST_STEPS - 1 - steps):
        if _height(function, data, here + high * line, outputs) < level:
            break
        high += 1
    length = rng.uniform(low, high)
    while _height(function, data, here + length * line, outputs) < level:
        low, high = (length, high) if length < 0 else (low, length)
        length = rng.uniform(low, high)
    return here + length * line


@compiled
def _chain(
    function: Any, data: Array, moves: int, start: Array, axes: Array, count: int, rng: Any
) -> Array:
    here, size = start.copy(), len(start)
    draws, outputs = np.empty((count, size)), np.empty(size + 1)
    _height(function, data, here, outputs)
    for draw in range(count):
        for _ in range(moves * size):
            direction = rng.standard_normal(size)
            line = axes @ direction * (_WIDTH / np.sqrt(direction @ direction))
            here = _move(function, data, here, line, outputs, rng)
        draws[draw] = here
    return draws


def run_slices(
    density: LogDensity, plausible: Callable[[int], Array], settings: Settings
) -> tuple[list[Array], dict[str, Array], float]:
    """As `run_nuts`. The warm-up is shared: all chains' draws give the directions."""
    began = time.perf_counter()
    run = partial(_chain, density.function.ctypes, density.data, _MOVES * settings.thinning)
    rngs = np.random.default_rng(settings.seed).spawn(settings.chains)
    chains = [plausible(seed)[None] for seed in range(settings.chains)]
    axes = np.eye(chains[0].shape[1])
    for count in (*_ROUNDS, settings.draws):
        jobs = [(own[-1], axes, count, rng) for own, rng in zip(chains, rngs, strict=True)]
        # The first job runs alone, and so it is an empty one.
        _, *chains = threaded(lambda job: run(*job), [(chains[0][0], axes, 0, rngs[0]), *jobs])
        z = np.linalg.solve(axes, np.vstack(chains).T)
        axes = axes @ np.linalg.cholesky(np.atleast_2d(np.cov(z)) + 0.01 * np.eye(len(axes)))
    return chains, {}, time.perf_counter() - began
