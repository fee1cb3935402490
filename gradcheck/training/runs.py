"""Reading two runs in step, as pairs of copies, and writing one run's values into the other."""

import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradcheck import names
from gradcheck.training import values
from gradcheck.training.live import GlobalState, steps_of
from gradcheck.training.precision import Precision
from gradcheck.training.recording import Recording
from gradcheck.training.values import Step, Value

LABELS = ("run", "other")


class Pair(NamedTuple):
    """One name's values at one step, with the axes in the same order."""

    a: Value
    b: Value
    order: tuple[int, ...] = ()
    """How the axes of `b` were reordered, if they were."""
    start: NDArray[Any] | None = None
    """What `sync` wrote into `b` after the last step."""
    kept: bool = False
    """Whether `b` is still the array that it was written into."""

    @property
    def alike(self) -> bool:
        """Axes of size 1 do not count, so that a bias of shape (1,) can be held against a float."""
        a, b = self.a.array, self.b.array
        same = a.shape == b.shape or a.squeeze().shape == b.squeeze().shape
        return same and (a.dtype.kind == "c") == (b.dtype.kind == "c")


class Runs:
    def __init__(
        self, run: Any, other: Any, precision: Precision, rename: names.Rename | None, sync: bool
    ) -> None:
        names.check_rename(rename)
        if run is other and isinstance(run, Iterator):
            raise ValueError("run and other are the same iterator: each needs its own.")
        if sync and isinstance(other, list | tuple | str | os.PathLike):
            raise ValueError(
                "sync=True writes into `other` while it trains, but that run has already ended. "
                "Give a generator as `other`, and the list or the file as `run`."
            )
        self.rename, self.sync = rename, sync
        self.unchecked: dict[str, str] = {}
        self.interrupted: list[str] = []
        """The labels of recordings that were."""
        self.cut_short = ""
        """The label of one that ended before the other run did."""
        self.aliased: dict[str, str] = {}
        """Names that a list holds as the same array at every step, with the list's label."""
        self.synced = False
        """Whether an array that `sync` wrote into has been seen to live on."""
        self._names: tuple[Any, dict[str, names.Match]] = None, {}
        self._written: dict[str, tuple[NDArray[Any], Any]] = {}
        self._shared: dict[str, set[str]] = {label: set() for label in LABELS}
        self._steps = self._open(run, "run", precision), self._open(other, "other", precision)

    def _open(self, run: Any, label: str, precision: Precision) -> Generator[Step]:
        if isinstance(run, str | os.PathLike):
            recording = Recording(run)
            self.interrupted += [label] * recording.interrupted
            return recording.steps(precision)
        if isinstance(run, list | tuple) and len(run) > 1:
            self._shared[label] = set(_shared(run, label))
        return steps_of(run, label, precision, isolate=True)

    def pairs(self) -> Generator[dict[str, Pair]]:
        callers, (first, second) = GlobalState(), self._steps
        try:
            with closing(first), closing(second):
                # The first run's step is copied before the second run can touch shared memory.
                steps = zip_longest(map(_copied, first), map(_copied, second))
                for number, (a, b) in enumerate(steps):
                    if a is None or b is None:
                        self._end_early(number, *(LABELS if a is None else LABELS[::-1]))
                        return
                    pairs = self._pair(number, a, b)
                    yield pairs
                    if self.sync:
                        self._synchronise(pairs)
        finally:
            callers.restore()

    def _end_early(self, number: int, short: str, long: str) -> None:
        if short not in self.interrupted:
            raise ValueError(
                f"The runs must have the same length, but {short} ended after {number} steps "
                f"and {long} went on."
            )
        self.cut_short = short

    def _match(self, number: int, first: Step, second: Step) -> dict[str, names.Match]:
        if self._names[0] != (key := (list(first), list(second))):
            matches, left_out = names.match(first, second, self.rename, number)
            self.unchecked |= dict.fromkeys(left_out, "left out by `rename`")
            for ours, (theirs, _) in matches.items():
                for label, name in zip(LABELS, (ours, theirs), strict=True):
                    if name in self._shared[label]:
                        self.aliased[ours] = label
            self._names = key, matches
        return self._names[1]

    def _pair(self, number: int, first: Step, second: Step) -> dict[str, Pair]:
        if self.sync and not number and all(not v or v.live is None for v in second.values()):
            raise ValueError(
                "sync=True needs `other` to yield tensors or NumPy arrays that it can write into. "
                "JAX arrays and numbers cannot be changed: give that run first."
            )
        pairs = {}
        for name, (theirs, axes) in self._match(number, first, second).items():
            a, b = first[name], second[theirs]
            if (either := a or b) is None or not (either.array.size or (b and b.array.size)):
                self.unchecked.setdefault(name, "None or empty in both runs")
                continue
            order = _order(name, axes, a, b) if b and axes else ()
            if b and order:
                b = b._replace(array=b.array.transpose(order))
            pair = Pair(a or _zero(b or either), b or _zero(either), order)
            if name in self._written and pair.b.live is not None:
                start, live = self._written[name]
                kept = values.address(live) == values.address(pair.b.live)
                pair = pair._replace(start=start, kept=kept)
                self.synced |= kept
            pairs[name] = pair
        return pairs

    def _synchronise(self, pairs: dict[str, Pair]) -> None:
        self._written = {}
        for name, (a, b, order, *_) in pairs.items():
            if b.live is None or not b.dtype or not pairs[name].alike:
                continue
            numbers, held = a.array.reshape(b.array.shape), b.array
            # An overflow is for the run's own loss scaler to find.
            if (numbers != held).any() and np.isfinite(numbers).all() and np.isfinite(held).all():
                written = values.write(
                    b.live, numbers.transpose(np.argsort(order)) if order else numbers
                )
                held = written.transpose(order) if order else written
            self._written[name] = held, b.live


def _shared(run: Sequence[Any], label: str) -> Iterator[str]:
    """The names whose first and last values are one piece of memory, and no snapshots of it."""
    first, last = (values.flatten(run[n], f"Step {n} of {label}") for n in (0, len(run) - 1))
    for name, one in first.items():
        two = last.get(name)
        if not one or not two or one.live is None or two.live is None or one.copied:
            continue
        if one.array.size and values.address(one.live) == values.address(two.live):
            yield name


def _order(name: str, axes: tuple[int, ...] | str, a: Value | None, b: Value) -> tuple[int, ...]:
    shape = b.array.shape
    if isinstance(axes, tuple):
        if len(axes) != len(shape):
            raise ValueError(f"rename orders {len(axes)} axes of `{name}`, which has {len(shape)}.")
        return axes
    # A transposed matrix that is not square can be told by its shape.
    needed = a is not None and len(shape) == 2 and shape != a.array.shape == shape[::-1]
    return tuple(reversed(range(len(shape)))) if axes == "T" or needed else ()


def _copied(step: Step) -> Step:
    return {name: v and Value(v.array.copy(), v.dtype, v.live) for name, v in step.items()}


def _zero(like: Value) -> Value:
    """None stands for zero, as it does in `.grad`."""
    return Value(np.zeros_like(like.array), like.dtype)
