"""The slope of the forward pass along one line, with its error, from a sweep of steps.

Long steps suffer from curvature and kinks, short ones from rounding. Nothing is assumed about
where one ends and the other begins, so float32 that hides inside float64 shows for what it is.
Errors are norms over all outputs: under a random cotangent, that is the deviation of their sum.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from gradcheck.core import noise, policy
from gradcheck.core.claim import Claim
from gradcheck.core.policy import CONFIDENCE
from gradcheck.core.vectors import Vector, dot, held, norm, peak, xp


@dataclass
class Secant:
    """A central difference. `gap` is its slope less the claimed one."""

    step: float
    gap: float
    ahead: Vector
    behind: Vector


class Estimate(NamedTuple):
    """What two neighbouring steps say of the slope."""

    step: float
    gap: float
    blur: float
    """Truncation and rounding."""
    kink: float = 0.0
    """Half of the jump between the slopes on either side, as a norm over the outputs."""
    bend: float = 0.0
    """The same for their sum, with its sign: the slopes are the estimate ± this."""
    signal: float = 0.0
    """The norm of the slope over the outputs."""
    swing: float = 0.0
    """How far the outputs have moved on both sides together."""
    lasting: bool = False
    """Whether the kink is the same at both steps, and so lies at the point itself."""

    @property
    def width(self) -> float:
        return self.blur + self.kink

    @property
    def stands_out(self) -> bool:
        return abs(self.gap) > CONFIDENCE * self.width


@dataclass
class Terrain:
    """What the sweeps at one point have learnt, which spares later ones the search."""

    pace: float
    """The last step that served."""
    width: float = 0.0
    """The error at that step, as a share of the slope."""
    wobble: float = 0.0
    """Rounding of `u @ y` beyond what its dtype declares."""
    surveyed: bool = False
    """Whether some sweep has covered all steps."""


@dataclass(eq=False)
class Line:
    claim: Claim
    direction: Vector
    longest: float = 0.5
    one_sided: bool = False
    """Only steps ahead stay inside the domain."""
    local: bool = False
    """It moves few entries, so outputs that stay as they are add no rounding."""
    left_domain: bool = False

    def secant(self, step: float) -> Secant | None:
        claim, move = self.claim, self.direction * step
        far = claim.x + 2 * move if self.one_sided else claim.x - move
        move += claim.x
        near, far = held(move, claim.operator.slots), held(far, claim.operator.slots)
        if self.one_sided:  # the parabola through three points, continued backwards
            claimed = dot(claim.g, 4 * (near - claim.x) - (far - claim.x))
        else:
            claimed = dot(claim.g, near - far)
        ahead, behind = claim.operator.value(near), claim.operator.value(far)
        if ahead is not None and behind is not None:
            behind = behind - 3 * (ahead - claim.y) if self.one_sided else behind
            gap = (dot(claim.u, ahead - behind) - claimed) / (2 * step)
            if math.isfinite(gap):
                return Secant(step, gap, ahead, behind)
        self.left_domain = True
        return None

    def estimate(self, long: Secant, short: Secant) -> Estimate:
        """Richardson's extrapolation: a slope's error falls as step**2, and curvature as step."""
        u, y, ratio = self.claim.u, self.claim.y, long.step / short.step
        slopes = [u * (s.ahead - s.behind) / (2 * s.step) for s in (long, short)]
        bends = [u * ((s.ahead - y) + (s.behind - y)) / (2 * s.step) for s in (long, short)]
        jump = (ratio * bends[1] - bends[0]) / (ratio - 1)
        touched = (long.ahead != y) | (long.behind != y) if self.local else None
        local = touched is not None and bool(touched.any())
        floor = (noise.rounding(self.claim, touched) if local else self.rounding) / short.step
        blur = max(norm(slopes[0] - slopes[1]), abs(long.gap - short.gap)) + floor
        swing = norm(bends[0]) * long.step
        kink, bend = norm(jump), float(jump.sum())
        lasting = kink > CONFIDENCE * (blur + norm(bends[0] - bends[1]) / ratio)
        gap = short.gap + (short.gap - long.gap) / (ratio**2 - 1)
        return Estimate(short.step, gap, blur, max(kink, abs(bend)), bend, norm(slopes[1]), swing, lasting)

    @cached_property
    def rounding(self) -> float:
        return noise.rounding(self.claim)

    @cached_property
    def shortest(self) -> float:
        """The step at which some entry would move by only a few units in its last place."""
        least, where = 0.0, xp(self.direction).where
        for slot in self.claim.operator.slots:
            move, values = self.direction[slot.span], self.claim.x[slot.span]
            least = max(least, slot.precision.eps * peak(where(move != 0, values / move, 0.0)))
        return max(least, self.claim.precision.eps / CONFIDENCE)

    @cached_property
    def magnitude(self) -> float:
        """The size of the terms that make up `u @ y`, which may have cancelled."""
        return self.claim.output_size + norm(self.claim.g * self.claim.x)


def sweep(
    line: Line,
    terrain: Terrain,
    enough: float = 0.0,
    first: Secant | None = None,
    kinks: bool = False,
) -> Estimate | None:
    """The estimate that can be trusted most. None if no step shows the forward pass as a line.

    It stops where gap and width are below `enough`, or on a kink at the point itself. With `kinks`,
    a kink is expected and is no error.
    """
    ratio = line.claim.precision.ratio
    start = first.step if first else min(max(terrain.pace, line.shortest * ratio), line.longest)
    first = first or line.secant(start)
    found: list[Estimate] = []
    best = None
    for factor in 1 / ratio, ratio:
        last, step, idle = first, start * factor, 0
        while (step >= line.shortest or not found) if factor < 1 else step <= line.longest:
            secant = line.secant(step)
            if secant and last:
                new = line.estimate(*((last, secant) if factor < 1 else (secant, last)))
                if new.lasting and not kinks and factor < 1:
                    return new
                found.append(new._replace(kink=0.0) if kinks and new.lasting else new)
                best = _most_trusted(line, terrain, found)
                if best and abs(best.gap) + best.width <= enough:
                    return best
                idle = 0 if best is None or best.step == new.step else idle + 1
                if best and terrain.surveyed and abs(best.gap) > CONFIDENCE**2 * best.width:
                    return best
                if best and idle > 1 and not best.stands_out and _is_fine(best):
                    break
            elif step < line.shortest:
                break
            last, step = secant, step * factor
    terrain.surveyed |= bool(best and best.stands_out)
    return best


def _is_fine(estimate: Estimate) -> bool:
    return estimate.width <= policy.STRAIGHT**2 * estimate.signal


def _most_trusted(line: Line, terrain: Terrain, found: list[Estimate]) -> Estimate | None:
    rising = sorted(found)
    terrain.wobble = max(terrain.wobble, _hidden_rounding(line, rising))
    quiet = max(policy.HIDDEN_ROUNDING, line.claim.precision.loss_limit)
    credible: list[Estimate] = []
    disturbance = terrain.wobble
    widths = [estimate.width for estimate in rising]
    falls = [a * line.claim.precision.ratio < b for a, b in pairwise(widths)]
    for i, estimate in enumerate(rising):  # what disturbs a short step also disturbs a longer one
        disturbance = max(disturbance, estimate.width * estimate.step)
        estimate = estimate._replace(blur=disturbance / estimate.step - estimate.kink)
        straight = estimate.width <= policy.STRAIGHT * estimate.signal
        constant = disturbance <= max(quiet * (line.magnitude + estimate.swing), CONFIDENCE * line.rounding)
        converging = falls[i : i + 2] == [True, True]
        overstepped = any(
            abs(estimate.gap - shorter.gap) > CONFIDENCE * (estimate.width + shorter.width)
            for shorter in credible
        )
        if (straight or constant or converging) and not overstepped and math.isfinite(estimate.width):
            credible.append(estimate)
    return min(credible, key=lambda estimate: estimate.width, default=None)


def _hidden_rounding(line: Line, rising: list[Estimate]) -> float:
    """The height of the stairs, if short steps look clean only because rounding absorbs them.

    Curvature fades as step**2 and a kink's disturbance as step. A stair's stays as it is, and then
    vanishes at once. High ones must add up to a ramp, and those between whole numbers are meant.
    """
    ratio, stairs = line.claim.precision.ratio, 0.0
    heights = [estimate.width * estimate.step for estimate in rising]
    for i in range(2, len(rising) - 1):
        abrupt = heights[i - 2] * ratio**2 * policy.OUTLIER < heights[i - 1]
        if abrupt and heights[i + 1] < heights[i] * ratio**policy.LEVEL:
            ramp = any(e.width <= policy.STRAIGHT * e.signal for e in rising[i:])
            most = 2 * policy.BFLOAT16.eps if ramp else policy.HIDDEN_ROUNDING
            stairs = max(stairs, heights[i] * (heights[i] <= most * line.magnitude))
    y = line.claim.y
    return 0.0 if stairs and peak(y) > 1 and bool((y == y.round()).all()) else stairs
