"""Copies of the calls that modules and hand-written Functions receive, as they pass."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor

from gradcheck.backends.arguments import Call
from gradcheck.backends.torch import tensors
from gradcheck.backends.torch.callables import custom_op_of
from gradcheck.backends.torch.loans import snapshot
from gradcheck.core import trees

Listener = Callable[[Any, tuple[Any, ...], dict[str, Any], Callable[[], Any]], Any]
"""Gets a Function with its arguments, and must return the result of the last, which applies it."""

_BASE: Any = torch.autograd.Function.__mro__[1]
"""Libraries bind `op = Fn.apply` at import, but that looks its base's `apply` up at each call. No
public hook sees a Function's arguments."""
_listeners: list[Listener] = []
_lock = threading.Lock()


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """The listener that came last hears each `autograd.Function` that is applied, in any thread."""
    with _lock:
        _listeners.append(listener)
        _BASE.apply = classmethod(_apply)
    try:
        yield
    finally:
        with _lock:
            _listeners.remove(listener)
            if not _listeners:
                del _BASE.apply


def _apply(cls: Any, *args: Any, **kwargs: Any) -> Any:
    __tracebackhide__ = True
    proceed = partial(super(_BASE, cls).apply, *args, **kwargs)
    if torch.compiler.is_compiling() or not _listeners:
        return proceed()
    return _listeners[-1](cls, args, kwargs, proceed)


def callable_and_call(
    function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, Call]:
    """What `check` must be given to repeat this application. A `custom_op` is called as itself."""
    found = custom_op_of(function)
    if found is None:
        return function, Call(args, kwargs)
    *args, last = args  # type: ignore[assignment]
    if hasattr(last, "input_spec"):  # lists of tensors were flattened
        *args, last = torch.utils._pytree.tree_unflatten(args, last.input_spec)
    return found[0], Call(tuple(args), last.keyword_only_args)


def copied(call: Call) -> Call:
    """With each tensor's layout, class and need of a gradient, and one copy of one given twice.

    Parameters that come with a module stay themselves, since that module will use them too.
    """
    values = [value for _, value in trees.leaves([*call.args, call.kwargs], "")]
    shared = any(callable(value) for value in values)
    copies: dict[int, Any] = {
        id(value): value for value in values if shared and isinstance(value, torch.nn.Parameter)
    }

    def copy(value: Any) -> Any:
        if id(value) in copies:
            return copies[id(value)]
        if isinstance(value, Tensor) and (spec := tensors.spec(value)):
            new = tensors.dressed(
                tensors.build(value, None, spec.dtype, "given"), value, value.requires_grad
            )
        else:
            new = snapshot(value) if hasattr(value, "__dict__") and not callable(value) else value
        return copies.setdefault(id(value), new)

    return Call(trees.mapped(copy, call.args), trees.mapped(copy, call.kwargs))
