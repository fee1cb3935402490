"""A wrong Jacobian or Hessian, as the entry [i, j] that its author can look up."""

import math

import numpy as np

from gradcheck.core.vectors import placed, to_host
from gradcheck.diagnosis.patterns import Pattern
from gradcheck.report import Finding
lazy from gradcheck.diagnosis.scene import Scene


def worst_entry(scene: Scene, pattern: Pattern) -> Finding | None:
    """The column is the gradient's worst entry. Halving the cotangent finds the row."""
    claim, slot = scene.claim, scene.slot
    wrong = scene.wrong_entries()
    column = scene.locator.column(wrong[0]) if wrong else None
    if column is None or len(claim.outputs) > 1:
        return None

    def claimed(u: np.ndarray) -> float:
        return float(claim.operator.call(claim.x).vjp(placed(u, claim.u))[slot.span][wrong[0]])

    rows, u = np.arange(column.size), to_host(claim.u)
    while rows.size > 1:
        halves = np.array_split(rows, 2)
        parts = [np.where(np.isin(np.arange(u.size), half), u, 0) for half in halves]
        gaps = [abs(claimed(part) - part @ column) for part in parts]
        rows = halves[int(np.argmax(gaps))]
    index = np.unravel_index(rows[0], claim.outputs[0].shape) + np.unravel_index(
        wrong[0], slot.shape
    )
    columns = (
        f"{'at least ' * (scene.truth.entries is not None)}{len(wrong)} of"
        f" {math.prod(slot.shape)} columns"
    )
    return Finding(
        slot.name,
        pattern.kind,
        f"the Jacobian for `{slot.name}` is wrong in {columns}",
        tuple(map(int, index)),
        claimed(np.eye(1, u.size, rows[0])[0]) + 0.0,  # never -0
        float(column[rows[0]]) + 0.0,
        sources=("the Jacobian", "finite differences"),
        pattern=pattern.description,
        cause=pattern.cause,
        error=scene.truth.error(scene.g),
        label="J",
    )
