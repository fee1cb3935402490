"""How far rounding can take two runs apart in one step. All here are bounds, and none a verdict.

A value's gap has three sources: the rounding of this step's arithmetic, what it inherits from the
gaps of earlier steps and, for a weight, what the optimiser makes of its gradient's gap.
"""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from statistics import median_high

from gradcheck.training import policy
from gradcheck.training.precision import Precision
from gradcheck.training.track import Track, norm, peak, ratio, recent
from gradcheck.training.values import EPS


class History:
    """What the accepted steps have shown of both runs as a whole, as shares."""

    def __init__(self) -> None:
        self.drifts, self.levels = recent(), recent()
        """How far the weights were apart, and any gradient."""
        self.passed = self.worst_passed = 0.0
        """The widest gap in a gradient's entries, lately and ever, which an optimiser passes on."""


class Noise:
    """The bounds for one step."""

    def __init__(self, tracks: Sequence[Track], precision: Precision, past: History) -> None:
        self.tracks, self.precision, self.past = tracks, precision, past
        self.rules = policy.ARITHMETIC[precision.dtype]
        fine = "float32" if precision.half else precision.dtype
        self.fine_eps, self.fine_rules = EPS[fine], policy.ARITHMETIC[fine]
        self.kink = 0.0
        """The share that this step's kinks may add to any value."""

        self.gradients = [t for t in tracks if t.role == "gradient"]
        sizes = [t.now.size for t in tracks if t.units and not t.carried and t.longest] or [0.0]
        self.terms = max((t.now.size for t in self.gradients), default=median_high(sizes))
        """The size of the terms that a gradient sums: the largest gradient's, or a likely one's."""
        self.any_terms = max(self.terms, min(1, max((t.now.size for t in tracks), default=0.0)))
        """Near an optimum all gradients are small, and their terms as large as any value, to 1."""

        self.drift = max(past.drifts)
        weights = [t for t in tracks if t.role == "weight" and t.now.start]
        if weights and max(weights, key=lambda t: t.length).late:  # they gave this step's gradient
            self.drift = max(self.drift, self._drift())
        self.level = max(self.drift, *past.levels)

    @cached_property
    def layers(self) -> list[Track]:
        """The matrices that show this step's backward pass: gradients or, failing them, all."""
        matrices = [t for t in self.tracks if t.matrix and t.own.length]
        if not self.gradients:
            return matrices
        # A small last layer has too few signs to be matched with its gradient.
        unmatched = {t.shape for t in matrices if t.role == "state"}
        likely = [t for t in matrices if t.role == "other" and t.shape in unmatched and t.now.gap]
        return [t for t in matrices if t.role == "gradient"] + likely

    @cached_property
    def shared(self) -> float:
        """The share by which their gaps may have changed a norm over them all, as in clipping."""
        fits = [t.own for t in self.layers]
        return ratio(math.hypot(*(f.rest for f in fits)), math.hypot(*(f.length for f in fits)))

    @cached_property
    def calmest(self) -> float:
        """The least share by which any of them is off, apart from such a factor."""
        return min((t.own.rest / t.own.length for t in self.layers), default=0.0)

    @cached_property
    def adaptive(self) -> bool:
        """Whether the optimiser divides each entry of a gradient by its own size, as Adam does."""
        moving = [t for t in self.tracks if t.updated]
        return any(t.even for t in [t for t in moving if t.length >= policy.MANY_ENTRIES] or moving)

    @cached_property
    def lag(self) -> float:
        """The share by which updates differ if one run is merely ahead of the other on their path:
        the steps by which it leads, times the share by which an update changes in a step."""
        moved = [t for t in self.tracks if t.updated and t.now.stride]
        leads = (ratio(norm(t.now.difference - t.now.added), t.now.pace.length) for t in moved)
        turns = (ratio(norm(t.now.move - t.last_move), t.now.pace.length) for t in moved)
        return max(leads, default=0.0) * max(turns, default=0.0) + self.past.passed

    def cancellation(self, track: Track, utmost: bool = False) -> float:
        """What rounding leaves of a sum that cancels, as a bias's gradient does before a norm.

        A matrix cancels only near an optimum, so that is granted only at the `utmost`.
        """
        now = track.now
        unrelated = now.gap > policy.NOISE * now.size
        if track.role == "weight" or (unrelated and track.proportional(self.fine_eps)):
            return 0.0
        if track.matrix and not utmost:
            return self.fine_eps * self.terms
        terms = self.terms if self.gradients and not (unrelated or utmost) else self.any_terms
        left = policy.CANCELLATION * self.fine_eps * terms
        # A long sum, or one in 16 bits, leaves more than that, but never nothing but zeros.
        long = self.rules.rounding * self.terms
        if now.size < long and (unrelated or utmost or (self.precision.half and not track.carried)):
            return max(left, long * bool(now.a.any() and now.b.any()))
        return left

    def is_noise(self, track: Track) -> bool:
        """Whether nothing is left of a value but rounding."""
        return policy.NOISE * track.now.size < track.now.gap <= self.cancellation(track)

    def jump(self, track: Track) -> float:
        """The widest gap that this step may add to any entry."""
        rules, size, stride = self.rules, max(track.sizes), max(track.strides)
        passed, inherited = policy.GAIN * self.past.passed, rules.growth * max(track.jumps)
        if self.precision.update and track.carried and track.matrix:
            # Orthogonalising an update brings even its directions of pure noise to full length.
            return track.storage + policy.GAIN * track.longest
        if track.role == "weight":
            # An optimiser remembers: its own past gaps count, as far as gradients account for them.
            remembered = min(inherited, policy.GAIN * self.past.worst_passed * stride)
            return track.storage + max((passed + track.bias) * stride, remembered)
        computed = track.longest if track.carried and track.now.start else size
        rounding = (rules.rounding + self.kink + passed * track.carried) * computed
        # Beside known gradients, state may well be a small gradient that changes slowly.
        level = rules.growth * self.level * (size if self.gradients else computed)
        return track.storage + max(rounding, inherited, level) + self.cancellation(track)

    def steady_gap(self, track: Track, along: str, before: float) -> float:
        """The norm by which a value that is computed afresh may be off at step after step.

        `before` is the widest that this has lately been. An inherited gap grows gradually, and is
        bounded by what it inherits from: either bound is enough.
        """
        rules = self.rules
        size = track.largest * ratio(max(track.norms), max(track.sizes))
        if along == "any":  # of several layers, one lies after every kink
            own = (rules.spread + self.kink * (len(self.layers) == 1)) * size
        else:
            own = rules.bias * size
            if before and not self.precision.half:  # it has shown how few digits its sums lose
                own = min(own, rules.growth * before)
            own += (self.shared + self.kink) * size
        inherited = policy.SENSITIVITY * self.drift * size
        if track.length < policy.FEW_ENTRIES:
            inherited *= any(t.units for t in self.tracks)  # or else the drift is its own
            inherited = max(inherited, rules.growth * before) + self.cancellation(track)
        else:
            gradual = max(policy.STEADY_GROWTH * before, policy.GAIN * self.drift * size)
            inherited = min(inherited, gradual) + self.fine_eps * self.terms
        return track.storage + own + inherited

    def steady_push(self, track: Track, along: str, before: float) -> float:
        """The same for what step after step may add to the gap of a value that is carried over."""
        now, pace = track.now, max(track.paces)
        share = policy.ARITHMETIC[self.precision.update or "float64"].bias
        if track.role == "weight" and track.driver:
            share += track.bias + track.driver.scaled
            inherited = policy.GAIN * self.past.worst_passed * pace
        else:
            share += self.rules.bias + self.shared + self.kink + self.past.passed
            longest = track.longest * ratio(pace, max(track.strides))
            inherited = policy.SENSITIVITY * self.level * longest
        inherited = min(inherited, policy.STEADY_GROWTH * before)
        if along == "update":
            inherited = min(inherited, policy.GAIN * self.lag * pace)
        stored = policy.SWING * norm(now.value)  # each entry's last digit, in either run
        if along == "update" and track.eps > self.fine_eps and len(track.dtypes) == 1:
            # In 16 bits that would hide any rate. Only a rounded factor leans on a direction.
            stored = ratio(abs(now.value.dot(now.move)), now.pace.length)
        cancelled = 0 if track.carried else self.cancellation(track)
        return track.storage + track.eps * stored + cancelled + share * pace + inherited

    def pass_on(self, gradients: Iterable[Track]) -> None:
        """These gradients' gaps are rounding, so the weights may show them in turn."""
        past, telling = self.past, [t for t in gradients if t.now.size and not self.is_noise(t)]
        widest = [t.now.gap / max(t.sizes) for t in [t for t in telling if t.matrix] or telling]
        past.passed = max([policy.DECAY * past.passed, *widest])
        past.worst_passed = max(past.worst_passed, past.passed)
        fits = [t.now.scaling for t in telling]
        squares = [f.length * f.length for f in fits]
        overall = ratio(sum(f.share * n for f, n in zip(fits, squares, strict=True)), sum(squares))
        for track in telling:
            share = abs(track.now.scaling.share) + abs(overall)
            mean = policy.DECAY * track.scaled + (1 - policy.DECAY) * policy.SWING * share
            track.scaled = max(share, mean)

    def accept(self) -> None:
        """The whole step's gaps are rounding, so later steps may inherit them."""
        self.past.drifts.append(self._drift())
        layers = (_share([t]) for t in self.gradients if t.matrix and not self.is_noise(t))
        self.past.levels.append(max(layers, default=0.0))
        for track in self.tracks:
            now, strayed = track.now, track.strayed
            track.jumps.append(now.jump if strayed is None else peak(now.added * ~strayed))

    def _drift(self) -> float:
        telling = [t for t in self.tracks if t.idle is None]
        if weights := [t for t in telling if t.role == "weight"]:
            return _share([t for t in weights if t.matrix] or weights)
        telling = [t for t in telling if not self.is_noise(t)]
        return _share([t for t in telling if t.carried] or telling)


def _share(tracks: Sequence[Track]) -> float:
    gap = math.hypot(*(t.now.distance for t in tracks))
    return gap and gap / max(gap, math.hypot(*(max(t.norms) for t in tracks)))
