"""TSV, CSV and their relatives: the delimiter, the quoting and the rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import zip_longest

from perceptron_tutorial.data.cells import (
    LABEL_NAMES,
    POLARITY,
    TEXT_NAMES,
    is_number,
    label_key,
    name_key,
    spread,
)
from perceptron_tutorial.data.header import Row, find_header, profile
from perceptron_tutorial.data.table import MAX_CELL_LENGTH, Layout, Table, check_size

_DELIMITERS = "\t;|,"  # the rarer in prose, the sooner believed
_EXCEL_HINT = re.compile(r'"?sep=(.)"?')


def read_delimited(lines: list[str], source: str, layout: Layout, maybe_prose: bool) -> Table:
    """With `maybe_prose`, a file that is not clearly a table is one text on each line."""
    csv.field_size_limit(MAX_CELL_LENGTH)
    delimiter = layout.delimiter
    if hint := _EXCEL_HINT.fullmatch(lines[0]):
        delimiter, lines[0] = delimiter or hint[1], ""
    if not delimiter:
        delimiter = _likeliest_delimiter(lines)
        if maybe_prose and not _is_table(lines, delimiter, source, layout):
            delimiter = "\n"
    if delimiter != "\n":
        check_size(source, cells=sum(line.count(delimiter) for line in lines))
    rows, empty = [], []
    for row in _rows(lines, delimiter, source):
        if any(map(str.strip, row.cells)):
            rows.append(row)
        else:
            empty.append(row.line)
    if not rows:
        raise ValueError(f"{source} is empty.")
    if maybe_prose and delimiter == "\n" and layout.header is None and not layout.text_column:
        # Among texts alone, being unlike the rest does not make one a header.
        layout = replace(layout, header=_names_text(rows[0].cells[0], layout))
    table = _table(rows, delimiter, source, layout)
    inside = range(rows[0].line, rows[-1].line)
    table.notes += _passed_over("empty rows", [line for line in empty if line in inside])
    return table


def split_lines(text: str, source: str) -> list[str]:
    """Not `splitlines`, which also breaks at characters that reviews contain, such as U+0085."""
    if "\r" in text:
        text = text.replace("\r\n", "\n")
        text = text.replace("\r", "\n" if text.count("\r") > text.count("\n") else " ")
    check_size(source, rows=text.count("\n"))
    lines = text.split("\n")
    if max(map(len, lines)) > MAX_CELL_LENGTH:
        raise ValueError(f"{source} has a line of more than {MAX_CELL_LENGTH:,} characters.")
    return lines


def _likeliest_delimiter(lines: list[str]) -> str:
    """The one that cuts the most rows into the same number of cells, or else a line break."""
    sample = [line for line in lines[:300] if line.strip()]

    def regularity(delimiter: str) -> float:
        widths = [len(cells) for cells in _lenient(sample, delimiter)]
        usual = _usual(width for width in widths if width > 1)
        # A tab too many is taken for a part of the text, so it does not count against tabs.
        regular = [w == usual or (delimiter == "\t" and w > usual) for w in widths if w > 1]
        return sum(regular) / max(len(widths), 1)

    scores = {delimiter: regularity(delimiter) for delimiter in _DELIMITERS}
    best = max(scores.values())
    close = [delimiter for delimiter, score in scores.items() if score >= 0.8 * best]
    return max(close, key=lambda d: _sense(_lenient(sample, d))) if best >= 0.3 else "\n"


def _sense(rows: list[list[str]]) -> tuple[int, bool]:
    """How many known names a header has, and whether a column is all numbers or known labels."""
    known = TEXT_NAMES | LABEL_NAMES
    names = max(sum(name_key(cell[:20]) in known for cell in cells[:50]) for cells in rows[:20])
    columns = zip(*rows[len(rows) // 2 :], strict=False)
    plain = (all(is_number(c) or label_key(c[:20]) in POLARITY for c in cells) for cells in columns)
    return names, any(plain)


def _lenient(lines: list[str], delimiter: str) -> list[list[str]]:
    """The rows of a sample, which may end anywhere and be quoted in any way."""
    unquoted = [line.split(delimiter) for line in lines]
    if delimiter == "\t" and all(len(cells) > 1 for cells in unquoted):
        return unquoted
    try:
        return list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return unquoted


def _names_text(cell: str, layout: Layout) -> bool:
    names = [*TEXT_NAMES, *layout.expected, layout.text_column or ""]
    return name_key(cell) in {name_key(name) for name in names if not name.isdecimal()} - {""}


def _is_table(lines: list[str], delimiter: str, source: str, layout: Layout) -> bool:
    """Sentences hold commas too, so those need a header, numbers or a file name to back them."""
    if delimiter in "\t\n":
        return True
    rows = _lenient([line for line in lines[:300] if line.strip()], delimiter)
    if len(rows[0]) == 1 and _names_text(rows[0][0], layout):
        return False
    named = any(_names_text(cell, layout) for cell in rows[0])
    numbered = all(any(map(is_number, cells)) for cells in rows[1:] or rows)
    regular = len({len(cells) for cells in rows[len(rows) // 2 :]}) == 1
    return named or numbered or (regular and ".csv" in source.lower())


def _rows(lines: list[str], delimiter: str, source: str) -> Iterable[Row]:
    """CSV must be quoted properly. TSV often is not, so its quotes count only where all agree."""
    if delimiter not in "\t\n":
        return _quoted_rows(lines, delimiter, source)
    unquoted = [Row(number, line.split(delimiter)) for number, line in enumerate(lines, 1)]
    if not any(cell.startswith('"') for row in unquoted for cell in row.cells):
        return unquoted
    try:
        rows = list(_quoted_rows(lines, "\t", source))
    except ValueError:
        return unquoted
    if delimiter == "\n":  # a one-column CSV file may have cells of several lines; prose has none
        as_saved = ".csv" in source.lower() or len(rows) == len(lines)
        return [Row(row.line, [" ".join(row.cells)]) for row in rows] if as_saved else unquoted
    # A quote that opens in one whole row and closes in another is two texts' own punctuation.
    ends = [row.line - 1 for row in rows[1:]] + [len(lines)]
    swallowed = [
        min(len(unquoted[row.line - 1].cells), len(unquoted[end - 1].cells)) >= len(row.cells)
        for row, end in zip(rows, ends, strict=True)
        if end > row.line
    ]
    return unquoted if 2 * sum(swallowed) > len(swallowed) else rows


def _quoted_rows(lines: list[str], delimiter: str, source: str) -> Iterator[Row]:
    ended = (line.rstrip(" ") + "\n" for line in lines)
    reader = csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"{source}, line {line}: a quoted field is not closed properly ({error}). "
            'Inside quotes, write " as "".'
        ) from None


def _table(rows: list[Row], delimiter: str, source: str, layout: Layout) -> Table:
    width = _usual(len(row.cells) for row in spread(rows))
    check_size(source, rows=len(rows), columns=width)
    kinds = profile(rows, width)
    at = find_header(rows, kinds, source, layout)
    names, notes = None, []
    if at is not None:
        header = rows[at]
        names = [" ".join(name.split()) for name in header.cells]
        width = max(width, len(names)) if delimiter == "\t" else len(names)
        check_size(source, rows=len(rows), columns=width)
        notes += [f"line {header.line} is the header" + ", and what is above it a title" * (at > 0)]
        repeats = [row.line for row in rows[at + 1 :] if row.cells == header.cells]
        notes += _passed_over("repeats of it", repeats)
        rows = [row for row in rows[at + 1 :] if row.cells != header.cells]
    free = [column for column, kind in enumerate(kinds) if kind.is_free_text]
    free = [column for column in free if kinds[column].spaced] or free  # prose, rather than ids
    for line, cells in rows:
        if len(cells) <= width:
            continue
        while len(cells) > width and not cells[-1].strip():
            cells.pop()
        if extra := len(cells) - width:
            if delimiter != "\t" or len(free) != 1:
                raise ValueError(
                    f"{source}, line {line}: it has {len(cells)} fields, not {width}. "
                    f"Put quotes around a text that holds {delimiter!r}, or name the --delimiter."
                )
            pieces = slice(free[0], free[0] + extra + 1)
            cells[pieces] = ["\t".join(cells[pieces])]
    columns = list(zip_longest(*(row.cells for row in rows)))
    names = names and (names + [""] * width)[: len(columns)]
    return Table(source, names, list(columns), [row.line for row in rows], notes=notes)


def _passed_over(what: str, lines: list[int]) -> list[str]:
    return [f"{what} passed over: {len(lines):,}, the first at line {line}" for line in lines[:1]]


def _usual(widths: Iterable[int]) -> int:
    counts = Counter(widths)
    return max(counts, key=lambda width: (counts[width], width > 1, -width), default=1)
