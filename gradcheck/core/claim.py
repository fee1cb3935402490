"""What a subject claims at one point, and the scales on which that is measured."""

from dataclasses import dataclass, replace
from functools import cached_property
from operator import mul
from typing import NamedTuple

from gradcheck.core.operator import Operator
from gradcheck.core.policy import OUTLIER, PRECISION, Precision
from gradcheck.core.probes import Probes
from gradcheck.core.vectors import (
    Slot,
    Vector,
    coarsest,
    extremes,
    finite,
    held,
    norm,
    norm_of,
    pieces,
    sample,
)

_QUARTERS = 4


class Extent(NamedTuple):
    """Where an input's entries lie."""

    scale: float
    """The distance over which they vary, or that of the smaller ones from zero if that is less."""
    centre: float
    """A typical entry near zero."""
    low: float
    high: float

    @classmethod
    def of(cls, values: Vector) -> Extent:
        low, high = extremes(values)
        some = sample(values)
        quarter = len(some) // _QUARTERS
        spread = some[-1 - quarter] - some[quarter]
        sizes = sorted(filter(None, map(abs, some))) or [max(high, -low) or 1.0]
        small = sizes[len(sizes) // _QUARTERS]
        if small > OUTLIER**2 and 0 in some:  # an additive mask, whose zeros are what matters
            return cls(1.0, 0.0, low, high)
        scale = min(spread, _QUARTERS * small) if spread else small
        return cls(scale, min(some, key=abs), low, high)

    @property
    def peak(self) -> float:
        return max(self.high, -self.low)

    @property
    def reach(self) -> float:
        """How far the input may move. A tiny one, such as a bias, may well act on a scale of 1."""
        return max(self.scale, 1.0)

    @property
    def has_outliers(self) -> bool:
        return max(self.high - self.centre, self.centre - self.low) > OUTLIER * self.scale


@dataclass(frozen=True, eq=False)
class Claim:
    """At `x` the output is `y`, and the gradient of `u @ y` is `g`."""

    operator: Operator
    x: Vector
    y: Vector
    outputs: list[Slot]
    u: Vector
    g: Vector
    probes: Probes

    @cached_property
    def precision(self) -> Precision:
        return coarsest(PRECISION[slot.dtype] for slot in (*self.operator.slots, *self.outputs))

    @cached_property
    def sizes(self) -> dict[str, float]:
        return {slot.name: norm(self.g[slot.span]) for slot in self.operator.slots}

    @cached_property
    def extents(self) -> dict[str, Extent]:
        return {slot.name: Extent.of(self.x[slot.span]) for slot in self.operator.slots}

    @cached_property
    def output_size(self) -> float:
        return norm_of(mul, self.u, self.y)

    @cached_property
    def effect(self) -> float:
        """The most that moving one input over its scale does to `u @ y`."""
        return max(size * self.extents[name].scale for name, size in self.sizes.items())

    def reference(self, name: str) -> float:
        """How large this gradient would be if it were a match for the largest, in any units."""
        return min(max(self.sizes.values()), self.effect / self.extents[name].reach)

    def cotangent(self) -> Vector:
        """A fresh one, which the outputs' dtypes can hold."""
        u = held(self.probes.signed(self.y), self.outputs)
        return u if self.operator.masked is None else u * ~self.operator.masked

    def at(
        self,
        x: Vector | None = None,
        u: Vector | None = None,
        operator: Operator | None = None,
        nearby: bool = True,
    ) -> Claim | None:
        """The claim with some of these replaced. None if it is refused, or is not finite.

        A `nearby` point keeps the scales of this one.
        """
        operator = operator or self.operator
        x, u = self.x if x is None else x, self.u if u is None else u
        try:
            tape = operator.call(x)
            g = tape.vjp(u)
        except Exception:
            return None
        if not (finite(tape.y) and finite(g)):
            return None
        claim = replace(self, operator=operator, x=x, y=tape.y, outputs=tape.outputs, u=u, g=g)
        if nearby:
            vars(claim)["extents"] = self.extents
        return claim

    def moved(self, displacement: Vector) -> Vector:
        """The nearest point to `x + displacement` that the subject can be given."""
        return held(self.x + self.operator.admissible(displacement), self.operator.slots)

    def scatter(self, share: float, zeros: bool = True) -> Vector:
        """A random displacement of each entry by this share of its size; of `zeros`, of the scale.

        Part of it is common to all entries, so that their sums and norms round afresh too.
        """
        displacement = self.probes.signed(self.x) * share
        for slot in self.operator.slots:
            scale, common = self.extents[slot.name].scale, share * self.probes.number() / 2
            for part in pieces(self.x[slot.span]):
                values, move = self.x[slot.span][part], displacement[slot.span][part]
                move *= abs(values) + (values == 0) * (scale * zeros)
                move += values * common
            if slot.name in self.operator.idle:
                displacement[slot.span] = 0
        return displacement
