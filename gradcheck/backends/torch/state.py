"""Torch's global settings during a check."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any, Literal

import torch

from gradcheck.backends.torch.loans import Loans

_AUTOCAST = ("cpu", "cuda", "xpu", "mps")
_NOTHING = nullcontext()


class State(ExitStack):
    """Autograd is on, and the modules that were met get their own tensors back at the end."""

    def __enter__(self) -> State:
        self.loans = Loans()
        self.callback(self.loans.give_back)
        if torch.is_inference_mode_enabled():
            self.enter_context(torch.inference_mode(False))
        if not torch.is_grad_enabled():
            self.enter_context(torch.enable_grad())
        if torch.is_anomaly_enabled():  # it would raise on the NaN that we want to report
            self.enter_context(torch.autograd.set_detect_anomaly(False))
        self.autocast = autocast_dtypes()
        return self

    def outside_autocast(self) -> AbstractContextManager[Any]:
        """For the backward pass, which training runs outside it."""
        if not self.autocast:
            return _NOTHING
        torch.clear_autocast_cache()  # or it would keep a cast of each of our copies
        stack = ExitStack()
        for kind in self.autocast:
            stack.enter_context(torch.autocast(kind, enabled=False))
        return stack


def autocast_dtypes() -> dict[str, torch.dtype]:
    """For each kind of device on which autocast is on."""
    return {
        kind: torch.get_autocast_dtype(kind)
        for kind in _AUTOCAST
        if torch.is_autocast_enabled(kind)
    }


def may_be_compiled() -> bool:
    return "torch._dynamo.eval_frame" in sys.modules


def stance(name: Literal["force_eager", "eager_on_recompile"]) -> AbstractContextManager[Any]:
    """After eight graphs a compiled function runs eager for good, so our variations add none."""
    return torch.compiler.set_stance(name) if may_be_compiled() else _NOTHING


def all_of(contexts: list[AbstractContextManager[Any]]) -> AbstractContextManager[Any]:
    """For immediate use in a `with`."""
    if len(contexts) <= 1:
        return contexts[0] if contexts else _NOTHING
    with ExitStack() as stack:
        for context in contexts:
            stack.enter_context(context)
        return stack.pop_all()


_set_deterministic = torch._C._set_deterministic_algorithms
"""The public switch also imports the compiler, which takes a second, and sets its configuration."""


@contextmanager
def settings(wide: bool, poisoned: bool) -> Iterator[None]:
    """In deterministic mode, torch fills fresh memory with NaN."""
    dtype, mode = torch.get_default_dtype(), torch.get_deterministic_debug_mode()
    warned = torch.is_deterministic_algorithms_warn_only_enabled()
    try:
        if wide:
            torch.set_default_dtype(torch.float64)
        if poisoned and not mode:
            _set_deterministic(True, warn_only=True)
        yield
    finally:
        if wide:
            torch.set_default_dtype(dtype)
        if poisoned and not mode:
            _set_deterministic(False, warn_only=warned)
