"""Makes a failing example small and plain enough to follow with a pencil."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gradcheck.searching import values
from gradcheck.searching.drawing import Example
from gradcheck.searching.signature import LEADING, Entry
from gradcheck.searching.values import Array
from gradcheck.subject import trees

_MOST_TRIES = 400
Axis = str | int
"""A named axis, or the position of one of the leading axes."""


def shrink(
    example: Example, fails: Callable[[Example], bool], others: list[Example], dtype: str
) -> Example:
    """Take any simpler example that still fails, until none does. `others` lend their options."""
    tried = {_key(example)}
    improved = True
    while improved:
        improved = False
        for simpler in (
            _smaller,
            lambda e: _other_options(e, others),
            lambda e: _plainer(e, dtype),
        ):
            candidates = simpler(example)
            while (candidate := next(candidates, None)) and len(tried) < _MOST_TRIES:
                if (key := _key(candidate)) in tried:
                    continue
                tried.add(key)
                if fails(candidate):
                    example, candidates, improved = candidate, simpler(candidate), True
    return example


def _key(example: Example) -> str:
    return repr(
        [(v.tobytes(), v.shape) if isinstance(v, np.ndarray) else v for v in example.values]
    )


def _with(example: Example, position: int, value: Any) -> Example:
    return replace(
        example, values=(*example.values[:position], value, *example.values[position + 1 :])
    )


def _axes(entry: Entry, value: Array) -> list[Axis | None]:
    """The name of each axis of the value. None where the signature fixes its size."""
    fixed = [axis if isinstance(axis, str) else None for axis in entry.axes if axis != LEADING]
    return [*range(value.ndim - len(fixed)), *fixed]


def _smaller(example: Example) -> Iterator[Example]:
    pairs = list(zip(example.signature.entries, example.values, strict=True))
    sizes = {
        axis: n
        for entry, value in pairs
        if entry.strategy is None
        for axis, n in zip(_axes(entry, value), value.shape, strict=True)
        if axis is not None
    }
    for axis, n in sizes.items():
        every = list(range(n))
        subsets = [[0], [n - 1], every[: n // 2], every[n // 2 :], every[:-1]]
        subsets += [every[:i] + every[i + 1 :] for i in range(min(n, 8))]
        for keep in (keep for keep in subsets if 0 < len(keep) < n):
            yield replace(example, values=tuple(_kept(e, v, axis, keep) for e, v in pairs))
        if n == 1 and isinstance(axis, int):
            squeezed = (v.squeeze(axis) if LEADING in e.axes else v for e, v in pairs)
            yield replace(example, values=tuple(squeezed))


def _kept(entry: Entry, value: Any, axis: Axis, keep: list[int]) -> Any:
    if entry.strategy is not None:
        return value
    for position, name in enumerate(_axes(entry, value)):
        if name == axis:
            value = value.take(keep, position)
    if entry.domain == "index" and entry.bound == axis and isinstance(axis, str):
        value = np.asarray(np.searchsorted(keep, value).clip(0, len(keep) - 1))
    return value


def _other_options(example: Example, others: list[Example]) -> Iterator[Example]:
    for i, entry in enumerate(example.signature.entries):
        if entry.strategy is not None:
            drawn = {repr(other.values[i]): other.values[i] for other in others}
            for value in sorted(drawn.values(), key=_complexity)[:8]:
                if _complexity(value) < _complexity(example.values[i]):
                    yield _with(example, i, value)


def _complexity(value: Any) -> tuple[int, int, float]:
    leaves = [leaf for _, leaf in trees.leaves(value, "")]
    size = sum(int(np.prod(getattr(leaf, "shape", ()))) for leaf in leaves)
    return (
        size,
        len(repr(value)),
        sum(abs(leaf) for leaf in leaves if isinstance(leaf, int | float)),
    )


def _plainer(example: Example, dtype: str) -> Iterator[Example]:
    """Small distinct whole numbers come first, and never a new zero or tie: those are kinks."""
    for i, (entry, value) in enumerate(zip(example.signature.entries, example.values, strict=True)):
        if entry.strategy is not None or entry.domain in ("binary", "sign"):
            continue
        if entry.domain == "index":
            if value.any():
                yield _with(example, i, np.zeros_like(value))
            continue
        for candidate in _plainer_values(value, entry.domain):
            candidate = values.held(np.asarray(candidate, value.dtype), entry.domain, dtype)
            if _untidiness(candidate) < _untidiness(value):
                yield _with(example, i, candidate)


def _plainer_values(value: Array, domain: str) -> Iterator[Array]:
    ramp = np.arange(1.0, value.size + 1).reshape(value.shape)
    rank = np.unique(np.abs(value), return_inverse=True)[1].reshape(value.shape) + float(
        value.all()
    )
    unit = 10 ** -np.ceil(np.log10(value.size + 1)) if domain == "probability" else 1
    yield ramp * unit
    yield np.sign(value) * rank * unit  # the same order, signs, zeros and ties
    for digits in (1, 2, 3, 5):
        yield _significant(value, digits)
    for index in np.ndindex(value.shape) if value.size <= 12 else ():
        for plain in (ramp[index] * unit, _significant(value[index], 1), value[index] / 10):
            if plain not in value:
                changed = value.copy()
                changed[index] = plain
                yield changed


def _significant(value: Array, digits: int) -> Array:
    def short(number: complex) -> complex:
        return (
            complex(f"{number:.{digits}g}")
            if isinstance(number, complex)
            else float(f"{number:.{digits}g}")
        )

    return np.reshape([short(number) for number in value.ravel().tolist()], value.shape)


def _untidiness(value: Array) -> tuple[int, float]:
    """Characters to write it, then distance from 1."""
    magnitudes = np.abs(value[value != 0])
    return sum(len(f"{n:.7g}") for n in value.ravel().tolist()), float(
        np.abs(np.log(magnitudes)).sum()
    )
