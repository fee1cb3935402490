"""The one module that knows whether a value is a NumPy array, a tensor or a number.

Everything else reasons about flat float64 vectors, in which a complex entry is its real part
followed by its imaginary part. A `Form` remembers how to turn such a vector back.
"""

from __future__ import annotations

import math
import sys
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]
Layout = Literal["own", "strided", "broadcast"]

EPS = {"float64": 2.0**-52, "float32": 2.0**-23, "float16": 2.0**-10, "bfloat16": 2.0**-7}
LARGEST = {"float64": 1.79e308, "float32": 3.4e38, "float16": 65504.0, "bfloat16": 3.38e38}
SMALLEST = {"float64": 2.3e-308, "float32": 1.2e-38, "float16": 6.2e-5, "bfloat16": 1.2e-38}
"""The smallest number that still has all its digits."""
REAL = {name: name for name in EPS} | {
    "complex128": "float64",
    "complex64": "float32",
    "complex32": "float16",
}
"""Each dtype that can be differentiated, and the dtype of its parts."""

_LARGE = 50_000
"""NumPy copies fewer entries than this sooner, and torch more, above all in another layout."""
_modules = sys.modules
_names: dict[Any, str] = {float: "float64", complex: "complex128"}


class Form(NamedTuple):
    """All that there is to an array besides its numbers."""

    kind: Literal["tensor", "array", "matrix", "scalar", "number"]
    dtype: str
    shape: tuple[int, ...]
    device: Any = None
    """None for the CPU."""
    order: tuple[int, ...] | None = None
    """The axes from slowest to fastest in memory, unless that is their written order."""

    @property
    def parts(self) -> int:
        return 2 if self.dtype[0] == "c" else 1

    @property
    def length(self) -> int:
        return math.prod(self.shape) * (2 if self.dtype[0] == "c" else 1)

    def widened(self) -> Form:
        if self.dtype not in REAL:
            return self
        return self._replace(dtype="complex128" if self.parts == 2 else "float64")

    def as_tensor(self, device: Any = None) -> Form:
        return self._replace(kind="tensor", device=None if str(device) == "cpu" else device)


def is_tensor(value: Any) -> bool:
    return "torch" in _modules and isinstance(value, _modules["torch"].Tensor)


def is_sparse(value: Any) -> bool:
    if is_tensor(value):
        return value.layout is not _modules["torch"].strided
    sparse = _modules.get("scipy.sparse")
    return sparse is not None and sparse.issparse(value)


def dtype_name(value: Any) -> str:
    """Such as "float32", "bfloat16" or "int64"; for a plain object, the name of its type."""
    dtype = getattr(value, "dtype", None)
    if (dtype := type(value) if dtype is None else dtype) not in _names:
        name = getattr(dtype, "name", None) or getattr(dtype, "__name__", None) or str(dtype)
        _names[dtype] = str(name).removeprefix("torch.")
    return _names[dtype]


def eps(value: Any) -> float:
    """The spacing of this value's dtype at 1. Whole numbers count as float64."""
    return EPS[REAL.get(dtype_name(value), "float64")]


def form_of(value: Any) -> Form | None:
    """The form of a dense array, tensor or inexact number; None for anything else."""
    if isinstance(value, np.ndarray):
        order = None if value.flags.c_contiguous else _order(value.strides)
        kind: Any = "matrix" if isinstance(value, np.matrix) else "array"
        return Form(kind, dtype_name(value), value.shape, None, order)
    if is_tensor(value):
        if value.layout is not _modules["torch"].strided or value.is_nested:
            return None
        order = None if value.is_contiguous() else _order(value.stride())
        return Form(
            "tensor",
            dtype_name(value),
            tuple(value.shape),
            None if value.is_cpu else value.device,
            order,
        )
    if isinstance(value, np.inexact):
        return Form("scalar", dtype_name(value), ())
    if isinstance(value, float | complex):
        return Form("number", "float64" if isinstance(value, float) else "complex128", ())
    return None


def dense(value: Any) -> Any:
    if not is_sparse(value):
        return value
    return value.to_dense() if is_tensor(value) else value.toarray()


def to_numpy(value: Any) -> NDArray[Any]:
    """The numbers as a dense NumPy array, which may share memory with the value."""
    if type(value) is np.ndarray:
        return value
    if not is_tensor(value):
        return np.asarray(dense(value))
    try:
        array: NDArray[Any] = value.numpy(force=True)
    except TypeError:  # sparse, or a dtype that NumPy lacks
        value = value.detach().to_dense()
        if dtype_name(value) in ("bfloat16", "complex32"):
            value = value.cfloat() if value.is_complex() else value.float()
        array = value.numpy(force=True)
    return array


def write(target: Vector, values: Any, form: Form, add: bool = False) -> None:
    """Store an array, a tensor or a number in a flat vector, or add it to what is there."""
    view: Any = shaped(target, form)
    if target.size > _LARGE and form.parts == 1 and is_tensor(values) and not is_sparse(values):
        view, values = _modules["torch"].from_numpy(view), values.detach().cpu()
    else:
        values = to_numpy(values)
    if add:
        view += values
    else:
        view[...] = values


def shaped(vector: Vector, form: Form) -> NDArray[Any]:
    """A view of a flat vector as an array of this form's shape."""
    return (vector.view(np.complex128) if form.dtype[0] == "c" else vector).reshape(form.shape)


def rounded(vector: Vector, dtype: str) -> Vector:
    """The nearest numbers that the dtype can hold."""
    real = REAL[dtype]
    if real == "float64":
        return vector
    if real == "bfloat16":
        fraction, exponent = np.frexp(vector)
        return np.asarray(np.ldexp(np.rint(fraction * 256), exponent - 8))
    return vector.astype(real).astype(np.float64)


def build(values: Any, form: Form, layout: Layout = "own") -> Any:
    """A new value of this form that shares no memory with `values`.

    "strided" reverses the order of the axes in memory or, for a vector, leaves gaps. "broadcast"
    repeats the first entry with stride 0; the rest stay behind it, so that code which ignores
    strides reads wrong numbers and not foreign memory. A copy of a tensor stays in its graph.
    """
    if form.kind == "number":
        return values.item() if hasattr(values, "item") else values
    if form.kind == "scalar":
        return np.dtype(form.dtype).type(values)
    plain = layout == "broadcast" or (layout == "own" and form.order is None)
    strides = None if plain else _strides(form, layout)
    if form.kind != "tensor":
        array = _build_array(to_numpy(values), form, strides, layout == "broadcast")
        return array if form.kind == "array" else array.view(np.matrix)
    torch = _modules["torch"]
    if isinstance(values, np.ndarray) and values.size <= _LARGE and _is_native(form):
        return torch.from_numpy(_build_array(values, form, strides, layout == "broadcast"))
    source = values if is_tensor(values) else torch.from_numpy(_portable(values))
    dtype = getattr(torch, form.dtype)
    if strides is not None:
        blank = torch.empty_strided(form.shape, strides, dtype=dtype, device=form.device or "cpu")
        return blank.copy_(source)
    copy = source.to(form.device or "cpu", dtype, copy=True, memory_format=torch.contiguous_format)
    return copy.as_strided(form.shape, [0] * copy.ndim) if layout == "broadcast" else copy


def borrow(values: NDArray[Any], form: Form) -> Any:
    """A tensor of this form that shares the memory of a view of a flat vector where it can."""
    torch = _modules["torch"]
    if form.dtype == "float64" and form.device is None:
        return torch.from_numpy(values)
    return torch.from_numpy(_portable(values)).to(form.device or "cpu", getattr(torch, form.dtype))


def _is_native(form: Form) -> bool:
    return form.device is None and form.dtype in ("float64", "float32")


def same(value: Any, values: NDArray[Any]) -> bool:
    """Whether the value still holds these numbers."""
    now = to_numpy(value)
    if now.shape != values.shape:
        return False
    if now.dtype == values.dtype and now.size < 1000 and now.tobytes() == values.tobytes():
        return True
    return bool((now == values).all()) or np.array_equal(now, values, equal_nan=True)


def _portable(values: Any) -> NDArray[Any]:
    """The array as torch accepts it: writable, in native byte order, with no negative stride.

    Torch also crashes on complex numbers that are only aligned as their parts are.
    """
    array = np.asarray(values)
    aligned = array.dtype.kind != "c" or array.ctypes.data % array.itemsize == 0
    if aligned and array.flags.c_contiguous and array.flags.writeable and array.dtype.isnative:
        return array
    return np.array(array, dtype=array.dtype.newbyteorder("="), order="C")


def _build_array(
    values: NDArray[Any], form: Form, strides: list[int] | None, broadcast: bool
) -> NDArray[Any]:
    dtype = np.dtype(form.dtype) if form.dtype in REAL else values.dtype
    if strides is None or dtype.hasobject:
        copy = np.array(values, dtype=dtype, order="C")
        return np.ndarray(form.shape, dtype, copy, strides=[0] * copy.ndim) if broadcast else copy
    memory = np.zeros(max(n * s for n, s in zip(form.shape, strides, strict=True)), dtype)
    copy = np.ndarray(form.shape, dtype, memory, strides=[s * dtype.itemsize for s in strides])
    copy[...] = values
    return copy


def _order(strides: tuple[int, ...]) -> tuple[int, ...] | None:
    order = tuple(sorted(range(len(strides)), key=lambda axis: -abs(strides[axis])))
    return None if 0 in strides or order == tuple(range(len(strides))) else order


@lru_cache(maxsize=256)
def _strides(form: Form, layout: Layout) -> list[int] | None:
    """Strides in entries, or None for the plain layout."""
    if math.prod(form.shape) < 2:
        return None
    order, step = form.order or tuple(range(len(form.shape))), 1
    if layout == "strided":
        order, step = order[::-1], 1 if sum(n > 1 for n in form.shape) > 1 else 2
    strides = [0] * len(order)
    for axis in reversed(order):
        strides[axis], step = step, step * form.shape[axis]
    return strides
