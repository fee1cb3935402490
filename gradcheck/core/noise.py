"""The noise model: how far from the truth an honest gradient may lie.

Rounding changes when the input moves by a few units in the last place, and a fault does not. So
noise is measured by running again at jittered points. Saturation is the one loss that jitter
cannot see, and it has the one floor.
"""

from collections.abc import Iterator
from functools import cached_property
from operator import mul

from gradcheck.core import policy
from gradcheck.core.claim import Claim
from gradcheck.core.operator import Operator
from gradcheck.core.policy import Precision
from gradcheck.core.probes import Probes
from gradcheck.core.vectors import Slot, Vector, distance, held, norm, norm_of, pieces, rms, xp


def jittered(
    claim: Claim, share: float, count: int = policy.JITTERS, zeros: bool = True
) -> Iterator[Claim]:
    """The claim at inputs and cotangents that are moved by this share of themselves.

    Where that leaves the domain, they move towards zero.
    """
    for _ in range(count):
        u = held(claim.u * (1 + share * claim.probes.signed(claim.u)), claim.outputs)
        x = claim.moved(claim.scatter(share, zeros))
        there = claim.at(x, u)
        if there := there or claim.at(claim.moved(-abs(x - claim.x) * xp(x).sign(claim.x)), u):
            yield there
        del x, there  # each may be as large as a whole model


def response(claim: Claim, precision: Precision) -> tuple[Vector, Vector]:
    """Each entry's honest deviation, in the output and in the gradient, if the dtype were this.

    It is the root mean square response to one rounding of the inputs and cotangents.
    """
    others = jittered(claim, precision.eps)
    y, g, count = xp(claim.y).zeros_like(claim.y), xp(claim.g).zeros_like(claim.g), 0
    for there in others:
        for total, moved, here in (y, there.y, claim.y), (g, there.g, claim.g):
            for part in pieces(total):
                total[part] = xp(total).hypot(total[part], moved[part] - here[part])
        count += 1
    return y / max(count, 1) ** 0.5, g / max(count, 1) ** 0.5


def deviations(claim: Claim) -> dict[str, float]:
    """The norm of each gradient's `response` in its own dtype, without keeping the entries."""
    slots = claim.operator.slots

    def gaps(there: Claim) -> list[float]:
        return [distance(there.g[slot.span], claim.g[slot.span]) for slot in slots]

    found = list(map(gaps, jittered(claim, claim.precision.eps)))
    return {slot.name: rms(each[i] for each in found) for i, slot in enumerate(slots)}


def rounds_cotangent(operator: Operator, precision: Precision) -> bool:
    """Whether the backward pass is linear only to about this precision: v(1.5 u) != 1.5 v(u)."""
    try:
        tape = operator.call(operator.x)
        u = held(Probes(0).signed(tape.y), tape.outputs)
        g, other = tape.vjp(u), operator.call(operator.x).vjp(u * 1.5) / 1.5
    except Exception:
        return False
    least = policy.FLOAT32.negligible * norm(g)  # a smaller one may have lost digits by cancelling
    gaps = [(norm((g - other)[s.span]), norm(g[s.span])) for s in operator.slots]
    return any(
        precision.eps / policy.OUTLIER < gap / size < precision.loss_limit
        for gap, size in gaps
        if size > least
    )


def rounding(claim: Claim, touched: Vector | None = None) -> float:
    """One rounding of `u @ y`, or of the part of it that these outputs make."""
    y = claim.y if touched is None else claim.y * touched
    total = 0.0
    for slot in claim.outputs:
        eps, tiny = slot.precision.eps, slot.precision.tiny
        terms = norm_of(mul, claim.u[slot.span], y[slot.span])
        total += eps * (terms + tiny * slot.length**0.5) / 2
    return total


def _residue(precision: Precision) -> float:
    """The share of its terms that cancelling leaves. Half-precision code sums in float32."""
    return policy.OUTLIER * min(precision.eps, policy.FLOAT32.eps)


class Floors:
    """The sizes below which a gradient cannot be judged as a share of itself."""

    def __init__(self, claim: Claim) -> None:
        self._claim = claim
        self.excused = False
        """Whether a gap that stood out has been held against a floor."""

    @cached_property
    def livelier(self) -> Claim | None:
        """The claim where nothing saturates: inputs scaled to a modest size, constants moved.

        Whenever a floor rests on it, the formula is judged there too.
        """
        claim = self._claim
        displacement = special_entries(claim, everywhere=not any(claim.sizes.values()))
        for slot in claim.operator.slots:
            values, extent = claim.x[slot.span], claim.extents[slot.name]
            tiny = 0 < extent.peak < 1 / policy.OUTLIER
            factor = 0.5 / extent.peak if tiny else 1 / max(2.0, extent.peak)
            displacement[slot.span] *= factor
            displacement[slot.span] += values * (factor - 1)
        x = claim.moved(displacement)
        del displacement
        lively = claim.at(x, nearby=False)
        if lively is None or lively.effect > policy.FLOAT32.eps * norm(claim.u):
            return lively
        # If something else saturates it still, the gradient levels off, unlike at a pole.
        shrunk = (lively.x * (policy.DEEP_SHRINK**power - 1) for power in (1, 2))
        deep, deeper = (lively.at(lively.moved(move), nearby=False) for move in shrunk)
        revived = (
            deep and deeper and norm(deeper.g) / 2 <= norm(deep.g) > policy.OUTLIER * norm(lively.g)
        )
        return deep if revived else lively

    @cached_property
    def _constant(self) -> float:
        """If the function is a constant that comes about by cancelling, the size of its terms.

        They are as large as the output or, if that is itself only noise, are taken to be about 1.
        """
        claim, terms, share = self._claim, self._claim.output_size, policy.CANCELLED
        residue = policy.HIDDEN_ROUNDING if claim.precision is not policy.FLOAT64 else share
        if max(terms, claim.effect) <= residue * norm(claim.u):
            lively = self.livelier or claim
            noise = max(
                (
                    norm(claim.u * (c.y - lively.y))
                    for c in jittered(lively, claim.precision.jitter)
                ),
                default=0.0,
            )
            if max(terms, lively.output_size) <= policy.OUTLIER * noise or not lively.output_size:
                terms, share = norm(claim.u), residue
        if claim.effect > share * terms or (self.livelier or claim).effect > share * terms:
            return 0.0
        return terms

    def dust(self, name: str, precision: Precision) -> float:
        """What cancelling leaves of a gradient that is zero, beside the largest of the others."""
        share = _residue(precision)
        of_constant = (
            max(share, policy.CANCELLED) * self._constant / min(self._claim.extents[name].scale, 1)
        )
        return max(share * self._claim.reference(name), of_constant)

    def output_dust(self, precision: Precision) -> float:
        """What cancelling leaves of an output that is constant, and so rounds alike all around."""
        return _residue(precision) * self._constant

    def saturation(self, slot: Slot, precision: Precision) -> float:
        """The error that flushing explains: none, unless the gradient has died away."""
        least = precision.tiny * precision.eps * policy.CONFIDENCE * slot.length**0.5
        claim = self.livelier or self._claim
        lively = max(
            claim.sizes[slot.name], claim.reference(slot.name) * (precision.cotangents == 1)
        )
        self.excused = True
        flushed = precision.saturation * lively * self._has_died(slot)
        return max(least, self.dust(slot.name, precision), flushed)

    def last_digit(self, slot: Slot, precision: Precision) -> float:
        """What one saturated unit loses in `1 - h * h`: a factor common to all that it feeds."""
        lively = (self.livelier or self._claim).sizes[slot.name]
        self.excused = True
        return _residue(precision) * lively * self._has_died(slot)

    def _has_died(self, slot: Slot) -> bool:
        lively = self.livelier or self._claim
        return lively.sizes[slot.name] > policy.OUTLIER * self._claim.sizes[slot.name]

    def is_negligible(
        self, slot: Slot, bound: float, precision: Precision, by_differences: bool = False
    ) -> bool:
        """Whether a gradient this large hardly matters beside the others, or a livelier one."""
        if by_differences and precision.cotangents > 1:  # what they cannot see may well matter
            precision = policy.FLOAT32
        claim, name = self._claim, slot.name
        if bound <= max(precision.negligible * claim.reference(name), precision.tiny):
            return True
        if self._constant:
            return bound * claim.extents[name].reach <= policy.FLOAT64.negligible * self._constant
        return bound <= precision.negligible * (self.livelier or claim).reference(name)


def special_entries(claim: Claim, everywhere: bool = False) -> Vector:
    """A displacement of the inputs that are constant or have no gradient.

    A wrong formula is often right there: at a gain of one, at zero weights, at an optimum.
    """
    displacement = xp(claim.x).zeros_like(claim.x)
    for slot in claim.operator.slots:
        if everywhere or is_special(claim, slot):
            move = claim.probes.signed(displacement[slot.span])
            displacement[slot.span] = move * (policy.MOVE * claim.extents[slot.name].scale)
    return displacement


def is_special(claim: Claim, slot: Slot) -> bool:
    extent = claim.extents[slot.name]
    constant = extent.low == extent.high and (slot.length > 1 or extent.low in (0, 1))
    return constant or not claim.sizes[slot.name]
