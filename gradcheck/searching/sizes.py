"""The sizes of a signature's axes: small ones in every mix, and large ones one axis at a time."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from gradcheck.searching.signature import LEADING, Entry, Signature

Sizes = dict[str, list[int]]
"""For each name one size, and for "..." up to three."""

SMALL = (1, 2, 3, 1, 4, 2, 5, 3, 1, 6, 2, 4, 7, 8, 9, 16, 17, 33, 70)
_POWERS = (2048, 128, 1024, 64, 256, 512, 32, 16, 8)
LARGE = [n + side for side in (1, 0, -1) for n in _POWERS]
"""Kernels break on either side of a block. When draws are few, the first of these are taken."""
_MOST_ENTRIES, _MOST_WHEN_LARGE = 1500, 2**17
_MOST_LEADING, _BESIDE_LARGE = 4, (2, 3)
_EQUAL = 0.2
"""The share of draws with equal sizes, which hide a transpose from every shape error."""


def parse_sizes(sizes: Any, signature: Signature) -> dict[str, tuple[int, ...]]:
    if sizes is None:
        return {}
    if not isinstance(sizes, Mapping):
        raise TypeError(
            f'sizes: expected sizes by axis name, as in {{"d": [64, 65]}}, got {sizes!r}'
        )
    parsed = {}
    for name, given in sizes.items():
        if name == LEADING or name not in signature.axes():
            raise ValueError(f"sizes: the signature has no axis named {name!r}")
        options = list(given) if isinstance(given, Iterable) else [given]
        if not options or not all(hasattr(n, "__index__") and n >= 0 for n in options):
            raise ValueError(f"sizes[{name!r}]: expected whole numbers from 0 up, got {given!r}")
        parsed[name] = tuple(sorted(set(map(int, options))))
    return parsed


def draw_small(signature: Signature, largest: int, rng: np.random.Generator) -> Sizes:
    """Axes whose sizes were not given are halved until no array is large."""
    allowed = [n for n in SMALL if n <= largest]
    if rng.random() < _EQUAL:
        allowed = [allowed[rng.integers(len(allowed))]]
    sizes = {
        name: rng.choice(
            signature.sizes.get(name, allowed),
            rng.integers(min(_MOST_LEADING, largest)) if name == LEADING else 1,
        ).tolist()
        for name in signature.axes()
    }
    for entry in signature.entries:
        free = [
            sizes[name] for name in entry.names() if sizes[name] and name not in signature.sizes
        ]
        while (
            free
            and math.prod(shape_of(entry, sizes)) > _MOST_ENTRIES
            and max(widest := max(free, key=max)) > 2
        ):
            widest[widest.index(max(widest))] = max(2, max(widest) // 2)
    return sizes


def large(signature: Signature, count: int) -> list[Sizes]:
    """Up to `count` of them, in rising order. An axis with sizes of its own gets each of those."""
    names = signature.axes()
    wanted = [(name, n) for name in names for n in signature.sizes.get(name, ())]
    wanted += [(name, n) for n in LARGE for name in names if name not in signature.sizes]
    found = []
    for name, n in wanted:
        sizes = {
            other: [
                max(signature.sizes[other][:2])
                if other in signature.sizes
                else _BESIDE_LARGE[i % 2]
            ]
            for i, other in enumerate(names)
        } | {name: [n]}
        entries = max(math.prod(shape_of(entry, sizes)) for entry in signature.entries)
        if entries <= _MOST_WHEN_LARGE or name in signature.sizes:
            found.append((n, sizes))
    return [sizes for _, sizes in sorted(found[:count], key=lambda pair: pair[0])]


def shape_of(entry: Entry, sizes: Sizes) -> tuple[int, ...]:
    leading = sizes[LEADING] if entry.leading else []
    return (*leading, *(math.prod(factors_of(axis, sizes)) for axis in entry.axes))


def factors_of(axis: tuple[str | int, ...], sizes: Sizes) -> list[int]:
    return [sizes[factor][0] if isinstance(factor, str) else factor for factor in axis]


def covered(drawn: Iterable[Sizes]) -> dict[str, list[int]]:
    found: dict[str, set[int]] = {}
    for sizes in drawn:
        for name, each in sizes.items():
            found.setdefault(name, set()).update(each)
    return {name: sorted(each) for name, each in found.items() if each}
