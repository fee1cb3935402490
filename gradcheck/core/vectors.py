"""Flat float64 vectors, in which a complex entry is its real part and then its imaginary part.

A vector is a NumPy array or, for a subject on an accelerator, a tensor there. The checker uses
only what the two have in common, so that numbers alone reach the host.
"""

import math
import operator
import sys
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from gradcheck.core.policy import BFLOAT16, FLOAT64, PRECISION, Precision

Vector = Any
_PIECE = 8192
"""BLAS spreads a longer dot product over threads, which then spin against torch's."""
_CACHED, _WHOLE = 2 * _PIECE, [slice(None)]
_SAFE_SQUARES = 1e-280, 1e280
_SAMPLE = 64
_BFLOAT16_BITS = 8


class Slot(NamedTuple):
    """One differentiated input, or one output, and its place in the flat vector."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    span: slice
    position: int
    """Among the leaves of the inputs, or of the outputs."""

    @property
    def parts(self) -> int:
        return 2 if self.dtype[0] == "c" else 1

    @property
    def length(self) -> int:
        return int(self.span.stop - self.span.start)

    @property
    def precision(self) -> Precision:
        return PRECISION[self.dtype]


def slots_of(members: Iterable[tuple[str, str, tuple[int, ...], int]]) -> list[Slot]:
    """Lay these arrays end to end."""
    slots, start = [], 0
    for name, dtype, shape, position in members:
        length = math.prod(shape) * (2 if dtype[0] == "c" else 1)
        slots.append(Slot(name, dtype, shape, slice(start, start := start + length), position))
    return slots


def xp(vector: Vector) -> Any:
    """The namespace of the vector's functions."""
    return np if type(vector) is np.ndarray else sys.modules["torch"]


def to_host(vector: Vector) -> Any:
    return vector if type(vector) is np.ndarray else vector.numpy(force=True)


def placed(values: Vector, like: Vector) -> Vector:
    """The same numbers where the other vector is."""
    if type(like) is np.ndarray:
        return to_host(values)
    return (xp(like).tensor(values) if type(values) is np.ndarray else values).to(like.device)


def pieces(vector: Vector) -> list[slice]:
    """Parts on which a formula's temporaries stay in the cache, and need no fresh memory."""
    if type(vector) is not np.ndarray or vector.size <= _CACHED:
        return _WHOLE
    return [slice(start, start + _CACHED) for start in range(0, len(vector), _CACHED)]


def piecewise(formula: Callable[..., Vector], *vectors: Vector) -> Vector:
    """An entrywise formula of these vectors."""
    if (parts := pieces(vectors[0])) is _WHOLE:
        return formula(*vectors)
    result = np.empty_like(vectors[0])
    for part in parts:
        result[part] = formula(*(vector[part] for vector in vectors))
    return result


def norm_of(formula: Callable[..., Vector], *vectors: Vector) -> float:
    """The norm of an entrywise formula of these vectors."""
    if (parts := pieces(vectors[0])) is _WHOLE:
        return norm(formula(*vectors))
    sizes = [norm(formula(*(vector[part] for vector in vectors))) for part in parts]
    return norm(np.array(sizes))


def distance(a: Vector, b: Vector) -> float:
    return norm_of(operator.sub, a, b)


def dot_of_gap(weights: Vector, a: Vector, b: Vector) -> float:
    """weights @ (a - b)"""
    return sum([dot(weights[part], a[part] - b[part]) for part in pieces(a)])


def dot(a: Vector, b: Vector) -> float:
    if type(a) is not np.ndarray or len(a) <= _PIECE:
        return float(a.dot(b))
    whole = len(a) - len(a) % _PIECE
    rows = np.vecdot(a[:whole].reshape(-1, _PIECE), b[:whole].reshape(-1, _PIECE))
    return float(rows.sum() + a[whole:].dot(b[whole:]))


def extremes(vector: Vector) -> tuple[float, float]:
    """The least and the greatest entry, by way of their places, which NumPy finds sooner."""
    return float(vector[vector.argmin()]), float(vector[vector.argmax()])


def peak(vector: Vector) -> float:
    """The largest magnitude. NaN if there is one."""
    low, high = extremes(vector) if len(vector) else (0.0, 0.0)
    return max(high, -low)


def norm(vector: Vector) -> float:
    """The Euclidean norm, also where the squares would overflow or vanish."""
    square = dot(vector, vector)
    if _SAFE_SQUARES[0] < square < _SAFE_SQUARES[1]:
        return math.sqrt(square)
    largest = peak(vector)
    return largest * norm(vector / largest) if 0 < largest < math.inf else largest


def rms(numbers: Iterable[float]) -> float:
    values = list(numbers)
    return math.hypot(*values) / math.sqrt(len(values) or 1)


def finite(vector: Vector) -> bool:
    return math.isfinite(dot(vector, vector)) or bool(xp(vector).isfinite(vector).all())


def sample(vector: Vector) -> list[float]:
    """Some entries in rising order. The odd stride keeps clear of a single column."""
    return sorted(vector[:: len(vector) // _SAMPLE | 1].tolist())


def rounded(vector: Vector, precision: Precision) -> Vector:
    """The nearest numbers that the dtype can hold."""
    if precision is FLOAT64:
        return vector
    if type(vector) is not np.ndarray:
        return vector.to(getattr(xp(vector), precision.name)).double()
    if precision is BFLOAT16:
        fraction, exponent = np.frexp(vector)
        return np.ldexp(np.rint(fraction * 2**_BFLOAT16_BITS), exponent - _BFLOAT16_BITS)
    return piecewise(lambda part: part.astype(precision.name).astype(np.float64), vector)


def held(vector: Vector, slots: list[Slot]) -> Vector:
    """The nearest vector that the slots' dtypes can hold."""
    if len(precisions := {PRECISION[slot.dtype] for slot in slots}) == 1:
        return rounded(vector, precisions.pop())
    return xp(vector).concatenate([rounded(vector[s.span], s.precision) for s in slots])


def coarsest(precisions: Iterable[Precision]) -> Precision:
    return max(precisions, key=lambda precision: precision.eps)
