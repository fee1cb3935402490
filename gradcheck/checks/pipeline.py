"""The order of a check: the call that ships, its point, further points, then its uses."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from gradcheck.backends.bound import Bound
from gradcheck.backends.tape import Malformed
from gradcheck.backends.twins import Surrogate, bind_twin
from gradcheck.checks.contract import Opened, exact, open_case, without
from gradcheck.checks.elsewhere import look_elsewhere
from gradcheck.checks.finiteness import judge_finiteness
from gradcheck.checks.forward_mode import try_forward_mode
from gradcheck.checks.invariance import try_uses
from gradcheck.checks.point import Oracles, Point
from gradcheck.core.decide import Ledger
from gradcheck.core.probes import Probes
from gradcheck.core.vectors import finite
from gradcheck.diagnosis import findings

TwinOf = Callable[[Bound], Bound]


@dataclass(frozen=True)
class Request:
    """What the caller asked for, besides the subject and its inputs."""

    against: Any = None
    order: int = 1
    overwrites: tuple[str, ...] = ()
    accuracy: float = 0.0
    uses: bool = True
    apportion: bool = True
    """Find each wrong gradient, where one would do to show that something is wrong."""


def examine(operator: Bound, probes: Probes, request: Request) -> Ledger:
    __tracebackhide__ = True
    twin_of = None if request.against is None else lambda bound: bind_twin(bound, request.against)
    ledger, opened = _examine(operator, probes, request, twin_of)
    tied = set(operator.ties.values()) & {slot.position for slot in operator.slots}
    if tied and opened and not operator.stock:
        ledger = _with_untied(operator, probes, request, twin_of, ledger)
    if request.order == 2 and opened and not ledger.faults:
        _add_second_order(opened, request, ledger)
    return ledger


def _examine(
    operator: Bound, probes: Probes, request: Request, twin_of: TwinOf | None
) -> tuple[Ledger, Opened | None]:
    __tracebackhide__ = True
    ledger, surrogate = Ledger(request.accuracy), isinstance(request.against, Surrogate)
    opened = open_case(operator, probes, ledger, request.overwrites, None if surrogate else twin_of)
    if opened and not finite(opened.claim.g):
        opened = without(opened, judge_finiteness(opened.claim, opened.operator, ledger))
    if opened is None:
        return ledger, None
    claim, operator, tape = opened
    operator.idle = frozenset(slot.name for slot in tape.missing if operator.disconnects)
    try:
        twin = twin_of(operator) if twin_of else None
    except Malformed as fault:
        ledger.faults.append(exact(findings.malformed(fault)))
        return ledger, None
    wide = operator.widened()
    oracles = Oracles(
        wide if wide.slots != operator.slots else None, twin, surrogate, apportion=request.apportion
    )
    point = Point(claim, operator, oracles, ledger)
    point.judge()
    if not ledger.faults and not any(doubt.name == "" for doubt in ledger.doubts):
        look_elsewhere(point)
        if request.uses and not ledger.faults:
            try_uses(opened, point.floors, ledger, request.overwrites)
        if request.uses and not ledger.faults and "jvp" in operator.rules:
            try_forward_mode(claim, point.floors, ledger)
    for name in sorted(operator.idle):
        if name in ledger.small and name in ledger.agreed:
            del ledger.small[name]
            ledger.proven.pop(name, None)
            ledger.unchecked[name] = "the output does not depend on it"
    return ledger, opened


def _with_untied(
    operator: Bound, probes: Probes, request: Request, twin_of: TwinOf | None, tied: Ledger
) -> Ledger:
    """One array in two places gets the sum of two gradients, in which faults could cancel."""
    try:
        untied, _ = _examine(operator.untied(), probes, request, twin_of)
    except Exception:
        return tied
    return untied if untied.faults else tied


def _add_second_order(opened: Opened, request: Request, ledger: Ledger) -> None:
    __tracebackhide__ = True
    claim, first, _ = opened
    twin = None if request.against is None else bind_twin(first, request.against)

    def twin_of(second: Bound) -> Bound:
        assert twin is not None
        other = twin.second_order(claim.u)
        other.follow(second)
        return other

    usable = twin is not None and twin.differentiates and not twin.by_hand
    request = replace(request, uses=False, against=request.against if usable else None)
    second, _ = _examine(
        first.second_order(claim.u), claim.probes, request, twin_of if usable else None
    )
    second.faults = [findings.prefixed("at second order", fault) for fault in second.faults]
    second.notes = [f"at second order, {note}" for note in second.notes]
    for name in second.small.keys() & ledger.proven.keys():
        second.notes.append(
            f"at second order, the gradient for `{name}` is zero to within"
            f" {second.small.pop(name):.0e}"
        )
    ledger.absorb(second)
    ledger.oracle += " at first and second order"
    if second.faults:
        ledger.notes.append(
            "the first order is right; look for a backward pass that is detached or"
            " once_differentiable, or that uses an intermediate saved by the forward"
        )
