"""Layer objects: state, parameters and gradients held as attributes."""

import copy
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gradcheck.backends import arrays
from gradcheck.backends.arguments import (
    Arguments,
    WrongType,
    WrongValue,
    accepts,
    declared,
    signature_of,
)
from gradcheck.core import trees
from gradcheck.manual import attributes
from gradcheck.manual.returns import chained, gradient_names
from gradcheck.report import listed

Function = Callable[..., Any]
_RATE_NAMES = {"lr", "learning_rate", "rate", "eta", "alpha", "step_size"}
_GRADIENT_STORES = {"params", "parameters", "data", "value"}, ("grads", "gradients", "grad")


@dataclass(frozen=True)
class Layer:
    original: Any
    params: Mapping[str, str] | Sequence[str] | None
    forward: str | Function
    backward: str | Function
    learning_rate: float | None
    template: Any = None
    """What each call copies. This and the rest are set by `ready`."""
    pairs: dict[str, str | None] = field(default_factory=dict)
    """The path of each parameter, and that of its gradient if the layer stores one."""
    left_out: dict[str, str] = field(default_factory=dict)
    upstreams: int = 0
    """Of several outputs, how many `backward` takes one by one. With 0, it takes them as one."""

    @staticmethod
    def method(layer: Any, which: str | Function) -> Function:
        if callable(which):
            return functools.partial(which, layer)
        found = getattr(layer, which, layer if which == "forward" else None)
        if not callable(found):
            raise WrongType(
                f"Manual.from_object: {type(layer).__name__} has no method `{which}`."
                " Name its methods with forward= and backward=."
            )
        return found

    def ready(self, arguments: Arguments) -> Layer:
        """Find the parameters and their gradients by running a scratch copy."""
        __tracebackhide__ = True

        def apply(function: Function, *first: Any) -> Any:
            __tracebackhide__ = True
            values = [copy.deepcopy(leaf.value) for leaf in arguments.leaves]
            return arguments.apply(function, values, *first)

        scratch = copy.deepcopy(self.original)
        out = self._forward(scratch, apply)
        warm, trained = copy.deepcopy(scratch), copy.deepcopy(scratch)
        first = dict(attributes.floats(scratch))
        apply(self.method(scratch, self.forward))
        cold = dict(attributes.floats(self.original))
        # A forward pass replaces or changes caches and running statistics, but no parameter.
        steady = {
            path: value
            for path, value in first.items()
            if attributes.get(scratch, path) is value
            and arrays.same(value, arrays.to_numpy(cold.get(path, value)))
            and not _grew(warm, scratch, path)
        }
        layer = replace(self, learning_rate=self.learning_rate or self._takes_rate() or None)
        upstream = trees.mapped(_ramp, out)
        if isinstance(out, tuple) and len(out) > 1:
            layer = replace(layer, upstreams=layer._count_upstreams(warm, upstream, apply))
        layer._backward(
            trained, upstream[: layer.upstreams] if layer.upstreams else upstream, apply
        )
        pairs = self._pairs(steady, first, dict(attributes.floats(trained)))
        pairs = _one_name_each(pairs, first, cold)
        template = self.original
        if any(path not in cold for path in pairs):  # the first forward pass made them
            template = warm
            for name, value in vars(self.original).items():
                if isinstance(value, list) and _grew(warm, scratch, name):
                    setattr(warm, name, copy.deepcopy(value))
        known = {id(first.get(path)) for path in (*pairs, *pairs.values()) if path}
        left_out = {
            path: "an array of the layer that params= does not name"
            for path, value in steady.items()
            if np.ndim(value) and id(value) not in known
        }
        for i in range(layer.upstreams, len(out)) if layer.upstreams else ():
            left_out[f"output.{i}"] = "an output for which `backward` takes no upstream"
        return replace(layer, template=template, pairs=pairs, left_out=left_out)

    def parameters(self) -> list[tuple[str, Any]]:
        return [(path, attributes.get(self.template, path)) for path in self.pairs]

    def run(self, apply: Function, parameters: list[Any]) -> tuple[Any, Function]:
        """The output, and a function from the upstream to the inputs' and parameters' gradients."""
        __tracebackhide__ = True
        held = [value for _, value in self.parameters()]
        shared = {id(old): new for old, new in zip(held, parameters, strict=True) if np.ndim(old)}
        zeros = {}  # the layer may add to its gradients
        for store, value in zip(self.pairs.values(), parameters, strict=True):
            if store and (spec := arrays.spec_of(old := attributes.get(self.template, store))):
                zeros[store] = arrays.build(old, np.zeros(spec.shape), arrays.dtype_name(value))
                shared |= {id(old): zeros[store]} if spec.shape else {}
        layer = copy.deepcopy(self.template, shared)
        for (path, store), value in zip(self.pairs.items(), parameters, strict=True):
            attributes.put(layer, path, value)
            if store in zeros:
                attributes.put(layer, store, zeros[store])

        def pull(upstream: Any) -> tuple[Any, list[Any]]:
            __tracebackhide__ = True
            stepped = [path for path, store in self.pairs.items() if not store]
            before = {path: copy.deepcopy(attributes.get(layer, path)) for path in stepped}
            result, took_upstream = self._backward(layer, upstream, apply)
            result = getattr(layer, "dinputs", None) if result is None else result
            gradients = [
                attributes.get(layer, store)
                if store
                else self._from_step(before[path], attributes.get(layer, path))
                for path, store in self.pairs.items()
            ]
            if took_upstream:
                return result, gradients
            return chained(upstream, result), [chained(upstream, g) for g in gradients]

        out = self._forward(layer, apply)
        return out[: self.upstreams] if self.upstreams else out, pull

    def _forward(self, layer: Any, apply: Function) -> Any:
        __tracebackhide__ = True
        out = apply(self.method(layer, self.forward))
        if out is None and (out := getattr(layer, "output", None)) is None:
            raise WrongValue(
                "Manual.from_object: the forward pass returned None, and set no `output`."
                " Give forward= a function that takes the layer and returns its output."
            )
        return out

    def _from_step(self, before: Any, after: Any) -> Any:
        if not self.learning_rate or arrays.same(after, arrays.to_numpy(before)):
            return None
        return (before - after) / self.learning_rate

    def _takes_rate(self) -> bool:
        names = list(signature_of(self.method(self.original, self.backward)).parameters)
        return len(names) > 1 and names[1] in _RATE_NAMES

    def _count_upstreams(self, layer: Any, upstream: tuple[Any, ...], apply: Function) -> int:
        backward = self.method(layer, self.backward)
        fitting = (n for n in range(len(upstream), 1, -1) if accepts(backward, *upstream[:n]))
        if not self._takes_rate() and (count := next(fitting, 0)):
            return count
        try:
            self._backward(copy.deepcopy(layer), _NoArray(upstream), apply)
        except Exception:
            return 1
        return 0

    def _backward(self, layer: Any, upstream: Any, apply: Function) -> tuple[Any, bool]:
        """What `backward` returns, and whether it took the upstream, which a loss need not."""
        __tracebackhide__ = True
        backward = self.method(layer, self.backward)
        if self.upstreams > 1:
            return backward(*upstream), True
        upstream = upstream[0] if self.upstreams else upstream
        if self._takes_rate():
            return backward(upstream, float(self.learning_rate or 1)), True
        wanted, given = declared(backward), declared(self.method(layer, self.forward))
        if wanted and set(wanted) <= set(given) and _is_scalar(upstream):  # as a loss takes them
            bind = signature_of(self.method(layer, self.forward)).bind
            inputs = apply(lambda *args, **kwargs: bind(*args, **kwargs).arguments)
            return backward(*(inputs[name] for name in wanted if name in inputs)), False
        if accepts(backward, upstream) and not _is_final_loss(backward, upstream):
            return backward(upstream), True
        if accepts(backward):
            return backward(), False
        if apply(lambda *args, **kwargs: accepts(backward, upstream, *args, **kwargs)):
            return apply(backward, upstream), True
        return apply(backward), False

    def _pairs(
        self, steady: dict[str, Any], present: dict[str, Any], after: dict[str, Any]
    ) -> dict[str, str | None]:
        if self.params is None:
            found = {path: _gradient_path(path, after) for path in steady}
            return {
                path: store
                for path, store in found.items()
                if path not in found.values()
                and (store or np.ndim(steady[path]) or steady[path] != after.get(path))
            }
        pairs: dict[str, str | None] = {}
        for name in [self.params] if isinstance(self.params, str) else self.params:
            paths = [path for path in present if trees.within(path, name)]
            if not paths:
                raise WrongValue(
                    f"params: the layer has no float array at `{name}`;"
                    f" it has {listed(steady, most=20) or 'none'}"
                )
            for path in paths:
                if isinstance(self.params, Mapping):
                    store = self.params[name] + path.removeprefix(name)
                    pairs[path] = store if store in after else _gradient_path(store, after) or store
                else:
                    pairs[path] = _gradient_path(path, after)
        return pairs


class _NoArray(tuple[Any, ...]):
    """Several upstreams that refuse to be taken for one."""

    __array_ufunc__ = __array__ = __mul__ = __rmul__ = __add__ = None  # type: ignore[assignment]


def _one_name_each(
    pairs: dict[str, str | None], present: dict[str, Any], cold: dict[str, Any]
) -> dict[str, str | None]:
    """Of one array's names, keep one that outlives a forward pass and has a gradient beside it."""
    best: dict[Any, str] = {}
    for path in sorted(pairs, key=lambda path: (path not in cold, not pairs[path])):
        first = best.setdefault(id(present[path]) if np.ndim(present[path]) else path, path)
        pairs[first] = pairs[first] or pairs[path]
    return {path: store for path, store in pairs.items() if path in best.values()}


def _is_scalar(upstream: Any) -> bool:
    return getattr(arrays.spec_of(upstream), "shape", None) == ()


def _is_final_loss(backward: Function, upstream: Any) -> bool:
    """A scalar with `backward(self, dout=1)`, which is only ever called with that default."""
    if not _is_scalar(upstream):
        return False
    defaults = [p.default for p in signature_of(backward).parameters.values()]
    return len(defaults) == 1 and isinstance(defaults[0], int | float) and defaults[0] == 1


def _gradient_path(path: str, known: dict[str, Any]) -> str | None:
    """Where the gradient of a parameter is, by the usual names: W and dW, params.W and grads.W."""
    parts, by_lower_case = path.split("."), {name.lower(): name for name in known}
    guesses = []
    for i, part in reversed(list(enumerate(parts))):
        stores = _GRADIENT_STORES[1] if part in _GRADIENT_STORES[0] else ()
        for other in (*gradient_names(part), *stores):
            guess = [*parts[:i], other, *parts[i + 1 :]]
            guesses += [guess, *([*guess[:-1], last] for last in gradient_names(parts[-1]))]
    guesses += [[*parts[:-1], store, parts[-1]] for store in _GRADIENT_STORES[1]]
    paths = [".".join(guess) for guess in guesses]
    loosely = (by_lower_case.get(guess.lower()) for guess in paths)
    return next((guess for guess in (*paths, *loosely) if guess in known), None)


def _grew(before: Any, after: Any, path: str) -> bool:
    """Whether the path leads into a list that a forward pass appends to."""
    parts = path.split(".")
    for end in range(1, len(parts) + 1):
        old, new = (attributes.get(each, ".".join(parts[:end])) for each in (before, after))
        if isinstance(old, list) and isinstance(new, list) and len(new) > len(old):
            return True
    return False


def _ramp(output: Any) -> Any:
    """An upstream for the trial run."""
    spec = arrays.spec_of(output)
    if spec is None or not spec.inexact:
        return None
    return arrays.build(output, np.linspace(1, 2, math.prod(spec.shape)).reshape(spec.shape))
