"""A formula that is right in float64 can still overflow, or lose its digits, in its own dtype."""

from __future__ import annotations

from itertools import islice

import numpy as np

from gradcheck import diagnosis
from gradcheck.arrays import LARGEST, REAL, SMALLEST, Vector
from gradcheck.claim import Agreement, Claim, Disagreement, Doubt, Ruling, certain
from gradcheck.judgement.flushing import flushable, livelier
from gradcheck.measures import WORST_ROUNDING, dot, finite, heavy, norm, peak
from gradcheck.patterns import Pattern, Truth, explain
from gradcheck.report import Finding
from gradcheck.subject.base import Subject
from gradcheck.subject.slots import Slot


def judge_precision(
    own: Claim, wide: Claim, slot: Slot, twin: Subject | None, at_least: float = 0.0
) -> Ruling:
    """An agreement holds the gap between the two dtypes, as a share of the gradient."""
    span, real = slot.span, REAL[slot.form.dtype]
    if not finite(own.g[span]):
        if peak(wide.g[span]) > LARGEST[real] / 16 or own.subject.infinite is not None:
            return Doubt(
                f"the gradient for `{slot.name}` overflows {real}", "scale the inputs down"
            )
        why = f"only in {own.dtype}: in float64 the same code gives a finite gradient"
        return certain(diagnosis.not_finite_gradient(own, slot, why))
    size, gap = max(norm(wide.g[span]), at_least), norm(own.g[span] - wide.g[span])
    fine = Agreement(gap / size if gap < size / 4 else None)
    allowed = heavy(own.dtype) * size
    if gap <= allowed:
        return fine
    allowed += forward_rounding(own, wide) * size
    dust = own.dust() * min(max(1, peak(own.x)), max(1, 1e-4 / own.eps))
    allowed += (dust + own.eps * SMALLEST[own.dtype]) * slot.form.length**0.5
    if gap <= allowed:
        return fine
    # An error is honest if rounding the input could cause as much, or if it is a rare flip.
    points = list(islice(own.nearby(0.0), 4))
    there = [wide.subject.gradient(x, wide.u)[span] for x in points]
    allowed += 4 * float(np.fmax.reduce([0.0, *(norm(g - wide.g[span]) for g in there)]))
    gaps = [
        norm(own.subject.gradient(x, own.u)[span] - g) for x, g in zip(points, there, strict=True)
    ]
    if twin is not None:
        allowed += 3 * np.nan_to_num(norm(twin.gradient(own.x, own.u)[span] - wide.g[span]))
    if gap <= allowed or np.median(gaps) <= allowed:
        return fine
    lively = livelier(wide, slot, gap)
    if lively and gap <= flushable(own) * norm(lively.g[span]):
        return fine
    # Textbook formulas such as 1 - tanh(x)**2 lose a few digits in an entry or two.
    error = own.g[span] - wide.g[span]
    ordinary = (3 * heavy(own.dtype) if gap > 3 * peak(error) else 0.02) * size
    cancelled = own.is_residue(peak(error), peak(wide.g[span]))
    excusable = cancelled or gap <= min(ordinary, WORST_ROUNDING * size)
    if excusable and not _systematic(own, wide, slot, error):
        return fine
    share = gap / size if size else np.inf
    return Disagreement(lambda: too_much_rounding(own, wide, slot, "float64"), gap, rounding=share)


def _systematic(own: Claim, wide: Claim, slot: Slot, error: Vector) -> bool:
    """Whether the error stays as it is when the input moves by far more than its rounding."""
    unit = error / norm(error) ** 2
    gaps = (
        (own.subject.gradient(x, own.u) - wide.subject.gradient(x, own.u))[slot.span]
        for x in islice(own.nearby(0.01), 6)
    )
    return all(0.6 < dot(gap, unit) < 1.6 for gap in gaps)


def forward_rounding(own: Claim, wide: Claim) -> float:
    """The share that a backward may lose because its forward does, as under TF32 or autocast."""
    size = norm(wide.y)
    return min(WORST_ROUNDING, 10 * norm(own.y - wide.y) / size) if size else 0.0


def too_much_rounding(own: Claim, wide: Claim, slot: Slot, source: str) -> Finding:
    actual, true = own.g[slot.span], wide.g[slot.span]
    truth = Truth(true, heavy(own.dtype) * peak(true))
    error, size = norm(actual - true), norm(true)
    description = f"in {own.dtype} it is off by "
    description += f"{error / size:.1e} of its size" if size else f"{error:.1e} from zero"
    description += f", where one rounding is {own.eps / 2:.0e}"
    cause = f"a long sum or a cancellation in {own.dtype}, or a branch that only this dtype takes"
    if (found := explain(actual, truth)).kind in ("sign", "scale"):
        description += f"; {found.description}"
    what, pattern = f"the gradient for `{slot.name}`", Pattern("precision", description, cause)
    return diagnosis.wrong_values(slot, actual, truth, what, ("backward", source), pattern)
