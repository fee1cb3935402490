"""Lends stand-in parameters and state to `nn.Module`s, and gives the originals back.

A module is used in place rather than copied: `deepcopy` fails on many real modules, and a lambda
or a closure would go on pointing at the original.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import nn

from gradcheck.subject import trees

_BOOKKEEPING = frozenset(vars(nn.Module())) - {"training"}
_STATEFUL = (torch.Tensor, np.ndarray, np.random.Generator, np.random.RandomState, torch.Generator)


class _Original:
    """What one module held when it was first met."""

    def __init__(self, module: nn.Module) -> None:
        self.module = module
        self.attributes = dict(vars(module))
        self.registered: list[tuple[Any, dict[str, Any]]] = [
            (store, dict(store.items())) for store in (module._parameters, module._buffers)
        ]
        self.state = {
            name: value
            for name, value in self.attributes.items()
            if name not in _BOOKKEEPING and isinstance(value, (*_STATEFUL, list, dict))
        }

    def restore(self) -> None:
        vars(self.module).clear()
        vars(self.module).update(self.attributes)
        for store, originals in self.registered:
            if isinstance(store, dict):
                store.clear()
            for name, value in originals.items():
                store[name] = value

    def lend(self, stand_in: Callable[[Any], Any]) -> None:
        for store, originals in self.registered:
            for name, value in originals.items():
                store[name] = stand_in(value)
        for name, tree in self.state.items():
            members = (stand_in(value) for _, value in trees.leaves(tree, name))
            vars(self.module)[name] = trees.rebuild(tree, members)


class Loans:
    """Every module that a check has met. The stand-ins last until the next call."""

    def __init__(self) -> None:
        self._originals: dict[int, _Original] = {}
        self._stand_ins: dict[int, Any] = {}
        self._convert: Callable[[torch.Tensor], torch.Tensor] = torch.clone

    def __bool__(self) -> bool:
        return bool(self._originals)

    def adopt(self, root: nn.Module) -> list[_Original]:
        met = {id(m): _Original(m) for m in root.modules() if id(m) not in self._originals}
        self._originals |= met
        return list(met.values())

    def lend(self, known: dict[int, Any], convert: Callable[[torch.Tensor], torch.Tensor]) -> None:
        """Install `known` stand-ins, keyed by their original's id, and copies of the rest."""
        self._stand_ins, self._convert = known, convert
        for original in self._originals.values():
            original.restore()
            original.lend(self._stand_in)

    def give_back(self) -> None:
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
        if id(value) in self._stand_ins:
            return self._stand_ins[id(value)]
        if not isinstance(value, (*_STATEFUL, list)):
            return value
        if isinstance(value, nn.Parameter):
            new: Any = nn.Parameter(self._convert(value.detach()), value.requires_grad)
        elif isinstance(value, torch.Tensor):
            new = self._convert(value.detach())
        else:
            new = copy.deepcopy(value)
        self._stand_ins[id(value)] = new
        return new


def is_lazy(value: Any) -> bool:
    return isinstance(value, nn.UninitializedParameter | nn.UninitializedBuffer)
