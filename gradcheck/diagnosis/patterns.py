"""Names the way in which wrong numbers differ from the true ones.

Each pattern is a hypothesis about the truth, such as "the claim, transposed". It is named only if
it explains every measurement.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradcheck.core import policy
from gradcheck.core.vectors import Vector, dot, norm
from gradcheck.diagnosis.factors import COMMON, Factor, Shapes

_MOST_GUESSES, _LEAST_DIGITS = 3, 3
_VISIBLE = 1e-3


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

    def error(self, candidate: Vector) -> float:
        """The norm of its error as a share of the true norm, or 0 if that has no meaning."""
        part = (
            slice(None) if self.entries is None else slice(self.entries.size, self.entries.size + 2)
        )
        gap, size = norm((self.view(candidate) - self.values)[part]), norm(self.values[part])
        known = size > norm(np.broadcast_to(self.tolerance, self.values.shape)[part] * 1.0)
        return gap / size if known and math.isfinite(gap) else 0.0


def explain(claimed: Vector, truth: Truth) -> Pattern:
    """The first pattern that fits, among those that need no further call."""
    if not np.isfinite(claimed).all():
        return Pattern("non-finite", "", "an overflow, 0/0 or 0 * inf on the way")
    if not claimed.any():
        return Pattern("zero", "every entry is zero", "a gradient never computed, or detached")
    if truth.fits(-claimed):
        return Pattern("sign", "every entry has the wrong sign", "a lost minus, or b - a for a - b")
    return scale(claimed, truth) or _partial(claimed, truth) or Pattern("mismatch")


def any_of(fitting: list[Pattern]) -> Pattern:
    """Several guesses that the numbers cannot tell apart."""
    causes = list(dict.fromkeys(pattern.cause for pattern in fitting))[:_MOST_GUESSES]
    return fitting[0]._replace(cause="; or ".join(causes) + " (each fits)" * (len(causes) > 1))


def scale(
    claimed: Vector,
    truth: Truth,
    factors: Iterable[Factor] = (),
    shapes: Shapes | None = None,
    resized: Callable[[], Iterable[tuple[Shapes, float]]] = list,
) -> Pattern | None:
    """A constant factor. `resized` measures it again at other shapes, to tell guesses apart."""
    if (fit := _fit(claimed, truth)) is None:
        return None
    factor, within, scatter = fit
    guesses = [
        (guess, power)
        for guess in (*factors, *COMMON)
        for power in (1, -1)
        if abs(guess.value(shapes or {}) ** power / abs(factor) - 1) <= within
        and abs(guess.value(shapes or {}) - 1) > within
        and truth.fits(claimed / math.copysign(guess.value(shapes or {}) ** power, factor))
    ]
    for other, found in resized() if any(guess not in COMMON for guess, _ in guesses) else ():
        near = max(within, policy.FLOAT32.step)
        guesses = [(g, p) for g, p in guesses if abs(g.value(other) ** p / found - 1) <= near]
    minus, patterns = "-" if factor < 0 else "", []
    for guess, power in guesses:
        n, aside = guess.value(shapes or {}), f", and {guess.fact}" if guess.fact else ""
        words = f"{n:.6g} times" if power > 0 else f"1/{n:.6g} of"
        cause = guess.if_multiplied if power > 0 else guess.if_divided
        patterns.append(Pattern("scale", f"every entry is {minus}{words} the truth{aside}", cause))
    if patterns:
        return any_of(patterns)
    if np.count_nonzero(np.abs(claimed) > _VISIBLE * np.abs(claimed).max()) < 2:
        return None  # any one number is a multiple of any other
    cause, size = "a constant factor lost in the chain rule", max(abs(factor), 1 / abs(factor))
    if abs(factor - 1) < _VISIBLE:
        cause = "an epsilon in one of the two, or a rounded constant"
    elif size > 2 and abs(size / round(size) - 1) <= within < _VISIBLE:
        cause = f"a sum and a mean over {round(size)} items mixed up; or {cause}"
    digits = max(_LEAST_DIGITS, round(-math.log10(max(scatter, policy.FLOAT64.harmless))))
    digits = max(digits, 2 - math.floor(math.log10(abs(factor - 1) or 1)))
    return Pattern("scale", f"every entry is {factor:.{digits}g} times the truth", cause)


def _fit(claimed: Vector, truth: Truth) -> tuple[float, float, float] | None:
    """The factor by least squares, the share to which it is known, and the scatter about it."""
    seen = truth.view(claimed)
    tolerance = np.broadcast_to(truth.tolerance, seen.shape)
    trust = (tolerance.min() / tolerance) ** 2 if tolerance.all() else 1
    weights = trust * seen / np.abs(claimed).max()  # safe from overflow
    factor = float(np.divide(dot(weights, seen), dot(weights, truth.values)))
    clear = np.abs(truth.values) > 2 * tolerance
    if not (clear.any() and math.isfinite(factor) and factor and truth.fits(claimed / factor)):
        return None
    # A loose tolerance fits many factors. The scatter about the best one says how well it is known.
    scatter = norm(weights * (seen / factor - truth.values)) / norm(weights * truth.values)
    blur = float((tolerance[clear] / np.abs(truth.values[clear])).min())
    within = policy.ENTRY_MARGIN * scatter + blur / policy.OUTLIER if clear.sum() > 2 else blur
    return factor, min(max(within, policy.FLOAT32.eps), policy.STRAIGHT / 2), scatter


def _partial(claimed: Vector, truth: Truth) -> Pattern | None:
    """Patterns among the entries that are known one by one."""
    known: Any = slice(len(truth.values) - len(truth.directions))
    wrong = truth.wrong(claimed)[known]
    got, true = truth.view(claimed)[known][wrong], truth.values[known][wrong]
    tolerance = np.broadcast_to(truth.tolerance, truth.values.shape)[known][wrong]
    if not wrong.any():
        return None
    if not got.any():
        cause = "entries that a loop, slice or mask leaves out"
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
