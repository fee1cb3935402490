"""Which row of a delimited file names its columns, if any does."""

from collections import Counter
from itertools import takewhile, zip_longest
from typing import NamedTuple

from perceptron_tutorial.data.cells import (
    LABEL_NAMES,
    POLARITY,
    TEXT_NAMES,
    is_number,
    label_key,
    name_key,
    spread,
)
from perceptron_tutorial.data.table import Layout, quoted

_MOST_TITLE_ROWS = 20
_LONGEST_NAME = 60
_NO_NAMES = {"neutral", "n/a", "#n/a", "na", "nan", "none", "null"}


class Row(NamedTuple):
    line: int
    cells: list[str]


class Kind(NamedTuple):
    """What most of a column's cells are."""

    numeric: bool
    labels: frozenset[str]
    """The values that it repeats, if repeats are most of it."""
    spaced: bool
    blank: bool

    @property
    def is_free_text(self) -> bool:
        return not (self.numeric or self.labels or self.blank)


def profile(rows: list[Row], width: int) -> list[Kind]:
    sample = dict.fromkeys(tuple(row.cells[:width]) for row in spread(rows, 200))
    kinds = []
    for column in zip_longest(*sample, fillvalue=""):
        cells = [cell for cell in column if cell.strip()]
        counts = Counter(label_key(cell) for cell in cells if len(cell) <= _LONGEST_NAME)
        labels = frozenset(key for key, n in counts.items() if n > 1 or key in POLARITY)
        repeats = 2 * sum(counts[key] for key in labels) >= len(cells) and len(labels) <= 20
        numeric = 0 < len(cells) <= 2 * sum(map(is_number, cells))
        spaced = len(cells) < 2 * sum(" " in cell.strip() for cell in cells)
        kinds.append(Kind(numeric, labels if repeats else frozenset(), spaced, not cells))
    return kinds


def find_header(rows: list[Row], kinds: list[Kind], where: str, layout: Layout) -> int | None:
    """The header's index. Rows above it are a title; with no header, every row is data.

    `where` begins a message about a row, as in "data.csv, line".
    """
    if layout.header is False:
        return None
    top = [row.cells for row in rows[:_MOST_TITLE_ROWS]]
    least = min(2, sum(not kind.blank for kind in kinds))
    filled = [sum(map(bool, map(str.strip, cells))) for cells in top]
    full = [i for i, count in enumerate(filled) if count >= least]
    if layout.header:
        return full[0] if full else 0
    if len(kinds) > 1 and _is_numbering(top[0]) and any(kind.is_free_text for kind in kinds):
        return 0

    typed = any(kind.numeric or kind.labels for kind in kinds)
    given = [layout.text_column, layout.label_column, *(layout.columns or ()), *layout.expected]
    known = TEXT_NAMES | LABEL_NAMES | {name_key(n) for n in given if n and not n.isdecimal()}
    names_in = {
        i: sum(name_key(cell[:_LONGEST_NAME]) in known for cell in top[i])
        for i in takewhile(lambda i: not _has_label(top[i], kinds), full if typed else full[:1])
        if i == 0 or not _has_number(top[i], kinds)
    }
    if any(names_in.values()):
        return max(names_in, key=lambda i: (names_in[i], i))

    unlike = [
        *takewhile(lambda i: not (_has_label(top[i], kinds) or _has_number(top[i], kinds)), full)
    ]
    if not typed or not unlike:
        return None
    fullest = max(unlike, key=filled.__getitem__)
    if all(map(_is_name, top[fullest])) and _names_numbers(top[fullest], kinds):
        return fullest
    line, cells = rows[unlike[0]]
    raise ValueError(
        f"{where} {line}: {', '.join(map(quoted, cells[:6]))} may be a header, or a row with a "
        "mistake in it. Correct it, or pass --header or --no-header."
    )


def _names_numbers(cells: list[str], kinds: list[Kind]) -> bool:
    """A word above numbers is a name. Above words, it may as well be a mistyped label."""
    return any(
        kind.numeric and any(map(str.isalpha, cell)) and label_key(cell) not in _NO_NAMES
        for cell, kind in zip(cells, kinds, strict=False)
    )


def _has_label(cells: list[str], kinds: list[Kind]) -> bool:
    return any(label_key(cell) in kind.labels for cell, kind in zip(cells, kinds, strict=False))


def _has_number(cells: list[str], kinds: list[Kind]) -> bool:
    return any(kind.numeric and is_number(cell) for cell, kind in zip(cells, kinds, strict=False))


def _is_name(cell: str) -> bool:
    short = len(cell.strip()) <= _LONGEST_NAME and len(cell.split()) <= 4
    return short and not cell.rstrip().endswith((".", "!", "。", "！"))


def _is_numbering(cells: list[str]) -> bool:
    """pandas calls unnamed columns 0, 1, ..., after a blank for its index."""
    numbers = [cell for cell in cells if cell]
    return len(numbers) > 1 and numbers == [str(i) for i in range(len(numbers))]
