"""Another implementation, in any framework, on the subject's own inputs and parameters."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gradcheck.backends import arrays, backend, framework_of, loaded
from gradcheck.backends.arguments import WrongCall, WrongValue, accepts, name_of
from gradcheck.backends.bound import Bound
from gradcheck.backends.correspondence import Pairing, pair, permuted
from gradcheck.backends.tape import Malformed, Run
from gradcheck.core import trees
from gradcheck.core.operator import Way
from gradcheck.manual.conventions import Manual
from gradcheck.manual.operator import ByHand
from gradcheck.names import Rename

RAISED_BY_TWIN = "It was raised by the twin given as against=."


@dataclass(frozen=True)
class Surrogate:
    """A twin that lends its gradient alone: `against=Surrogate(lambda x: x.clamp(-1, 1))`.

    For a backward pass that is not the derivative of its forward pass on purpose, such as a
    straight-through estimator. The values of the two are not compared.
    """

    twin: Any


@dataclass(frozen=True)
class Twin:
    """A twin whose parameters have other names, or lie the other way round.

    `twin` is a model that holds its parameters, or a function that takes `params` first. `rename`
    leads from the subject's names to the twin's, as in `{"fc.weight": "dense.kernel.T"}`.
    """

    twin: Any
    params: Any = None
    rename: Rename | None = None


class ForwardOnly(Bound):
    """A plain NumPy function, whose gradient is had by differences."""

    differentiates = False

    def run(self, values: list[Any], way: Way) -> Run:
        __tracebackhide__ = True
        return Run(trees.leaves(self.code(values), "output"), _no_backward)


def _no_backward(cotangents: dict[int, Any]) -> list[Any]:
    raise NotImplementedError("a plain NumPy function has no backward pass")


def bind_twin(subject: Bound, against: Any) -> Bound:
    """The twin in the first framework that it runs in. Its own exceptions propagate."""
    __tracebackhide__ = True
    against = against.twin if isinstance(against, Surrogate) else against
    described = against if isinstance(against, Twin) else Twin(against)
    errors: list[Exception] = []
    for framework in _frameworks(subject, described):
        twin = _in_framework(subject, described, framework, isinstance(against, Twin))
        for candidate in twin.widened(), twin:
            try:
                tape = candidate.call(candidate.x)
            except WrongCall, Malformed:
                raise
            except Exception as error:
                errors.append(error)
                continue
            if tape.is_native:
                return twin
    first = errors[0] if errors else WrongValue("against: the twin returns no float array")
    first.add_note(RAISED_BY_TWIN)
    raise first


def _frameworks(subject: Bound, twin: Twin) -> list[str]:
    if isinstance(twin.twin, Manual):
        return ["manual"]
    if hasattr(twin.twin, "named_parameters") or hasattr(twin.twin, "setup_context"):
        return ["torch"]
    held = trees.leaves([twin.twin, twin.params], "")
    if own := {framework_of(value) for _, value in held} - {"numpy"}:
        return [own.pop()]
    return list(dict.fromkeys([*sorted(loaded(), key=subject.framework.__ne__), "numpy", "torch"]))


def _in_framework(subject: Bound, described: Twin, framework: str, declared: bool) -> Bound:
    code, chosen = described.twin, [slot.position for slot in subject.slots]
    chosen += [i for i, first in subject.ties.items() if first in chosen]
    arguments = copy.copy(subject.arguments)
    if framework == "torch":
        __import__("torch")
    if framework != "manual" or subject.framework != "numpy":
        adopt = backend("numpy" if framework == "manual" else framework).adopt
        arguments.leaves = [
            leaf._replace(value=adopt(leaf.value))
            if i in chosen or _is_numeric(leaf.value)
            else leaf
            for i, leaf in enumerate(subject.leaves)
        ]
    twin: Bound
    if framework == "manual":
        twin = ByHand.twin_of(code, arguments, chosen, subject.session, described.rename)
    else:
        kind = ForwardOnly if framework == "numpy" else backend(framework).Autodiff
        twin = kind(name_of(code), arguments, chosen, subject.session)
        _connect(twin, subject, described, declared)
    twin.follow(subject)
    return twin


def _connect(twin: Any, subject: Bound, described: Twin, declared: bool) -> None:
    """Give the twin its code, and lend it the subject's parameters."""
    code, arguments, own = described.twin, twin.arguments, {}
    if twin.framework == "torch":
        code, own = twin.take_over(code, subject)
    holder = code if described.params is None else described.params
    if not own and trees.children(holder):
        own = {name[1:]: value for name, value in trees.leaves(holder, "")}
    holds = len(arguments.leaves) > arguments.n_inputs
    pairing = pair(subject.arguments, own, described.rename) if own and (holds or declared) else {}
    twin.pairing, twin.own = pairing, own
    lent = {source.position for source in pairing.values()}
    after = holds and not pairing and not accepts(code, *arguments.values)

    def run(values: list[Any]) -> Any:
        __tracebackhide__ = True
        function: Callable[..., Any] = code
        if after:
            return arguments.apply(
                lambda *inputs: code(*inputs, *values[arguments.n_inputs : len(arguments.leaves)]),
                values,
            )
        if pairing and trees.children(holder):
            filled = trees.rebuild(
                holder, (_lent(twin.pairing, n, v, values) for n, v in own.items())
            )
            function = filled if described.params is None else lambda *a, **k: code(filled, *a, **k)
        return arguments.apply(function, values, without=lent)

    twin.code = run


def _lent(pairing: Pairing, name: str, own: Any, values: list[Any]) -> Any:
    return permuted(values[pairing[name].position], pairing[name].axes) if name in pairing else own


def _is_numeric(value: Any) -> bool:
    spec = arrays.spec_of(value)
    array = arrays.is_scipy_sparse(value) or (spec and hasattr(value, "ndim"))
    return bool(array) and arrays.dtype_name(value).startswith(
        ("bool", "int", "uint", "float", "bfloat", "complex")
    )
