"""The formula is judged in float64 where the code runs there, then its own dtype against that."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from gradcheck.arrays import Vector
from gradcheck.claim import Agreement, Claim, Disagreement, Doubt, Ruling, certain
from gradcheck.judgement.formula import judge_formula
from gradcheck.judgement.layouts import constant_upstream
from gradcheck.judgement.opening import malformed
from gradcheck.judgement.outcome import Outcome
from gradcheck.judgement.precision import judge_precision
from gradcheck.judgement.scales import judge_large_entries
from gradcheck.judgement.twin import Twin
from gradcheck.measures import finite, norm
from gradcheck.report import Finding
from gradcheck.subject.base import Subject
from gradcheck.subject.call import Malformed
from gradcheck.subject.slots import Slot

_MOST_OUTPUTS = 4
"""This many outputs, the smallest, are also judged one at a time."""


class Case:
    """A claim in the caller's dtype, and the main one on which the formula is judged."""

    def __init__(self, own: Claim, outcome: Outcome) -> None:
        self.own, self.outcome = own, outcome
        self.twin: Twin | None = None
        self.main = own
        if any(slot.form != slot.form.widened() for slot in own.subject.slots):
            self.main = own.attempt(own.subject.widened()) or own
            if self.main is own:
                outcome.notes.append(f"it does not run in float64, so it was judged in {own.dtype}")

    def meet(self, twin: Subject, surrogate: bool) -> bool:
        """Compare values with the twin. False if they differ, which leaves gradients moot."""
        __tracebackhide__ = True
        self.twin = Twin(twin, surrogate, self.outcome.notes)
        try:
            self._match = self.twin.match(self.main)
        except Malformed as fault:
            self.outcome.add({fault.name: certain(malformed(fault))})
            return False
        wrong = [] if self.twin.best is twin else self._wrong_outputs()
        # In float64 either side may be another function, with other random draws for instance.
        for best in (self.twin.best, twin) if wrong or self.twin.best is twin else ():
            self.main, self.twin.best = self.own, best
            self._match = self.twin.match(self.own)
            if not (still := self._wrong_outputs()):
                wrong = []
                break
            wrong = wrong or still
        self.outcome.add({finding.input: certain(finding) for finding in wrong})
        if wrong:
            why = "the outputs differ from the twin's; if on purpose, pass Surrogate(twin)"
            self.outcome.unchecked |= {slot.name: why for slot in self.own.subject.slots}
        return not wrong

    def _wrong_outputs(self) -> list[Finding]:
        comparable = self.twin and not self.twin.surrogate and finite(self._match.truth.y)
        return self._match.wrong_outputs() if comparable else []

    def judge(self, slots: list[Slot]) -> dict[str, Ruling]:
        rulings = (
            self.twin.judge(self._match, slots) if self.twin else judge_formula(self.main, slots)
        )
        self._without_huge_outputs(slots, rulings)
        if not (self.twin and self.twin.surrogate):
            for slot in slots:
                if isinstance(rulings[slot.name], Agreement):
                    rulings[slot.name] = judge_large_entries(self.main, slot) or rulings[slot.name]
        if self.main is not self.own:
            for slot in slots:
                rulings[slot.name] = self._in_own_dtype(slot, rulings[slot.name])
        for u in self._single_outputs():
            rest = [slot for slot in slots if isinstance(rulings[slot.name], Agreement)]
            again = self._formula(self.main.attempt(u=u), rest) if rest else {}
            rulings |= {name: r for name, r in again.items() if isinstance(r, Disagreement)}
        if self.own.eps > 1e-4 and self.own.u.size > 1:
            rulings |= self._long_sums(
                [s for s in slots if not isinstance(rulings[s.name], Disagreement)]
            )
        return rulings

    def _formula(self, claim: Claim | None, slots: list[Slot]) -> dict[str, Ruling]:
        if claim is None:
            return {}
        return (
            self.twin.judge(self.twin.match(claim), slots)
            if self.twin
            else judge_formula(claim, slots)
        )

    def _in_own_dtype(self, slot: Slot, formula: Ruling) -> Ruling:
        own, wide = self.own, self.main
        if not finite(wide.g[slot.span]):
            return formula
        precision = judge_precision(own, wide, slot, self.twin.own if self.twin else None)
        if isinstance(precision, Agreement):
            if isinstance(formula, Agreement) and formula.resolution and precision.resolution:
                return formula._replace(
                    resolution=max(formula.resolution, 2 * precision.resolution)
                )
            return formula
        if isinstance(precision, Disagreement) and finite(own.g[slot.span]):
            # In float64 it may be another function: other random draws, or memory misread.
            direct = self._formula(own, [slot])[slot.name]
            if (
                isinstance(direct, Agreement)
                and (direct.resolution or 1) * norm(own.g[slot.span]) < precision.gap
            ):
                return direct
            if self._draws_differ:
                return formula if isinstance(formula, Disagreement) else direct
        return formula if isinstance(formula, Disagreement) else precision

    @cached_property
    def _draws_differ(self) -> bool:
        """Whether one seed gives other random numbers in float64 than in the caller's dtype."""
        own = self.own
        return not np.allclose(own.y, self.main.y, 30 * own.eps, 0) and own.subject.is_random(own.y)

    def _single_outputs(self) -> Iterator[Vector]:
        """Upstreams for one output at a time: a small extra loss would hide in the sum."""
        outputs = self.own.subject.outputs
        for slot in sorted(outputs, key=lambda s: s.form.length)[
            : _MOST_OUTPUTS * (len(outputs) > 1)
        ]:
            u = np.zeros_like(self.own.u)
            u[slot.span] = self.own.u[slot.span]
            if u.any():
                yield u

    def _without_huge_outputs(self, slots: list[Slot], rulings: dict[str, Ruling]) -> None:
        """The rounding of a few outputs, such as a mask of -1e30, can drown all the others."""
        doubted = [
            slot
            for slot in slots
            if isinstance(rulings[slot.name], Doubt) and finite(self.main.g[slot.span])
        ]
        if not doubted or not (magnitudes := np.abs(self.main.y)).any():
            return
        ordinary = np.quantile(magnitudes[magnitudes > 0], 0.1, method="lower")
        huge = magnitudes > max(1.0, ordinary) * max(300, self.main.eps**-0.4)
        if huge.any():
            again = self._formula(self.main.attempt(u=self.main.u * ~huge), doubted)
            settled = {
                n: r
                for n, r in again.items()
                if isinstance(r, Disagreement) or getattr(r, "resolution", None)
            }
            if settled:
                self.outcome.unchecked["output"] = (
                    f"{huge.sum()} of its entries, too large to register a step"
                )
            rulings |= settled

    def _long_sums(self, slots: list[Slot]) -> dict[str, Ruling]:
        """In half precision a running sum stalls, which random signs hardly show."""
        u = constant_upstream(self.own, self.own.u) * (self.own.u != 0)
        own = self.own.attempt(u=u)
        slots = [
            s
            for s in slots
            if own and finite(own.g[s.span]) and norm(own.g[s.span]) > norm(self.own.g[s.span]) / 2
        ]
        if own is None or not slots:
            return {}
        if self.main is self.own or self._draws_differ:
            rulings = self._formula(own, slots)
        elif wide := self.main.attempt(u=u):
            rulings = {
                s.name: judge_precision(own, wide, s, self.twin.own if self.twin else None)
                for s in slots
            }
        else:
            return {}
        return {
            n: _as_long_sum(r, own.dtype) for n, r in rulings.items() if isinstance(r, Disagreement)
        }


def _as_long_sum(fault: Disagreement, dtype: str) -> Disagreement:
    pattern = "it is right for an upstream of random signs, and wrong for a constant one"
    cause = f"a running sum in {dtype}, which stops growing; accumulate in float32"
    return Disagreement(
        lambda: replace(fault.diagnose(), kind="precision", pattern=pattern, cause=cause)
    )
