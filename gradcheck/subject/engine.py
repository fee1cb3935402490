"""Gets gradients out of torch's autograd engine without touching anybody's `.grad`."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import _engine_run_backward


def pull(
    outputs: list[Any], upstream: dict[int, Tensor], sources: list[Tensor], again: bool = False
) -> list[Tensor | None]:
    """Each source's gradient, or None if it is not in the graph. `again` builds their graph."""
    __tracebackhide__ = True
    live = [i for i in upstream if getattr(outputs[i], "requires_grad", False)]
    roots, seeds = [outputs[i] for i in live], [upstream[i] for i in live]
    gradients: list[Any] = [None] * len(sources)
    if not live:
        return gradients
    try:
        # This is torch.autograd.grad(..., retain_graph=True, allow_unused=True) less its checks
        # of the seeds, which take longer than a small backward pass and import sympy.
        gradients[:] = _engine_run_backward(
            tuple(roots), tuple(seeds), True, again, tuple(sources), True, accumulate_grad=False
        )
    except RuntimeError as error:
        if "use_reentrant" not in str(error):
            raise
        _backward(roots, seeds, sources, again)
    for i, source in enumerate(sources):
        if source.grad is not None:  # reversible layers set it as a side effect
            gradients[i] = source.grad if gradients[i] is None else source.grad + gradients[i]
            source.grad = None
    if [gradient for gradient in gradients if gradient is None]:
        reached = set(map(id, _leaves(roots)))
        for i, source in enumerate(sources):
            if gradients[i] is None and id(source) in reached:
                gradients[i] = torch.zeros_like(source)
    return gradients


def _backward(roots: list[Tensor], seeds: list[Tensor], sources: list[Tensor], again: bool) -> None:
    """A plain `.backward()`, which re-entrant checkpoints insist on."""
    __tracebackhide__ = True
    ours = set(map(id, sources))
    foreign = [(leaf, leaf.grad) for leaf in _leaves(roots) if id(leaf) not in ours]
    for leaf in (*sources, *(leaf for leaf, _ in foreign)):
        leaf.grad = None
    try:
        torch.autograd.backward(roots, seeds, retain_graph=True, create_graph=again)
    finally:
        for leaf, grad in foreign:
            leaf.grad = grad


def _leaves(roots: list[Tensor]) -> list[Tensor]:
    pending: list[Any] = [root.grad_fn for root in roots]
    seen: set[Any] = set()
    while pending:
        node = pending.pop()
        if node is not None and node not in seen:
            seen.add(node)
            pending += [following for following, _ in node.next_functions]
    return [node.variable for node in seen if hasattr(node, "variable")]
