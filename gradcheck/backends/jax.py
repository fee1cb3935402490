"""JAX: functions, and models that are pytrees. Float64 is on only within the calls that need it."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from gradcheck.backends import arrays
from gradcheck.backends.arguments import Arguments, Wrt, name_of
from gradcheck.backends.arrays import Spec, dtype_name
from gradcheck.backends.bound import Bound
from gradcheck.backends.session import Session
from gradcheck.backends.tape import Run
from gradcheck.core import trees
from gradcheck.core.operator import Way
from gradcheck.core.policy import FLOAT64, PRECISION, Precision
from gradcheck.core.vectors import Vector, coarsest


def spec(value: Any) -> Spec | None:
    """A random key has none, and passes through."""
    is_key = jnp.issubdtype(value.dtype, jax.dtypes.prng_key)
    return None if is_key else Spec(dtype_name(value), value.shape)


def numbers(value: Any) -> NDArray[Any]:
    array = np.asarray(value)
    return array.astype(np.float32) if array.dtype == jnp.bfloat16 else array


def adopt(value: Any, device: Any = None) -> Any:
    """Another framework's array, in its own dtype."""
    if isinstance(value, jax.Array):
        return value
    with _x64(dtype_name(value)):
        return jnp.asarray(np.array(arrays.to_numpy(value)), dtype_name(value))


def build(like: Any, values: Any, dtype: str, layout: str) -> Any:
    """JAX's arrays have no layout, and cannot be written to."""
    if values is None and dtype == dtype_name(like):
        return like
    values = np.array(arrays.to_numpy(like if values is None else values), jnp.dtype(dtype))
    with _x64(dtype):
        return jax.device_put(values, like.sharding if like.committed else None)


def _x64(*dtypes: str) -> AbstractContextManager[Any]:
    wide = any(PRECISION.get(dtype) is FLOAT64 for dtype in dtypes)
    return jax.enable_x64(True) if wide else nullcontext()


def _open(tree: Any) -> trees.Node | None:
    """Any registered pytree, one level deep."""
    pairs, structure = jax.tree_util.tree_flatten_with_path(tree, lambda node: node is not tree)
    if not pairs or not pairs[0][0]:
        return None
    members = [(jax.tree_util.keystr(path, simple=True), member) for path, member in pairs]
    return members, lambda values: jax.tree.unflatten(structure, values)


trees.openers.append(_open)


class Autodiff(Bound):
    framework = "jax"
    rules = frozenset({"repeatable"})
    _forward_only = False

    @classmethod
    def bind(
        cls, code: Any, inputs: Any, wrt: Wrt, session: Session, options: Iterable[int]
    ) -> Self:
        arguments = Arguments(inputs, code)
        held = trees.leaves(code, "") if trees.children(code) else []
        arguments.add_parameters((name[1:], value) for name, value in held)
        leaves, count = arguments.leaves, arguments.n_inputs
        if wrt is None:
            floats = arguments.by_default(options)
            chosen = [i for i in floats if isinstance(leaves[i].value, jax.Array | np.ndarray)]
        else:
            chosen = arguments.choose(wrt)
        for i in chosen:  # as JAX would take them, which is in float32 unless x64 is on
            value = leaves[i].value
            value = value if isinstance(value, jax.Array) else jnp.asarray(value)
            leaves[i] = leaves[i]._replace(value=value, spec=spec(value))
        operator = cls(name_of(code), arguments, chosen, session)
        operator.code = lambda values: arguments.apply(
            trees.rebuild(code, iter(values[count:])) if held else code, values
        )
        return operator

    def value(self, x: Vector) -> Vector | None:
        """The function itself, and not the forward rule of a `custom_vjp`."""
        self._forward_only = bool(self.outputs)
        try:
            return super().value(x)
        finally:
            self._forward_only = False

    def narrowest(self) -> Precision:
        try:
            with self._precision():
                values = self.values(self.x, Way(), False)
                text = str(
                    jax.make_jaxpr(lambda: self._function(values)(*self._primals(values))[0])()
                )
        except Exception:  # it branches on its values
            return FLOAT64
        seen = {"float32": ":f32[", "float16": ":f16[", "bfloat16": ":bf16["}
        return coarsest(
            [FLOAT64, *(PRECISION[name] for name, mark in seen.items() if mark in text)]
        )

    def run(self, values: list[Any], way: Way) -> Run:
        __tracebackhide__ = True
        function, pull = self._function(values), None
        with self._precision():
            if self._forward_only:
                floats, _ = function(*self._primals(values))
            else:
                floats, pull, _ = jax.vjp(function, *self._primals(values), has_aux=True)
        places = [i for i, (_, y) in enumerate(self._found) if y is _FLOAT]
        stream = iter(floats)
        outputs: list[tuple[str, Any]] = [
            (name, next(stream) if y is _FLOAT else y) for name, y in self._found
        ]

        def backward(cotangents: dict[int, Any]) -> list[Any]:
            __tracebackhide__ = True
            with self._precision():
                seeds = [
                    cotangents[i] if i in cotangents else jnp.zeros_like(outputs[i][1])
                    for i in places
                ]
                return _conjugated(pull(_conjugated(seeds)))  # type: ignore[misc]

        return Run(outputs, backward)

    def _precision(self) -> AbstractContextManager[Any]:
        return _x64(*(slot.dtype for slot in self.slots))

    def _primals(self, values: list[Any]) -> list[Any]:
        return [values[slot.position] for slot in self.slots]

    def _function(self, values: list[Any]) -> Any:
        """From the differentiated leaves to the float outputs. It lists all outputs in `_found`."""

        def first(*primals: Any) -> tuple[list[Any], None]:
            __tracebackhide__ = True
            given = {slot.position: value for slot, value in zip(self.slots, primals, strict=False)}
            result = self.code([given.get(self.ties.get(i, i), v) for i, v in enumerate(values)])
            found = trees.leaves(result, "output")
            is_float = [isinstance(y, jax.Array) and dtype_name(y) in PRECISION for _, y in found]
            self._found = [
                (name, _FLOAT if taken else np.zeros(0, y.dtype) if _is_traced(y) else y)
                for (name, y), taken in zip(found, is_float, strict=True)
            ]
            return [y for (_, y), taken in zip(found, is_float, strict=True) if taken], None

        def second(*primals: Any) -> tuple[list[Any], None]:
            pulled = self.pulled or []
            floats, pull, _ = jax.vjp(first, *primals[: -len(pulled)], has_aux=True)
            seeds = dict(zip(pulled, primals[-len(pulled) :], strict=True))
            full = [
                seeds[i].astype(y.dtype) if i in seeds else jnp.zeros_like(y)
                for i, y in enumerate(floats)
            ]
            self._found = [
                (f"gradient of {slot.name}", _FLOAT) for slot in self.slots[: -len(pulled)]
            ]
            return _conjugated(pull(_conjugated(full))), None

        return second if self.pulled else first


_FLOAT = object()


def _is_traced(value: Any) -> bool:
    return isinstance(value, jax.core.Tracer) and spec(value) is not None


def _conjugated(values: Iterable[Any]) -> list[Any]:
    """JAX's complex gradient is the conjugate of dL/dRe + i dL/dIm."""
    return [jnp.conj(value) if jnp.iscomplexobj(value) else value for value in values]
