"""Advancing every value's track by a step. Shapes, whole numbers and NaN need no bound."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from gradcheck.report import Finding
from gradcheck.training import findings
from gradcheck.training.precision import Precision
from gradcheck.training.roles import Roles
from gradcheck.training.runs import Pair
from gradcheck.training.track import Track


class Advance(NamedTuple):
    tracks: list[Track]
    broken: list[Finding]
    """Values of another shape, or that are not finite in one run."""
    unequal: list[Finding]
    """Whole numbers that differ."""
    overflown: list[Finding]
    """Values that are not finite in either run."""


class Tracker:
    def __init__(self, precision: Precision) -> None:
        self.tracks: dict[str, Track] = {}
        self._precision, self._roles = precision, Roles()

    def advance(self, number: int, pairs: Mapping[str, Pair], ahead: Mapping[str, Pair]) -> Advance:
        step = Advance([], [], [], [])
        for name, pair in pairs.items():
            if not pair.alike:
                step.broken.append(findings.misshapen(number, name, pair))
            elif not (pair.a.dtype or pair.b.dtype):
                step.unequal.extend(findings.unequal(number, name, pair))
            else:
                track = self.tracks.get(name)
                if track is None or not track.fits(pair):
                    track = self.tracks[name] = Track(name, pair, ahead.get(name))
                if math.isfinite((now := track.reading(pair)).gap):
                    track.advance(pair, now, self._precision.dtype)
                    step.tracks.append(track)
                else:
                    finding, both = findings.non_finite(number, name, pair)
                    (step.overflown if both else step.broken).append(finding)
                for dtype in track.dtypes:
                    self._precision.include(dtype, f"found in `{name}`")
        self._roles.learn({track: track.now for track in step.tracks}, ahead)
        return step
