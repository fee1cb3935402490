"""What a diagnosis works on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradcheck.core import policy
from gradcheck.core.claim import Claim
from gradcheck.core.vectors import Slot, Vector, held, norm, placed, to_host
from gradcheck.diagnosis.locate import Locator
from gradcheck.diagnosis.patterns import Truth

Array = NDArray[Any]
FEW = 4
"""How many wrong entries a guess is tested on, where each costs calls."""


@dataclass
class Scene:
    """A wrong gradient, what is known of the true one, and ways to ask for more."""

    claim: Claim
    slot: Slot
    truth: Truth
    make_locator: Callable[[], Locator]

    @cached_property
    def g(self) -> Array:
        return to_host(self.claim.g[self.slot.span])

    @cached_property
    def u(self) -> Array:
        return to_host(self.claim.u)

    @cached_property
    def x(self) -> Array:
        return to_host(self.claim.x[self.slot.span])

    @cached_property
    def locator(self) -> Locator:
        return self.make_locator()

    @property
    def operator(self) -> Any:
        return getattr(self.claim.operator, "subject", self.claim.operator)

    @property
    def keeps_shape(self) -> bool:
        return [slot.shape for slot in self.claim.outputs] == [
            self.slot.shape
        ] and self.u.size == self.g.size

    @cached_property
    def columns(self) -> dict[int, Array]:
        """For a few wrong entries, how each output changes with them."""
        found = {entry: self.locator.column(entry) for entry in self.wrong_entries()[:FEW]}
        return {} if any(column is None for column in found.values()) else found  # type: ignore[return-value]

    def wrong_entries(self) -> list[int]:
        """The worst first."""
        known = np.arange(self.g.size) if self.truth.entries is None else self.truth.entries
        gaps = (
            np.abs(self.g[known] - self.truth.values[: known.size])
            * self.truth.wrong(self.g)[: known.size]
        )
        return [int(entry) for entry in known[np.argsort(-gaps)[: np.count_nonzero(gaps)]]]

    def backward(self, u: Array | None = None, x: Vector | None = None) -> Array:
        """NaN where it is refused."""
        claim = self.claim
        x = None if x is None else held(x, claim.operator.slots)
        other = claim.at(x, None if u is None else held(placed(u, claim.u), claim.outputs))
        return to_host(other.g[self.slot.span]) if other else self.g * np.nan

    def with_values(self, values: Array, slot: Slot | None = None) -> Vector:
        x = self.claim.x * 1
        x[(slot or self.slot).span] = placed(np.ascontiguousarray(values).ravel(), x)
        return x

    def close(self, a: Any, b: Any, size: float | None = None) -> bool:
        share = max(policy.FLOAT32.step / policy.OUTLIER, self.claim.precision.eps**0.5)
        a, b = np.ravel(a).astype(float), np.ravel(b).astype(float)
        return norm(a - b) <= share * (size or max(norm(a), norm(b)))

    def touched(self, column: Array) -> NDArray[np.bool_]:
        return (
            np.abs(column)
            > self.claim.precision.eps ** (1 / policy.CONFIDENCE) * np.abs(column).max()
        )
