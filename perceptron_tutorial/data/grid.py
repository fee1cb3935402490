"""From rows of cells, a delimited file's or a sheet's, to a table with or without a header."""

from collections import Counter
from collections.abc import Iterable
from itertools import zip_longest

from perceptron_tutorial.data.cells import spread
from perceptron_tutorial.data.header import Kind, Row, find_header, profile
from perceptron_tutorial.data.table import Layout, Table, check_size


def to_table(
    every_row: Iterable[Row], source: str, layout: Layout, delimiter: str = "", unit: str = "line"
) -> Table:
    rows, empty, widest = [], [], 0
    for row in every_row:
        if len(row.cells) > widest:
            check_size(source, columns=(widest := len(row.cells)))
        if any(map(str.strip, row.cells)):
            rows.append(row)
        else:
            empty.append(row.line)
    if not rows:
        raise ValueError(f"{source} is empty.")
    empty = [line for line in empty if rows[0].line < line < rows[-1].line]
    width = usual(len(row.cells) for row in spread(rows))
    check_size(source, rows=len(rows), columns=width)
    kinds = profile(rows, width)
    at = find_header(rows, kinds, f"{source}, {unit}", layout)
    names, notes = None, []
    if at is not None:
        header = rows[at]
        names = [" ".join(name.split()) for name in header.cells]
        width = max(width, len(names)) if delimiter == "\t" else len(names)
        check_size(source, rows=len(rows), columns=width)
        title = ", and what is above it a title" * (at > 0)
        repeats = [row.line for row in rows[at + 1 :] if row.cells == header.cells]
        notes = [f"{unit} {header.line} is the header{title}"]
        notes += _passed_over("repeats of it", repeats, unit)
        rows = [row for row in rows[at + 1 :] if row.cells != header.cells]
    notes += _passed_over("empty rows", empty, unit)
    _narrow(rows, width, kinds, delimiter, source)
    columns = list(zip_longest(*(row.cells for row in rows)))
    names = names and (names + [""] * width)[: len(columns)]
    return Table(source, names, list(columns), [row.line for row in rows], unit, notes)


def usual(widths: Iterable[int]) -> int:
    counts = Counter(widths)
    return max(counts, key=lambda width: (counts[width], width > 1, -width), default=1)


def _narrow(rows: list[Row], width: int, kinds: list[Kind], delimiter: str, source: str) -> None:
    """Bring wider rows to `width`, in place: a spare tab goes back into the one column of text."""
    free = [column for column, kind in enumerate(kinds) if kind.is_free_text]
    free = [column for column in free if kinds[column].spaced] or free  # prose, rather than ids
    for line, cells in rows:
        while len(cells) > width and not cells[-1].strip():
            cells.pop()
        if len(cells) <= width:
            continue
        if delimiter != "\t" or len(free) != 1:
            raise ValueError(
                f"{source}, line {line}: it has {len(cells)} fields, not {width}. "
                f"Put quotes around a text that holds {delimiter!r}, or name the --delimiter."
            )
        pieces = slice(free[0], free[0] + len(cells) - width + 1)
        cells[pieces] = ["\t".join(cells[pieces])]


def _passed_over(what: str, lines: list[int], unit: str) -> list[str]:
    return [f"{what} passed over: {len(lines):,}, the first at {unit} {n}" for n in lines[:1]]
