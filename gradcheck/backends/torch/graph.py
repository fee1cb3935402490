"""Gradients out of autograd without touching anybody's `.grad`, and what a graph is made of."""

import re
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import BackwardCFunction

from gradcheck.backends.tape import wrong_shape
from gradcheck.core.vectors import Slot

_WRONG_SHAPE = r"invalid gradient at index (\d+) - got \[(.*?)\] but expected shape .*?\[(.*?)\]"


def pull(
    roots: list[Any], seeds: list[Tensor], sources: list[Tensor], retain: bool, **options: Any
) -> tuple[list[Any], bool]:
    """Each source's gradient, None if it is not in the graph; and whether any `.grad` was set."""
    __tracebackhide__ = True
    live = [i for i, root in enumerate(roots) if getattr(root, "requires_grad", False)]
    roots, seeds = [roots[i] for i in live], [seeds[i] for i in live]
    wanted = [i for i, source in enumerate(sources) if source.requires_grad]
    gradients: list[Any] = [None] * len(sources)
    if not (live and wanted):
        return gradients, False
    try:
        found = torch.autograd.grad(
            roots, [sources[i] for i in wanted], seeds, retain, allow_unused=True, **options
        )
        for i, gradient in zip(wanted, found, strict=True):
            gradients[i] = gradient
    except RuntimeError as error:
        if "use_reentrant" not in str(error):
            raise
        _backward(roots, seeds, sources, options.get("create_graph", False))
    written = False
    for i, source in enumerate(sources):
        if source.is_leaf and source.grad is not None:  # reversible layers set it as a side effect
            gradients[i] = source.grad if gradients[i] is None else source.grad + gradients[i]
            source.grad, written = None, True
    if any(gradients[i] is None for i in wanted):
        reached = set(map(id, leaves(nodes(roots))))
        for i in wanted:
            if gradients[i] is None and id(sources[i]) in reached:
                gradients[i] = torch.zeros_like(sources[i])
    return gradients, written


def _backward(roots: list[Tensor], seeds: list[Tensor], sources: list[Tensor], again: bool) -> None:
    """A plain `.backward()`, which re-entrant checkpoints insist on."""
    __tracebackhide__ = True
    ours = set(map(id, sources))
    foreign = [(leaf, leaf.grad) for leaf in leaves(nodes(roots)) if id(leaf) not in ours]
    for leaf, _ in foreign:
        leaf.grad = None
    try:
        torch.autograd.backward(roots, seeds, retain_graph=True, create_graph=again)
    finally:
        for leaf, grad in foreign:
            leaf.grad = grad


def nodes(roots: Iterable[Any]) -> list[Any]:
    pending: list[Any] = [getattr(root, "grad_fn", None) for root in roots]
    seen: dict[Any, None] = {}
    while pending:
        node = pending.pop()
        if node is not None and node not in seen:
            seen[node] = None
            pending += [following for following, _ in node.next_functions]
    return list(seen)


def leaves(graph: list[Any]) -> list[Tensor]:
    return [node.variable for node in graph if type(node).__name__ == "AccumulateGrad"]


def functions(graph: list[Any]) -> list[Any]:
    """The `autograd.Function`s in it. Only a private attribute leads from a node to its class."""
    found = (node._forward_cls for node in graph if isinstance(node, BackwardCFunction))  # type: ignore[attr-defined]
    return list(dict.fromkeys(found))


def blame_shape(error: RuntimeError, slots: list[Slot]) -> None:
    """Autograd refuses a gradient of the wrong shape. Name the input, if only one fits."""
    if found := re.search(_WRONG_SHAPE, str(error)):
        got, wanted = (tuple(map(int, re.findall(r"\d+", text))) for text in found.groups()[1:])
        fitting = [slot for slot in slots if slot.shape == wanted]
        placed = [slot for slot in fitting if slot.position == int(found[1])]
        for slot in placed or fitting[: len(fitting) == 1]:
            raise wrong_shape(slot.name, got, wanted) from error


class Undefined(torch.autograd.Function):
    """Passes back no cotangent at all, as an output that the loss does not use."""

    @staticmethod
    def forward(ctx: Any, y: Tensor) -> Tensor:
        return y.clone()

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor) -> None:
        return None
