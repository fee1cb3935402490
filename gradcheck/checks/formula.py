"""Is the gradient the derivative of the forward pass?"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from gradcheck.core import policy
from gradcheck.core.claim import Claim
from gradcheck.core.decide import Evidence, rule
from gradcheck.core.noise import Floors
from gradcheck.core.operator import AS_GIVEN, Layout, Operator, Tape, Way
from gradcheck.core.policy import Precision
from gradcheck.core.vectors import Vector
from gradcheck.oracles.differences import Terrain
from gradcheck.oracles.directional import Differences, Irregular
from gradcheck.oracles.subgradient import MEETING, Surroundings, judge_choice


def by_differences(claim: Claim, terrain: Terrain, floors: Floors, **options: Any) -> list[Evidence]:
    """At a kink, the formula is judged on both sides, and the claim against what they allow."""
    try:
        return Differences(claim, terrain, floors, **options).measure()
    except Irregular:
        pass
    accuracy, precision = options.get("accuracy", 0.0), claim.precision
    around = Surroundings(claim, precision.beside)
    found: list[Evidence] = []
    for side in around.sample():
        found += Differences(side, terrain, floors, regular=True, **options).measure()
        if wrong := [evidence for evidence in found if rule(evidence, accuracy) == "wrong"]:
            names = {evidence.name for evidence in wrong}
            return wrong + [evidence for evidence in found if evidence.name not in names]
    allowed = {
        name: (precision.harmless + accuracy) * size + floors.dust(name, precision)
        for name, size in claim.sizes.items()
    }
    merged = []
    for slot, choice in zip(claim.operator.slots, judge_choice(claim, around, allowed), strict=True):
        sides = [evidence for evidence in found if evidence.name == slot.name]
        if not choice.confirmed and sides:
            size = max(evidence.size for evidence in (choice, *sides))
            choice = max(choice, *sides, key=lambda evidence: evidence.bound)
            bound = max(choice.bound, precision.beside * size * policy.STRAIGHT)
            loose = bound >= policy.WORST_RESOLUTION * size
            small = loose and floors.is_negligible(slot, bound, precision, by_differences=True)
            choice = replace(choice, size=size, bound=bound, negligible=small, confirmed=False)
        merged.append(choice)
    # The kink may lie in other inputs, or be a tight bend. Then these have a slope of their own.
    loose = [e.name for e in merged if not e.confirmed and e.widest == MEETING and e.resolution > policy.GOOD_ENOUGH]
    if loose and not options.get("faults_only"):
        alone = Differences(claim, terrain, floors, regular=True, **options).measure(loose)
        sharper = {e.name: e for e in alone if not e.confirmed}
        merged = [min(e, sharper.get(e.name, e), key=lambda e: e.bound) for e in merged]
    return merged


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
