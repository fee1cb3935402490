"""Arrays of any framework, to and from flat vectors."""

import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradcheck.backends import backend_of
from gradcheck.core.policy import PRECISION
from gradcheck.core.vectors import Vector, xp

_names: dict[Any, str] = {float: "float64", complex: "complex128"}
_SMALL = 1000
"""Fewer entries than this are compared sooner as bytes."""


class Spec(NamedTuple):
    dtype: str
    shape: tuple[int, ...]

    @property
    def inexact(self) -> bool:
        return self.dtype in PRECISION

    def widened(self) -> Spec:
        wide = "complex128" if self.dtype[0] == "c" else "float64"
        return Spec(wide, self.shape) if self.inexact else self


def dtype_name(value: Any) -> str:
    """Such as "float32", "bfloat16" or "int64"; for a plain object, the name of its type."""
    dtype = getattr(value, "dtype", None)
    if (dtype := type(value) if dtype is None else dtype) not in _names:
        name = getattr(dtype, "name", None) or getattr(dtype, "__name__", None) or str(dtype)
        _names[dtype] = str(name).removeprefix("torch.")
    return _names[dtype]


def spec_of(value: Any) -> Spec | None:
    """That of an array or an inexact number; None for anything else."""
    found: Spec | None = backend_of(value).spec(value)
    return found


def is_scipy_sparse(value: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and sparse.issparse(value)


def to_numpy(value: Any) -> NDArray[Any]:
    """The numbers as a dense NumPy array, which may share memory with the value."""
    array: NDArray[Any] = value if type(value) is np.ndarray else backend_of(value).numbers(value)
    return array


def shaped(vector: Vector, dtype: str, shape: tuple[int, ...]) -> Any:
    """A flat vector as an array of this shape: a view, unless it is complex and on a device."""
    if dtype[0] != "c":
        return vector.reshape(shape)
    if type(vector) is np.ndarray:
        return vector.view(np.complex128).reshape(shape)
    return xp(vector).complex(vector[::2], vector[1::2]).reshape(shape)


def store(target: Vector, value: Any, dtype: str, shape: tuple[int, ...]) -> None:
    """Write an array or a number into a flat vector."""
    if type(target) is np.ndarray:
        shaped(target, dtype, shape)[...] = to_numpy(value)
    else:
        backend_of(target).store(target, value, dtype[0] == "c")


def build(like: Any, values: Any = None, dtype: str = "", layout: str = "given") -> Any:
    """A new value like this one, that shares no memory with it or with `values`."""
    return backend_of(like).build(like, values, dtype or dtype_name(like), layout)


def same(value: Any, other: Any) -> bool:
    """Whether the two hold the same numbers, NaN included."""
    on_host = getattr(value, "is_cpu", True) or getattr(other, "is_cpu", True)
    if on_host or "sparse" in str(value.layout):
        value, other = to_numpy(value), to_numpy(other)
        small = value.size < _SMALL and value.dtype == other.dtype and value.shape == other.shape
        if small and value.tobytes() == other.tobytes():
            return True
    if value.shape != other.shape:
        return False
    equal = value == other
    return bool(equal.all()) or bool((equal | ((value != value) & (other != other))).all())
