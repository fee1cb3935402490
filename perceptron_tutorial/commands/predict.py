import os
from argparse import Namespace

from perceptron_tutorial.commands.reading import read_for
from perceptron_tutorial.data.rows import typed_rows
from perceptron_tutorial.diagnosis import count_blank
from perceptron_tutorial.model_file import load_model
from perceptron_tutorial.terminal import as_cell, note, print_json


def run(arguments: Namespace) -> None:
    if bool(arguments.texts) == bool(arguments.file):
        raise ValueError("Give either texts or --file DATA.")
    model = load_model(arguments.model)
    if arguments.file:
        inputs = read_for(model.schema, arguments.file, arguments, labelled=False).inputs
    else:
        inputs = typed_rows(model.schema, arguments.texts)
    features = model.features(inputs)
    predictions = [model.prediction(score) for score in model.scores(features)]
    if arguments.json:
        print_json({"predictions": predictions})
    else:
        cells = {name: as_cell(name) for name in model.schema.classes.names}
        for label, score, probability in map(dict.values, predictions):
            chance = "" if probability is None else f"\t{probability:.4f}"
            print(f"{cells[label]}\t{score:.4f}{chance}")
    if arguments.texts and os.path.isfile(arguments.texts[0]):
        note(f"warning: that scored the name {arguments.texts[0]}; to read the file, use --file.")
    if model.text and (blank := count_blank(features)):
        note(f"warning: no known word in {blank:,} of {len(inputs):,} texts: all-zero features.")
