"""The compiled loops of `Transport`, whose docstring explains the arrays."""

import numpy as np

from bayes_maxent.arrays import Array
from bayes_maxent.native.cache import compiled


@compiled
def _inverse_root(factor: Array, information: Array, weighted: Array, root: Array) -> None:
    """`weighted` becomes DΛ, and `root` the inverse of the Cholesky factor of I + ΛᵀDΛ."""
    size = len(factor)
    for i in range(size):
        for j in range(size):
            total = 0.0
            for k in range(j, size):
                total += information[i, k] * factor[k, j]
            weighted[i, j] = total
    for i in range(size):
        for j in range(i + 1):
            total = 1.0 * (i == j)
            for k in range(i, size):
                total += factor[k, i] * weighted[k, j]
            for k in range(j):
                total -= root[i, k] * root[j, k]
            root[i, j] = total * root[j, j] if j < i else 1 / np.sqrt(total)
    for i in range(size):
        for j in range(i):
            total = 0.0
            for k in range(j, i):
                total -= root[i, k] * root[k, j]
            root[i, j] = total * root[i, i]


@compiled
def _transform(matrix: Array, x: Array, out: Array, transposed: bool) -> None:
    for i in range(len(out)):
        total = 0.0
        for j in range(len(out)):
            total += (matrix[j, i] if transposed else matrix[i, j]) * x[j]
        out[i] = total


@compiled
def _pull(j: int, x: Array, linear: Array, starts: Array, columns: Array, values: Array) -> float:
    total = linear[j]
    for k in range(starts[j], starts[j + 1]):
        total -= values[k] * x[columns[k]]
    return total


@compiled
def _push(j: int, slope: float, of_x: Array, starts: Array, columns: Array, values: Array) -> None:
    for k in range(starts[j], starts[j + 1]):
        of_x[columns[k]] -= values[k] * slope


@compiled
def transport(
    inputs: Array,
    stages: Array,
    information: Array,
    fading: Array,
    linear: Array,
    starts: Array,
    columns: Array,
    values: Array,
) -> Array:
    """From z, the given coordinates and the factors: x, the pulls, and the log density of z."""
    count, known = len(linear), stages[0, 3]
    out = np.empty(known + count + 1)
    x, pulls, density, volume = out[:known], out[known:], 0.0, 1.0
    for i in range(count, known):
        x[i] = inputs[i]
    given = inputs[count]
    for stage in range(len(stages) - 1, -1, -1):
        first, stop, size, at = stages[stage]
        if size == 1:  # the same as below, ten times faster
            sd = inputs[at]
            for i in range(stop - 1, first - 1, -1):
                pulls[i] = _pull(i, x, linear, starts, columns, values)
                kept = 1 / (fading[i, 0] + fading[i, 1] * given**2)
                spread = 1 / np.sqrt(1 + sd * sd * kept * information[i, 0])
                standard = spread * (spread * sd * kept * pulls[i] + inputs[i])
                x[i], density, volume = sd * standard, density - standard**2 / 2, volume * spread
                if volume < 1e-150:
                    density, volume = density + np.log(volume), 1.0
            continue
        factor, v, w = inputs[at : at + size**2].reshape(size, size), np.empty(size), np.empty(size)
        weighted, root = np.zeros((size, size)), np.zeros((size, size))
        for i in range(stop - size, first - 1, -size):
            for j in range(size):
                pulls[i + j] = _pull(i + j, x, linear, starts, columns, values)
            _inverse_root(factor, information[i:], weighted, root)
            _transform(factor, pulls[i:], v, True)
            _transform(root, v, w, False)
            for j in range(size):
                w[j] += inputs[i + j]
            _transform(root, w, v, True)
            _transform(factor, v, x[i : i + size], False)
            for j in range(size):
                density, volume = density - v[j] ** 2 / 2, volume * root[j, j]
            if volume < 1e-150:
                density, volume = density + np.log(volume), 1.0
    out[-1] = density + np.log(volume)
    return out


@compiled
def transport_back(
    slopes: Array,
    out: Array,
    inputs: Array,
    stages: Array,
    information: Array,
    fading: Array,
    linear: Array,
    starts: Array,
    columns: Array,
    values: Array,
) -> Array:
    """From slopes along x and the log density to those along the inputs."""
    count, known, weight = len(linear), stages[0, 3], slopes[-1]
    of_x, pulls, back = slopes[:known].copy(), out[known:], np.zeros(len(inputs))
    for first, stop, size, at in stages:
        if size == 1:
            sd, given, of_sd, of_given = inputs[at], inputs[count], 0.0, 0.0
            for i in range(first, stop):
                kept = 1 / (fading[i, 0] + fading[i, 1] * given**2)
                pull, precision = kept * pulls[i], kept * information[i, 0]
                spread = 1 / np.sqrt(1 + sd * sd * precision)
                centre = spread * sd * pull
                standard = spread * (centre + inputs[i])
                back[i] = slope = spread * (sd * of_x[i] - weight * standard)
                narrowing = precision * sd * spread**2 * (slope * (inputs[i] + 2 * centre) + weight)
                of_sd += of_x[i] * standard + pull * spread * slope - narrowing
                of_given -= (2 * centre * slope - sd * narrowing) * kept * fading[i, 1] * given
                _push(i, sd * spread * slope * kept, of_x, starts, columns, values)
            back[at] += of_sd
            back[count] += of_given
            continue
        factor = inputs[at : at + size**2].reshape(size, size)
        weighted, root = np.zeros((size, size)), np.zeros((size, size))
        v, w, y, a, b = np.empty((5, size))
        for i in range(first, stop, size):
            _inverse_root(factor, information[i:], weighted, root)
            _transform(factor, pulls[i:], v, True)
            _transform(root, v, w, False)
            for j in range(size):
                a[j] = w[j] + inputs[i + j]
            _transform(root, a, v, True)
            _transform(factor, of_x[i:], a, True)
            for j in range(size):
                a[j] -= weight * v[j]
            _transform(root, a, y, False)
            _transform(root, y, a, True)
            _transform(factor, a, b, False)
            for j in range(size):
                back[i + j] = y[j]
                _push(i + j, b[j], of_x, starts, columns, values)
            for j in range(size):  # a row of the factor
                for k in range(size):
                    back[at + j * size + k] += of_x[i + j] * v[k] + pulls[i + j] * a[k]
                _transform(root, weighted[j], b, False)
                for k in range(size):
                    total = weight * b[k]
                    for m in range(size):
                        mixed = inputs[i + max(k, m)] * y[min(k, m)] + y[k] * w[m] + w[k] * y[m]
                        total += b[m] * mixed
                    for m in range(k + 1):
                        back[at + j * size + m] -= total * root[k, m]
    for i in range(count, known):
        back[i] += of_x[i]
    return back


@compiled
def sparse_product(x: Array, starts: Array, columns: Array, values: Array) -> Array:
    out = np.empty(len(starts) - 1)
    for j in range(len(out)):
        total = 0.0
        for k in range(starts[j], starts[j + 1]):
            total += values[k] * x[columns[k]]
        out[j] = total
    return out


@compiled
def transport_each(inputs: Array, arrays: tuple[Array, ...], out: tuple[Array, ...]) -> Array:
    """`transport` and then `sparse_product`, for each row."""
    placed = np.empty((len(inputs), len(out[0]) - 1))
    for row in range(len(inputs)):
        for j, value in enumerate(sparse_product(transport(inputs[row], *arrays), *out)):
            placed[row, j] = value
    return placed


@compiled
def sparse_product_back(
    slopes: Array, out: Array, x: Array, starts: Array, columns: Array, values: Array
) -> Array:
    back = np.zeros(len(x))
    for j in range(len(slopes)):
        _push(j, -slopes[j], back, starts, columns, values)
    return back
