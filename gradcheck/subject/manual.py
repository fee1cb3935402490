"""A forward and a backward pass that were both written by hand."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradcheck import arrays
from gradcheck.arrays import Layout, Vector
from gradcheck.subject import trees
from gradcheck.subject.arguments import Arguments, WrongType, Wrt, accepts, declared, name_of
from gradcheck.subject.base import Subject
from gradcheck.subject.call import Run
from gradcheck.subject.isolation import Isolation
from gradcheck.subject.layers import Layer
from gradcheck.subject.returns import chained, read_gradients
from gradcheck.subject.slots import Slot

Function = Callable[..., Any]
Apply = Callable[..., Any]
"""`apply(function, *first)` calls the function with `first`, then the inputs."""
Pass = Callable[[Apply], tuple[Any, Callable[[Any], Any]]]
"""Runs the forward pass, and returns its output and a function from upstream to gradients."""


class Manual:
    """Hand-written code as a subject: `forward(*inputs)` and `backward(grad_out, *inputs)`.

    The backward returns one gradient per input, None where there is none. A bare array, a dict by
    name or a shorter tuple is read in the natural way. The class methods take other conventions.
    """

    _layer: Layer | None = None

    def __init__(self, forward: Function, backward: Function) -> None:
        _require_callables(forward=forward, backward=backward)
        self.name, self._forward = name_of(forward), forward
        self._pass: Pass = lambda apply: (apply(forward), lambda u: apply(backward, u))

    @classmethod
    def from_cache(cls, forward: Function, backward: Function) -> Manual:
        """`forward(*inputs) -> (out, cache)` and `backward(grad_out, cache)`.

        Several outputs may come before the cache: `(h, c, cache)` and `backward(dh, dc, cache)`.
        """

        def run(apply: Apply) -> tuple[Any, Function]:
            result = apply(forward)
            out, cache = _pair(result, "from_cache", "(out, cache)")
            if len(result) == 2 or accepts(backward, out, cache):
                return out, lambda u: backward(u, cache)
            later = declared(backward)[1 : len(result) - 1]
            n = 1 + sum(name.startswith(("d", "grad")) for name in later)
            if n == 1:
                return out, lambda u: backward(u, *cache)
            return tuple(result[:n]), lambda u: backward(*u, *result[n:])

        return cls(forward, backward)._with(run)

    @classmethod
    def from_grad(cls, f: Function, grad: Function) -> Manual:
        """Scalar `f(*inputs)` and its gradient `grad(*inputs)`.

        If `f` returns an array, `grad` returns its Jacobian with the output's axes first. So
        `from_grad(gradient, hessian)` checks a Hessian.
        """
        _require_callables(f=f, grad=grad)
        return cls(f, grad)._with(
            lambda apply: (apply(f), lambda u: chained(u, apply(grad), apply(_any_scalar)))
        )

    @classmethod
    def from_value_and_grad(cls, fn: Function) -> Manual:
        """`fn(*inputs) -> (loss, grads)`."""
        _require_callables(fn=fn)

        def run(apply: Apply) -> tuple[Any, Function]:
            value, grads = _pair(apply(fn), "from_value_and_grad", "(loss, grads)")
            return value, lambda u: chained(u, grads)

        return cls(fn, fn)._with(run)

    @classmethod
    def from_object(
        cls,
        layer: Any,
        params: Mapping[str, str] | Sequence[str] | None = None,
        *,
        forward: str | Function = "forward",
        backward: str | Function = "backward",
        learning_rate: float | None = None,
    ) -> Manual:
        """An object with `forward(*inputs)` and `backward(grad_out)`. It is copied for each call.

        `params` maps the attribute of each parameter to that of its gradient, as in
        `{"W": "dW", "params": "grads", "fc.weight.data": "fc.weight.grad"}`; by default the usual
        names are looked for. If `backward` takes an SGD step and stores no gradient, give its
        `learning_rate`, and the gradient is read from the step. `forward` and `backward` are
        method names, or functions that take the layer first.
        """
        described = Layer(layer, params, forward, backward, learning_rate)
        manual = cls(described.method(layer, forward), described.method(layer, backward))
        manual.name, manual._layer = name_of(layer), described
        return manual

    def _with(self, run: Pass) -> Manual:
        self._pass = run
        return self


class ManualSubject(Subject):
    manual: Manual
    layer: Layer | None
    named: list[int] | None
    """The leaves that `wrt` named, in its order."""

    @classmethod
    def bind(
        cls, manual: Manual, inputs: Any, wrt: Wrt, isolation: Isolation, options: Iterable[int]
    ) -> ManualSubject:
        __tracebackhide__ = True
        arguments, layer = Arguments(inputs, manual._forward), manual._layer
        if layer:
            isolation.replay()
            layer = layer.ready(arguments)
            arguments.add_parameters(layer.parameters())
        named = None if wrt is None else arguments.choose(wrt)
        floats = arguments.by_default(options)
        marked = [i for i in floats if getattr(arguments.leaves[i].value, "requires_grad", False)]
        subject = cls(
            manual.name, arguments, marked or floats if named is None else named, isolation
        )
        subject.manual, subject.layer, subject.named = manual, layer, named
        subject.unchecked |= layer.left_out if layer else {}
        return subject

    def forgets(self, slot: Slot) -> bool:
        return self.named is None

    def _lost(self, position: int, gradient: Any) -> bool:
        """Whether this is a gradient for integers, which `wrt` has not set aside."""
        name, value, _ = leaf = self.leaves[position]
        if leaf.inexact or not isinstance(value, int | np.integer | np.ndarray | list | tuple):
            return False
        holder = name.rpartition(".")[0]
        beside = holder not in ("", "inputs") and any(
            trees.within(slot.name, holder) for slot in self.slots
        )
        values = arrays.to_numpy(gradient)
        return (self.named is None or beside) and values.dtype.kind in "fc" and bool(values.any())

    def _run(self, x: Vector, layout: Layout, spare: bool) -> Run:
        __tracebackhide__ = True
        n_inputs = self.arguments.n_inputs
        given = {
            slot.position: arrays.build(
                arrays.shaped(x[slot.span], slot.form),
                slot.form,
                layout if slot.position < n_inputs else "own",
            )
            for slot in self.slots
        }
        values = self._values(given, layout)

        def apply(function: Function, *first: Any) -> Any:
            __tracebackhide__ = True
            return self.arguments.apply(function, values, *first)

        if self.layer:
            out, pull = self.layer.run(apply, values[n_inputs:])
        else:
            out, pull = self.manual._pass(apply)
        outputs = trees.leaves(out, "output")

        def backward(upstream: dict[int, Any]) -> list[Any]:
            __tracebackhide__ = True
            _soil_free_memory(given)
            result = pull(_structured(out, outputs, upstream))
            result, held = result if self.layer else (result, [])
            found = read_gradients(result, self.arguments, self.named, self.unchecked)
            found |= dict(enumerate(held, n_inputs))
            if self.calls["backward"] == 1:
                self.integers = [self.leaves[i].name for i, g in found.items() if self._lost(i, g)]
            return [found.get(slot.position) for slot in self.slots]

        def overwritten(slot: Slot, before: NDArray[Any]) -> bool:
            return slot.position < n_inputs and not arrays.same(given[slot.position], before)

        return Run(outputs, backward, overwritten)


def _structured(out: Any, outputs: list[tuple[str, Any]], upstream: dict[int, Any]) -> Any:
    """The upstream in the structure of the output, with None for what is not differentiated."""
    floats = iter(range(len(outputs)))
    members = (
        upstream.get(next(floats)) if arrays.dtype_name(value) in arrays.REAL else None
        for _, value in outputs
    )
    return trees.rebuild(out, members)


def _soil_free_memory(inputs: dict[int, Any]) -> None:
    """Free some blocks of NaN, which the allocator is likely to hand to the next `np.empty`."""
    for value in inputs.values():
        if isinstance(value, np.ndarray):
            blocks = [np.empty(value.shape, value.dtype) for _ in range(2)]
            for block in blocks:
                block.fill(np.nan)


def _any_scalar(*args: Any, **kwargs: Any) -> bool:
    forms = (arrays.form_of(value) for _, value in trees.leaves([*args, kwargs], ""))
    return any(form is not None and not form.shape for form in forms)


def _pair(result: Any, constructor: str, expected: str) -> tuple[Any, Any]:
    if not isinstance(result, tuple | list) or len(result) < 2:
        got = type(result).__name__
        raise WrongType(
            f"Manual.{constructor}: expected the function to return {expected}, got {got}"
        )
    return result[0], result[1] if len(result) == 2 else tuple(result[1:])


def _require_callables(**functions: Any) -> None:
    for name, function in functions.items():
        if not callable(function):
            raise WrongType(f"Manual: `{name}` must be callable, got {type(function).__name__}")
