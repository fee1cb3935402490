import os
from argparse import Namespace
from itertools import chain, count
from pathlib import Path
from typing import Any

from perceptron_tutorial.commands.reading import read_model, read_unlabelled
from perceptron_tutorial.data.rows import typed_rows
from perceptron_tutorial.data.table import Table
from perceptron_tutorial.diagnosis import count_blank, unit_warnings
from perceptron_tutorial.files import check_outputs
from perceptron_tutorial.spreadsheet import as_cell, write_csv
from perceptron_tutorial.terminal import note, plain, print_json


def run(arguments: Namespace) -> None:
    if bool(arguments.texts) == bool(arguments.file):
        raise ValueError("Give either texts or --file DATA.")
    if arguments.csv and not arguments.file:
        raise ValueError("--csv puts the predictions beside the columns of --file DATA: give one.")
    check_outputs([arguments.csv], [arguments.model, arguments.file])
    model = read_model(arguments)
    if arguments.file:
        table, inputs = read_unlabelled(model.schema, arguments)
    else:
        inputs = typed_rows(model.schema, arguments.texts)
    features = model.features(inputs)
    predictions = [model.prediction(score) for score in model.scores(features)]
    if arguments.csv:
        _write_beside(table, predictions, arguments.csv)
        note(f"Saved {arguments.csv}.")
    if arguments.json:
        print_json({"predictions": predictions})
    elif not arguments.csv:
        cells = {name: as_cell(plain(name)) for name in model.schema.classes.names}
        for label, score, probability in map(dict.values, predictions):
            chance = "" if probability is None else f"\t{probability:.4f}"
            print(f"{cells[label]}\t{score:.4f}{chance}")
    if arguments.texts and os.path.isfile(arguments.texts[0]):
        note(f"warning: that scored the name {arguments.texts[0]}; to read the file, use --file.")
    if model.text and (blank := count_blank(features)):
        note(f"warning: no known word in {blank:,} of {len(inputs):,} texts: all-zero features.")
    for warning in unit_warnings(model, features):
        note(f"warning: {warning}")


def _write_beside(table: Table, predictions: list[dict[str, Any]], path: Path) -> None:
    names = [*(table.names or map(table.title, range(len(table.columns))))]
    columns: list[Any] = [*table.columns]
    for key, value in predictions[0].items():
        if value is not None:
            choices = chain([f"predicted_{key}"], (f"predicted_{key}_{n}" for n in count(2)))
            names.append(next(name for name in choices if name not in names))
            columns.append([prediction[key] for prediction in predictions])
    # Excel takes a file for UTF-8 only if it begins with the byte-order mark.
    write_csv(path, chain([names], zip(*columns, strict=True)), "utf-8-sig")
