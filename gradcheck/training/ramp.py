"""Finding a rate schedule that only one run has, which fades in too gently to look like a jump.

It changes each update by a share of itself, and that share grows. A gap that is merely inherited
does not: a run that lags by some steps keeps that lag.
"""

from __future__ import annotations

from collections.abc import Callable

from gradcheck.measures import norm
from gradcheck.training.push import CONVINCING
from gradcheck.training.track import Reading, Track, alignment

_SAMPLE = 4000
"""A schedule moves every entry, so about this many will do."""


class Ramp:
    """Follows one track."""

    def __init__(self, track: Track) -> None:
        self.track = track
        self.start: tuple[int, Reading] | None = None
        self.shares: list[float] = []
        """Of the update, at each step since the start."""
        self._sample = slice(None, None, len(track.peaks) // _SAMPLE | 1)
        self._move = track.peaks[self._sample] * 0

    def convinced(self, step: int, least: Callable[[Track], float]) -> bool:
        """`least` gives the share of an update that rounding could explain."""
        track, some = self.track, self._sample
        if len(track.peaks) < 3 or not track.before.gap:
            return False
        move, behind = track.now.b[some] - track.before.b[some], track.before.difference[some]
        added, last, self._move = track.now.difference[some] - behind, self._move, move
        cosine, stride = alignment(added, move), norm(move)
        share = cosine * norm(added) / stride if abs(cosine) > 0.98 else 0.0
        fresh = abs(share) * stride**2 > 3 * norm(behind) * norm(move - last)
        if not (fresh and abs(share) > least(track)):
            self.shares = []
            return False
        if not (self.shares and share / self.shares[-1] > 1):
            self.start, self.shares = (step, track.now), []
        self.shares.append(share)
        return len(self.shares) >= 2 * CONVINCING and share / self.shares[0] > 2
