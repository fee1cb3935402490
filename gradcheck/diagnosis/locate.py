"""The truth about a wrong gradient, by differences: all of a small one, the worst of a large.

Bisection finds a wrong entry in a logarithmic number of calls. No Jacobian is built.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradcheck.core import policy
from gradcheck.core.claim import Claim
from gradcheck.core.vectors import Slot, Vector, dot, norm, placed, to_host, xp
from gradcheck.diagnosis.patterns import Truth
from gradcheck.oracles.differences import Estimate, Line, Terrain, sweep
from gradcheck.oracles.directions import Bundle

_EVERY_ENTRY = 48
"""Up to this many entries are all measured."""
_SAMPLED = 4


class Locator:
    """Measures chosen entries of one gradient."""

    def __init__(self, claim: Claim, slot: Slot, bundle: Bundle, terrain: Terrain) -> None:
        self.claim, self.slot, self._terrain = claim, slot, replace(terrain, surveyed=True)
        self._bundle = Bundle(claim, [slot], bundle.family)
        self._line = self._bundle.line(claim)
        found = sweep(self._line, self._terrain)
        self._guide = found or Estimate(terrain.pace, 0.0, np.inf)
        self._terrain.pace, self._entry_step = self._guide.step, 0.0
        effect = self._bundle.weighted[slot.name] * self._bundle.spans[slot.name]
        self._harmless = claim.precision.harmless * effect

    def truth(self) -> Truth:
        g, length = to_host(self.claim.g[self.slot.span]), self.slot.length
        if length <= _EVERY_ENTRY:
            entries, directions = np.arange(length), []
        else:
            largest = np.argpartition(-np.abs(g), _SAMPLED)[:_SAMPLED]
            spread = np.linspace(0, length - 1, _SAMPLED).astype(int)
            entries = np.unique([self._bisect(), *largest, *spread])
            directions = [self._line, self._bundle.line(self.claim)]
            if (
                self.claim.precision.cotangents > 1 and g.any()
            ):  # only along itself is it heard well
                length_of = norm(self._line.direction) / self.claim.sizes[self.slot.name]
                directions.append(
                    replace(
                        self._line, direction=self.claim.g * (self._line.direction != 0) * length_of
                    )
                )
        values, tolerances = [], []
        for entry in entries:
            line, span = self.entry_line(int(entry))
            gap, tolerance = self._measure_entry(line)
            values.append(g[entry] + gap / span)
            tolerances.append((tolerance + self._harmless / length**0.5) / abs(span))
        span = self._bundle.spans[self.slot.name]
        for line in directions:
            gap, tolerance = self._measure(line)
            values.append((dot(self.claim.g, line.direction) + gap) / span)
            tolerances.append((tolerance + self._harmless) / span)
        along = tuple(to_host(line.direction[self.slot.span]) / span for line in directions)
        return Truth(np.array(values), np.array(tolerances), entries if directions else None, along)

    def any_wrong(self, mask: NDArray[np.bool_]) -> bool:
        """Whether some entry among these is wrong."""
        gap, tolerance = self._measure(self._part(placed(mask, self.claim.x)))
        return not abs(gap) <= tolerance + self._harmless

    def column(self, entry: int) -> NDArray[Any] | None:
        """How each output changes with this entry."""
        line, span = self.entry_line(entry)
        secant = line.secant(self._guide.step)
        return to_host(secant.ahead - secant.behind) / (2 * secant.step * span) if secant else None

    def slope(self, direction: NDArray[Any]) -> NDArray[Any] | None:
        """How each output changes along a direction in this input."""
        size = float(np.abs(direction).max()) / self._bundle.spans[self.slot.name]
        full = xp(self.claim.x).zeros_like(self.claim.x)
        full[self.slot.span] = placed(direction / (size or 1), full)
        secant = Line(self.claim, full).secant(self._guide.step)
        return to_host(secant.ahead - secant.behind) * size / (2 * secant.step) if secant else None

    def entry_line(self, entry: int) -> tuple[Line, float]:
        line = self._range(entry, entry + 1)
        return line, float(line.direction[self.slot.span][entry]) or np.inf

    def _range(self, start: int, stop: int) -> Line:
        direction, first = xp(self.claim.x).zeros_like(self.claim.x), self.slot.span.start
        direction[first + start : first + stop] = self._line.direction[first + start : first + stop]
        return replace(self._line, direction=direction, local=True)

    def _part(self, mask: Vector) -> Line:
        direction = self._line.direction * 1
        direction[self.slot.span] *= mask
        return replace(self._line, direction=direction, local=True)

    def _measure_entry(self, line: Line) -> tuple[float, float]:
        """One entry stands a longer step than all together. The first sweep finds that step."""
        if self._guide.width <= policy.FLOAT32.step * abs(self._guide.gap):
            return self._measure(line)
        estimate, step = None, self._entry_step
        if not step:
            estimate = sweep(line, replace(self._terrain))
            self._entry_step = estimate.step if estimate else self._guide.step
        elif (long := line.secant(step * self.claim.precision.ratio)) and (
            short := line.secant(step)
        ):
            estimate = line.estimate(long, short)
        wobble = self._terrain.wobble / self._entry_step
        return (
            (estimate.gap, policy.CONFIDENCE * (estimate.width + wobble))
            if estimate
            else (0.0, np.inf)
        )

    def _measure(self, line: Line) -> tuple[float, float]:
        """The gap along the line, and how far that can be trusted."""
        guide = self._guide
        secant = line.secant(guide.step)
        return (secant.gap, policy.CONFIDENCE * guide.width) if secant else (0.0, np.inf)

    def _bisect(self) -> int:
        start, stop, whole = 0, self.slot.length, self._guide.gap
        while stop - start > 1:
            middle = (start + stop) // 2
            left = self._measure(self._range(start, middle))[0]
            if abs(left) >= abs(whole - left):
                stop, whole = middle, left
            else:
                start, whole = middle, whole - left
        return start
