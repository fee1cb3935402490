"""Where each input or output lies in a flat vector."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gradcheck import arrays
from gradcheck.arrays import Form, Vector


class Slot(NamedTuple):
    """One differentiated input, or one output, and its place in the flat vector."""

    name: str
    form: Form
    span: slice
    position: int
    """Among the leaves of the inputs, or among the float outputs."""

    def locate(self, entry: int) -> tuple[int, ...]:
        """The array index of an entry of the span."""
        return tuple(map(int, np.unravel_index(entry // self.form.parts, self.form.shape)))

    def number(self, values: Vector, entry: int) -> float | complex:
        """The real or complex number to which an entry of the span belongs."""
        return arrays.shaped(values, self.form)[self.locate(entry)].item()


def slots_of(members: Iterable[tuple[str, Form, int]]) -> list[Slot]:
    slots, start = [], 0
    for name, form, position in members:
        slots.append(Slot(name, form, slice(start, start := start + form.length), position))
    return slots


def length(slots: list[Slot]) -> int:
    return slots[-1].span.stop if slots else 0
