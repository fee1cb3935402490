"""The gradients all around a point: their noise, and whether they jump."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from gradcheck.arrays import Vector
from gradcheck.claim import Claim
from gradcheck.measures import finite, norm, peak
from gradcheck.subject.base import Subject
from gradcheck.subject.slots import Slot

AMPLITUDE = 3e-7
"""A few float32 ulps, so that float32 hidden in float64 shows its rounding."""


class Neighbourhood:
    """Samples the gradient of `source`, the subject itself or its twin, around a claim's point."""

    def __init__(self, claim: Claim, source: Subject) -> None:
        self.claim, self.source = claim, source
        points = claim.nearby(AMPLITUDE)
        pairs = [(self._sample(next(points)), self._sample(next(points))) for _ in range(3)]
        self._pairs = [(a, b) for a, b in pairs if finite(a) and finite(b)]
        self.jump = np.zeros(claim.x.size)
        """For each entry, the change that counts as a jump."""
        for slot in claim.subject.slots if self._pairs else ():
            largest = max(peak(g[slot.span]) for pair in self._pairs for g in pair)
            self.jump[slot.span] = max(1e-4, 24 * claim.eps) * largest

    def __bool__(self) -> bool:
        return len(self._pairs) > 1

    def noise(self, slot: Slot) -> float:
        """The norm of the backward's rounding. Smooth change cancels within an opposite pair."""
        middles = [(a[slot.span] + b[slot.span]) / 2 for a, b in self._pairs]
        changes = [middle - middles[0] for middle in middles[1:]] + [self._stirred[slot.span]]
        return max((norm(change) for change in changes if finite(change)), default=0.0)

    def jumps(self, slot: Slot) -> bool:
        """Whether the gradient is discontinuous here."""
        samples = [g[slot.span] for pair in self._pairs for g in pair]
        return any(peak(g - samples[0]) > self.jump[slot.span.start] for g in samples[1:])

    def _sample(self, x: Vector) -> Vector:
        return self.source.gradient(x, self.claim.u)

    @cached_property
    def _stirred(self) -> Vector:
        """The change from rounding on the upstream's path, which moving the input does not stir."""
        factor = 1.0137
        return self.source.gradient(self.claim.x, factor * self.claim.u) / factor - self.claim.g
