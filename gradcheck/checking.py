"""`check`: a verdict on one backward pass at one input."""

import numbers
from typing import Any

from gradcheck.backends.arguments import Wrt
from gradcheck.backends.binding import bind, validate
from gradcheck.backends.bound import Bound
from gradcheck.backends.session import Session
from gradcheck.checks.pipeline import Request, examine
from gradcheck.checks.summary import summarise
from gradcheck.core import policy
from gradcheck.core.probes import Probes
from gradcheck.diagnosis.conventions import with_convention
from gradcheck.manual.conventions import Manual
from gradcheck.report import Report, deliver


def check(
    subject: Any,
    inputs: Any,
    *,
    against: Any = None,
    wrt: Wrt = None,
    order: int = 1,
    overwrites: Wrt = (),
    accuracy: float | None = None,
    seed: int = 0,
    raise_exception: bool = True,
) -> Report:
    """Tell whether a backward pass is right at these inputs and, if not, where and why.

    Args:
        subject: a function or model of torch or JAX, an `autograd.Function`, or a `Manual`.
        inputs: a tuple, or a dict by name, of arrays, tensors, floats, and containers of them.
        against: the same function in any framework or in plain NumPy, a `Twin` or a `Surrogate`.
            Without it the oracle is finite differences.
        wrt: positions or names of the inputs and parameters to differentiate. By default every
            float input or, when some tensors require grad, those.
        order: 2 also checks the backward pass of the backward pass.
        overwrites: the inputs, or "upstream", that the code writes to on purpose.
        accuracy: the share by which its author knows the gradient to be approximate, as behind a
            solver. Rounding never needs it.
        seed: fixes the probes and the global generators that the subject draws from.
        raise_exception: raise `GradcheckError` for anything but a pass, or else return the report.
    """
    __tracebackhide__ = True
    seed = validate(subject, against, seed)
    if order not in (1, 2):
        raise ValueError(f"order: expected 1 or 2, got {order!r}")
    if order == 2 and isinstance(subject, Manual):
        raise ValueError(
            "order=2 needs a backward pass that torch or JAX can differentiate. To check a Hessian"
            " that was written by hand, use Manual.from_grad(gradient, hessian)."
        )
    share, replay = validate_accuracy(accuracy), f"rerun with seed={seed}"
    with Session(seed) as session:
        operator = bind(subject, inputs, wrt, session)
        is_model = (
            any(True for _ in getattr(subject, "children", list)())
            if operator.framework == "torch"
            else False
        )
        request = Request(
            against, order, declared(overwrites, operator), share, apportion=not is_model
        )
        ledger = examine(operator, Probes(seed), request)
        if is_model and ledger.disputed:
            from gradcheck.diagnosis.layers import blame_layers

            report = blame_layers(subject, operator, ledger, request, seed, replay)
        else:
            report = summarise(ledger, operator.name, operator, replay)
        if report.findings and isinstance(subject, Manual):
            report = with_convention(
                report, operator, lambda other: examine(other, Probes(seed), Request(uses=False))
            )
    report.figures["calls"] = dict(operator.calls)
    return deliver(report, raise_exception)


def validate_accuracy(accuracy: Any) -> float:
    if accuracy is None:
        return 0.0
    if isinstance(accuracy, bool) or not isinstance(accuracy, numbers.Real):
        raise TypeError(f"accuracy: expected a share such as 1e-3, got {accuracy!r}")
    if not 0 <= float(accuracy) < policy.WORST_RESOLUTION:
        raise ValueError(
            f"accuracy: expected a share from 0 to below {policy.WORST_RESOLUTION}, got {accuracy}"
        )
    return float(accuracy)


def declared(overwrites: Wrt, operator: Bound) -> tuple[str, ...]:
    """The names of the leaves, and "upstream", that `overwrites` stands for."""
    if overwrites is None or overwrites == ():
        return ()
    entries = [overwrites] if isinstance(overwrites, str | int) else list(overwrites)
    inputs = operator.arguments.choose([e for e in entries if e != "upstream"], "overwrites")
    return (*(operator.leaves[i].name for i in inputs), *["upstream"] * ("upstream" in entries))
