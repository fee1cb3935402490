"""Reading two runs in step, as copies, without letting one disturb the other."""

from __future__ import annotations

import sys
from collections.abc import Generator, Iterable, Iterator, Mapping
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from gradcheck import arrays
from gradcheck.arrays import Vector
from gradcheck.generators import Generators
from gradcheck.report import listed


class Value(NamedTuple):
    numbers: Vector
    form: arrays.Form


Step = dict[str, Value | None]


def paired(run: Iterable[Any], other: Iterable[Any]) -> Generator[tuple[Step, Step]]:
    first, second = _Reader("run", run), _Reader("other", other)
    if first.steps is second.steps:
        raise ValueError("run and other are the same iterator: each needs its own.")
    callers = _Globals()
    try:
        for number in count():
            a, b = first.read(number), second.read(number)
            if a is None and b is None:
                return
            if a is None or b is None:
                short, long = ("run", "other") if a is None else ("other", "run")
                raise ValueError(
                    f"The runs must have the same length, but {short} ended after {number} steps "
                    f"and {long} went on."
                )
            if a.keys() != b.keys():
                extra = {"run": a.keys() - b.keys(), "other": b.keys() - a.keys()}
                has = [f"only {who} has {listed(sorted(n))}" for who, n in extra.items() if n]
                raise ValueError(
                    f"The runs must have the same names, but at step {number} {' and '.join(has)}."
                )
            yield a, b
    finally:
        callers.restore()


class _Globals:
    """What a run may set and rely on across a `yield`: a seed, or an open `torch.no_grad()`."""

    def __init__(self) -> None:
        self._generators, self._torch = Generators(), sys.modules.get("torch")
        self._grad_enabled = self._torch and self._torch.is_grad_enabled()

    def restore(self) -> None:
        self._generators.restore()
        if self._torch:
            self._torch.set_grad_enabled(self._grad_enabled)


class _Reader:
    def __init__(self, label: str, run: Iterable[Any]) -> None:
        if isinstance(run, Mapping | str) or not isinstance(run, Iterable):
            hint = " Call the function to start its run." if callable(run) else ""
            raise TypeError(
                f"{label} must be an iterable with a mapping for each step, "
                f"but is a {type(run).__name__}.{hint}"
            )
        self.label, self.steps = label, iter(run)
        self.globals = None if isinstance(run, list | tuple) else _Globals()

    def read(self, number: int) -> Step | None:
        if self.globals:
            self.globals.restore()
        try:
            step = next(self.steps)
        except StopIteration:
            return None
        if self.globals:
            self.globals = _Globals()
        where = f"Step {number} of {self.label}"
        if not isinstance(step, Mapping):
            raise TypeError(f"{where} must map names to arrays, but is a {type(step).__name__}.")
        return {
            name: _copy(value, name, where)
            for key, item in step.items()
            for name, value in _leaves(str(key), item)
        }


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _leaves(f"{name}.{key}", item)
    elif isinstance(value, list | tuple) and not all(isinstance(v, int | float) for v in value):
        for position, item in enumerate(value):
            yield from _leaves(f"{name}[{position}]", item)
    else:
        yield name, value


def _copy(value: Any, name: str, where: str) -> Value | None:
    if value is None:
        return None
    array = arrays.to_numpy(value)
    if array.dtype.kind not in "biufc":
        raise TypeError(f"{where} must hold numbers, but `{name}` is a {type(value).__name__}.")
    dtype = arrays.dtype_name(value if hasattr(value, "dtype") else array)
    if array.dtype.kind in "fc" and dtype not in arrays.REAL:  # long doubles
        dtype = "float64" if array.dtype.kind == "f" else "complex128"
    form = arrays.Form("array", dtype, array.shape)
    numbers = np.empty(form.length)
    arrays.write(numbers, array, form)
    return Value(numbers, form)
