"""Home-made autograd engines, of scalars as in micrograd or of arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradcheck.backends import arrays
from gradcheck.backends.arguments import WrongValue, accepts
from gradcheck.core import trees

Function = Callable[..., Any]


@dataclass(frozen=True)
class Engine:
    function: Function
    wrap: Function
    data: str
    grad: str

    def run(self, apply: Function) -> tuple[Any, Function]:
        """The output, and a function from the upstream to the gradients."""
        __tracebackhide__ = True
        graphs = [self._forward(apply)]

        def backward(upstream: Any) -> Any:
            __tracebackhide__ = True
            total: Any = None
            for i, (_, u) in enumerate(trees.leaves(upstream, "")):
                if u is None:
                    continue
                # Engines keep gradients on inner values, so each output needs a graph of its own.
                inputs, out = graphs.pop() if graphs else self._forward(apply)
                factor = self._seed(out[i], u)
                found = [self._gradient(value, factor) for value in inputs]
                total = (
                    found
                    if total is None
                    else [a if b is None else a + b for a, b in zip(total, found, strict=True)]
                )
            return trees.rebuild(apply(_as_list), iter(total))

        outputs = [self._numbers(value) for value in graphs[0][1]]
        return outputs[0] if len(outputs) == 1 else outputs, backward

    def _forward(self, apply: Function) -> tuple[list[Any], Any]:
        __tracebackhide__ = True
        given = apply(_as_list)
        values = [self._wrapped(value) for _, value in trees.leaves(given, "")]
        out = self.function(*trees.rebuild(given, iter(values)))
        return values, list(out) if isinstance(out, list | tuple) else [out]

    def _wrapped(self, value: Any) -> Any:
        spec = arrays.spec_of(value)
        if not (spec and spec.inexact):
            return value
        needs_flag = accepts(self.wrap, value, requires_grad=True)
        return self.wrap(value, requires_grad=True) if needs_flag else self.wrap(value)

    def _seed(self, out: Any, u: Any) -> Any:
        """Start the backward pass from `u`. Returns what its gradients must be multiplied by."""
        __tracebackhide__ = True
        if np.ndim(u) and accepts(out.backward, u):
            out.backward(u)
        elif hasattr(out, "__mul__") and (hasattr(out, "sum") or not np.ndim(u)):
            weighted = out * self.wrap(u)
            (weighted.sum() if np.ndim(u) else weighted).backward()
        elif np.size(u) == 1:
            out.backward()
            return u
        else:
            raise WrongValue(
                "Manual.from_engine: for an array output, the engine needs backward(upstream), or"
                " `*` and sum(). Return a scalar."
            )
        return 1.0

    def _numbers(self, value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic) or not hasattr(value, self.data):
            raise WrongValue(
                f"Manual.from_engine: the function returned a {type(value).__name__}, and no value"
                f" of the engine with `{self.data}`. Name that attribute with data=."
            )
        numbers = getattr(value, self.data)
        return float(numbers) if isinstance(numbers, int) else numbers

    def _gradient(self, value: Any, factor: Any) -> Any:
        if arrays.spec_of(value) or not hasattr(value, self.data):
            return None
        if not hasattr(value, self.grad):
            raise WrongValue(
                f"Manual.from_engine: a value has no `{self.grad}`. Name it with grad=."
            )
        gradient = getattr(value, self.grad)
        gradient = self._numbers(gradient) if type(gradient) is type(value) else gradient
        if gradient is None or (np.ndim(gradient) == 0 and gradient == 0):  # never reached
            return np.zeros(np.shape(getattr(value, self.data)))
        return np.multiply(gradient, factor)


def _as_list(*args: Any, **kwargs: Any) -> list[Any]:
    return [*args, *kwargs.values()]
