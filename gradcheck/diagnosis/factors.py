"""What a constant wrong factor may stand for. A size is named only if the factor follows it."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from gradcheck.backends import arrays
from gradcheck.backends.arguments import leaf
from gradcheck.core import policy
from gradcheck.core.claim import Claim
from gradcheck.core.vectors import Slot, dot, held
from gradcheck.oracles.differences import Terrain, sweep
from gradcheck.oracles.directions import Bundle, graded

Shapes = dict[str, tuple[int, ...]]
_MOST_RESIZES = 4
_BASE = "a logarithm to another base taken for a natural one"
_SUM, _MEAN = "a sum where the forward has a mean", "a mean where the derivation has a sum"


class Factor(NamedTuple):
    """A number that a wrong factor may match, and the mistakes that it suggests."""

    value: Callable[[Shapes], float]
    fact: str
    if_multiplied: str
    if_divided: str


def _fixed(number: float) -> Callable[[Shapes], float]:
    return lambda shapes: number


COMMON = (
    Factor(
        _fixed(2),
        "",
        "a lost 1/2, or a term counted twice",
        "the 2 lost in differentiating a square",
    ),
    Factor(_fixed(math.log(2)), "that is ln 2", _BASE, _BASE),
    Factor(_fixed(math.log(10)), "that is ln 10", _BASE, _BASE),
)


def shapes_of(operator: Any) -> Shapes:
    named = {f"`{leaf.name}`": leaf.spec.shape for leaf in operator.leaves if leaf.spec}
    return named | ({"the output": operator.outputs[0].shape} if operator.outputs else {})


def factors_of(claim: Claim, operator: Any) -> Iterator[Factor]:
    """Sizes and scalars of this call."""
    shapes = shapes_of(operator)
    counts: list[tuple[Callable[[Shapes], float], str]] = []
    for name, shape in shapes.items():
        for axis, n in enumerate(shape):
            unit = ("rows", "columns")[axis] if len(shape) == 2 else f"entries along axis {axis}"
            fact = f"{name} has {n} {unit if len(shape) > 1 else 'entries'}"
            counts.append((_size(name, slice(axis, axis + 1)), fact))
    counts += [
        (_size(name, slice(None)), f"{name} has {math.prod(shape)} entries")
        for name, shape in shapes.items()
    ]
    counts = [(count, fact) for count, fact in counts if count(shapes) > 1]
    yield from (Factor(count, fact, _SUM, _MEAN) for count, fact in counts)
    for name, value, _ in operator.leaves:
        real = (
            arrays.dtype_name(value).startswith(("float", "bfloat", "int"))
            and np.shape(value) == ()
        )
        if real and (number := abs(float(arrays.to_numpy(value)))) not in (0, 1):
            yield Factor(
                _fixed(number),
                f"`{name}` is {number:.6g}",
                f"a lost division by `{name}`",
                f"a lost factor `{name}`",
            )
    for count, fact in counts:
        yield from _derived(count, count(shapes), fact)
    if len(claim.u) == 1:
        u = float(claim.u[0])
        yield Factor(
            _fixed(abs(u)),
            f"the upstream was {u:.6g}",
            "the upstream applied twice",
            "a lost upstream",
        )


def _size(name: str, axes: slice) -> Callable[[Shapes], float]:
    return lambda shapes: math.prod(shapes[name][axes])


def _derived(count: Callable[[Shapes], float], n: float, fact: str) -> Iterator[Factor]:
    """The functions of a size that formulas hold."""
    bessel, root = "n and n - 1 mixed up, as in a variance", "a lost square root of a size"
    ratio = f"that is {n}/{n - 1} or its inverse: {fact}"
    yield Factor(lambda s: count(s) / max(count(s) - 1, 1), ratio, bessel, bessel)
    yield Factor(lambda s: count(s) ** 0.5, f"that is the root of {n}: {fact}", root, root)
    halves = f"{_SUM}, and a lost 2", f"{_MEAN}, and a spare 2"
    yield Factor(lambda s: count(s) / 2, f"that is half of {n}: {fact}", *halves)


def at_other_sizes(claim: Claim, operator: Any, slot: Slot) -> Iterator[tuple[Shapes, float]]:
    """The wrong factor when each size in turn is one larger, where the subject allows that."""
    sizes = dict.fromkeys(
        n for leaf in operator.leaves if leaf.spec for n in leaf.spec.shape if n > 1
    )
    for size in list(sizes)[:_MOST_RESIZES]:
        try:
            other = operator.with_leaves([_grown(each, size) for each in operator.leaves])
            tape = other.call(other.x)
            u = (
                held(claim.probes.signed(tape.y), tape.outputs)
                if len(tape.y) + len(claim.y) > 2
                else claim.u
            )
            there = Claim(other, other.x, tape.y, tape.outputs, u, tape.vjp(u), claim.probes)
            there = there.at(there.moved(there.scatter(policy.FLOAT32.beside))) or there
            own = next(each for each in other.slots if each.name == slot.name)
            line = Bundle(there, [own], graded).line(there)
        except Exception:
            continue
        estimate, claimed = (
            sweep(line, Terrain(there.precision.step, surveyed=True)),
            dot(there.g, line.direction),
        )
        if estimate and estimate.width < policy.FLOAT32.step * abs(claimed + estimate.gap):
            yield shapes_of(other), abs(claimed / (claimed + estimate.gap))


def _grown(old: Any, size: int) -> Any:
    """With its first slice repeated, along each axis of that size."""
    if old.spec is None or size not in old.spec.shape:
        return old
    value = old.value
    for axis in (axis for axis, n in enumerate(old.spec.shape) if n == size):
        value = value[(*[slice(None)] * axis, np.r_[:size, 0])]
    new = leaf(
        old.name,
        value.detach().requires_grad_(old.value.requires_grad)
        if hasattr(value, "detach")
        else value,
    )
    return new._replace(spec=new.spec and new.spec._replace(dtype=old.spec.dtype))
