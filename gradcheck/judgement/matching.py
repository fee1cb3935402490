"""Rules on outputs and gradients by another computation of them: a twin, or another device."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gradcheck import diagnosis
from gradcheck.arrays import LARGEST, REAL, SMALLEST, Vector
from gradcheck.claim import Claim, Disagreement, Doubt, Ruling, agreement, certain
from gradcheck.judgement.formula import judge_special
from gradcheck.judgement.precision import forward_rounding, too_much_rounding
from gradcheck.measures import WORST_RESOLUTION, WORST_ROUNDING, finite, heavy, peak
from gradcheck.oracle.comparison import Comparison, Sample
from gradcheck.oracle.nearby import Neighbourhood
from gradcheck.patterns import Pattern, Truth, explain
from gradcheck.report import Finding
from gradcheck.subject.base import Subject
from gradcheck.subject.slots import Slot

_ADVICE = "try inputs on which the function is better conditioned, or a wider dtype"


@dataclass
class Match:
    """A claim beside the truth at the same point."""

    claim: Claim
    truth: Claim
    peer: Subject | None
    """The truth's code in the claim's low dtype, which shows how much rounding is honest."""
    source: str
    """What the report calls the truth."""

    def wrong_outputs(self) -> list[Finding]:
        claim, truth, peer = self.claim, self.truth, self.peer

        def sample(x: Vector, _: Vector) -> Sample:
            return Sample(
                claim.subject.forward(x),
                truth.subject.forward(x),
                peer.forward(x) if peer else None,
            )

        comparison = Comparison(
            claim, Sample(claim.y, truth.y), sample, lambda: peer.forward(claim.x) if peer else None
        )
        # A loss that should be 1e-18 may come out as 0, after cancelling terms of ordinary size.
        floor = min(64 * claim.eps, 0.01) * max(1.0, peak(claim.x)) * (claim.eps < 1e-4 or 0.1)
        findings = []
        for slot in claim.subject.outputs:
            gap = comparison.gap(slot.span, floor)
            if gap.persists or (gap.only_here and gap.here[1] > 8 * gap.jump[1]):
                actual, known = claim.y[slot.span], Truth(truth.y[slot.span], gap.allowed[0])
                shown = explain(actual, known).description
                pattern = Pattern("forward", shown, "the two do not compute the same function")
                sources = "forward", self.source
                findings.append(
                    diagnosis.wrong_values(slot, actual, known, f"`{slot.name}`", sources, pattern)
                )
        return findings

    def judge(self, slot: Slot) -> Ruling:
        """The true gradient must be finite."""
        claim, truth, name = self.claim, self.truth, slot.name
        real = REAL[slot.form.dtype]
        if not finite(claim.g[slot.span]):
            if peak(truth.g[slot.span]) > LARGEST[real] / 16:
                return Doubt(
                    f"the gradient for `{name}` is too large for {real}", "scale the inputs down"
                )
            return certain(
                diagnosis.not_finite_gradient(claim, slot, f"{self.source} is finite there")
            )
        gap = self._gradients.gap(slot.span, floor=4 * claim.eps * SMALLEST[claim.dtype])
        if gap.persists:
            known = Truth(truth.g[slot.span], gap.allowed[0])
            return Disagreement(
                lambda: diagnosis.wrong_gradient(claim, slot, known, self.source, truth),
                gap.here[1],
            )
        if claim.is_residue(max(gap.here[0], gap.noise[0]), gap.size[0]):
            blur = 2 * float(max(gap.here[1], gap.noise[1], gap.allowed[1]))
            return agreement(claim, name, blur, float(gap.size[1]), _ADVICE)
        if gap.only_here and (
            ruling := judge_special(claim, slot, self._around, gap.allowed[0] + 4 * gap.noise[0])
        ):
            return ruling
        share = (
            WORST_ROUNDING
            if real == "float64"
            else heavy(claim.dtype) + forward_rounding(claim, truth)
        )
        honest = share * gap.size[1] + gap.allowed[1] + 4 * gap.sensitivity[1]
        if min(gap.noise[1], gap.here[1]) > honest and gap.noise[0] > claim.dust():
            return Disagreement(
                lambda: too_much_rounding(claim, truth, slot, self.source), gap.here[1]
            )
        tolerance = 2 * gap.allowed + 4 * gap.noise
        # One entry that rounding flipped across a kink blurs the first measure, but not the norm.
        shares = np.nan_to_num(tolerance / gap.size)
        which = int(shares.argmax()) if shares.max() <= WORST_RESOLUTION else 1
        return agreement(claim, name, float(tolerance[which]), float(gap.size[which]), _ADVICE)

    @cached_property
    def _gradients(self) -> Comparison:
        claim, truth, peer = self.claim, self.truth, self.peer

        def sample(x: Vector, u: Vector) -> Sample:
            return Sample(
                claim.subject.gradient(x, u),
                truth.subject.gradient(x, u),
                peer.gradient(x, u) if peer else None,
            )

        return Comparison(
            claim,
            Sample(claim.g, truth.g),
            sample,
            lambda: peer.gradient(claim.x, claim.u) if peer else None,
        )

    @cached_property
    def _around(self) -> Neighbourhood:
        return Neighbourhood(self.claim, self.truth.subject)
