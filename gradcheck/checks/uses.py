"""The ways in which training calls a backward pass. A right formula gives the same in each."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from gradcheck.backends.bound import Bound
from gradcheck.core import policy
from gradcheck.core.claim import Claim
from gradcheck.core.operator import AS_GIVEN, Layout, Tape, Way
from gradcheck.core.vectors import Slot, Vector, held, peak, xp
from gradcheck.report import listed

_MOST_SUBSETS = 6
"""They tell every pair of 20 inputs apart, and beyond that all but distant pairs."""
_MOST_OUTPUTS = 4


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


class Use(NamedTuple):
    family: str
    """How a pass lists it."""
    unless: str
    """Completes "right, unless"."""
    run: Callable[[Setting], Outcome]
    cause: str = ""
    reproduce: str = ""
    kind: str = "use"
    frozen: frozenset[str] = frozenset()


def _forward(way: Way) -> Callable[[Setting], Outcome]:
    def run(setting: Setting) -> Outcome:
        tape = setting.tape(way)
        return Outcome(tape.vjp(setting.claim.u), setting.claim.g, tape.y)

    return run


def _backward(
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


def _scaled(factor: Callable[[Claim], float]) -> Callable[[Setting], Outcome]:
    def run(setting: Setting) -> Outcome:
        claim, scale = setting.claim, factor(setting.claim)
        return Outcome(setting.tape().vjp(claim.u * scale) / scale, claim.g)

    return run


def _loss_scale(claim: Claim) -> float:
    """A power of two that leaves both the cotangent and the gradient well within range."""
    room = claim.precision.largest**0.5 / max(peak(claim.g), peak(claim.u), 1.0)
    return 2.0 ** math.floor(math.log2(min(max(room, 1.0), policy.LOSS_SCALE)))


def _tiny_scale(claim: Claim) -> float:
    sizes = [
        size / slot.length**0.5 for slot in claim.operator.slots if (size := claim.sizes[slot.name])
    ]
    room = claim.precision.tiny**0.5 / min([1.0, *sizes])
    return 2.0 ** math.ceil(math.log2(max(min(room, 1.0), 1 / policy.LOSS_SCALE)))


def _leading(claim: Claim) -> Vector:
    """What a stride-0 cotangent is built from: it repeats each output's first entry."""
    return -claim.u


def _constant(claim: Claim) -> Vector:
    u = xp(claim.u).empty_like(claim.u)
    for slot in (slot for slot in claim.outputs if slot.length):
        u[slot.span].reshape(-1, slot.parts)[...] = -claim.u[slot.span][: slot.parts]
    return u


def _some_rows(claim: Claim, u: Vector | None = None) -> Vector:
    """Every second row is zero, as under padding. A single number is halved."""
    u = (claim.u if u is None else u) * 1
    for slot in claim.outputs:
        rows = next((n for n in slot.shape if n > 1), 1)
        u[slot.span].reshape(rows, slot.length // rows)[::2] *= 0.0 if rows > 1 else 0.5
    return u


def _folded(order: bool, strided: bool, stride_0: bool) -> Callable[[Setting], Outcome]:
    """Three backward passes that carry most uses between them, and must add up to the first."""

    def run(setting: Setting) -> Outcome:
        claim, parts, y = setting.claim, [], None
        rest = claim.u
        if order:
            setting.interrupt()
        if stride_0:
            parts.append(setting.tape().vjp(_leading(claim), "stride-0"))
            rest = held(rest - _constant(claim), claim.outputs)
        rows = _some_rows(claim, rest)
        trials: list[tuple[Way, Layout, Vector, float]] = [
            (Way("transposed"), "padded", rows, _loss_scale(claim)),
            (Way("padded", poisoned=True), "transposed", rest - rows, _tiny_scale(claim)),
        ]
        total = parts[0] * 1 if parts else xp(claim.g).zeros_like(claim.g)
        for way, layout, u, scale in trials:
            tape = setting.tape(way if strided else AS_GIVEN)
            y = tape.y if y is None else y + (tape.y - claim.y) * 2
            g = tape.vjp(u * scale, layout)
            g /= scale
            total += g
        return Outcome(total, claim.g, y, tuple(parts))

    return run


def _twice(setting: Setting) -> Outcome:
    tape = setting.claim.operator.call(setting.claim.x)
    tape.vjp(setting.claim.u)
    setting.claim.operator.session.replay()  # type: ignore[attr-defined]
    return Outcome(tape.vjp(setting.claim.u), setting.claim.g)


def _interleaved(setting: Setting) -> Outcome:
    tape = setting.claim.operator.call(setting.claim.x)
    setting.interrupt()
    return Outcome(tape.vjp(setting.claim.u), setting.claim.g)


def _expanded(setting: Setting) -> Outcome:
    """At the point where each input's rows are all its first."""
    claim, x = setting.claim, setting.claim.x * 1
    for slot in _inputs(claim.operator):  # type: ignore[arg-type]
        rows = x[slot.span].reshape(slot.shape[0] if len(slot.shape) > 1 else 1, -1)
        rows[...] = rows[:1] * 1
    if (plain := claim.at(x)) is None:
        return Outcome(claim.g, claim.g)
    tape = claim.operator.call(x, Way("expanded"))
    return Outcome(tape.vjp(claim.u), plain.g, tape.y - plain.y + claim.y, (claim.g,))


def _one_by_one(setting: Setting) -> Outcome:
    claim, count = setting.claim, min(len(setting.claim.outputs), _MOST_OUTPUTS)
    names = [slot.name for slot in claim.outputs]
    parts = [
        setting.tape().vjp(claim.u, omit=set(names) - set(names[i::count])) for i in range(count)
    ]
    return Outcome(sum(parts[1:], parts[0]), claim.g, others=tuple(parts))


def _undefined(setting: Setting) -> Outcome:
    claim = setting.claim
    return Outcome(
        setting.tape().vjp(claim.u, omit=[s.name for s in claim.outputs]) + claim.g, claim.g
    )


_STRIDES = "a kernel or a reshape that takes its memory for contiguous: pass the strides, or call .contiguous()"
_LAYOUTS: dict[Layout, tuple[str, str]] = {
    "transposed": ("transposed", "{}.mT.contiguous().mT"),
    "padded": ("a slice of a wider array", "torch.cat([{0}, {0}], -1)[..., -{0}.shape[-1]:]"),
    "channels-last": ("channels-last", "{}.contiguous(memory_format=torch.channels_last)"),
}
_NUMPY_LAYOUTS = {
    "transposed": "np.asfortranarray({})",
    "padded": "np.hstack([{0}, {0}])[..., -{0}.shape[-1]:]",
}


def _layout_uses(operator: Bound, layout: Layout) -> list[Use]:
    words, line = _LAYOUTS[layout]
    line = _NUMPY_LAYOUTS.get(layout, line) if operator.framework == "numpy" else line
    pull = "backward({}, ...)" if operator.by_hand else "y.backward({})"
    return [
        Use(
            "layouts",
            f"an input is {words}",
            _forward(Way(layout)),
            _STRIDES,
            f"x = {line.format('x')}",
            "layout",
        ),
        Use(
            "layouts",
            f"the upstream is {words}",
            _backward(lambda claim: claim.u, layout),
            _STRIDES,
            pull.format(line.format("dy")),
            "layout",
        ),
    ]


def folded_uses(operator: Bound, overwrites: Collection[str]) -> tuple[Use, list[Use]]:
    """One use that stands for many, and those many, which are tried only if it is not right."""
    strided, order = "layouts" in operator.rules, "hand-written" in operator.rules
    stride_0 = strided and "upstream" not in overwrites and operator.masked is None
    pull = "backward({}, ...)" if operator.by_hand else "y.backward({})"
    many = []
    if order:
        cause = "state on the class, the module or a global, where it belongs on ctx"
        many.append(
            Use(
                "call order",
                "another forward pass comes before its backward pass",
                _interleaved,
                cause,
                "y = f(x); f(other); y.backward(dy)",
            )
        )
    if order and not set(overwrites) - {"upstream"}:
        cause = "a saved tensor that the backward pass changes in place; overwrites= declares that"
        many.append(
            Use(
                "call order",
                "its backward pass runs a second time",
                _twice,
                cause,
                "y.backward(dy, retain_graph=True); y.backward(dy)",
            )
        )
    if strided:
        cause = "memory from empty() that is never written"
        many.append(
            Use(
                "fresh memory",
                "fresh memory holds NaN",
                _forward(Way(poisoned=True)),
                cause,
                'torch.set_deterministic_debug_mode("warn")' * (not operator.by_hand),
                "non-finite",
            )
        )
        many += [*_layout_uses(operator, "transposed"), *_layout_uses(operator, "padded")]
    if stride_0:
        line = (
            "backward(np.broadcast_to(1.0, y.shape), ...)"
            if operator.by_hand
            else "y.sum().backward()"
        )
        many.append(
            Use(
                "layouts",
                "the upstream has stride 0",
                _backward(_leading, "stride-0"),
                _STRIDES,
                line,
                "layout",
            )
        )
    cause = "the upstream passes through float16, a clamp or an epsilon"
    many += [
        Use(
            "upstream scales",
            "the upstream is loss-scaled",
            _scaled(_loss_scale),
            cause,
            pull.format("dy * 2**20"),
        ),
        Use(
            "upstream scales",
            "the upstream is tiny",
            _scaled(_tiny_scale),
            cause,
            pull.format("dy * 2**-20"),
        ),
        Use(
            "zero rows",
            "rows of the upstream are zero",
            _backward(_some_rows),
            "a division by the upstream, or a branch on it",
            "dy[::2] = 0; " + pull.format("dy"),
        ),
    ]
    cause = (
        "a backward pass that is not linear in its upstream, or that misreads two layouts together"
    )
    return Use(
        "", "the upstream is split over several calls", _folded(order, strided, stride_0), cause
    ), many


def single_uses(operator: Bound, overwrites: Collection[str]) -> Iterator[Use]:
    """Those that need calls of their own. Most can only trouble hand-written code."""
    rules, inputs = operator.rules, _inputs(operator)
    if "layouts" in rules and any(
        len(slot.shape) > policy.IMAGE_AXES for slot in (*inputs, *operator.outputs)
    ):
        yield from _layout_uses(operator, "channels-last")
    if "hand-written" not in rules:
        return
    keeps_inputs = operator.fixed is None and not set(overwrites) - {"upstream"}
    if keeps_inputs and any(len(slot.shape) > 1 and slot.shape[0] > 1 for slot in inputs):
        yield Use(
            "layouts",
            "an input is expanded",
            _expanded,
            _STRIDES,
            "x = x[:1].expand_as(x)",
            "layout",
        )
    # A layer that sets `.grad` itself, as a re-entrant checkpoint does, only runs if an input needs one.
    for frozen in _subsets(
        [s for s in operator.slots if "writes .grad" not in rules or s not in inputs]
    ):
        unless = f"{listed(sorted(frozen))} {'is' if len(frozen) == 1 else 'are'} frozen"
        line = "; ".join(f"{name}.requires_grad_(False)" for name in sorted(frozen)[:_MOST_OUTPUTS])
        cause = "needs_input_grad read at the wrong position, or work that two gradients share"
        yield Use("frozen inputs", unless, _forward(Way(frozen=frozen)), cause, line, frozen=frozen)
    if "writes .grad" in rules:
        cause = "`.grad =` where the gradient must be added to what is there"
        yield Use(
            "accumulation",
            "`.grad` already holds a gradient",
            _forward(Way(accumulating=True)),
            cause,
            "f(x).backward(dy); f(x).backward(dy)",
        )
    cause = "under set_materialize_grads(False), each upstream may be None on its own"
    if len(operator.outputs) > 1:
        yield Use(
            "unused outputs",
            "one of its outputs is not used",
            _one_by_one,
            cause,
            "f(x)[0].backward(dy)",
        )
    yield Use(
        "unused outputs",
        "its upstream is undefined",
        _undefined,
        cause,
        "torch.autograd.gradcheck(f, inputs, check_undefined_grad=True)",
    )
    line = "torch.autograd.grad(y, x, torch.stack([dy, dy]), is_grads_batched=True)"
    yield Use(
        "batched upstreams",
        "its upstream is batched",
        _forward(Way(batched=True)),
        "a backward pass that vmap cannot follow",
        line,
    )
    if "vmap" in rules and inputs:
        cause = "a vmap rule that misplaces the batch axis, in in_dims or out_dims"
        yield Use(
            "vmap",
            "it is vmapped",
            _forward(Way(vmapped=True)),
            cause,
            "torch.vmap(f, in_dims=-1)(torch.stack([x, x], -1))",
        )


def _inputs(operator: Bound) -> list[Slot]:
    return [slot for slot in operator.slots if slot.position < operator.arguments.n_inputs]


def _subsets(slots: list[Slot]) -> list[frozenset[str]]:
    """For each pair of inputs, some subset freezes the one and not the other (Sperner, 1928)."""
    if len(slots) < 2:
        return []
    count = next(
        (m for m in range(2, _MOST_SUBSETS) if math.comb(m, m // 2) >= len(slots)), _MOST_SUBSETS
    )
    codes = list(zip(slots, itertools.cycle(itertools.combinations(range(count), count // 2))))
    subsets = [frozenset(slot.name for slot, code in codes if i not in code) for i in range(count)]
    return [subset for subset in dict.fromkeys(subsets) if 0 < len(subset) < len(slots)]
