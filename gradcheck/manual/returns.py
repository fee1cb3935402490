"""Reads what a hand-written backward pass returned: which gradient belongs to which input."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gradcheck.backends import arrays
from gradcheck.backends.arguments import Arguments, WrongValue
from gradcheck.core import trees

STRAY_KEY = "a key among the gradients that names no input"


def gradient_names(name: str) -> list[str]:
    """What people call the gradient of `name`."""
    forms = ("d{}", "d_{}", "grad_{}", "{}_grad", "grad{}", "{}_gradient", "dL_d{}", "dLd{}", "g{}")
    return [form.format(name) for form in forms]


def read_gradients(
    result: Any, arguments: Arguments, named: list[int] | None, unchecked: dict[str, str]
) -> dict[int, Any]:
    """The gradients by the position of their leaf. Entries of no input are added to `unchecked`."""
    leaves = arguments.leaves[: arguments.n_inputs]
    place = {leaf.name: i for i, leaf in enumerate(leaves)}
    inputs = dict(zip(arguments.names, arguments.values, strict=True))
    if result is None:
        return {}
    if isinstance(result, dict):
        return {place[name]: g for name, g in _by_name(result, inputs, unchecked)}
    items = list(result) if isinstance(result, tuple | list) else [result]
    shapes = [leaf.spec.shape for leaf in leaves if leaf.spec and leaf.inexact]
    if len(shapes) > 1 and not any(shapes) and getattr(result, "shape", None) == (len(shapes),):
        items = list(result)  # one array for several scalars
    while len(items) > len(inputs) and items[-1] is None:
        items.pop()

    def read(names: list[str]) -> dict[int, Any] | None:
        trees_by_name = inputs | {leaf.name: leaf.value for leaf in leaves}
        try:
            pairs = zip(names, items, strict=False)
            return {
                place[n]: g
                for name, item in pairs
                for n, g in _match(item, trees_by_name[name], name)
            }
        except ValueError:
            return None

    def fits(reading: dict[int, Any]) -> bool:
        return all(
            leaves[i].inexact and np.shape(g) == np.shape(leaves[i].value)
            for i, g in reading.items()
        )

    if len(items) == len(inputs) and (whole := read(arguments.names)) is not None:
        return whole
    wanted = [leaves[i].name for i in named or () if i < len(leaves)]
    floats = [leaf.name for leaf in leaves if leaf.inexact]
    orders = [names for each in (wanted, floats) for names in (_tops(each, inputs), each)]
    orders = [names for names in orders if len(names) == len(items)]
    if len(items) <= len(inputs):  # the first inputs, or the first floats, or those of a list
        orders += [arguments.names, _tops(floats, inputs)]
    orders += [[leaf.name for leaf in leaves if trees.within(leaf.name, name)] for name in inputs]
    readings = [
        r for names in orders if len(names) >= len(items) and (r := read(names)) is not None
    ]
    if not readings:
        if isinstance(result, list) and all(np.isscalar(item) for item in items):
            return read_gradients(np.array(result), arguments, named, unchecked)
        raise WrongValue(
            f"the backward pass returned {len(items)} gradients, which do not line up with the"
            f" inputs {arguments.names}. Return one per input, with None where there is none."
        )
    # A reading that `wrt` spells out stands even if the shapes are wrong: that is then the fault.
    trusted = readings[:1] if len(items) == len(_tops(wanted, inputs)) else readings
    return next(filter(fits, trusted), readings[0])


def chained(u: Any, derivatives: Any, scalars: bool = False) -> Any:
    """Each derivative, with the output's axes summed against the upstream.

    `scalars` says that some input is a scalar, whose derivative has the shape of the output.
    """
    if trees.children(u) is not None:
        raise WrongValue(
            "the function must return one value. For several, use Manual(forward, backward)"
        )
    weights = arrays.to_numpy(u)
    if weights.dtype.kind == "c":
        raise WrongValue(
            "the function must be real. For a complex one, use Manual(forward, backward)"
        )

    def chain(derivative: Any) -> Any:
        if derivative is None:
            return None
        if hasattr(derivative, "matvec") or arrays.is_scipy_sparse(derivative):
            return _transposed_product(derivative, weights)
        values = arrays.to_numpy(derivative)
        if weights.size == 1 and (weights.ndim != 1 or values.shape[:1] != (1,) or values.ndim < 2):
            return values * np.float64(weights.item())
        if values.shape[: weights.ndim] != weights.shape or (
            values.shape == weights.shape and not scalars
        ):
            raise WrongValue(
                f"the function returned shape {weights.shape}, so its derivative must be a Jacobian"
                f" whose shape starts with that, not {values.shape}. Return a scalar or, for an"
                " elementwise function, use Manual(f, lambda g, x: g * grad(x))"
            )
        return np.tensordot(weights.astype(np.float64), values, weights.ndim)

    if weights.ndim and isinstance(derivatives, list) and len(derivatives) == len(weights):
        rows = [np.shape(row) for row in derivatives]
        if (
            len(set(rows)) == 1
            and len(rows[0]) == 1
            and not (
                scalars and rows[0] == weights.shape and isinstance(derivatives[0], np.ndarray)
            )
        ):
            return np.tensordot(weights, np.array(derivatives, float), 1)  # a list of rows
    return trees.mapped(chain, derivatives)


def _transposed_product(matrix: Any, weights: Any) -> Any:
    """Of a sparse matrix or a `LinearOperator`, which need not define its own transpose."""
    if matrix.shape[0] != weights.size:
        raise WrongValue(
            f"the function returned shape {weights.shape},"
            f" but its Jacobian has shape {matrix.shape}"
        )
    try:
        return np.ravel(matrix.T @ weights.ravel())
    except NotImplementedError:
        columns = (matrix @ np.eye(1, matrix.shape[1], j)[0] for j in range(matrix.shape[1]))
        return np.array([weights.ravel() @ column for column in columns])


def _tops(names: list[str], inputs: dict[str, Any]) -> list[str]:
    """The inputs to which these leaves belong, in their order."""
    return list(dict.fromkeys(top for name in names for top in inputs if trees.within(name, top)))


def _match(gradient: Any, value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Walk a gradient and its input side by side."""
    members, given = trees.children(value), trees.children(gradient)
    if gradient is None:
        return
    if members is None:
        if isinstance(gradient, dict | tuple) and arrays.spec_of(value):
            raise ValueError(f"the gradient for `{name}` is a container, but `{name}` is not")
        yield name, gradient
    elif isinstance(gradient, dict):
        for key, member in members:
            keys = [k for k in (key, *gradient_names(str(key))) if k in gradient]
            yield from _match(gradient[keys[0]] if keys else None, member, f"{name}.{key}")
    elif given is not None or np.shape(gradient)[:1] == (len(members),):
        for (key, member), part in zip(members, gradient, strict=False):
            yield from _match(part, member, f"{name}.{key}")
    else:
        raise ValueError(f"`{name}` is a container, but its gradient is not")


def _by_name(
    result: dict[Any, Any], inputs: dict[str, Any], unchecked: dict[str, str]
) -> Iterator[tuple[str, Any]]:
    """A key names an input or a member of a dict among the inputs, perhaps as "dW" for "W"."""
    known = dict(inputs)
    for name, value in inputs.items():
        known |= {f"{name}.{key}": member for key, member in trees.children(value) or ()}
    spelled: dict[str, str] = {}
    for spell in (lambda name: [name], gradient_names):
        for name in known:
            for key in (*spell(name), *spell(name.partition(".")[2] or name)):
                spelled.setdefault(key, name)
    for key, gradient in result.items():
        if found := spelled.get(str(key)):
            yield from _match(gradient, known[found], found)
        else:
            unchecked[str(key)] = STRAY_KEY
