"""The caller's inputs as named leaves, and which of them to differentiate."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

from gradcheck.backends import arrays
from gradcheck.backends.arrays import Spec
from gradcheck.core import trees
from gradcheck.report import listed

Wrt = Iterable[int | str] | int | str | None


class WrongCall(Exception):
    """The checker was called wrongly, which is never a verdict on the subject."""


class WrongType(WrongCall, TypeError):
    pass


class WrongValue(WrongCall, ValueError):
    pass


class Leaf(NamedTuple):
    name: str
    value: Any
    spec: Spec | None

    @property
    def inexact(self) -> bool:
        return self.spec is not None and self.spec.inexact


def leaf(name: str, value: Any) -> Leaf:
    spec = arrays.spec_of(value)
    if spec and (spec.dtype in ("float128", "complex256") or type(value).__name__ == "MaskedArray"):
        what = f"a {type(value).__name__} of {spec.dtype}"
        raise WrongType(f"inputs: `{name}` is {what}; pass a plain array of float64 or narrower")
    return Leaf(name, value, spec)


class Call(NamedTuple):
    """Inputs as some code received them. Objects among them are copied afresh for each call."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class Arguments:
    """The inputs of one function, followed by any parameters that the subject holds."""

    def __init__(self, inputs: Any, function: Callable[..., Any]) -> None:
        self.by_name = isinstance(inputs, Mapping)
        self.recorded, self._keywords = isinstance(inputs, Call), 0
        if self.recorded:
            self.values, self._keywords = (
                [*inputs.args, *inputs.kwargs.values()],
                len(inputs.kwargs),
            )
            self.names = [*_positional(function, len(inputs.args)), *inputs.kwargs]
        elif self.by_name:
            order = {name: i for i, name in enumerate(declared(function))}
            self.names = sorted(inputs, key=lambda name: order.get(name, len(order)))
            self.values = [inputs[name] for name in self.names]
            if not all(isinstance(name, str) for name in self.names):
                raise WrongType(f"inputs: the keys must be names, not {self.names}")
        elif isinstance(inputs, tuple | list) or arrays.spec_of(inputs):
            self.values = list(inputs) if isinstance(inputs, tuple | list) else [inputs]
            self.names = _positional(function, len(self.values))
        else:
            raise WrongType(
                f"inputs: expected a tuple or a dict by name, got {type(inputs).__name__}."
                " Write a single input as (x,)."
            )
        self.leaves = [
            leaf(*pair)
            for name, value in zip(self.names, self.values, strict=True)
            for pair in trees.leaves(value, name)
        ]
        self.n_inputs = len(self.leaves)
        self._flat = [known.name for known in self.leaves] == self.names

    def add_parameters(self, parameters: Iterable[tuple[str, Any]]) -> None:
        taken = {known.name for known in self.leaves}
        self.leaves += [leaf("self." * (name in taken) + name, v) for name, v in parameters]

    def apply(
        self,
        function: Callable[..., Any],
        values: list[Any],
        *first: Any,
        without: Collection[int] = (),
    ) -> Any:
        """Call the function with these values in place of the input leaves.

        An input that holds one of the leaves in `without` is left out.
        """
        __tracebackhide__ = True
        stream = iter(values)
        inputs = (
            values[: self.n_inputs]
            if self._flat
            else [trees.rebuild(v, stream) for v in self.values]
        )
        if left_out := [self.leaves[i].name for i in without if i < self.n_inputs]:
            pairs = zip(self.names, inputs, strict=True)
            return function(*(v for n, v in pairs if not any(trees.within(x, n) for x in left_out)))
        if self._keywords:
            named = dict(zip(self.names[-self._keywords :], inputs[-self._keywords :], strict=True))
            return function(*first, *inputs[: -self._keywords], **named)
        if not self.by_name:
            try:
                return function(*first, *inputs)
            except TypeError as error:
                if accepts(function, *first, *inputs):
                    raise
                given = f"{'the upstream and ' * len(first)}{len(inputs)} inputs"
                hint = ". If it is a gradient that takes no upstream, use Manual.from_grad(f, grad)"
                hint *= bool(first) and accepts(function, *inputs)
                raise WrongType(
                    f"inputs: `{name_of(function)}` does not take {given}{hint}"
                ) from error
        named = dict(zip(self.names, inputs, strict=True))
        if accepts(function, *first, **named) or not accepts(function, *first, *inputs):
            return function(*first, **named)
        return function(*first, *inputs)  # a twin or a backward may use other names

    def choose(self, wrt: Wrt, argument: str = "wrt") -> list[int]:
        """The leaves that `wrt` names, in its order."""
        chosen: list[int] = []
        for entry in wrt if isinstance(wrt, Iterable) and not isinstance(wrt, str) else [wrt]:
            name = self._name(entry, argument)
            found = [i for i, known in enumerate(self.leaves) if trees.within(known.name, name)]
            if not found:
                known_names = listed([known.name for known in self.leaves], most=20)
                raise WrongValue(f"{argument}: there is no `{name}`; there are {known_names}")
            if not any(self.leaves[i].inexact for i in found):
                what = arrays.dtype_name(self.leaves[found[0]].value)
                raise WrongValue(f"{argument}: `{name}` ({what}) is not a float or complex value")
            chosen += [i for i in found if self.leaves[i].inexact and i not in chosen]
        return chosen

    def by_default(self, options: Iterable[int]) -> list[int]:
        """The float leaves, but for those of the inputs at these positions."""
        names = [self.names[i] for i in options]
        return [
            i
            for i, known in enumerate(self.leaves)
            if known.inexact and not (names and any(trees.within(known.name, n) for n in names))
        ]

    def _name(self, entry: Any, argument: str) -> str:
        if isinstance(entry, str):
            return entry
        if isinstance(entry, bool) or not hasattr(entry, "__index__"):
            raise WrongType(f"{argument}: expected positions or names, got {entry!r}")
        if not -len(self.names) <= entry < len(self.names):
            raise WrongValue(
                f"{argument}: position {entry} is outside the {len(self.names)} inputs"
            )
        return self.names[entry]


def _positional(function: Callable[..., Any], count: int) -> list[str]:
    names = declared(function)[:count]
    return names + [f"inputs.{i}" for i in range(len(names), count)]


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """Its annotations may name what only a type checker imports."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF)


def accepts(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> bool:
    """Whether the call fits the function's signature, as far as one can tell."""
    try:
        signature_of(getattr(function, "forward", function)).bind(*args, **kwargs)
    except TypeError:
        return False
    except ValueError:  # a built-in without a signature
        pass
    return True


def name_of(function: Any) -> str:
    function = getattr(function, "func", function)  # functools.partial
    name = getattr(function, "__name__", type(function).__name__)
    if name == "CustomOpDef":  # its repr is <CustomOpDef(library::name)>
        return repr(function).partition("(")[2].rstrip(")>")
    if name in ("apply", "forward") and (owner := getattr(function, "__self__", None)) is not None:
        return name_of(owner)
    return "function" if name == "<lambda>" else str(name)


def declared(function: Callable[..., Any]) -> list[str]:
    """The function's own names for its positional inputs."""
    if inspect.isbuiltin(function):
        return []
    try:
        signature = getattr(function, "__signature__", None) or signature_of(function)
        parameters = signature.parameters.values()
    except AttributeError, TypeError, ValueError:
        return []
    return [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
