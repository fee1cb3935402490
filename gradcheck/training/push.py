"""Finding a fault too small to show in one step, by the way it pushes the runs apart in every one.

Rounding moves a value in no particular direction. A wrong rate moves it along its own update, and
a missing decay term along the value itself, by the same share step after step.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from gradcheck.arrays import EPS
from gradcheck.training.track import MEMORY, OPENING, Reading, Track, alignment, largest, norm

CONVINCING = 6
"""How many steps in a row must be pushed alike."""


@dataclass
class Push:
    step: int
    first: Reading
    """The values at that step."""
    along: str
    """One of "update", "value", or "itself" for a push that only keeps its own direction."""
    share: float
    needed: int
    length: int = 1
    target: float = 0.0
    """The norm that the difference must reach."""


class Watch:
    """Follows one track."""

    def __init__(self, track: Track) -> None:
        self.track = track
        self.push: Push | None = None
        self.last = track.now.difference
        self.recent: deque[float] = deque([0.0], maxlen=MEMORY)

    def convinced(self, step: int, eps: float, least_share: Callable[[Track], float]) -> bool:
        """Take in this step. A push counts if it exceeds `least_share` of the value's update."""
        track = self.track
        if track.steps == 1 or not (track.now.gap or track.before.gap):
            return False
        added = track.added
        amount, last, self.last = norm(added), self.last, added
        abrupt = track.steps <= OPENING or amount > 3 * max(self.recent)
        self.recent.append(amount)
        if not (abrupt or self.push):
            return False

        move = track.move
        rounding = max(2 * eps * track.now.size, least_share(track) * largest(move), track.tiny)
        if largest(added) <= rounding:
            self.push = None
            return False
        shares = {}
        for along, direction in ("update", move), ("value", track.before.b):
            if abs(alignment(added, direction)) > (0.5 if self.push else 0.9):
                shares[along] = float(added @ direction / (direction @ direction))
        if eps == EPS["float64"] and (not self.push or alignment(added, last) > 0.5):
            shares["itself"] = amount

        push = self.push
        if push and 1 / 3 < shares.get(push.along, 0) / push.share < 3:
            push.length += 1
        elif push and "itself" in shares and push.length < OPENING:
            push.along, push.share, push.length = "itself", amount, push.length + 1
        else:
            self.push = push = self._begin(step, amount, shares) if abrupt and shares else None
        grown = push is not None and norm(track.now.difference) > push.target
        return push is not None and push.length >= push.needed and grown

    def _begin(self, step: int, amount: float, shares: dict[str, float]) -> Push:
        track = self.track
        along = next(iter(shares))
        earlier = norm(track.before.difference)
        # Step 0 has no update to measure, but a push that began there has left its mark.
        from_start = track.steps == 2 and earlier > amount / 3
        step, first = (step - 1, track.before) if from_start else (step, track.now)
        needed = CONVINCING if len(track.now.a) > 2 else 2 * CONVINCING  # few entries align by luck
        return Push(step, first, along, shares[along], needed, target=earlier + amount)
