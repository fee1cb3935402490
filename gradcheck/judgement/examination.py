"""The order of a check: the first call, layouts, the formula, then its own dtype."""

from __future__ import annotations

from collections.abc import Callable

from gradcheck.claim import Agreement, Claim, Disagreement
from gradcheck.judgement.case import Case
from gradcheck.judgement.layouts import Variations, vary
from gradcheck.judgement.opening import open_case
from gradcheck.judgement.outcome import Outcome
from gradcheck.probes import Probes
from gradcheck.subject.base import Subject


def examine(
    subject: Subject, probes: Probes, twin_of: Callable[[Subject], Subject] | None, surrogate: bool
) -> tuple[Outcome, Claim | None]:
    """Also returns the claim that was judged, if it came to that."""
    __tracebackhide__ = True
    outcome = Outcome()
    opened = open_case(subject, probes, outcome, None if surrogate else twin_of)
    if opened is None:
        return outcome, None
    own, call = opened
    unused = call.missing if own.subject.disconnects else []
    twin = twin_of(own.subject) if twin_of else None
    if twin is not None:
        twin.outputs, twin.infinite = own.subject.outputs, own.subject.infinite
    varied = Variations()
    # Code that writes to its upstream scrambles a stride-0 one, which is no second fault.
    if all(name != "upstream" for name, _ in outcome.rulings):
        varied = vary(own, call, None if surrogate else twin)
    outcome.notes += varied.notes
    case = Case(own, outcome)
    if twin is not None:
        outcome.oracle = "the surrogate" if surrogate else "the twin"
        if not case.meet(twin, surrogate):
            return outcome, own
    slots = own.subject.slots
    rulings = case.judge([slot for slot in slots if slot.name not in varied.faults]) | varied.faults
    for name, fault in varied.nonlinear.items():
        if not isinstance(rulings[name], Disagreement):
            rulings[name] = fault
    for slot in unused:
        ruling = rulings[slot.name]
        if isinstance(ruling, Agreement) and ruling.resolution is None:
            del rulings[slot.name]
            outcome.unchecked[slot.name] = "the output does not depend on it"
    in_order = {slot.name: rulings[slot.name] for slot in slots if slot.name in rulings}
    return outcome.add(in_order | rulings), own
