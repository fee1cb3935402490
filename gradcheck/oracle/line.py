"""Central differences along one direction, with an estimate of their own error."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradcheck import arrays
from gradcheck.arrays import SMALLEST, Vector
from gradcheck.claim import Claim
from gradcheck.measures import dot, finite, norm
from gradcheck.subject.slots import Slot

Entries = NDArray[np.intp]


class Rung(NamedTuple):
    """One central difference of `u @ y`."""

    gap: float
    """The measured slope less the claimed one, for the step that was taken after rounding."""
    signal: float
    """The norm of the slopes of all outputs."""
    bend: Vector
    """y(x + h) - 2 y(x) + y(x - h) for each output, times the upstream."""


class Slope(NamedTuple):
    """Three rungs, extrapolated to a step of zero."""

    step: float
    """The largest of the three."""
    gap: float
    error: float
    signal: float
    flat: bool
    """No output changed at all."""


class Line:
    """The points `x + h * direction`, where the direction moves some entries of one input."""

    def __init__(self, claim: Claim, slot: Slot, entries: Entries, direction: Vector) -> None:
        self.claim, self.slot, self.entries, self.direction = claim, slot, entries, direction
        self.ratio = 2.0 if claim.eps > 1e-4 else 4.0
        """Between the steps of neighbouring rungs."""
        self._at = entries + slot.span.start
        self._x, self._g = claim.x[self._at], claim.g[self._at]
        self.claimed = dot(self._g, direction)
        self.reached = np.zeros(claim.y.size, bool)
        """The outputs that some step has changed."""
        self._rungs: dict[float, Rung | None] = {}

    def output(self, step: float) -> Vector:
        """The change in the output after this step."""
        return self._change(self._x + self._taken(step))

    def rung(self, step: float) -> Rung | None:
        """None outside the domain."""
        if step not in self._rungs:
            if len(self._rungs) > 2:
                del self._rungs[next(iter(self._rungs))]
            self._rungs[step] = self._measure(step)
        return self._rungs[step]

    def slope(self, step: float) -> Slope | None:
        q = self.ratio
        first, second, third = (self.rung(step / q**k) for k in range(3))
        if first is None or second is None or third is None:
            return None
        # Richardson: the h**2 term cancels. What the next pair makes of it shows what is left.
        gap, again = (
            (q * q * b.gap - a.gap) / (q * q - 1) for a, b in ((first, second), (second, third))
        )
        # A bend shrinks as h**2 where the forward is smooth. The rest is a kink, or noise.
        kink = norm(q * q * second.bend - first.bend) / (2 * step * (q - 1))
        flat = not (first.signal or second.signal or third.signal or first.bend.any())
        return Slope(step, gap, max(abs(gap - again) / q**0.5, kink), second.signal, flat)

    def gap_along(self, step: float) -> float:
        """A rung's slope less the mean of the claimed slopes over its step, by Gauss's rule."""
        if (rung := self.rung(step)) is None:
            return math.nan
        change = np.zeros_like(self._g)
        for sign in (1, -1):
            x = self.claim.x.copy()
            x[self._at] += self._taken(sign * step / math.sqrt(3))
            change += (self.claim.subject.gradient(x, self.claim.u)[self._at] - self._g) / 2
        return rung.gap - dot(change, self._taken(step)) / step

    def rounding(self, everywhere: bool = False) -> float:
        """The noise in a change of `u @ y` from rounding the outputs that this line reaches."""
        claim = self.claim
        where = slice(None) if everywhere or not self.reached.any() else self.reached
        size = norm(claim.u[where] * claim.y[where]) + SMALLEST[claim.dtype] * norm(claim.u[where])
        return claim.eps * size / 3

    def _taken(self, step: float) -> Vector:
        """The step as the dtype allows it, in such a way that it can be taken to both sides."""
        magnitude = np.abs(self._x)
        further = arrays.rounded(
            magnitude + abs(step) * np.abs(self.direction), self.slot.form.dtype
        )
        return np.copysign(further - magnitude, self.direction * math.copysign(1, step))

    def _change(self, values: Vector) -> Vector:
        x = self.claim.x.copy()
        x[self._at] = arrays.rounded(values, self.slot.form.dtype)
        return self.claim.subject.forward(x, spare=True) - self.claim.y

    def _measure(self, step: float) -> Rung | None:
        taken, u = self._taken(step), self.claim.u
        ahead = self._change(self._x + taken)
        if not finite(ahead) or not finite(behind := self._change(self._x - taken)):
            return None
        self.reached |= (ahead != 0) | (behind != 0)
        slopes = u * (ahead - behind) / (2 * step)
        gap = float(slopes.sum() - dot(self._g, taken) / step)
        return Rung(gap, norm(slopes), u * (ahead + behind)) if math.isfinite(gap) else None
