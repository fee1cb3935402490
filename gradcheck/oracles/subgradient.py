"""The claim at a kink, or at any point where the gradient differs from those all around it.

The gradients on all sides give each entry a range. They only nominate suspects: a fault is
established from the forward pass. An entry with a kink of its own must lie between the slopes on
either side, and tied entries must add up. Where inner kinks meet, the chain rule's own answer need
not be a subgradient, so what lies outside the range only loosens the bound.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from gradcheck.core import policy
from gradcheck.core.claim import Claim
from gradcheck.core.decide import Evidence
from gradcheck.core.policy import CONFIDENCE
from gradcheck.core.vectors import Slot, Vector, dot, norm, piecewise, xp
from gradcheck.oracles.differences import Line, Terrain, sweep

MEETING = "kinks that meet there"


class Breach(NamedTuple):
    """The detail of a fault: along these entries, the claim is outside the forward's slopes."""

    claim: Claim
    entry: int
    tied: int
    claimed: float
    low: float
    high: float
    blur: float

    @property
    def gap(self) -> float:
        return max(self.low - self.claimed, self.claimed - self.high, 0.0)

    @property
    def has_kink(self) -> bool:
        return self.high - self.low > CONFIDENCE * self.blur


class Surroundings:
    """The gradients at pairs of opposite points around a point."""

    def __init__(self, centre: Claim, distance: float, later: float = 0.0) -> None:
        """All pairs but the first lie at least as far as `later`."""
        self.centre, self._distance, self._later = centre, distance, later
        self.low: Vector = None
        self.high: Vector = None
        self.erratic: Vector = None
        """How much each entry depends on more than the side to which it has moved itself."""
        self.pairs = 0
        self._rightward: Vector = None
        self._leftward: Vector = None

    def displacement(self) -> Vector:
        move = self.centre.probes.signed(self.centre.x) * self._distance
        for slot in self.centre.operator.slots:
            values, extent = self.centre.x[slot.span], self.centre.extents[slot.name]
            part = move[slot.span]
            part *= extent.scale
            if extent.peak * slot.precision.eps * policy.OUTLIER > extent.scale * self._distance:
                part += xp(part).sign(part) * abs(values) * (slot.precision.eps * CONFIDENCE)
        return move

    def sample(self) -> list[Claim]:
        """Add a pair, less any side that is outside the domain."""
        move, lib = self.displacement(), xp(self.centre.x)
        rightward = move > 0
        points = [self.centre.at(self.centre.moved(move)), self.centre.at(self.centre.moved(-move))]
        sides = [side for side in points if side]
        self.pairs, self._distance = self.pairs + 1, max(self._distance, self._later)
        for side in sides:
            self.low = side.g if self.low is None else lib.minimum(self.low, side.g)
            self.high = side.g if self.high is None else lib.maximum(self.high, side.g)
        if len(sides) == 2 and self.pairs > 1:
            right = lib.where(rightward, sides[0].g, sides[1].g)
            left = lib.where(rightward, sides[1].g, sides[0].g)
            if self._rightward is None:
                self._rightward, self._leftward, self.erratic = right, left, lib.zeros_like(right)
            self.erratic = lib.maximum(
                self.erratic, abs(right - self._rightward) + abs(left - self._leftward)
            )
        self.latest = [side.g for side in sides]
        return sides


def judge_choice(claim: Claim, around: Surroundings, allowed: dict[str, float]) -> list[Evidence]:
    """Evidence on a claim from its sampled surroundings. `allowed` is each gradient's own noise."""
    slots = claim.operator.slots
    if around.low is None:
        return [Evidence(s.name, 0, 0, 0, math.inf, widest="the edge of its domain") for s in slots]
    breaches = list(_ties(claim, around, allowed))
    while True:
        excess = piecewise(_outside, claim.g, around.low, around.high)
        gaps = {slot.name: norm(excess[slot.span]) for slot in slots}
        outside = [slot for slot in slots if gaps[slot.name] > allowed[slot.name]]
        sizes = {
            s.name: max(claim.sizes[s.name], norm(around.low[s.span]), norm(around.high[s.span]))
            for s in slots
        }
        if breaches or not outside or around.pairs >= policy.KINK_PAIRS:
            break
        if around.pairs == policy.JITTERS and around.erratic is not None:
            breaches += _entries(claim, around, excess, outside, allowed)
        if breaches or (
            around.pairs >= policy.JITTERS
            and all(gaps[s.name] <= policy.STRAIGHT * sizes[s.name] for s in outside)
        ):
            break
        around.sample()
    found = []
    for slot in slots:
        name, size = slot.name, sizes[slot.name]
        if breach := next(
            (b for b in breaches if slot.span.start <= b.entry < slot.span.stop), None
        ):
            found.append(Evidence(name, size, breach.gap, 0.0, math.inf, True, detail=breach))
        else:
            found.append(
                Evidence(name, size, gaps[name], allowed[name], gaps[name], widest=MEETING)
            )
    return found


def _outside(g: Vector, low: Vector, high: Vector) -> Vector:
    return xp(g).maximum(low - g, g - high).clip(0)


def _slot_of(claim: Claim, entry: int) -> Slot:
    return next(slot for slot in claim.operator.slots if entry < slot.span.stop)


def _ties(claim: Claim, around: Surroundings, allowed: dict[str, float]) -> Iterator[Breach]:
    """Equal entries whose gradients add up to the same on all sides, but to something else here."""
    if len(around.latest) < 2:
        return
    jumps = piecewise(lambda g, a, b: abs(g - a) + abs(g - b), claim.g, *around.latest)
    for _ in range(policy.JITTERS):
        entry = int(jumps.argmax())
        tolerance = allowed[_slot_of(claim, entry).name]
        if not float(jumps[entry]) > tolerance:
            return
        tied = claim.x == claim.x[entry]
        jumps[tied] = 0
        tolerance = sum(allowed[s.name] for s in claim.operator.slots if bool(tied[s.span].any()))
        here, *sides = (float(g[tied].sum()) for g in (claim.g, *around.latest))
        off = abs(here - sides[0]) - CONFIDENCE * abs(sides[0] - sides[1])
        if int(tied.sum()) > 1 and off > tolerance:
            breach = _slopes(claim, around.centre, tied, entry)
            if breach and not breach.has_kink and breach.gap > CONFIDENCE * breach.blur + tolerance:
                yield breach
                return


def _entries(
    claim: Claim, around: Surroundings, excess: Vector, slots: list[Slot], allowed: dict[str, float]
) -> Iterator[Breach]:
    """For each input its worst entry, if that is outside its slopes wherever the others stand."""
    for slot in slots:
        entry = slot.span.start + int(excess[slot.span].argmax())
        if float(excess[entry]) <= CONFIDENCE * float(around.erratic[entry]):
            continue
        alone = xp(claim.x).zeros_like(claim.x)
        alone[entry] = 1
        breach = _slopes(claim, around.centre, alone > 0, entry)
        if not breach or breach.gap <= CONFIDENCE * breach.blur + allowed[slot.name]:
            continue
        if not breach.has_kink and norm(excess[slot.span]) <= CONFIDENCE * norm(around.erratic):
            continue  # as in the median of several equal numbers, which no single one can move
        others = around.centre.at(around.centre.moved(around.displacement() * (1 - alone)))
        again = others and _slopes(claim, others, alone > 0, entry)
        steady = again and abs(again.low - breach.low) + abs(again.high - breach.high) < breach.gap
        if steady and not (breach.has_kink and claim.operator.stock):  # else the chain rule's own
            yield breach


def _slopes(claim: Claim, forward: Claim, entries: Vector, entry: int) -> Breach | None:
    """The forward's slopes on either side, when these entries move together."""
    extent = forward.extents[_slot_of(claim, entry).name]
    span = max(extent.scale, abs(float(claim.x[entry]) - extent.centre))
    direction = forward.operator.admissible(xp(claim.x).ones_like(claim.x) * entries * span)
    line = Line(forward, direction, local=True)
    estimate = sweep(line, Terrain(forward.precision.step), kink="expected")
    if estimate is None:
        return None
    slope, bend = (dot(forward.g, direction) + estimate.gap) / span, abs(estimate.bend) / span
    claimed, blur = dot(claim.g, direction) / span, estimate.width / span
    if estimate.width * estimate.step > 2 * CONFIDENCE * line.rounding:
        blur *= policy.OUTLIER  # more than rounding disturbs it, perhaps a spike within the step
    breach = Breach(claim, entry, int(entries.sum()), claimed, slope - bend, slope + bend, blur)
    if forward.precision.cotangents == 1 or breach.gap <= CONFIDENCE * blur:
        return breach
    # Half precision's steps can pass over a spike, whose slope holds for the least move. That of a
    # special case does not.
    precision = forward.precision
    least = claim.probes.signed(claim.x) * (
        abs(claim.x) * (2 * precision.eps) + precision.tiny**0.5 * precision.eps
    )
    nearby = (claim.at(claim.moved(least * sign)) for sign in (1, -1))
    jumps = any(
        near and abs(dot(near.g, direction) / span - claimed) > breach.gap / 2 for near in nearby
    )
    return breach if jumps else None
