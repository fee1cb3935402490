"""Deciding, step by step, whether rounding explains the gap between two runs.

The first steps must agree to the runs' precision. After that a gap may grow to any size, but only
gradually: rounding errors compound, while a fault arrives at once or pushes steadily.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from gradcheck.arrays import EPS
from gradcheck.measures import LEAST_FAULT, norm, peak
from gradcheck.report import Finding
from gradcheck.training import findings
from gradcheck.training.amplifiers import Stumble, flipped_unit, may_drive, stumble
from gradcheck.training.idle import Probation, may_be_idle
from gradcheck.training.push import Watch
from gradcheck.training.ramp import Ramp
from gradcheck.training.track import MEMORY, OPENING, Track, alignment

Follower = TypeVar("Follower", Watch, Ramp)

GROWTH = 30
"""How many times its recent size a gap may reach in one step."""
COARSE_GROWTH = 8
"""The same for 16 bits, where each step's own rounding outweighs what it inherits."""


class Judge:
    def __init__(self) -> None:
        self.eps = EPS["float64"]
        """The coarsest precision in either run: whatever it touches, it passes on."""
        self.resolutions: list[float] = []
        """For each step, the jump that the least sensitive name could have made unnoticed."""
        self.flips: list[int] = []
        self.unanchored: dict[str, int] = {}
        """Names that follow the noise in a gradient, and since which step."""
        self.noise: set[str] = set()
        """Names that have lately been nothing but rounding error."""
        self.ever_noise: set[str] = set()
        self._levels: deque[float] = deque([0.0], maxlen=MEMORY)
        self._stumbles: tuple[int, list[Stumble]] = 0, []
        self._unrelated = False
        self._probation: Probation | None = None
        self._watches: dict[str, Watch] = {}
        self._ramps: dict[str, Ramp] = {}

    def step(self, number: int, tracks: Sequence[Track]) -> list[Finding]:
        """What is wrong at this step, or has been shown by it."""
        probation = self._probation
        found = self._examine(number, tracks)
        if probation is None:
            return found
        others = [track for track in tracks if track not in probation.suspects]
        if found or not (others and probation.survives(others)):
            return probation.found
        if not probation.steps_left:
            self._probation = None
        return []

    def unsettled(self) -> list[Finding]:
        """What stands if the runs end here."""
        return self._probation.found if self._probation else []

    def _examine(self, number: int, tracks: Sequence[Track]) -> list[Finding]:
        if self._unrelated:
            self.resolutions.append(math.inf)
            return []
        self.eps = max([self.eps, *(track.eps for track in tracks)])
        floats = [track for track in tracks if track.eps]
        level = self._level(number)
        allowed = {track.name: self._allowance(track, level) for track in tracks}
        suspects = [track for track in tracks if track.now.gap > allowed[track.name]]
        quiet = self._only_noise(suspects, floats) if suspects else []
        suspects = [track for track in suspects if track not in quiet]
        self.noise |= {track.name for track in quiet}
        self.ever_noise |= self.noise
        self.noise -= {t.name for t in floats if t.name in self.noise and _lately(t) < 0.01}
        if suspects:
            suspects = self._unexplained(number, suspects, floats, allowed)
        if suspects and self._put_on_probation(number, suspects, floats, allowed):
            suspects = []

        pushed = self._pushed(number, self._telling(floats), self._noisy(floats))
        if suspects or pushed:
            watches = pushed or [watch for watch in self._watches.values() if watch.likely()]
            steady = {w.track.name: findings.steady(w.track, w.push) for w in watches if w.push}
            sudden = {t.name: findings.jump(number, t, allowed[t.name]) for t in suspects}
            earlier = {name: finding for name, finding in steady.items() if finding.step != number}
            hints = {} if any(finding.pattern for finding in sudden.values()) else steady
            found = sudden | {n: f for n, f in hints.items() if n not in sudden} | earlier
            return sorted(found.values(), key=lambda finding: finding.step or 0)

        if ramps := self._ramped(number, self._telling(floats)):
            return [findings.ramp(ramp) for ramp in ramps]

        if number == 0 and any(track.is_loss and track.drift > 1e-10 for track in floats):
            self.eps = max(self.eps, EPS["float32"])  # it is at work somewhere inside float64
        telling = self._telling(floats)
        self._levels.append(max(map(_typical_drift, telling), default=0.0))
        # Runs that chaos has taken this far apart owe each other nothing, even if they meet again.
        self._unrelated = self._levels[-1] > 0.1 and self.eps <= EPS["float32"]
        judged = telling + [t for t in floats if t.name in self.noise and _lately(t) < 0.25]
        self.resolutions.append(max((allowed[t.name] / t.scale for t in judged), default=0.0))
        return []

    @property
    def untelling(self) -> set[str]:
        """Names whose relative gap says nothing about the runs."""
        return self.noise | self.unanchored.keys()

    def _telling(self, tracks: list[Track]) -> list[Track]:
        untelling = self.untelling
        return [track for track in tracks if track.scale and track.name not in untelling]

    def _noisy(self, tracks: list[Track]) -> list[Track]:
        return [track for track in tracks if track.name in self.noise]

    def _level(self, number: int) -> float:
        """The drift that any name may inherit from the others."""
        since, stumbles = self._stumbles
        return max([*self._levels, *(s.aftershock() for s in stumbles if number <= since + 2)])

    def _allowance(self, track: Track, level: float) -> float:
        if not track.eps:
            return 0.0
        size = track.now.size
        # A long sum loses digits, but seldom more than two fifths of those there are.
        rounding = self.eps**0.58 * size + 4 * self.eps * track.scale + 4 * track.tiny
        growth = GROWTH if self.eps <= EPS["float32"] else COARSE_GROWTH
        compounded = growth * max(*track.gaps, level * max(size, *track.sizes))
        allowed = rounding + compounded
        if self.eps == EPS["float32"] and track.now.gap > compounded:
            allowed = min(allowed, self._as_shown(track, compounded))
        if track.steps <= OPENING:
            return allowed + LEAST_FAULT * size
        return allowed + (LEAST_FAULT * peak(track.move) if track.now.gap > allowed else 0)

    def _as_shown(self, track: Track, compounded: float) -> float:
        """A closer bound, once a value has shown how few digits its sums really lose.

        A single entry may still leap, so it holds only if most entries exceed it. A lone number
        cannot show a kink for what it is, and is held to it only early, while kinks are unlikely.
        """
        shown = sum(gap > 0 for gap in track.gaps)
        if len(track.peaks) > 3:
            bound = compounded + 16 * self.eps * track.scale + 4 * track.tiny
            holds = shown and np.median(np.abs(track.now.difference)) > bound
        else:
            bound = compounded + 128 * self.eps * track.scale + 4 * track.tiny
            holds = shown and track.steps <= MEMORY
        return bound if holds else math.inf

    def _only_noise(self, suspects: list[Track], floats: list[Track]) -> list[Track]:
        """Those whose terms cancel, such as a bias's gradient on balanced classes.

        What is left of such a sum is as large as the rounding of the step's other values.
        """
        others = [track for track in floats if track not in suspects]
        seen = max((track.drift for track in others if track.steps == 1), default=0.0)
        eps = max(self.eps, min(seen, EPS["float32"]))
        share = max(min(8 * eps, eps**0.9), 1e-11)
        terms = max((track.now.size for track in others), default=0.0)

        def floor(track: Track) -> float:
            cancelled = track.now.gap > 0.01 * track.now.size
            return share * (terms if cancelled else min(terms, 1))  # a huge loss excuses no more

        return [t for t in suspects if t.eps and t.now.gap <= floor(t) and not _rescaled(t)]

    def _unexplained(
        self, number: int, suspects: list[Track], floats: list[Track], allowed: dict[str, float]
    ) -> list[Track]:
        agreeing = [track for track in floats if track not in suspects]
        # Adam's own epsilon drowns the noise of float64, and leaves next to no step.
        coarse = self.eps > EPS["float64"] or any(t.drift > 1e-9 for t in self._telling(agreeing))
        reach = math.inf if coarse else LEAST_FAULT
        possible_steps = [track for track in suspects if track.eps and track.now.gap < reach]
        stumbles = [
            s for t in possible_steps if (s := stumble(t, allowed[t.name], floats, suspects))
        ]
        excused = {s.track.name for s in stumbles}
        left = [track for track in suspects if track.name not in excused]
        if fresh := [s for s in stumbles if s.track.name not in self.unanchored]:
            self._stumbles = number, fresh
            self.eps = max(self.eps, EPS["float32"] if coarse else 0)
            for track, entries, *_ in fresh:
                # A third of an attention layer's bias, that of the keys, has no gradient.
                if len(entries) > len(track.peaks) / 10:
                    self.unanchored[track.name] = number
            if number > 0:  # this step's loss and gradients may come from those weights already
                level = self._level(number)
                left = [t for t in left if _rescaled(t) or t.now.gap > self._allowance(t, level)]

        # A flip needs an input within the runs' gap of zero, which float64 all but rules out.
        possible = coarse or max(self._levels) > 1e-9
        possible &= all(track.eps and not _rescaled(track) for track in left)
        telling = self._telling(floats)
        if left and possible and any(flipped_unit(track, telling) for track in telling):
            self.flips.append(number)
            return []
        return left

    def _put_on_probation(
        self, number: int, suspects: list[Track], floats: list[Track], allowed: dict[str, float]
    ) -> bool:
        others = [track for track in floats if track not in suspects]
        driven = any(may_drive(other, track) for other in others for track in suspects)
        if self._probation or driven or not may_be_idle(suspects, others):
            return False
        found = [findings.jump(number, track, allowed[track.name]) for track in suspects]
        if self.eps == EPS["float64"] or any(finding.kind != "mismatch" for finding in found):
            return False
        self._probation = Probation(suspects, found)
        self.unanchored |= {track.name: number for track in suspects}
        return True

    def _pushed(self, number: int, floats: list[Track], noise: list[Track]) -> list[Watch]:
        watches = _following(floats, self._watches, Watch)
        if noise:  # Adam's momentum holds even the direction of noise for many steps
            watches = [w for w in watches if not any(may_drive(t, w.track) for t in noise)]

        def least(track: Track) -> float:
            ahead = GROWTH * max(self._levels) * (track.steps > OPENING)  # as one run may simply be
            return max(ahead, self._bias(track, floats))

        return [watch for watch in watches if watch.convinced(number, self.eps, least)]

    def _ramped(self, number: int, floats: list[Track]) -> list[Ramp]:
        ramps = _following(floats, self._ramps, Ramp)
        return [r for r in ramps if r.convinced(number, lambda t: self._bias(t, floats))]

    def _bias(self, track: Track, floats: list[Track]) -> float:
        """The share of an update that rounding can get wrong in the same way at every step.

        A small update to a large value loses its last digits, and whatever follows that value
        inherits the error.
        """
        strides = (peak(t.move) for t in floats if len(t.form.shape) > len(track.form.shape) == 1)
        if track.now.gap < LEAST_FAULT and peak(track.move) < LEAST_FAULT * max(strides, default=0):
            return math.inf  # all but still: Adam may be following noise
        alike = [t for t in floats if t.form.shape == track.form.shape or len(track.peaks) == 1]
        stiffness = [t.now.size / move for t in alike if (move := peak(t.move))]
        least = 10 * LEAST_FAULT if self.eps == EPS["float64"] else self.eps**0.58
        return max(least, self.eps * max(stiffness, default=0.0))


def _following(
    tracks: list[Track], known: dict[str, Follower], kind: type[Follower]
) -> list[Follower]:
    """Each track's follower, which is new if the track is."""
    for track in tracks:
        if track.name not in known or known[track.name].track is not track:
            known[track.name] = kind(track)
    return [known[track.name] for track in tracks]


def _typical_drift(track: Track) -> float:
    """Like `drift`, but over all entries: one stray entry does little to the rest of a model."""
    if not track.now.gap:
        return 0.0
    return norm(track.now.difference / track.scale) / math.sqrt(len(track.peaks))


def _lately(track: Track) -> float:
    """The widest recent drift."""
    return max(track.now.gap, *track.gaps) / track.scale


def _rescaled(track: Track) -> bool:
    """Noise is never a multiple of other noise, however small both are."""
    a, b = track.now.a / track.scale, track.now.b / track.scale
    return int((b != 0).sum()) > 3 and all(abs(alignment(a - b, run)) > 0.98 for run in (a, b))
