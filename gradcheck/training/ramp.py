"""Finding a rate schedule that only one run has, which fades in too gently to look like a jump.

It changes each update by a share of itself, and that share grows. A gap that is merely inherited
does not: a run that lags by some steps keeps that lag.
"""

from __future__ import annotations

from collections.abc import Callable

from gradcheck.measures import norm
from gradcheck.training.push import CONVINCING, shares
from gradcheck.training.track import Reading, Track


class Ramp:
    """Follows one track."""

    def __init__(self, track: Track) -> None:
        self.track = track
        self.start: tuple[int, Reading] | None = None
        self.shares: list[float] = []
        """Of the update, at each step since the start."""
        self._move = track.move

    def convinced(self, step: int, least: Callable[[Track], float]) -> bool:
        """`least` gives the share of an update that rounding could explain."""
        track = self.track
        if len(track.peaks) < 3 or not track.before.gap:
            return False
        move, last, self._move = track.move, self._move, track.move
        share = shares(track, 0.98).get("update", 0.0)
        inherited = norm(track.before.difference) * norm(move - last)
        if not (
            share and abs(share) * norm(move) ** 2 > 3 * inherited and abs(share) > least(track)
        ):
            self.shares = []
            return False
        if not (self.shares and share / self.shares[-1] > 1):
            self.start, self.shares = (step, track.now), []
        self.shares.append(share)
        return len(self.shares) >= 2 * CONVINCING and share / self.shares[0] > 2
