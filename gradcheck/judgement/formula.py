"""Rules on a gradient from the forward pass alone."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property
from itertools import islice

import numpy as np

from gradcheck import arrays, diagnosis
from gradcheck.arrays import LARGEST, REAL
from gradcheck.claim import Agreement, Claim, Disagreement, Doubt, Ruling, agreement, certain
from gradcheck.judgement.flushing import further_in, unless_constant, unless_flushed
from gradcheck.measures import WORST_ROUNDING, finite, harmless, norm, peak
from gradcheck.oracle.differences import Block, growth, measure, sharp, unless_overstepped
from gradcheck.oracle.glance import glance
from gradcheck.oracle.kinks import find_violation
from gradcheck.oracle.nearby import Neighbourhood
from gradcheck.oracle.survey import survey
from gradcheck.subject.slots import Slot

_SHARPEN = "give a twin with against=, or try inputs on which this gradient is larger"
_MOVE = "move the input into the interior of the function's domain"


def judge_formula(claim: Claim, slots: list[Slot]) -> dict[str, Ruling]:
    slots = [claim.subject.own(slot) for slot in slots]
    rulings: dict[str, Ruling] = {n: Agreement(r) for n, r in glance(claim, slots).items()}
    rest = [slot for slot in slots if slot.name not in rulings]
    if rest and norm(claim.subject.forward(claim.x) - claim.y) > 1e-3 * norm(claim.y):
        doubt = Doubt(
            "the forward pass gives another output each time it is called on the same input",
            "draw from the global generators of torch, NumPy or random, or pass your generator"
            " among the inputs: those are replayed for each call",
        )
        return rulings | {slot.name: doubt for slot in rest}
    point = _Point(claim, glanced=len(slots) == 1)
    for slot in rest:
        rulings[slot.name] = ruling = point.judge(slot)
        if isinstance(ruling, Disagreement):
            rulings[slot.name] = (
                _as_symmetric(claim, slot)
                or unless_constant(claim, slot)
                or unless_flushed(claim, slot, ruling, lambda c, s: _Point(c).judge(s))
                or ruling
            )
    return rulings


def judge_non_finite(claim: Claim, slot: Slot, twin_too: bool = False) -> Ruling:
    """NaN or infinity is a fault, unless the slope really is infinite there."""
    entries = np.flatnonzero(~np.isfinite(claim.g[slot.span]))
    steepest, kinked = growth(claim, slot, entries)
    representable = steepest < LARGEST[REAL[slot.form.dtype]] / 16
    if representable and claim.subject.infinite is None and not (kinked and twin_too):
        why = "the forward pass has a kink there" if kinked else "the forward pass is smooth there"
        return certain(diagnosis.not_finite_gradient(claim, slot, f"{why}, with finite slopes"))
    place = f"{slot.name}{list(slot.locate(int(entries[0]))) or ''}"
    return Doubt(f"the gradient at {place} is not finite, and the true slope may not be", _MOVE)


def judge_special(
    claim: Claim, slot: Slot, around: Neighbourhood, allowance: float = 0.0
) -> Ruling | None:
    """For a gradient that is right nearby: what is wrong at the point itself, if anything."""
    violation = find_violation(around, slot, allowance) if around else None
    if around and violation is None:
        return None
    if violation is not None:
        slope = max(map(abs, (violation.claimed, violation.low, violation.high)))
        if slope * max(1, peak(claim.x)) <= min(16 * claim.eps, 1e-5) * norm(claim.u * claim.y):
            return None  # all are what rounding leaves of zero
        entries = violation.entries - slot.span.start
        coarse = claim.eps > 1e-4 and around.source is claim.subject
        if coarse and entries.size > 1 and not violation.claimed * violation.low > violation.low**2:
            reason = f"`{slot.name}` has ties, and kinks too close for {claim.dtype} to part"
            return Doubt(reason, _SHARPEN)  # crediting each in full would overshoot
        if entries.size > 1 or growth(claim, slot, entries)[0] < np.inf:
            finding = diagnosis.invalid_at_kink(claim, slot, violation)
            return Disagreement(
                lambda: finding, abs(violation.claimed - violation.low), violation.jumps
            )
    return Doubt(f"the forward pass has no finite slope in `{slot.name}` at this input", _MOVE)


class _Point:
    """The analysis of one point, with what its inputs can share."""

    def __init__(self, claim: Claim, glanced: bool = False) -> None:
        self.claim, self.glanced = claim, glanced
        self._pairs: list[list[_Point]] = []
        self._unexplained: set[str] = set()
        """The inputs with a gap that was not believed, which a fault at this point alone leaves."""

    @cached_property
    def around(self) -> Neighbourhood:
        return Neighbourhood(self.claim, self.claim.subject)

    def beside(self) -> Iterator[list[_Point]]:
        """Pairs of points on opposite sides, clear of any kink or tie that this one is on.

        In half precision few random moves part a tie by enough for a step, so there are several.
        """
        eps = self.claim.eps
        for i, amplitude in enumerate([eps**0.2, *[0.6] * (6 if eps > 1e-4 else 0)]):
            if i == len(self._pairs):
                points = islice(self.claim.nearby(amplitude), 2)
                self._pairs.append([_Point(c) for x in points if (c := self.claim.attempt(x=x))])
            yield self._pairs[i]

    def judge(self, slot: Slot) -> Ruling:
        claim = self.claim
        if not finite(claim.g[slot.span]):
            return judge_non_finite(claim, slot)
        here = self._if_smooth(slot)
        if isinstance(here, Agreement) and (here.resolution or 0) <= 4 * sharp(claim):
            return here
        tied = isinstance(here, Disagreement) and np.unique(np.abs(claim.x)).size < claim.x.size
        suspect = isinstance(here, Doubt) or tied or slot.name in self._unexplained
        if not (suspect or self.around.jumps(slot)):
            return here
        return self._from_beside(slot, here)

    def _from_beside(self, slot: Slot, here: Ruling) -> Ruling:
        """At a kink, a tie or an edge: prove the formula beside it. The claim must lie between."""
        claim, wrong, proof = self.claim, isinstance(here, Disagreement), None
        at_stake = max(norm(claim.g[slot.span]), getattr(here, "gap", 0.0))
        for pair in self.beside():
            proven = []
            for point in pair:
                if isinstance(ruling := point._if_regular(slot), Disagreement):
                    return here if wrong else ruling
                if isinstance(ruling, Agreement):
                    proven.append(ruling)
            # Agreement where the gradient has died away says nothing about this point.
            if len(proven) == 2 and any(norm(p.claim.g[slot.span]) >= at_stake / 100 for p in pair):
                proof = max(proven, key=lambda a: a.resolution or 0)
                break
            if not self.around.jumps(slot):
                return here
        special = judge_special(claim, slot, self.around)
        if isinstance(special, Disagreement):  # proven or not, it contradicts its neighbours
            return special
        if wrong and special and claim.eps < 1e-10:  # a slope was measured, so there is one
            return here
        if proof:
            return special or proof
        reason = f"the gradient for `{slot.name}` changes too fast here to measure"
        return Doubt(reason, _SHARPEN) if wrong else here

    def _if_regular(self, slot: Slot) -> Ruling | None:
        if not finite(self.claim.g[slot.span]):
            return None
        ruling = self._if_smooth(slot)
        if isinstance(ruling, Disagreement) and self.around.jumps(slot) and self._repeatable(slot):
            return None if self.around.noise(slot) > ruling.gap / 16 else ruling  # on a kink again
        return ruling

    def _if_smooth(self, slot: Slot) -> Ruling:
        claim, g = self.claim, self.claim.g[slot.span]
        if not self.glanced and (close := glance(claim, [slot])):
            return Agreement(close[slot.name])
        blocks = measure(claim, slot)
        if blocks is None:
            return Doubt(f"the smallest move of `{slot.name}` leaves the function's domain", _MOVE)
        size, noise = norm(g), 0.0
        share = max(harmless(claim.dtype), *(self._hidden_rounding(b, size) for b in blocks))
        blocks = [self._unless_absorbed(slot, block, share) for block in blocks]
        blocks = [unless_overstepped(claim, slot, b, share * peak(g) / 2) for b in blocks]
        if not all(block.believable for block in blocks):
            self._unexplained.add(slot.name)
        gap = max((block.gap for block in blocks if block.wrong(0, 0)), default=0.0)
        # In a large input, one entry can be plainly wrong and barely move the norm.
        if gap > share * peak(g) / 2:
            noise = self.around.noise(slot)
            if not self._repeatable(slot, noise):
                noise = WORST_ROUNDING * size / 4
            truth = cache(lambda: survey(claim, slot, blocks, noise))
            if any(block.wrong(share, size, noise) for block in blocks) or (
                gap > 4 * noise and truth().wrong(g)[: -len(truth().directions) or None].any()
            ):
                source = "finite differences"
                return Disagreement(
                    lambda: diagnosis.wrong_gradient(claim, slot, truth(), source, claim), gap
                )
        tolerance = max(block.tolerance(noise) for block in blocks) + 3 * share * size
        ruling = agreement(claim, slot.name, tolerance, size, _SHARPEN)
        if isinstance(ruling, Agreement) and ruling.resolution and noise > 10 * share * size:
            note = f"the backward rounds away {noise / size:.0e} of the gradient for `{slot.name}`"
            return ruling._replace(note=note)
        return ruling

    def _unless_absorbed(self, slot: Slot, block: Block, share: float) -> Block:
        """A step of 1e-20 is lost in log(1 - p), so such a gap must also show further in."""
        claim = self.claim
        faint = block.gap * block.slopes[0].step <= 1e4 * claim.eps * peak(claim.u)
        if faint and block.wrong(share, size := norm(claim.g[slot.span])):
            inner = further_in(claim)
            there = _Point(inner).judge(slot) if inner else None
            if isinstance(there, Agreement) and (there.resolution or 0) * size < block.gap:
                return replace(block, believable=False)
        return block

    def _repeatable(self, slot: Slot, noise: float = np.inf) -> bool:
        """False if the backward's noise is large because it draws random numbers of its own."""
        claim, g = self.claim, self.claim.g[slot.span]
        if noise <= WORST_ROUNDING * norm(g) / 4:
            return True
        return norm(claim.subject.gradient(claim.x, claim.u)[slot.span] - g) <= 1e-3 * norm(g)

    def _hidden_rounding(self, block: Block, size: float) -> float:
        """A forward that rounds coarsely inside may have a backward that is biased as much."""
        outputs = norm(self.claim.u * self.claim.y)
        if not (size and outputs):
            return 0.0
        return min(block.error * block.slopes[0].step / outputs, block.error / size, 0.03)


def _as_symmetric(claim: Claim, slot: Slot) -> Agreement | None:
    """Cholesky and eigh read one triangle of a symmetric matrix, and give both a gradient."""
    shape = slot.form.shape
    if len(shape) < 2 or not shape[-1] == shape[-2] > 1:
        return None
    matrix, g = (arrays.shaped(v[slot.span], slot.form) for v in (claim.x, claim.g))
    eps = arrays.eps(claim.subject.leaves[slot.position].value)  # of the caller's own dtype
    if not np.abs(matrix - matrix.mT.conj()).max() <= 8 * eps * np.abs(matrix).max():
        return None
    below = np.tri(shape[-1], k=-1, dtype=bool)
    for unread in (below, below.T):
        x, folded = claim.x.copy(), claim.g.copy()
        arrays.write(x[slot.span], matrix + unread * np.abs(matrix).max(), slot.form)
        if np.array_equal(claim.subject.forward(claim.subject.held(x)), claim.y):
            arrays.write(folded[slot.span], g - g * unread + (g * unread).mT.conj(), slot.form)
            if close := glance(claim.with_gradient(folded), [slot]):
                note = f"the forward reads one triangle of `{slot.name}`, so it was kept symmetric"
                return Agreement(close[slot.name], note)
    return None
