"""Devices: which there are, how a subject is moved to one, and their reduced-precision products."""

import copy
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from gradcheck.backends.bound import Bound
from gradcheck.backends.tape import Recording

_CPU = torch.device("cpu")
_REDUCED = ("tf32", "bf16")


def parse(devices: Any) -> list[torch.device]:
    if isinstance(devices, str | torch.device) or not isinstance(devices, Iterable):
        raise TypeError(f'devices: expected several, such as ("cpu", "cuda"), got {devices!r}')
    parsed = []
    for name in devices:
        try:
            device = torch.device(name)
        except RuntimeError as error:
            raise ValueError(f"devices: {name!r} is not a device") from error
        if device.type == "meta":
            raise ValueError("devices: meta tensors hold no numbers to compare")
        if device.type == "cuda" and device.index is None and torch.cuda.is_available():
            device = torch.device("cuda", torch.cuda.current_device())
        parsed.append(_CPU if device.type == "cpu" else device)
    if not parsed:
        raise ValueError("devices: none was named")
    return list(dict.fromkeys(parsed))


def missing(device: torch.device) -> str:
    """Why the device cannot be used, if it cannot."""
    module = getattr(torch, device.type, None)
    usable = (
        module is not None and module.is_available() and (device.index or 0) < module.device_count()
    )
    return "" if usable else f"device {device} is not available"


def on(operator: Bound, device: Any) -> Bound:
    """The same subject with its tensors on this device. Its vectors are on the host.

    Where the caller has put some tensors on an accelerator, those on the host stay there.
    """
    device, other = torch.device(device), copy.copy(operator)
    tensors = [
        leaf.value
        for leaf in operator.leaves[: operator.arguments.n_inputs]
        if torch.is_tensor(leaf.value)
    ]
    mixed = not all(tensor.is_cpu for tensor in tensors)
    stay = {id(tensor) for tensor in tensors if mixed and tensor.is_cpu}
    other.leaves = [
        leaf._replace(value=_moved(leaf.value, device))
        if torch.is_tensor(leaf.value) and id(leaf.value) not in stay
        else leaf
        for leaf in operator.leaves
    ]
    other.device = device  # type: ignore[attr-defined]
    other.on_host = True
    other._select([slot.position for slot in operator.slots])
    return other


def first_call(operator: Bound) -> Recording:
    """Integers that the subject wants on the host, such as packed lengths, are left there."""
    __tracebackhide__ = True
    try:
        return operator.first_call()
    except RuntimeError:
        moved = operator.leaves
        whole = [
            i
            for i, leaf in enumerate(moved)
            if torch.is_tensor(leaf.value) and not leaf.inexact and not leaf.value.is_cpu
        ]
        for places in [[i] for i in whole] + [whole] * (len(whole) > 1):
            operator.leaves = [
                leaf._replace(value=leaf.value.cpu()) if i in places else leaf
                for i, leaf in enumerate(moved)
            ]
            if operator.value(operator.x * 1) is not None:
                return operator.first_call()
        raise


def _moved(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    if tensor.device == device:
        return tensor
    moved = tensor.detach().to(device)
    if isinstance(tensor, torch.nn.Parameter):
        moved = torch.nn.Parameter(moved, False)
    vars(moved).update(
        {name: value for name, value in vars(tensor).items() if not torch.is_tensor(value)}
    )
    return moved.requires_grad_(tensor.requires_grad)


@contextmanager
def full_float32() -> Iterator[bool]:
    """Turn off products in reduced precision, and yield whether any were on.

    The settings form a tree, in which "none" follows the parent. They are switched from the root
    down, so one that merely follows is never assigned, and still follows afterwards.
    """
    backends: Any = torch.backends
    tree = [backends, backends.cudnn, backends.cuda.matmul]
    tree += [getattr(backends.cudnn, name, None) for name in ("conv", "rnn")]
    tree += [getattr(backends.mkldnn, name, None) for name in ("matmul", "conv", "rnn")]
    nodes = [node for node in tree if hasattr(node, "fp32_precision")]
    with ExitStack() as stack:
        reduced = False
        for node in nodes:
            if (setting := node.fp32_precision) in _REDUCED:
                stack.callback(setattr, node, "fp32_precision", setting)
                node.fp32_precision, reduced = "ieee", True
        for flags in () if nodes else (backends.cudnn, backends.cuda.matmul):  # before torch 2.9
            stack.callback(setattr, flags, "allow_tf32", flags.allow_tf32)
            flags.allow_tf32, reduced = False, True
        yield reduced
