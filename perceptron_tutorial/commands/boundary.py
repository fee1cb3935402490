import csv
import io
from argparse import Namespace

from perceptron_tutorial.boundary import plane
from perceptron_tutorial.commands.reading import read_for
from perceptron_tutorial.files import check_outputs, replacing
from perceptron_tutorial.model_file import load_model
from perceptron_tutorial.terminal import as_cell, note, print_json


def run(arguments: Namespace) -> None:
    if not (arguments.plot or arguments.csv or arguments.json):
        raise ValueError("Say where the boundary goes: --plot FILE, --csv FILE or --json.")
    check_outputs([arguments.plot, arguments.csv], [arguments.model, arguments.data])
    model = load_model(arguments.model)
    surface = plane(model, read_for(model.schema, arguments.data, arguments), arguments.axes)
    curves = [curve.tolist() for curve in surface.curves()]
    if not curves:
        note("warning: the boundary does not cross the range of the data on these axes.")
    if arguments.plot:
        from perceptron_tutorial.plots import save_plot

        save_plot(arguments.plot, model.schema.classes.names, plane=surface)
    if arguments.csv:
        text = io.StringIO()
        writer = csv.writer(text)
        writer.writerow([*map(as_cell, surface.names), "curve"])
        writer.writerows([*point, n] for n, curve in enumerate(curves, 1) for point in curve)
        with replacing(arguments.csv) as file:
            file.write(text.getvalue().encode())
    if arguments.json:
        print_json({"axes": surface.names, "curves": curves})
