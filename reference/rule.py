"""The perceptron rule, as one compiled loop over dense or sparse rows."""

import numpy as np

from reference.compiled import compiled, prefetch
from reference.types import Array

AHEAD = 8
"""Shuffled rows lie far apart in memory, so each is requested this many steps early."""


@compiled
def apply_rule(
    values: Array,
    columns: Array | None,
    starts: Array,
    y: Array,
    sample_weight: Array | None,
    order: Array,
    weights: Array,
    total: Array,
    rate: float,
    l2: float,
    clip: float,
) -> tuple[float, float, float, float]:
    """For each row in order: z = x·w + b, and on a mistake w += rate (y - ŷ) x, b += rate (y - ŷ).

    Row r is values[starts[r]:starts[r + 1]], in these `columns` or, for None, in all of them.
    `weights` is w followed by b. Unless `total` is empty, the weights after each step are added
    to it. A row's `sample_weight` multiplies its error y - ŷ, and so its loss, its step and what it
    counts for as a mistake. Returns the summed loss and mistakes, and the last row's z and error.

    A step costs only the row's own entries, because two things are put off until `_settle`:
    L2's shrinking, by keeping w as scale * (stored w), and the additions to `total`.
    """
    w, bias = weights[:-1], len(weights) - 1
    scale, scale_sum = 1.0, 0.0
    loss, mistakes, z, error = 0.0, 0.0, 0.0, 0.0
    for step in range(len(order)):
        if step + AHEAD < len(order):
            _request(values, columns, starts, order[step + AHEAD])
        if step + 2 * AHEAD < len(order):
            prefetch(starts, order[step + 2 * AHEAD])
            prefetch(y, order[step + 2 * AHEAD])
        row = order[step]
        first, size = starts[row], starts[row + 1] - starts[row]

        dot = weights.dtype.type(0)
        for k in range(size):
            dot += values[first + k] * w[k if columns is None else columns[first + k]]
        z = scale * dot + weights[bias]
        error = y[row] - (1.0 if z >= 0 else 0.0)
        if sample_weight is not None:
            error *= sample_weight[row]
        loss -= error * z
        mistakes += abs(error)

        if l2 > 0 and clip < np.inf:  # a clipped L2 term is no plain shrinking: visit every weight
            _settle(w, total, scale, scale_sum)
            scale_sum = 0.0
            gradient = l2 * w
            for k in range(size):
                gradient[k if columns is None else columns[first + k]] -= error * values[first + k]
            for j in range(bias):
                w[j] -= rate * min(max(gradient[j], -clip), clip)
        else:
            scale *= 1 - rate * l2
            if scale < 0.5:
                _settle(w, total, scale, scale_sum)
                scale, scale_sum = 1.0, 0.0
            if error != 0:
                stride = rate / scale
                for k in range(size):
                    j = k if columns is None else columns[first + k]
                    move = stride * min(max(error * values[first + k], -clip), clip)
                    w[j] += move
                    if len(total):
                        total[j] -= scale_sum * move  # the steps so far did not have this move
        weights[bias] += rate * min(max(error, -clip), clip)
        scale_sum += scale
        if len(total):
            total[bias] += weights[bias]
    _settle(w, total, scale, scale_sum)
    return loss, mistakes, z, error


@compiled
def _settle(w: Array, total: Array, scale: float, scale_sum: float) -> None:
    for j in range(len(w)):
        if len(total):
            total[j] += scale_sum * w[j]
        w[j] *= scale


@compiled
def _request(values: Array, columns: Array | None, starts: Array, row: int) -> None:
    for entry in range(starts[row], starts[row + 1], np.uint64(64 // values.itemsize)):
        prefetch(values, entry)
        if columns is not None:
            prefetch(columns, entry)
