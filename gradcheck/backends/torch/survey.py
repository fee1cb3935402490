"""What the graph of the first call shows about a subject."""

from typing import Any

import torch

from gradcheck.backends.torch import graph
from gradcheck.backends.torch.callables import describe
from gradcheck.core.vectors import xp
lazy from gradcheck.backends.torch.autodiff import Autodiff

_NO_PADDING = 2**63
"""An embedding saves -1 for none, as an unsigned number."""


def survey(operator: Autodiff, outputs: list[Any], sources: list[Any], values: list[Any]) -> None:
    nodes = graph.nodes(outputs)
    functions = graph.functions(nodes)
    names = {type(node).__name__ for node in nodes}
    operator.stock = not functions and not any("Cpp" in name for name in names)
    rules = {"layouts", "repeatable", *["hand-written"] * (not operator.stock)}
    if any("AsStrided" in name for name in names):
        rules.add("reads memory")
    if any(function.jvp is not torch.autograd.Function.jvp for function in functions):
        rules.add("jvp")
    if any(f.generate_vmap_rule or f.vmap is not torch.autograd.Function.vmap for f in functions):
        rules.add("vmap")
    operator.rules = frozenset(rules)
    if len(functions) == 1:
        operator.backward_name = describe(functions[0])
    _list_foreign(operator, graph.leaves(nodes), {*map(id, sources), *map(id, values)})
    slots = dict(zip(map(id, sources), operator.slots, strict=True))
    for node in nodes:
        if type(node).__name__.startswith("Embedding") and hasattr(node, "_saved_padding_idx"):
            _leave_out_padding(operator, node, slots)


def _list_foreign(operator: Autodiff, leaves: list[Any], ours: set[int]) -> None:
    foreign = [leaf for leaf in leaves if id(leaf) not in ours]
    known = operator.state.loans.names() if foreign else {}
    for i, leaf in enumerate(foreign):
        name = known.get(id(leaf), f"captured tensor {i} of shape {tuple(leaf.shape)}")
        operator.unchecked.setdefault(name, "it needs a gradient, but is not among the inputs")


def _leave_out_padding(operator: Autodiff, node: Any, slots: dict[int, Any]) -> None:
    """A stock embedding gives its padding row no gradient by design, and may rescale the others."""
    slot = slots.get(id(getattr(node.next_functions[0][0], "variable", None)))
    if slot is None:
        return
    entries = xp(operator.x).zeros_like(operator.x)
    if node._saved_scale_grad_by_freq:
        entries[slot.span] = 1
        operator.unchecked[slot.name] = "scale_grad_by_freq rescales its gradient by design"
    elif 0 <= (row := node._saved_padding_idx) < _NO_PADDING:
        entries[slot.span].reshape(slot.shape[0], -1)[row] = 1
        operator.unchecked[slot.name] = f"its row {row}, which padding_idx freezes by design"
    else:
        return
    operator.fix(entries > 0)
