"""One name's values in both runs, now and a step ago, and how far apart they have been."""

from __future__ import annotations

from collections import deque
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradcheck.arrays import EPS, REAL, SMALLEST, Vector
from gradcheck.measures import norm, peak
from gradcheck.training.runs import Value

MEMORY = 30
"""How many steps count as recent."""
OPENING = 3
"""How many steps count as the first, in which there is no history to go by."""


class Reading(NamedTuple):
    a: Vector
    b: Vector
    difference: Vector
    gap: float
    """The largest entry of the difference."""
    size: float
    """The largest entry of either value."""


class Track:
    def __init__(self, name: str, value: Value) -> None:
        self.name, self.form = name, value.form
        self.is_loss = "loss" in name.lower() and value.form.length == 1
        self.steps = 0
        self.eps = 0.0
        """The spacing of the coarsest precision seen in either run; 0 for whole numbers."""
        self.tiny = 0.0
        """The spacing of that precision where it underflows."""
        self.scale = 0.0
        """The largest size so far."""
        self.peaks = np.zeros(len(value.numbers))
        """Each entry's largest size so far."""
        self.gaps: deque[float] = deque([0.0], maxlen=MEMORY)
        self.sizes: deque[float] = deque([0.0], maxlen=MEMORY)
        self.now = self.before = Reading(self.peaks, self.peaks, self.peaks, 0.0, 0.0)

    def read(self, a: Value, b: Value) -> None:
        self.gaps.append(self.now.gap)
        self.sizes.append(self.now.size)
        difference = a.numbers - b.numbers
        gap, magnitudes = peak(difference), np.abs(a.numbers)
        if gap:
            np.maximum(magnitudes, np.abs(b.numbers), out=magnitudes)
        reading = Reading(a.numbers, b.numbers, difference, gap, float(magnitudes.max()))
        if not self.steps:
            self.peaks = self.peaks.copy()  # the zeros stay, as the step before the first
        self.before, self.now = self.now, reading
        self.steps += 1
        np.maximum(self.peaks, magnitudes, out=self.peaks)
        self.scale = max(self.scale, reading.size)
        if self.steps <= OPENING or (reading.gap and not self.before.gap) or not self.eps:
            for value in a, b:
                if dtype := _precision(value, look_inside=0 < reading.gap < reading.size / 10):
                    self._coarsen(dtype)
        if self.is_loss and self.steps == 1 and (dtype := _short_loss(reading)):
            self._coarsen(dtype)

    def _coarsen(self, dtype: str) -> None:
        self.eps = max(self.eps, EPS[dtype])
        self.tiny = max(self.tiny, SMALLEST[dtype] * EPS[dtype])

    @property
    def move(self) -> Vector:
        """How the value changed in this step."""
        return self.now.b - self.before.b

    @property
    def added(self) -> Vector:
        """How the difference changed in this step."""
        return self.now.difference - self.before.difference

    @property
    def drift(self) -> float:
        """The gap as a share of the largest size so far."""
        return self.now.gap / self.scale if self.scale else 0.0


def alignment(u: Vector, v: Vector) -> float:
    """The cosine of their angle."""
    along_u, along_v = norm(u), norm(v)
    return float(u / along_u @ v) / along_v if along_u and along_v else 0.0


def _precision(value: Value, look_inside: bool) -> str | None:
    """The dtype that the numbers were rounded to, which `.item()` or `.float()` may have hidden."""
    declared = REAL.get(value.form.dtype)
    if declared is None or not look_inside:
        return declared
    sample = value.numbers[np.flatnonzero(value.numbers)[:1000]]
    if not (len(sample) and np.isfinite(sample).all()):
        return declared
    used, exponents = _bits(sample), np.frexp(sample)[1]
    longest = int(used.max())
    if 16 < longest <= 24 and declared == "float64":
        return "float32"
    # Exact numbers such as 3 and 0.25 are short too, and so is what a cancellation leaves. Those
    # lie on one grid, while rounded numbers use all their bits however small they are.
    small = used[exponents < exponents.max() - 1]
    rounded = len(small) >= 3 and np.mean(small >= longest - 1) >= 0.4
    hidden = {8: "bfloat16", 11: "float16"}.get(longest) if rounded else None
    return hidden if hidden and EPS[hidden] > EPS[declared] else declared


def _short_loss(first: Reading) -> str | None:
    """The 16-bit dtype of a first loss that is the other run's, rounded, behind an `.item()`."""
    pair = np.concatenate([first.a, first.b])
    if not (0 < first.gap < first.size / 10) or (pair == pair.round()).any():
        return None
    short, long = sorted(_bits(pair))
    dtype = "bfloat16" if short <= 8 else "float16"
    # Fewer bits than this are more likely an exact number, such as 0.75.
    return dtype if 4 < short <= 11 < long and first.gap < 2 * EPS[dtype] * first.size else None


def _bits(values: Vector) -> NDArray[np.int32]:
    """How many bits each number uses, from its first 1 to its last."""
    digits = np.abs(np.ldexp(np.frexp(values)[0], 53)).astype(np.int64)
    return np.asarray(54 - np.frexp(digits & -digits)[1])
