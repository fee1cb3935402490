"""Following a gap that is too small to be a jump, but comes again at every step.

Rounding has no direction. A wrong rate adds the same share of the update each time, a missing decay
the same share of the value, and a wrong factor scales a gradient. A wrong loss reaches even the
calmest layer, in any direction.
"""

import math

from gradcheck.report import Finding
from gradcheck.training import findings, policy
from gradcheck.training.noise import Noise
from gradcheck.training.optimisers import averaged
from gradcheck.training.track import Fit, Track, fit, norm, ratio, recent


class Push:
    def __init__(self, track: Track, along: str) -> None:
        self.track, self.along = track, along
        self.evidence = 0.0
        """The steps at which it has exceeded its bound, weighed by how far, less those between."""
        self.since = 0
        self.finding: Finding | None = None
        """How the first of them looked."""
        self._before, self._shares = recent(), recent()
        self._streak: list[float] = []

    def measure(self, step: int, noise: Noise) -> None:
        if self.track.carried and self.track.now.start and not self.track.now.stride:
            return  # between two updates, as under gradient accumulation
        share, rest, length = self._fit(noise)
        size = abs(share) * length
        excess = self._excess(share, size, rest, noise)
        if self._streak:
            self.evidence -= self.evidence if share * self._shares[-1] < 0 else excess <= 1
            if self.evidence <= 0:
                self._before.extend(self._streak)  # it came and went, so it was noise after all
                self._streak, self.evidence, self.finding = [], 0.0, None
        if excess > 1:
            if not self._streak:
                factors = (earlier / share for earlier in reversed(self._shares))
                alike = [1 / policy.SAME_PUSH < factor < policy.SAME_PUSH for factor in factors]
                self.since = step - [*alike, False].index(False)
                self.finding = findings.push(step, self.track, noise)
            # A gap in all directions counts by its variance, and one in a few entries as one step.
            power = 2 if self.along == "any" else self.track.length >= policy.FEW_ENTRIES
            self.evidence += 1 + power * math.log2(excess)
        (self._streak if self.evidence else self._before).append(size)
        self._shares.append(share)

    def _fit(self, noise: Noise) -> Fit:
        now = self.track.now
        if not (now.jump or now.gap):
            return Fit(0, 0, 0)
        if self.along == "any":
            return Fit(noise.calmest, 0, now.scaling.length)
        if self.along == "scale":
            return now.scaling
        return now.pace if self.along == "update" else fit(now.added, now.value)

    def _excess(self, share: float, size: float, rest: float, noise: Noise) -> float:
        """How many times its bound the push is."""
        track, before = self.track, max(self._before)
        rest *= policy.ALIGNED if track.length < policy.MANY_ENTRIES else 1
        # On noise alone, the finer of two runs may stand still.
        still = track.idle is not None and self.along == "update" and abs(share) > 1
        if still or not size > max(rest, track.storage):
            return 0.0
        if self.along in ("scale", "any"):
            bound = noise.steady_gap(track, self.along, before)
        else:
            bound = noise.steady_push(track, self.along, before) + norm(averaged(track, noise))
        return ratio(size, math.hypot(bound, rest))


class Pushes:
    def __init__(self) -> None:
        self._known: dict[tuple[str, str], Push] = {}

    def follow(self, step: int, noise: Noise) -> list[Push]:
        """Measure them all, and return those with some evidence."""
        suspect = []
        for track in noise.tracks:
            if noise.is_noise(track) or (track.driver and track.idle is not None):
                continue
            directions = ["scale"] * (not track.carried) + ["update", "value"] * track.updated
            for along in directions + ["any"] * (track.matrix and track.role == "gradient"):
                push = self._known.get((track.name, along))
                if push is None or push.track is not track:
                    push = self._known[track.name, along] = Push(track, along)
                push.measure(step, noise)
                suspect += [push] * bool(push.evidence)
        return suspect
