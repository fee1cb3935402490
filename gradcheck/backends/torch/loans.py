"""Lends stand-in parameters and state to `nn.Module`s, and gives the originals back.

A module is used in place rather than copied: `deepcopy` fails on many real modules, and a lambda
or a closure would go on pointing at the original.
"""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.utils.spectral_norm import SpectralNorm
from torch.overrides import TorchFunctionMode

from gradcheck.backends.torch.tensors import dressed
from gradcheck.core import trees

_BOOKKEEPING = frozenset(vars(nn.Module())) - {"training"}
_STATEFUL = (torch.Tensor, np.ndarray, np.random.Generator, np.random.RandomState, torch.Generator)


class _Original:
    """What one module held when it was first met."""

    def __init__(self, path: str, module: nn.Module) -> None:
        self.path, self.module = path, module
        self.attributes = dict(vars(module))
        self.registered: list[tuple[Any, dict[str, Any]]] = [
            (store, dict(store.items())) for store in (module._parameters, module._buffers)
        ]
        self.state = {
            name: value
            for name, value in self.attributes.items()
            if name not in _BOOKKEEPING and isinstance(value, (*_STATEFUL, list, dict))
        }
        self.state_at_rest = _at_rest(module) if module.training else {}

    def restore(self) -> None:
        vars(self.module).clear()
        vars(self.module).update(self.attributes)
        for store, originals in self.registered:
            if isinstance(store, dict):
                store.clear()
            for name, value in originals.items():
                store[name] = value

    def register(self, stand_in: Callable[[Any], Any]) -> None:
        for store, originals in self.registered:
            for name, value in originals.items():
                store[name] = stand_in(value)

    def lend(self, stand_in: Callable[[Any], Any]) -> None:
        self.register(stand_in)
        for name, tree in self.state.items():
            vars(self.module)[name] = trees.mapped(stand_in, tree)
        vars(self.module).update(self.state_at_rest)


def _at_rest(module: nn.Module) -> dict[str, Any]:
    """The attributes that stop a spectral norm's power iteration, which has no gradient."""
    if type(module).__name__ == "_SpectralNorm":
        return {"training": False}
    hooks = copy.copy(module._forward_pre_hooks)
    for key, hook in module._forward_pre_hooks.items():
        if isinstance(hook, SpectralNorm):
            hooks[key] = resting = copy.copy(hook)
            resting.n_power_iterations = 0
    return {} if hooks == module._forward_pre_hooks else {"_forward_pre_hooks": hooks}


class Loans:
    """Every module that a check has met. The stand-ins last until the next call."""

    def __init__(self) -> None:
        self._originals: dict[int, _Original] = {}
        self.lent: dict[int, Any] = {}
        self._convert: Callable[[torch.Tensor], torch.Tensor] = torch.clone

    @property
    def held_fixed(self) -> dict[str, str]:
        why = "its power iteration, which has no gradient by design, and is held fixed"
        return {o.path or "spectral_norm": why for o in self._originals.values() if o.state_at_rest}

    def names(self) -> dict[int, str]:
        """The path of each parameter that the modules hold now, by its id."""
        return {
            id(parameter): f"{original.path or type(original.module).__name__}.{name}"
            for original in self._originals.values()
            for name, parameter in original.module.named_parameters(recurse=False)
        }

    def adopt(self, root: nn.Module) -> list[_Original]:
        named = root.named_modules()
        met = {id(m): _Original(path, m) for path, m in named if id(m) not in self._originals}
        self._originals |= met
        return list(met.values())

    def lend(self, known: dict[int, Any], convert: Callable[[torch.Tensor], torch.Tensor]) -> None:
        """Install `known` stand-ins, keyed by their original's id, and copies of the rest."""
        self.lent, self._convert = known, convert
        for original in self._originals.values():
            original.restore()
            original.lend(self._stand_in)

    def reinstall(self, lent: dict[int, Any]) -> None:
        """For a backward pass that reads its modules, if another forward pass came between."""
        if lent is not self.lent:
            self.lent = lent
            for original in self._originals.values():
                original.register(self._stand_in)

    def parameters(self, module: nn.Module) -> dict[str, nn.Parameter]:
        """The module's own, by the names that they had before `torch.compile`."""
        self.give_back()
        return {name.replace("_orig_mod.", ""): p for name, p in module.named_parameters()}

    def give_back(self) -> None:
        self.lent = {}
        for original in self._originals.values():
            original.restore()

    @contextmanager
    def discovering(self) -> Iterator[None]:
        """Adopt the modules that a closure calls, just before each one first runs."""

        def meet(module: nn.Module, _: Any) -> None:
            if torch.compiler.is_compiling() or id(module) in self._originals:
                return
            # Under `functional_call` the caller has already put in tensors of their own.
            if all(type(p) is not torch.Tensor and not is_lazy(p) for p in module.parameters()):
                for original in self.adopt(module):
                    original.lend(self._stand_in)

        handle = nn.modules.module.register_module_forward_pre_hook(meet)
        try:
            yield
        finally:
            handle.remove()

    def _stand_in(self, value: Any) -> Any:
        if id(value) in self.lent:
            return self.lent[id(value)]
        if not isinstance(value, (*_STATEFUL, list)):
            return value
        if isinstance(value, torch.Tensor):
            needs_grad = value.requires_grad and value.is_leaf
            new: Any = dressed(self._convert(value.detach()), value, needs_grad)
        else:
            new = copy.deepcopy(value)
        self.lent[id(value)] = new
        return new


def is_lazy(value: Any) -> bool:
    return isinstance(value, nn.UninitializedParameter | nn.UninitializedBuffer)


def snapshot(value: Any, convert: Callable[[torch.Tensor], torch.Tensor] = torch.clone) -> Any:
    """A deep copy, also of an object that holds tensors from the middle of a graph."""

    class Detaching(TorchFunctionMode):
        def __torch_function__(
            self, op: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            if op is torch.Tensor.__deepcopy__:
                return convert(args[0].detach())
            return op(*args, **(kwargs or {}))

    try:
        with Detaching():
            return copy.deepcopy(value)
    except TypeError, RuntimeError:  # a handle, such as a process group or a stream
        return value
