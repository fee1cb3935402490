"""Copies of the calls that modules and hand-written Functions receive, as they pass."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor

from gradcheck.backends.arguments import Call
from gradcheck.backends.torch import tensors
from gradcheck.backends.torch.callables import custom_op_of, takes_context
from gradcheck.backends.torch.loans import snapshot
from gradcheck.core import trees

Listener = Callable[[Any, tuple[Any, ...], dict[str, Any], Callable[[], Any]], Any]
"""Gets a Function with its arguments, and must return the result of the last, its `forward`."""

_META: Any = type(torch.autograd.Function)
"""No public hook sees a Function's arguments, and `apply` is compiled code that libraries bind at
import. But at each call it looks up the class of its node, and then `forward`, through this."""
_listeners: list[Listener] = []
_lock = threading.Lock()
_applying = threading.local()


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """The listener that came last hears each Function applied in grad mode, in any thread."""
    with _lock:
        _listeners.append(listener)
        _META.__getattribute__ = _look_up
    try:
        yield
    finally:
        with _lock:
            _listeners.remove(listener)
            if not _listeners:
                del _META.__getattribute__


def _look_up(function: Any, name: str) -> Any:
    found = type.__getattribute__(function, name)
    if name == "_backward_cls":
        heard = torch.is_grad_enabled() and not torch.compiler.is_compiling()
        _applying.function = function if heard else None
    elif name == "forward" and vars(_applying).pop("function", None) is function:
        return partial(_forward, function, found)
    return found


def _forward(function: Any, forward: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    __tracebackhide__ = True
    proceed = partial(forward, *args, **kwargs)
    if not (latest := _listeners[-1:]):
        return proceed()
    return latest[0](function, args[takes_context(function) :], kwargs, proceed)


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
