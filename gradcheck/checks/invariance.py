"""Is the gradient the same under each use? A silent difference is a fault, a refusal a note."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

from gradcheck.backends.bound import Bound
from gradcheck.backends.tape import Malformed
from gradcheck.checks.contract import Opened, exact
from gradcheck.checks.uses import Use, folded_uses, single_uses
from gradcheck.checks.variations import Outcome, Setting
from gradcheck.core import noise, policy
from gradcheck.core.claim import Claim
from gradcheck.core.decide import Evidence, Ledger, rule
from gradcheck.core.policy import CONFIDENCE
from gradcheck.core.vectors import Slot, Vector, coarsest, distance, norm
from gradcheck.diagnosis import findings
from gradcheck.report import Finding

_MESSAGE = 80


def try_uses(
    opened: Opened, floors: noise.Floors, ledger: Ledger, overwrites: Collection[str]
) -> None:
    claim, operator, tape = opened
    again = "repeatable" in operator.rules and not set(overwrites) - {"upstream"}
    trials = _Trials(Setting(claim, tape if again else None), operator, floors, ledger)
    folded, many = folded_uses(operator, overwrites)
    if trials.agrees(folded):
        ledger.uses += [use.family for use in many]
    else:
        trials.setting = Setting(claim)
        indifferent = [trials.judge(use) for use in many if not ledger.faults]
        if all(indifferent):
            trials.judge(folded)
    for use in single_uses(operator, overwrites):
        if not ledger.faults:
            trials.judge(use)


@dataclass
class _Trials:
    setting: Setting
    operator: Bound
    floors: noise.Floors
    ledger: Ledger

    def agrees(self, use: Use) -> bool:
        try:
            return not self._differing(use, self.setting.claim, use.run(self.setting))
        except Exception:
            return False

    def judge(self, use: Use) -> bool:
        """Whether it could be tried, and made no difference beyond rounding."""
        claim = self.setting.claim
        try:
            outcome = use.run(self.setting)
        except Exception as error:
            self._refused(use, error)
            return False
        suspects = self._differing(use, claim, outcome)
        if suspects and (why := self._other_function(use, suspects)):
            self.ledger.unchecked[f"when {use.unless}"] = why
            return False
        self.ledger.uses.append(use.family)
        found = [self._evidence(slot, claim, outcome, self._response) for slot in suspects]
        suspects = [slot for slot, e in zip(suspects, found, strict=True) if e.gap > e.noise]
        if not (suspects and (again := self._nearby(use))):
            return not found
        for slot in suspects:
            here = self._evidence(slot, claim, outcome, self._response)
            there = self._evidence(slot, *again, self._response)
            confirmed = replace(here, confirmed=there.gap > there.noise)
            if rule(confirmed, self.ledger.accuracy) == "wrong":
                actual, expected = self._sides(slot, claim, outcome)
                self.ledger.faults.append(findings.of_use(use, slot, actual, expected, here))
                break
        return not found

    @cached_property
    def _response(self) -> tuple[Vector, Vector]:
        claim = self.setting.claim
        return noise.response(claim, coarsest([claim.precision, self.operator.narrowest()]))

    def _nearby(self, use: Use) -> tuple[Claim, Outcome] | None:
        """Another layout may break a tie or round a unit the other way, but only at that point."""
        claim = self.setting.claim
        for there in noise.jittered(claim, claim.precision.jitter):
            try:
                return there, use.run(Setting(there))
            except Exception:
                continue
        return None

    def _differing(self, use: Use, claim: Claim, outcome: Outcome) -> list[Slot]:
        slots = [slot for slot in self.operator.slots if slot.name not in use.frozen]
        slots += claim.outputs if outcome.y is not None else []
        found = ((slot, self._evidence(slot, claim, outcome)) for slot in slots)
        return [slot for slot, evidence in found if evidence.gap > evidence.noise]

    def _sides(self, slot: Slot, claim: Claim, outcome: Outcome) -> tuple[Vector, Vector]:
        if slot in claim.outputs and outcome.y is not None:
            return outcome.y[slot.span], claim.y[slot.span]
        return outcome.actual[slot.span], outcome.expected[slot.span]

    def _evidence(
        self,
        slot: Slot,
        claim: Claim,
        outcome: Outcome,
        response: tuple[Vector, Vector] | None = None,
    ) -> Evidence:
        actual, expected = self._sides(slot, claim, outcome)
        is_output, precision = slot in claim.outputs, claim.precision
        size = norm(expected) if is_output else claim.sizes[slot.name]
        terms = (
            size
            if is_output
            else size
            + sum(filter(math.isfinite, (norm(term[slot.span]) for term in outcome.others)))
        )
        allowed = CONFIDENCE * precision.harmless * terms + precision.tiny * slot.length**0.5
        gap = distance(actual, expected)
        if not is_output and not gap <= allowed:
            allowed += self.floors.dust(slot.name, precision) * (terms / size if size else 1)
        if response:
            allowed += (
                CONFIDENCE
                * norm(response[not is_output][slot.span])
                * (terms / size if size else 1)
            )
            if not (is_output or gap <= allowed):
                known_to = self.ledger.small.get(slot.name, 0.0)
                allowed += max(known_to, self.floors.saturation(slot, precision))
        return Evidence(slot.name, size, math.inf if math.isnan(gap) else gap, allowed, gap)

    def _other_function(self, use: Use, suspects: list[Slot]) -> str:
        """Why this use changes the function itself, or is beyond its range, if it does or is."""
        claim = self.setting.claim
        if use.family == "upstream scales" and self.operator.narrowest() is policy.FLOAT16:
            return "it computes in float16, which cannot hold that"
        if use.family == "layouts" and "reads memory" in self.operator.rules:
            return "it uses as_strided, so its output depends on the layout"
        if (
            use.family in ("layouts", "vmap")
            and any(slot in claim.outputs for slot in suspects)
            and self._is_random
        ):
            return "it draws its random numbers in the order of its memory"
        return ""

    @cached_property
    def _is_random(self) -> bool:
        return self.operator.is_random(self.setting.claim.y)

    def _refused(self, use: Use, error: Exception) -> None:
        message = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:_MESSAGE]}"
        asked_for_none = use.family == "unused outputs" and "None" in str(error)
        if asked_for_none or (isinstance(error, Malformed) and error.kind == "forward"):
            name = self.operator.slots[0].name
            what = f"it raises {message}" if asked_for_none else error
            summary = f"right, unless {use.unless}: then {what}"
            self.ledger.faults.append(
                exact(Finding(name, "use", summary, cause=use.cause, reproduce=use.reproduce))
            )
        else:
            self.ledger.unchecked[f"when {use.unless}"] = f"it refuses, with {message}"
