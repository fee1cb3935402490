"""Finds wrong entries by bisection, and measures enough of the truth to name a pattern."""

from __future__ import annotations

import math

import numpy as np

from gradcheck.claim import Claim
from gradcheck.measures import harmless, norm, peak
from gradcheck.oracle.differences import Block
from gradcheck.oracle.ladder import CONFIDENCE
from gradcheck.oracle.line import Line
from gradcheck.patterns import Truth
from gradcheck.subject.slots import Slot

_FEW = 32
"""Up to this many entries are each measured; of more, a sample."""


def survey(claim: Claim, slot: Slot, blocks: list[Block], noise: float) -> Truth:
    """Single entries, among them one that is wrong, and the projections already measured."""
    g = claim.g[slot.span]
    share = harmless(claim.dtype)
    worst = max(blocks, key=lambda block: block.scores(share, norm(g), noise).max())
    measured: dict[int, tuple[float, float]] = {}
    for block in blocks if g.size <= _FEW else [worst]:
        chosen = block.entries
        if chosen.size > _FEW:
            extremes = [g[chosen].argmax(), g[chosen].argmin()]
            others = claim.probes.rng.integers(chosen.size, size=4)
            chosen = np.unique([_bisect(claim, slot, block, noise), *chosen[[*extremes, *others]]])
        for entry in chosen:
            line = Line(claim, slot, np.array([entry]), np.ones(1))
            if slope := line.slope(block.slopes[0].step):
                part = math.sqrt(max(line.reached.sum(), 1) / max(block.reach, 1))
                error = max(slope.error, block.error * min(part, 1)) + noise / math.sqrt(g.size)
                measured[int(entry)] = g[entry] + slope.gap, CONFIDENCE * error
    entries = sorted(measured)
    pairs = [measured[entry] for entry in entries]
    largest = max([peak(g), *(abs(value) for value, _ in pairs)])
    pairs = [(value, error + share * largest) for value, error in pairs]
    directions = []
    if len(entries) < g.size:
        for block in blocks:
            for direction, slope, claimed in zip(
                block.directions, block.slopes, block.claimed, strict=True
            ):
                directions.append(np.zeros(g.size))
                directions[-1][block.entries] = direction
                value = claimed + slope.gap
                pairs.append(
                    (value, CONFIDENCE * (slope.error + noise) + share * max(abs(value), norm(g)))
                )
    values, tolerance = np.array(pairs).reshape(-1, 2).T
    return Truth(values, tolerance, np.array(entries, np.intp), tuple(directions))


def _bisect(claim: Claim, slot: Slot, block: Block, noise: float) -> int:
    """Follow the half with the larger gap. Gaps add up, so only one half needs measuring."""
    telling = int(block.scores(0.0, 0.0, noise).argmax())
    entries, direction, slope = block.entries, block.directions[telling], block.slopes[telling]

    def gap_of(count: int, plain: bool) -> float:
        line = Line(claim, slot, entries[:count], direction[:count])
        measured = line.rung(slope.step / line.ratio) if plain else line.slope(slope.step)
        return measured.gap if measured else 0.0

    gap = gap_of(entries.size, plain=True)
    plain = abs(gap - slope.gap) < 0.01 * abs(slope.gap)  # else it takes extrapolation
    gap = gap if plain else slope.gap
    while entries.size > 1:
        half = entries.size // 2
        left = gap_of(half, plain)
        keep = slice(half) if abs(left) >= abs(gap - left) else slice(half, None)
        entries, direction, gap = entries[keep], direction[keep], max(left, gap - left, key=abs)
    return int(entries[0])
