"""Mistakes that show in a few columns of the true Jacobian: which outputs an entry was given."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gradcheck.diagnosis.patterns import Pattern
from gradcheck.diagnosis.scene import Array, Scene


def of_columns(scene: Scene) -> Pattern | None:
    """Each wrong entry feeds several outputs, and got the shares of only some of them."""
    g, u, columns = scene.g, scene.u, scene.columns
    if (
        u.size == g.size > 1
        and (product := scene.locator.slope(u)) is not None
        and scene.close(product, g)
    ):
        return Pattern(
            "mismatch",
            "it is J @ dy, where the gradient is J.T @ dy",
            "a transposed Jacobian, or a permutation where its inverse belongs",
        )
    fed = {entry: np.flatnonzero(scene.touched(column)) for entry, column in columns.items()}
    if not fed or any(outputs.size < 2 for outputs in fed.values()):
        return None

    def only(pick: Callable[[int], Any]) -> bool:
        return all(
            scene.close(g[e], np.sum((u * column)[pick(e)]), np.abs(u * column).max())
            for e, column in columns.items()
        )

    if scene.keeps_shape and only(lambda entry: entry) and _time_axis(scene, fed) is None:
        cause = (
            "only the diagonal of the Jacobian, as in y * (1 - y) for a softmax:"
            " each output depends on the other inputs too"
        )
        return Pattern("mismatch", "each entry got the share of its own output alone", cause)
    if (axis := _time_axis(scene, fed)) is not None:
        steps = np.indices(scene.claim.outputs[0].shape)[axis].ravel()
        if only(lambda entry: steps == np.unravel_index(entry, scene.slot.shape)[axis]):
            what = (
                f"each step along axis {axis} got the share of its own output,"
                " and none from later ones"
            )
            return Pattern(
                "no-accumulate",
                what,
                "a missing path through time: the gradient of the state is not carried back to"
                " the step before",
            )
    if only(lambda entry: fed[entry][0]) or only(lambda entry: fed[entry][-1]):
        what = "each wrong entry feeds several outputs, and got the gradient of just one"
        indexed = any(
            leaf.spec and leaf.spec.dtype.startswith(("int", "uint"))
            for leaf in scene.operator.leaves
        )
        counts = {outputs.size for outputs in fed.values()}
        if not indexed and counts == {u.size // g.size}:
            return Pattern(
                "no-accumulate",
                what,
                f"`{scene.slot.name}` was broadcast, and its gradient is not summed over the batch",
            )
        cause = "`=`, or `+=` with a repeated index, where np.add.at or index_add_ is needed"
        return Pattern(
            "no-accumulate",
            what,
            cause if indexed else "`=` where the shares must be added with `+=`",
        )
    return _of_wrong_sum(scene)


def _of_wrong_sum(scene: Scene) -> Pattern | None:
    """For a bias on a square output, the sum can run along either axis."""
    shape = scene.claim.outputs[0].shape
    square = shape == (scene.g.size,) * 2 and len(scene.claim.outputs) == 1
    if square and scene.truth.fits(scene.backward(scene.u.reshape(shape).T.ravel())):
        return Pattern(
            "mismatch",
            "it would be right if the upstream were transposed",
            "a sum over the wrong axis",
        )
    return None


def _time_axis(scene: Scene, fed: dict[int, Array]) -> int | None:
    """An axis that input and output share, along which an entry feeds later outputs only."""
    shape, output = scene.slot.shape, scene.claim.outputs[0].shape
    if len(scene.claim.outputs) > 1 or scene.slot.parts > 1 or len(shape) != len(output):
        return None
    for axis in (axis for axis, n in enumerate(shape) if n == output[axis] > 1):
        spans = [
            (np.unravel_index(e, shape)[axis], np.unravel_index(o, output)[axis])
            for e, o in fed.items()
        ]
        if all(later.min() == step < later.max() for step, later in spans):
            last = int(
                np.ravel_multi_index(
                    [n - 1 if a == axis else 0 for a, n in enumerate(shape)], shape
                )
            )
            column = scene.locator.column(last)
            if column is not None and not scene.touched(column).reshape(output).take(0, axis).any():
                return axis
    return None
