"""What every subject does, whatever its calling convention."""

from __future__ import annotations

import copy
import random
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gradcheck import arrays
from gradcheck.arrays import Form, Layout, Vector
from gradcheck.measures import finite
from gradcheck.subject.arguments import Arguments, Leaf
from gradcheck.subject.isolation import Isolation


class Slot(NamedTuple):
    """One differentiated input, or one output, and its place in the flat vector."""

    name: str
    form: Form
    span: slice
    position: int
    """Among the leaves of the inputs, or among the float outputs."""

    def locate(self, entry: int) -> tuple[int, ...]:
        """The array index of an entry of the span."""
        return tuple(map(int, np.unravel_index(entry // self.form.parts, self.form.shape)))

    def number(self, values: Vector, entry: int) -> float | complex:
        """The real or complex number to which an entry of the span belongs."""
        return arrays.shaped(values, self.form)[self.locate(entry)].item()


def slots_of(members: Iterable[tuple[str, Form, int]]) -> list[Slot]:
    slots, start = [], 0
    for name, form, position in members:
        slots.append(Slot(name, form, slice(start, start := start + form.length), position))
    return slots


def length(slots: list[Slot]) -> int:
    return slots[-1].span.stop if slots else 0


class Run(NamedTuple):
    """One forward pass, in the subject's own types."""

    outputs: list[tuple[str, Any]]
    backward: Callable[[dict[int, Any]], list[Any]]
    """From an upstream for each output position to a gradient, or None, for each slot."""
    overwritten: Callable[[Slot, NDArray[Any]], bool]
    """Whether that input, which held these numbers, was written to when it should not be."""
    repeatable: bool = False
    """Whether `backward` can be called again."""


class Malformed(Exception):
    """A gradient or an output that cannot even be compared."""

    def __init__(self, name: str, kind: str, summary: str, cause: str = "") -> None:
        super().__init__(summary)
        self.name, self.kind, self.summary, self.cause = name, kind, summary, cause


class Subject(ABC):
    """A function from a flat vector `x` to a flat vector `y`, with a backward pass."""

    layout: Layout = "own"
    """Of the inputs."""
    disconnects = False
    """Whether a gradient of None shows that the output was not computed from that input."""

    def __init__(
        self, name: str, arguments: Arguments, chosen: list[int], isolation: Isolation
    ) -> None:
        self.name, self.arguments, self.isolation = name, arguments, isolation
        self.leaves = arguments.leaves
        self.outputs: list[Slot] = []
        """Known after the first call."""
        self.infinite: NDArray[np.bool_] | None = None
        """Output entries that are infinite at the caller's input. They read as zero."""
        self.unchecked: dict[str, str] = {}
        self.calls: Counter[str] = Counter()
        self.wide = self.promoted = False
        """Whether it runs in float64, and whether the caller's inputs were narrower."""
        self._select(chosen)

    @abstractmethod
    def _run(self, x: Vector, layout: Layout, spare: bool) -> Run:
        """If `x` is `spare`, the subject may be given its very memory."""

    def forgets(self, slot: Slot) -> bool:
        """Whether None for this input means that no gradient was written, rather than zero."""
        return False

    def _skipped(self, output: Any) -> str:
        """Why a float output is not differentiated, if it is not."""
        return ""

    def call(self, x: Vector, layout: Layout | None = None) -> Call:
        __tracebackhide__ = True
        return Call(self, x, layout or self.layout)

    def forward(self, x: Vector, spare: bool = False) -> Vector:
        """The output at a point that we chose, which may be spoilt if `spare`. NaN if refused."""
        try:
            return Call(self, x, self.layout, spare).y
        except Exception:
            return np.full(length(self.outputs), np.nan)

    def gradient(self, x: Vector, u: Vector) -> Vector:
        """The gradient at a point that we chose. NaN where the subject refuses it."""
        try:
            return self.call(x).backward(u)
        except Exception:
            return np.full(x.size, np.nan)

    def is_random(self, y: Vector) -> bool:
        """Whether the output at the caller's input, `y`, changes with the global generators."""
        self.isolation.seed += 1
        try:
            return not np.array_equal(self.forward(self.x), y)
        finally:
            self.isolation.seed -= 1

    def held(self, x: Vector) -> Vector:
        """The nearest point that the inputs' dtypes can hold."""
        if all(arrays.REAL[slot.form.dtype] == "float64" for slot in self.slots):
            return x
        return np.concatenate([arrays.rounded(x[s.span], s.form.dtype) for s in self.slots])

    def restricted(self, slots: Iterable[Slot]) -> Self:
        """The same subject with only these inputs differentiated."""
        other = copy.copy(self)
        other._select([slot.position for slot in slots])
        return other

    def converted(self, convert: Callable[[Form], Form]) -> Self:
        """The same subject on inputs of another dtype or device."""
        other = copy.copy(self)
        other.leaves = [
            Leaf(name, value, form and convert(form)) for name, value, form in self.leaves
        ]
        other.slots = [slot._replace(form=convert(slot.form)) for slot in self.slots]
        return other

    def strided(self) -> Self:
        other = copy.copy(self)
        other.layout = "strided"
        return other

    def widened(self) -> Self:
        """The same subject in float64."""
        other = self.converted(Form.widened)
        other.wide = True
        other.promoted = other.slots != self.slots
        return other

    def _select(self, chosen: list[int]) -> None:
        members = [(self.leaves[i].name, self.leaves[i].form, i) for i in sorted(chosen)]
        self.slots = slots_of((name, form, i) for name, form, i in members if form and form.length)
        self.x = np.empty(length(self.slots))
        for slot in self.slots:
            arrays.write(self.x[slot.span], self.leaves[slot.position].value, slot.form)
        # Entries such as the -inf of a mask read as zero, and are put back for each call.
        self._fixed: tuple[NDArray[np.bool_], Vector] | None = None
        if not finite(self.x):
            fixed = ~np.isfinite(self.x)
            self._fixed = fixed, self.x[fixed]
            self.x[fixed] = 0
            for slot in self.slots:
                if count := fixed[slot.span].sum():
                    self.unchecked[slot.name] = f"{count} of its entries, which are infinite or NaN"

    def _values(self, given: dict[int, Any], layout: Layout) -> list[Any]:
        """A value for each leaf: the given ones, and a private copy of each other input."""
        if len(given) == len(self.leaves):
            return list(given.values())
        return [
            given[i] if i in given else _private(value, form, layout)
            for i, (_, value, form) in enumerate(self.leaves)
        ]


_COPIED = (list, set, np.random.Generator, np.random.RandomState, random.Random)


def _private(value: Any, form: Form | None, layout: Layout) -> Any:
    if form is not None and form.kind != "number":
        return arrays.build(value.detach() if arrays.is_tensor(value) else value, form, layout)
    if isinstance(value, _COPIED) or type(value).__name__ == "Generator":
        return copy.deepcopy(value)
    if arrays.is_sparse(value):
        return value.detach().clone() if arrays.is_tensor(value) else value.copy()
    return value


class Call:
    """One forward pass, and backward passes through it. Valid until the subject's next call."""

    def __init__(self, subject: Subject, x: Vector, layout: Layout, spare: bool = False) -> None:
        __tracebackhide__ = True
        if subject._fixed:
            x = x.copy()
            x[subject._fixed[0]] = subject._fixed[1]
        self.subject, self._x, self._layout = subject, x, layout
        self.spent = False
        """Whether another backward pass needs a new forward pass."""
        self._start(spare)
        floats: list[tuple[str, Form, Any]] = []
        for name, value in self._run.outputs:
            form = arrays.form_of(value) or arrays.form_of(value := arrays.dense(value))
            if form and form.dtype in arrays.REAL:
                floats.append((name, form, value))
            elif not subject.outputs:
                what = "None" if value is None else arrays.dtype_name(value)
                subject.unchecked[name] = f"an output that is {what}"
        if not subject.outputs:
            for name, _, value in floats:
                if why := subject._skipped(value):
                    subject.unchecked[name] = why
            subject.outputs = slots_of(
                (name, form, i)
                for i, (name, form, value) in enumerate(floats)
                if form.length and not subject._skipped(value)
            )
        self.forms: list[Form] = []
        self.y = np.empty(length(subject.outputs))
        for slot in subject.outputs:
            if slot.position >= len(floats):
                raise Malformed(slot.name, "forward", f"there is no `{slot.name}`")
            _, form, value = floats[slot.position]
            if form != slot.form and (
                form.length != slot.form.length
                or (form.shape != slot.form.shape and form.length > 1)
            ):
                summary = (
                    f"`{slot.name}` has shape {slot.form.shape}, where the oracle's is {form.shape}"
                )
                raise Malformed(slot.name, "forward", summary)
            self.forms.append(form)
            arrays.write(self.y[slot.span], value, form)
        if subject.infinite is not None:
            self.y[subject.infinite] = 0

    @property
    def dtype(self) -> str:
        """The coarsest real dtype among the inputs and outputs."""
        forms = (*self.forms, *(slot.form for slot in self.subject.slots))
        return max((arrays.REAL[form.dtype] for form in forms), key=arrays.EPS.__getitem__)

    def backward(self, u: Vector, layout: Layout = "own", onto: Vector | None = None) -> Vector:
        """The gradient of `u @ y`, added `onto` a vector if given. Sets `missing`: who got None."""
        __tracebackhide__ = True
        subject = self.subject
        if self.spent:
            self._start()
        self.spent = not self._run.repeatable
        subject.calls["backward"] += 1
        self._upstream = {}
        for slot, form in zip(subject.outputs, self.forms, strict=True):
            values = arrays.shaped(u[slot.span], form)
            plain = form._replace(order=None) if form.order else form
            self._upstream[slot.position] = values, arrays.build(values, plain, layout)
        gradients = self._run.backward({i: built for i, (_, built) in self._upstream.items()})
        g, add = (np.empty(self._x.size), False) if onto is None else (onto, True)
        self.missing: list[Slot] = []
        self.malformed: list[Malformed] = []
        for slot, gradient in zip(subject.slots, gradients, strict=True):
            if gradient is None:
                arrays.write(g[slot.span], 0.0, slot.form, add)
                self.missing.append(slot)
                continue
            try:
                arrays.write(g[slot.span], _numbers(gradient, slot), slot.form, add)
            except Malformed as fault:
                g[slot.span] = np.nan
                self.malformed.append(fault)
        if subject._fixed:
            g[subject._fixed[0] & np.isfinite(g)] = 0
        return g

    def overwritten(self) -> list[str]:
        """The inputs, and "upstream", that the forward or the last backward wrote to."""
        names = [
            slot.name
            for slot in self.subject.slots
            if self._run.overwritten(slot, arrays.shaped(self._x[slot.span], slot.form))
        ]
        intact = all(arrays.same(built, values) for values, built in self._upstream.values())
        return names if intact else [*names, "upstream"]

    def release(self) -> None:
        """Free the graph and the copies, so that the next call finds their memory in the cache."""
        del self._run, self._upstream
        self.spent = True

    def _start(self, spare: bool = False) -> None:
        __tracebackhide__ = True
        self.subject.calls["forward"] += 1
        self.subject.isolation.replay()
        self._run, self.spent = self.subject._run(self._x, self._layout, spare), False


def _numbers(gradient: Any, slot: Slot) -> Any:
    shaped_alike = getattr(gradient, "shape", None) == slot.form.shape
    if shaped_alike and arrays.dtype_name(gradient) == slot.form.dtype:
        return gradient
    values, name, shape = arrays.to_numpy(gradient), slot.name, slot.form.shape
    if values.dtype.kind not in "biufc":
        raise TypeError(f"the gradient for `{name}` is a {type(gradient).__name__}, not an array")
    if values.shape != shape:
        raise wrong_shape(name, values.shape, shape)
    if values.dtype.kind == "c" and slot.form.parts == 1:
        if np.abs(values.imag).max() > arrays.eps(gradient) ** 0.5 * np.abs(values).max():
            summary = f"the gradient for `{name}` is complex, but `{name}` is real"
            raise Malformed(name, "dtype", summary, "the real part was not taken")
        return values.real
    return values


def wrong_shape(name: str, got: tuple[int, ...], wanted: tuple[int, ...]) -> Malformed:
    cause = ""
    if got == wanted[::-1]:
        cause = "a missing transpose, or a product in the wrong order"
    elif [n for n in got if n != 1] == [n for n in wanted if n != 1]:
        cause = "an axis of size 1 squeezed away, or kept by keepdims"
    elif np.prod(got) > np.prod(wanted):
        cause = f"`{name}` was broadcast, so its gradient needs a sum over those axes"
    summary = f"the gradient for `{name}` has shape {got}, but `{name}` has shape {wanted}"
    return Malformed(name, "shape", summary, cause)
