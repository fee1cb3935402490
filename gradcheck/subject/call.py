"""One call of a subject, from and to flat vectors."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradcheck import arrays
from gradcheck.arrays import Form, Layout, Vector
from gradcheck.subject.slots import Slot, length, slots_of

if TYPE_CHECKING:
    from gradcheck.subject.base import Subject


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
        _blame_order(self.malformed, subject.slots, gradients)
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


def _blame_order(faults: list[Malformed], slots: list[Slot], gradients: list[Any]) -> None:
    """Several misshapen gradients that would fit in another order were returned in it."""
    if len(faults) > 1:
        names = {fault.name for fault in faults}
        pairs = [(s, g) for s, g in zip(slots, gradients, strict=True) if s.name in names]
        if sorted(s.form.shape for s, _ in pairs) == sorted(tuple(np.shape(g)) for _, g in pairs):
            for fault in (fault for fault in faults if fault.kind == "shape"):
                fault.cause = "gradients returned in the wrong order: their shapes fit each other's"
