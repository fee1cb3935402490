"""What every subject does, whatever its calling convention."""

from __future__ import annotations

import copy
import random
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gradcheck import arrays
from gradcheck.arrays import Form, Layout, Vector
from gradcheck.measures import finite
from gradcheck.subject.arguments import Arguments, Leaf
from gradcheck.subject.call import Call, Run
from gradcheck.subject.isolation import Isolation
from gradcheck.subject.slots import Slot, length, slots_of


class Subject(ABC):
    """A function from a flat vector `x` to a flat vector `y`, with a backward pass."""

    layout: Layout = "own"
    """Of the inputs."""
    integers: Sequence[str] = ()
    """Inputs that hold integers, which cannot be moved, and yet got a gradient."""
    disconnects = False
    """Whether a gradient of None shows that the output was not computed from that input."""

    def __init__(
        self, name: str, arguments: Arguments, chosen: list[int], isolation: Isolation
    ) -> None:
        self.name, self.arguments, self.isolation = name, arguments, isolation
        self.leaves = arguments.leaves
        self.outputs: list[Slot] = []
        """Known after the first call."""
        self.infinite: NDArray[np.bool_] | None = None
        """Output entries that are infinite at the caller's input. They read as zero."""
        self.unchecked: dict[str, str] = {}
        self.calls: Counter[str] = Counter()
        self.wide = self.promoted = False
        """Whether it runs in float64, and whether the caller's inputs were narrower."""
        self._select(chosen)

    @abstractmethod
    def _run(self, x: Vector, layout: Layout, spare: bool) -> Run:
        """If `x` is `spare`, the subject may be given its very memory."""

    def forgets(self, slot: Slot) -> bool:
        """Whether None for this input means that no gradient was written, rather than zero."""
        return False

    def _skipped(self, output: Any) -> str:
        """Why a float output is not differentiated, if it is not."""
        return ""

    def call(self, x: Vector, layout: Layout | None = None) -> Call:
        __tracebackhide__ = True
        return Call(self, x, layout or self.layout)

    def forward(self, x: Vector, spare: bool = False) -> Vector:
        """The output at a point that we chose, which may be spoilt if `spare`. NaN if refused."""
        try:
            return Call(self, x, self.layout, spare).y
        except Exception:
            return np.full(length(self.outputs), np.nan)

    def gradient(self, x: Vector, u: Vector) -> Vector:
        """The gradient at a point that we chose. NaN where the subject refuses it."""
        try:
            return self.call(x).backward(u)
        except Exception:
            return np.full(x.size, np.nan)

    def is_random(self, y: Vector) -> bool:
        """Whether the output at the caller's input, `y`, changes with the global generators."""
        self.isolation.seed += 1
        try:
            return not np.array_equal(self.forward(self.x), y)
        finally:
            self.isolation.seed -= 1

    def held(self, x: Vector) -> Vector:
        """The nearest point that the inputs' dtypes can hold."""
        if all(arrays.REAL[slot.form.dtype] == "float64" for slot in self.slots):
            return x
        return np.concatenate([arrays.rounded(x[s.span], s.form.dtype) for s in self.slots])

    def own(self, slot: Slot) -> Slot:
        """The same input's slot in this subject, whose dtype may be wider."""
        return next(mine for mine in self.slots if mine.position == slot.position)

    def restricted(self, slots: Iterable[Slot]) -> Self:
        """The same subject with only these inputs differentiated."""
        other = copy.copy(self)
        other._select([slot.position for slot in slots])
        return other

    def converted(self, convert: Callable[[Form], Form]) -> Self:
        """The same subject on inputs of another dtype or device."""
        other = copy.copy(self)
        other.leaves = [
            Leaf(name, value, form and convert(form)) for name, value, form in self.leaves
        ]
        other.slots = [slot._replace(form=convert(slot.form)) for slot in self.slots]
        return other

    def strided(self) -> Self:
        other = copy.copy(self)
        other.layout = "strided"
        return other

    def widened(self) -> Self:
        """The same subject in float64."""
        other = self.converted(Form.widened)
        other.wide = True
        other.promoted = other.slots != self.slots
        return other

    def _select(self, chosen: list[int]) -> None:
        members = [(self.leaves[i].name, self.leaves[i].form, i) for i in sorted(chosen)]
        self.slots = slots_of((name, form, i) for name, form, i in members if form and form.length)
        self.x = np.empty(length(self.slots))
        for slot in self.slots:
            arrays.write(self.x[slot.span], self.leaves[slot.position].value, slot.form)
        # Entries such as the -inf of a mask read as zero, and are put back for each call.
        self._fixed: tuple[NDArray[np.bool_], Vector] | None = None
        if not finite(self.x):
            fixed = ~np.isfinite(self.x)
            self._fixed = fixed, self.x[fixed]
            self.x[fixed] = 0
            for slot in self.slots:
                if count := fixed[slot.span].sum():
                    self.unchecked[slot.name] = f"{count} of its entries, which are infinite or NaN"

    def _values(self, given: dict[int, Any], layout: Layout) -> list[Any]:
        """A value for each leaf: the given ones, and a private copy of each other input."""
        if len(given) == len(self.leaves):
            return list(given.values())
        return [
            given[i] if i in given else _private(value, form, layout)
            for i, (_, value, form) in enumerate(self.leaves)
        ]


_COPIED = (list, set, np.random.Generator, np.random.RandomState, random.Random)


def _private(value: Any, form: Form | None, layout: Layout) -> Any:
    if form is not None and form.kind != "number":
        return arrays.build(value.detach() if arrays.is_tensor(value) else value, form, layout)
    if isinstance(value, _COPIED) or type(value).__name__ == "Generator":
        return copy.deepcopy(value)
    if arrays.is_sparse(value):
        return value.detach().clone() if arrays.is_tensor(value) else value.copy()
    return value
