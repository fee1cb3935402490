"""Makes a failing example small and plain enough to follow with a pencil."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gradcheck.core import trees
from gradcheck.searching import values
from gradcheck.searching.drawing import Example
from gradcheck.searching.signature import LEADING
from gradcheck.searching.sizes import factors_of, shape_of
from gradcheck.searching.values import Array

_MOST_TRIES = 400
_FEW, _READABLE = 12, 256
"""Entries are tried one by one up to the first number, and made plainer up to the second."""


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
        [
            (hash(v.tobytes()), v.shape) if isinstance(v, np.ndarray) else v
            for v in (*example.values, example.parameters)
        ]
    )


def _with(example: Example, position: int, value: Any) -> Example:
    return replace(
        example, values=(*example.values[:position], value, *example.values[position + 1 :])
    )


def _smaller(example: Example) -> Iterator[Example]:
    if example.parameters is not None:
        yield replace(example, parameters=None)
    for name, sizes in example.sizes.items():
        for place, n in enumerate(sizes):
            for keep in _subsets(n, example.signature.sizes.get(name)):
                yield _kept(example, name, place, keep)
            if n == 1 and name == LEADING:
                pairs = zip(example.signature.entries, example.values, strict=True)
                squeezed = tuple(v.squeeze(place) if e.leading else v for e, v in pairs)
                rest = sizes[:place] + sizes[place + 1 :]
                yield replace(example, values=squeezed, sizes=example.sizes | {name: rest})


def _subsets(n: int, allowed: tuple[int, ...] | None) -> list[list[int]]:
    """Which of n indices to keep: an end, a half, a block and one more, or all but one."""
    every = list(range(n))
    if allowed is not None:
        return [every[:size] for size in allowed if 0 < size < n]
    subsets = [every[:1], every[-1:], every[: n // 2], every[n // 2 :]]
    subsets += [every[: 2**k + 1] for k in range(1, n.bit_length())]
    subsets += [every[: n - (n >> k)] for k in range(2, n.bit_length())]
    subsets += [every[:i] + every[i + 1 :] for i in range(n if n <= _FEW else 0)]
    return [keep for keep in subsets if 0 < len(keep) < n]


def _kept(example: Example, name: str, place: int, keep: list[int]) -> Example:
    """The example with only these indices of one axis, wherever that is a factor."""
    old = example.sizes
    new = old | {name: [len(keep) if i == place else n for i, n in enumerate(old[name])]}
    kept = []
    for entry, value in zip(example.signature.entries, example.values, strict=True):
        if entry.strategy is None:
            leading = old[LEADING] if entry.leading else []
            factors = [
                *((LEADING, i) for i in range(len(leading))),
                *((f, 0) for axis in entry.axes for f in axis),
            ]
            value = value.reshape(
                [*leading, *(n for axis in entry.axes for n in factors_of(axis, old))]
            )
            for position in (i for i, factor in enumerate(factors) if factor == (name, place)):
                value = value.take(keep, position)
            if entry.domain == "index" and entry.bound == name:
                value = np.asarray(np.searchsorted(keep, value).clip(0, len(keep) - 1))
            value = value.reshape(shape_of(entry, new))
        kept.append(value)
    return replace(example, values=tuple(kept), sizes=new)


def _other_options(example: Example, others: list[Example]) -> Iterator[Example]:
    for i, entry in enumerate(example.signature.entries):
        if entry.strategy is not None:
            drawn = {repr(other.values[i]): other.values[i] for other in others}
            for value in sorted(drawn.values(), key=_complexity)[:_FEW]:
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
        if (
            entry.strategy is not None
            or entry.domain in ("binary", "sign")
            or not 0 < value.size <= _READABLE
        ):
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
    for index in np.ndindex(value.shape) if value.size <= _FEW else ():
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
