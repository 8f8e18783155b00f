"""The mean and two quantiles of each row of many draws, several times faster than by sorting.

A quantile is found by counting the draws below a guess, since counting vectorizes.
"""

import numpy as np

from bayes_maxent.arrays import Array
from bayes_maxent.likelihoods.fast_math import exp
from bayes_maxent.native.cache import compiled, inlined

_STEPS = 2**20  # in one SD: the draws are rounded to that grid
_FURTHEST = 2**30


@inlined
def _linked_mean(row: Array, is_cloglog: bool) -> float:
    """Of the cloglog link's inverse, or else the logistic function."""
    one, total = np.float32(1), np.float32(0)
    if is_cloglog:
        for i in range(len(row)):
            rate = exp(row[i])
            series = rate - rate * rate * (np.float32(1 / 2) - np.float32(1 / 6) * rate)
            total += series if rate < np.float32(0.02) else one - exp(-rate)
    else:
        for i in range(len(row)):
            total += one / (one + exp(-row[i]))
    return float(total) / len(row)


@inlined
def _neighbours(grid: Array, rank: int, guess: float, density: float) -> tuple[int, int]:
    """The values at this rank and the next. `density` is that of the draws around `guess`."""
    low, high, under, upto = -_FURTHEST - 1, _FURTHEST, 0, len(grid)
    for attempt in range(200):
        if upto == rank + 1 or high - low == 1:
            break
        cut, count = np.int32(min(max(guess, low + 1), high - 1)), np.int32(0)
        for i in range(len(grid)):
            count = np.int32(count + np.int32(grid[i] <= cut))
        if count > rank:
            high, upto = int(cut), int(count)
        else:
            low, under = int(cut), int(count)
        if attempt >= 10:  # ties, or far from normal
            guess = (low + high) / 2
        elif low < -_FURTHEST or high == _FURTHEST:
            guess = cut + (rank + 1 - count) / density * (1 + attempt)
        else:
            guess = low + (high - low) * (rank + 1 - under) / (upto - under)
    cut, bottom, top = np.int32(high), np.int32(-_FURTHEST), np.int32(_FURTHEST)
    below, above = bottom, top
    for i in range(len(grid)):
        below = max(below, grid[i] if grid[i] <= cut else bottom)
        above = min(above, grid[i] if grid[i] > cut else top)
    return int(below), int(above if upto == rank + 1 < len(grid) else below)


@compiled
def row_summaries(draws: Array, is_cloglog: bool, ranks: Array, scores: Array, out: Array) -> None:
    """Into `out`: the mean after the link, and the unlinked draws at and after each of two ranks.

    The draws are finite. `scores` are the ranks' quantiles under a standard normal.
    """
    count = draws.shape[1]
    grid = np.empty(count, np.int32)
    density = count / _STEPS * exp(-scores[0] * scores[0] / 2) / 2.5
    for r in range(len(draws)):
        row, total, squares = draws[r], np.float32(0), np.float32(0)
        for i in range(count):
            total += row[i] - row[0]
            squares += (row[i] - row[0]) * (row[i] - row[0])
        shift = total / count
        centre = np.float32(row[0] + shift)
        step = np.sqrt(max(squares / count - shift * shift, 1e-6 * squares / count, 1e-40)) / _STEPS
        scale, end = np.float32(1 / step), np.float32(_FURTHEST)
        for i in range(count):
            grid[i] = np.int32(min(max((row[i] - centre) * scale, -end), end))
        out[r, 0] = _linked_mean(row, is_cloglog)
        for side in range(2):
            below, above = _neighbours(grid, ranks[side], scores[side] * _STEPS, density)
            out[r, 1 + side], out[r, 3 + side] = centre + below * step, centre + above * step
