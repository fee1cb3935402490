"""TSV, CSV and their relatives: the delimiter, the quoting and the rows."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from perceptron_tutorial.data.cells import (
    LABEL_NAMES,
    POLARITY,
    TEXT_NAMES,
    is_number,
    label_key,
    name_key,
)
from perceptron_tutorial.data.grid import to_table, usual
from perceptron_tutorial.data.header import Row
from perceptron_tutorial.data.table import MAX_CELL_LENGTH, MAX_COLUMNS, Layout, Table, check_size

_DELIMITERS = "\t;|,"  # the rarer in prose, the sooner believed
_SAMPLE_LENGTH = 1_000_000  # characters
_EXCEL_HINT = re.compile(r'"?sep=(.)"?')


def read_delimited(lines: list[str], source: str, layout: Layout, maybe_prose: bool) -> Table:
    """With `maybe_prose`, a file that is not clearly a table is one text on each line."""
    csv.field_size_limit(MAX_CELL_LENGTH)
    delimiter = layout.delimiter
    if hint := _EXCEL_HINT.fullmatch(lines[0]):
        delimiter, lines[0] = delimiter or hint[1], ""
    sample = _sample(lines)
    if not delimiter:
        delimiter = _likeliest_delimiter(sample)
        if maybe_prose and not _is_table(sample, delimiter, source, layout):
            delimiter = "\n"
    if delimiter != "\n":
        counts = [line.count(delimiter) for line in lines]
        # Unlike a comma, a tab is never common in a text, so its count tells the width unparsed.
        check_size(source, cells=sum(counts), columns=max(counts) if delimiter == "\t" else 0)
    elif maybe_prose and layout.header is None and not layout.text_column and sample:
        # Among texts alone, being unlike the rest does not make one a header.
        layout = replace(layout, header=_names_text(sample[0], layout))
    return to_table(_rows(lines, delimiter, source), source, layout, delimiter)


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


def _sample(lines: list[str]) -> list[str]:
    """Those of the first lines that fit, or else the two ends of one, which bounds the work."""
    first = [line for line in lines[:300] if line.strip()]
    sample, room = [], _SAMPLE_LENGTH
    for line in first:
        if len(line) <= room:
            sample.append(line)
            room -= len(line)
    half = _SAMPLE_LENGTH // 2
    return sample or [line[:half] + line[-half:] for line in first[:1]]


def _likeliest_delimiter(sample: list[str]) -> str:
    """The one that cuts the most rows into the same number of cells, or else a line break."""

    def regularity(delimiter: str) -> float:
        widths = [len(cells) for cells in _lenient(sample, delimiter)]
        common = usual(width for width in widths if width > 1)
        # A tab too many is taken for a part of the text, so it does not count against tabs.
        regular = [w == common or (delimiter == "\t" and w > common) for w in widths if w > 1]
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
    unquoted = [line.split(delimiter, MAX_COLUMNS) for line in lines]
    if delimiter == "\t" and all(len(cells) > 1 for cells in unquoted):
        return unquoted
    try:
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        return [cells[:MAX_COLUMNS] for cells in reader]
    except csv.Error:
        return unquoted


def _names_text(cell: str, layout: Layout) -> bool:
    names = [*TEXT_NAMES, *layout.expected, layout.text_column or ""]
    return name_key(cell) in {name_key(name) for name in names if not name.isdecimal()} - {""}


def _is_table(sample: list[str], delimiter: str, source: str, layout: Layout) -> bool:
    """Sentences hold commas too, so those need a header, numbers or a file name to back them."""
    if delimiter in "\t\n":
        return True
    rows = _lenient(sample, delimiter)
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
