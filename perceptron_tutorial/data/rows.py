"""Labelled rows, for training or in the shape that a trained model expects."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from perceptron_tutorial.data.cells import LABEL_NAMES
from perceptron_tutorial.data.columns import Column, Columns
from perceptron_tutorial.data.labels import LEFT_OUT, Classes, Labels
from perceptron_tutorial.data.numbers import read_numbers
from perceptron_tutorial.data.table import Layout, Table
from reference.types import Array


@dataclass(frozen=True)
class Schema:
    """What a model remembers of its training file, to find the same things in another."""

    classes: Classes
    label_name: str | None
    input_names: list[str]
    """The text column's title, or those of the numeric ones."""
    has_header: bool
    positions: list[int] | None
    """None for text. Else where the inputs stood among the file's numeric columns."""
    width: int = 0
    """How many numeric columns that was."""


@dataclass(frozen=True)
class Rows:
    source: str
    inputs: Array
    """(rows,) of strings, or (rows, columns) of numbers."""
    y: Array
    """0 or 1 for each row; zeros where labels were not asked for."""
    places: Array
    unit: str
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.inputs)

    def take(self, which: Any) -> Rows:
        return replace(self, inputs=self.inputs[which], y=self.y[which], places=self.places[which])

    def in_canonical_order(self) -> Rows:
        """Ordered by content, so that a sorted file and a shuffled one train the same model."""
        if self.inputs.ndim == 2:
            return self.take(np.lexsort([self.y, *self.inputs.T]))
        hashes = [zlib.crc32(text.encode(errors="replace")) for text in self.inputs]
        return self.take(np.lexsort(np.array([self.y, [*map(len, self.inputs)], hashes])))

    def split(self, share: float, seed: int) -> tuple[Rows, Rows]:
        """The rows to train on, and that share of each class held out."""
        rng, held = np.random.default_rng(seed), np.zeros(len(self), dtype=bool)
        for members in (np.flatnonzero(self.y == value) for value in (0, 1)):
            count = min(round(share * len(members)), len(members) - 1)
            held[rng.choice(members, count, replace=False)] = True
        if not held.any():
            raise ValueError(f"{self.source} has too few rows to hold out {share:g} of them.")
        return self.take(~held), self.take(held)


def training_rows(
    table: Table, layout: Layout, chosen: Sequence[str] | None
) -> tuple[Rows, Schema]:
    columns = Columns(table)
    inputs = _named_inputs(columns, layout)
    label = columns.require(layout.label_column) if layout.label_column else columns.label(inputs)
    labels = Labels(table, label)
    classes = labels.classes(chosen)
    numbers = columns.numbers(label)
    text = None if layout.columns else inputs[0] if inputs else columns.text(label)
    if not (text or inputs):
        columns.refuse_measurements(label)
    inputs = [text] if text else inputs or numbers
    if not inputs:
        raise ValueError(f"{table.source} has labels, but no text or numbers to learn from.")
    numbers += [column for column in inputs if column not in numbers]
    schema = Schema(
        classes,
        label.title if table.names else None,
        [column.title for column in inputs],
        table.names is not None,
        None if text else [numbers.index(column) for column in inputs],
        0 if text else len(numbers),
    )
    rows, used = _rows(table, layout, schema, inputs, labels), {label, *inputs}
    if unused := [column for column in columns.filled if column not in used]:
        rows = replace(rows, notes=(*rows.notes, f"columns not used: {_listed(unused)}"))
    return rows, schema


def rows_for(schema: Schema, table: Table, layout: Layout, labelled: bool = True) -> Rows:
    columns = Columns(table)
    inputs = _named_inputs(columns, layout)
    if not inputs and schema.has_header and table.names:
        inputs = _remembered_inputs(columns, schema)
    label = _label(columns, layout, schema, inputs, labelled)
    if schema.positions is None:
        text = inputs[0] if len(inputs) == 1 else columns.text(label)
        if text is None and len(columns.filled) > 1:
            raise ValueError(f"The model reads text, but {table.source} holds numbers.")
        inputs = [text] if text else columns.filled
    else:
        numbers = columns.numbers(label)
        if not inputs:
            inputs = (
                [numbers[i] for i in schema.positions] if len(numbers) == schema.width else numbers
            )
        if len(inputs) != len(schema.positions):
            raise ValueError(
                f"The model reads {len(schema.positions)} columns of numbers "
                f"({', '.join(schema.input_names[:12])}), but {table.source} has {len(inputs)}."
            )
    return _rows(
        table, layout, schema, inputs, Labels(table, label) if label and labelled else None
    )


def typed_rows(schema: Schema, typed: Sequence[str]) -> Array:
    """Texts from the command line, which for a numeric model are such as "5.1, 3.5"."""
    if schema.positions is None:
        return np.array(typed, dtype=object)
    cells = [text.replace(",", " ").replace(";", " ").split() for text in typed]
    if any(len(row) != len(schema.positions) for row in cells):
        raise ValueError(
            f"The model reads {len(schema.positions)} numbers for each row, in one argument with "
            f"commas between them: {', '.join(schema.input_names[:12])}."
        )
    places = range(1, len(typed) + 1)
    table = Table("The command", schema.input_names, [*zip(*cells, strict=True)], places, "row")
    return read_numbers(table, Columns(table).filled, ".")


def _named_inputs(columns: Columns, layout: Layout) -> list[Column]:
    names = [layout.text_column] if layout.text_column else layout.columns or []
    inputs = [columns.require(name) for name in names]
    if len(set(inputs)) < len(inputs):
        raise ValueError("--columns names a column twice.")
    return inputs


def _remembered_inputs(columns: Columns, schema: Schema) -> list[Column]:
    """By their names. Where none of those occurs, the caller goes by content and position."""
    if any(map(columns.called, schema.input_names)):
        return [columns.require(name) for name in schema.input_names]
    return []


def _label(
    columns: Columns, layout: Layout, schema: Schema, inputs: list[Column], needed: bool
) -> Column | None:
    if layout.label_column:
        return columns.require(layout.label_column)
    if schema.label_name and (found := columns.called(schema.label_name)):
        return found
    known = schema.classes.synonyms()
    if needed:
        return columns.label(inputs, known)
    # Labels are not needed to predict, but must not be taken for an input.
    expected = (1,) if schema.positions is None else (schema.width, len(schema.positions))
    alike = [
        c for c in columns.filled if c.key in LABEL_NAMES or (c.values and {*c.values} <= {*known})
    ]
    if (
        len(alike) == 1
        and len(columns.filled) != expected[0]
        and len(columns.filled) > expected[-1]
    ):
        return alike[0]
    return None


def _rows(
    table: Table, layout: Layout, schema: Schema, inputs: list[Column], labels: Labels | None
) -> Rows:
    if labels and labels.column in inputs:
        raise ValueError(f"{labels.column.title} cannot be both the label and an input.")
    y = labels.encode(schema.classes) if labels else np.zeros(len(table.places), dtype=np.int8)
    kind = "text" if schema.positions is None else "numbers"
    found = f"{kind} in {_listed(inputs)}"
    notes = [found + (f", labels in {labels.column.title}" if labels else ""), *table.notes]
    if schema.positions is not None:
        values = read_numbers(table, inputs, layout.decimal)
    else:
        texts = inputs[0].cells
        if None in texts:
            raise table.error(texts.index(None), f"the text is missing ({inputs[0].title}).")
        values = np.array([str(text).strip() for text in texts], dtype=object)
        if (empty := np.flatnonzero(values == "")).size:
            notes.append(f"empty texts: {empty.size:,}, the first at {table.place(empty[0])}")
    if left_out := np.count_nonzero(y == LEFT_OUT):
        if left_out == len(y):
            raise ValueError(f"{table.source} has no rows of the model's two classes.")
        notes.append(f"rows of other classes left out: {left_out:,}")
    rows = Rows(table.source, values, y, np.array(table.places), table.unit, tuple(notes))
    return rows.take(y != LEFT_OUT) if left_out else rows


def _listed(columns: Sequence[Column]) -> str:
    return ", ".join(column.title for column in columns[:8]) + ", …" * (len(columns) > 8)
