"""Rules on a gradient by a twin, which is not believed until its own forward bears it out."""

from __future__ import annotations

from dataclasses import dataclass, field

from gradcheck.claim import Agreement, Claim, Disagreement, Doubt, Ruling
from gradcheck.judgement.flushing import further_in, unless_flushed
from gradcheck.judgement.formula import judge_formula, judge_non_finite
from gradcheck.judgement.matching import Match
from gradcheck.measures import finite, harmless, norm
from gradcheck.subject.base import Subject
from gradcheck.subject.slots import Slot

RAISED_BY_TWIN = "This was raised by the twin, which was passed as against=."


@dataclass
class Twin:
    own: Subject
    """On the caller's dtypes."""
    surrogate: bool
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.best = self.own.widened()
        """In float64 if it runs there."""

    def match(self, claim: Claim) -> Match:
        """An error of the twin's on the caller's own dtypes propagates."""
        __tracebackhide__ = True
        try:
            truth = claim.by(self.best)
        except Exception:
            self.best = self.own
        if self.best is self.own:
            try:
                truth = claim.by(self.own)
            except Exception as error:
                error.add_note(RAISED_BY_TWIN)
                raise
        peer = self.own if claim.eps > truth.eps and not claim.subject.wide else None
        return Match(claim, truth, peer, "the twin")

    def judge(self, match: Match, slots: list[Slot]) -> dict[str, Ruling]:
        claim, truth = match.claim, match.truth
        n_inputs = claim.subject.arguments.n_inputs
        seen = [s for s in slots if s.position < n_inputs or truth.g[s.span].any()]
        usable = [s for s in seen if finite(truth.y) and finite(truth.g[s.span])]
        rulings = {slot.name: match.judge(slot) for slot in usable}
        of_twin = {} if self.surrogate else judge_formula(truth, usable)
        for slot in seen:
            if slot not in usable:
                self.notes.append(
                    f"the twin is not finite here, so differences judged `{slot.name}`"
                )
                if not finite(claim.g[slot.span]):
                    rulings[slot.name] = judge_non_finite(claim, slot, twin_too=True)
            elif ruling := self._weigh(claim, slot, rulings.pop(slot.name), of_twin.get(slot.name)):
                rulings[slot.name] = ruling
        return rulings | judge_formula(claim, [s for s in slots if s.name not in rulings])

    def _weigh(
        self, claim: Claim, slot: Slot, ruling: Ruling, of_twin: Ruling | None
    ) -> Ruling | None:
        """The final ruling, or None where the subject's own forward has to decide."""
        if isinstance(of_twin, Disagreement) and not of_twin.by_convention:
            if not isinstance(ruling, Agreement):
                self.notes.append(
                    f"the twin's own gradient for `{slot.name}` is wrong, so differences judged it"
                )
                return None
            if (
                of_twin.gap > (ruling.resolution or 0) * norm(claim.g[slot.span])
                or claim.eps < 1e-10
            ):
                self.notes.append(f"the twin has the same wrong gradient for `{slot.name}`")
                return of_twin
        if not isinstance(ruling, Disagreement):
            # What looked like noise may be a fault on one side of a kink.
            blurred = isinstance(ruling, Doubt) or (ruling.resolution or 0) > 1000 * harmless(
                claim.dtype
            )
            if not blurred or self.surrogate:
                return ruling
            direct = judge_formula(claim, [slot])[slot.name]
            sharper = isinstance(direct, Agreement) and isinstance(ruling, Doubt)
            return direct if sharper or isinstance(direct, Disagreement) else ruling
        resolution = of_twin.resolution if isinstance(of_twin, Agreement) else None
        confirmed = self.surrogate or (resolution is not None and resolution < 1e-3)
        inner = None if confirmed else further_in(claim)
        if inner and isinstance(self._judge_elsewhere(inner, slot), Agreement):
            reason = (
                f"the gradient for `{slot.name}` differs from the twin's only this near the edge of"
                " the domain, where differences cannot tell which is right"
            )
            return Doubt(
                reason, "see whether either side clamps its input, as binary_cross_entropy does"
            )
        flushed = unless_flushed(claim, slot, ruling, self._judge_elsewhere)
        is_dust = ruling.gap <= claim.dust() and claim.eps < 1e-10 and not self.surrogate
        return flushed or (None if is_dust else ruling)

    def _judge_elsewhere(self, claim: Claim, slot: Slot) -> Ruling:
        truth = claim.attempt(self.best)
        if truth is None or not finite(truth.g[slot.span]):
            return judge_formula(claim, [slot])[slot.name]
        return self.match(claim).judge(slot)
