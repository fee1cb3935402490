"""All that a check sees of a subject: a function between flat vectors, and its vjp."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection
from typing import Literal, NamedTuple, Protocol

import numpy as np

from gradcheck.core.policy import Precision
from gradcheck.core.vectors import Slot, Vector, xp

Layout = Literal[
    "given", "contiguous", "roomy", "transposed", "padded", "channels-last", "expanded", "stride-0"
]


class Way(NamedTuple):
    """How a forward pass is made. The default is as the caller gave it."""

    layout: Layout = "given"
    frozen: frozenset[str] = frozenset()
    """Inputs that need no gradient this time."""
    poisoned: bool = False
    """Fresh memory holds NaN."""
    accumulating: bool = False
    """Each `.grad` already holds something."""
    vmapped: bool = False
    batched: bool = False
    """The backward pass is vmapped over several cotangents."""


AS_GIVEN = Way()


class Tape(Protocol):
    """One forward pass, and backward passes through it."""

    y: Vector
    outputs: list[Slot]

    def vjp(self, u: Vector, layout: Layout = "contiguous", omit: Collection[str] = ()) -> Vector:
        """The gradient of `u @ y`. The outputs in `omit` get no cotangent at all."""


class Operator(ABC):
    """A subject with its other inputs bound. One file in `backends` supplies each framework's."""

    name: str
    slots: list[Slot]
    x: Vector
    """The caller's point. Infinite entries, as of a mask, read as zero."""
    calls: Counter[str]
    fixed: Vector | None = None
    """Input entries that are not judged and never moved."""
    masked: Vector | None = None
    """Output entries that are set aside, and read as zero."""
    symmetric: tuple[Slot, ...] = ()
    """Matrices of which one triangle is read, and which must stay symmetric."""
    idle: frozenset[str] = frozenset()
    """Inputs that the graph does not reach, such as labels, which a jitter must leave alone."""
    stock: bool = False
    """Whether it is known to consist of the framework's own operations."""

    @abstractmethod
    def call(self, x: Vector, way: Way = AS_GIVEN) -> Tape:
        """The subject's own exceptions propagate."""

    @abstractmethod
    def narrowest(self) -> Precision:
        """The coarsest dtype that the forward pass is seen to compute in."""

    def value(self, x: Vector) -> Vector | None:
        """The output at a point of our choosing, which may be spoilt. None if it is refused."""
        try:
            return self.call(x).y
        except Exception:
            return None

    def admissible(self, direction: Vector) -> Vector:
        """The nearest direction along which the input may be moved."""
        if self.symmetric:
            direction = direction * 1
        for slot in self.symmetric:
            matrix = direction[slot.span].reshape(*slot.shape, slot.parts)
            mirrored = matrix.swapaxes(-2, -3) * 1
            mirrored[..., 1:] *= -1  # Hermitian
            direction[slot.span] = (matrix + mirrored).reshape(-1) / np.sqrt(2)
        return direction if self.fixed is None else xp(direction).where(self.fixed, 0.0, direction)
