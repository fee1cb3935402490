"""Recognising a bias that the loss does not depend on, in runs that yield no gradients.

Such a bias, before a batch norm or on attention's keys, has a gradient of pure rounding noise, and
Adam makes steps of it. That looks like a fault until the next steps show that nothing else follows.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gradcheck.measures import peak
from gradcheck.report import Finding
from gradcheck.training.push import shares
from gradcheck.training.track import OPENING, Track


class Probation:
    """Holds back the findings on such biases for a few steps."""

    def __init__(self, suspects: list[Track], found: list[Finding]) -> None:
        self.suspects, self.found = suspects, found
        self.steps_left = OPENING
        self._entries = [np.abs(t.now.difference) > t.now.gap / 100 for t in suspects]

    def survives(self, others: Sequence[Track]) -> bool:
        """Whether this step, at which `others` agree, moved the biases as noise would."""
        weights = max(others, key=lambda track: len(track.peaks))
        moves = np.abs(weights.move)
        stride = peak(moves)
        # Adam's first steps are of much the same length in every entry.
        if self.steps_left == OPENING and not (stride and np.median(moves[moves > 0]) > stride / 3):
            return False
        self.steps_left -= 1
        return all(
            _wanders(track, entries, stride)
            for track, entries in zip(self.suspects, self._entries, strict=True)
        )


def may_be_idle(suspects: Sequence[Track], others: Sequence[Track]) -> bool:
    """Whether only biases differ, from their first update, beside a loss and weights that agree."""
    biases = all(t.eps and len(t.form.shape) == 1 < len(t.peaks) and t.steps <= 2 for t in suspects)
    return biases and any(t.is_loss for t in others) and any(len(t.form.shape) > 1 for t in others)


def _wanders(track: Track, entries: NDArray[np.bool_], stride: float) -> bool:
    """The gap changes, by no more than Adam could move it, and unlike a slightly wrong update."""
    added = np.abs(track.added[entries])
    move = float(np.median(np.abs(track.move[entries])))
    unrelated = move < stride / 10 or np.median(added) > move / 10
    within_reach = track.now.gap < 2 * track.steps * stride
    changing = peak(added) > track.now.gap / 100
    return bool(unrelated and within_reach and changing) and not shares(track, 0.99)
