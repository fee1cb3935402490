"""The one place that decides: each step's gaps against their bounds.

A step fails on a jump past its bound, on a steady push, or on a supposed kink that lasts. It is in
doubt where a bound holds only by an explanation that the numbers do not prove, or where the gap is
wide enough to hide any fault. Otherwise it is proven, at some resolution.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from gradcheck.report import Finding
from gradcheck.training import findings, kinks, optimisers, policy, resolution
from gradcheck.training.noise import History, Noise
from gradcheck.training.precision import Precision
from gradcheck.training.pushes import Push, Pushes
from gradcheck.training.runs import Pair
from gradcheck.training.track import Track
from gradcheck.training.tracking import Tracker

Reason = Literal["drift", "kink", "cancellation", "idle"]


class Doubt(NamedTuple):
    step: int
    name: str
    reason: Reason


class Judge:
    def __init__(self, precision: Precision) -> None:
        self.precision, self.tracker = precision, Tracker(precision)
        self.doubt: Doubt | None = None
        """The first step that was not proven."""
        self.resolution = 0.0
        """The coarsest of the steps before it."""
        self.unsettled: list[Finding] = []
        """An overflow from which the runs have yet to recover."""
        self.kinks: list[int] = []
        self.overflows: list[int] = []
        self.noisy: Counter[str] = Counter()
        """At how many steps each value was nothing but rounding, or moved on nothing else."""
        self._number = -1
        self._past, self._pushes = History(), Pushes()
        self._watched: list[tuple[int, kinks.Kink, Finding]] = []
        self.noise = Noise([], precision, self._past)

    def step(self, pairs: Mapping[str, Pair], ahead: Mapping[str, Pair]) -> list[Finding]:
        """What is wrong at the next step, or has been shown by it.

        The first step has no update to go by, so that of the second, `ahead`, stands in.
        """
        self._number += 1
        tracks, broken, unequal, overflown = self.tracker.advance(self._number, pairs, ahead)
        self.noise = noise = Noise(tracks, self.precision, self._past)
        if self.doubt and self.doubt.reason == "drift":  # such runs no longer count alike
            unequal = []
        if broken or unequal or (overflown and self.precision.dtype != "float16"):
            return broken + overflown + unequal
        # In float16 a loss scaler overflows on purpose, skips the step, and recovers.
        self.unsettled = overflown and (self.unsettled or overflown)
        self.overflows += [self._number] * bool(overflown)

        # Gradients come first: a weight may show a gradient's gap only if rounding explains that.
        computed = self._apart([t for t in tracks if not t.carried], [])
        noise.pass_on(t for t in noise.gradients if t not in computed)
        apart = computed + self._apart([t for t in tracks if t.carried], computed)
        pushes = self._pushes.follow(self._number, noise)
        if lasting := self._lasting():
            return lasting
        if apart or any(push.evidence >= policy.STREAK for push in pushes):
            return self._blame(apart, pushes)
        self._prove()
        noise.accept()
        return []

    def conclude(self) -> list[Finding]:
        """What stands now that the runs have ended, with no more steps to settle it."""
        for track in self.noise.tracks:
            if track.idle is not None and not track.driver and track.steps < policy.FIRST_MOVES:
                self._doubt(track, "idle", track.idle)
        return self.unsettled

    def _apart(self, tracks: list[Track], wrong: list[Track]) -> list[Track]:
        """Those whose jump exceeds its bound, once the evidence for kinks has widened that."""
        noise = self.noise
        apart = self._exceeding(tracks, wrong)
        if not apart or wrong:
            return apart
        found, before = kinks.find(tracks, noise), noise.kink
        for kink in found:
            if kink.track in apart:
                finding = findings.jump(self._number, kink.track, noise)
                self._watched.append((self._number, kink, finding))
        sure = [k.reach for k in found if k.felt and k.chance > policy.RARE]
        unsure = [k.reach for k in found if k.chance > policy.RARE ** (1 + k.felt)]
        crowd = kinks.crowd(noise)
        for shares, proven in ([crowd, *sure], True), ([policy.SWING * crowd, *unsure], False):
            noise.kink = max([noise.kink, *shares])
            if not self._exceeding(apart, wrong):
                self.kinks.append(self._number)
                if not proven:
                    self._doubt(apart[0], "kink")
                return []
        noise.kink = before
        apart = self._exceeding(apart, wrong)
        if apart and all(not t.carried and t.now.jump < noise.cancellation(t, True) for t in apart):
            self._doubt(apart[0], "cancellation")
            return []
        return apart

    def _exceeding(self, tracks: Sequence[Track], wrong: Sequence[Track]) -> list[Track]:
        """The widest jump goes first, since a running average takes up only a part of another's."""
        return [t for t in sorted(tracks, key=lambda t: -t.now.jump) if self._exceeds(t, wrong)]

    def _exceeds(self, track: Track, wrong: Sequence[Track]) -> bool:
        noise, now = self.noise, track.now
        track.bound, track.strayed = noise.jump(track), None
        slight = now.jump <= min(track.bound, policy.NOISE * max(track.strides))
        if track.role == "gradient" or (slight and track.idle is None):
            return now.jump > track.bound
        excess = abs(now.added) - optimisers.widened(track, noise, wrong)
        if not math.isinf(excess[0]):
            track.idle = None
        elif track.idle is None:
            track.idle = self._number
        if (over := excess > 0).any():
            track.strayed = over
            return bool((excess > optimisers.strays(track, excess, noise)).any())
        return False

    def _lasting(self) -> list[Finding]:
        """A supposed kink that has stayed in the same units."""
        self._watched = [w for w in self._watched if w[0] == self._number or w[1].lasts()]
        for since, kink, finding in self._watched:
            age = self._number - since + 1
            if age >= policy.STREAK and not kink.track.carried:
                return [finding]
            if age >= policy.STREAK + policy.MEMORY:  # until then, momentum holds even a kink
                self._doubt(kink.track, "kink", since)
        return []

    def _blame(self, apart: list[Track], pushes: list[Push]) -> list[Finding]:
        """A finding for each value that is apart, dated from the strongest push that led here."""
        found = {track: findings.jump(self._number, track, self.noise) for track in apart}
        start = max(pushes, key=lambda push: push.evidence).since if pushes else self._number
        for push in pushes:
            since = max(push.since, start)
            if push.finding and (push.track not in found or since < self._number):
                found[push.track] = findings.dated(push.finding, since)
        found |= {kink.track: finding for _, kink, finding in self._watched if kink.track in found}
        return findings.in_order({t: found[t] for t in self.noise.tracks if t in found})

    def _prove(self) -> None:
        noise, coarsest = self.noise, 0.0
        for track in noise.tracks:
            if noise.is_noise(track):
                self.noisy[track.name] += 1
            elif track.idle is not None:
                self.noisy[track.name] += 1
                if not (track.driver or optimisers.unfelt(track, noise, self._number - track.idle)):
                    self._doubt(track, "idle")
            elif track.largest:
                shown = resolution.shown(track, noise) if track.now.gap or track.now.jump else 0.0
                if not shown <= policy.WORST_RESOLUTION:
                    self._doubt(track, "drift")
                if (since := track.stubborn(self._number)) is not None:
                    self._doubt(track, "kink", since)
                coarsest = max(coarsest, shown, resolution.unnoticed(track))
        if not self.doubt:
            self.resolution = max(self.resolution, min(coarsest, policy.WORST_RESOLUTION))

    def _doubt(self, track: Track, reason: Reason, since: int | None = None) -> None:
        step = self._number if since is None else since
        if self.doubt is None or step < self.doubt.step:
            self.doubt = Doubt(step, track.name, reason)
