"""Names the way in which wrong numbers differ from the true ones.

Each pattern is a hypothesis about the truth, such as "the claim, transposed". It is named only if
it explains every measurement.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradcheck.arrays import Vector
from gradcheck.measures import dot, norm


class Pattern(NamedTuple):
    kind: str
    description: str = ""
    cause: str = ""


@dataclass(frozen=True)
class Truth:
    """What is known of a true, flat array: all entries, or some entries and some projections."""

    values: Vector
    """The known entries, then the dot product with each direction."""
    tolerance: Vector | float
    entries: NDArray[np.intp] | None = None
    """Which entries are known. None means all."""
    directions: tuple[Vector, ...] = ()

    def view(self, candidate: Vector) -> Vector:
        """The same measurements, taken of a candidate."""
        if self.entries is None:
            return candidate
        return np.concatenate(
            [candidate[self.entries], [dot(d, candidate) for d in self.directions]]
        )

    def wrong(self, candidate: Vector) -> NDArray[np.bool_]:
        return ~(np.abs(self.view(candidate) - self.values) <= self.tolerance)

    def fits(self, candidate: Vector) -> bool:
        return not self.wrong(candidate).any()


class Factor(NamedTuple):
    """A number that a wrong factor may match, and the mistakes that it suggests."""

    value: float
    fact: str
    if_multiplied: str
    if_divided: str


_BASE = "a logarithm to another base taken for a natural one"
_COMMON_FACTORS = (
    Factor(2, "", "a lost 1/2, or a term counted twice", "the 2 lost in differentiating a square"),
    Factor(math.log(2), "that is ln 2", _BASE, _BASE),
    Factor(math.log(10), "that is ln 10", _BASE, _BASE),
)


def explain(
    claimed: Vector,
    truth: Truth,
    *,
    factors: Iterable[Factor] = (),
    rivals: Iterable[tuple[Pattern, Vector]] = (),
) -> Pattern:
    """The first pattern that fits. `rivals` are further candidates for the truth."""
    if not np.isfinite(claimed).all():
        return Pattern("non-finite", "", "an overflow, 0/0 or 0 * inf on the way")
    if not claimed.any():
        return Pattern("zero", "every entry is zero", "a gradient never computed, or detached")
    if truth.fits(-claimed):
        return Pattern("sign", "every entry has the wrong sign", "a lost minus, or b - a for a - b")
    for pattern, candidate in rivals:
        if truth.fits(candidate):
            return pattern
    return _scale(claimed, truth, factors) or _partial(claimed, truth) or Pattern("mismatch")


def _scale(claimed: Vector, truth: Truth, factors: Iterable[Factor]) -> Pattern | None:
    seen = truth.view(claimed)
    tolerance = np.broadcast_to(truth.tolerance, seen.shape)
    trust = (tolerance.min() / tolerance) ** 2 if tolerance.all() else 1
    weights = trust * seen / np.abs(claimed).max()  # least squares, safe from overflow
    factor = float(np.divide(dot(weights, seen), dot(weights, truth.values)))
    clear = np.abs(truth.values) > 2 * tolerance
    if not (clear.any() and math.isfinite(factor) and factor and truth.fits(claimed / factor)):
        return None

    # A loose tolerance fits many factors. The scatter about the best one says how well it is known.
    scatter = norm(weights * (seen / factor - truth.values)) / norm(weights * truth.values)
    blur = float((tolerance[clear] / np.abs(truth.values[clear])).min())
    within = min(0.05, 3 * scatter + blur / 8 if clear.sum() > 2 else blur)
    minus = "-" if factor < 0 else ""
    for n, fact, if_multiplied, if_divided in (*factors, *_COMMON_FACTORS):
        guesses = (n, f"{n:.6g} times", if_multiplied), (1 / n, f"1/{n:.6g} of", if_divided)
        for guess, words, cause in guesses:
            near = abs(guess / abs(factor) - 1) <= max(within, 2e-7)
            if near and truth.fits(claimed / math.copysign(guess, factor)):
                aside = f", and {fact}" if fact else ""
                return Pattern("scale", f"every entry is {minus}{words} the truth{aside}", cause)
    if np.count_nonzero(np.abs(claimed) > 1e-3 * np.abs(claimed).max()) < 2:
        return None  # any one number is a multiple of any other
    cause = "a constant factor lost in the chain rule"
    if abs(factor - 1) < 1e-3:
        cause = "an epsilon in one of the two, or a rounded constant"
    digits = max(3, min(7, round(-math.log10(max(scatter, 1e-7))) + 1))
    digits = max(digits, 2 - math.floor(math.log10(abs(factor - 1) or 1)))
    return Pattern("scale", f"every entry is {factor:.{digits}g} times the truth", cause)


def _partial(claimed: Vector, truth: Truth) -> Pattern | None:
    """Patterns among the entries that are known one by one."""
    known: Any = slice(len(truth.values) - len(truth.directions))
    wrong = truth.wrong(claimed)[known]
    got, true = truth.view(claimed)[known][wrong], truth.values[known][wrong]
    tolerance = np.broadcast_to(truth.tolerance, truth.values.shape)[known][wrong]
    if not wrong.any():
        return None
    if not got.any():
        cause = "entries that a loop, slice or mask leaves out, or that padding_idx freezes"
        return Pattern("zero", "the wrong entries are zero", cause)
    if (np.abs(got + true) <= tolerance).all():
        return Pattern("sign", "the wrong entries have the wrong sign", "a lost minus in a branch")
    limit = np.abs(claimed).max()
    # One entry at a round number is telling only among several smaller ones.
    is_round = math.isclose(float(f"{limit:.2g}"), limit, rel_tol=1e-12) and (
        np.unique(np.abs(claimed)).size > 3
    )
    at_limit = (np.abs(got) == limit) & (true / got > 1)
    if at_limit.all() and (np.unique(np.abs(true)).size > 1 or is_round):
        cause = "gradient clipping inside the backward pass"
        return Pattern("clipped", f"the wrong entries stop at ±{limit:.6g}", cause)
    return None
