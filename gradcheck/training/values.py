"""Tensors, JAX arrays, numbers and trees of them, as named NumPy arrays."""

import sys
import weakref
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

EPS = {"float64": 2.0**-52, "float32": 2.0**-23, "float16": 2.0**-10, "bfloat16": 2.0**-7}
"""The spacing of each dtype at 1."""
TINY = {"float64": 2.0**-1074, "float32": 2.0**-149, "float16": 2.0**-24, "bfloat16": 2.0**-133}
"""Its spacing at 0."""
_PARTS = {"complex128": "float64", "complex64": "float32", "complex32": "float16"}

_originals: dict[int, Any] = {}
"""For each living result of `copy`, by its id: what it is a copy of."""


class Value(NamedTuple):
    array: NDArray[Any]
    """It may share memory with `live`."""
    dtype: str | None
    """The key in `EPS` of what the run stores it in; None for whole numbers."""
    live: Any = None
    """The run's own tensor or array, if that can be written to."""
    copied: bool = False
    """Whether the run gave a `copy` of it."""


Step = dict[str, Value | None]


def flatten(step: Any, where: str) -> Step:
    """A step's leaves by name. `where` begins the message of an error."""
    if not isinstance(step, Mapping):
        raise TypeError(f"{where} must map names to arrays, but is a {type(step).__name__}.")
    flat: Step = {}
    for name, leaf in leaves(step):
        if name in flat:
            raise ValueError(f"{where} has two values named `{name}`.")
        try:
            flat[name] = None if leaf is None else read(leaf)
        except TypeError as error:
            raise TypeError(f"{where} must hold numbers, but `{name}` {error}.") from None
    return flat


def leaves(tree: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Keys and attributes are joined by dots, and positions stand in brackets."""
    dot = "." if name else ""
    if isinstance(tree, np.ndarray | np.generic | float | int | None) or _is_tensor(tree):
        yield name, tree
    elif isinstance(tree, Mapping):
        for key, item in tree.items():
            yield from leaves(item, f"{name}{dot}{key}")
    elif isinstance(tree, list | tuple) and not all(isinstance(v, int | float) for v in tree):
        for position, item in enumerate(tree):
            yield from leaves(item, f"{name}[{position}]")
    elif (jax := sys.modules.get("jax")) and not isinstance(tree, list | tuple):
        children, _ = jax.tree_util.tree_flatten_with_path(tree, lambda node: node is not tree)
        if children and not children[0][0]:  # no path: it is no registered node
            yield name, tree
        else:
            yield from leaves({jax.tree_util.keystr(p, simple=True): v for p, v in children}, name)
    else:
        yield name, tree


def read(leaf: Any) -> Value:
    live = _originals.get(id(leaf), leaf)
    if _is_tensor(leaf):
        dtype, dense = str(leaf.dtype).removeprefix("torch."), leaf
        if leaf.layout is not sys.modules["torch"].strided:
            dense, live = leaf.detach().to_dense(), None
        if dtype in ("bfloat16", "complex32"):  # NumPy has neither
            dense = dense.detach().cfloat() if dense.is_complex() else dense.detach().float()
        elif dtype.startswith("float") and dtype not in EPS:
            raise TypeError(f"is in {dtype}, which has too few digits to judge")
        array = dense.numpy(force=True)
    else:
        array = np.asarray(_plain(leaf))
        live = live if isinstance(live, np.ndarray) and live.flags.writeable else None
        if array.dtype.char in "gG":  # long doubles
            array = array.astype(complex if array.dtype.kind == "c" else float)
        if (dtype := _name(array.dtype)) == "bfloat16":
            array = array.astype(np.float32)
        elif array.dtype.kind not in "biu" and _PARTS.get(dtype, dtype) not in EPS:
            raise TypeError(f"is a {type(leaf).__name__}" + f" of {dtype}" * hasattr(leaf, "dtype"))
    rounding = None if array.dtype.kind in "biu" else _PARTS.get(dtype, dtype)
    return Value(array, rounding, live, id(leaf) in _originals)


def copy(leaf: Any) -> Any:
    """A copy, through which `write` still reaches the original."""
    if not (_is_tensor(leaf) or isinstance(leaf, np.ndarray)):
        return leaf.copy() if _is_scipy(leaf) or isinstance(leaf, list) else leaf
    twin = leaf.detach().clone() if _is_tensor(leaf) else leaf.copy()
    _originals[id(twin)] = _originals.get(id(leaf), leaf)
    weakref.finalize(twin, _originals.pop, id(twin), None)
    return twin


def write(live: Any, array: NDArray[Any]) -> NDArray[Any]:
    """Overwrite a run's own array, and return the numbers as it has rounded them."""
    array = array.reshape(tuple(live.shape))
    if _is_tensor(live):
        # `.data` leaves the version counter alone, for a run that yields before its backward pass.
        live.data.copy_(sys.modules["torch"].from_numpy(array.copy()))
    else:
        live[...] = array
    return read(live).array.copy()


def address(live: Any) -> int:
    """Where a tensor or an array begins in memory."""
    return int(live.data_ptr() if _is_tensor(live) else live.ctypes.data)


def _plain(leaf: Any) -> Any:
    jax = sys.modules.get("jax")
    if (
        jax
        and isinstance(leaf, jax.Array)
        and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
    ):
        return jax.random.key_data(leaf)
    return leaf.toarray() if _is_scipy(leaf) else leaf


def _name(dtype: np.dtype[Any]) -> str:
    return dtype.type.__name__  # `dtype.name` is computed anew at each use


def _is_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def _is_scipy(value: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and sparse.issparse(value)
