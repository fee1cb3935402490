"""The slope of the forward pass along one line, with its error, from a sweep of steps.

Long steps suffer from curvature and kinks, short ones from rounding. Nothing is assumed about
where one ends and the other begins, so float32 that hides inside float64 shows for what it is.
Errors are norms over all outputs: under a random cotangent, that is the deviation of their sum.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from operator import mul
from typing import Literal, NamedTuple

from gradcheck.core import noise, policy
from gradcheck.core.claim import Claim
from gradcheck.core.policy import CONFIDENCE
from gradcheck.core.vectors import (
    Vector,
    dot,
    dot_of_gap,
    held,
    norm,
    norm_of,
    peak,
    pieces,
    piecewise,
    xp,
)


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
    quiet: float = 0.0
    """The least disturbance of `u @ y` at any step that served."""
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
        claim = self.claim
        near, far = self._point(step), self._point(2 * step if self.one_sided else -step)
        if self.one_sided:  # the parabola through three points, continued backwards
            claimed = dot(claim.g, 4 * (near - claim.x) - (far - claim.x))
        else:
            claimed = dot_of_gap(claim.g, near, far)
        ahead = claim.operator.value(near)
        del near  # a whole model's parameters, perhaps
        behind = claim.operator.value(far)
        if ahead is not None and behind is not None:
            behind = behind - 3 * (ahead - claim.y) if self.one_sided else behind
            gap = (dot_of_gap(claim.u, ahead, behind) - claimed) / (2 * step)
            if math.isfinite(gap):
                return Secant(step, gap, ahead, behind)
        self.left_domain = True
        return None

    def _point(self, step: float) -> Vector:
        point = piecewise(lambda x, move: x + move * step, self.claim.x, self.direction)
        return held(point, self.claim.operator.slots)

    def estimate(self, long: Secant, short: Secant) -> Estimate:
        """Richardson's extrapolation: a slope's error falls as step**2, and curvature as step."""
        y, ratio = self.claim.y, long.step / short.step
        *norms, bends = zip(*(self._compare(long, short, part) for part in pieces(y)), strict=True)
        signal, apart, swing, unsteady, kink = (math.hypot(*each) for each in norms)
        touched = (long.ahead != y) | (long.behind != y) if self.local else None
        local = touched is not None and bool(touched.any())
        floor = (noise.rounding(self.claim, touched) if local else self.rounding) / short.step
        blur, bend = max(apart, abs(long.gap - short.gap)) + floor, sum(bends)
        lasting = kink > CONFIDENCE * (blur + unsteady / ratio)
        gap = short.gap + (short.gap - long.gap) / (ratio**2 - 1)
        return Estimate(
            short.step, gap, blur, max(kink, abs(bend)), bend, signal, swing * long.step, lasting
        )

    def _compare(self, long: Secant, short: Secant, part: slice) -> tuple[float, ...]:
        """For some outputs, the norms that an estimate is made of, and the sum of their jumps."""
        u, y, ratio = self.claim.u[part], self.claim.y[part], long.step / short.step
        slopes, bends = [], []
        for secant in long, short:
            ahead, behind = secant.ahead[part] - y, secant.behind[part] - y
            weights = u / (2 * secant.step)
            slopes.append(weights * (ahead - behind))
            bends.append(weights * (ahead + behind))
        jump = (ratio * bends[1] - bends[0]) / (ratio - 1)
        vectors = slopes[1], slopes[0] - slopes[1], bends[0], bends[0] - bends[1], jump
        return *map(norm, vectors), float(jump.sum())

    @cached_property
    def rounding(self) -> float:
        return noise.rounding(self.claim)

    @cached_property
    def shortest(self) -> float:
        """The step at which some entry would move by only a few units in its last place."""
        least, where = 0.0, xp(self.direction).where
        for slot in self.claim.operator.slots:
            move, values = self.direction[slot.span], self.claim.x[slot.span]
            for part in pieces(move):
                ratios = where(move[part] != 0, values[part] / move[part], 0.0)
                least = max(least, slot.precision.eps * peak(ratios))
        return max(least, self.claim.precision.eps / CONFIDENCE)

    @cached_property
    def magnitude(self) -> float:
        """The size of the terms that make up `u @ y`, which may have cancelled."""
        return self.claim.output_size + norm_of(mul, self.claim.g, self.claim.x)


def sweep(
    line: Line,
    terrain: Terrain,
    enough: float = 0.0,
    first: Secant | None = None,
    kink: Literal["error", "stop", "expected"] = "error",
) -> Estimate | None:
    """The estimate that can be trusted most. None if no step shows the forward pass as a line.

    It walks down from the last step that served, and then up, until gap and width are below
    `enough`. A kink at the point itself is an error like any other, or ends it with an estimate
    that is `lasting`, or is expected and no error.
    """
    ratio = line.claim.precision.ratio
    start = first.step if first else min(max(terrain.pace, line.shortest * ratio), line.longest)
    first = first or line.secant(start)
    found: list[Estimate] = []
    best = None
    for downwards in True, False:
        for new in _walk(line, start, first, downwards):
            found.append(new._replace(kink=0.0) if new.lasting and kink == "expected" else new)
            settled = len(found) > 1 and found[-2].lasting and new.step <= policy.FLOAT64.beside
            if kink == "stop" and settled and _is_at_the_point(new, found):
                return new
            if (best := _most_trusted(line, terrain, found)) is None:
                continue
            clear = terrain.surveyed and abs(best.gap) > CONFIDENCE**2 * best.width
            if abs(best.gap) + best.width <= enough or (clear and _is_fine(best)):
                return best._replace(lasting=False)
            if not best.stands_out and _is_past_the_best(line, terrain, new, best, downwards):
                break
        if kink == "stop" and (seen := [e for e in found if _is_at_the_point(e, found)]):
            return min(seen)
    terrain.surveyed |= bool(best and best.stands_out)
    # Among other kinks close by, this one shows only as most of an error that will not go.
    return best and best._replace(
        lasting=kink == "stop"
        and best.blur < best.kink > policy.STRAIGHT * best.signal / 2
        and abs(best.gap) > best.width
    )


def _walk(line: Line, step: float, last: Secant | None, downwards: bool) -> Iterator[Estimate]:
    ratio = line.claim.precision.ratio
    while (step >= line.shortest) if downwards else (step * ratio <= line.longest):
        step = step / ratio if downwards else step * ratio
        secant = line.secant(step)
        if secant and last:
            yield line.estimate(last, secant) if downwards else line.estimate(secant, last)
        last = secant


def _is_at_the_point(estimate: Estimate, found: list[Estimate]) -> bool:
    """A kink that no shorter step shows to be a tight bend, or to lie a little way off."""
    shorter = (other for other in found if other.step < estimate.step)
    return estimate.lasting and all(estimate.kink < 2 * other.width for other in shorter)


def _is_past_the_best(
    line: Line, terrain: Terrain, new: Estimate, best: Estimate, downwards: bool
) -> bool:
    """Shorter steps cannot help once only rounding is left, nor longer ones once they bend."""
    quiet = CONFIDENCE * max(line.rounding, terrain.quiet)
    if downwards and new.width * new.step <= quiet:
        return True
    return _is_fine(best) and new.width > best.width * line.claim.precision.ratio**0.5


def _is_fine(estimate: Estimate) -> bool:
    return estimate.width <= policy.STRAIGHT**2 * estimate.signal


def _most_trusted(line: Line, terrain: Terrain, found: list[Estimate]) -> Estimate | None:
    rising = sorted(found)
    terrain.wobble = max(terrain.wobble, _hidden_rounding(line, rising))
    precision = line.claim.precision
    quiet = max(
        policy.HIDDEN_ROUNDING,
        min(precision.eps**0.5, policy.FLOAT32.loss_limit),
        CONFIDENCE * precision.eps,
    )
    residue = max(
        (
            e.width * e.step
            for e in rising
            if e.step <= min(precision.jitter, policy.FLOAT32.jitter)
        ),
        default=0.0,
    )
    credible: list[Estimate] = []
    disturbance = terrain.wobble
    widths = [estimate.width for estimate in rising]
    falls = [a * line.claim.precision.ratio < b for a, b in pairwise(widths)]
    for i, estimate in enumerate(rising):  # what disturbs a short step also disturbs a longer one
        disturbance = max(disturbance, estimate.width * estimate.step)
        estimate = estimate._replace(blur=disturbance / estimate.step - estimate.kink)
        straight = estimate.width <= policy.STRAIGHT * estimate.signal
        constant = disturbance <= max(
            quiet * (line.magnitude + estimate.swing), CONFIDENCE * max(line.rounding, residue)
        )
        converging = falls[i : i + 2] == [True, True]
        overstepped = any(
            abs(estimate.gap - shorter.gap) > CONFIDENCE * (estimate.width + shorter.width)
            for shorter in credible
        )
        if (
            (straight or constant or converging)
            and not overstepped
            and math.isfinite(estimate.width)
        ):
            credible.append(estimate)
    return min(credible, key=lambda estimate: estimate.width, default=None)


def _hidden_rounding(line: Line, rising: list[Estimate]) -> float:
    """The height of the stairs, if short steps look clean only because rounding absorbs them.

    Between them and the long steps, which span many stairs, the error has a hump. So has that of a
    fine ripple, but that one sets in gradually, as step**2. High stairs must add up to a ramp, and
    those between whole numbers are meant.
    """
    widths, square = [estimate.width for estimate in rising], line.claim.precision.ratio**2
    humps = [
        i
        for i in range(1, len(widths) - 1)
        if widths[i] > 2 * CONFIDENCE * max(min(widths[:i]), min(widths[i:]))
    ]
    if not humps:
        return 0.0
    top = max(humps, key=widths.__getitem__)
    gradual = [
        a * square / CONFIDENCE < b < a * square * CONFIDENCE
        for a, b in pairwise(widths[: top + 1])
    ]
    if any(a and b for a, b in pairwise(gradual)):
        return 0.0
    best = min(range(top, len(widths)), key=widths.__getitem__)
    height, y = widths[best - 1] * rising[best - 1].step, line.claim.y
    ramp = widths[best] <= policy.STRAIGHT * rising[best].signal
    ramp &= rising[best].step <= 1 or not rising[best].stands_out
    most = (
        2 * policy.BFLOAT16.eps * line.magnitude
        if ramp
        else policy.HIDDEN_ROUNDING * line.claim.output_size
    )
    meant = peak(y) > 1 and bool((y == y.round()).all())
    return height if height <= most and not meant else 0.0
