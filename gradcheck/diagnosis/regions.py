"""Where in an array the wrong entries lie, if they form a block or a comb."""

import bisect
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from gradcheck.core.vectors import Slot

AnyWrong = Callable[[NDArray[np.bool_]], bool]


def region(slot: Slot, any_wrong: AnyWrong, known: int | None = None) -> str:
    """Such as "all wrong entries are in `x[:, 128:]`". `known` is one wrong entry."""

    def among(index: tuple[slice | int, ...], inside: bool = True) -> bool:
        mask = np.full((*slot.shape, slot.parts), not inside)
        mask[index] = inside
        return any_wrong(mask.ravel())

    if known is not None:
        place = tuple(map(int, np.unravel_index(known // slot.parts, slot.shape)))
        if not among(place, inside=False):
            return "no other entry is wrong"
    index = tuple(_extent(axis, n, among) for axis, n in enumerate(slot.shape))
    if all(part == slice(0, n, 1) for part, n in zip(index, slot.shape, strict=True)):
        return ""
    if among(index, inside=False) or all(part.stop - part.start == 1 for part in index):
        return ""
    written = ", ".join(map(_written, index, slot.shape, strict=True))
    return f"all wrong entries are in `{slot.name}[{written}]`{_in_words(index, slot.shape)}"


def _extent(axis: int, n: int, among: Callable[[tuple[slice | int, ...]], bool]) -> slice:
    def wrong(part: slice) -> bool:
        return among((*[slice(None)] * axis, part))

    if n == 1:
        return slice(0, 1, 1)
    start, stop = 0, n
    if not wrong(slice(0, 1)):
        start = bisect.bisect(range(n - 1), False, 1, key=lambda i: wrong(slice(0, i + 1)))
    if not wrong(slice(n - 1, n)):
        stop = bisect.bisect(range(n), False, start + 1, key=lambda i: not wrong(slice(i, n)))
    comb = stop - start > 2 and not wrong(slice(start + 1, stop, 2))
    return slice(start, n if comb and stop == n - 1 else stop, 2 if comb else 1)


def _written(part: slice, n: int) -> str:
    if part.stop - part.start == 1 and n > 1:
        return str(part.start)
    return f"{part.start or ''}:{part.stop if part.stop < n else ''}{':2' * (part.step == 2)}"


def _in_words(index: tuple[slice, ...], shape: tuple[int, ...]) -> str:
    cut = [axis for axis, n in enumerate(shape) if index[axis] != slice(0, n, 1)]
    if len(shape) != 2 or len(cut) != 1:
        return ""
    part, n, unit = index[cut[0]], shape[cut[0]], ("row", "column")[cut[0]]
    if part.step == 2:
        return f", every second {unit}"
    return {(n - 1, n): f", the last {unit}", (0, 1): f", the first {unit}"}.get(
        (part.start, part.stop), ""
    )
