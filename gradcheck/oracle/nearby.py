"""The gradients all around a point: their noise and, at a kink, the range of valid slopes."""

from __future__ import annotations

from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradcheck import probes
from gradcheck.arrays import Vector
from gradcheck.claim import Claim
from gradcheck.measures import finite, harmless, norm, peak
from gradcheck.subject.base import Slot, Subject

AMPLITUDE = 3e-7
"""A few float32 ulps, so that float32 hidden in float64 shows its rounding."""


class Violation(NamedTuple):
    """An entry outside the range of nearby slopes, or tied entries whose sum is."""

    entries: NDArray[np.intp]
    claimed: float
    low: float
    high: float
    jumps: bool


class _Range:
    """The least and greatest value seen so far of each of some quantities."""

    def __init__(self, first: Vector, jump: Vector) -> None:
        self.low, self.high, self.jump = first.copy(), first.copy(), jump
        self.graded = np.zeros(first.size, bool)
        """More than two distinct values were seen, so more may lie beyond."""

    def add(self, values: Vector) -> None:
        distance = np.minimum(np.abs(values - self.low), np.abs(values - self.high))
        self.graded |= self.jumps & (distance > self.jump)
        np.minimum(self.low, values, out=self.low)
        np.maximum(self.high, values, out=self.high)

    @property
    def jumps(self) -> NDArray[np.bool_]:
        return np.asarray(self.high - self.low > self.jump)

    def excess(self, values: Vector) -> Vector:
        """How far each value lies outside. A plain kink, with two slopes, gets no margin."""
        width = self.high - self.low
        margin = np.where(self.jumps & ~self.graded, np.minimum(self.jump, width / 8), 1.5 * width)
        return np.asarray(np.maximum(self.low - values, values - self.high) - margin)


class Neighbourhood:
    """Samples the gradient of `source`, the subject itself or its twin, around a claim's point."""

    def __init__(self, claim: Claim, source: Subject) -> None:
        self.claim, self.source = claim, source
        points = claim.nearby(AMPLITUDE)
        pairs = [(self._sample(a), self._sample(b)) for a, b in islice(zip(points, points), 3)]  # noqa: B905
        self._pairs = [(a, b) for a, b in pairs if finite(a) and finite(b)]
        self._jump = np.zeros(claim.x.size)
        for slot in claim.subject.slots if self._pairs else ():
            largest = max(peak(g[slot.span]) for pair in self._pairs for g in pair)
            self._jump[slot.span] = max(1e-4, 24 * claim.eps) * largest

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
        return any(peak(g - samples[0]) > self._jump[slot.span.start] for g in samples[1:])

    def violation(self, slot: Slot, allowance: float = 0.0) -> Violation | None:
        """Where the claim is no valid slope, if anywhere.

        Each entry must lie in the range of its nearby values. Entries that are tied must also
        add up: moving them together meets no kink, so all valid choices agree on their sum.
        """
        claim, span = self.claim, slot.span
        _, group = np.unique(np.abs(claim.x), return_inverse=True)
        sign = np.where(claim.x < 0, -1.0, 1.0)

        def sums(g: Vector) -> Vector:
            return np.asarray(np.bincount(group, sign * np.nan_to_num(g)), float)

        first, *rest = (g for pair in self._pairs for g in pair)
        group_jump = np.zeros(group.max() + 1)
        np.maximum.at(group_jump, group, self._jump)
        each, tied = _Range(first, self._jump), _Range(sums(first), group_jump)
        inside = np.zeros(claim.x.size, bool)
        inside[span] = True
        slack = allowance + 2 * harmless(claim.dtype) * max(peak(claim.g[span]), peak(first[span]))
        members = np.bincount(group)
        suspect, rounds = None, 0
        seen = [first]
        for _ in range(12):
            for g in rest:
                each.add(g)
                tied.add(sums(g))
            excess = np.where(
                inside & ~_swappable(claim.g, each, group, slack), each.excess(claim.g), 0
            )
            shared = (np.bincount(group, inside & each.jumps) > 0) & (members > 1) & ~tied.jumps
            together = np.where(shared, tied.excess(sums(claim.g)) / np.sqrt(members), 0)
            if together.max() > slack:
                i = int(together.argmax())
                found = Violation(
                    np.flatnonzero(group == i), sums(claim.g)[i], tied.low[i], tied.high[i], False
                )
            elif excess.max() > slack:
                i = int(excess.argmax())
                found = Violation(
                    np.array([i]), claim.g[i], each.low[i], each.high[i], bool(each.jumps[i])
                )
            else:
                return None
            rounds = rounds + 1 if suspect == found.entries.tolist() else 0
            if found.entries.size == 1:
                # A sort or a top-k deals the same values out among tied entries, in any order.
                fellows = (group == group[i]) & each.jumps
                seen = [*(seen if rounds else seen[:1]), *rest]
                if fellows.sum() > 1 and any(
                    (abs(g[fellows] - found.claimed) <= slack).any() for g in seen
                ):
                    inside[i], rest = False, []
                    continue
            if rounds == 3:
                return found
            suspect = found.entries.tolist()
            rest = self._pushed(found.entries, sign)
        return None

    def _pushed(self, entries: NDArray[np.intp], sign: Vector) -> list[Vector]:
        """More samples, in some of which the suspects move furthest and so win any tie."""
        claim = self.claim
        steps = probes.steps(claim.subject, claim.x, AMPLITUDE)
        points = list(islice(claim.nearby(AMPLITUDE), 0, 16, 2))
        for point, way in zip(points, (4, -4), strict=False):
            point[entries] += way * (sign * steps)[entries]
        samples = (self._sample(claim.subject.held(point)) for point in points)
        return [g for g in samples if finite(g)]

    def _sample(self, x: Vector) -> Vector:
        return self.source.gradient(x, self.claim.u)

    @cached_property
    def _stirred(self) -> Vector:
        """The change from rounding on the upstream's path, which moving the input does not stir."""
        factor = 1.0137
        return self.source.gradient(self.claim.x, factor * self.claim.u) / factor - self.claim.g


def _swappable(g: Vector, each: _Range, group: NDArray[np.intp], slack: float) -> NDArray[np.bool_]:
    """Entries that never won their tie in a sample, but claim what a tied entry got."""
    low, high = np.full(group.max() + 1, np.inf), np.full(group.max() + 1, -np.inf)
    jumps = each.jumps
    np.minimum.at(low, group[jumps], each.low[jumps])
    np.maximum.at(high, group[jumps], each.high[jumps])
    return np.asarray(~jumps & (g >= low[group] - slack) & (g <= high[group] + slack))
