"""Finite differences as an oracle: the claim against the slope along random directions.

All inputs share one direction, and are split only where that is not enough. Close agreement proves
itself, because an error would have had to cancel.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from gradcheck.core import noise, policy
from gradcheck.core.claim import Claim
from gradcheck.core.decide import Evidence, rule
from gradcheck.core.policy import CONFIDENCE, DIRECTION_MARGINS, FLOAT64
from gradcheck.core.vectors import Slot, Vector, norm, norm_of, rms
from gradcheck.oracles.differences import Estimate, Line, Terrain, sweep
from gradcheck.oracles.directions import Bundle, Weights, graded, uniform, within_domain


class Disagreement(NamedTuple):
    """The detail of evidence that stands out."""

    claim: Claim
    bundle: Bundle
    terrain: Terrain


class Irregular(Exception):
    """At this very point the forward pass has a kink, or the claim has a jump."""


class _Reading(NamedTuple):
    line: Line
    estimate: Estimate


@dataclass
class Differences:
    claim: Claim
    terrain: Terrain
    floors: noise.Floors
    accuracy: float = 0.0
    faults_only: bool = False
    """Stop as soon as nothing stands out, however loose the bound."""
    apportion: bool = True
    """Find out which of several inputs are the wrong ones."""
    regular: bool = False
    """Take the point as it is, and never raise `Irregular`."""
    _left_domain: bool = False
    _start: int = 0

    def measure(self, names: Collection[str] = ()) -> list[Evidence]:
        """Evidence on these gradients, or on all."""
        claim = self.claim
        slots = [slot for slot in claim.operator.slots if not names or slot.name in names]
        self._start = claim.operator.calls["forward"]
        groups = [[s for s in slots if self._is_faint(s) is faint] for faint in (True, False)]
        pending = [group for group in groups if group]
        best: dict[str, Evidence] = {}
        while pending and self._spent() < policy.MOST_CALLS:
            group = rest = pending.pop()
            found = [self._alone(*group)] if len(group) == 1 else self._along(group, graded)
            wrong = [evidence for evidence in found if self._rule(evidence) == "wrong"]
            if wrong and not self.apportion:
                return wrong[:1]
            if len(group) == 1 or not wrong:
                best |= {e.name: self._sharper(best.get(e.name), e) for e in found}
                rest = [slot for slot in group if not self._is_settled(best[slot.name])]
            if len(group) == 1:
                if (
                    self._rule(best[group[0].name]) == "unresolved"
                    and claim.precision.cotangents > 1
                ):
                    pending = [group for group in pending if group[0].name not in best]  # no pass
            elif 0 < len(rest) < len(group):
                pending.append(rest)
            elif rest:
                rest = sorted(rest, key=lambda s: claim.sizes[s.name] * claim.extents[s.name].scale)
                pending += [rest[len(rest) // 2 :], rest[: len(rest) // 2]]
        return [best.get(slot.name) or self._blind(slot, "the limit on calls") for slot in slots]

    def _is_faint(self, slot: Slot) -> bool:
        """Such a gradient needs long steps, which the others would not stand."""
        claim = self.claim
        return claim.sizes[slot.name] <= claim.precision.eps * claim.reference(slot.name)

    def _spent(self) -> int:
        return self.claim.operator.calls["forward"] - self._start

    def _rule(self, evidence: Evidence) -> str:
        return rule(evidence, self.accuracy)

    def _sharper(self, old: Evidence | None, new: Evidence) -> Evidence:
        return new if old is None or new.bound < old.bound or self._rule(new) == "wrong" else old

    def _is_settled(self, evidence: Evidence) -> bool:
        ruling, patient = self._rule(evidence), self._spent() < policy.PATIENCE
        if ruling == "wrong" or (self.faults_only and evidence.bound < math.inf):
            return True
        if ruling == "small":
            fine = self.claim.precision.eps**0.5 * self.claim.reference(evidence.name)
            return evidence.bound <= fine or not (patient or evidence.size > fine)
        target = max(self.claim.precision.target, 0 if patient else policy.GOOD_ENOUGH)
        return evidence.resolution <= max(target, CONFIDENCE * self.accuracy)

    def _alone(self, slot: Slot) -> Evidence:
        """Each family of directions that may suit this input, until one settles it."""
        self._left_domain = False
        (best,) = self._along([slot], graded)
        if self.claim.extents[slot.name].has_outliers and not self._is_settled(best):
            best = self._sharper(best, *self._along([slot], uniform))
        suits = self._left_domain or self.claim.precision is FLOAT64
        if suits and self._rule(best) == "unresolved" and not self._is_settled(best):
            note = f"for `{slot.name}`, each entry counts by its distance from 0 and ±1"
            best = self._sharper(best, replace(self._along([slot], within_domain)[0], note=note))
        return best

    def _along(self, group: list[Slot], family: Weights) -> list[Evidence]:
        """A sweep finds the step, and further directions at that step tighten the bound."""
        bundle = Bundle(self.claim, group, family)
        line = bundle.line(self.claim)
        if bundle.unit * line.longest <= line.rounding:  # too faint to show at any step
            bundle.unit = 0.0
        estimate = self._first(line, bundle.unit)
        self._left_domain |= line.left_domain
        if estimate is None:
            why = "the edge of its domain" if line.left_domain else "curvature"
            return [self._blind(slot, why) for slot in group]
        readings = [_Reading(line, estimate)]
        for _ in DIRECTION_MARGINS[1:]:
            if self._has_enough(bundle, [reading.estimate for reading in readings]):
                break
            readings += self._further(bundle, readings)
        return self._evidence(bundle, readings)

    def _first(self, line: Line, unit: float) -> Estimate | None:
        """One difference, if that agrees closely enough, or else a sweep."""
        enough = self._enough(unit)
        if self.faults_only:
            enough = max(enough, CONFIDENCE * self.terrain.width * unit)
        secant = line.secant(min(self.terrain.pace, line.longest) if unit else line.longest)
        if secant:
            blur = line.rounding / secant.step
            if not unit:  # there is no gradient, so the function had better be flat all the way
                blur += max(map(self._change, (secant.ahead, secant.behind))) / secant.step
            if abs(secant.gap) + blur <= (
                enough if unit else CONFIDENCE * line.rounding / secant.step
            ):
                return Estimate(secant.step, secant.gap, max(blur, abs(secant.gap)))
        best = sweep(
            line,
            self.terrain,
            enough,
            secant if unit else None,
            "error" if self.regular else "stop",
        )
        if best and best.lasting:
            raise Irregular
        if best and unit and best.width <= policy.STRAIGHT * best.signal:
            self.terrain.pace, self.terrain.width = best.step, best.width / unit
            self.terrain.quiet = min(self.terrain.quiet or math.inf, best.width * best.step)
        return best

    def _enough(self, unit: float) -> float:
        """The gap that reaches the target with three directions, or in float64 with two."""
        precision = self.claim.precision
        return precision.target * unit / DIRECTION_MARGINS[1 if precision is FLOAT64 else 2] / 2

    def _change(self, y: Vector) -> float:
        return norm(self.claim.u * (y - self.claim.y))

    def _has_enough(self, bundle: Bundle, estimates: list[Estimate]) -> bool:
        precision, count, unit = self.claim.precision, len(estimates), bundle.unit
        if gaps := [abs(estimate.gap) for estimate in estimates if estimate.stands_out]:
            tolerated = (precision.harmless + self.accuracy) * unit * policy.OUTLIER
            return count >= policy.FEW_DIRECTIONS or (len(gaps) > 1 and rms(gaps) > tolerated)
        bound = _bound(estimates)
        if (
            self.faults_only
            or bound <= precision.target * unit
            or (not unit and precision is FLOAT64)
        ):
            return True
        if count <= 2 or bound <= policy.GOOD_ENOUGH * unit:
            return count > 2
        # More directions can tighten the bound by so much and no more.
        last = (
            policy.FEW_DIRECTIONS - 1 if len(bundle.slots) > 1 or precision.cotangents > 1 else -1
        )
        best = bound * DIRECTION_MARGINS[last] / DIRECTION_MARGINS[count - 1]
        if last > 0 or bound <= policy.WORST_RESOLUTION * unit:
            return count >= policy.FEW_DIRECTIONS or best > unit
        (slot,), (span,) = bundle.slots, bundle.spans.values()
        now, then = (
            self.floors.is_negligible(slot, b / span, precision, True) for b in (bound, best)
        )
        return (now or not then) and best > policy.WORST_RESOLUTION * unit

    def _further(self, bundle: Bundle, readings: list[_Reading]) -> list[_Reading]:
        """Another direction. In a low dtype it has another cotangent, unless one is in question."""
        guide = readings[0].estimate
        claim = next((line.claim for line, e in readings if e.stands_out), None)
        if claim is None and bundle.unit and self.claim.precision is not FLOAT64:
            claim = self.claim.at(u=self.claim.cotangent())
        line = bundle.line(claim or self.claim)
        secant = line.secant(guide.step)
        if secant and abs(secant.gap) <= max(CONFIDENCE * guide.width, self._enough(bundle.unit)):
            blur = max(guide.blur, abs(secant.gap) / CONFIDENCE)
            return [_Reading(line, guide._replace(gap=secant.gap, blur=blur))]
        terrain = replace(self.terrain, pace=guide.step)  # a fault, or a kink within this step
        estimate = sweep(line, terrain, guide.width, secant)
        return [] if estimate is None else [_Reading(line, estimate)]

    def _evidence(self, bundle: Bundle, readings: list[_Reading]) -> list[Evidence]:
        estimates = [reading.estimate for reading in readings]
        suspects = [reading for reading in readings if reading.estimate.stands_out]
        gap, bound = rms(estimate.gap for estimate in estimates), _bound(estimates)
        claim = suspects[0].line.claim if suspects else self.claim
        precision, confirmed = claim.precision, len(suspects) > 1
        effects = [bundle.weighted[name] * span for name, span in bundle.spans.items()]
        # With no finer dtype to ask, one rounding of the largest input counts as harmless too.
        rounding = precision.eps * max(extent.peak for extent in claim.extents.values())
        allowed = max(precision.harmless, min(rounding, precision.loss_limit * CONFIDENCE)) * min(
            effects
        )
        if confirmed and gap > allowed:
            allowed += self._roughness(bundle, suspects[0])
            if gap <= allowed and bound > policy.GOOD_ENOUGH * bundle.unit and not self.regular:
                raise Irregular
            allowed += math.hypot(*(self._flushed(bundle, slot) for slot in bundle.slots))
        found, widest = [], "rounding"
        width = rms(estimate.width for estimate in estimates)
        if (
            not confirmed
            and len(estimates) > 2
            and gap > max(width, policy.GOOD_ENOUGH * bundle.unit)
        ):
            bound, widest = bound * 2, "a gap that is neither clearly rounding nor clearly a fault"
        for slot in bundle.slots:
            name, span = slot.name, bundle.spans[slot.name]
            size = rms(reading.line.claim.sizes[name] for reading in readings)
            weighted = span * (bundle.weighted[name] / self.claim.sizes[name] if size else 1)
            own = bound / (weighted if bundle.family is within_domain else span)
            own = max(own, CONFIDENCE * FLOAT64.harmless * size)
            loose = own >= policy.WORST_RESOLUTION * size and not self.faults_only
            small = loose and not (confirmed and gap > allowed)
            small = small and self.floors.is_negligible(slot, own, precision, by_differences=True)
            detail = Disagreement(claim, bundle, self.terrain) if confirmed else None
            found.append(
                Evidence(
                    name,
                    size,
                    gap / weighted,
                    allowed / weighted,
                    own,
                    confirmed,
                    small,
                    widest,
                    detail=detail,
                )
            )
        return found

    def _flushed(self, bundle: Bundle, slot: Slot) -> float:
        return self.floors.saturation(slot, self.claim.precision) * bundle.spans[slot.name]

    def _roughness(self, bundle: Bundle, reading: _Reading) -> float:
        """The claim's own noise, and how much it says the slope changes within the step."""
        rough = math.hypot(*(self._deviations[name] * span for name, span in bundle.spans.items()))
        line, step = reading.line, reading.estimate.step
        if step > FLOAT64.beside:
            claim = line.claim
            ahead, behind = (claim.at(claim.moved(line.direction * h)) for h in (step, -step))
            if ahead and behind:
                vectors = ahead.g, behind.g, claim.g, line.direction
                rough = max(rough, norm_of(lambda a, b, g, d: ((a + b) / 2 - g) * d, *vectors) / 2)
        return CONFIDENCE * rough

    @cached_property
    def _deviations(self) -> dict[str, float]:
        return noise.deviations(self.claim)

    def _blind(self, slot: Slot, why: str) -> Evidence:
        return Evidence(slot.name, self.claim.sizes[slot.name], 0.0, 0.0, math.inf, widest=why)


def _bound(estimates: list[Estimate]) -> float:
    """No gap is taken to be smaller than the rounding that could have made it."""
    gap = rms(max(abs(e.gap), e.blur / CONFIDENCE) for e in estimates)
    return DIRECTION_MARGINS[len(estimates) - 1] * gap
