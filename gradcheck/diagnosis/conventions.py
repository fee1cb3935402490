"""Before the mathematics is blamed: would the code be right if it were called in another way?"""

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from gradcheck.core.decide import Ledger
from gradcheck.report import Report

_MOST_INPUTS = 3


def with_convention(report: Report, operator: Any, examine: Callable[[Any], Ledger]) -> Report:
    """The report, with a calling convention as the cause if under another one it passes."""
    inputs = [slot for slot in operator.slots if slot.position < operator.arguments.n_inputs]
    if operator.layer or not 1 < operator.arguments.n_inputs <= _MOST_INPUTS or not inputs:
        return report
    if any(
        finding.kind in ("use", "layout", "mutates-input", "forward") for finding in report.findings
    ):
        return report
    for cause, other in _readings(report, operator):
        other.unchecked, other.outputs = {}, []
        try:
            if examine(other).verdict != "pass":
                continue
        except Exception:
            continue
        first = report.findings[0]
        first = replace(first, cause=f"{cause}{'. Otherwise, ' * bool(first.cause)}{first.cause}")
        return replace(report, findings=(first, *report.findings[1:]))
    return report


def _readings(report: Report, operator: Any) -> Iterator[tuple[str, Any]]:
    leaves = operator.leaves[: operator.arguments.n_inputs]
    wrong = next(
        (i for i, leaf in enumerate(leaves) if leaf.name == report.findings[0].input), None
    )
    if wrong is None or len(leaves) != len(operator.arguments.names):
        return
    for i, leaf in enumerate(leaves):
        if i == wrong or not leaf.inexact:
            continue
        mine = leaves[wrong].name
        if leaf.name not in report.checked:
            other = copy.copy(operator)
            other.named = [i]
            other._select([i])
            yield (
                f"a calling convention: this is the right gradient for `{leaf.name}`,"
                f' and was read as that for `{mine}`, so pass wrt=["{leaf.name}"]',
                other,
            )
        if leaf.spec == leaves[wrong].spec:
            other = operator.restricted(
                slot for slot in operator.slots if slot.name in report.checked
            )
            other.swapped = (wrong, i)
            yield (
                f"a calling convention: the backward pass is right if it is given `{mine}` and"
                f" `{leaf.name}` in the other order",
                other,
            )
