"""Findings: what is wrong, at which entry, and by how much."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from gradcheck.backends import arrays
from gradcheck.backends.tape import Malformed
from gradcheck.core import policy
from gradcheck.core.claim import Claim
from gradcheck.core.decide import Evidence, Fault
from gradcheck.core.vectors import Slot, Vector, norm, to_host
from gradcheck.diagnosis import causes, jacobians, memory
from gradcheck.diagnosis.locate import Locator
from gradcheck.diagnosis.patterns import Pattern, Truth, explain
from gradcheck.diagnosis.regions import region
from gradcheck.diagnosis.scene import Scene
from gradcheck.oracles.differences import Terrain
from gradcheck.oracles.directional import Disagreement
from gradcheck.oracles.directions import Bundle, graded
from gradcheck.oracles.subgradient import Breach
from gradcheck.oracles.twin import Mismatch
from gradcheck.report import Finding
lazy from gradcheck.checks.uses import Use


def of_gradient(evidence: Evidence, source: str, right_in_float64: bool = False) -> Fault:
    detail, name = evidence.detail, evidence.name
    slot = next(slot for slot in detail.claim.operator.slots if slot.name == name)
    share = evidence.gap / evidence.size if evidence.size else math.inf
    rounding = isinstance(detail, Mismatch) and (right_in_float64 or not detail.persistent)

    def describe() -> Finding:
        if unwritten := memory.unwritten(detail.claim, slot):
            return not_finite_gradient(slot, unwritten[0], "when fresh memory holds NaN")
        if isinstance(detail, Breach):
            return _at_kink(slot, detail)
        return (_rounding if rounding else _wrong_gradient)(slot, detail, source)

    if isinstance(detail, Breach):
        return Fault(name, describe, "kink" if detail.has_kink else "formula")
    return Fault(
        name, describe, "rounding" if rounding and not detail.persistent else "formula", share
    )


def of_output(evidence: Evidence, source: str, twin: Any) -> Fault:
    claim, truth, deviation, *_ = evidence.detail
    slot = next(slot for slot in claim.outputs if slot.name == evidence.name)

    def describe() -> Finding:
        actual, known = to_host(claim.y[slot.span]), _entrywise(truth.y[slot.span], deviation)
        cause = causes.of_other_outputs(claim, truth, twin)
        pattern = Pattern("forward", explain(actual, known).description, cause)
        return wrong_values(slot, actual, known, f"`{slot.name}`", ("forward", source), pattern)

    return Fault(slot.name, describe, "output")


def of_use(use: Use, slot: Slot, actual: Vector, expected: Vector, evidence: Evidence) -> Fault:
    def describe() -> Finding:
        what = (
            f"`{slot.name}`"
            if slot.name.startswith("output")
            else f"the gradient for `{slot.name}`"
        )
        got, true = to_host(actual), to_host(expected)
        known = Truth(true, evidence.noise / slot.length**0.5)
        found = explain(got, known)
        kind = "clipped" if found.kind == "clipped" else use.kind
        pattern = Pattern(kind, found.description, found.cause if kind == "clipped" else use.cause)
        finding = wrong_values(slot, got, known, what, ("that use", "a plain call"), pattern)
        return replace(
            finding,
            summary=f"right, unless {use.unless}: then {finding.summary}",
            reproduce=use.reproduce,
        )

    return Fault(slot.name, describe, "use")


def prefixed(place: str, fault: Fault) -> Fault:
    """The fault, with its finding saying where it holds: "on cuda", "at second order"."""

    def describe() -> Finding:
        finding = fault.explain()
        return replace(finding, summary=f"{place}, {finding.summary}")

    return fault._replace(explain=describe)


def malformed(fault: Malformed) -> Finding:
    return Finding(fault.name, fault.kind, fault.summary, cause=fault.cause)


def overwritten(name: str) -> Finding:
    what = "the upstream gradient" if name == "upstream" else f"its input `{name}`"
    cause = (
        "an in-place operation such as `-=`, or out=; other code may still need the old values."
        f' If that is by design, pass overwrites=["{name}"]'
    )
    return Finding(name, "mutates-input", f"it overwrites {what}", cause=cause)


def not_finite_gradient(slot: Slot, g: Vector, why: str) -> Finding:
    cause = "an overflow, 0/0 or 0 * inf on the way, or memory from empty() that is never written"
    return _not_finite(slot, g, f"the gradient for `{slot.name}`", Pattern("backward", why, cause))


def not_finite_output(slot: Slot, y: Vector) -> Finding:
    pattern = Pattern(
        "forward", "the twin is finite there", "an overflow or 0/0 in the forward pass"
    )
    return _not_finite(slot, y, f"`{slot.name}`", pattern)


def wrong_values(
    slot: Slot,
    actual: Vector,
    truth: Truth,
    what: str,
    sources: tuple[str, str],
    pattern: Pattern,
    where: str | None = None,
) -> Finding:
    """A finding that counts the wrong entries, shows the worst, and says where they lie."""
    known = np.arange(actual.size) if truth.entries is None else truth.entries
    wrong = truth.wrong(actual)[: known.size]
    count, total = np.unique(known[wrong] // slot.parts).size, math.prod(slot.shape)
    summary = f"{what} is wrong"
    throughout = "every entry" in pattern.description  # also those too small to show it
    if count and total > 1 and not (throughout and count < total):
        summary += f" in {'at least ' * (known.size < actual.size)}{count:,} of {total:,} entries"
    if where is None and truth.entries is None and 1 < count < total:
        where = region(slot, lambda mask: bool((mask & wrong).any()))
    description = "; ".join(filter(None, ["" if throughout else where, pattern.description]))
    finding = Finding(
        slot.name,
        pattern.kind,
        summary,
        pattern=description,
        cause=pattern.cause,
        error=truth.error(actual),
    )
    if not count and truth.entries is not None:  # too slight to show in any one entry
        return finding
    gaps = np.nan_to_num(np.abs(actual[known] - truth.values[: known.size]), nan=np.inf)
    worst = int(np.where(wrong | (not count), gaps, -1).argmax())
    expected = actual.copy()
    expected[known] = truth.values[: known.size]
    index = _locate(slot, int(known[worst]))
    tolerance = float(np.broadcast_to(truth.tolerance, truth.values.shape)[worst])
    return replace(
        finding,
        index=index,
        actual=_number(slot, actual, index),
        expected=_number(slot, expected, index),
        tolerance=tolerance,
        sources=sources,
    )


def _wrong_gradient(slot: Slot, detail: Disagreement | Mismatch, source: str) -> Finding:
    claim, where, place = detail.claim, None, ""
    g = to_host(claim.g[slot.span])
    if isinstance(detail, Disagreement):
        locator = Locator(claim, slot, detail.bundle, detail.terrain)
        truth = locator.truth()
        if (
            truth.entries is not None
            and (wrong := truth.wrong(g)[: truth.entries.size]).any()
            and not wrong.all()
        ):
            where = region(
                slot, locator.any_wrong, int(truth.entries[wrong][0]) if wrong.sum() == 1 else None
            )
        scene = Scene(claim, slot, truth, lambda: locator)
    else:
        truth, place, true = (
            _entrywise(detail.truth.g[slot.span], detail.deviation),
            detail.where,
            detail.truth,
        )
        scene = Scene(
            claim,
            slot,
            truth,
            lambda: Locator(true, slot, Bundle(true, [slot], graded), Terrain(true.precision.step)),
        )
    pattern = memory.misread(scene) or causes.explain_gradient(scene)
    is_matrix = "jacobian" in getattr(claim.operator, "rules", ()) and len(claim.y) > 1
    if is_matrix and (entry := jacobians.worst_entry(scene, pattern)):
        return entry
    g, truth = _of_loss(claim, g, truth)
    if pattern.kind in ("mismatch", "clipped") and (own := explain(g, truth)).kind == "clipped":
        pattern = own
    return wrong_values(
        slot,
        g,
        truth,
        f"{place}the gradient for `{slot.name}`",
        ("backward", source),
        pattern,
        where,
    )


def _of_loss(claim: Claim, g: Vector, truth: Truth) -> tuple[Vector, Truth]:
    """For a single output, the gradient under an upstream of 1, which the author can recompute."""
    values = np.where(np.abs(truth.values) < policy.FLOAT32.step * truth.tolerance, 0, truth.values)
    u = float(claim.u[0]) if len(claim.u) == 1 else 1.0
    return g / u, replace(truth, values=values / u, tolerance=truth.tolerance / abs(u))


def _entrywise(true: Vector, deviation: Vector) -> Truth:
    true = to_host(true)
    least = policy.FLOAT64.harmless * norm(true) / true.size**0.5
    return Truth(true, 2 * policy.CONFIDENCE * to_host(deviation) + least)


def _rounding(slot: Slot, detail: Mismatch, source: str) -> Finding:
    claim, true = detail.claim, to_host(detail.truth.g[slot.span])
    actual, precision = to_host(claim.g[slot.span]), claim.precision
    truth = _entrywise(true, detail.deviation)
    description = f"it is off in {precision.name}, where one rounding is {precision.eps / 2:.0e}"
    if (found := explain(actual, truth)).kind in ("sign", "scale", "zero"):
        description += f"; {found.description}"
    cause = (
        f"a long sum or a cancellation in {precision.name}, or a branch that only this dtype takes"
    )
    what = f"{detail.where}the gradient for `{slot.name}`"
    return wrong_values(
        slot, actual, truth, what, ("backward", source), Pattern("precision", description, cause)
    )


def _at_kink(slot: Slot, breach: Breach) -> Finding:
    claim, entry = breach.claim, breach.entry - slot.span.start
    u = float(claim.u[0]) if len(claim.u) == 1 else 1.0
    g, index, claimed = to_host(claim.g[slot.span]) / u, _locate(slot, entry), breach.claimed / u
    low, high = sorted((breach.low / u, breach.high / u))
    finding = Finding(slot.name, "mismatch", "", index, _number(slot, g, index))
    if breach.tied > 1:
        return replace(
            finding,
            summary=f"the gradient for `{slot.name}` is wrong where entries are equal",
            pattern=(
                f"the gradients of {breach.tied} tied entries add up to {claimed:.6g},"
                f" not {low:.6g}"
            ),
            cause=(
                "at a tie, each entry credited in full where they must share;"
                " or a special case for that value"
            ),
        )
    g[entry] = min(max(claimed, low), high)
    return replace(
        finding,
        kind="mismatch" if claimed else "zero",
        summary=f"the gradient for `{slot.name}` is wrong at this very point, though right nearby",
        expected=_number(slot, g, index),
        sources=("backward", "the nearest valid slope is"),
        pattern=f"at this kink any slope from {low:.6g} to {high:.6g} is valid" * breach.has_kink,
        cause="a special case for an exact zero or a tie",
    )


def _not_finite(slot: Slot, vector: Vector, what: str, pattern: Pattern) -> Finding:
    actual = to_host(vector)
    bad = ~np.isfinite(actual)
    count, index = (
        np.unique(np.flatnonzero(bad) // slot.parts).size,
        _locate(slot, int(bad.argmax())),
    )
    summary = f"{what} is NaN or infinite in {count:,} of {math.prod(slot.shape):,} entries"
    where = region(slot, lambda mask: bool((mask & bad).any())) if count > 1 else ""
    description = "; ".join(filter(None, [where, pattern.description]))
    return Finding(
        slot.name,
        "non-finite",
        summary,
        index,
        _number(slot, actual, index),
        sources=(pattern.kind, ""),
        pattern=description,
        cause=pattern.cause,
    )


def _locate(slot: Slot, entry: int) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(entry // slot.parts, slot.shape)))


def _number(slot: Slot, values: Vector, index: tuple[int, ...]) -> float | complex:
    number: float | complex = arrays.shaped(np.ascontiguousarray(values), slot.dtype, slot.shape)[
        index
    ].item()
    return number
