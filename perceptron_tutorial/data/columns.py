"""Which column holds the labels, which the text, and which the numbers."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property

from perceptron_tutorial.data.cells import (
    ID_NAMES,
    LABEL_NAMES,
    POLARITY,
    RATING_NAMES,
    TEXT_NAMES,
    is_number,
    label_key,
    name_key,
    spread,
)
from perceptron_tutorial.data.table import Table, quoted

_ID_ENDING = re.compile(r"(?:[ _.-](?i:id)|[a-z]I[dD])$")  # customer_id and PassengerId, not acid
_MEASUREMENT = re.compile(
    r"[-+]?\d[\d.,]*+\s?[^\d\s]{1,5}|(?:[A-Z]{3}\s|[A-Z]{1,2}\$\s?)-?\d[\d.,]*"
)


class Column:
    """A column that is not blank, and what a sample of its cells looks like."""

    def __init__(self, table: Table, index: int) -> None:
        self.index, self.title = index, table.title(index)
        self.key = name_key(table.names[index]) if table.names else None
        self.cells = table.columns[index]
        filled = [cell for cell in self.cells if cell and not cell.isspace()]
        self.sample, self.mostly_filled = spread(filled), 2 * len(filled) >= len(self.cells)

    @cached_property
    def numeric(self) -> bool:
        return 2 * sum(map(is_number, self.sample)) > len(self.sample)

    @cached_property
    def measured(self) -> bool:
        """Numbers with a unit in letters, as "12 kg" or "USD 5"."""
        matches = sum(bool(_MEASUREMENT.fullmatch(cell.strip())) for cell in self.sample)
        return not self.numeric and 2 * matches > len(self.sample)

    @property
    def wordy(self) -> bool:
        """Unlike numbers, dates and a column of occasional remarks."""
        return self.mostly_filled and 2 * sum(map(_has_words, self.sample)) >= len(self.sample)

    @cached_property
    def length(self) -> float:
        return sum(map(len, self.sample)) / len(self.sample)

    @cached_property
    def values(self) -> Counter[str]:
        """How often each label occurs, if the column could hold labels at all."""
        counts: Counter[str] = Counter()
        if len(set(self.sample)) <= 50:
            for cell, count in Counter(self.cells).items():
                counts[label_key(cell or "")] += count
        del counts[""]
        return counts

    @property
    def categorical(self) -> bool:
        return 1 < len(self.values) <= max(2, min(20, self.values.total() / 2))

    @property
    def two_valued(self) -> bool:
        """But for a few mistyped labels, which are reported later."""
        two = sum(count for _, count in self.values.most_common(2))
        return self.categorical and two >= 0.9 * self.values.total()

    @property
    def constant_but_for_one(self) -> bool:
        """As a column of remarks may be."""
        return len(self.values) == 2 and min(self.values.values()) == 1

    @property
    def could_be_labels(self) -> bool:
        """Short words or grades that repeat, unlike a coarse measurement such as 0.2, 0.3, 1.4."""
        grades = all(not is_number(v) or "." not in v.removesuffix(".5") for v in self.values)
        repeats = self.categorical and self.length < 30 and self.key not in TEXT_NAMES
        rating = self.key in RATING_NAMES and 1 < len(self.values) <= 11  # even in a short file
        return rating or (repeats and (self.two_valued or grades))

    @property
    def is_id(self) -> bool:
        """By its name or, without one, because it counts the rows."""
        if self.key is not None:
            plain = self.key in ID_NAMES and (self.key != "" or self.index == 0)
            return plain or _ID_ENDING.search(self.title) is not None
        first = (self.cells[0] or "").strip()
        counting = first in ("0", "1") and self.index == 0 and len(self.cells) > 4
        return counting and all(cell == str(n) for n, cell in enumerate(self.cells, int(first)))


class Columns:
    def __init__(self, table: Table) -> None:
        self.table = table
        every = [Column(table, i) for i in range(len(table.columns)) if i not in table.nested]
        self.filled = [column for column in every if column.sample]
        self._by_key: dict[str, list[Column]] = {}
        for column in self.filled:
            self._by_key.setdefault(name_key(column.title), []).append(column)

    def called(self, name: str) -> Column | None:
        """The column with this name or, failing that, with this number, counted from 1."""
        alike = self._by_key.get(name_key(name), [])
        found = [c for c in alike if c.title == name] or alike
        if name.isdecimal() and len(name) < 9 and not found:
            found = [c for c in self.filled if c.index + 1 == int(name)]
        if len(found) > 1:
            raise ValueError(f"{self.table.source} has two columns {quoted(name)}: use its number.")
        return found[0] if found else None

    def require(self, name: str) -> Column:
        if column := self.called(name):
            return column
        raise ValueError(
            f"{self.table.source} has no column {quoted(name)} with anything in it. "
            f"It has {_titles(self.filled)}."
        )

    def label(self, taken: Sequence[Column], known: Collection[str] = ()) -> Column:
        """The column that is named for it, or else the only one that could hold labels.

        `known` are the labels that a trained model expects. They decide only where no column has
        a name: "verified" may hold true and false without being what the model predicts.
        """
        free = [column for column in self.filled if column not in taken]
        named = [c for c in free if c.key in LABEL_NAMES and (c.values or c.key != "y")]
        possible = [c for c in free if c.could_be_labels]
        if not named:
            self._refuse_blank(LABEL_NAMES, "label")
        if len(self.filled) < 2:
            self._refuse_blank(TEXT_NAMES, "text")
            hint = " If tabs, commas or semicolons do not part them, name the --delimiter."
            problem = "expected a column of labels, and one of texts or some of numbers."
            raise self.table.error(0, problem + hint * (self.table.unit == "line"))
        if len(self.filled) == 2 and not named:
            return min(free, key=_unlikeness_to_labels)
        for found in (
            [c for c in named if c.two_valued],
            [c for c in named if c.categorical or c.key != "y"],
            [c for c in free if c.key is None and c.values and all(v in known for v in c.values)],
            [c for c in possible if not c.constant_but_for_one],
            possible,
        ):
            if found and all(_say_the_same(found[0], other) for other in found[1:]):
                return found[0]
            if found:
                raise self._ambiguous("the labels", found, "--label-column")
        raise self._ambiguous("the labels", free, "--label-column")

    def text(self, label: Column | None) -> Column | None:
        """None for a table of numbers."""
        free = [column for column in self.filled if column is not label]
        named = [c for c in free if c.key in TEXT_NAMES]
        words = [c for c in free if (c.wordy or not (c.numeric or free[1:])) and not c.is_id]
        words = [c for c in words if not c.measured]
        if len(free) > 1 and label:  # neither a constant nor the label again
            words = [c for c in words if len(c.values) != 1 or len(c.sample) == 1]
            words = [c for c in words if not (c.two_valued and _say_the_same(c, label))]
        if not named:
            self._refuse_blank(TEXT_NAMES, "text")
        found = sorted(named or words, key=lambda column: -column.length)
        if not found:
            return None
        if len(found) > 1 and found[0].length < 2 * found[1].length:
            raise self._ambiguous("the text", found, "--text-column")
        numbers = [c for c in free if c.numeric and not c.is_id]
        rivals = len(numbers) > 1 or (numbers and found[0].categorical)
        if not named and rivals and found[0].length < 25:
            raise ValueError(
                f"{self.table.source} has numbers in {_titles(numbers)} and words in "
                f"{_titles(found)}. Choose with --columns or --text-column."
            )
        return found[0]

    def numbers(self, label: Column | None) -> list[Column]:
        return [c for c in self.filled if c is not label and c.numeric and not c.is_id]

    def refuse_measurements(self, label: Column) -> None:
        """Leaving such a column out would train a worse model without a word of why."""
        for column in self.filled:
            if column is not label and column.measured and not column.is_id:
                raise ValueError(
                    f"{self.table.source} has numbers with a unit in {quoted(column.title)}, such "
                    f"as {quoted(column.sample[0])}. Remove the unit, or choose with --columns."
                )

    def _refuse_blank(self, names: Collection[str], what: str) -> None:
        """Another column must not stand in for one that is named for the job but is empty."""
        for name in self.table.names or ():
            if name_key(name) in names and not self.called(name):
                raise self.table.error(0, f"the {what} is missing: {quoted(name)} is empty.")

    def _ambiguous(self, what: str, columns: Sequence[Column], option: str) -> ValueError:
        return self.table.error(
            0, f"it is not clear which of {_titles(columns)} holds {what}. Name it with {option}."
        )


def _has_words(cell: str) -> bool:
    start = cell.strip()[:40]
    several = sum(word[0].isalpha() for word in start.split()) > 1
    return several or (not is_number(cell) and 2 * sum(map(str.isdigit, start)) < len(start))


def _unlikeness_to_labels(column: Column) -> tuple[bool, float, float]:
    polar = bool(column.values) and all(value in POLARITY for value in column.values)
    return not polar, len(column.values) or float("inf"), column.length


def _say_the_same(one: Column, other: Column) -> bool:
    """As `label` 0/1 and `label_text` negative/positive do, with the same positive class."""
    pairs = {
        (label_key(a or ""), label_key(b or ""))
        for a, b in {*zip(one.cells, other.cells, strict=True)}
    }
    opposed = any({POLARITY.get(a), POLARITY.get(b)} == {0, 1} for a, b in pairs)
    return len(pairs) == len(one.values) == len(other.values) and not opposed


def _titles(columns: Sequence[Column]) -> str:
    return ", ".join(quoted(column.title) for column in columns[:12]) + ", …" * (len(columns) > 12)
