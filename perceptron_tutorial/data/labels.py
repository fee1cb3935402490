"""From labels as people write them to the classes 0 and 1."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from perceptron_tutorial.data.cells import POLARITY, is_number, label_key
from perceptron_tutorial.data.columns import Column
from perceptron_tutorial.data.table import Table, quoted
from reference.types import Array

LEFT_OUT = -1
_NEGATIONS = ("not", "non", "no", "un", "dis", "in")
_LEANING = POLARITY | dict.fromkeys(["+", "👍", "high", "好评"], 1)
"""Enough to order two labels, though not to translate them."""


@dataclass(frozen=True)
class Classes:
    names: tuple[str, str]
    """Negative, then positive."""
    of_label: dict[str, int]
    """0, 1 or LEFT_OUT for each label that the training data had, by its key."""

    def synonyms(self) -> dict[str, int]:
        """`of_label`, and where that is the like of 0/1 or neg/pos, the others of that kind."""
        plain = all(
            POLARITY.get(key) == value or (value == LEFT_OUT and key == "neutral")
            for key, value in self.of_label.items()
        )
        return POLARITY if plain else self.of_label


class Labels:
    def __init__(self, table: Table, column: Column) -> None:
        self.table, self.column = table, column
        spellings = Counter(column.cells)
        key_of = {cell: label_key(cell or "") for cell in spellings}
        self.keys = [key_of[cell] for cell in column.cells]
        if "" in key_of.values():
            row = self.keys.index("")
            title = row == 0 and not table.names and table.unit == "line"
            hint = " If this line is a title, delete it or add a header below it." * title
            raise table.error(row, f"the label is missing ({column.title}).{hint}")
        self.counts = Counter(self.keys)
        self.names: dict[str, str] = {}
        for cell, _ in spellings.most_common():
            key, tidy = key_of[cell], unicodedata.normalize("NFC", " ".join(str(cell).split()))
            self.names.setdefault(key, key if is_number(key) else tidy)

    def classes(self, chosen: Sequence[str] | None) -> Classes:
        """The two classes in the file, or the two that were `chosen` among them."""
        if chosen:
            negative, positive = ([self._find(part) for part in self._parts(c)] for c in chosen)
            if set(negative) & set(positive):
                raise ValueError("--classes needs two different classes.")
        elif len(self.counts) == 2:
            negative, positive = ([key] for key in sorted(self.counts, key=self._positivity))
        elif len(self.counts) == 1:
            raise ValueError(
                f"{self.table.source} has only one class in {self.column.title}, {self._listed()}: "
                "training needs two."
            )
        else:
            ratings = " (such as --classes 1,2 4,5)" * (self.counts.keys() == set("12345"))
            raise self.table.error(
                self.keys.index(self.counts.most_common()[2][0]),
                f"{self.column.title} has {len(self.counts):,} classes, {self._listed()}. Correct "
                f"the labels, choose two with --classes{ratings}, or name another --label-column.",
            )
        of_label = dict.fromkeys(self.counts, LEFT_OUT)
        of_label |= dict.fromkeys(negative, 0) | dict.fromkeys(positive, 1)
        first, second = (",".join(self.names[key] for key in keys) for keys in (negative, positive))
        return Classes((first, second), of_label)

    def encode(self, classes: Classes) -> Array:
        """Each row's class. A file may say neg/pos where training said 0/1, but not both."""
        meaning = classes.of_label
        if not self.counts.keys() <= meaning.keys():
            translated = {classes.synonyms().get(key) for key in self.counts}
            if None in translated or len(translated) < len(self.counts):
                strange = [key for key in self.counts if key not in meaning]
                key = min(strange, key=lambda key: (key in POLARITY, self.counts[key]))
                raise self.table.error(
                    self.keys.index(key),
                    f"the label {quoted(self.names[key])} is not one of the model's classes, "
                    f"{quoted(classes.names[0])} and {quoted(classes.names[1])}.",
                )
            meaning = POLARITY
        return np.array([meaning[key] for key in self.keys], dtype=np.int8)

    def _positivity(self, key: str) -> tuple[float, str]:
        """The greater number is positive, or the word that says so, or else the later word."""
        if all(map(_is_float, self.counts)):
            return float(key), key
        denials = {
            no + dash + other for other in self.counts for no in _NEGATIONS for dash in ("", "-")
        }
        return -1 if key in denials else _LEANING.get(key, 0.5), key

    def _parts(self, choice: str) -> list[str]:
        return [choice] if label_key(choice) in self.counts else choice.split(",")

    def _find(self, name: str) -> str:
        """The label with this name, or the only one that ends in it: setosa for Iris-setosa."""
        key = label_key(name)
        endings = [k for k in self.counts if k.endswith("-" + key) and not is_number(k)]
        if key in self.counts or len(endings) == 1:
            return key if key in self.counts else endings[0]
        raise ValueError(f"{self.table.source} has no class {quoted(name)}, only {self._listed()}.")

    def _listed(self) -> str:
        shown = [f"{quoted(self.names[key])} ({n:,})" for key, n in self.counts.most_common(6)]
        return ", ".join(shown) + ", …" * (len(self.counts) > 6)


def _is_float(key: str) -> bool:
    return key.removeprefix("-").replace(".", "", 1).isdecimal()
