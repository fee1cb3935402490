"""The judgement at one point: outputs, then the formula in float64, then the dtype that ships."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gradcheck.backends.bound import Bound
from gradcheck.checks.formula import Grafted, by_differences
from gradcheck.core import policy
from gradcheck.core.claim import Claim
from gradcheck.core.decide import Doubt, Evidence, Fault, Ledger, rule
from gradcheck.core.noise import Floors
from gradcheck.core.vectors import finite, norm
from gradcheck.diagnosis import findings
from gradcheck.oracles.differences import Terrain
from gradcheck.oracles.twin import Comparison

_ANOTHER = "in float64 it is another function, so it was judged in its own dtype alone"


@dataclass
class Oracles:
    """What a subject is held against. One that proves unfit at the caller's point is dropped."""

    wide: Bound | None
    """The subject in float64, if its own dtype is narrower."""
    twin: Bound | None = None
    surrogate: bool = False
    trusts_twin: bool = True
    apportion: bool = True
    terrain: Terrain | None = None


@dataclass
class Point:
    own: Claim
    operator: Bound
    oracles: Oracles
    ledger: Ledger
    faults_only: bool = False
    """At a further point, which can find a fault but can prove nothing about the caller's."""

    def judge(self) -> None:
        oracles, own = self.oracles, self.own
        wide = own.at(operator=oracles.wide) if oracles.wide else None
        if wide and self._draws_apart(wide):
            wide = None
            self.ledger.notes.append(_ANOTHER)
        truth = self._twin_claim(wide or own) if oracles.twin else None
        self.finest = truth if truth and not oracles.surrogate else wide or own
        if self.faults_only and ((oracles.wide and not wide) or (oracles.twin and not truth)):
            return
        if truth and not oracles.surrogate and not self._same_outputs(truth):
            return
        if wide and not (truth and not oracles.surrogate) and not self._is_same_function(wide):
            wide = None
        if not self.faults_only and wide is None:
            oracles.wide = None
        if truth and oracles.twin and not oracles.twin.differentiates:
            self._weigh(self._differences(truth), "differences of the twin")
        elif truth and self._twin_is_right(truth):
            source = "the surrogate" if oracles.surrogate else "the twin"
            self.ledger.oracle = source
            if wide and not self._compare(wide, truth, source, None):
                return
            self._compare(
                own, truth, source, oracles.twin if truth.operator is not oracles.twin else None
            )
            return
        else:
            self._weigh(self._differences(wide or own), "finite differences")
        if wide and not any(fault.nature != "exact" for fault in self.ledger.faults):
            self._compare(own, wide, "float64", None)

    @cached_property
    def floors(self) -> Floors:
        return Floors(self.finest)

    def _twin_claim(self, finest: Claim) -> Claim | None:
        """The twin's, in float64 if it runs there."""
        twin = self.oracles.twin
        assert twin is not None
        for candidate in twin.widened(), twin:
            candidate = candidate if candidate.promoted else twin
            operator = candidate if twin.differentiates else Grafted(finest.operator, candidate)
            claim = self.own.at(operator=operator)
            if claim and (candidate is twin or not self._draws_apart(claim)):
                return claim
        if not self.faults_only:
            self.oracles.twin = None
            self.ledger.notes.append(
                "the twin or its gradient is not finite here, so it was not used"
            )
            if self.oracles.surrogate:
                self.ledger.doubts.append(Doubt("", "the surrogate is not finite here", "mend it"))
        return None

    def _same_outputs(self, truth: Claim) -> bool:
        peer = self.oracles.twin if truth.precision is not self.own.precision else None
        peer = peer if peer and peer.differentiates else None
        wrong = [
            e
            for e in Comparison(self.own, truth, self.floors, peer).outputs()
            if rule(e, self.ledger.accuracy) == "wrong"
        ]
        if wrong and self.operator.is_random(self.own.y) and not self.faults_only:
            reason = "it draws random numbers, and the twin draws others"
            self.ledger.doubts.append(
                Doubt("", reason, "call .eval(), or pass the noise in as an input", of_twin=True)
            )
        else:
            self.ledger.faults += [
                findings.of_output(e, "the twin", self.oracles.twin) for e in wrong
            ]
        return not wrong

    def _is_same_function(self, wide: Claim) -> bool:
        """Other random draws, or an epsilon that follows the dtype, make it another function."""
        same = all(rule(e) != "wrong" for e in Comparison(self.own, wide, self.floors).outputs())
        if same or self.faults_only:
            return same
        self.ledger.notes.append(_ANOTHER)
        self.finest = self.own
        self.floors = Floors(self.own)
        return False

    def _draws_apart(self, wide: Claim) -> bool:
        """A GPU draws other numbers in each dtype, and the outputs' rounding can hide that."""
        own = self.own
        if type(own.x) is np.ndarray:
            return False
        apart = any(
            norm((own.g - wide.g)[slot.span]) > own.precision.loss_limit * wide.sizes[slot.name]
            for slot in own.operator.slots
        )
        return apart and self.operator.is_random(own.y)

    def _twin_is_right(self, truth: Claim) -> bool:
        """A twin can be wrong too, so it is held against differences of its own forward pass."""
        oracles = self.oracles
        if oracles.trusts_twin and not oracles.surrogate and not self.faults_only:
            proven = not truth.operator.stock and truth.precision is policy.FLOAT64
            found = self._differences(truth, faults_only=not proven, apportion=False)
            if any(rule(evidence) == "wrong" for evidence in found):
                oracles.trusts_twin = False
                self.ledger.notes.append(
                    "the twin's own gradient is wrong, so only its outputs were used"
                )
            elif proven:
                self._weigh(found, "finite differences")
        return oracles.trusts_twin

    def _differences(self, claim: Claim, **options: bool) -> list[Evidence]:
        oracles = self.oracles
        oracles.terrain = oracles.terrain or Terrain(claim.precision.step)
        options = {"faults_only": self.faults_only, "apportion": oracles.apportion} | options
        found = by_differences(
            claim, oracles.terrain, self.floors, accuracy=self.ledger.accuracy, **options
        )
        suspect = ["wrong"] if options["faults_only"] else ["wrong", "unresolved"]
        if any(rule(evidence) in suspect for evidence in found) and not self._repeats(claim):
            reason = "each call gives another output, so there is no slope to measure"
            step = "pass the generator among the inputs, or seed it inside the function"
            self.ledger.doubts.append(Doubt("", reason, step, everywhere=True, outside=True))
            return []
        return found

    def _repeats(self, claim: Claim) -> bool:
        again = claim.operator.value(claim.x * 1)
        noisy = claim.precision.loss_limit * norm(claim.y)
        return (
            again is not None
            and finite(again)
            and norm(again - claim.y) <= max(noisy, policy.HIDDEN_ROUNDING * norm(claim.y))
        )

    def _compare(self, claim: Claim, truth: Claim, source: str, peer: Bound | None) -> bool:
        for index in range(1 if self.faults_only else claim.precision.cotangents):
            if index:
                other = claim.at(u=claim.cotangent())
                true = other and other.at(operator=truth.operator)
                if not (other and true):
                    continue
                claim, truth = other, true
            found = Comparison(claim, truth, self.floors, peer).gradients()
            if index:  # a gradient's size is that under its usual cotangent, not an unlucky one
                found = [replace(e, size=max(e.size, self.finest.sizes[e.name])) for e in found]
            if not self._weigh(found, source, claim.operator is self.own.operator):
                return False
        return True

    def _weigh(self, found: Iterable[Evidence], source: str, shipped: bool = False) -> bool:
        """Whether nothing is wrong."""

        def fault(evidence: Evidence) -> Fault:
            return findings.of_gradient(evidence, source, shipped and self.oracles.wide is not None)

        return "wrong" not in [self.ledger.weigh(evidence, fault) for evidence in found]
