"""NumPy's arrays and Python's numbers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradcheck.backends import layouts
from gradcheck.backends.arrays import Spec, dtype_name, is_scipy_sparse, to_numpy
from gradcheck.core.policy import PRECISION


def spec(value: Any) -> Spec | None:
    if isinstance(value, np.ndarray):
        return Spec(dtype_name(value), value.shape)
    if isinstance(value, np.inexact):
        return Spec(dtype_name(value), ())
    if isinstance(value, float | complex):
        return Spec("float64" if isinstance(value, float) else "complex128", ())
    return None


def numbers(value: Any) -> NDArray[Any]:
    return np.asarray(value.toarray() if is_scipy_sparse(value) else value)


def adopt(value: Any, device: Any = None) -> Any:
    return to_numpy(value)


def build(like: Any, values: Any, dtype: str, layout: str) -> Any:
    own = values is None
    values = to_numpy(like if own else values)
    if not isinstance(like, np.ndarray):
        return np.dtype(dtype).type(values) if isinstance(like, np.generic) else values.item()
    kind = np.dtype(dtype) if dtype in PRECISION else like.dtype
    plain = layout == "contiguous" or (layout == "given" and like.flags.c_contiguous)
    if plain or values.size < 2 or kind.hasobject:
        array = np.array(values, kind, order="C")
    else:
        given = layout == "given"
        geometry = _as_given(like, own) if given else layouts.geometry(like.shape, layout)
        _, array = laid_out(values, kind, geometry)
    return array if type(like) is np.ndarray else array.view(type(like))


def _as_given(like: NDArray[Any], own: bool) -> layouts.Geometry:
    strides = tuple(stride // like.itemsize for stride in like.strides)
    reaches = [stride * (n - 1) for stride, n in zip(strides, like.shape, strict=True)]
    length = sum(map(abs, reaches)) + 1
    unfit = any(stride % like.itemsize for stride in like.strides)
    if unfit or (not own and layouts.overlaps(like.shape, strides)):
        return layouts.geometry(like.shape, "contiguous")
    return layouts.Geometry(
        strides, -sum(min(reach, 0) for reach in reaches), max(length, like.size)
    )


def laid_out(
    values: NDArray[Any], kind: np.dtype[Any], geometry: layouts.Geometry
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Fresh memory, and the values as a view of it.

    The gaps hold valid entries in another order, so that misreading them is wrong, yet safe.
    """
    copies = [values.ravel()[::-1]] * -(-geometry.length // values.size)
    memory = np.concatenate(copies, dtype=kind, casting="unsafe")[: geometry.length]
    strides = [stride * kind.itemsize for stride in geometry.strides]
    array = np.ndarray(values.shape, kind, memory, geometry.offset * kind.itemsize, strides)
    distinct = tuple([slice(None if stride else 1) for stride in strides])
    array[distinct] = values[distinct]
    return memory, array
