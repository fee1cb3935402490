from argparse import Namespace

from tutorial.commands.reading import read_for
from tutorial.commands.reporting import report
from tutorial.files import check_outputs
from tutorial.model_file import load_model
from tutorial.scoring import score


def run(arguments: Namespace) -> None:
    check_outputs([arguments.plot], [arguments.model, arguments.data])
    model = load_model(arguments.model)
    rows = read_for(model.schema, arguments.data, arguments)
    report(arguments, model, {"test": score(model, rows)}, details={})
