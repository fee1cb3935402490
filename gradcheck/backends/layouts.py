"""The strides of each layout that a subject is tried on."""

import math
from functools import lru_cache
from typing import NamedTuple

ALIGNMENT = 16
"""In entries. An offset or a padding keeps it, since a misaligned vector load can end a process."""


class Geometry(NamedTuple):
    strides: tuple[int, ...]
    offset: int
    length: int
    """Of the memory, with room for code that applies another argument's strides to this one."""


@lru_cache
def geometry(shape: tuple[int, ...], layout: str) -> Geometry:
    order, sizes, step, offset = list(range(len(shape))), list(shape), 1, 0
    long_axes = sum(n > 1 for n in shape)
    if layout == "transposed" and long_axes > 1:
        order.reverse()
    elif layout == "transposed":
        step = 2
    elif layout == "channels-last" and len(shape) > 2:
        order.append(order.pop(1))
    elif layout == "padded":
        offset = ALIGNMENT
        if long_axes > 1:
            sizes[-1] += min(ALIGNMENT, sizes[-1])
    strides = [0] * len(shape)
    for axis in reversed(order):
        strides[axis], step = step * (layout != "stride-0"), step * sizes[axis]
    if layout == "expanded" and len(shape) > 1:
        strides[0] = 0
    return Geometry(tuple(strides), offset, roomy(math.prod(shape)))


def roomy(entries: int) -> int:
    """The most memory that any of these layouts spreads so many entries over."""
    return 2 * entries + ALIGNMENT


def overlaps(shape: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    """Whether two entries may share their memory, as in an expanded array or a sliding window."""
    end = 1
    for stride, n in sorted((abs(s), n) for s, n in zip(strides, shape, strict=True) if n > 1):
        if stride < end:
            return True
        end += stride * (n - 1)
    return False
