"""Cells as numbers, with a decimal point or a decimal comma."""

import contextlib
import math
import re
from collections.abc import Sequence

import numpy as np

from perceptron_tutorial.data.columns import Column
from perceptron_tutorial.data.table import Table, quoted
from reference.types import Array


def _pattern(decimal: str, grouping: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?:[{grouping}'\s]\d{{3}})+|\d*"
    return re.compile(rf"([-+]?)({whole})(?:[{decimal}](\d*))?([eE][-+]?\d+)?")


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def read_numbers(table: Table, columns: Sequence[Column], decimal: str | None) -> Array:
    """(rows, columns). A cell that is not a finite number is an error."""
    if decimal != ",":
        with contextlib.suppress(ValueError):
            plain = np.array([column.cells for column in columns], dtype=np.float64).T
            if np.isfinite(plain).all():
                return plain
    decimal = decimal or _decimal_mark(table, columns)
    numbers = np.array([[_number(cell or "", decimal) for cell in c.cells] for c in columns]).T
    if np.isfinite(numbers).all():
        return numbers
    row, at = np.argwhere(~np.isfinite(numbers))[0]
    cell = (columns[at].cells[row] or "").strip()
    problem = f"holds {quoted(cell)}, which is not a finite number" if cell else "is empty"
    raise table.error(row, f"{columns[at].title} {problem}.")


def _number(cell: str, decimal: str) -> float:
    found = _PATTERNS[decimal].fullmatch(cell.strip().replace("−", "-"))
    if not found or not (found[2] or found[3]):
        return math.nan
    sign, whole, fraction, exponent = found.groups("")
    return float(f"{sign}{''.join(filter(str.isdecimal, whole))}.{fraction}{exponent}")


def _decimal_mark(table: Table, columns: Sequence[Column]) -> str:
    """The mark with which more cells are numbers: 1,5 settles it, and 1,500 does not."""
    cells = [cell for column in columns for cell in column.cells if cell]
    if not any("," in cell for cell in cells):
        return "."
    point, comma = (sum(math.isfinite(_number(cell, mark)) for cell in cells) for mark in ".,")
    if point != comma:
        return "." if point > comma else ","
    row, cell = next(
        (row, cell) for c in columns for row, cell in enumerate(c.cells) if cell and "," in cell
    )
    raise table.error(
        row, f"the comma in {quoted(cell)} may mark decimals or thousands: pass --decimal , or ."
    )
