"""Calls that vary a claim, each with the gradient that a right backward pass must then give."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from gradcheck.backends.bound import Bound
from gradcheck.core import policy
from gradcheck.core.claim import Claim
from gradcheck.core.operator import AS_GIVEN, Layout, Tape, Way
from gradcheck.core.vectors import Slot, Vector, held, peak, piecewise, xp

MOST_OUTPUTS = 4


class Outcome(NamedTuple):
    actual: Vector
    expected: Vector
    y: Vector | None = None
    """The output under this use, if that was varied too."""
    others: tuple[Vector, ...] = ()
    """Terms of `actual` that may have cancelled."""


@dataclass(frozen=True)
class Setting:
    """A claim to vary, with the first call's tape if that may serve again."""

    claim: Claim
    kept: Tape | None = None

    def tape(self, way: Way = AS_GIVEN) -> Tape:
        reused = way == AS_GIVEN and self.kept
        return reused or self.claim.operator.call(self.claim.x, way)

    def interrupt(self) -> None:
        """Another forward pass, on other numbers."""
        self.claim.operator.value(self.claim.moved(self.claim.scatter(policy.MOVE / 2)))


def forward(way: Way) -> Callable[[Setting], Outcome]:
    def run(setting: Setting) -> Outcome:
        tape = setting.tape(way)
        return Outcome(tape.vjp(setting.claim.u), setting.claim.g, tape.y)

    return run


def backward(
    change: Callable[[Claim], Vector], layout: Layout = "contiguous"
) -> Callable[[Setting], Outcome]:
    """The gradient under a changed cotangent, against the first one less that under the rest."""

    def run(setting: Setting) -> Outcome:
        claim = setting.claim
        u = change(claim)
        actual = setting.tape().vjp(u, layout)
        if u is claim.u:
            return Outcome(actual, claim.g)
        u = _constant(claim) if layout == "stride-0" else u
        rest = setting.tape().vjp(held(claim.u - u, claim.outputs))
        return Outcome(actual, claim.g - rest, others=(rest,))

    return run


def scaled(factor: Callable[[Claim], float]) -> Callable[[Setting], Outcome]:
    def run(setting: Setting) -> Outcome:
        claim, scale = setting.claim, factor(setting.claim)
        return Outcome(setting.tape().vjp(claim.u * scale) / scale, claim.g)

    return run


def loss_scale(claim: Claim) -> float:
    """A power of two that leaves both the cotangent and the gradient well within range."""
    room = claim.precision.largest**0.5 / max(peak(claim.g), peak(claim.u), 1.0)
    return 2.0 ** math.floor(math.log2(min(max(room, 1.0), policy.LOSS_SCALE)))


def tiny_scale(claim: Claim) -> float:
    sizes = [
        size / slot.length**0.5 for slot in claim.operator.slots if (size := claim.sizes[slot.name])
    ]
    room = claim.precision.tiny**0.5 / min([1.0, *sizes])
    return 2.0 ** math.ceil(math.log2(max(min(room, 1.0), 1 / policy.LOSS_SCALE)))


def leading(claim: Claim) -> Vector:
    """What a stride-0 cotangent is built from: it repeats each output's first entry."""
    return -claim.u


def _constant(claim: Claim) -> Vector:
    u = xp(claim.u).empty_like(claim.u)
    for slot in (slot for slot in claim.outputs if slot.length):
        u[slot.span].reshape(-1, slot.parts)[...] = -claim.u[slot.span][: slot.parts]
    return u


def some_rows(claim: Claim, u: Vector | None = None) -> Vector:
    """Every second row is zero, as under padding. A single number is halved."""
    u = (claim.u if u is None else u) * 1
    for slot in claim.outputs:
        rows = next((n for n in slot.shape if n > 1), 1)
        u[slot.span].reshape(rows, slot.length // rows)[::2] *= 0.0 if rows > 1 else 0.5
    return u


def _with_change(y: Vector, after: Vector, before: Vector) -> Vector:
    """Twice the change, so that it cannot cancel an equal and opposite one in y."""
    return y + (after - before) * 2


def folded(order: bool, strided: bool, stride_0: bool) -> Callable[[Setting], Outcome]:
    """Three backward passes that carry most uses between them, and must add up to the first."""

    def run(setting: Setting) -> Outcome:
        claim, parts, y = setting.claim, [], None
        rest = claim.u
        if order:
            setting.interrupt()
        if stride_0:
            parts.append(setting.tape().vjp(leading(claim), "stride-0"))
            rest = held(rest - _constant(claim), claim.outputs)
        rows = some_rows(claim, rest)
        trials: list[tuple[Way, Layout, Vector, float]] = [
            (Way("transposed"), "padded", rows, loss_scale(claim)),
            (Way("padded", poisoned=True), "transposed", rest - rows, tiny_scale(claim)),
        ]
        total = parts[0] * 1 if parts else xp(claim.g).zeros_like(claim.g)
        for way, layout, u, scale in trials:
            tape = setting.tape(way if strided else AS_GIVEN)
            y = tape.y if y is None else piecewise(_with_change, y, tape.y, claim.y)
            g = tape.vjp(u * scale, layout)
            g /= scale
            total += g
            del tape, g
        return Outcome(total, claim.g, y, tuple(parts))

    return run


def twice(setting: Setting) -> Outcome:
    tape = setting.claim.operator.call(setting.claim.x)
    tape.vjp(setting.claim.u)
    setting.claim.operator.session.replay()  # type: ignore[attr-defined]
    return Outcome(tape.vjp(setting.claim.u), setting.claim.g)


def interleaved(setting: Setting) -> Outcome:
    tape = setting.claim.operator.call(setting.claim.x)
    setting.interrupt()
    return Outcome(tape.vjp(setting.claim.u), setting.claim.g)


def expanded(setting: Setting) -> Outcome:
    """At the point where each input's rows are all its first."""
    claim, x = setting.claim, setting.claim.x * 1
    for slot in inputs_of(claim.operator):  # type: ignore[arg-type]
        rows = x[slot.span].reshape(slot.shape[0] if len(slot.shape) > 1 else 1, -1)
        rows[...] = rows[:1] * 1
    if (plain := claim.at(x)) is None:
        return Outcome(claim.g, claim.g)
    tape = claim.operator.call(x, Way("expanded"))
    return Outcome(tape.vjp(claim.u), plain.g, tape.y - plain.y + claim.y, (claim.g,))


def one_by_one(setting: Setting) -> Outcome:
    claim, count = setting.claim, min(len(setting.claim.outputs), MOST_OUTPUTS)
    names = [slot.name for slot in claim.outputs]
    parts = [
        setting.tape().vjp(claim.u, omit=set(names) - set(names[i::count])) for i in range(count)
    ]
    return Outcome(sum(parts[1:], parts[0]), claim.g, others=tuple(parts))


def undefined(setting: Setting) -> Outcome:
    claim = setting.claim
    return Outcome(
        setting.tape().vjp(claim.u, omit=[s.name for s in claim.outputs]) + claim.g, claim.g
    )


def inputs_of(operator: Bound) -> list[Slot]:
    return [slot for slot in operator.slots if slot.position < operator.arguments.n_inputs]
