"""Telling weights from gradients by their numbers, never by their names.

A weight keeps its value from step to step, and its first updates go against the signs of its
gradient, whatever the optimiser.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from gradcheck.training import policy
from gradcheck.training.runs import Pair
from gradcheck.training.track import Reading, Track, Vector, norm


class Roles:
    def __init__(self) -> None:
        self._votes: dict[Track, dict[tuple[Track, bool], Any]] = defaultdict(dict)
        """For a value and a candidate, a step earlier or not: how far their signs are opposed, and
        the variance of that by chance."""
        self._kept: dict[Track, float] = defaultdict(float)
        self._counted = False
        """Whether the coming step has been counted in advance."""

    def learn(self, readings: Mapping[Track, Reading], ahead: Mapping[str, Pair]) -> None:
        """From this step's moves or, at the first step, from those of the step `ahead`."""
        counted, self._counted = self._counted, bool(ahead)
        if ahead:
            pairs = {t: pair for t in readings if (pair := ahead.get(t.name)) and pair.alike}
            readings = {t: t.reading(pair) for t, pair in pairs.items() if t.fits(pair)}
            readings = {t: now for t, now in readings.items() if math.isfinite(now.gap)}
            for track, now in readings.items():
                track.note_move(now)
        movers = [
            track
            for track, now in readings.items()
            if now.stride and track.moves + bool(ahead) <= policy.FIRST_MOVES
            if track.role in ("state", "other") and track.length >= policy.FEW_ENTRIES
        ]
        if movers and not counted:
            signs = {t: _signs(now) for t, now in readings.items() if now.start}
            for track in movers:
                self._vote(track, readings, signs)
            self._elect([track for track in movers if track.role == "state"], readings)

    def _vote(
        self, track: Track, readings: Mapping[Track, Reading], signs: Mapping[Track, list[Vector]]
    ) -> None:
        now, votes, moved = readings[track], self._votes[track], signs[track][0]
        before = now.value - now.move
        self._kept[track] += now.move.dot(before) + policy.FORGETTING * before.dot(before)
        track.lasting = bool(self._kept[track] >= 0)
        track.role = "state" if track.lasting and track.length >= policy.SOME_ENTRIES else "other"
        if (lengths := abs(_sample(now.move[now.move != 0]))).size:
            track.even |= bool(np.median(lengths) > policy.EVEN * lengths.max())

        near = policy.FIT * norm(now.a)
        for candidate, (_, *theirs) in signs.items():
            # Under weight decay a value moves against any copy of itself, such as its average.
            if candidate.resembles(track) and norm(readings[candidate].a - now.a) > near:
                for earlier, products in enumerate(moved * gradient for gradient in theirs):
                    key, vote = (candidate, bool(earlier)), [-products.sum(), products @ products]
                    votes[key] = votes.get(key, 0) + np.array(vote)

    def _elect(self, tracks: list[Track], everything: Collection[Track]) -> None:
        large = [t for t in everything if t.length >= policy.MANY_ENTRIES]
        matrices = [t for t in large if t.matrix and t.carried]
        claims = []
        for track in tracks:
            # Beside matrices a vector can wait for sure proof: its steps may repeat one another.
            steps = max(track.moves, 1) if matrices and not track.matrix else 1
            for (candidate, earlier), (opposed, variance) in self._votes[track].items():
                if opposed > policy.SIGNIFICANT * math.sqrt(steps * variance):
                    claims.append((opposed / math.sqrt(variance), track, candidate, earlier))
        # A run that yields gradients yields those of its matrices.
        if matrices and not any([*(t.driver for t in matrices), *(c[1].matrix for c in claims)]):
            return
        best: dict[Track, float] = {}
        for score, track, candidate, earlier in sorted(claims, key=lambda claim: -claim[0]):
            if track.role != "gradient" and candidate.role != "weight":
                if track not in best:
                    best[track] = score
                    track.role, track.driver, track.late = "weight", candidate, earlier
                if score >= policy.RIVAL * best[track]:
                    candidate.role = "gradient"


def _sample(vector: Vector) -> Vector:
    return vector[:: len(vector) // policy.SAMPLE | 1]


def _signs(now: Reading) -> list[Vector]:
    """Of its move, its value and its last value. One sign in all entries says nothing."""
    move, value = _sample(now.move), _sample(now.value)
    signs = [np.sign(vector) for vector in (move, value, value - move)]
    return [(s - s.sum() / max(1, s @ s)) * (s != 0) for s in signs]
