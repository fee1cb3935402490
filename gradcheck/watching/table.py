"""The result of watching, as text and as data. It needs nothing heavy."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from gradcheck.report import printable

NO_OP = (
    "No hand-written backward pass (autograd.Function or custom_op) ran that is not ignored,"
    " so nothing was checked."
)
COMPILED = (
    "Compiled code ran, and its ops cannot be seen. To check them, set TORCHDYNAMO_DISABLE=1."
)
_MOST_SHAPES = 3
_WORST_FIRST = ("fail", "inconclusive", "not judged", "pass")


class Row(NamedTuple):
    op: str
    source: str
    shapes: list[list[int]]
    dtype: str
    verdict: str
    text: str
    report: dict[str, Any]


def worst_of_each(rows: Iterable[Row]) -> list[Row]:
    """One row for each op, the failures first."""
    found: dict[tuple[str, str], Row] = {}
    for row in sorted(rows, key=lambda row: (_WORST_FIRST.index(row.verdict), row.op)):
        found.setdefault((row.op, row.source), row)
    return list(found.values())


def verdict_of(rows: list[Row]) -> str:
    verdicts = {row.verdict for row in rows}
    return (
        "fail"
        if "fail" in verdicts
        else "pass"
        if verdicts - {"not judged"} == {"pass"}
        else "inconclusive"
    )


def as_text(
    rows: list[Row], compiled: bool = False, in_full: Iterable[str] = _WORST_FIRST[:-1]
) -> str:
    """The table, and then the reports of these verdicts."""
    cells = [("op", "backward", "shapes", "dtype", "verdict")]
    cells += [(row.op, row.source, _shapes(row.shapes), row.dtype, row.verdict) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ["  ".join(map(str.ljust, line, widths, strict=True)).rstrip() for line in cells]
    parts = ["\n".join(lines) if rows else NO_OP, *[COMPILED] * compiled]
    return printable("\n\n".join(parts + [row.text for row in rows if row.verdict in in_full]))


def as_data(rows: list[Row], compiled: bool = False) -> dict[str, Any]:
    ops = [{key: value for key, value in row._asdict().items() if key != "text"} for row in rows]
    return {
        "verdict": verdict_of(rows),
        "ops": ops,
        "notes": [NO_OP] * (not rows) + [COMPILED] * compiled,
    }


def _shapes(shapes: list[list[int]]) -> str:
    written = ["x".join(map(str, shape)) or "scalar" for shape in shapes]
    return " ".join(written[:_MOST_SHAPES] + ["..."] * (len(written) > _MOST_SHAPES))
