"""Reading the data that a command names, and saying how it was understood."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from perceptron_tutorial.data.rows import Rows, Schema, rows_for, training_rows
from perceptron_tutorial.data.sources import read_tables
from perceptron_tutorial.data.table import Layout
from perceptron_tutorial.terminal import note


def read_training(
    arguments: Namespace, classes: Sequence[str] | None = None
) -> tuple[Rows, Schema, Rows | None]:
    """The training rows, and the test rows: those of --test, or of the data's own test part."""
    layout = _layout(arguments)
    parts = ["train"] if arguments.test else ["train", "test"]
    table, *own_test = read_tables(arguments.data, parts, layout)
    rows, schema = training_rows(table, layout, classes)
    _announce(rows)
    if arguments.test:
        return rows, schema, read_for(schema, arguments.test, arguments)
    return rows, schema, _announce(rows_for(schema, own_test[0], layout)) if own_test else None


def read_for(schema: Schema, source: str, arguments: Namespace, labelled: bool = True) -> Rows:
    layout = _layout(arguments, schema.input_names if schema.has_header else ())
    maybe_prose = not labelled and schema.positions is None
    (table,) = read_tables(source, ["test"], layout, maybe_prose)
    return _announce(rows_for(schema, table, layout, labelled))


def _layout(arguments: Namespace, expected: Sequence[str] = ()) -> Layout:
    given: dict[str, Any] = vars(arguments) | {"expected": expected}
    return Layout(**{field.name: given[field.name] for field in fields(Layout)})


def _announce(rows: Rows) -> Rows:
    note(f"{rows.source}: {len(rows):,} row{'s' * (len(rows) > 1)}; {'; '.join(rows.notes)}.")
    return rows
