"""`snapshot`: what a run should yield at each step."""

from typing import Any

from gradcheck.report import listed
from gradcheck.training.values import copy, leaves


def snapshot(model: Any, /, **values: Any) -> dict[str, Any]:
    """Copies of `values` and of a model's gradients, parameters and buffers, by name.

    `model` is a torch module, whose gradients are named "0.bias.grad", or any tree of arrays. The
    gradients of a tree are given as `grads=`, a tree of the same form, and are named alike.
    `compare_training(..., sync=True)` writes through the copies to the model.
    """
    if hasattr(model, "named_parameters"):
        parameters = dict(model.named_parameters(remove_duplicate=False))
        state = parameters | dict(model.named_buffers(remove_duplicate=False))
        gradients = {name: p.grad for name, p in parameters.items() if p.requires_grad}
    else:
        state, gradients = dict(leaves(model)), {}
        if "" in state:
            kind = type(model).__name__
            raise TypeError(f"model must be a module or a tree of arrays, but is a {kind}.")
    if "grads" in values and (given := dict(leaves(values["grads"]))).keys() <= state.keys():
        gradients = given
        del values["grads"]

    named = [*leaves(values), *((f"{name}.grad", g) for name, g in gradients.items())]
    if clashes := [name for name, _ in named if name in state]:
        raise ValueError(f"The model already has {listed(clashes)}: choose another name.")
    return {name: copy(leaf) for name, leaf in [*named, *state.items()]}
