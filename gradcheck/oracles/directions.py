"""Random directions over a group of inputs, weighted so that none hides another."""

import math
from collections.abc import Callable

from gradcheck.core import policy
from gradcheck.core.claim import Claim
from gradcheck.core.vectors import Slot, Vector, norm, xp
from gradcheck.oracles.differences import Line

Weights = Callable[[Claim, Slot], Vector | None]
"""A family of directions: how far each entry moves, in units of its input's scale, if not by 1."""


def uniform(claim: Claim, slot: Slot) -> None:
    return None


def graded(claim: Claim, slot: Slot) -> Vector | None:
    """Outliers move in proportion, so that entries in other units are judged on their own scale."""
    extent = claim.extents[slot.name]
    if not extent.has_outliers:
        return None
    return 1 + abs(claim.x[slot.span] - extent.centre) / extent.scale


def within_domain(claim: Claim, slot: Slot) -> Vector:
    """Each entry moves in proportion to its distance from 0 and ±1, where domains usually end."""
    size, scale = abs(claim.x[slot.span]), claim.extents[slot.name].scale
    room = xp(size).minimum(size, abs(size - 1))
    return xp(size).where(room == 0, min(1.0, 1 / scale), room / scale)


class Bundle:
    """Directions of one family that move these inputs and no others."""

    def __init__(self, claim: Claim, slots: list[Slot], family: Weights) -> None:
        self.slots, self.family = slots, family
        self.weights = {slot.name: family(claim, slot) for slot in slots}
        self.spans = {slot.name: claim.extents[slot.name].scale for slot in slots}
        """How far a step of 1 moves an entry of weight 1."""
        self.weighted = {
            s.name: claim.sizes[s.name]
            if (w := self.weights[s.name]) is None
            else norm(claim.g[s.span] * w)
            for s in slots
        }
        """The size of each gradient, with its entries weighted."""
        effects = {
            name: e for name, size in self.weighted.items() if (e := size * self.spans[name])
        }
        if len(effects) > 1:
            level = math.sqrt(min(effects.values())) * math.sqrt(max(effects.values()))
            most = claim.precision.ratio
            for name, effect in effects.items():
                self.spans[name] *= min(max(level / effect, 1 / most), most)
        sizes = self.weighted if family is within_domain else claim.sizes
        heard = [sizes[name] * span for name, span in self.spans.items()]
        self.unit = min(h for h in heard if h >= max(heard) / policy.OUTLIER or math.isnan(h))
        """The slope that the weakest of the inputs that can be heard together would make."""
        self._longest = (
            min(claim.extents[name].reach / span for name, span in self.spans.items()) / 2
        )

    def line(self, claim: Claim, part: Vector | None = None) -> Line:
        """A fresh one. `part` is a mask of the entries of a single input that may move."""
        whole = len(self.slots) == len(claim.operator.slots)
        direction = (xp(claim.x).empty_like if whole else xp(claim.x).zeros_like)(claim.x)
        one_sided = False
        for slot in self.slots:
            values, move = claim.x[slot.span], direction[slot.span]
            xp(move).multiply(claim.probes.signed(move), self.spans[slot.name], out=move)
            if (weights := self.weights[slot.name]) is not None:
                move *= weights
            if self.family is within_domain and (edge := (values == 0) | (abs(values) == 1)).any():
                inward = abs(move) * ((values == 0) * 1.0 - values)
                move[...], one_sided = xp(move).where(edge, inward, move), True
            if part is not None:
                move *= part
        direction = claim.operator.admissible(direction)
        return Line(claim, direction, self._longest, one_sided, local=part is not None)
