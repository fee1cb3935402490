"""A forward and a backward pass that were both written by hand."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from gradcheck.backends import arrays
from gradcheck.backends.arguments import WrongType, accepts, declared, name_of
from gradcheck.core import trees
from gradcheck.manual.engines import Engine
from gradcheck.manual.layers import Layer
from gradcheck.manual.returns import chained
from gradcheck.report import source_of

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
    _jacobian = False
    """Whether its author thinks of a matrix of derivatives, and not of a backward pass."""

    def __init__(self, forward: Function, backward: Function) -> None:
        _require_callables(forward=forward, backward=backward)
        self.name, self._forward, self._source = name_of(forward), forward, source_of(backward)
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
    def from_grad(cls, f: Function, grad: Function, args: Sequence[Any] = ()) -> Manual:
        """Scalar `f(*inputs)` and its gradient `grad(*inputs)`.

        If `f` returns an array, `grad` returns its Jacobian with the output's axes first. So
        `from_grad(gradient, hessian)` checks a Hessian. As in SciPy, either may return lists, the
        Jacobian may be sparse or a `LinearOperator`, and `args` follow the inputs.
        """
        _require_callables(f=f, grad=grad)
        value, slope = _taking(f, args), _taking(grad, args)

        def run(apply: Apply) -> tuple[Any, Function]:
            return _as_array(apply(value)), lambda u: chained(u, apply(slope), apply(_any_scalar))

        manual = cls(f, grad)._with(run)
        manual._jacobian = True
        return manual

    @classmethod
    def from_hessp(cls, grad: Function, hessp: Function, args: Sequence[Any] = ()) -> Manual:
        """A gradient `grad(x)` and a Hessian-vector product `hessp(x, p)`, as SciPy takes them."""
        _require_callables(grad=grad, hessp=hessp)
        value = _taking(grad, args)

        def run(apply: Apply) -> tuple[Any, Function]:
            return _as_array(apply(value)), lambda p: np.asarray(
                apply(lambda x: hessp(x, p, *args))
            )

        manual = cls(grad, hessp)._with(run)
        manual._jacobian = True
        return manual

    @classmethod
    def from_value_and_grad(cls, fn: Function, args: Sequence[Any] = ()) -> Manual:
        """`fn(*inputs, *args) -> (loss, grads)`."""
        _require_callables(fn=fn)

        def run(apply: Apply) -> tuple[Any, Function]:
            value, grads = _pair(apply(_taking(fn, args)), "from_value_and_grad", "(loss, grads)")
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

    @classmethod
    def from_engine(
        cls, function: Function, Value: Function, data: str = "data", grad: str = "grad"
    ) -> Manual:
        """A function on the values of a home-made autograd engine, such as micrograd's.

        Each float or float array among the inputs is wrapped by `Value`. A value holds its numbers
        under `data`, and after `backward()` its gradient under `grad`.
        """
        _require_callables(function=function, Value=Value)
        engine = Engine(function, Value, data, grad)
        return cls(function, getattr(Value, "backward", function))._with(engine.run)

    def _with(self, run: Pass) -> Manual:
        self._pass = run
        return self


def _taking(function: Function, extra: Sequence[Any]) -> Function:
    """SciPy takes anything but a tuple for a single extra argument."""
    extra = extra if isinstance(extra, tuple) else (extra,)
    return (lambda *inputs: function(*inputs, *extra)) if extra else function


def _as_array(output: Any) -> Any:
    numbers = isinstance(output, list | tuple) and all(np.isscalar(each) for each in output)
    return np.array(output, float) if numbers else output


def _any_scalar(*args: Any, **kwargs: Any) -> bool:
    forms = (arrays.spec_of(value) for _, value in trees.leaves([*args, kwargs], ""))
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
