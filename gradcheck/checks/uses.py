"""The ways in which training calls a backward pass. A right formula gives the same in each."""

import itertools
import math
from collections.abc import Callable, Collection, Iterator
from functools import cache
from typing import NamedTuple

from gradcheck.backends.bound import Bound
from gradcheck.checks import variations as vary
from gradcheck.checks.variations import Outcome, Setting, inputs_of
from gradcheck.core import policy
from gradcheck.core.operator import Layout, Way
from gradcheck.core.vectors import Slot
from gradcheck.report import listed

_MOST_SUBSETS = 6
"""They tell every pair of 20 inputs apart, and beyond that all but distant pairs."""
_MOST_NAMED = 4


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


_STRIDES = (
    "a kernel or a reshape that takes its memory for contiguous: pass the strides,"
    " or call .contiguous()"
)
_LAYOUTS: dict[Layout, tuple[str, str]] = {
    "transposed": ("transposed", "{}.mT.contiguous().mT"),
    "padded": ("a slice of a wider array", "torch.cat([{0}, {0}], -1)[..., -{0}.shape[-1]:]"),
    "channels-last": ("channels-last", "{}.contiguous(memory_format=torch.channels_last)"),
}
_NUMPY_LAYOUTS = {
    "transposed": "np.asfortranarray({})",
    "padded": "np.hstack([{0}, {0}])[..., -{0}.shape[-1]:]",
}


def _layout_uses(framework: str, by_hand: bool, layout: Layout) -> list[Use]:
    words, line = _LAYOUTS[layout]
    line = _NUMPY_LAYOUTS.get(layout, line) if framework == "numpy" else line
    pull = "backward({}, ...)" if by_hand else "y.backward({})"
    return [
        Use(
            "layouts",
            f"an input is {words}",
            vary.forward(Way(layout)),
            _STRIDES,
            f"x = {line.format('x')}",
            "layout",
        ),
        Use(
            "layouts",
            f"the upstream is {words}",
            vary.backward(lambda claim: claim.u, layout),
            _STRIDES,
            pull.format(line.format("dy")),
            "layout",
        ),
    ]


def folded_uses(operator: Bound, overwrites: Collection[str]) -> tuple[Use, list[Use]]:
    """One use that stands for many, and those many, which are tried only if it is not right."""
    strided, order = "layouts" in operator.rules, "hand-written" in operator.rules
    stride_0 = strided and "upstream" not in overwrites and operator.masked is None
    repeats = order and not set(overwrites) - {"upstream"}
    return _foldable(operator.framework, operator.by_hand, order, repeats, strided, stride_0)


@cache
def _foldable(
    framework: str, by_hand: bool, order: bool, repeats: bool, strided: bool, stride_0: bool
) -> tuple[Use, list[Use]]:
    pull = "backward({}, ...)" if by_hand else "y.backward({})"
    many = []
    if order:
        cause = "state on the class, the module or a global, where it belongs on ctx"
        many.append(
            Use(
                "call order",
                "another forward pass comes before its backward pass",
                vary.interleaved,
                cause,
                "y = f(x); f(other); y.backward(dy)",
            )
        )
    if repeats:
        cause = "a saved tensor that the backward pass changes in place; overwrites= declares that"
        many.append(
            Use(
                "call order",
                "its backward pass runs a second time",
                vary.twice,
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
                vary.forward(Way(poisoned=True)),
                cause,
                'torch.set_deterministic_debug_mode("warn")' * (not by_hand),
                "non-finite",
            )
        )
        many += [
            *_layout_uses(framework, by_hand, "transposed"),
            *_layout_uses(framework, by_hand, "padded"),
        ]
    if stride_0:
        line = "backward(np.broadcast_to(1.0, y.shape), ...)" if by_hand else "y.sum().backward()"
        many.append(
            Use(
                "layouts",
                "the upstream has stride 0",
                vary.backward(vary.leading, "stride-0"),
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
            vary.scaled(vary.loss_scale),
            cause,
            pull.format("dy * 2**20"),
        ),
        Use(
            "upstream scales",
            "the upstream is tiny",
            vary.scaled(vary.tiny_scale),
            cause,
            pull.format("dy * 2**-20"),
        ),
        Use(
            "zero rows",
            "rows of the upstream are zero",
            vary.backward(vary.some_rows),
            "a division by the upstream, or a branch on it",
            "dy[::2] = 0; " + pull.format("dy"),
        ),
    ]
    cause = (
        "a backward pass that is not linear in its upstream, or that misreads two layouts together"
    )
    return Use(
        "", "the upstream is split over several calls", vary.folded(order, strided, stride_0), cause
    ), many


def single_uses(operator: Bound, overwrites: Collection[str]) -> Iterator[Use]:
    """Those that need calls of their own. Most can only trouble hand-written code."""
    rules, inputs = operator.rules, inputs_of(operator)
    if "layouts" in rules and any(
        len(slot.shape) > policy.IMAGE_AXES for slot in (*inputs, *operator.outputs)
    ):
        yield from _layout_uses(operator.framework, operator.by_hand, "channels-last")
    if "hand-written" not in rules:
        return
    keeps_inputs = operator.fixed is None and not set(overwrites) - {"upstream"}
    if keeps_inputs and any(len(slot.shape) > 1 and slot.shape[0] > 1 for slot in inputs):
        yield Use(
            "layouts",
            "an input is expanded",
            vary.expanded,
            _STRIDES,
            "x = x[:1].expand_as(x)",
            "layout",
        )
    # A layer that sets `.grad` itself (a re-entrant checkpoint) runs only if an input needs one.
    for frozen in _subsets(
        [s for s in operator.slots if "writes .grad" not in rules or s not in inputs]
    ):
        unless = f"{listed(sorted(frozen))} {'is' if len(frozen) == 1 else 'are'} frozen"
        line = "; ".join(f"{name}.requires_grad_(False)" for name in sorted(frozen)[:_MOST_NAMED])
        cause = "needs_input_grad read at the wrong position, or work that two gradients share"
        yield Use(
            "frozen inputs", unless, vary.forward(Way(frozen=frozen)), cause, line, frozen=frozen
        )
    if "writes .grad" in rules:
        cause = "`.grad =` where the gradient must be added to what is there"
        yield Use(
            "accumulation",
            "`.grad` already holds a gradient",
            vary.forward(Way(accumulating=True)),
            cause,
            "f(x).backward(dy); f(x).backward(dy)",
        )
    cause = "under set_materialize_grads(False), each upstream may be None on its own"
    if len(operator.outputs) > 1:
        yield Use(
            "unused outputs",
            "one of its outputs is not used",
            vary.one_by_one,
            cause,
            "f(x)[0].backward(dy)",
        )
    yield Use(
        "unused outputs",
        "its upstream is undefined",
        vary.undefined,
        cause,
        "torch.autograd.gradcheck(f, inputs, check_undefined_grad=True)",
    )
    line = "torch.autograd.grad(y, x, torch.stack([dy, dy]), is_grads_batched=True)"
    yield Use(
        "batched upstreams",
        "its upstream is batched",
        vary.forward(Way(batched=True)),
        "a backward pass that vmap cannot follow",
        line,
    )
    if "vmap" in rules and inputs:
        cause = "a vmap rule that misplaces the batch axis, in in_dims or out_dims"
        yield Use(
            "vmap",
            "it is vmapped",
            vary.forward(Way(vmapped=True)),
            cause,
            "torch.vmap(f, in_dims=-1)(torch.stack([x, x], -1))",
        )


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
