"""Tensors to and from flat vectors. A copy keeps strides, offset, subclass and attributes."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from gradcheck.backends import arrays, layouts
from gradcheck.backends.arrays import Spec, dtype_name
from gradcheck.backends.numpy import laid_out

_LARGE = 50_000
"""NumPy copies fewer entries than this sooner, and torch more, above all in another layout."""
_LEAD = 4096
"""Of the memory before a view, at least this much is copied with it, and less than twice that."""
_NATIVE = ("float64", "float32")
_PLAIN = (Tensor, nn.Parameter)
_COLUMN_MAJOR = (torch.sparse_csc, torch.sparse_bsc)


def spec(value: Tensor) -> Spec | None:
    if value.layout is torch.strided and not value.is_nested:
        return Spec(dtype_name(value), tuple(value.shape))
    return Spec(dtype_name(value), tuple(stored(value).shape)) if is_sparse(value) else None


def is_sparse(value: Tensor) -> bool:
    return value.layout is not torch.strided and "sparse" in str(value.layout)


def stored(value: Tensor) -> Tensor:
    """The entries that a tensor holds: for a sparse one, its values."""
    if value.layout is torch.strided:
        return value
    return value.detach().coalesce().values() if value.is_sparse else value.detach().values()


def numbers(value: Tensor) -> NDArray[Any]:
    try:
        return value.numpy(force=True)
    except TypeError, RuntimeError:  # sparse, a wrapper, or a dtype that NumPy lacks
        value = value.detach().to_dense().cpu()
        if dtype_name(value) not in np.sctypeDict or value.dtype is torch.bfloat16:
            value = value.to(torch.complex64) if value.is_complex() else value.float()
        return torch.empty(value.shape, dtype=value.dtype).copy_(value).numpy(force=True)


def vector(length: int, like: Tensor) -> Any:
    """On the tensor's device, unless that has no float64."""
    try:
        return torch.empty(length, dtype=torch.float64, device=like.device)
    except TypeError, RuntimeError:
        return np.empty(length)


def store(target: Tensor, value: Any, is_complex: bool) -> None:
    value = _tensor(value).detach().to_dense().reshape(-1)
    if is_complex:
        value = torch.view_as_real(value.to(torch.complex128).resolve_conj()).reshape(-1)
    target.copy_(value)


def adopt(value: Any, device: Any = None) -> Tensor:
    if isinstance(value, Tensor):
        return value
    dtype = getattr(torch, dtype_name(value), None)
    return _tensor(value).to(device or "cpu", dtype)


def build(like: Tensor, values: Any, dtype: str, layout: str) -> Tensor:
    plain = layout == "contiguous" or (layout == "given" and is_plain(like))
    if dtype in _NATIVE and is_like_numpy(like) and 0 < like.numel() <= _LARGE:
        source = numbers(like) if values is None else values
        if type(source) is np.ndarray and plain:
            return torch.from_numpy(np.array(source, dtype, order="C"))
        if type(source) is np.ndarray and layout != "given":
            geometry = layouts.geometry(source.shape, layout)
            memory = torch.from_numpy(laid_out(source, np.dtype(dtype), geometry)[0])
            return memory.as_strided(source.shape, geometry.strides, geometry.offset).detach()
    kind, source = getattr(torch, dtype), like.detach()
    if is_sparse(like):
        return _sparse(source, stored(like) if values is None else _tensor(values), kind)
    if not plain and like.numel() and layout != "given":
        return _strided(source, source if values is None else _tensor(values), kind, layout)
    if not plain and like.numel() and (values is None or _can_be_filled(like)):
        start, end = window(like)
        memory = source.as_strided((end - start,), (1,), start).to(kind, copy=True)
        built = view_like(like, memory, start)
        return built if values is None else built.copy_(_tensor(values))
    built = torch.empty_like(source, dtype=kind, memory_format=torch.contiguous_format)
    return built.copy_(source if values is None else _tensor(values))


def is_like_numpy(like: Tensor) -> bool:
    """Whether `from_numpy` gives a tensor of its kind."""
    return type(like) in _PLAIN and like.is_cpu and like.layout is torch.strided


def is_plain(like: Tensor) -> bool:
    """Whether it is laid out as a fresh tensor is."""
    if like.layout is not torch.strided:
        return False
    return like.is_contiguous() and not like.storage_offset() and not like.is_conj()


def window(like: Tensor) -> tuple[int, int]:
    """The part of its storage that a copy of the view needs."""
    offset = int(like.storage_offset())
    end = offset + 1 + sum(s * (n - 1) for s, n in zip(like.stride(), like.shape, strict=True))
    return max(0, offset // _LEAD - 1) * _LEAD, end


def view_like(like: Tensor, memory: Tensor, start: int) -> Tensor:
    if like.is_conj():
        memory = memory.conj_physical().conj()
    return memory.as_strided(like.shape, like.stride(), like.storage_offset() - start).detach()


def sharing_storage(likes: list[Tensor], dtype: torch.dtype) -> list[Tensor]:
    """Views of one storage, such as the chunks of a projection, as views of one copy of it."""
    starts, ends = zip(*map(window, likes), strict=True)
    memory = likes[0].detach().as_strided((max(ends) - min(starts),), (1,), min(starts))
    memory = memory.resolve_conj().to(dtype, copy=True)
    return [view_like(like, memory, min(starts)) for like in likes]


def dressed(built: Tensor, like: Tensor, requires_grad: bool) -> Tensor:
    """A leaf of the original's class, with its attributes."""
    if type(built) is not type(like):
        own = type(like) is nn.Parameter
        built = nn.Parameter(built, False) if own else built.as_subclass(type(like)).detach_()
    for name, value in vars(like).items():
        if name not in vars(built):  # a kernel may add its gradient to one, as to `main_grad`
            vars(built)[name] = value.detach().clone() if isinstance(value, Tensor) else value
    return built.requires_grad_() if requires_grad else built


def on_pattern(gradient: Tensor, like: Tensor) -> Tensor:
    """A gradient's entries where the sparse input has its own."""
    pattern = like.detach().to_sparse_coo().coalesce() if not like.is_sparse else like.coalesce()
    if not like.is_sparse:  # find where each stored value lands
        count = torch.arange(1, stored(like).numel() + 1, device=like.device)
        pattern = (
            _sparse(like, count.view_as(stored(like)), torch.float64).to_sparse_coo().coalesce()
        )
    if gradient.layout is not torch.strided:
        gradient = gradient.to_sparse_coo().coalesce()
    picked = gradient.sparse_mask(pattern.detach().to(gradient.dtype)).coalesce().values()
    if like.is_sparse:
        return picked
    return picked.reshape(-1)[pattern.values().reshape(-1).argsort()].view_as(stored(like))


def _can_be_filled(like: Tensor) -> bool:
    """Moved values go into the caller's layout, unless it overlaps or is mostly gaps."""
    start, end = window(like)
    sparse = end - start > layouts.ALIGNMENT * max(like.numel(), _LARGE)
    return not sparse and not layouts.overlaps(tuple(like.shape), like.stride())


def _strided(like: Tensor, values: Tensor, kind: torch.dtype, layout: str) -> Tensor:
    """The gaps hold valid entries in another order, so that misreading them is wrong, yet safe."""
    strides, offset, length = layouts.geometry(tuple(like.shape), layout)
    flat = values.reshape(-1).to(like.device, kind)
    memory = like.new_empty(length, dtype=kind)
    whole = length - length % len(flat)
    memory[:whole].view(-1, len(flat))[:, 1:] = flat[:-1]
    memory[: whole + 1 : len(flat)] = flat[-1]
    memory[whole:] = flat[: length - whole]
    built = memory.as_strided(like.shape, strides, offset)
    distinct = tuple(slice(None if stride else 1) for stride in strides)
    built[distinct] = flat.view(like.shape)[distinct]
    return built.detach()


def _sparse(like: Tensor, values: Tensor, kind: torch.dtype) -> Tensor:
    values = values.to(like.device, kind, copy=True)
    if like.is_sparse:
        return torch.sparse_coo_tensor(
            like.coalesce().indices().clone(), values, like.shape, is_coalesced=True
        )
    by_column = like.layout in _COLUMN_MAJOR
    indices = (
        (like.ccol_indices(), like.row_indices())
        if by_column
        else (like.crow_indices(), like.col_indices())
    )
    return torch.sparse_compressed_tensor(*indices, values, like.shape, layout=like.layout)


def _tensor(values: Any) -> Tensor:
    """Torch takes no read-only, reversed or byte-swapped array, nor a half-aligned complex one."""
    if isinstance(values, Tensor):
        return values
    array = arrays.to_numpy(values)
    aligned = array.dtype.kind != "c" or array.ctypes.data % array.itemsize == 0
    if not (
        aligned and array.flags.c_contiguous and array.flags.writeable and array.dtype.isnative
    ):
        array = np.array(array, dtype=array.dtype.newbyteorder("="), order="C")
    return torch.from_numpy(array)
