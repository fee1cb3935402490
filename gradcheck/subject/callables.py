"""The ways to hand over torch code: a function, a Function or its `apply`, a module or a method."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import torch
from torch import nn


def _function_of(code: Any) -> Any:
    """The `autograd.Function` that is the code or whose `apply` is, if there is one."""
    owner = getattr(code, "__self__", code)
    return owner if isinstance(owner, type) and issubclass(owner, torch.autograd.Function) else None


def module_of(code: Any) -> nn.Module | None:
    owner = getattr(code, "__self__", code)
    return owner if isinstance(owner, nn.Module) else None


def unwrap(code: Any) -> Callable[..., Any]:
    """The code as a callable. A Function gets the signature of its `forward`, less `ctx`."""
    owner = _function_of(code)
    return code if owner is None else _with_signature(owner)


@lru_cache(maxsize=64)
def _with_signature(owner: Any) -> Callable[..., Any]:
    signature = inspect.signature(owner.forward)
    if owner.setup_context is torch.autograd.Function.setup_context:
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
