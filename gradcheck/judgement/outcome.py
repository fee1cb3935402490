"""The rulings of one check, summed up in a report."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from gradcheck.claim import Agreement, Disagreement, Doubt, Ruling
from gradcheck.report import Finding, Report, Verdict, listed


@dataclass
class Outcome:
    rulings: list[tuple[str, Ruling]] = field(default_factory=list)
    unchecked: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    oracle: str = "finite differences"

    def add(self, rulings: dict[str, Ruling]) -> Outcome:
        self.rulings += rulings.items()
        return self

    @property
    def faults(self) -> list[Disagreement]:
        return [ruling for _, ruling in self.rulings if isinstance(ruling, Disagreement)]

    @property
    def doubts(self) -> list[Doubt]:
        if not self.rulings:
            reason = "there is nothing to check: no float input has a differentiable output"
            return [Doubt(reason, "pass float inputs, and keep the outputs attached to them")]
        return list(dict.fromkeys(r for _, r in self.rulings if isinstance(r, Doubt)))

    @property
    def verdict(self) -> Verdict:
        return "fail" if self.faults else "inconclusive" if self.doubts else "pass"

    def report(self, subject: str, replay: str) -> Report:
        """Diagnoses the faults, which calls the subject."""
        others = {name for name, ruling in self.rulings if not isinstance(ruling, Agreement)}
        agreements = [
            (n, r) for n, r in self.rulings if isinstance(r, Agreement) and n not in others
        ]
        agreed = list(dict.fromkeys(name for name, _ in agreements))
        agree = f"{listed(agreed)} agree{'s' * (len(agreed) == 1)}" if agreed else ""
        notes = tuple(dict.fromkeys([*self.notes, *(r.note for _, r in agreements if r.note)]))
        if not others and agreed:
            known = [r.resolution for _, r in agreements if r.resolution is not None]
            resolution = max(known, default=None)
            summary = f"{agree} with {self.oracle}"
            if resolution is not None:
                summary += (
                    f"; an error of {resolution:.0e} of a gradient's size would have been caught"
                )
            return Report(
                subject,
                "pass",
                f"{summary}.",
                (),
                resolution,
                tuple(agreed),
                self.unchecked,
                notes=notes,
            )
        doubted = {n: r.reason for n, r in self.rulings if isinstance(r, Doubt)}
        judged = tuple(dict.fromkeys(name for name, _ in self.rulings if name not in doubted))
        report = Report(
            subject,
            self.verdict,
            agree,
            checked=judged,
            unchecked=self.unchecked,
            notes=notes,
            replay=replay,
        )
        if self.faults:
            findings = tuple(fault.diagnose() for fault in self.faults)
            return replace(report, findings=findings, unchecked=self.unchecked | doubted)
        reasons = "; ".join(doubt.reason for doubt in self.doubts)
        steps = "\n".join(dict.fromkeys(doubt.next_step for doubt in self.doubts))
        summary = f"{reasons[0].upper()}{reasons[1:]}{f' ({agree})' if agree else ''}."
        return replace(report, summary=summary, next_step=steps)


def prefixed(place: str, ruling: Ruling) -> Ruling:
    """The ruling, with any finding saying where it holds: "on cuda", "at second order"."""
    if not isinstance(ruling, Disagreement):
        return ruling

    def diagnose() -> Finding:
        finding = ruling.diagnose()
        return replace(finding, summary=f"{place}, {finding.summary}")

    return ruling._replace(diagnose=diagnose)
