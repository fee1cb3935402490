"""What every operator does, whatever its framework or calling convention."""

import copy
import random
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np

from gradcheck.backends import arrays, backend, backend_of
from gradcheck.backends.arguments import Arguments, Leaf, leaf
from gradcheck.backends.correspondence import Pairing
from gradcheck.backends.session import Session
from gradcheck.backends.tape import Recording, Run
from gradcheck.core.operator import AS_GIVEN, Operator, Way
from gradcheck.core.policy import FLOAT64, Precision
from gradcheck.core.vectors import Slot, Vector, finite, placed, slots_of, to_host, xp

_STATEFUL = (list, set, np.random.Generator, np.random.RandomState, random.Random)


class Bound(Operator):
    """Code with the caller's inputs, of which each call gets private copies."""

    framework = "numpy"
    by_hand = False
    on_host = False
    """Whether its vectors stay on the host, wherever its arrays are."""
    disconnects = False
    """Whether a gradient of None shows that the output was not computed from that input."""
    differentiates = True
    """False for a twin that has a forward pass only."""
    integers: Sequence[str] = ()
    """Inputs that hold integers, which cannot be moved, and yet got a gradient."""
    rules: frozenset[str] = frozenset()
    """What it offers besides one plain backward pass, as far as the first call has shown."""
    judges_detached = False
    """Whether a detached output counts as claiming a gradient of zero, or is left out."""
    backward_name = ""
    """The hand-written backward pass, if there is just one."""

    code: Callable[[list[Any]], Any]
    """From a value for each leaf to the output."""
    pulled: list[int] | None = None
    """At second order, the outputs that the first backward pass starts from."""
    pairing: Pairing = {}  # noqa: RUF012
    """In a twin, the leaf that stands in for each of its own parameters."""

    def __init__(
        self, name: str, arguments: Arguments, chosen: list[int], session: Session
    ) -> None:
        self.name, self.arguments, self.session = name, arguments, session
        self.leaves = arguments.leaves
        self.outputs: list[Slot] = []
        """Known after the first call."""
        self.unchecked: dict[str, str] = {}
        self.calls: Counter[str] = Counter()
        self.promoted = False
        """Whether it runs in float64 although the caller's inputs are narrower."""
        self.ties = self._ties(chosen)
        """For a leaf that is the very array of an earlier one, that earlier one."""
        self._select(chosen)

    @abstractmethod
    def run(self, values: list[Any], way: Way) -> Run:
        """One forward pass on a value for each leaf."""

    def call(self, x: Vector, way: Way = AS_GIVEN, spare: bool = False) -> Recording:
        """If `x` is `spare`, the subject may be given its very memory."""
        __tracebackhide__ = True
        return Recording(self, x, way, spare)

    def first_call(self) -> Recording:
        """The call that ships, which also shows what the subject is made of."""
        __tracebackhide__ = True
        return Recording(self, self.x, AS_GIVEN, audit=True)

    def value(self, x: Vector) -> Vector | None:
        try:
            return self.call(x, spare=True).y
        except Exception:
            return None

    def narrowest(self) -> Precision:
        return FLOAT64

    def forgets(self, slot: Slot) -> bool:
        """Whether None for this input means that no gradient was written, rather than zero."""
        return False

    def skips(self, output: Any) -> str:
        """Why a float output is not differentiated, if it is not."""
        return ""

    def is_random(self, y: Vector) -> bool:
        """Whether the output at the caller's input, `y`, changes with the global generators."""
        self.session.seed += 1
        try:
            other = self.value(self.x * 1)
            return other is None or not arrays.same(other, y)
        finally:
            self.session.seed -= 1

    def restricted(self, slots: Iterable[Slot]) -> Self:
        """The same subject with only these inputs differentiated."""
        other = copy.copy(self)
        other._select([slot.position for slot in slots])
        return other

    def untied(self) -> Self:
        """The same subject with a copy for each place in which one array was given."""
        other, own = copy.copy(self), {slot.position for slot in self.slots}
        other.ties = {}
        other._select([*own, *(i for i, first in self.ties.items() if first in own)])
        return other

    def widened(self) -> Self:
        """The same subject in float64."""
        other = copy.copy(self)
        other.leaves = [Leaf(n, value, spec and spec.widened()) for n, value, spec in self.leaves]
        other.slots = [s._replace(dtype=other.leaves[s.position].spec.dtype) for s in self.slots]  # type: ignore[union-attr]
        other.promoted = self.promoted or other.slots != self.slots
        return other

    def second_order(self, u: Vector) -> Self:
        """The backward pass as a function of the inputs and the cotangent."""
        other, build = copy.copy(self), backend(self.framework).adopt
        other.pulled = [slot.position for slot in self.outputs]
        other.outputs, other.masked, other.leaves = [], None, [*self.leaves]
        like = self.leaves[self.slots[0].position].value
        for slot in self.outputs:
            value = build(to_host(arrays.shaped(u[slot.span], slot.dtype, slot.shape)), like.device)
            name = slot.name.replace("output", "upstream", 1)
            other.leaves.append(leaf(name, arrays.build(value, None, slot.dtype)))
        other._select(
            [*(s.position for s in self.slots), *range(len(self.leaves), len(other.leaves))]
        )
        if self.fixed is not None:
            other.fix(xp(u).concatenate([self.fixed, xp(u).zeros_like(u) > 0]))
        return other

    def with_leaves(self, leaves: list[Leaf]) -> Self:
        """The same code on other arrays, which may have other shapes."""
        other = copy.copy(self)
        other.leaves, other.outputs, other.masked, other.unchecked = leaves, [], None, {}
        other._select([slot.position for slot in self.slots])
        return other

    def fix(self, entries: Vector) -> None:
        """Leave these entries of `x` out of the check."""
        self.fixed = entries if self.fixed is None else self.fixed | entries

    def values(self, x: Vector, way: Way, spare: bool) -> list[Any]:
        """A private value for each leaf."""
        own = x is self.x
        if self._infinite is not None and not own:
            x = xp(x).where(placed(self._infinite[0], x), placed(self._infinite[1], x), x)
        given = {
            s.position: None if own else arrays.shaped(x[s.span], s.dtype, s.shape)
            for s in self.slots
        }
        values: list[Any] = []
        for i, (_, value, spec) in enumerate(self.leaves):
            if i in self.ties:
                values.append(values[self.ties[i]])
            elif spec is None:
                values.append(self._private(value))
            else:
                layout = way.layout if i < self.arguments.n_inputs else "given"
                if layout == "expanded" and i not in given:
                    layout = "given"
                values.append(self._build(i, given.get(i), layout, spare))
        return values

    def _build(self, position: int, numbers: Any, layout: str, spare: bool) -> Any:
        _, value, spec = self.leaves[position]
        return arrays.build(value, numbers, spec.dtype if spec else "", layout)

    def _private(self, value: Any) -> Any:
        stateful = isinstance(value, _STATEFUL) or type(value).__name__ == "Generator"
        if stateful or arrays.is_scipy_sparse(value):
            return copy.deepcopy(value)
        return value

    def _ties(self, chosen: list[int]) -> dict[int, int]:
        first: dict[tuple[int, bool], int] = {}
        places = {
            i: first.setdefault((id(value), i in chosen), i)
            for i, (_, value, spec) in enumerate(self.leaves)
            if spec and not isinstance(value, float | complex | np.generic)
        }
        return {i: place for i, place in places.items() if place != i}

    def _select(self, chosen: list[int]) -> None:
        members = [(self.leaves[i], i) for i in sorted(set(chosen) - self.ties.keys())]
        self.slots = slots_of(
            (name, *spec, i) for (name, _, spec), i in members if spec and all(spec.shape)
        )
        values = [self.leaves[slot.position].value for slot in self.slots]
        length = self.slots[-1].span.stop if self.slots else 0
        away = next((value for value in values if not getattr(value, "is_cpu", True)), None)
        self.x = (
            np.empty(length)
            if away is None or self.on_host
            else backend_of(away).vector(length, away)
        )
        for slot, value in zip(self.slots, values, strict=True):
            arrays.store(self.x[slot.span], self._stored(value), slot.dtype, slot.shape)
        self.fixed, self.symmetric, self._infinite = None, (), None
        if length and not finite(self.x):
            self.fixed = ~xp(self.x).isfinite(self.x)
            self._infinite = self.fixed, self.x * 1
            self.x[self.fixed] = 0
            for slot in self.slots:
                if count := int(self.fixed[slot.span].sum()):
                    self.unchecked[slot.name] = f"{count} of its entries, which are infinite or NaN"

    def _stored(self, value: Any) -> Any:
        """The entries of an input that can be differentiated."""
        return value

    def follow(self, subject: Bound) -> None:
        """As a twin, measure the same entries as the subject, and keep vectors where it does."""
        self.x, self._infinite = subject.x, subject._infinite
        self.fixed, self.masked, self.symmetric = subject.fixed, subject.masked, subject.symmetric
        self.outputs, self.slots = subject.outputs, subject.slots
        self.ties, self.idle = subject.ties, subject.idle
