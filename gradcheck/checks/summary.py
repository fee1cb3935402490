"""A ledger in words."""

import math
from dataclasses import replace

from gradcheck.backends.bound import Bound
from gradcheck.core import policy
from gradcheck.core.decide import Doubt, Evidence, Fault, Ledger
from gradcheck.report import Finding, Report, listed

_MOST_NAMES, _MOST_DIAGNOSED = 60, 3
_NEXT_STEPS = {
    "rounding": "give a twin as against=, or inputs on which the gradient is larger",
    "the edge of its domain": "move the input inside the function's domain",
    "kinks that meet there": "move the input off the kink",
    "the limit on calls": "check fewer inputs at a time, with wrt=",
}


def summarise(ledger: Ledger, name: str, operator: Bound | None, replay: str) -> Report:
    """Diagnoses the faults, which calls the subject."""
    in_use = any(fault.nature == "use" for fault in ledger.faults)  # which stops at the first
    agreed = _in_order(ledger.agreed, operator)
    agree = f"{listed(agreed)} agree{'s' * (len(agreed) == 1)}" if agreed and not in_use else ""
    notes = [*ledger.notes]
    if small := [each for each in agreed if each in ledger.small]:
        bound = max(ledger.small[each] for each in small)
        notes.append(
            f"the gradient for {listed(small, _MOST_NAMES)} is proven only to be zero to within"
            f" {bound:.0e}"
        )
    report = Report(
        name, ledger.verdict, agree, unchecked=ledger.unchecked, notes=tuple(dict.fromkeys(notes))
    )
    if report:
        summary = f"{agree} with {ledger.oracle}"
        if ledger.resolution is not None:
            summary += (
                f"; an error of {ledger.resolution:.0e} of a gradient's size would have been caught"
            )
        uses = tuple(dict.fromkeys(filter(None, ledger.uses)))
        return replace(
            report,
            summary=f"{summary}.",
            resolution=ledger.resolution,
            checked=tuple(agreed),
            uses=uses,
        )
    doubts = doubts_of(ledger)
    judged = (ledger.agreed | {fault.name for fault in ledger.faults}) - {
        doubt.name for doubt in doubts
    }
    report = replace(report, checked=tuple(_in_order(judged, operator)), replay=replay)
    if any(doubt.outside for doubt in doubts):
        report.figures["outside"] = True
    if ledger.faults:
        source = operator.backward_name if operator else ""
        costly = [fault for fault in ledger.faults if fault.nature == "formula"][_MOST_DIAGNOSED:]
        explained = (
            briefly(fault, " too") if fault in costly else _explained(fault)
            for fault in ledger.faults
        )
        found = tuple(
            replace(f, source=f.source or source * (f.kind != "forward")) for f in explained
        )
        unchecked = ledger.unchecked | {doubt.name: doubt.reason for doubt in doubts if doubt.name}
        return replace(report, findings=found, unchecked=unchecked, next_step=_way_out(ledger))
    reasons = "; ".join(dict.fromkeys(doubt.reason for doubt in doubts))
    summary = f"{reasons[0].upper()}{reasons[1:]}{f' ({agree})' if agree else ''}."
    return replace(
        report, summary=summary, next_step="\n".join(dict.fromkeys(d.next_step for d in doubts))
    )


def doubts_of(ledger: Ledger) -> list[Doubt]:
    wrong = {fault.name for fault in ledger.faults}
    open_ = [evidence for name, evidence in ledger.unresolved.items() if name not in wrong]
    doubts = ledger.doubts + [_unresolved(evidence, open_) for evidence in open_]
    if doubts or ledger.faults or ledger.agreed:
        return doubts
    reason = "there is nothing to check: no float input has a differentiable output"
    return [Doubt("", reason, "pass float inputs, and keep the outputs attached to them")]


def _explained(fault: Fault) -> Finding:
    """The fault is established, and stands even if the subject refuses the diagnosis its calls."""
    try:
        return fault.explain()
    except Exception as error:
        return replace(briefly(fault), pattern=f"its diagnosis stopped at {error!r}")


def briefly(fault: Fault, also: str = "") -> Finding:
    """Locating a fault takes a hundred calls, and further ones mostly follow from the first."""
    error = fault.share if math.isfinite(fault.share) else None
    return Finding(
        fault.name, "mismatch", f"the gradient for `{fault.name}` is wrong{also}", error=error
    )


def _unresolved(evidence: Evidence, others: list[Evidence]) -> Doubt:
    names = listed(other.name for other in others if other.widest == evidence.widest)
    reason = f"the gradient for {names} is hidden by {evidence.widest}"
    return Doubt(evidence.name, reason, _NEXT_STEPS.get(evidence.widest, _NEXT_STEPS["rounding"]))


def _way_out(ledger: Ledger) -> str:
    shares = [fault.share for fault in ledger.faults]
    if max(shares) > policy.GOOD_ENOUGH or ledger.accuracy:
        return ""
    return (
        "if it is approximate by design, as behind a solver,"
        f" pass accuracy={policy.CONFIDENCE * max(shares):.0e}"
    )


def _in_order(names: set[str], operator: Bound | None) -> list[str]:
    """That of the inputs. An array that was given twice goes by both names."""
    leaves, ties = (operator.leaves, operator.ties) if operator else ([], {})
    known = [
        leaf.name
        for i, leaf in enumerate(leaves)
        if leaf.name in names or leaves[ties.get(i, i)].name in names
    ]
    return known + sorted(names - set(known))
