"""Which of the subject's arrays stands in for each parameter of a twin."""

from typing import Any, NamedTuple

import numpy as np

from gradcheck import names
from gradcheck.backends import arrays
from gradcheck.backends.arguments import Arguments, WrongValue
from gradcheck.names import Rename
from gradcheck.report import listed

Axes = tuple[int, ...] | None


class Source(NamedTuple):
    position: int
    """Among the subject's leaves."""
    axes: Axes = None
    """The order in which its axes make the twin's."""


Pairing = dict[str, Source]


def pair(arguments: Arguments, own: dict[str, Any], rename: Rename | None) -> Pairing:
    """By name or, failing that, by order. The subject's side is its parameters, else its inputs."""
    theirs = {
        name: spec
        for name, value in own.items()
        if (spec := arrays.spec_of(value)) and spec.inexact and hasattr(value, "ndim")
    }
    first = arguments.n_inputs if len(arguments.leaves) > arguments.n_inputs else 0
    ours = {
        leaf.name.removeprefix("self."): (i, leaf.spec.shape)
        for i, leaf in enumerate(arguments.leaves)
        if i >= first and leaf.spec and leaf.inexact and hasattr(leaf.value, "ndim")
    }
    found = names.find(ours, theirs, rename)
    in_order = [shape for _, shape in ours.values()] == [spec.shape for spec in theirs.values()]
    if len(found) < len(theirs) and rename is None and in_order:
        found = {name: names.Match(other) for name, other in zip(ours, theirs, strict=True)}
    if missing := theirs.keys() - {match.name for match in found.values()}:
        raise WrongValue(
            f"against: the twin's {listed(sorted(missing))} match none of the subject's"
            f" {listed(ours, most=20)}, by name or by order and shape. Say how they correspond"
            ' with against=Twin(twin, rename={"fc.weight": "dense.kernel.T"}).'
        )
    pairing = {}
    for name, match in found.items():
        (position, shape), wanted = ours[name], theirs[match.name].shape
        axes = _axes(match.axes, shape, wanted)
        if tuple(shape[axis] for axis in axes or range(len(shape))) != wanted:
            raise WrongValue(
                f"against: `{name}` has shape {shape}, and the twin's `{match.name}` has {wanted}."
                " In rename=, end the name with .T or give it with an order of axes."
            )
        pairing[match.name] = Source(position, axes)
    if rename is not None:
        _refute(pairing, own, arguments)
    return pairing


def permuted(array: Any, axes: Axes) -> Any:
    if axes is None:
        return array
    return array.permute(axes) if hasattr(array, "permute") else array.transpose(axes)


def _axes(given: Any, shape: tuple[int, ...], wanted: tuple[int, ...]) -> Axes:
    if isinstance(given, tuple) and len(given) == len(shape):
        return tuple(map(int, np.argsort(given)))
    turned = given == "T" or (given == "fit" and shape != wanted)
    return tuple(reversed(range(len(shape)))) if turned else None


def _refute(pairing: Pairing, own: dict[str, Any], arguments: Arguments) -> None:
    """Where the weights were ported, their values show which belong together."""
    for name, source in pairing.items():
        theirs = arrays.to_numpy(own[name])
        if _equal(
            permuted(arrays.to_numpy(arguments.leaves[source.position].value), source.axes), theirs
        ):
            continue
        for leaf in (leaf for leaf in arguments.leaves if leaf.inexact and np.ptp(abs(theirs))):
            ours = arrays.to_numpy(leaf.value)
            for ending, values in ("", ours), (".T", ours.T):
                if _equal(values, theirs):
                    raise WrongValue(
                        "against: the correspondence is wrong, so no gradient was judged."
                        " The twin's"
                        f" `{name}` holds the values of `{leaf.name}{ending}`: write"
                        f' rename={{"{leaf.name}": "{name}{ending}"}}.'
                    )


def _equal(a: Any, b: Any) -> bool:
    return bool(a.shape == b.shape and np.array_equal(a.astype(b.dtype), b))
