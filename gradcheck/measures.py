"""Sizes of vectors, and the few thresholds that every stage shares."""

from __future__ import annotations

import math

import numpy as np

from gradcheck.arrays import EPS, Vector

_PIECE = 8192
LEAST_FAULT = 1e-6
"""A gap below this share of a gradient, such as a float32 constant leaves, is never a fault."""
WORST_RESOLUTION = 0.5
WORST_ROUNDING = 0.125
"""No dtype, hidden or declared, explains a larger share of a well-conditioned gradient."""


def harmless(dtype: str) -> float:
    """The share of a gradient that any honest kernel may be off by: 1e-5 in float32."""
    return float(max(LEAST_FAULT, EPS[dtype] ** 0.7))


def heavy(dtype: str) -> float:
    """The share of a gradient at which rounding is itself a fault: half of the digits."""
    return max(LEAST_FAULT, math.sqrt(EPS[dtype]), 16 * EPS[dtype])


def dot(a: Vector, b: Vector) -> float:
    """In pieces that BLAS does not spread over threads, which would then spin against torch's."""
    if a.size <= _PIECE:
        return float(a.dot(b))
    (a_rows, a_rest), (b_rows, b_rest) = folded(a, _PIECE), folded(b, _PIECE)
    return float(np.vecdot(a_rows, b_rows).sum() + a_rest.dot(b_rest))


def folded(values: Vector, width: int) -> tuple[Vector, Vector]:
    """Views of the whole rows of this width, and of what is left."""
    whole = values.size - values.size % width
    return values[:whole].reshape(-1, width), values[whole:]


def extremes(vector: Vector) -> tuple[float, float]:
    """The greatest and the least entry, by way of their places, which NumPy finds sooner."""
    return vector.item(vector.argmax()), vector.item(vector.argmin())


def peak(vector: Vector) -> float:
    """The largest magnitude. NaN if there is one."""
    high, low = extremes(vector)
    return max(high, -low)


def norm(vector: Vector) -> float:
    """The Euclidean norm, also where the squares would overflow or vanish."""
    square = float(vector.dot(vector)) if vector.size <= _PIECE else dot(vector, vector)
    if 1e-280 < square < 1e280:
        return math.sqrt(square)
    largest = peak(vector) if vector.size else 0.0
    if not 0 < largest < math.inf:
        return largest
    return largest * norm(vector / largest)


def sizes(vector: Vector) -> Vector:
    """Both measures at once: the first sees one wrong entry, the second many slightly wrong."""
    return np.array([peak(vector), norm(vector)])


def finite(vector: Vector) -> bool:
    return math.isfinite(dot(vector, vector)) or bool(np.isfinite(vector).all())


def spread(values: Vector) -> float:
    """The scale on which an input varies."""
    high, low = extremes(values)
    return (high - low) / 4 or abs(high) or 1.0


def room(values: Vector) -> Vector:
    """How far each entry is from 0 and ±1, where domains usually end. Zero on them."""
    magnitude = np.abs(values)
    return np.asarray(np.minimum(magnitude, np.abs(magnitude - 1)))
