"""One name's values in both runs: what this step did to them, and what earlier steps have shown."""

import math
from collections import deque
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradcheck.training import policy
from gradcheck.training.precision import rounded_to
from gradcheck.training.runs import Pair
from gradcheck.training.values import EPS, TINY

Vector = NDArray[np.float64]
Role = Literal["gradient", "weight", "state", "other"]
"""A weight's gradient is yielded too. State is carried from step to step without a known one."""


def peak(vector: Vector) -> float:
    """The largest magnitude, or NaN."""
    return float(max(vector[vector.argmax()], -vector[vector.argmin()]))


def norm(vector: Vector) -> float:
    return math.sqrt(vector.dot(vector))


def ratio(part: float, whole: float) -> float:
    return part / whole if whole else math.inf if part else 0.0


def recent() -> deque[float]:
    return deque([0.0], maxlen=policy.MEMORY)


class Fit(NamedTuple):
    """A gap as a multiple of some direction, and what is left beside it."""

    share: float
    rest: float
    length: float
    """The direction's norm. `rest` is a norm too."""


def fit(gap: Vector, direction: Vector) -> Fit:
    square, along = float(direction.dot(direction)), float(gap.dot(direction))
    share = along / square if square else 0.0
    return Fit(share, math.sqrt(max(float(gap.dot(gap)) - share * along, 0)), math.sqrt(square))


class Reading:
    """One step of both runs, as flat vectors in which a complex entry takes two places."""

    def __init__(self, a: Vector, b: Vector, start: tuple[Vector, Vector] | None) -> None:
        self.a, self.b, self.start = a, b, start
        self.difference = self.added = a - b
        """`added` is how the difference changed in this step, and `move` how the value did."""
        self.gap = self.jump = peak(self.difference)
        """The largest entries of the two."""
        self.size = max(peak(a), peak(b)) if self.gap else peak(a)
        self.move = a - start[0] if start else np.zeros(len(a))
        self.both_moved = self.stride = 0.0
        """Of each run's largest change in an entry: the lesser, and the greater."""
        if start:
            theirs = b - start[1]
            self.both_moved, self.stride = sorted([peak(self.move), peak(theirs)])
            self.added = self.move - theirs
            self.jump = peak(self.added)
            if self.jump:  # the mean of the runs
                self.move += theirs
                self.move /= 2

    @cached_property
    def value(self) -> Vector:
        return (self.a + self.b) / 2 if self.gap else self.a

    @cached_property
    def distance(self) -> float:
        return norm(self.difference) if self.gap else 0.0

    @cached_property
    def scaling(self) -> Fit:
        return fit(self.difference, self.value)

    @cached_property
    def pace(self) -> Fit:
        return fit(self.added, self.move)


class Track:
    now: Reading
    last_move: Vector

    role: Role = "other"
    driver: Track | None = None
    """The gradient that moves it."""
    late = False
    """Whether the run yields it before the update, and so a step after that gradient."""
    lasting = False
    """Whether it keeps its value from step to step, which a few entries may do by chance."""
    even = False
    """Whether an early update was of much the same length in every entry, as Adam's is."""

    steps = moves = 0
    largest = longest = 0.0
    """The largest size and stride so far."""
    eps = tiny = bias = 0.0
    """Of the coarsest dtype that it is stored in, which is also that of its optimiser."""
    scaled = 0.0
    """The share by which a gradient has lately been scaled, as momentum remembers it."""

    bound = 0.0
    """For this step's jump."""
    idle: int | None = None
    """The step since which an optimiser has moved it on rounding noise alone."""
    strayed: NDArray[np.bool_] | None = None
    """The entries that only a kink of the optimiser explains at this step."""
    _odd: Any = False

    def __init__(self, name: str, pair: Pair, following: Pair | None) -> None:
        self.name, self.shape = name, pair.a.array.shape
        self.complex = pair.a.array.dtype.kind == "c"
        self.length = pair.a.array.size * (1 + self.complex)
        self.units = tuple(n for n in self.shape if n != 1 and not self.complex)
        self.matrix = len(self.units) > 1
        self.dtypes: set[str] = set()
        self.sizes, self.norms, self.strides, self.paces = recent(), recent(), recent(), recent()
        self.jumps = recent()
        self.peaks = np.zeros(self.length, np.float32)
        self.noise, self.pull = np.zeros_like(self.peaks), np.zeros_like(self.peaks)
        """For each entry: its largest size, its recent gap as a share of that, and its mean gap."""
        self._inspected = False
        self._mask: Vector | None = None
        """The first value, if it is a constant with some infinities, as an attention mask is."""
        if following and 0 < np.count_nonzero(np.isinf(pair.a.array)) < pair.a.array.size:
            first, *rest = (self._flat(v.array) for v in (pair.a, pair.b, following.a, following.b))
            self._mask = first if all(np.array_equal(first, other) for other in rest) else None

    @property
    def carried(self) -> bool:
        return self.role in ("weight", "state")

    @property
    def updated(self) -> bool:
        """Whether it may be carried over, however few its entries."""
        return self.lasting and self.role != "gradient"

    @property
    def slow(self) -> bool:
        return policy.MEMORY * max(self.strides) < self.now.size

    @property
    def storage(self) -> float:
        """What its last digits may add to a gap."""
        return policy.STORAGE * (self.eps * max(self.sizes) + self.tiny)

    @property
    def own(self) -> Fit:
        """The part of this step's gap that is new, against what this step computed."""
        if self.carried and not self.now.start:
            return Fit(0, self.now.distance, max(self.paces))
        return self.now.pace if self.carried else self.now.scaling

    def proportional(self, eps: float) -> bool:
        """Whether one run's value is a multiple of the other's, as rounding never is."""
        a, b = self.now.a, self.now.b
        short, long = sorted([norm(a), norm(b)])
        aligned = abs(a.dot(b)) > (1 - policy.PARALLEL) * short * long
        return bool(self.length >= policy.FEW_ENTRIES and aligned and short > eps * long)

    def resembles(self, other: Track) -> bool:
        return other is not self and (other.shape, other.complex) == (self.shape, self.complex)

    def fits(self, pair: Pair) -> bool:
        return (pair.a.array.shape, pair.a.array.dtype.kind == "c") == (self.shape, self.complex)

    def reading(self, pair: Pair) -> Reading:
        """The step that follows `now`."""
        a, b = self._flat(pair.a.array), self._flat(pair.b.array)
        if not self.steps:
            return Reading(a, b, None)
        start = self.now.b
        if pair.start is not None:
            # A run that has made a new array may have made it from the one that `sync` wrote into.
            written, move = self._flat(pair.start), a - self.now.a
            if pair.kept or norm(b - written - move) <= norm(b - start - move):
                start = written
        return Reading(a, b, (self.now.a, start))

    def advance(self, pair: Pair, now: Reading, precision: str) -> None:
        self.last_move = self.now.move if self.steps else now.move
        self.now, self.steps, self.moves = now, self.steps + 1, self.moves + (now.stride > 0)
        self.largest = max(self.largest, now.size)
        self.sizes.append(now.size)
        self.norms.append(norm(now.a))
        self.note_move(now)
        dtypes = {pair.a.dtype, pair.b.dtype}
        # What a cancellation leaves has few bits too.
        if not self._inspected and 0 < now.gap < policy.NOISE * now.size:
            self._inspected = True
            dtypes = {rounded_to(value, precision) for value in (pair.a, pair.b)}
        for dtype in filter(None, dtypes - self.dtypes):
            self.dtypes.add(dtype)
            self.eps, self.tiny = max(self.eps, EPS[dtype]), max(self.tiny, TINY[dtype])
            self.bias = max(self.bias, policy.ARITHMETIC[dtype].bias)
        if not self.carried or (self.role == "state" and self.length < policy.SAMPLE):
            self._follow_noise(now)

    def note_move(self, now: Reading) -> None:
        self.longest = max(self.longest, now.stride)
        self.strides.append(now.stride)
        self.paces.append(now.pace.length if now.stride else 0.0)

    def stubborn(self, step: int) -> int | None:
        """The step since which the same entries have strayed, or been zero in one run alone, if
        that is too long for chance. A step at which both runs have a zero says nothing."""
        now, odd = self.now, self.strayed
        if odd is None and now.gap <= policy.SLIGHT * now.size and self._odd is False:
            return None
        ours, theirs = now.a == 0, now.b == 0
        silent = (ours != theirs) & (abs(now.difference) > policy.SLIGHT * now.size)
        counts = self._odd * (ours | theirs) + 1 * silent if odd is None else (self._odd + 1) * odd
        self._odd = counts.astype(int) if counts.any() else False
        return step - policy.STREAK + 1 if counts.max() >= policy.STREAK else None

    def _follow_noise(self, now: Reading) -> None:
        np.maximum(self.peaks, abs(now.a.astype(np.float32)), out=self.peaks)
        if now.gap or max(self.jumps):
            difference = now.difference.astype(np.float32)
            np.maximum(self.peaks, abs(now.b.astype(np.float32)), out=self.peaks)
            np.fmax(policy.DECAY * self.noise, abs(difference) / self.peaks, out=self.noise)
            np.add(policy.DECAY * self.pull, difference, out=self.pull)

    def _flat(self, array: NDArray[Any]) -> Vector:
        flat: Any = array.astype(complex if self.complex else float, order="C", copy=False).ravel()
        flat = flat.view(float) if self.complex else flat
        if self._mask is not None:  # an infinity that has changed becomes NaN
            flat = np.where(np.isinf(self._mask), np.where(flat == self._mask, 0, np.nan), flat)
        return np.asarray(flat)
