"""Which slopes are valid on a kink, judging by the gradients on all sides of it.

Each entry must lie in the range of its nearby values. Entries that are tied must also add up:
moving them together meets no kink, so all valid choices agree on their sum.
"""

from __future__ import annotations

from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradcheck import probes
from gradcheck.arrays import Vector
from gradcheck.measures import finite, harmless, peak
from gradcheck.oracle.nearby import AMPLITUDE, Neighbourhood
from gradcheck.subject.slots import Slot

_ROUNDS, _ROUNDS_PER_SUSPECT = 14, 4


class Violation(NamedTuple):
    """An entry outside the range of nearby slopes, or tied entries whose sum is."""

    entries: NDArray[np.intp]
    claimed: float
    low: float
    high: float
    jumps: bool


class _Range:
    """The least and greatest value seen so far of each of some quantities."""

    def __init__(self, jump: Vector) -> None:
        self.low, self.high, self.jump = jump * np.nan, jump * np.nan, jump
        self.graded = np.zeros(jump.size, bool)
        """More than two distinct values were seen, so more may lie beyond."""

    def add(self, values: Vector) -> None:
        """NaN is passed over."""
        distance = np.minimum(np.abs(values - self.low), np.abs(values - self.high))
        self.graded |= self.jumps & (distance > self.jump)
        np.fmin(self.low, values, out=self.low)
        np.fmax(self.high, values, out=self.high)

    @property
    def jumps(self) -> NDArray[np.bool_]:
        return np.asarray(self.high - self.low > self.jump)

    def excess(self, values: Vector) -> Vector:
        """How far each value lies outside. A plain kink, with two slopes, gets no margin."""
        width = self.high - self.low
        margin = np.where(self.jumps & ~self.graded, np.minimum(self.jump, width / 8), 1.5 * width)
        return np.nan_to_num(np.maximum(self.low - values, values - self.high) - margin)


def find_violation(around: Neighbourhood, slot: Slot, allowance: float) -> Violation | None:
    """Where the claim is no valid slope, if anywhere. Each suspect gets further samples."""
    kink = _Kink(around, slot, allowance)
    suspect, rounds = None, 0
    for _ in range(_ROUNDS):
        kink.sample(suspect)
        found = kink.worst(suspect)
        if found is None:
            return None
        rounds = rounds + 1 if suspect and np.array_equal(suspect.entries, found.entries) else 0
        if rounds == _ROUNDS_PER_SUSPECT:
            return found
        suspect = found
    return None


class _Kink:
    def __init__(self, around: Neighbourhood, slot: Slot, allowance: float) -> None:
        self.claim = claim = around.claim
        self.source = around.source
        self.group = np.unique(np.abs(claim.x), return_inverse=True)[1]
        """Entries of equal magnitude are tied, as they are for an abs before a max."""
        self.sign = np.where(claim.x < 0, -1.0, 1.0)
        self.members = np.bincount(self.group)
        group_jump = np.zeros(self.members.size)
        np.maximum.at(group_jump, self.group, around.jump)
        self.each, self.tied = _Range(around.jump), _Range(group_jump)
        self.open = np.zeros(claim.x.size, bool)
        """The entries that are still to be cleared."""
        self.open[slot.span] = True
        self.span, self.allowance = slot.span, allowance
        self.amplitude = max(AMPLITUDE, min(32 * claim.eps, 1e-2))

    def sample(self, suspect: Violation | None) -> None:
        """More gradients from around. In two, the suspects move furthest and so win any tie."""
        claim = self.claim
        points = list(islice(claim.nearby(self.amplitude), 0, 12, 2 if suspect else 1))
        if suspect:
            push = (self.sign * probes.steps(claim.subject, claim.x, self.amplitude))[
                suspect.entries
            ]
            points[0][suspect.entries] += 4 * push
            points[1][suspect.entries] -= 4 * push
        # A wider source can hold a further nudge, which parts what rounding has tied again.
        nudge = 1e-6 * probes.steps(claim.subject, claim.x, 0.0)
        for point in map(claim.subject.held, points):
            x = self.source.held(point + nudge * claim.probes.signed(nudge.size))
            if finite(g := self.source.gradient(x, claim.u)):
                self.each.add(g)
                self.tied.add(np.where(self._still_tied(x), np.nan, self._sums(g)))
                if suspect and suspect.entries.size == 1:
                    # A sort or a top-k deals the same values out among tied entries, in any order.
                    fellows = (self.group == self.group[suspect.entries]) & self.each.jumps
                    if (
                        fellows.sum() > 1
                        and (np.abs(g[fellows] - suspect.claimed) <= self._slack()).any()
                    ):
                        self.open[suspect.entries] = False

    def worst(self, suspect: Violation | None) -> Violation | None:
        """The suspect while it stands: among many that are as wrong, none stays the worst."""
        g, each, tied, slack = self.claim.g, self.each, self.tied, self._slack()
        sums = self._sums(g)
        shared = (np.bincount(self.group, self.open & each.jumps) > 0) & (self.members > 1)
        together = np.where(shared & ~tied.jumps, tied.excess(sums), 0)
        if self.claim.eps > 1e-4:  # unrelated entries are often equal, and each move is long
            largest = np.zeros(self.members.size)
            np.maximum.at(largest, self.group, np.abs(g))
            together[together < largest / 2] = 0
        together /= np.sqrt(self.members)
        excess = np.where(self.open & ~self._swappable(slack), each.excess(g), 0)
        group, entry = int(together.argmax()), int(excess.argmax())
        if suspect:
            first = int(suspect.entries[0])
            if suspect.entries.size == 1 and excess[first] > slack:
                return self._single(first)
            if suspect.entries.size > 1 and together[self.group[first]] > slack:
                group = self.group[first]
        if together[group] > slack:
            members = np.flatnonzero(self.group == group)
            return Violation(members, sums[group], tied.low[group], tied.high[group], False)
        return self._single(entry) if excess[entry] > slack else None

    def _single(self, i: int) -> Violation:
        low, high, jumps = self.each.low[i], self.each.high[i], bool(self.each.jumps[i])
        return Violation(np.array([i]), self.claim.g[i], low, high, jumps)

    def _slack(self) -> float:
        size = max(peak(self.claim.g[self.span]), peak(np.nan_to_num(self.each.high[self.span])))
        return self.allowance + 2 * harmless(self.claim.dtype) * size

    def _sums(self, g: Vector) -> Vector:
        return np.asarray(np.bincount(self.group, self.sign * np.nan_to_num(g)), float)

    def _still_tied(self, x: Vector) -> NDArray[np.bool_]:
        """The groups in which rounding has put two entries on the same value again."""
        _, inverse, counts = np.unique(np.abs(x), return_inverse=True, return_counts=True)
        return np.bincount(self.group, counts[inverse] > 1) > 0

    def _swappable(self, slack: float) -> NDArray[np.bool_]:
        """Entries that never won their tie in a sample, but claim what a tied entry got."""
        g, group, jumps = self.claim.g, self.group, self.each.jumps
        low, high = np.full(self.members.size, np.inf), np.full(self.members.size, -np.inf)
        np.minimum.at(low, group[jumps], self.each.low[jumps])
        np.maximum.at(high, group[jumps], self.each.high[jumps])
        return np.asarray(~jumps & (g >= low[group] - slack) & (g <= high[group] + slack))
