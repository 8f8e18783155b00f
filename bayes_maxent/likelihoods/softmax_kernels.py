"""The compiled loops of `Softmax`, whose docstring explains the arrays."""

import numpy as np

from bayes_maxent.arrays import Array
from bayes_maxent.likelihoods.fast_math import softmax_residuals
from bayes_maxent.native.cache import compiled, inlined


@inlined
def _add_utilities(eta: Array, panel: Array, weights: Array) -> None:
    """eta += weights @ panel, four features at a time to spare loads and stores."""
    fours = len(panel) - len(panel) % 4
    for j in range(0, fours, 4):
        a, b, c, d = panel[j], panel[j + 1], panel[j + 2], panel[j + 3]
        wa, wb, wc, wd = weights[j], weights[j + 1], weights[j + 2], weights[j + 3]
        for i in range(len(eta)):
            eta[i] += wa * a[i] + wb * b[i] + wc * c[i] + wd * d[i]
    for j in range(fours, len(panel)):
        a, wa = panel[j], weights[j]
        for i in range(len(eta)):
            eta[i] += wa * a[i]


@inlined
def _add_gradient(gradient: Array, panel: Array, residuals: Array) -> None:
    """gradient += panel @ residuals."""
    fours, zero = len(panel) - len(panel) % 4, panel.dtype.type(0)
    for j in range(0, fours, 4):
        a, b, c, d = panel[j], panel[j + 1], panel[j + 2], panel[j + 3]
        sa, sb, sc, sd = zero, zero, zero, zero
        for i in range(len(residuals)):
            sa += a[i] * residuals[i]
            sb += b[i] * residuals[i]
            sc += c[i] * residuals[i]
            sd += d[i] * residuals[i]
        gradient[j] += sa
        gradient[j + 1] += sb
        gradient[j + 2] += sc
        gradient[j + 3] += sd
    for j in range(fours, len(panel)):
        a, sa = panel[j], zero
        for i in range(len(residuals)):
            sa += a[i] * residuals[i]
        gradient[j] += sa


@inlined
def _most_slots(starts: Array) -> int:
    most = 0
    for block in range(len(starts) - 1):
        most = max(most, starts[block + 1] - starts[block])
    return most


@compiled
def softmax_kernel(
    theta: Array,
    panels: Array,
    slots: Array,
    starts: Array,
    offsets: Array,
    counts: Array,
    totals: Array,
) -> tuple[float, Array]:
    """Value and gradient in one pass, a block at a time so that it stays in the cache."""
    _, features, sets = panels.shape
    weights = theta.astype(panels.dtype).reshape(-1, features)
    gradient = np.zeros(weights.shape)
    utilities = np.empty((_most_slots(starts), sets), panels.dtype)
    scratch = np.empty((3, sets), panels.dtype)
    value = 0.0
    for block in range(len(totals)):
        first, last = starts[block], starts[block + 1]
        for slot in range(first, last):
            eta, offset = utilities[slot - first], offsets[slot]
            for i in range(sets):
                eta[i] = offset[i]
            _add_utilities(eta, panels[slots[slot, 0]], weights[slots[slot, 1]])
        value += softmax_residuals(
            utilities[: last - first], counts[first:last], totals[block], scratch
        )
        for slot in range(first, last):
            _add_gradient(gradient[slots[slot, 1]], panels[slots[slot, 0]], utilities[slot - first])
    return value, gradient.ravel()


@compiled
def softmax_values(
    weights: Array,
    panels: Array,
    slots: Array,
    starts: Array,
    offsets: Array,
    counts: Array,
    totals: Array,
) -> Array:
    """Values at many θ, given as (rows of θ, draws, features), through matrix products."""
    draws, sets = weights.shape[1], panels.shape[2]
    products = np.empty((_most_slots(starts), draws, sets), panels.dtype)
    utilities = np.empty((len(products), sets), panels.dtype)
    scratch = np.empty((3, sets), panels.dtype)
    values = np.zeros(draws)
    for block in range(len(totals)):
        first, last = starts[block], starts[block + 1]
        for slot in range(first, last):
            np.dot(weights[slots[slot, 1]], panels[slots[slot, 0]], products[slot - first])
        for draw in range(draws):
            for k in range(last - first):
                eta, product, offset = utilities[k], products[k, draw], offsets[first + k]
                for i in range(sets):
                    eta[i] = product[i] + offset[i]
            values[draw] += softmax_residuals(
                utilities[: last - first], counts[first:last], totals[block], scratch
            )
    return values


@compiled
def grouped_softmax_kernel(
    point: Array,
    panels: Array,
    slots: Array,
    starts: Array,
    offsets: Array,
    counts: Array,
    totals: Array,
    loadings: Array,
    places: Array,
    values: Array,
) -> tuple[float, Array]:
    """As `softmax_kernel`, with effects after θ. Each set's value goes to `values`, if any."""
    _, features, sets = panels.shape
    weights, gradient = point.astype(panels.dtype), np.zeros(len(point))
    utilities = np.empty((_most_slots(starts), sets), panels.dtype)
    scratch = np.empty((3, sets), panels.dtype)
    value = 0.0
    for block in range(len(totals)):
        first, last = starts[block], starts[block + 1]
        for slot in range(first, last):
            panel, row = slots[slot, 0], slots[slot, 1]
            eta, offset, effects = utilities[slot - first], offsets[slot], weights[row:]
            for i in range(sets):
                eta[i] = offset[i]
            _add_utilities(eta, panels[panel], weights[row * features :])
            for j in range(loadings.shape[1]):
                loading, place = loadings[panel, j], places[block, j]
                for i in range(sets):
                    eta[i] += loading[i] * effects[place[i]]
        value += softmax_residuals(
            utilities[: last - first], counts[first:last], totals[block], scratch
        )
        if len(values):
            for i in range(sets):
                values[block, i] = scratch[2, i]
        for slot in range(first, last):
            panel, row = slots[slot, 0], slots[slot, 1]
            residuals, slopes = utilities[slot - first], gradient[row:]
            _add_gradient(gradient[row * features :], panels[panel], residuals)
            for j in range(loadings.shape[1]):
                loading, place = loadings[panel, j], places[block, j]
                for i in range(sets):
                    slopes[place[i]] += loading[i] * residuals[i]
    return value, gradient
