"""The passing path: one central difference along a direction that covers every input.

Close agreement proves itself, since an error would have to cancel to ten digits. Anything else is
left for the ladder to analyse.
"""

from __future__ import annotations

import math

import numpy as np

from gradcheck.arrays import EPS, Vector
from gradcheck.claim import Claim
from gradcheck.measures import LEAST_FAULT, dot, extremes, norm
from gradcheck.probes import add_repeated, dot_repeated
from gradcheck.subject.slots import Slot

# For each dtype: the worst relative tolerance that is accepted, the number of directions, and by
# how much the stated resolution exceeds the tolerance to allow for an unlucky direction.
_RULES = {"float64": (1e-7, 1, 300), "float32": (4e-3, 2, 12)}


def glance(claim: Claim, slots: list[Slot]) -> dict[str, float]:
    """The resolution of each of these gradients that agrees closely."""
    if claim.dtype not in _RULES:
        return {}
    claim.subject.isolation.fill(False)
    found, outputs = _attempt(claim, slots, claim.dtype, 1.0)
    if outputs is not None:
        if claim.dtype == "float64" and outputs.size > 1 and _hides_float32(outputs, claim.y):
            found, _ = _attempt(claim, slots, "float32", 1.0)
        else:  # the step may have crossed a kink
            found, _ = _attempt(claim, slots, claim.dtype, 1 / 32)
    claim.subject.isolation.fill(True)
    return found


def _attempt(
    claim: Claim, slots: list[Slot], dtype: str, shrink: float
) -> tuple[dict[str, float], Vector | None]:
    """The resolutions or, after a disagreement, an output that was met."""
    worst, directions, margin = _RULES[dtype]
    x, g = claim.x, claim.g
    noise, parts = norm(claim.y), []
    for slot in slots:
        values, size = x[slot.span], norm(g[slot.span])
        # A sample that misses an outlier only makes the tolerance stricter.
        high, low = extremes(values if values.size < 50_000 else values[::251])
        scale = (high - low) / 4 if high - low > 1e-3 * abs(high) else abs(high) / 8
        if 1e-280 < size * (scale or 1) < 1e280:
            parts.append((slot, size, scale or 1.0))
            noise += size * max(high, -low) / 2
    if not parts:
        return {}, None
    # Inputs that would drown the others move less, within limits.
    signals = [size * scale for _, size, scale in parts]
    level = max(min(signals), max(signals) / 64)
    total = math.hypot(*(min(signal, level) for signal in signals))
    noise = EPS[dtype] * max(noise, total)
    h = min(0.05, 0.5 * (noise / total) ** (1 / 3)) * shrink
    tolerance = 2 * noise + 8 * h**3 * total
    sharpness = {
        slot.name: tolerance / (h * min(signal, level))
        for (slot, _, _), signal in zip(parts, signals, strict=True)
    }
    if not min(sharpness.values()) <= worst:
        return {}, None
    for _ in range(directions):
        claimed, moves = 0.0, []
        for (slot, size, scale), signal in zip(parts, signals, strict=True):
            step = h * scale * min(1, level / signal)
            for _ in range(8):  # a slope near zero would hide a wrong factor
                move = claim.probes.period(slot.form.length, step)
                slope = dot_repeated(g[slot.span], move)
                if abs(slope) > 0.2 * step * size:
                    break
            claimed += slope
            moves.append((slot.span, move))
        ahead = _output_after(claim, moves)
        behind = _output_after(claim, [(span, -move) for span, move in moves])
        behind -= ahead
        if not abs(dot(claim.u, behind) / 2 + claimed) <= tolerance:
            return {}, ahead
    return {n: max(4 * LEAST_FAULT, margin * s) for n, s in sharpness.items() if s <= worst}, None


def _output_after(claim: Claim, moves: list[tuple[slice, Vector]]) -> Vector:
    x = claim.x.copy() if len(moves) < len(claim.subject.slots) else np.empty(claim.x.size)
    for span, move in moves:
        add_repeated(claim.x[span], move, x[span])
    return claim.subject.forward(x, spare=True)


def _hides_float32(moved: Vector, y: Vector) -> bool:
    return bool((moved != y).any() and (moved.astype(np.float32) == moved).all())
