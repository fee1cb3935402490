"""Further points and cotangents, for faults that the caller's own would hide.

What is found there is a fault. What is not found there proves nothing about the caller's point.
"""

import math
from collections.abc import Iterator

from gradcheck.checks.point import Point
from gradcheck.core import noise, policy
from gradcheck.core.decide import Ledger
from gradcheck.core.vectors import Vector, held, norm
from gradcheck.diagnosis import findings
from gradcheck.report import listed


def look_elsewhere(point: Point) -> None:
    least = min(point.own.precision.eps ** (1 / 3), policy.FLOAT32.negligible) * (
        not point.floors.excused
    )
    for place, x, u in _places(point):
        claim = point.own.at(x, u, nearby=x is None)
        if claim is None and x is not None:  # zeros may lie on the edge of the domain
            claim = point.own.at(point.own.moved(abs(x - point.own.x)), u, nearby=False)
        if claim:
            there = Ledger(point.ledger.accuracy)
            Point(claim, point.operator, point.oracles, there, faults_only=True).judge()
            # Digits lost at a point of our own choosing are not the author's concern.
            faults = [
                f
                for f in there.faults
                if x is None or not (f.nature == "rounding" or f.share < least)
            ]
            point.ledger.faults += [findings.prefixed(place, fault) for fault in faults]
            if faults:
                return


def _places(point: Point) -> Iterator[tuple[str, Vector | None, Vector | None]]:
    own, finest, floors = point.own, point.finest, point.floors
    special = [slot.name for slot in own.operator.slots if noise.is_special(finest, slot)]
    balanced = _balanced(point) if len(own.outputs) > 1 else None
    if (point.ledger.small or floors.excused) and floors.livelier:
        x = held(floors.livelier.x, own.operator.slots)
        yield "at rescaled inputs, where no gradient has died away", x, balanced
        balanced = None
    elif special:
        move = noise.special_entries(finest)
        whose = "its" if len(special) == 1 else "their"
        yield (
            f"with {listed(special)} moved off {whose} special values",
            own.moved(move),
            balanced,
        )
        balanced = None
    if balanced is not None:
        yield "with the smaller outputs weighted up", None, balanced
    long_sum = len(own.y) >= policy.LONG_SUM * min(s.length for s in own.operator.slots)
    if long_sum and own.precision.cotangents > 1 and (point.oracles.wide or point.oracles.twin):
        yield "under an upstream of one sign", None, abs(own.u)


def _balanced(point: Point) -> Vector | None:
    """A cotangent under which each output counts alike, if under the first one they do not."""
    claim = point.finest
    step = point.oracles.terrain.pace if point.oracles.terrain else claim.precision.step
    moved = claim.operator.value(claim.moved(claim.scatter(step)))
    if moved is None:
        return None
    changes = [norm((moved - claim.y)[slot.span]) for slot in claim.outputs]
    least = min(filter(None, changes), default=0.0)
    if not max(changes) > policy.OUTLIER * least > 0:
        return None
    u = point.own.u * 1
    for slot, change in zip(point.own.outputs, changes, strict=True):
        weight = 2.0 ** round(math.log2(least / change)) if change else 1.0
        u[slot.span] *= max(weight, slot.precision.tiny**0.5)
    return u
