"""Another implementation as an oracle: a twin, or the subject itself in float64.

Every entry is compared. What persists of the gap at jittered points is a fault of any size; what
does not is rounding, which is a fault only when it takes half of the digits.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from gradcheck.core import noise, policy
from gradcheck.core.claim import Claim
from gradcheck.core.decide import Evidence
from gradcheck.core.operator import Operator
from gradcheck.core.policy import CONFIDENCE, ENTRY_MARGIN, FLOAT64, Precision
from gradcheck.core.vectors import Slot, Vector, coarsest, distance, dot, norm, peak
from gradcheck.oracles.gaps import Gaps, mean_beyond_chance
from gradcheck.oracles.subgradient import Surroundings, judge_choice


class Mismatch(NamedTuple):
    """The detail of evidence that stands out."""

    claim: Claim
    truth: Claim
    deviation: Vector
    """Of each entry of the slot, in honest code."""
    persistent: bool
    where: str = ""


@dataclass
class Comparison:
    claim: Claim
    truth: Claim
    floors: noise.Floors
    peer: Operator | None = None
    """The twin in the claim's own dtype, whose error there is honest."""
    zeros: bool = True
    """Whether a jitter moves the inputs that are exactly zero."""

    def __post_init__(self) -> None:
        self._y, self._g, self._peer_y, self._peer_g = Gaps(), Gaps(), Gaps(), Gaps()
        self._factors: dict[str, list[tuple[float, float]]] = {}
        self._beside: tuple[Claim, Claim] | None = None
        self._tries = 0

    def outputs(self) -> list[Evidence]:
        return [self._output(slot) for slot in self.claim.outputs]

    def gradients(self) -> list[Evidence]:
        return [self._gradient(slot) for slot in self.claim.operator.slots]

    @cached_property
    def _precision(self) -> Precision:
        """The coarsest dtype in play, seen or implied by how far the outputs are apart."""
        seen = [self.claim.precision, self.truth.precision, self.claim.operator.narrowest()]
        return coarsest(seen)

    @cached_property
    def _forward_share(self) -> float:
        gap = distance(self.claim.y, self.truth.y)
        return min(gap / (norm(self.truth.y) or math.inf), policy.BFLOAT16.eps)

    @cached_property
    def _response(self) -> tuple[Vector, Vector]:
        return noise.response(self.truth, self._precision)

    def _jitter(self, count: int) -> None:
        share = max(self._precision.jitter, CONFIDENCE * self._forward_share)
        for there in noise.jittered(self.claim, share, count - self._tries, self.zeros):
            if (truth := there.at(operator=self.truth.operator)) is None:
                continue
            self._beside = there, truth
            self._y.add(there.y - truth.y)
            error = there.g - truth.g
            peer = self.peer and there.at(operator=self.peer)
            for slot in there.operator.slots:
                true, size = truth.g[slot.span], truth.sizes[slot.name]
                if size:
                    factor = dot(error[slot.span] / size, true / size)
                    honest = dot((peer.g[slot.span] - true) / size, true / size) if peer else 0.0
                    self._factors.setdefault(slot.name, []).append((factor, honest))
                if 0 < policy.CONFIDENCE * size < self.truth.sizes[slot.name] and not self._dust(
                    slot, FLOAT64
                ):
                    error[slot.span] *= self.truth.sizes[slot.name] / size  # it has left a spike
            self._g.add(error)
            if peer:
                self._peer_y.add(peer.y - truth.y)
                self._peer_g.add(peer.g - truth.g)
        self._tries = max(count, self._tries)

    def _persisting(self, slot: Slot, tolerated: float) -> float:
        """The gap that is not chance. More points are taken while that is in doubt."""
        gaps = self._g
        if tolerated < gaps.total(slot.span) and gaps.mean(
            slot.span
        ) < tolerated + CONFIDENCE * gaps.chance(slot):
            self._jitter(2 * policy.JITTERS)
        mean = gaps.mean(slot.span)
        beyond_chance = gaps.count > 1 and mean > math.hypot(tolerated, gaps.chance(slot))
        return mean * beyond_chance

    def _common_factor(self, slot: Slot) -> float:
        """The share by which the gradient is too large or too small at every point."""
        pairs = self._factors.get(slot.name, [])
        if len(pairs) < policy.JITTERS:
            return 0.0
        own, peers = (mean_beyond_chance(factors) for factors in zip(*pairs, strict=True))
        return own if abs(own) > 2 * abs(peers) else 0.0

    def _output(self, slot: Slot) -> Evidence:
        span, size = slot.span, norm(self.truth.y[slot.span])
        gap = distance(self.claim.y[span], self.truth.y[span])
        if gap <= coarsest([self.claim.precision, self.truth.precision]).harmless * size:
            return Evidence(slot.name, size, gap, gap, gap)
        precision = self._precision
        self._jitter(policy.JITTERS)
        deviation = self._response[0][span] + precision.eps * (
            abs(self.truth.y[span]) + precision.tiny
        )
        allowed = CONFIDENCE * (norm(deviation) + self._peer_y.total(span) + self._y.scatter(span))
        allowed += precision.harmless * size
        if gap > allowed and self.floors.livelier:  # `log(1 + exp(-z))` flushes, as gradients do
            lively = norm(self.floors.livelier.y[span])
            allowed += precision.saturation * lively * (lively > policy.OUTLIER * size)
        if gap > allowed:
            allowed += self.floors.output_dust(precision)
        detail = Mismatch(self.claim, self.truth, deviation, True)
        return Evidence(slot.name, size, gap, allowed, gap, True, detail=detail)

    def _gradient(self, slot: Slot) -> Evidence:
        span, size = slot.span, self.truth.sizes[slot.name]
        gap = distance(self.claim.g[span], self.truth.g[span])
        precision = coarsest([self.claim.precision, self.truth.precision])
        least = max(precision.eps / 2, CONFIDENCE * FLOAT64.harmless / ENTRY_MARGIN) * size
        if gap <= precision.harmless * size or gap <= self._dust(slot, precision):
            evidence = self._bounded(slot, gap, gap, max(gap, least))
        else:
            evidence = self._disputed(slot, gap, least)
        if self.peer and precision.cotangents > 1 and not evidence.confirmed:
            return self._by_slices(slot, self.claim.g[span] - self.truth.g[span]) or evidence
        return evidence

    def _dust(self, slot: Slot, precision: Precision) -> float:
        """What rounding may leave of a gradient that is truly zero."""
        reference = self.truth.reference(slot.name)
        return (
            precision.harmless
            * reference
            * (self.truth.sizes[slot.name] <= policy.CANCELLED * reference)
        )

    def _disputed(self, slot: Slot, gap: float, least: float) -> Evidence:
        span, size, precision = slot.span, self.truth.sizes[slot.name], self._precision
        self._jitter(policy.JITTERS)
        tolerated = precision.harmless * size + max(
            0.0, self._peer_g.mean(span) - self._peer_g.chance(slot)
        )
        if (mean := self._persisting(slot, tolerated)) > tolerated:
            tolerated += self.floors.saturation(slot, precision)
        factor = self._common_factor(slot)
        if mean <= tolerated and abs(factor) > precision.harmless:
            # Flushing may take all of a gradient or part of one number. Other factors are slight.
            few = size <= policy.JITTERS**0.5 * peak(self.truth.g[span])  # carry nearly all of it
            partial = abs(factor) * size < (1 - policy.STRAIGHT) * mean  # of an error that sticks
            flushed = few or partial or abs(factor + 1) < policy.STRAIGHT
            floor = (
                self.floors.saturation(slot, precision)
                if flushed
                else self.floors.dust(slot.name, FLOAT64) + self.floors.last_digit(slot, precision)
            )
            mean, tolerated = abs(factor) * size, precision.harmless * size + floor
        if mean > tolerated and self._beside:
            scatter = min(
                self._g.scatter(span), CONFIDENCE * self._g.least(span), mean / policy.OUTLIER
            )
            pair = (self.claim, self.truth) if gap > mean / 2 else self._beside
            deviation = precision.eps * abs(pair[1].g[span]) + scatter / slot.length**0.5
            detail = Mismatch(
                *pair, deviation, True, "" if gap > mean / 2 else "beside the input, "
            )
            return Evidence(
                slot.name, size, mean, tolerated, ENTRY_MARGIN * mean, True, detail=detail
            )
        usual = self._g.total(span)
        if gap > self._usual(slot):  # only here: a kink, a flip, or a spike at zeros
            if self._is_smooth(slot, gap):
                again = replace(self, zeros=False)._disputed(slot, gap, least)
                if again.confirmed and isinstance(again.detail, Mismatch):
                    return again
            choice = self._choices[slot.name]
            if choice.confirmed and choice.gap > self.floors.saturation(slot, precision):
                return choice
            gap, size = min(gap, max(choice.gap, usual)), max(size, choice.size)
        allowed = max(precision.loss_limit, CONFIDENCE**2 * self._forward_share) * size
        allowed += CONFIDENCE * self._peer_g.total(span)
        if min(gap, usual) > allowed:
            allowed += CONFIDENCE * norm(self._response[1][span]) + self.floors.saturation(
                slot, precision
            )
        evidence = self._bounded(
            slot, gap, allowed, max(gap, least, min(usual, gap * ENTRY_MARGIN)), size
        )
        if min(gap, usual) > allowed and not evidence.negligible:
            deviation = self._response[1][span] + precision.eps * abs(self.truth.g[span])
            return replace(
                evidence, confirmed=True, detail=Mismatch(self.claim, self.truth, deviation, False)
            )
        return evidence

    def _bounded(
        self, slot: Slot, gap: float, allowed: float, error: float, size: float = 0.0
    ) -> Evidence:
        size = size or self.truth.sizes[slot.name]
        bound = max(ENTRY_MARGIN * error, self.claim.precision.tiny * self.claim.precision.eps)
        small = bound >= policy.WORST_RESOLUTION * size
        precision = self.claim.precision if gap <= allowed == gap else self._precision
        small = small and self.floors.is_negligible(slot, error, precision)
        return Evidence(slot.name, size, gap, allowed, bound, negligible=small)

    def _usual(self, slot: Slot) -> float:
        """The largest gap that is like those at the jittered points."""
        precision, size = self._precision, self.truth.sizes[slot.name]
        negligible = precision.negligible * self.truth.reference(slot.name)
        robust = CONFIDENCE**2 * self._g.least(slot.span) + precision.loss_limit * size + negligible
        return (
            min(CONFIDENCE * self._g.total(slot.span), robust)
            + precision.harmless * size
            + self.floors.dust(slot.name, precision)
        )

    def _is_smooth(self, slot: Slot, gap: float) -> bool:
        """Whether the point has zeros but no kink, as a padded row has under a norm's epsilon."""
        if not (self.zeros and bool((self.claim.x == 0).any())):
            return False
        changes = [distance(side[slot.span], self.truth.g[slot.span]) for side in self._closest]
        return len(changes) == 2 and max(changes) < gap / CONFIDENCE

    @cached_property
    def _closest(self) -> list[Vector]:
        """The true gradient on either side, so near that only a jump can have changed it."""
        return [side.g for side in Surroundings(self.truth, self.truth.precision.jitter).sample()]

    @cached_property
    def _choices(self) -> dict[str, Evidence]:
        later = CONFIDENCE * self._precision.eps
        around = Surroundings(self.truth, self.truth.precision.beside, later)
        around.sample()
        allowed = {slot.name: self._usual(slot) for slot in self.claim.operator.slots}
        return {evidence.name: evidence for evidence in judge_choice(self.claim, around, allowed)}

    def _by_slices(self, slot: Slot, error: Vector) -> Evidence | None:
        """A block of small rows can be wholly wrong, and still be lost in the rounding of the rest.

        It must stand out again where nothing saturates.
        """
        true = abs(self.truth.g[slot.span])
        if not any(
            bool(s.any()) for s in _standing_out(slot, error, self.claim.precision.eps * true)
        ):
            return None
        here = _standing_out(slot, error, self._deviation(slot))
        lively = any(bool(s.any()) for s in here) and self.floors.livelier
        truth = lively and lively.at(u=self.claim.u, operator=self.truth.operator)
        claim = truth and truth.at(operator=self.claim.operator)
        if not (truth and claim):
            return None
        other = Comparison(claim, truth, self.floors, self.peer)
        there = _standing_out(slot, (claim.g - truth.g)[slot.span], other._deviation(slot))
        shared = [int((a & b).sum()) for a, b in zip(here, there, strict=True)]
        if not any(2 * n > int(a.sum()) for n, a in zip(shared, here, strict=True)):
            return None
        detail = Mismatch(self.claim, self.truth, self._deviation(slot), True)
        size = self.truth.sizes[slot.name]
        return Evidence(slot.name, size, norm(error), 0.0, math.inf, True, detail=detail)

    def _deviation(self, slot: Slot) -> Vector:
        """Of each entry: one rounding of the inputs, one of the result, and the peer's error."""
        self._jitter(policy.JITTERS)
        precision, span = self._precision, slot.span
        deviation = self._response[1][span] + precision.eps * (
            abs(self.truth.g[span]) + precision.tiny
        )
        least = policy.FLOAT32.harmless * self.truth.sizes[slot.name] + self.floors.dust(
            slot.name, precision
        )
        deviation += least / slot.length**0.5
        return deviation + self._peer_g.entries(span) if self._peer_g.count else deviation


def _standing_out(slot: Slot, error: Vector, deviation: Vector) -> list[Vector]:
    """For each axis, which of its slices have an error of many deviations."""
    top = max(float(abs(error).max()), float(deviation.max())) or 1.0
    error, deviation = (
        ((v / top) ** 2).reshape(*slot.shape, slot.parts) for v in (error, deviation)
    )
    axes = range(error.ndim)
    others = [tuple(other for other in axes if other != axis) for axis in axes[:-1]]
    return [error.sum(rest) > policy.SLICE_DEVIATIONS**2 * deviation.sum(rest) for rest in others]
