"""Walks a ladder of steps along a line, and picks the one whose slope can be trusted most.

Large steps suffer from curvature and kinks, small ones from rounding, and nothing is assumed about
where one ends and the other begins.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gradcheck.arrays import EPS, REAL, SMALLEST
from gradcheck.measures import norm, peak
from gradcheck.oracle.line import Line, Slope

CONFIDENCE = 4.0
"""A gap counts when it is this many times its estimated error."""
EXACT = 1e-8
"""Agreement to this share of the gradient needs no further analysis."""


class Choice(NamedTuple):
    slope: Slope
    settled: bool = False
    """It agrees with the claim so closely that no other direction is needed."""


def climb(line: Line, size: float) -> Choice | None:
    """The best slope, for a gradient of this size. None if every step leaves the domain."""
    slopes: list[Slope] = []
    for run in _runs(line):
        for step in run:
            if (slope := line.slope(step)) is None:
                continue
            floor = line.rounding() * line.ratio / step + line.claim.eps * slope.signal / 3
            slope = slope._replace(error=max(slope.error, floor))
            exact = max(slope.error, abs(slope.gap)) <= EXACT * size
            still = slope.flat and step >= 1 and (not size or size <= floor)
            if exact or (still and step == run[0]):
                return Choice(slope if size else slope._replace(error=0.0), settled=True)
            slopes.append(slope)
    if not slopes:
        return None
    slopes = _with_noise(sorted(slopes, reverse=True))
    usable = [
        s for i, s in enumerate(slopes) if credible(line, s) and not _refuted(line, slopes, i)
    ]
    if not usable:
        return Choice(min(slopes, key=lambda s: max(s.error, abs(s.gap))))
    best = min(usable, key=_error)
    rivals = [
        s
        for s in usable
        if _conflict(s, best) and s.error <= 0.05 * max(size, s.signal, best.signal)
    ]
    best = _either(line, best, min(rivals, key=_error)) if rivals else best
    # Where digits are to spare, a smaller step keeps other directions clear of kinks as well.
    spare = EXACT / 10 * max(size, best.signal)
    safe = [s for s in usable if s.error <= spare and not s.flat and not _conflict(s, best)]
    return Choice(min([best, *(s for s in safe if s.step > best.step / 300)]))


def follow(line: Line, guide: Slope) -> Slope | None:
    """The slope along another line at the guide's step or, if a kink lies within it, just below."""
    found = []
    for k in range(5):
        step, noise = guide.step / line.ratio**k, guide.error * line.ratio**k
        if slope := line.slope(step):
            found.append(slope._replace(error=max(slope.error, noise)))
            if slope.error <= 4 * line.ratio * noise:
                break
    return min(found, key=_error, default=None)


def credible(line: Line, slope: Slope, signal: float = 0.0) -> bool:
    """Whether the forward looks like a line at this step, or is constant up to its rounding."""
    noise = slope.error * slope.step / line.ratio
    constant = noise <= min(300, 0.05 / line.claim.eps) * line.rounding()
    return constant or slope.error <= 0.1 * max(signal, slope.signal)


def _runs(line: Line) -> Iterator[list[float]]:
    """Steps from above the entries' size down to their last digits, and likewise from 1."""
    q, real = line.ratio, REAL[line.slot.form.dtype]
    magnitude = peak(line.claim.x[line.slot.span][line.entries]) or 1.0

    def run(top: float, bottom: float) -> list[float]:
        high, low = (math.floor(math.log(h, q)) for h in (min(top, 1e300), max(bottom, 1e-305)))
        return [0.83 * q**k for k in range(high + 1, low, -1)]

    yield run(8 * magnitude, max(magnitude, SMALLEST[real]) * EPS[real] * q * q * 2)
    if magnitude < 1 / 8:
        yield run(8, max(8 * q * magnitude, line.claim.eps * q * q))


def _with_noise(slopes: list[Slope]) -> list[Slope]:
    """Whatever disturbs the output at a smaller step also disturbs it at a larger one."""
    noise, result = 0.0, []
    for slope in reversed(slopes):
        noise = max(noise, slope.error * slope.step)
        result.append(slope._replace(error=noise / slope.step))
    return result[::-1]


def _refuted(line: Line, slopes: list[Slope], i: int) -> bool:
    """Whether smaller steps give another slope, and rounding inside the forward cannot be why."""
    slope, finer = slopes[i], slopes[i + 1 :]
    against = [j for j, s in enumerate(finer) if _conflict(s, slope) and credible(line, s)]
    if not against:
        return False
    claim = line.claim
    # Curvature leaves errors that fall steadily with the step. Rounding never does.
    moving = [s for s in finer[: against[-1] + 1] if s.signal and s.error]
    if slope.error <= 1e-5 * slope.signal:  # but they may as a signal fades below the rounding
        moving = [s for s in moving if s.error < s.signal]
    falls = "".join("-" if 8 < a.error / b.error < 2000 else " " for a, b in pairwise(moving))
    converges = ("---" if claim.eps < 1e-10 else "--") in falls
    scale = max(norm(claim.u * claim.y), slope.signal * slope.step)
    like_rounding = slope.error * slope.step / line.ratio <= 0.02 * scale
    local = slope.step <= max(1.0, peak(claim.x[line.slot.span]))
    return converges or not (like_rounding and local)


def _either(line: Line, first: Slope, second: Slope) -> Slope:
    """Two slopes at two scales: the forward is a staircase, made by rounding or on purpose."""
    y = line.claim.y
    for stair, ramp in ((first, second), (second, first)):
        fine = ramp.error <= max(1e-3, 12 * line.claim.eps) * ramp.signal
        if stair.flat and fine and not (y.any() and (y == np.rint(y)).all() and peak(y) > 1):
            return ramp
    return min(first, second, key=lambda s: abs(s.gap) / s.error if s.error else abs(s.gap) * 1e300)


def _conflict(a: Slope, b: Slope) -> bool:
    return abs(a.gap - b.gap) > CONFIDENCE * (a.error + b.error)


def _error(slope: Slope) -> float:
    return slope.error
