"""Subjects that torch differentiates: callables, `autograd.Function`s and `nn.Module`s."""

from __future__ import annotations

import copy
import dataclasses
import re
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, Self

import torch
from numpy.typing import NDArray
from torch import nn

from gradcheck import arrays
from gradcheck.arrays import Layout, Vector
from gradcheck.subject import trees
from gradcheck.subject.arguments import (
    Arguments,
    Leaf,
    WrongType,
    WrongValue,
    Wrt,
    accepts,
    name_of,
)
from gradcheck.subject.base import Subject
from gradcheck.subject.call import Run, wrong_shape
from gradcheck.subject.callables import module_of, unwrap
from gradcheck.subject.engine import pull
from gradcheck.subject.isolation import Isolation
from gradcheck.subject.modules import is_lazy
from gradcheck.subject.slots import Slot


class TorchSubject(Subject):
    disconnects = True
    function: Callable[..., Any]
    device: torch.device | None = None
    """Where the modules' tensors go, if not where they are."""
    aliases: dict[int, int]
    """For the id of a tensor that a module may hold, the leaf that stands in for it."""
    pulled: list[int] | None = None
    """At second order, the function's outputs that the first backward pass starts from."""
    takes_parameters = False
    """Whether the function takes the parameters after the inputs, as a twin may."""
    _met = False
    _in_place = True
    """Whether it writes to its inputs, as it may until a call has shown otherwise."""

    @classmethod
    def bind(
        cls, code: Any, inputs: Any, wrt: Wrt, isolation: Isolation, options: Iterable[int] = ()
    ) -> TorchSubject:
        __tracebackhide__ = True
        function = unwrap(code)
        arguments = Arguments(inputs, getattr(function, "forward", function))
        module = module_of(code)
        if module is not None and any(map(is_lazy, module.state_dict(keep_vars=True).values())):
            function = module = copy.deepcopy(code)
            isolation.replay()
            arguments.apply(module, [copy.deepcopy(leaf.value) for leaf in arguments.leaves])
        given = [leaf.value for leaf in arguments.leaves]
        if module is not None:
            isolation.loans.adopt(module)
            ids = set(map(id, given))
            parameters = module.named_parameters()
            arguments.add_parameters((name, p) for name, p in parameters if id(p) not in ids)
        leaves = arguments.leaves
        tensors = [i for i, leaf in enumerate(leaves) if leaf.inexact and _is_tensor(leaf)]
        if wrt is not None:
            chosen = arguments.choose(wrt)
        else:
            marked = any(leaves[i].value.requires_grad for i in tensors if i < len(given))
            chosen = [
                i
                for i in arguments.by_default(options)
                if i in tensors
                if leaves[i].value.requires_grad or not (marked or i >= len(given))
            ]
        if not any(i < len(given) for i in tensors) and any(map(_is_float_array, leaves)):
            raise WrongType(
                "inputs: got NumPy arrays for a subject that torch would differentiate. Pass"
                " tensors or, for NumPy code, wrap it as Manual(forward, backward)."
            )
        for i in chosen:
            leaves[i] = _as_tensor(leaves[i], leaves[tensors[0]].value.device if tensors else None)
        subject = cls(name_of(code), arguments, chosen, isolation)
        subject.function = function
        subject.aliases = {id(leaves[i].value): i for i in tensors}
        return subject

    @classmethod
    def twin_of(cls, subject: Subject, code: Any) -> TorchSubject:
        """Torch code on the same inputs and parameters as the subject."""
        chosen = [slot.position for slot in subject.slots]
        arguments = copy.copy(subject.arguments)
        arguments.leaves = [
            _as_tensor(leaf) if i in chosen or _is_numeric_array(leaf) else leaf
            for i, leaf in enumerate(subject.leaves)
        ]
        twin = cls(name_of(code), arguments, chosen, subject.isolation)
        twin.outputs = subject.outputs
        twin.function = unwrap(code)
        twin.aliases = dict(getattr(subject, "aliases", {}))
        held = dict(list(enumerate(arguments.leaves))[arguments.n_inputs :])
        if (module := module_of(code)) is not None:
            subject.isolation.loans.adopt(module)
            twin.aliases |= _pair(dict(module.named_parameters()), held)
        else:
            twin.takes_parameters = bool(held) and not accepts(twin.function, *arguments.values)
        return twin

    def second_order(self, upstream: Vector) -> Self:
        """The backward pass as a function of the inputs and the upstream."""
        other = copy.copy(self)
        other.pulled = [slot.position for slot in self.outputs]
        other.outputs, other.infinite = [], None
        other.leaves = [*self.leaves]
        for slot in self.outputs:
            value = arrays.build(arrays.shaped(upstream[slot.span], slot.form), slot.form)
            name = slot.name.replace("output", "upstream", 1)
            other.leaves.append(Leaf(name, value, slot.form))
        extra = range(len(self.leaves), len(other.leaves))
        other._select([*(slot.position for slot in self.slots), *extra])
        return other

    def on(self, device: torch.device) -> Self:
        other = self.converted(lambda f: f.as_tensor(device) if f.kind == "tensor" else f)
        other.device = device
        return other

    @cached_property
    def _parameters(self) -> dict[int, list[Callable[..., Any]]]:
        """The leaves that are parameters, with the hooks that their gradients pass through."""
        return {
            i: list((leaf.value._backward_hooks or {}).values())
            for i, leaf in enumerate(self.leaves)
            if type(leaf.value) is nn.Parameter
        }

    def _skipped(self, output: Any) -> str:
        if self.pulled or getattr(output, "requires_grad", False):
            return ""
        return "an output that is detached or marked non-differentiable"

    def _run(self, x: Vector, layout: Layout, spare: bool) -> Run:
        __tracebackhide__ = True
        try:
            return self._run_once(x, layout, spare)
        except RuntimeError as error:
            if self._in_place or "leaf Variable" not in str(error):
                raise
            self._in_place = True  # though not at the first call's dtype, layout or values
            if spare:  # and so perhaps spoilt
                raise
        self.isolation.replay()
        return self._run_once(x, layout, spare)

    def _tensors(
        self, x: Vector, layout: Layout, spare: bool
    ) -> tuple[list[torch.Tensor], dict[int, torch.Tensor]]:
        """The graph's leaves, and what the subject gets: copies of them, if it works in place."""
        sources, given = [], {}
        for _, form, span, position in self.slots:
            values = arrays.shaped(x[span], form)
            plain = layout == "own" and not form.order
            is_parameter = position in self._parameters
            if self._in_place and not is_parameter:
                source = arrays.borrow(values, form).requires_grad_()
                given[position] = source.clone() if plain else arrays.build(source, form, layout)
            else:
                data = (
                    arrays.borrow(values, form)
                    if spare and plain and not self._in_place
                    else arrays.build(values, form, "own" if is_parameter else layout)
                )
                source = nn.Parameter(data) if is_parameter else data.requires_grad_()
                given[position] = source
                for hook in self._parameters.get(position, ()):
                    source.register_hook(hook)
            sources.append(source)
        return sources, given

    def _run_once(self, x: Vector, layout: Layout, spare: bool) -> Run:
        __tracebackhide__ = True
        torch._C._set_grad_enabled(True)
        torch._C._set_default_dtype(
            torch.float64 if self.promoted else self.isolation.default_dtype
        )
        sources, given = self._tensors(x, layout, spare)
        versions = [] if spare and self._met else [t._version for t in given.values()]
        passed = self._values(given, layout)
        loans = self.isolation.loans
        if loans or not self._met:
            loans.lend({key: passed[i] for key, i in self.aliases.items()}, self._convert)
        if self._met:
            result = self._evaluate(passed)
        else:
            with loans.discovering():
                result = self._evaluate(passed)
            self._met = True
            self._in_place = versions != [tensor._version for tensor in given.values()]
        if type(result) is torch.Tensor and result.layout is torch.strided:
            outputs: list[tuple[str, Any]] = [("output", result)]
        else:
            outputs = [(n, arrays.dense(v)) for n, v in trees.leaves(_plain(result), "output")]
        if self.pulled:
            pairs = zip(self.pulled, passed[-len(self.pulled) :], strict=True)
            first = pull(_floats(outputs), dict(pairs), sources[: -len(self.pulled)], again=True)
            outputs = [
                (f"gradient of {slot.name}", torch.zeros_like(source) if g is None else g)
                for slot, source, g in zip(self.slots, sources, first, strict=False)
            ]

        def backward(upstream: dict[int, Any]) -> list[Any]:
            __tracebackhide__ = True
            try:
                return pull(_floats(outputs), upstream, sources)
            except RuntimeError as error:
                _blame_shape(error, self.slots)
                raise

        def overwritten(slot: Slot, values: NDArray[Any]) -> bool:
            tensor = given[slot.position]
            seen = tensor._version != versions[self.slots.index(slot)]
            return not seen and not arrays.same(tensor, values)

        return Run(outputs, backward, overwritten, repeatable=True)

    def _evaluate(self, values: list[Any]) -> Any:
        __tracebackhide__ = True
        if not self.takes_parameters:
            return self.arguments.apply(self.function, values)
        parameters = values[self.arguments.n_inputs : len(self.arguments.leaves)]
        return self.arguments.apply(lambda *inputs: self.function(*inputs, *parameters), values)

    def _convert(self, tensor: torch.Tensor) -> torch.Tensor:
        dtype = tensor.dtype
        if self.wide and (tensor.is_floating_point() or tensor.is_complex()):
            dtype = torch.promote_types(dtype, torch.float64)
        return tensor.to(self.device or tensor.device, dtype, copy=True)


def _pair(parameters: dict[str, nn.Parameter], held: dict[int, Leaf]) -> dict[int, int]:
    """Match a twin's parameters to the subject's by name or, failing that, by order."""
    shapes = {i: leaf.form and leaf.form.shape for i, leaf in held.items()}
    named = {leaf.name.removeprefix("self."): i for i, leaf in held.items()}
    if not held:
        return {}
    for places in ([named.get(name, -1) for name in parameters], list(held)):
        if [shapes.get(i) for i in places] == [tuple(p.shape) for p in parameters.values()]:
            return dict(zip(map(id, parameters.values()), places, strict=True))
    raise WrongValue(
        f"against: the twin's parameters {list(parameters)} match the subject's {list(named)}"
        " neither by name nor by order and shape"
    )


def _is_tensor(leaf: Leaf) -> bool:
    return leaf.form is not None and leaf.form.kind == "tensor"


def _is_float_array(leaf: Leaf) -> bool:
    return leaf.inexact and leaf.form is not None and leaf.form.kind in ("array", "matrix")


def _is_numeric_array(leaf: Leaf) -> bool:
    if arrays.is_tensor(leaf.value):
        return False
    array = arrays.is_sparse(leaf.value) or (
        leaf.form is not None and leaf.form.kind in ("array", "matrix")
    )
    return array and leaf.value.dtype.kind in "biufc"


def _as_tensor(leaf: Leaf, device: Any = None) -> Leaf:
    if _is_tensor(leaf):
        return leaf
    value = arrays.to_numpy(leaf.value)
    form = arrays.form_of(value)
    return Leaf(leaf.name, value, form and form.as_tensor(device))


def _plain(output: Any) -> Any:
    """Dataclasses and torch's named results as dicts."""
    if dataclasses.is_dataclass(output) and not isinstance(output, dict):
        return vars(output)
    return tuple(output) if hasattr(output, "n_sequence_fields") else output


def _floats(outputs: list[tuple[str, Any]]) -> list[Any]:
    return [value for _, value in outputs if arrays.dtype_name(value) in arrays.REAL]


def _blame_shape(error: RuntimeError, slots: list[Slot]) -> None:
    """Autograd refuses a gradient of the wrong shape. Name the input, if only one fits."""
    pattern = r"invalid gradient at index (\d+) - got \[(.*?)\] but expected shape .*?\[(.*?)\]"
    if found := re.search(pattern, str(error)):
        got, wanted = (tuple(map(int, re.findall(r"\d+", text))) for text in found.group(2, 3))
        fitting = [slot for slot in slots if slot.form.shape == wanted]
        placed = [slot for slot in fitting if slot.position == int(found[1])]
        for slot in placed or fitting[: len(fitting) == 1]:
            raise wrong_shape(slot.name, got, wanted) from error
