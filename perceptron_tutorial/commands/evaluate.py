from argparse import Namespace

from perceptron_tutorial.commands.reading import read_for, read_model
from perceptron_tutorial.commands.reporting import report
from perceptron_tutorial.files import check_outputs
from perceptron_tutorial.scoring import score


def run(arguments: Namespace) -> None:
    check_outputs([arguments.plot], [arguments.model, arguments.data])
    model = read_model(arguments)
    rows = read_for(model.schema, arguments.data, arguments)
    report(arguments, model, {"test": score(model, rows)}, details={})
