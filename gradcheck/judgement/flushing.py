"""Gradients that are tiny because the function is flat here, as a saturated sigmoid is.

Textbook `a - y` rounds 1e-18 to zero there, and is right. But a wrong sign on 1e-18 is wrong. The
two are told apart where the same code has a gradient of ordinary size. A larger gradient elsewhere
is not enough for that: near a pole, such as a variance of zero, it dwarfs any fault.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from gradcheck.claim import Agreement, Claim, Disagreement, Doubt, Ruling
from gradcheck.measures import WORST_RESOLUTION, finite, norm, peak, room
from gradcheck.probes import inward
from gradcheck.subject.slots import Slot

_MOST_FLUSHED = {"float64": 1e-8, "float32": 1e-3, "float16": 0.03, "bfloat16": 0.1}


def livelier(claim: Claim, slot: Slot, gap: float) -> Claim | None:
    """The claim at rescaled inputs, if one is found whose gradient dwarfs this one and the gap.

    None unless the function is flat here.
    """
    subject = claim.subject
    points = [claim.x * factor for factor in (2.0**-5, 2.0**-10, 2.0**-20)]
    for factor in (2.0**-10, 2.0**-20) if len(subject.slots) > 1 else ():
        points.append(claim.x.copy())
        points[-1][slot.span] *= factor
    points.append(claim.x.copy())
    for each in subject.slots:
        points[-1][each.span] /= 1.1 * peak(claim.x[each.span]) or 1
    best, size = None, 8 * max(gap, norm(claim.g[slot.span]))
    for x in points:
        other = claim.attempt(x=subject.held(x))
        if other and finite(other.g[slot.span]) and norm(other.g[slot.span]) > size:
            best, size = other, norm(other.g[slot.span])
    return best if best and _is_flat(claim, slot, gap, best) else None


def _is_flat(claim: Claim, slot: Slot, gap: float, lively: Claim) -> bool:
    """Whether doubling the input would, by the gradient and the gap, hardly change the output."""
    x = claim.x[slot.span]
    reach = max(norm(x) / math.sqrt(x.size), min(1.0, peak(claim.x)))

    def beside(output: float) -> bool:
        slight = gap * reach <= _MOST_FLUSHED[claim.dtype] * output
        return slight and norm(claim.g[slot.span]) * reach <= output / 4

    if beside(norm(claim.u * claim.y)):
        return True
    # A saturated loss is itself tiny. It regains its size exponentially, and a pole by a power.
    ordinary = norm(claim.u * lively.y)
    near, far = (
        norm(claim.u * claim.subject.forward(claim.subject.held(k * claim.x))) for k in (0.9, 0.3)
    )
    return beside(ordinary) and far >= near**0.7 * ordinary**0.3


def further_in(claim: Claim) -> Claim | None:
    """The claim with those entries moved inward that almost touch 0 or ±1, if there are any."""
    distance = room(claim.x)
    move = np.where(distance < claim.eps**0.55, 0.3 / -np.log(distance), 0)
    if not move.any() or claim.eps > 1e-4:
        return None
    return claim.attempt(x=claim.subject.held(claim.x + inward(claim.x, move)))


def flushable(claim: Claim) -> float:
    """The share of a gradient's ordinary size that rounding can lose."""
    return max(2e-9, min(64 * claim.eps, 0.03))


def unless_flushed(
    claim: Claim, slot: Slot, ruling: Disagreement, judge: Callable[[Claim, Slot], Ruling]
) -> Ruling | None:
    """An agreement if the gap is only rounding at a flat place. None if the place is not flat."""
    other = livelier(claim, slot, ruling.gap) if ruling.gap < float("inf") else None
    if other is None:
        return None
    share = ruling.gap / norm(other.g[slot.span])
    if share > max(1e-5, flushable(claim)):
        return ruling
    there = judge(other, slot)
    # Half precision has too few digits to tell a flat place from a gentle one.
    plain = claim.eps < 1e-4 or ruling.gap <= 4 * claim.eps * norm(claim.u)
    if not (plain and isinstance(there, Agreement)) or there.resolution is None:
        if isinstance(there, Disagreement) or share > flushable(claim):
            return ruling
        reason = f"the gap in the gradient for `{slot.name}` may be rounding, as it is small here"
        return Doubt(reason, "try inputs on which this gradient is larger")
    if share > max(flushable(claim), 1e-3 * there.resolution):
        return ruling
    note = (
        f"the function is flat in `{slot.name}` here, where the gradient is right to within"
        f" {ruling.gap:.0e}; its formula was proven at rescaled inputs"
    )
    size = norm(claim.g[slot.span])
    if 2 * ruling.gap <= WORST_RESOLUTION * size:
        return Agreement(max(there.resolution, 2 * ruling.gap / size), note)
    return Agreement(None, note)


def unless_constant(claim: Claim, slot: Slot) -> Agreement | None:
    """An agreement if the output ignores this input, as x / x does, and the claim is only dust."""
    x, rounding = claim.x[slot.span], 16 * claim.eps * norm(claim.u * claim.y)
    reach = np.where(x == 0, 1, np.abs(x))
    if not norm(claim.g[slot.span] * reach) <= rounding or claim.eps > 1e-4:
        return None
    for move in (-0.4 * x, np.copysign(0.4, x), np.copysign(1e3, x)):
        moved = claim.x.copy()
        moved[slot.span] += move * np.abs(claim.probes.signed(x.size))
        change = claim.subject.forward(claim.subject.held(moved)) - claim.y
        if not norm(claim.u * change) <= rounding:
            return None
    return Agreement(None, f"the gradient for `{slot.name}` is zero but for rounding")
