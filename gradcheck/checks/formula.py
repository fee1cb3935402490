"""Is the gradient the derivative of the forward pass?"""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from gradcheck.core import policy
from gradcheck.core.claim import Claim
from gradcheck.core.decide import Evidence, rule
from gradcheck.core.noise import Floors
from gradcheck.core.operator import AS_GIVEN, Layout, Operator, Tape, Way
from gradcheck.core.policy import Precision
from gradcheck.core.vectors import Slot, Vector
from gradcheck.oracles.differences import Terrain
from gradcheck.oracles.directional import Differences, Irregular
from gradcheck.oracles.subgradient import MEETING, Surroundings, judge_choice

_MOST_PAIRS = 3


def by_differences(
    claim: Claim, terrain: Terrain, floors: Floors, **options: Any
) -> list[Evidence]:
    """The options are those of `Differences`."""
    here = Differences(claim, terrain, floors, **options)
    try:
        return here.measure()
    except Irregular:
        return _at_kink(replace(here, regular=True))


def _at_kink(here: Differences) -> list[Evidence]:
    """The formula is judged on both sides, and the claim against what they allow."""
    claim, precision = here.claim, here.claim.precision
    around = Surroundings(claim, precision.beside)
    sides = _beside(here, around)
    if sides and any(rule(evidence, here.accuracy) == "wrong" for evidence in sides[0]):
        return sides[0]
    allowed = {
        name: (precision.harmless + here.accuracy) * size + here.floors.dust(name, precision)
        for name, size in claim.sizes.items()
    }
    choices = judge_choice(claim, around, allowed)
    found = [
        _loosest(here, *each) for each in zip(claim.operator.slots, choices, *sides, strict=True)
    ]
    # The kink may lie in other inputs, or be a tight bend. Then these have a slope of their own.
    loose = [e.name for e in found if e.widest == MEETING and e.resolution > policy.GOOD_ENOUGH]
    if not loose or here.faults_only:
        return found
    alone = {evidence.name: evidence for evidence in here.measure(loose) if not evidence.confirmed}
    return [min(e, alone.get(e.name, e), key=lambda each: each.bound) for e in found]


def _beside(here: Differences, around: Surroundings) -> list[list[Evidence]]:
    """The evidence at two points around it, or at one where the formula is wrong.

    They are opposite, unless a tie was broken too narrowly there for the steps of a low dtype.
    """
    calls, sides = here.claim.operator.calls, []
    limit = calls["forward"] + policy.MOST_CALLS / policy.CONFIDENCE
    for _ in range(
        1 if here.faults_only or here.claim.precision is policy.FLOAT64 else _MOST_PAIRS
    ):
        for side in around.sample():
            found = replace(here, claim=side).measure()
            rulings = [rule(evidence, here.accuracy) for evidence in found]
            if "wrong" in rulings:
                return [found]
            sides.append((rulings.count("unresolved"), found))
        sides = sorted(sides, key=lambda side: side[0])[:2]
        if not any(unresolved for unresolved, _ in sides) or calls["forward"] > limit:
            break
    return [found for _, found in sides]


def _loosest(here: Differences, slot: Slot, choice: Evidence, *sides: Evidence) -> Evidence:
    if choice.confirmed or not sides:
        return choice
    precision, size = here.claim.precision, max(e.size for e in (choice, *sides))
    loosest = max(choice, *sides, key=lambda evidence: evidence.bound)
    # An error at the point alone can hide in how much the gradient changes on the way to the sides.
    bound = max(loosest.bound, precision.beside * size * policy.STRAIGHT)
    loose = bound >= policy.WORST_RESOLUTION * size
    small = loose and here.floors.is_negligible(slot, bound, precision, by_differences=True)
    return replace(loosest, size=size, bound=bound, negligible=small, confirmed=False)


class Grafted(Operator):
    """The subject's backward pass on the forward pass of a twin that has none of its own."""

    def __init__(self, subject: Operator, twin: Operator) -> None:
        vars(self).update({name: getattr(subject, name) for name in Operator.__annotations__})
        self.subject, self._twin, self.stock = subject, twin, False

    def call(self, x: Vector, way: Way = AS_GIVEN) -> Tape:
        return _GraftedTape(self._twin.call(x), self.subject, x)

    def value(self, x: Vector) -> Vector | None:
        self.calls["forward"] += 1
        return self._twin.value(x)

    def narrowest(self) -> Precision:
        return self._twin.narrowest()


class _GraftedTape:
    def __init__(self, forward: Tape, subject: Operator, x: Vector) -> None:
        self.y, self.outputs, self._subject, self._x = forward.y, forward.outputs, subject, x

    def vjp(self, u: Vector, layout: Layout = "contiguous", omit: Collection[str] = ()) -> Vector:
        return self._subject.call(self._x).vjp(u, layout, omit)
