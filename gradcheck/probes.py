"""The random choices of a check: upstream gradients, directions and nearby points."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from gradcheck import arrays
from gradcheck.arrays import EPS, REAL, Vector
from gradcheck.measures import folded, room, spread

if TYPE_CHECKING:
    from gradcheck.subject.base import Subject
    from gradcheck.subject.slots import Slot

_POOL = 8191
"""Longer vectors repeat this many draws. A prime, so that no axis lines up with the period."""


class Probes:
    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self._unused = np.empty(0)

    def signed(self, count: int) -> Vector:
        """Random signs and magnitudes from 0.5 to 1.5, so that no entry goes unseen."""
        return _tiled(self.period(count), count)

    def period(self, count: int, scale: float = 1.0) -> Vector:
        """The draws that `signed` repeats."""
        wanted = min(count, _POOL)
        if wanted > self._unused.size:  # small requests share one draw
            self._unused = self.rng.random(max(wanted, 256)) - 0.5
            self._unused += np.copysign(0.25, self._unused)
        draws, self._unused = self._unused[:wanted], self._unused[wanted:]
        return draws * (2 * scale)

    def upstream(self, outputs: list[Slot], dtype: str) -> Vector:
        """An upstream that the dtype holds exactly, as it does the sum of any two entries."""
        count = outputs[-1].span.stop
        draws = self.period(count)
        if dtype != "float64":
            grid = 2 * EPS[dtype]
            draws = np.rint(draws / grid) * grid
        u = _tiled(draws, count)
        for slot in outputs:  # an upstream of one sign can nearly cancel, as in a softmax
            first = slot.span.start
            if first + 1 < slot.span.stop and u[first] * u[first + 1] > 0:
                u[first + 1] *= -1
        return u

    def aligned(self, gradient: Vector) -> Vector:
        """A direction in which every entry of the gradient adds to the slope."""
        direction = self.signed(gradient.size)
        return np.where(gradient == 0, direction, np.copysign(direction, gradient))


def steps(subject: Subject, x: Vector, amplitude: float) -> Vector:
    """A small move for each entry: this share of its own scale, and at least a few ulps."""
    result = np.empty_like(x)
    for slot in subject.slots:
        values, eps = x[slot.span], EPS[REAL[slot.form.dtype]]
        width, distance, magnitude = spread(values), room(values), np.abs(values)
        scale = np.minimum(distance, np.maximum(width, 1e-3 * magnitude))
        scale[distance == 0] = min(width, 1.0)
        least = np.maximum(magnitude, (magnitude == 0) * scale) * (2 if eps > 1e-4 else 4) * eps
        result[slot.span] = np.maximum(amplitude * scale, least)
    return result


def inward(x: Vector, move: Vector) -> Vector:
    """The move, turned around where it would take an entry across 0, or outward across ±1."""
    at_edge = room(x) <= np.abs(move)
    toward = np.where(np.abs(x) < 0.5, np.where(x < 0, -1, 1), -np.sign(x))
    return np.where(at_edge, toward * np.abs(move), move)


def held_upstream(outputs: list[Slot], u: Vector) -> Vector:
    return np.concatenate([arrays.rounded(u[slot.span], slot.form.dtype) for slot in outputs])


def dot_repeated(values: Vector, period: Vector) -> float:
    """The dot product with a repeated period, which is never written out."""
    if values.size == period.size:
        return float(values.dot(period))
    rows, rest = folded(values, period.size)
    return float(np.vecdot(rows, period).sum() + rest.dot(period[: rest.size]))


def add_repeated(values: Vector, period: Vector, out: Vector) -> None:
    if values.size == period.size:
        np.add(values, period, out=out)
        return
    for part, target in zip(folded(values, period.size), folded(out, period.size), strict=True):
        np.add(part, period[: part.shape[-1]], out=target)


def _tiled(period: Vector, count: int) -> Vector:
    if count == period.size:
        return period
    out = np.empty(count)
    for part in folded(out, period.size):
        part[...] = period[: part.shape[-1]]
    return out
