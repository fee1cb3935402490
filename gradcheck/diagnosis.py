"""From a confirmed disagreement to a finding: the worst entry, the pattern and a likely cause."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gradcheck import arrays
from gradcheck.arrays import Vector
from gradcheck.claim import Claim
from gradcheck.oracle.kinks import Violation
from gradcheck.oracle.line import Line
from gradcheck.patterns import Factor, Pattern, Truth, explain
from gradcheck.report import Finding
from gradcheck.subject.slots import Slot


def wrong_gradient(claim: Claim, slot: Slot, truth: Truth, source: str, forward: Claim) -> Finding:
    """`source` names the oracle, and `forward` is the claim whose forward pass it trusts."""
    g = claim.g[slot.span]
    pattern = explain(g, truth, factors=_factors(claim, slot), rivals=_rivals(claim, slot))
    if pattern.kind in ("mismatch", "zero"):
        pattern = _overwritten_sum(claim, slot, truth, forward) or pattern
    if pattern.kind == "mismatch" and truth.fits(np.zeros_like(g)):
        cause = (
            "a spare term; a function that reads these values from elsewhere, and not from its"
            " argument; or a surrogate on purpose, which takes against=Surrogate(...)"
        )
        pattern = Pattern(
            "mismatch", "the forward pass is flat here, so the true gradient is zero", cause
        )
    truth = replace(
        truth, values=np.where(np.abs(truth.values) < 1e-3 * truth.tolerance, 0, truth.values)
    )
    g, truth = of_loss(claim, g, truth)
    if pattern.kind in ("mismatch", "clipped") and (own := explain(g, truth)).kind == "clipped":
        pattern = own
    return wrong_values(
        slot, g, truth, f"the gradient for `{slot.name}`", ("backward", source), pattern
    )


def of_loss(claim: Claim, g: Vector, truth: Truth) -> tuple[Vector, Truth]:
    """For a single output, the gradient under an upstream of 1, which the author can recompute."""
    if claim.u.size > 1:
        return g, truth
    u = claim.u[0]
    return g / u, replace(truth, values=truth.values / u, tolerance=truth.tolerance / abs(u))


def wrong_values(
    slot: Slot, actual: Vector, truth: Truth, what: str, sources: tuple[str, str], pattern: Pattern
) -> Finding:
    """A finding that counts the wrong entries and shows the worst."""
    known = np.arange(actual.size) if truth.entries is None else truth.entries
    wrong = truth.wrong(actual)[: known.size]
    count = np.unique(known[wrong] // slot.form.parts).size
    total = math.prod(slot.form.shape)
    summary = f"{what} is wrong"
    if count and total > 1:
        summary += f" in {'at least ' * (known.size < actual.size)}{count:,} of {total:,} entries"
    if not count and truth.entries is not None:  # too slight to show in any one entry
        return Finding(
            slot.name, pattern.kind, summary, pattern=pattern.description, cause=pattern.cause
        )
    gaps = np.nan_to_num(np.abs(actual[known] - truth.values[: known.size]), nan=np.inf)
    worst = int(np.where(wrong | (not count), gaps, -1).argmax())
    expected = actual.copy()
    expected[known] = truth.values[: known.size]
    entry = int(known[worst])
    return Finding(
        slot.name,
        pattern.kind,
        summary,
        slot.locate(entry),
        slot.number(actual, entry),
        slot.number(expected, entry),
        float(np.broadcast_to(truth.tolerance, truth.values.shape)[worst]),
        sources,
        pattern.description or _where(slot, wrong if known.size == actual.size else None),
        pattern.cause,
    )


def not_finite(
    slot: Slot, actual: Vector, what: str, why: str, cause: str, by: str = "backward"
) -> Finding:
    bad = np.flatnonzero(~np.isfinite(actual))
    count, entry = np.unique(bad // slot.form.parts).size, int(bad[0])
    summary = f"{what} is NaN or infinite in {count:,} of {math.prod(slot.form.shape):,} entries"
    number = slot.number(actual, entry)
    return Finding(
        slot.name,
        "non-finite",
        summary,
        slot.locate(entry),
        number,
        sources=(by, ""),
        pattern=why,
        cause=cause,
    )


def not_finite_gradient(claim: Claim, slot: Slot, why: str) -> Finding:
    cause = "an overflow, 0/0 or 0 * inf on the way, or memory from empty() that is never written"
    return not_finite(slot, claim.g[slot.span], f"the gradient for `{slot.name}`", why, cause)


def invalid_at_kink(claim: Claim, slot: Slot, violation: Violation) -> Finding:
    entries, claimed, low, high, jumps = violation
    own = entries[(entries >= slot.span.start) & (entries < slot.span.stop)] - slot.span.start
    entry, g = int(own[np.abs(claim.g[slot.span][own]).argmax()]), claim.g[slot.span]
    if claim.u.size == 1:  # as in `of_loss`
        g, claimed = g / claim.u[0], claimed / claim.u[0]
        low, high = sorted((low / claim.u[0], high / claim.u[0]))
    if entries.size > 1:
        summary = f"the gradient for `{slot.name}` is wrong at a tie"
        pattern = (
            f"the gradients of {entries.size} tied entries add up to {claimed:.6g}, not {low:.6g}"
        )
        cause = "each tied entry credited in full, where they must share or one must be picked"
        return Finding(
            slot.name,
            "mismatch",
            summary,
            slot.locate(entry),
            slot.number(g, entry),
            pattern=pattern,
            cause=cause,
        )
    expected = g.copy()
    expected[entry] = min(max(claimed, low), high)
    return Finding(
        slot.name,
        "mismatch" if claimed else "zero",
        f"the gradient for `{slot.name}` is wrong at this very point, though right nearby",
        slot.locate(entry),
        slot.number(g, entry),
        slot.number(expected, entry),
        sources=("backward", "the nearest valid slope is"),
        pattern=f"at this kink any slope from {low:.6g} to {high:.6g} is valid" if jumps else "",
        cause="a special case for an exact zero or a tie",
    )


def _where(slot: Slot, wrong: np.ndarray | None) -> str:
    """Says so if the wrong entries all lie in one row, column or slice."""
    shape = slot.form.shape
    if wrong is None or len(shape) < 2 or wrong.sum() < 2:
        return ""
    places = np.nonzero(wrong.reshape(*shape, -1).any(-1))
    fixed = [
        str(p[0]) if n > 1 and (p == p[0]).all() else ":"
        for p, n in zip(places, shape, strict=True)
    ]
    return f"only in {slot.name}[{', '.join(fixed)}]" if set(fixed) != {":"} else ""


def _factors(claim: Claim, slot: Slot) -> Iterator[Factor]:
    """Sizes and scalars of this call that a wrong factor may match."""
    subject = claim.subject
    named = [(f"`{leaf.name}`", leaf.form.shape) for leaf in subject.leaves if leaf.form]
    named += [("the output", output.form.shape) for output in subject.outputs]
    counts: dict[int, str] = {}
    for name, shape in named:
        for axis, n in enumerate(shape):
            unit = ("rows", "columns")[axis] if len(shape) == 2 else f"entries along axis {axis}"
            counts.setdefault(n, f"{name} has {n} {unit if len(shape) > 1 else 'entries'}")
    for name, shape in named:
        counts.setdefault(math.prod(shape), f"{name} has {math.prod(shape)} entries")
    counts = {n: fact for n, fact in counts.items() if n > 1}
    for n, fact in counts.items():
        yield Factor(
            n, fact, "a sum where the forward has a mean", "a mean where the derivation has a sum"
        )
    for name, value, _ in subject.leaves:
        real = arrays.dtype_name(value) in (*arrays.EPS, "int") and np.shape(value) == ()
        if real and (number := abs(float(arrays.to_numpy(value)))) not in (0, 1):
            fact = f"`{name}` is {number:.6g}"
            yield Factor(number, fact, f"a lost division by `{name}`", f"a lost factor `{name}`")
    for n, fact in counts.items():
        bessel, root = "n and n - 1 mixed up, as in a variance", "a lost square root of a size"
        yield Factor(n / (n - 1), f"that is {n}/{n - 1} or its inverse: {fact}", bessel, bessel)
        yield Factor(math.sqrt(n), f"that is the root of {n}: {fact}", root, root)
    if claim.u.size == 1:
        fact = f"the upstream was {claim.u[0]:.6g}"
        yield Factor(abs(claim.u[0]), fact, "the upstream applied twice", "a lost upstream")


def _rivals(claim: Claim, slot: Slot) -> Iterator[tuple[Pattern, Vector]]:
    """Things that the true gradient may be, in terms of what the backward gave."""
    g, subject, shape = claim.g[slot.span], claim.subject, slot.form.shape
    array = g.reshape(*shape, slot.form.parts)
    for other in subject.slots:
        if other != slot and other.form.length == g.size and claim.g[other.span].any():
            what = f"it is what `{other.name}` should get, or `{other.name}` got this one's"
            yield (
                Pattern("swapped", what, "gradients returned in the wrong order"),
                claim.g[other.span],
            )
    if slot.form.parts == 2:
        cause = "a lost conj(): the gradient is dL/dRe + i dL/dIm, as in PyTorch"
        yield (
            Pattern("conjugate", "it is the conjugate of the truth", cause),
            (array * [1, -1]).ravel(),
        )
    if len(shape) > 1:
        turned = array.reshape(*shape[:-2], shape[-1], shape[-2], -1).swapaxes(-2, -3)
        cause = "a product in the wrong order, or a reshape in place of a transpose"
        yield Pattern("transpose", "it is the transpose of the truth", cause), turned.ravel()
    if [output.form.shape for output in subject.outputs] == [shape] and claim.u.size == g.size > 1:
        cause = "a skip connection's gradient overwritten, where the two paths must be added"
        yield Pattern("no-accumulate", "it lacks exactly the upstream", cause), g + claim.u
    for axis, n in enumerate(shape):
        if n > 2:
            what = f"it is the truth reversed along axis {axis}"
            yield Pattern("mismatch", what, "a lost flip"), np.flip(array, axis).ravel()
    square = [
        s
        for s in subject.slots
        if len(s.form.shape) > 1 and s.form.shape[-1] == s.form.shape[-2] > 1
    ]
    for other in square[:4]:
        x = claim.x.copy()
        arrays.write(
            x[other.span],
            arrays.shaped(claim.x[other.span], other.form).swapaxes(-1, -2),
            other.form,
        )
        what = f"it would be right if `{other.name}` were transposed"
        cause = f"a lost or spare transpose of `{other.name}`"
        yield Pattern("transpose", what, cause), subject.gradient(x, claim.u)[slot.span]


def _overwritten_sum(claim: Claim, slot: Slot, truth: Truth, forward: Claim) -> Pattern | None:
    """Whether wrong entries feed several outputs, and got the share of just one of them."""
    g = claim.g[slot.span]
    known = np.arange(g.size) if truth.entries is None else truth.entries
    wrong = known[truth.wrong(g)[: known.size]][:3]
    for entry in wrong:
        line = Line(forward, slot, np.array([entry]), np.ones(1))
        step = forward.eps ** (1 / 3) * (abs(float(forward.x[slot.span][entry])) or 1)
        shares = forward.u * (line.output(step) - line.output(-step)) / (2 * step)
        shares = shares[np.abs(shares) > 1e-3 * np.abs(shares).max()]
        close = max(1e-5, 10 * claim.eps ** (2 / 3))
        if shares.size < 2 or not np.isclose(shares[[0, -1]], g[entry], close, 0).any():
            return None
    what = "each wrong entry feeds several outputs, and got the gradient of just one"
    cause = "`=`, or `+=` with a repeated index, where np.add.at or index_add_ is needed"
    return Pattern("no-accumulate", what, cause) if wrong.size else None
