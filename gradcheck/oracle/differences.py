"""Measures one input's gradient by directional differences, with error bars and no Jacobian."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from gradcheck.arrays import Vector
from gradcheck.claim import Claim
from gradcheck.measures import harmless, norm, room
from gradcheck.oracle.ladder import CONFIDENCE, climb, credible, follow
from gradcheck.oracle.line import Entries, Line, Slope
from gradcheck.subject.slots import Slot

_MOST_BANDS = 8


@dataclass(frozen=True)
class Block:
    """Entries of one input that share a step, and their slopes along a few directions."""

    entries: Entries
    directions: tuple[Vector, ...]
    """Random ones and, last if there are several, one aligned with the claimed gradient."""
    slopes: tuple[Slope, ...]
    claimed: tuple[float, ...]
    reach: int
    """How many outputs the entries affect."""
    believable: bool
    """Whether the forward was regular enough for a gap to count against the claim."""

    @property
    def error(self) -> float:
        return float(np.median([slope.error for slope in self.slopes]))

    @property
    def gap(self) -> float:
        """An estimate of the norm of the gradient's error."""
        gaps = np.array([slope.gap for slope in self.slopes[:-1] or self.slopes])
        return norm(gaps) / math.sqrt(gaps.size)

    def scores(self, share: float, size: float, noise: float = 0.0) -> Vector:
        """Each gap over what its error, the backward's noise and a harmless share explain."""
        error = np.array([slope.error for slope in self.slopes])
        allowed = CONFIDENCE * (error + noise) + share * np.maximum(size, np.abs(self.claimed))
        return np.asarray(np.nan_to_num(np.abs([slope.gap for slope in self.slopes]) / allowed))

    def wrong(self, share: float, size: float, noise: float = 0.0) -> bool:
        scores = self.scores(share, size, noise)
        return self.believable and bool(scores[-1] > 1 or np.mean(np.minimum(scores, 2) ** 2) > 1)

    def tolerance(self, noise: float = 0.0) -> float:
        """The norm of an error that would surely have shown."""
        unexplained = 0.0 if self.believable else self.gap
        return 2 * (CONFIDENCE * (self.error + noise) + unexplained)


def measure(claim: Claim, slot: Slot) -> list[Block] | None:
    """The whole input as one block or, if that is blurred, in bands of like magnitude.

    None if some entry cannot be moved without leaving the domain.
    """
    size = norm(claim.g[slot.span])
    whole = measure_block(claim, slot, np.arange(slot.form.length), size)
    if whole and (whole.tolerance() <= sharp(claim) * size or whole.wrong(0.01, size)):
        return [whole]
    bands = _bands(claim, slot)
    blocks = [measure_block(claim, slot, band, size) for band in bands if len(bands) > 1]
    found = [block for block in blocks if block]
    if any(block.wrong(harmless(claim.dtype), size) for block in found):
        return found
    complete = found and len(found) == len(blocks)
    if whole and not (complete and max(b.tolerance() for b in found) < whole.tolerance()):
        return [whole]
    return found if complete else None


def unless_overstepped(claim: Claim, slot: Slot, block: Block, least: float) -> Block:
    """Disbelieve a gap above `least` if the backward's own slopes along the step explain it.

    Coarse rounding calls for a long step, which can pass over a bump or a pole unnoticed.
    """
    if block.gap <= least or not block.wrong(0, 0):
        return block
    left = []
    for direction, slope in zip(block.directions, block.slopes, strict=True):
        line = Line(claim, slot, block.entries, direction)
        gap = line.gap_along(slope.step / line.ratio)
        left.append(abs(gap) if abs(gap) < abs(slope.gap) else slope.gap)
        if abs(left[-1]) > 0.9 * abs(slope.gap) > 100 * slope.error:
            return block
    explained = norm(np.array(left)) < norm(np.array([slope.gap for slope in block.slopes])) / 2
    return replace(block, believable=False) if explained else block


def sharp(claim: Claim) -> float:
    """A resolution that is about as good as differences get in this dtype."""
    return float(min(0.15, max(2e-6, 100 * claim.eps**0.7)))


def measure_block(claim: Claim, slot: Slot, entries: Entries, size: float) -> Block | None:
    line = Line(claim, slot, entries, claim.probes.signed(entries.size))
    gradient = claim.g[slot.span][entries]
    for _ in range(8):  # a slope near zero would hide a wrong factor
        if abs(line.claimed) < 0.2 * norm(gradient):
            line = Line(claim, slot, entries, claim.probes.signed(entries.size))
    choice = climb(line, size)
    if choice is None:
        return None
    best, reach = choice.slope, int(line.reached.sum())
    block = Block(entries, (line.direction,), (best,), (line.claimed,), reach, True)
    if choice.settled:
        return block
    directions = [
        *(claim.probes.signed(entries.size) for _ in range(4)),
        claim.probes.aligned(gradient),
    ]
    found = [(line.direction, best, line.claimed)]
    for direction in directions:
        other = Line(claim, slot, entries, direction)
        if slope := follow(other, best):
            found.append((direction, slope, other.claimed))
    slopes = [slope for _, slope, _ in found]
    # One direction's error is a single random draw, so none is taken to be below the typical one.
    typical = max(best.error, float(np.median([slope.error for slope in slopes])))
    # An output that is too large to register the step may have swallowed the claimed change.
    swallowed = 2 * line.rounding(everywhere=True) * line.ratio / best.step
    least = [max(typical, min(abs(slope.gap), swallowed)) for slope in slopes]
    slopes = [s._replace(error=max(s.error, e)) for s, e in zip(slopes, least, strict=True)]
    signal = max(slope.signal for slope in slopes)
    return replace(
        block,
        directions=tuple(direction for direction, _, _ in found),
        slopes=tuple(slopes),
        claimed=tuple(claimed for _, _, claimed in found),
        believable=len(found) > 2 and credible(line, best._replace(error=typical), signal),
    )


def _bands(claim: Claim, slot: Slot) -> list[Entries]:
    """Entries grouped by their distance from the usual edges of a domain, or from zero."""
    values = claim.x[slot.span]
    distance = room(values)
    inside = distance > 0
    level = np.full(values.size, -1)
    if inside.any():
        depth = np.log(distance.max() / distance[inside])
        width = max(-math.log(claim.eps) / 4, float(depth.max()) / (_MOST_BANDS - 0.5))
        level[inside] = depth // width
    level = 2 * level + ((np.abs(values) > 0.5) & (distance < 1e-3))  # near 1, steps stay coarse
    return [np.flatnonzero(level == each) for each in np.unique(level)]


def growth(claim: Claim, slot: Slot, entries: Entries) -> tuple[float, bool]:
    """How steep the forward is at these entries, and whether it has a kink there.

    Infinite if one-sided slopes keep growing as the step shrinks, as those of sqrt do at zero.
    """
    values = claim.x[slot.span][entries]
    scale = np.where(room(values) > 0, room(values), 1.0)
    blank = claim.with_gradient(np.zeros_like(claim.g))
    line = Line(blank, slot, entries, scale * np.abs(claim.probes.signed(entries.size)))
    steps = [0.5 * claim.eps**power for power in (0.2, 0.35, 0.5)]
    sides = [[claim.u * line.output(sign * h) / h for h in steps] for sign in (1, -1)]
    sides = [side for side in sides if np.isfinite(side).all()]
    noise = 30 * line.rounding(everywhere=True)
    steepest = 0.0 if sides else math.inf
    for side in sides:
        first, second, third = (
            max(norm(s) - noise / h, 0) for s, h in zip(side, steps, strict=True)
        )
        grows = 0 < second - first < 1.5 * (third - second) and third > 1.05 * first
        steepest = max(steepest, math.inf if grows else max(second, third) / float(scale.min()))
    if len(sides) < 2:
        return steepest, True
    _, bend, finest = (norm(ahead + behind) for ahead, behind in zip(*sides, strict=True))
    return steepest, finest > max(0.1 * norm(sides[0][2]), bend / 2) + noise / steps[2]
