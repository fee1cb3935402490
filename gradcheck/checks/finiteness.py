"""A gradient that is NaN or infinite: a fault, unless the slope itself is infinite."""

from gradcheck.backends.bound import Bound
from gradcheck.checks.contract import exact
from gradcheck.core import noise, policy
from gradcheck.core.claim import Claim
from gradcheck.core.decide import Doubt, Ledger
from gradcheck.core.vectors import Slot, finite, norm, peak, xp
from gradcheck.diagnosis import findings


def judge_finiteness(claim: Claim, operator: Bound, ledger: Ledger) -> list[str]:
    """Rules on the gradients that are not finite, and returns their names."""
    slots = [slot for slot in operator.slots if not finite(claim.g[slot.span])]
    wide = operator.widened()
    try:
        tape = wide.call(claim.x)
        forward = Claim(
            wide, claim.x, tape.y, tape.outputs, claim.u, tape.vjp(claim.u), claim.probes
        )
    except Exception:
        forward = claim
    for slot in slots:
        name, dtype, true = slot.name, slot.precision, forward.g[slot.span]
        if not finite(true):
            why = "the slope of the forward pass is finite there" * _has_slope(forward, slot)
            reason = f"the slope for `{name}` is infinite or undefined here"
            step = "move the input away from the edge of the function's domain"
        else:
            fits = peak(true) < dtype.largest / policy.OUTLIER and operator.masked is None
            why = f"only in {dtype.name}: in float64 the same code gives a finite gradient" * fits
            reason, step = (
                f"the gradient for `{name}` overflows {dtype.name}",
                "scale the inputs down",
            )
        if why:
            ledger.faults.append(exact(findings.not_finite_gradient(slot, claim.g[slot.span], why)))
        else:
            ledger.doubts.append(Doubt(name, reason, step))
    return [slot.name for slot in slots]


def _has_slope(claim: Claim, slot: Slot) -> bool:
    """Whether, on some side and with no side against it, the slope settles as the step shrinks."""
    lib, eps = xp(claim.x), claim.precision.eps
    move = lib.zeros_like(claim.x)
    values = claim.x[slot.span]
    size = abs(values) + (values == 0) * claim.extents[slot.name].scale
    move[slot.span] = ~lib.isfinite(claim.g[slot.span]) * size * abs(claim.probes.signed(values))
    steps, settles = (eps ** (1 / policy.CONFIDENCE), eps**0.5), []
    for sign in 1, -1:
        outputs = [claim.operator.value(claim.moved(move * (sign * step))) for step in steps]
        if all(y is not None and finite(y) for y in outputs):
            long, short = (
                norm(claim.u * (y - claim.y)) / h for y, h in zip(outputs, steps, strict=True)
            )
            steady = short <= 2 * long + policy.CONFIDENCE * noise.rounding(claim) / steps[1]
            least = float(lib.where(move != 0, move, claim.precision.largest).min())
            settles.append(steady and long < slot.precision.largest / policy.OUTLIER * least)
    return bool(settles) and all(settles)
