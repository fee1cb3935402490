"""Finding a fault too small to show in one step, by the way it pushes the runs apart in every one.

Rounding moves a value in no particular direction. A wrong rate moves it along its own update, and
a missing decay term along the value itself, by the same share step after step.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from gradcheck.arrays import EPS
from gradcheck.measures import norm, peak
from gradcheck.training.track import MEMORY, OPENING, Reading, Track, alignment

CONVINCING = 6
"""How many steps in a row must be pushed alike."""


@dataclass
class Push:
    step: int
    first: Reading
    """The values at that step."""
    shares: dict[str, float]
    """How hard it began along "update", "value" or "itself": those that still fit."""
    least: float
    """The share of an update that rounding could explain."""
    target: float
    """The norm that the difference must reach."""
    strong: int = 0
    """How many of its steps exceeded `least`."""


class Watch:
    """Follows one track."""

    def __init__(self, track: Track) -> None:
        self.track = track
        self.push: Push | None = None
        self.last = track.now.difference
        self.recent: deque[float] = deque([0.0], maxlen=MEMORY)

    def convinced(self, step: int, eps: float, least: Callable[[Track], float]) -> bool:
        track = self.track
        if track.steps == 1 or not (track.now.gap or track.before.gap):
            return False
        added = track.added
        amount, last, self.last = norm(added), self.last, added
        abrupt = track.steps <= OPENING or amount > 3 * max(self.recent)
        self.recent.append(amount)
        if not (abrupt or self.push) or peak(added) <= max(2 * eps * track.now.size, track.tiny):
            self.push = None
            return False

        push = self.push
        if push:
            now = shares(track, 0.5) | ({"itself": amount} if alignment(added, last) > 0.5 else {})
            push.shares = {k: v for k, v in push.shares.items() if 1 / 3 < now.get(k, 0) / v < 3}
        if not (push and push.shares):
            self.push = push = self._begin(step, eps, amount, least(track)) if abrupt else None
        if push is None:
            return False
        push.strong += peak(added) > push.least * peak(track.move)
        needed = CONVINCING if len(added) > 2 else 2 * CONVINCING  # few entries align by luck
        return push.strong >= needed and norm(track.now.difference) > push.target

    def likely(self) -> bool:
        """Whether a push, though not yet proved, is the likely start of a jump that follows it."""
        return bool(self.push and self.push.strong) and len(self.track.peaks) > 2

    def _begin(self, step: int, eps: float, amount: float, least: float) -> Push | None:
        track = self.track
        # In lower precision, rounding alone can hold one direction for many steps.
        fitting = shares(track, 0.9) | ({"itself": amount} if eps == EPS["float64"] else {})
        earlier = norm(track.before.difference)
        # Step 0 has no update to measure, but a push that began there has left its mark.
        from_start = track.steps == 2 and earlier > amount / 3
        step, first = (step - 1, track.before) if from_start else (step, track.now)
        return Push(step, first, fitting, least, earlier + amount) if fitting else None


def shares(track: Track, cosine: float) -> dict[str, float]:
    """The new difference as a multiple of the update and of the value, where it lies along them."""
    added = track.added
    return {
        along: float(added @ direction / (direction @ direction))
        for along, direction in (("update", track.move), ("value", track.before.b))
        if abs(alignment(added, direction)) > cosine
    }
