"""The compiled loops of `Transport`, whose docstring explains the arrays."""

from typing import Any

import numpy as np

from bayes_maxent.arrays import Array
from bayes_maxent.inference.mixed.transport import Transport
from bayes_maxent.native.cache import compiled, inlined


@inlined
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


@inlined
def _transform(matrix: Array, x: Array, out: Array, transposed: bool) -> None:
    for i in range(len(out)):
        total = 0.0
        for j in range(len(out)):
            total += (matrix[j, i] if transposed else matrix[i, j]) * x[j]
        out[i] = total


@inlined
def _pull(j: int, x: Array, linear: Array, starts: Array, columns: Array, values: Array) -> float:
    total = linear[j]
    for k in range(starts[j], starts[j + 1]):
        total -= values[k] * x[columns[k]]
    return total


@inlined
def _push(j: int, slope: float, of_x: Array, starts: Array, columns: Array, values: Array) -> None:
    for k in range(starts[j], starts[j + 1]):
        of_x[columns[k]] -= values[k] * slope


@inlined
def _stage(stages: Array, number: int) -> tuple[int, int, int, int]:
    return stages[number, 0], stages[number, 1], stages[number, 2], stages[number, 3]


@inlined
def _transport(inputs: Array, own: Transport) -> Array:
    """From z, the given coordinates and the factors: x, the pulls, and the log density of z."""
    stages, information, fading, linear = own.stages, own.information, own.fading, own.linear
    starts, columns, values = own.starts, own.columns, own.values
    count, known = len(linear), stages[0, 3]
    out = np.empty(known + count + 1)
    x, pulls, density, volume = out[:known], out[known:], 0.0, 1.0
    for i in range(count, known):
        x[i] = inputs[i]
    given = inputs[count]
    for stage in range(len(stages) - 1, -1, -1):
        first, stop, size, at = _stage(stages, stage)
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


@inlined
def _transport_back(of_x: Array, out: Array, inputs: Array, own: Transport) -> Array:
    """From slopes along x to those along the inputs, with the log density's own added."""
    stages, information, fading = own.stages, own.information, own.fading
    starts, columns, values = own.starts, own.columns, own.values
    count, known = len(own.linear), stages[0, 3]
    pulls, back = out[known:], np.zeros(len(inputs))
    for stage in range(len(stages)):
        first, stop, size, at = _stage(stages, stage)
        if size == 1:
            sd, given, of_sd, of_given = inputs[at], inputs[count], 0.0, 0.0
            for i in range(first, stop):
                kept = 1 / (fading[i, 0] + fading[i, 1] * given**2)
                pull, precision = kept * pulls[i], kept * information[i, 0]
                spread = 1 / np.sqrt(1 + sd * sd * precision)
                centre = spread * sd * pull
                standard = spread * (centre + inputs[i])
                back[i] = slope = spread * (sd * of_x[i] - standard)
                narrowing = precision * sd * spread**2 * (slope * (inputs[i] + 2 * centre) + 1)
                of_sd += of_x[i] * standard + pull * spread * slope - narrowing
                of_given -= (2 * centre * slope - sd * narrowing) * kept * fading[i, 1] * given
                _push(i, sd * spread * slope * kept, of_x, starts, columns, values)
            back[at] += of_sd
            back[count] += of_given
            continue
        factor = inputs[at : at + size**2].reshape(size, size)
        weighted, root = np.zeros((size, size)), np.zeros((size, size))
        v, w, y, a, b = (
            np.empty(size),
            np.empty(size),
            np.empty(size),
            np.empty(size),
            np.empty(size),
        )
        for i in range(first, stop, size):
            _inverse_root(factor, information[i:], weighted, root)
            _transform(factor, pulls[i:], v, True)
            _transform(root, v, w, False)
            for j in range(size):
                a[j] = w[j] + inputs[i + j]
            _transform(root, a, v, True)
            _transform(factor, of_x[i:], a, True)
            for j in range(size):
                a[j] -= v[j]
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
                    total = b[k]
                    for m in range(size):
                        mixed = inputs[i + max(k, m)] * y[min(k, m)] + y[k] * w[m] + w[k] * y[m]
                        total += b[m] * mixed
                    for m in range(k + 1):
                        back[at + j * size + m] -= total * root[k, m]
    for i in range(count, known):
        back[i] += of_x[i]
    return back


@inlined
def dilution(variances: Any) -> Any:
    """About how much effects of that variance flatten a logistic curve."""
    return np.sqrt(1 + variances / 3)


@inlined
def _free_values(position: Array, own: Transport) -> tuple[float, Array]:
    """The log prior and log-Jacobian of the entries. And for each entry: its row's SD, or else
    its ratio to the row's last; that value's slope; the log-Jacobian's slope; and, for an SD,
    the length of the row's ratios.

    The data tell log(1 + (SD / unit)²) with about the same error, `step`, at every SD. That is the
    angle's size, rounded off at 0. The SD takes its sign, so nothing is in the way there.
    """
    found, log_density = np.zeros((4, len(own.origin))), 0.0
    for e in range(len(own.origin)):
        step = own.step[e]
        angle = own.origin[e] + step * position[len(own.linear) + e]
        if own.is_sd[e]:
            length = np.sqrt(angle * angle + step * step)
            excess = np.expm1(angle * angle / (length + step))
            growth = (1 + excess) * angle / (2 * excess * length)  # of the SD's log
            found[0, e] = np.sign(angle) * own.unit[e] * np.sqrt(excess)
            found[1, e] = step * found[0, e] * growth
            found[2, e] = step * (angle / length + 1 / angle - growth - angle / (length * length))
            log_density += np.log((1 + excess) * abs(angle) / (length * np.sqrt(excess)))
        else:
            found[0, e], found[1, e] = np.sinh(angle), step * np.cosh(angle)
            found[2, e] = step * np.tanh(angle)
            found[3, own.leader[e]] += found[0, e] * found[0, e]
            log_density += np.log(np.cosh(angle))
    for e in range(len(own.origin)):
        if own.is_sd[e]:
            found[3, e], standard = np.sqrt(1 + found[3, e]), found[0, e] / own.scales[e]
            log_density -= (own.dfs[e] + 1) / 2 * np.log1p(standard * standard / own.dfs[e])
            log_density -= own.powers[e] * np.log(found[3, e])
    return log_density, found


@inlined
def place(position: Array, sds: Array, own: Transport) -> tuple[float, Array, Array, Array, Array]:
    """The log density, under a normal prior on u with these SDs and without the likelihood;
    u, θ and the effects; the entries; and the inputs and the result of `_transport`."""
    count, size, groupings = len(own.linear), len(sds), len(own.to_variances)
    log_density, free = _free_values(position, own)
    entries = np.empty(len(own.origin))
    inputs = np.zeros(count + groupings + size + len(own.to_factors))
    for i in range(count):
        inputs[i] = position[i]
    for j in range(size):
        inputs[count + groupings + j] = sds[j]
    for e in range(len(entries)):
        ratio = 1.0 if own.is_sd[e] else free[0, e]
        entries[e] = free[0, own.leader[e]] * ratio / free[3, own.leader[e]]
        for k in range(groupings):
            inputs[count + k] += own.to_variances[k, e] * entries[e] * entries[e]
        for k in range(len(own.to_factors)):
            inputs[count + groupings + size + k] += own.to_factors[k, e] * entries[e]
    for k in range(groupings):
        inputs[count + k] = dilution(inputs[count + k])
    x, placed = _transport(inputs, own), np.empty(size + len(own.offset))
    for j in range(len(placed)):
        total = own.mean[j] if j < size else own.offset[j - size]
        for k in range(own.out_starts[j], own.out_starts[j + 1]):
            total += own.out_values[k] * x[own.out_columns[k]]
        placed[j] = total
    return log_density + x[-1], placed, entries, inputs, x


@inlined
def place_back(
    position: Array,
    own: Transport,
    entries: Array,
    inputs: Array,
    x: Array,
    of_placed: Array,
    of_position: Array,
    of_sds: Array,
) -> None:
    """Adds the slopes that follow from `of_placed`, and those of the log density of `place`.

    `of_sds` is along their logs.
    """
    count, size, groupings = len(own.linear), len(of_sds), len(own.to_variances)
    of_x = np.zeros(len(x))
    for j in range(len(of_placed)):
        _push(j, -of_placed[j], of_x, own.out_starts, own.out_columns, own.out_values)
    back, free = _transport_back(of_x, x, inputs, own), _free_values(position, own)[1]
    for i in range(count):
        of_position[i] = back[i]
    for j in range(size):
        of_sds[j] += back[count + groupings + j] * inputs[count + groupings + j]
    of_entries, of_rows = np.zeros(len(entries)), np.zeros(len(entries))
    for e in range(len(entries)):
        for k in range(groupings):
            of_entries[e] += (
                back[count + k] * own.to_variances[k, e] * entries[e] / (3 * inputs[count + k])
            )
        for k in range(len(own.to_factors)):
            of_entries[e] += back[count + groupings + size + k] * own.to_factors[k, e]
        ratio = 1.0 if own.is_sd[e] else free[0, e]
        of_rows[own.leader[e]] += of_entries[e] * ratio / free[3, own.leader[e]]
    for e in range(len(entries)):
        sd, length, of_sd = free[0, own.leader[e]], free[3, own.leader[e]], of_rows[own.leader[e]]
        if own.is_sd[e]:
            spread = own.dfs[e] * own.scales[e] * own.scales[e]
            slope = of_sd - (own.dfs[e] + 1) * sd / (spread + sd * sd)
        else:
            slope = (
                of_entries[e] * sd - (of_sd * sd + own.powers[e]) * free[0, e] / length
            ) / length
        of_position[count + e] = slope * free[1, e] + free[2, e]


@compiled
def place_each(positions: Array, sds: Array, own: Transport, placed: Array, entries: Array) -> None:
    for row in range(len(positions)):
        found = place(positions[row], sds[row], own)
        for j in range(placed.shape[1]):
            placed[row, j] = found[1][j]
        for e in range(entries.shape[1]):
            entries[row, e] = found[2][e]
