"""Cells as numbers, with a decimal point or comma, and perhaps a currency or per cent sign."""

import contextlib
import math
import re
from collections.abc import Sequence

import numpy as np

from perceptron_tutorial.data.cells import split_unit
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
        for column in columns:
            _require_one_unit(table, column)
        return numbers
    row, at = np.argwhere(~np.isfinite(numbers))[0]
    cell = (columns[at].cells[row] or "").strip()
    problem = f"holds {quoted(cell)}, which is not a finite number" if cell else "is empty"
    raise table.error(row, f"{columns[at].title} {problem}.")


def _number(cell: str, decimal: str) -> float:
    """8% is 0.08, as a spreadsheet holds it."""
    digits, unit = split_unit(cell)
    found = _PATTERNS[decimal].fullmatch(digits.replace("−", "-"))
    if not found or not (found[2] or found[3]):
        return math.nan
    sign, whole, fraction, exponent = found.groups("")
    number = float(f"{sign}{''.join(filter(str.isdecimal, whole))}.{fraction}{exponent}")
    return number / 100 if unit == "%" else number


def _require_one_unit(table: Table, column: Column) -> None:
    """A bare 3 among dollars is 3 dollars, but among percentages it may be 3% or 300%."""
    first_row: dict[str, int] = {}
    for row, cell in enumerate(column.cells):
        digits, unit = split_unit(cell or "")
        if digits.strip("0.,"):
            first_row.setdefault(unit, row)
    if "%" not in first_row:
        first_row.pop("", None)
    if len(first_row) > 1:
        rows = [*first_row.values()][:2]
        one, other = (quoted(str(column.cells[row]).strip()) for row in rows)
        raise table.error(rows[1], f"{column.title} holds {other} after {one}: use one unit.")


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
