"""`check`: a verdict on one backward pass at one input."""

from __future__ import annotations

from typing import Any

from gradcheck.claim import Claim
from gradcheck.judgement.examination import examine
from gradcheck.judgement.outcome import Outcome, prefixed
from gradcheck.probes import Probes
from gradcheck.report import Report, deliver
from gradcheck.subject.arguments import Wrt
from gradcheck.subject.base import Subject
from gradcheck.subject.binding import Surrogate, bind, bind_twin, validate
from gradcheck.subject.isolation import Isolation
from gradcheck.subject.manual import Manual


def check(
    subject: Any,
    inputs: Any,
    *,
    against: Any = None,
    wrt: Wrt = None,
    order: int = 1,
    seed: int = 0,
    raise_exception: bool = True,
) -> Report:
    """Tell whether a backward pass is right at these inputs and, if not, where and why.

    Args:
        subject: a torch callable, an `autograd.Function`, an `nn.Module` or a `Manual`.
        inputs: a tuple, or a dict by name, of arrays, tensors, floats, and lists or dicts of them.
        against: the same function in plain torch ops, or a `Surrogate`. Without it the oracle is
            finite differences.
        wrt: positions or names of the inputs and parameters to differentiate. By default every
            float input or, when some tensors require grad, those.
        order: 2 also checks the backward pass of the backward pass.
        seed: fixes the probes and the global generators that the subject draws from.
        raise_exception: raise `GradcheckError` for anything but a pass, or else return the report.
    """
    __tracebackhide__ = True
    seed = validate(subject, against, seed)
    if order not in (1, 2):
        raise ValueError(f"order: expected 1 or 2, got {order!r}")
    if order == 2 and isinstance(subject, Manual):
        raise ValueError(
            "order=2 needs a backward pass that torch can differentiate. To check a Hessian that"
            " was written by hand, use Manual.from_grad(gradient, hessian)."
        )
    with Isolation(seed) as isolation:
        bound = bind(subject, inputs, wrt, isolation)
        outcome = run_check(bound, against, Probes(seed), order)
        report = outcome.report(bound.name, f"rerun with seed={seed}")
    report.figures["calls"] = dict(bound.calls)
    return deliver(report, raise_exception)


def run_check(subject: Subject, against: Any, probes: Probes, order: int = 1) -> Outcome:
    """The rulings on a subject, within its isolation."""
    __tracebackhide__ = True
    twin_of = None if against is None else lambda bound: bind_twin(bound, against)
    outcome, claim = examine(subject, probes, twin_of, isinstance(against, Surrogate))
    if order == 2 and claim is not None and not outcome.faults:
        _add_second_order(claim, against, outcome)
    return outcome


def _add_second_order(claim: Claim, against: Any, outcome: Outcome) -> None:
    __tracebackhide__ = True
    first: Any = claim.subject

    def twin_of(_: Subject) -> Any:
        twin: Any = bind_twin(first, against)
        return twin.second_order(claim.u)

    second, _ = examine(first.second_order(claim.u), claim.probes, against and twin_of, False)
    outcome.rulings += [(name, prefixed("at second order", r)) for name, r in second.rulings]
    outcome.notes += [f"at second order, {note}" for note in second.notes]
    outcome.oracle += " at first and second order"
    if second.faults:
        outcome.notes.append(
            "the first order is right; look for a backward pass that is detached or"
            " once_differentiable, or that uses an intermediate saved by the forward"
        )
