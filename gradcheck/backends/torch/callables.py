"""The ways to hand over torch code: a function, a Function or its `apply`, a module or a method."""

import inspect
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import torch
from torch import nn

from gradcheck.backends.arguments import signature_of
from gradcheck.report import source_of


def function_of(code: Any) -> Any:
    """The `autograd.Function` that is the code or whose `apply` is, if there is one."""
    owner = getattr(code, "__self__", code)
    return owner if isinstance(owner, type) and issubclass(owner, torch.autograd.Function) else None


def module_of(code: Any) -> nn.Module | None:
    owner = getattr(code, "__self__", code)
    return owner if isinstance(owner, nn.Module) else None


def unwrap(code: Any) -> Callable[..., Any]:
    """The code as a callable. A Function gets the signature of its `forward`, less `ctx`."""
    owner = function_of(code)
    if owner is None and isinstance(
        schema := getattr(code, "_schema", None), torch.FunctionSchema
    ):  # a registered op
        op = partial(code)
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        parameters = [inspect.Parameter(a.name, kind, default=None) for a in schema.arguments]
        op.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return op
    return code if owner is None else _with_signature(owner)


def takes_context(function: Any) -> bool:
    """Whether the first argument of its `forward` is `ctx`."""
    return function.setup_context is torch.autograd.Function.setup_context


@lru_cache(maxsize=64)
def _with_signature(owner: Any) -> Callable[..., Any]:
    signature = signature_of(owner.forward)
    if takes_context(owner):
        rest = [p for i, p in enumerate(signature.parameters.values()) if i or p.kind > 1]
        signature = signature.replace(parameters=rest)

    def apply(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        if kwargs:  # `apply` takes none
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            args = bound.args
        return owner.apply(*args)

    apply.__signature__ = signature  # type: ignore[attr-defined]
    return apply


def custom_op_of(function: Any) -> tuple[Any, Any] | None:
    """For the Function that torch generates for a `custom_op`: the op and its backward pass."""
    if not function.__name__.startswith("GeneratedBackwardFor"):
        return None
    held: dict[str, Any] = {}
    pending = [function.forward]
    while pending and "info" not in held:  # an op on lists of tensors is wrapped once more
        held = dict(inspect.getclosurevars(pending.pop()).nonlocals)
        pending += [value for value in held.values() if inspect.isfunction(value)]
    return (held["op"], held["info"]._backward_fn) if "info" in held else None


def name_and_backward(function: Any) -> tuple[str, Any]:
    if found := custom_op_of(function):
        return found[0].name(), found[1]
    own = function.backward is not torch.autograd.Function.backward
    return function.__name__, function.backward if own else function.vjp


def is_torchs_own(function: Any) -> bool:
    """Such as the Functions of checkpointing, DDP, module hooks and `torch.compile`."""
    module = getattr(name_and_backward(function)[1], "__module__", None) or ""
    return module.partition(".")[0] in ("torch", "gradcheck")


@lru_cache(maxsize=64)
def describe(function: Any) -> str:
    """Such as "Swish.backward, ops.py:12"."""
    if is_torchs_own(function):
        return ""
    name, backward = name_and_backward(function)
    return source_of(backward, f"{name}.backward")
