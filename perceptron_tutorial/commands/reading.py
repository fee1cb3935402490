"""Reading the model and the data that a command names, and saying how it was understood."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from perceptron_tutorial.data.rows import Rows, Schema, rows_for, training_rows
from perceptron_tutorial.data.sources import read_tables
from perceptron_tutorial.data.table import Layout, Table
from perceptron_tutorial.model import Model, threshold_score
from perceptron_tutorial.model_file import load_model
from perceptron_tutorial.terminal import note
from reference.types import Array


def read_model(arguments: Namespace) -> Model:
    model = load_model(arguments.model)
    if arguments.threshold is not None:
        model.threshold = threshold_score(model.kind, arguments.threshold)
    return model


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


def read_for(schema: Schema, source: str, arguments: Namespace) -> Rows:
    layout = _layout(arguments, schema)
    (table,) = read_tables(source, ["test"], layout)
    return _announce(rows_for(schema, table, layout))


def read_unlabelled(schema: Schema, arguments: Namespace) -> tuple[Table, Array]:
    """The table of --file, and the model's inputs in it."""
    layout = _layout(arguments, schema, keep_nested=bool(arguments.csv))
    (table,) = read_tables(arguments.file, ["test"], layout, maybe_prose=schema.positions is None)
    return table, _announce(rows_for(schema, table, layout, labelled=False)).inputs


def _layout(
    arguments: Namespace, schema: Schema | None = None, keep_nested: bool = False
) -> Layout:
    expected = schema.input_names if schema and schema.has_header else ()
    given: dict[str, Any] = vars(arguments) | {"expected": expected, "keep_nested": keep_nested}
    return Layout(**{field.name: given[field.name] for field in fields(Layout)})


def _announce(rows: Rows) -> Rows:
    note(f"{rows.source}: {len(rows):,} row{'s' * (len(rows) > 1)}; {'; '.join(rows.notes)}.")
    return rows
