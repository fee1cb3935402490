"""Keeps a few distinct calls of each hand-written op, and changes nothing that they compute."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from gradcheck.backends.arguments import Call
from gradcheck.backends.session import is_checking
from gradcheck.backends.torch import calls, state
from gradcheck.backends.torch.callables import describe, is_torchs_own, name_and_backward
from gradcheck.core import trees
from gradcheck.watching.settings import Settings

MOST_CALLS, MOST_BYTES = 3, 2**31
"""Kept for each op, and for all ops together."""
_MOST_LOOKS = 200
"""After this many calls that were like earlier ones, an op's calls are no longer looked at."""


class Sample(NamedTuple):
    code: Any
    call: Call
    autocast: dict[str, torch.dtype]


@dataclass
class Op:
    name: str
    qualified: str
    source: str
    samples: dict[Hashable, Sample] = field(default_factory=dict)
    skipped: str = ""
    """Why a call could not be kept."""
    looks: int = 0


class Recorder:
    """A listener for `calls.listening`."""

    def __init__(self, settings: Settings) -> None:
        self.ops: dict[Any, Op] = {}
        self.compiled = False
        """Whether compiled code ran, within which no call can be seen."""
        self._settings, self._bytes, self._lock = settings, 0, threading.Lock()
        self._done: set[Any] = set()

    def __call__(self, function: Any, args: Any, kwargs: Any, proceed: Callable[[], Any]) -> Any:
        __tracebackhide__ = True
        if function not in self._done and not is_checking():
            with self._lock:
                self._look(function, args, kwargs)
        return proceed()

    def _look(self, function: Any, args: Any, kwargs: Any) -> None:
        if not any(
            getattr(value, "requires_grad", False) is True for value in (*args, *kwargs.values())
        ):
            return
        if function not in self.ops:
            name = name_and_backward(function)[0]
            qualified = f"{function.__module__}.{function.__qualname__}"
            if is_torchs_own(function) or self._settings.ignores(function, (name, qualified)):
                self.compiled |= name == "CompiledFunction"
                self._done.add(function)
                return
            self.ops[function] = Op(name, qualified, describe(function))
        op = self.ops[function]
        op.looks += 1
        try:
            self._keep(op, *calls.callable_and_call(function, args, kwargs))
        except Exception as error:  # such as a tensor of torch.func, which has no memory to copy
            op.skipped = f"its inputs cannot be copied ({type(error).__name__})"
        if len(op.samples) >= MOST_CALLS or op.looks >= _MOST_LOOKS:
            self._done.add(function)

    def _keep(self, op: Op, code: Any, call: Call) -> None:
        values = [value for _, value in trees.leaves([*call.args, call.kwargs], "")]
        autocast = state.autocast_dtypes()
        if (key := (*map(_signature, values), *autocast.items())) in op.samples:
            return
        tensors = [value for value in values if torch.is_tensor(value)]
        size = sum(tensor.numel() * tensor.element_size() for tensor in tensors)
        if self._bytes + size > MOST_BYTES:
            op.skipped = f"the copies of all ops' inputs would exceed {MOST_BYTES >> 30} GB"
            return
        for tensor in (tensor for tensor in tensors if tensor.layout is torch.strided):
            tensor.untyped_storage()
        op.samples[key] = Sample(code, calls.copied(call), autocast)
        self._bytes += size


def _signature(value: Any) -> Hashable:
    """What makes one call distinct from another: all but the numbers."""
    if torch.is_tensor(value):
        strides = value.stride() if value.layout is torch.strided else value.layout
        return value.shape, value.dtype, value.device, strides, value.requires_grad
    return value if isinstance(value, bool | str | None) else type(value).__qualname__
