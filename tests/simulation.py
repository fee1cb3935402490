"""A second device without a GPU, on which CI runs the tests marked `cuda`. That is no GPU run.

Its tensors keep their numbers on the host, behind torch's PrivateUse1 backend. Like a GPU's, they
do not mix with host tensors and have no `.numpy()`. The backend cannot be removed again, so
`TEST_DEVICE=simulated` gives it a process of its own.
"""

from collections import Counter
from functools import partial

import torch
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import (
    _DummyBackendModule,
    _setup_privateuseone_for_python_backend,
)

NAME = "simulated"
moved = Counter()
"""Entries that have crossed, by the device that they arrived on."""

_CROSSING = {"copy_", "_to_copy"}
_TAKES_HOST_INDICES = {"index", "index_put", "index_put_", "_index_put_impl_"}
_FACTORIES = "empty.memory_format", "empty_strided.default", "arange.start_step", "eye.m"


class _Module(_DummyBackendModule):
    def get_amp_supported_dtype(self):
        return []


class Remote(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, host):
        remote = torch.Tensor._make_wrapper_subclass(
            cls,
            host.shape,
            host.stride(),
            host.storage_offset(),
            dtype=host.dtype,
            device=f"{NAME}:0",
        )
        remote.host = host
        if host.is_conj():
            torch._C._set_conj(remote, True)
        return remote

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return _execute(op, *args, **(kwargs or {}))

    def __repr__(self):
        return f"Remote({self.host})"

    def new_tensor(self, data, dtype=None):
        return torch.tensor(data, dtype=dtype or self.dtype, device=self.device)

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self, *, force=False):
        if force:
            return self.detach().cpu().numpy(force=True)
        raise TypeError(f"a tensor on {NAME} must be copied to the host first")


def _execute(op, *args, **kwargs):
    name = op.overloadpacket.__name__
    operands = [each for each in tree_leaves([args, kwargs]) if torch.is_tensor(each)]
    on_host = [each for each in operands if not isinstance(each, Remote) and each.ndim]
    if on_host and name not in _CROSSING | _TAKES_HOST_INDICES:
        raise RuntimeError(f"{op} got tensors on both {NAME} and the cpu")
    target = args[0].device if name == "copy_" else torch.device(kwargs.get("device") or NAME)
    if name in _CROSSING and operands[-1].device.type != target.type:
        moved[target.type] += operands[-1].numel()

    host_args, host_kwargs = tree_map_only(Remote, lambda each: each.host, (args, kwargs))
    result = op(*host_args, **host_kwargs | ({"device": "cpu"} if kwargs.get("device") else {}))
    if target.type != NAME:
        return result
    written = [each for each in operands if getattr(each, "host", None) is result]
    if op._schema.is_mutable and written and written[0].shape == result.shape:
        return written[0]
    result = tree_map_only(torch.Tensor, Remote, result)
    if name in _CROSSING or not operands:
        return result
    return return_and_correct_aliasing(op, args, kwargs, result)


def _by_way_of_the_host(make, data, *args, device=None, requires_grad=False, **options):
    """Torch's own constructors write to device memory directly."""
    made = make(data, *args, **options)
    made = made if device is None else made.to(device)
    return made.requires_grad_() if requires_grad else made


_setup_privateuseone_for_python_backend(NAME, _Module())
_everything, _aten = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
_everything.fallback(_execute, "PrivateUse1")
for _factory in _FACTORIES:
    _packet, _overload = _factory.split(".")
    _op = getattr(getattr(torch.ops.aten, _packet), _overload)
    _aten.impl(_op, partial(_execute, _op), "PrivateUse1")
torch.tensor = partial(_by_way_of_the_host, torch.tensor)
torch.as_tensor = partial(_by_way_of_the_host, torch.as_tensor)
