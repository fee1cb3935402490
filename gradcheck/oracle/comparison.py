"""Tells a fault from rounding where two computations should give the same numbers.

A fault persists when the input moves by a few ulps. Rounding does not.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from gradcheck import probes
from gradcheck.arrays import Vector
from gradcheck.claim import Claim
from gradcheck.measures import WORST_ROUNDING, dot, finite, harmless, norm, sizes


class Sample(NamedTuple):
    actual: Vector
    expected: Vector
    peer: Vector | None = None
    """What an honest implementation in the same dtype gives, if there is one."""


class Gap(NamedTuple):
    """Each vector holds the two measures of `sizes`."""

    size: Vector
    """Of the expected numbers."""
    here: Vector
    allowed: Vector
    """What is harmless, or an honest implementation's error."""
    noise: Vector
    """The part of the gap that changes from one nearby point to the next."""
    sensitivity: Vector
    """How much the expected numbers change when the input moves by a few ulps."""
    jump: Vector
    """The most that they change."""
    persists: bool = False

    @property
    def only_here(self) -> bool:
        """The gap is beyond noise at the point itself, and gone nearby."""
        return not self.persists and not (self.here <= self.allowed + 4 * self.noise).all()


class Comparison:
    """`sample(x, u)` computes both sides. Nearby points are visited only after a disagreement."""

    def __init__(
        self,
        claim: Claim,
        here: Sample,
        sample: Callable[[Vector, Vector], Sample],
        peer_here: Callable[[], Vector | None] = lambda: None,
    ) -> None:
        self.claim, self.here, self._sample, self._peer_here = claim, here, sample, peer_here
        self._seen: dict[float, tuple[list[Sample], Iterator[Vector]]] = {}

    def gap(self, span: slice, floor: float = 0.0, at_least: Vector | float = 0.0) -> Gap:
        """`floor` is a gap in an entry that never counts; `at_least` bounds the size from below."""
        size = np.maximum(sizes(self.here.expected[span]), at_least)
        here = sizes(self.here.actual[span] - self.here.expected[span])
        floors = floor * np.array([1, (span.stop - span.start) ** 0.5])
        share, none = harmless(self.claim.dtype), np.zeros(2)
        if (here <= share * size + floors).all():
            return Gap(size, here, share * size + floors, none, none, none)
        if self.here.peer is None:
            self.here = self.here._replace(peer=self._peer_here())
        close = self._near(span, 0.0, 4)
        errors = [
            sizes(s.peer[span] - s.expected[span])
            for s in (self.here, *close)
            if s.peer is not None
        ]
        errors = [error for error in errors if np.isfinite(error).all()]
        typical = np.median(errors, axis=0) if errors else none

        def allowed(sample: Sample) -> Vector:
            own = none if sample.peer is None else sizes(sample.peer[span] - sample.expected[span])
            scale = np.maximum(sizes(sample.expected[span]), at_least)
            return np.asarray(share * scale + floors + 3 * np.fmax(own, typical))

        def changes(samples: list[Sample]) -> Vector:
            return np.array(
                [sizes(s.expected[span] - self.here.expected[span]) for s in samples] or [none]
            )

        gap = Gap(
            size,
            here,
            allowed(self.here),
            none,
            np.median(changes(close), 0),
            changes(close).max(0),
        )
        if (here <= gap.allowed).all():
            return gap
        if len(close) < 2:  # the subject refuses all nearby points
            return gap._replace(persists=True)
        # Rounding to a hidden, coarser dtype only stirs under a move of that dtype's ulps.
        relative = here[1] / size[1] if size[1] else 0.0
        coarser = [a for a in (3e-7, 2e-3, 1.6e-2) if a > 4 * self.claim.eps]
        coarser = [
            a for a in coarser if a < 1e-6 or a / 300 < relative < min(30 * a, WORST_ROUNDING)
        ]
        for amplitude in (0.0, *coarser):
            if amplitude and np.median(changes(self._near(span, amplitude, 4))[:, 1]) > 0.1 * max(
                size[1], here[1]
            ):
                break
            if not self._persists(span, amplitude, allowed):
                noise, clear = self._noise(span, amplitude), self.claim.eps**0.4
                # Within ulps of a kink, rounding puts the two sides on different pieces.
                if noise[1] > gap.allowed[1] and self._noise(span, clear)[1] < noise[1] / 16:
                    if self._persists(span, clear, allowed):
                        break
                    noise = self._noise(span, clear)
                return gap._replace(noise=noise)
        return gap._replace(persists=True)

    def _noise(self, span: slice, amplitude: float) -> Vector:
        gaps = [sizes(s.actual[span] - s.expected[span]) for s in self._near(span, amplitude, 4)]
        return np.asarray(np.median(gaps, axis=0)) if gaps else np.full(2, np.inf)

    def _persists(self, span: slice, amplitude: float, allowed: Callable[[Sample], Vector]) -> bool:
        """Whether the gap stays too large, and keeps its direction or its factor, as x moves."""
        for count, share, low, high in ((4, 1.0, 0.8, 1.25), (12, 0.75, 0.4, np.inf)):
            samples = self._near(span, amplitude, count)
            gaps = [s.actual[span] - s.expected[span] for s in samples]
            beyond = [(sizes(gap) > allowed(s)).any() for gap, s in zip(gaps, samples, strict=True)]
            if len(samples) < 2:
                return True
            if not any(beyond):
                return False
            first = gaps[int(np.argmax(beyond))]
            length = sizes(first)[1]
            along = [low < dot(gap, first / length) / length < high for gap in gaps]
            if np.mean(along) >= share and np.mean(beyond) >= 0.5:
                return True
            if all(beyond) and _one_factor(gaps, [s.expected[span] for s in samples]):
                return True
        return False

    def _near(self, span: slice, amplitude: float, count: int) -> list[Sample]:
        claim = self.claim
        if amplitude not in self._seen:
            self._seen = {0.0: self._seen[0.0]} if amplitude else {}  # they are large
            self._seen[amplitude] = [], claim.nearby(amplitude)
        samples, points = self._seen[amplitude]
        for x in islice(points, max(0, count - len(samples))):
            # A common factor stirs the upstream's rounding, and keeps a constant upstream constant.
            factor = claim.probes.rng.uniform(0.94, 1.06)
            u = probes.held_upstream(claim.subject.outputs, factor * claim.u)
            samples.append(self._sample(x, u))
        return [s for s in samples[:count] if finite(s.actual[span]) and finite(s.expected[span])]


def _one_factor(gaps: list[Vector], truths: list[Vector]) -> bool:
    """Near a tie or a pole the truth itself changes from point to point, and a fault with it."""
    lengths = [norm(truth) for truth in truths]
    if len(gaps) < 4 or not all(lengths):
        return False
    factors = [dot(gap / n, t / n) for gap, t, n in zip(gaps, truths, lengths, strict=True)]
    factor = float(np.median(factors))
    # A zero beside noise is one factor too. A fault as large shows as too much rounding.
    return abs(factor) < 0.5 and all(
        norm(gap - factor * truth) < 0.2 * norm(gap)
        for gap, truth in zip(gaps, truths, strict=True)
    )
