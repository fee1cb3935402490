"""A backward pass must be linear in its upstream, and blind to how arrays lie in memory.

One relation tests it all on two more backward calls. Three gradients must add up to zero: `k` times
that for `u`; that for `c`, a stride-0 upstream; and that for `-k * u - c`, strided and on strided
inputs. Only if that fails is each variation tried alone.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from gradcheck import arrays, diagnosis
from gradcheck.arrays import Layout, Vector
from gradcheck.claim import Claim, Disagreement, certain
from gradcheck.judgement.formula import judge_formula
from gradcheck.measures import finite, harmless, heavy, norm, sizes
from gradcheck.oracle.comparison import Comparison, Sample
from gradcheck.patterns import Pattern, Truth, explain
from gradcheck.subject.base import Subject
from gradcheck.subject.call import Call
from gradcheck.subject.slots import Slot

Compute = Callable[[Vector, Vector], Vector]
_STRIDES = (
    "code that takes memory to be contiguous: as_strided, a raw pointer, or a write through ravel()"
)


@dataclass
class Variations:
    """What the variations showed."""

    faults: dict[str, Disagreement] = field(default_factory=dict)
    nonlinear: dict[str, Disagreement] = field(default_factory=dict)
    """With no pattern. A wrong formula, if there is one, explains more."""
    notes: list[str] = field(default_factory=list)


def constant_upstream(claim: Claim, u: Vector) -> Vector:
    """Each output's first entry throughout, as `.sum().backward()` sends with stride 0."""
    constant = np.empty_like(u)
    for slot in claim.subject.outputs:
        values = arrays.shaped(u[slot.span], slot.form)
        arrays.write(constant[slot.span], values.flat[0], slot.form)
    return constant


def vary(claim: Claim, call: Call, twin: Subject | None) -> Variations:
    """`call` is the claim's own, and must be the subject's latest."""
    claim.subject.isolation.fill(False)
    try:
        if _relation_holds(claim, call):
            return Variations()
    except Exception:  # which variation it refuses is found out below
        pass
    finally:
        claim.subject.isolation.fill(True)
    return _one_by_one(claim, [s for s in claim.subject.slots if finite(claim.g[s.span])], twin)


def _factor(claim: Claim) -> float:
    """Large enough to reach any clipping, where the dtype has the range."""
    return 2.0 if claim.dtype == "float16" else 64.0


def _relation_holds(claim: Claim, call: Call) -> bool:
    factor, slots = _factor(claim), claim.subject.slots
    total, u = claim.g * factor, claim.u * -factor
    if u.size > 1:
        call.backward(u, "broadcast", onto=total)
        for slot in claim.subject.outputs:
            values = arrays.shaped(u[slot.span], slot.form)
            values -= values.flat[0]
    call.release()
    scales = [norm(total[s.span]) for s in slots]
    varied = claim.subject.call(claim.x, "strided")
    varied.backward(u, "strided", onto=total)
    varied.y -= claim.y
    share = harmless(claim.dtype) if claim.eps > 1e-10 else 1e-9
    return norm(varied.y) <= share * norm(claim.y) and all(
        (gap := norm(total[s.span])) <= share * scale < math.inf
        or gap <= factor * share * norm(claim.g[s.span])
        for s, scale in zip(slots, scales, strict=True)
    )


def _one_by_one(claim: Claim, slots: list[Slot], twin: Subject | None) -> Variations:
    subject, found = claim.subject, Variations()

    def run(inputs: Layout = "own", upstream: Layout = "own", factor: float = 1.0) -> Compute:
        return lambda x, u: subject.call(x, inputs).backward(factor * u, upstream) / factor

    plain = run()
    again = claim.with_gradient(subject.gradient(claim.x, claim.u))
    for slot in slots:
        if not finite(again.g[slot.span]):
            found.faults[slot.name] = certain(
                diagnosis.not_finite_gradient(again, slot, "on some calls only")
            )
    variations: dict[str, tuple[Compute, Compute]] = {
        "a strided upstream": (run(upstream="strided"), plain),
        "a stride-0 upstream": (
            run(upstream="broadcast"),
            lambda x, u: plain(x, constant_upstream(claim, u)),
        ),
        "strided inputs": (run(inputs="strided"), plain),
        "the upstream negated": (run(factor=-1), plain),
        f"the upstream times {_factor(claim):g}": (run(factor=_factor(claim)), plain),
    }
    for label, (varied, usual) in variations.items():
        try:
            here = Sample(varied(claim.x, claim.u), usual(claim.x, claim.u))
            if label == "strided inputs" and not _same_outputs(claim, twin, found):
                continue
        except Exception as error:
            message = str(error).strip().partition("\n")[0][:120]
            found.notes.append(f"it refuses {label} ({type(error).__name__}: {message})")
            continue
        comparison = Comparison(claim, here, _sampler(varied, usual))
        for slot in (slot for slot in slots if slot.name not in found.faults):
            _judge(claim, slot, comparison, label, found)
    return found


def _sampler(varied: Compute, usual: Compute) -> Callable[[Vector, Vector], Sample]:
    def sample(x: Vector, u: Vector) -> Sample:
        try:
            return Sample(varied(x, u), usual(x, u))
        except Exception:
            return Sample(x * np.nan, x * np.nan)

    return sample


def _judge(claim: Claim, slot: Slot, comparison: Comparison, label: str, found: Variations) -> None:
    actual, expected = comparison.here.actual[slot.span], comparison.here.expected[slot.span]
    is_layout = "stride" in label
    if not finite(expected) or not (finite(actual) or is_layout):  # a larger upstream may overflow
        return
    tolerance = 0.0
    if finite(actual):
        gap = comparison.gap(
            slot.span, claim.eps * arrays.SMALLEST[claim.dtype], sizes(claim.g[slot.span])
        )
        if not gap.persists:
            return
        # Another layout adds in another order, which shows where a sum nearly cancels.
        slight = gap.size[0] <= 8 * claim.dust() or gap.here[0] <= gap.size[0] / 20
        if is_layout and slight and gap.here[0] <= max(claim.dust(), gap.sensitivity[0]):
            return
        tolerance = gap.allowed[0]
    truth, store = Truth(expected, tolerance), found.faults
    pattern = Pattern("layout", f"it changes with {label} of the same values", _STRIDES)
    sources = f"with {label}, backward", "and otherwise"
    if not is_layout:
        sources = f"with {label} and the result scaled back, backward", "and otherwise"
        factor = -1 if "negated" in label else _factor(claim)
        clipped = explain(actual * factor, Truth(expected * factor, tolerance * abs(factor)))
        if truth.fits(actual * factor):
            pattern = Pattern(
                "upstream-ignored",
                f"it stays the same with {label}",
                "the chain rule's grad_out left out",
            )
        elif clipped.kind == "clipped":
            pattern = clipped
        elif norm(actual - expected) <= max(1e-3, 4 * heavy(claim.dtype)) * norm(expected):
            return  # series and iterations are less exact for a larger upstream
        else:
            cause = "a mask, abs or constant term that depends on, or bypasses, the upstream"
            pattern, store = (
                Pattern("mismatch", "it is not linear in the upstream", cause),
                found.nonlinear,
            )
    finding = diagnosis.wrong_values(
        slot, actual, truth, f"the gradient for `{slot.name}`", sources, pattern
    )
    store.setdefault(slot.name, certain(finding))


def _same_outputs(claim: Claim, twin: Subject | None, found: Variations) -> bool:
    """Whether strided inputs give the same outputs. If not, that is judged here."""
    subject, strided = claim.subject, claim.subject.strided()
    here = Sample(strided.call(claim.x).y, claim.y)
    comparison = Comparison(
        claim, here, lambda x, _: Sample(strided.forward(x), subject.forward(x))
    )
    for slot in subject.outputs:
        actual = here.actual[slot.span]
        gap = comparison.gap(slot.span, claim.dust())
        if not gap.persists and finite(actual):
            continue
        if _reads_memory_order(claim, twin):
            found.notes.append("its output depends on how the inputs lie in memory")
            return False
        truth = Truth(claim.y[slot.span], gap.allowed[0])
        pattern = Pattern("layout", "it changes with strided inputs of the same values", _STRIDES)
        sources = "with strided inputs, forward", "and otherwise"
        finding = diagnosis.wrong_values(slot, actual, truth, f"`{slot.name}`", sources, pattern)
        found.faults[slot.name] = certain(finding)
    return True


def _reads_memory_order(claim: Claim, twin: Subject | None) -> bool:
    """Whether that is on purpose, as in dropout or as_strided: the twin or the gradient follows."""
    if twin is not None:
        usual = twin.forward(claim.x)
        return not norm(twin.strided().forward(claim.x) - usual) <= heavy(claim.dtype) * norm(usual)
    other = claim.attempt(claim.subject.strided())
    rulings = judge_formula(other, other.subject.slots).values() if other else ()
    return bool(rulings) and not any(isinstance(ruling, Disagreement) for ruling in rulings)
