"""A `Manual` with its inputs."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np

from gradcheck.backends import arrays
from gradcheck.backends.arguments import Arguments, Wrt
from gradcheck.backends.bound import Bound
from gradcheck.backends.correspondence import pair, permuted
from gradcheck.backends.session import Session
from gradcheck.backends.tape import Run
from gradcheck.core import trees
from gradcheck.core.operator import Way
from gradcheck.core.policy import FLOAT16, FLOAT64, PRECISION, Precision
from gradcheck.core.vectors import Slot
from gradcheck.manual.conventions import Manual
from gradcheck.manual.layers import Layer
from gradcheck.manual.returns import read_gradients
from gradcheck.names import Rename


class ByHand(Bound):
    by_hand = True
    swapped: tuple[int, ...] = ()
    """Two inputs that the backward pass gets in the other order, to test a guess."""
    manual: Manual
    layer: Layer | None
    named: list[int] | None
    """The leaves that `wrt` named, in its order."""

    @classmethod
    def bind(
        cls, manual: Manual, inputs: Any, wrt: Wrt, session: Session, options: Iterable[int]
    ) -> Self:
        __tracebackhide__ = True
        arguments = Arguments(inputs, manual._forward)
        if layer := _ready(manual, arguments, session):
            arguments.add_parameters(layer.parameters())
        named = None if wrt is None else arguments.choose(wrt)
        floats = arguments.by_default(options)
        marked = [i for i in floats if getattr(arguments.leaves[i].value, "requires_grad", False)]
        operator = cls(
            manual.name, arguments, marked or floats if named is None else named, session
        )
        operator._describe(manual, layer, named)
        operator.unchecked |= layer.left_out if layer else {}
        return operator

    @classmethod
    def twin_of(
        cls,
        manual: Manual,
        arguments: Arguments,
        chosen: list[int],
        session: Session,
        rename: Rename | None,
    ) -> Self:
        __tracebackhide__ = True
        twin, layer = (
            cls(manual.name, arguments, chosen, session),
            _ready(manual, arguments, session),
        )
        twin._describe(manual, layer, chosen)
        if layer:
            twin.pairing = pair(arguments, dict(layer.parameters()), rename)
        return twin

    def _describe(self, manual: Manual, layer: Layer | None, named: list[int] | None) -> None:
        self.manual, self.layer, self.named, self.backward_name = (
            manual,
            layer,
            named,
            manual._source,
        )
        self.rules = frozenset({"layouts", *["jacobian"] * manual._jacobian})

    def narrowest(self) -> Precision:
        """A gradient that is read from a small step of float32 weights has lost half its digits."""
        stepped = self.layer and self.layer.learning_rate and not all(self.layer.pairs.values())
        return (
            FLOAT16 if stepped and any(s.precision is not FLOAT64 for s in self.slots) else FLOAT64
        )

    def forgets(self, slot: Slot) -> bool:
        return self.named is None

    def run(self, values: list[Any], way: Way) -> Run:
        __tracebackhide__ = True
        n_inputs = self.arguments.n_inputs

        given = [*values]

        def apply(function: Callable[..., Any], *first: Any) -> Any:
            __tracebackhide__ = True
            return self.arguments.apply(function, given, *first)

        sources = [(i, None) for i in range(n_inputs, len(values))]
        if self.layer and self.pairing:
            sources = [self.pairing[path] for path in self.layer.pairs]  # type: ignore[misc]
        if self.layer:
            out, pull = self.layer.run(apply, [permuted(values[i], axes) for i, axes in sources])
        else:
            out, pull = self.manual._pass(apply)
        outputs = trees.leaves(out, "output")

        def backward(cotangents: dict[int, Any]) -> list[Any]:
            __tracebackhide__ = True
            if way.poisoned or self.calls["backward"] == 1:
                _soil_free_memory(values[slot.position] for slot in self.slots)
            for i, j in itertools.permutations(self.swapped, 2):
                given[i] = values[j]
            members = (
                cotangents[i] if i in cotangents else _absent(y) for i, (_, y) in enumerate(outputs)
            )
            result = pull(trees.rebuild(out, members))
            result, held = result if self.layer else (result, [])
            found = read_gradients(result, self.arguments, self.named, self.unchecked)
            for (i, axes), g in zip(sources, held, strict=False):
                found[i] = g if g is None else permuted(g, axes and tuple(np.argsort(axes)))
            if self.calls["backward"] == 1:
                self.integers = [self.leaves[i].name for i, g in found.items() if self._lost(i, g)]
            for i, first in self.ties.items():
                if found.get(i) is not None:
                    found[first] = found[i] if found.get(first) is None else found[first] + found[i]
            return [found.get(slot.position) for slot in self.slots]

        return Run(outputs, backward)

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


def _ready(manual: Manual, arguments: Arguments, session: Session) -> Layer | None:
    __tracebackhide__ = True
    if manual._layer is None:
        return None
    session.replay()
    return manual._layer.ready(arguments)


def _absent(output: Any) -> Any:
    """The upstream of an output that is not differentiated."""
    return output * 0 if arrays.dtype_name(output) in PRECISION else None


def _soil_free_memory(inputs: Iterable[Any]) -> None:
    """Free some blocks of NaN, which the allocator is likely to hand to the next `np.empty`."""
    for value in inputs:
        if isinstance(value, np.ndarray):
            blocks = [np.empty(value.shape, value.dtype) for _ in range(2)]
            for block in blocks:
                block.fill(np.nan)
