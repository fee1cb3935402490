"""One call of a subject, from and to flat vectors."""

import math
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np

from gradcheck.backends import arrays, framework_of
from gradcheck.backends.arrays import Spec
from gradcheck.core.operator import Layout, Way
from gradcheck.core.policy import PRECISION
from gradcheck.core.vectors import Slot, Vector, slots_of, xp
lazy from gradcheck.backends.bound import Bound


class Run(NamedTuple):
    """One forward pass, in the subject's own types."""

    outputs: list[tuple[str, Any]]
    backward: Callable[[dict[int, Any]], list[Any]]
    """From cotangents for some outputs, by position, to a gradient or None for each slot."""
    may_change: Callable[[int], bool] = lambda position: False
    """Whether the framework knows that this leaf was changed in place."""


class Malformed(Exception):
    """A gradient or an output that cannot even be compared."""

    def __init__(self, name: str, kind: str, summary: str, cause: str = "") -> None:
        super().__init__(summary)
        self.name, self.kind, self.summary, self.cause = name, kind, summary, cause


class Recording:
    """A `Tape`. With `audit`, it also notes what the subject writes to."""

    def __init__(
        self, operator: Bound, x: Vector, way: Way, spare: bool = False, audit: bool = False
    ) -> None:
        __tracebackhide__ = True
        self.operator, self._way, self._audit = operator, way, audit
        self.missing: list[Slot] = []
        """The inputs that got None from the last backward pass."""
        self.malformed: list[Malformed] = []
        self.overwritten: list[str] = []
        operator.calls["forward"] += 1
        operator.session.progress(operator.name, operator.calls)
        operator.session.replay()
        values = operator.values(x, way, spare)
        self._run = operator.run(values, way)
        self.values = values
        if audit:  # a forward pass may update a constant, as running statistics are
            self._updated = self._changed() - {slot.position for slot in operator.slots}
        self._read_outputs()

    def vjp(self, u: Vector, layout: Layout = "contiguous", omit: Collection[str] = ()) -> Vector:
        __tracebackhide__ = True
        operator = self.operator
        operator.calls["backward"] += 1
        if layout == "contiguous" and self._way.layout != "given":
            layout = "roomy"
        cotangents = {}
        for slot, place in zip(self.outputs, self._places, strict=True):
            if slot.name not in omit:
                values = arrays.shaped(u[slot.span], slot.dtype, slot.shape)
                like = self._run.outputs[place][1]
                cotangents[place] = values, arrays.build(like, values, slot.dtype, layout)
        gradients = self._run.backward({place: built for place, (_, built) in cotangents.items()})
        if self._audit:
            changed = sorted(self._changed() - self._updated)
            self.overwritten = [operator.leaves[i].name for i in changed]
            if not all(arrays.same(built, values) for values, built in cotangents.values()):
                self.overwritten.append("upstream")
            self._audit = False
        return self._read_gradients(gradients)

    @property
    def is_native(self) -> bool:
        """Whether the outputs are arrays of the operator's own framework."""
        found = {framework_of(self._run.outputs[place][1]) for place in self._places}
        return found <= {self.operator.framework} or self.operator.by_hand

    def _changed(self) -> set[int]:
        operator = self.operator
        return {
            i
            for i, (_, value, spec) in enumerate(operator.leaves[: operator.arguments.n_inputs])
            if spec and i not in operator.ties and not self._run.may_change(i)
            if not arrays.same(self.values[i], value)
        }

    def _read_outputs(self) -> None:
        operator, first = self.operator, not self.operator.outputs
        floats: list[tuple[str, Spec, int]] = []
        for place, (name, value) in enumerate(self._run.outputs):
            spec = arrays.spec_of(value)
            if spec and spec.inexact:
                floats.append((name, spec, place))
                if first and (why := operator.skips(value)):
                    operator.unchecked[name] = why
            elif first:
                what = "None" if value is None else arrays.dtype_name(value)
                operator.unchecked[name] = f"an output that is {what}"
        if first:
            operator.outputs = slots_of(
                (name, *spec, i)
                for i, (name, spec, place) in enumerate(floats)
                if not operator.skips(self._run.outputs[place][1])
            )
        named = {each[0]: each for each in floats}
        by_name = all(slot.name in named for slot in operator.outputs)
        self.outputs, self._places = [], []
        self.y = _blank(operator.x, operator.outputs)
        for slot in operator.outputs:
            if not by_name and slot.position >= len(floats):
                raise Malformed(slot.name, "forward", f"there is no `{slot.name}`")
            _, spec, place = named[slot.name] if by_name else floats[slot.position]
            alike = spec.shape == slot.shape or math.prod(spec.shape) == math.prod(slot.shape) == 1
            if not alike or (spec.dtype[0] == "c") != (slot.parts == 2):
                what = f"is {slot.dtype}" if alike else f"has shape {slot.shape}"
                summary = f"`{slot.name}` {what}, where the oracle's is {spec[not alike]}"
                raise Malformed(slot.name, "forward", summary)
            same = spec.dtype == slot.dtype and spec.shape == slot.shape
            self.outputs.append(slot if same else slot._replace(dtype=spec.dtype, shape=spec.shape))
            self._places.append(place)
            arrays.store(self.y[slot.span], self._run.outputs[place][1], *spec)
        if operator.masked is not None:
            self.y[operator.masked] = 0

    def _read_gradients(self, gradients: list[Any]) -> Vector:
        operator = self.operator
        g = _blank(operator.x, operator.slots)
        self.missing, self.malformed = [], []
        for slot, gradient in zip(operator.slots, gradients, strict=True):
            if gradient is None:
                g[slot.span] = 0
                self.missing.append(slot)
                continue
            try:
                arrays.store(g[slot.span], _numbers(gradient, slot), slot.dtype, slot.shape)
            except Malformed as fault:
                g[slot.span] = math.nan
                self.malformed.append(fault)
        if len(self.malformed) > 1:
            _blame_order(self.malformed, operator.slots, gradients)
        if operator.fixed is not None:
            g[operator.fixed & xp(g).isfinite(g)] = 0
        return g


def _blank(like: Vector, slots: list[Slot]) -> Vector:
    length = slots[-1].span.stop if slots else 0
    return np.empty(length) if type(like) is np.ndarray else like.new_empty(length)


def _numbers(gradient: Any, slot: Slot) -> Any:
    if getattr(gradient, "shape", None) == slot.shape and arrays.dtype_name(gradient) == slot.dtype:
        return gradient
    values, name = arrays.to_numpy(gradient), slot.name
    if values.dtype.kind not in "biufc":
        raise TypeError(f"the gradient for `{name}` is a {type(gradient).__name__}, not an array")
    if values.shape != slot.shape:
        raise wrong_shape(name, values.shape, slot.shape)
    if values.dtype.kind == "c" and slot.parts == 1:
        if (
            np.abs(values.imag).max()
            > PRECISION[values.dtype.name].loss_limit * np.abs(values).max()
        ):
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
    elif len(got) >= len(wanted) and all(
        n in (1, m) for n, m in zip(wanted[::-1], got[::-1], strict=False)
    ):
        cause = f"`{name}` was broadcast, so its gradient needs a sum over the batch or other axes"
    elif len(got) == 2 and len(wanted) == 1 and got[0] == wanted[0]:
        cause = "a sum that is missing, or over the wrong axis"
    summary = f"the gradient for `{name}` has shape {got}, but `{name}` has shape {wanted}"
    return Malformed(name, "shape", summary, cause)


def _blame_order(faults: list[Malformed], slots: list[Slot], gradients: list[Any]) -> None:
    """Several misshapen gradients that would fit in another order were returned in it."""
    names = {fault.name for fault in faults}
    pairs = [(s, g) for s, g in zip(slots, gradients, strict=True) if s.name in names]
    if sorted(s.shape for s, _ in pairs) == sorted(tuple(np.shape(g)) for _, g in pairs):
        for fault in (fault for fault in faults if fault.kind == "shape"):
            fault.cause = "gradients returned in the wrong order: their shapes fit each other's"
