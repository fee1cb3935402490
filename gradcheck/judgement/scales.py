"""Inputs whose entries have different units, as the parameters of a fit do.

At [1e13, 8e4] the first entry's gradient is lost in the norm of the two, although a change of 1% in
it counts as much. Such entries are measured again, against what a relative change does.
"""

from __future__ import annotations

from functools import partial
from itertools import islice

import numpy as np

from gradcheck import diagnosis
from gradcheck.claim import Claim, Disagreement
from gradcheck.measures import dot, norm, peak
from gradcheck.oracle.differences import Block, measure_block
from gradcheck.oracle.line import Entries
from gradcheck.oracle.survey import survey
from gradcheck.patterns import Pattern
from gradcheck.report import Finding
from gradcheck.subject.slots import Slot

_MOST_ENTRIES = 10_000
_HIDDEN = 300
"""Entries are measured again if the norm understates them by this factor."""
_LEAST_SHARE = 1e-4


def judge_large_entries(claim: Claim, slot: Slot) -> Disagreement | None:
    """For a gradient that agrees as a whole."""
    x, g = claim.x[slot.span], claim.g[slot.span]
    if not 1 < x.size <= _MOST_ENTRIES or claim.eps > 1e-10:
        return None
    size = norm(g)
    if not _HIDDEN * abs(dot(g, x)) < size * norm(x):  # a quick bound on what follows
        return None
    slot = claim.subject.own(slot)
    effect = max(norm(g * x), 1e-3 * norm(claim.u * claim.y))
    magnitude, top = np.abs(x), peak(x)
    while top * size > _HIDDEN * effect > 0:
        band = np.flatnonzero((magnitude <= top) & (magnitude > top / 100))
        if block := _wrong(claim, slot, band, effect / top):
            # On a kink or a tie the gap is gone nearby.
            beside = (claim.attempt(x=point) for point in islice(claim.nearby(1e-6), 2))
            if all(other and _wrong(other, slot, band, effect / top) for other in beside):
                return Disagreement(partial(_diagnose, claim, slot, block), block.gap)
        top = magnitude.max(where=magnitude <= top / 100, initial=0)
    return None


def _wrong(claim: Claim, slot: Slot, band: Entries, at_least: float) -> Block | None:
    size = max(at_least, norm(claim.g[slot.span][band]))
    block = measure_block(claim, slot, band, size)
    return block if block and block.wrong(_LEAST_SHARE, size) else None


def _diagnose(claim: Claim, slot: Slot, block: Block) -> Finding:
    alone = np.zeros_like(claim.g)
    alone[slot.span][block.entries] = claim.g[slot.span][block.entries]
    truth = survey(claim.with_gradient(alone), slot, [block], 0.0)
    pattern = Pattern("mismatch", "it is tiny beside the other entries, but its input is as large")
    what, sources = f"the gradient for `{slot.name}`", ("backward", "finite differences")
    actual = alone[slot.span]
    return diagnosis.wrong_values(
        slot, *diagnosis.of_loss(claim, actual, truth), what, sources, pattern
    )
