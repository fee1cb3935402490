from argparse import Namespace

from perceptron_tutorial.boundary import plane
from perceptron_tutorial.commands.reading import read_for, read_model
from perceptron_tutorial.files import check_outputs
from perceptron_tutorial.spreadsheet import write_csv
from perceptron_tutorial.terminal import note, print_json


def run(arguments: Namespace) -> None:
    if not (arguments.plot or arguments.csv or arguments.json):
        raise ValueError("Say where the boundary goes: --plot FILE, --csv FILE or --json.")
    check_outputs([arguments.plot, arguments.csv], [arguments.model, arguments.data])
    model = read_model(arguments)
    surface = plane(model, read_for(model.schema, arguments.data, arguments), arguments.axes)
    curves = [curve.tolist() for curve in surface.curves()]
    if not curves:
        note("warning: the boundary does not cross the range of the data on these axes.")
    if arguments.plot:
        from perceptron_tutorial.plots import save_plot

        save_plot(arguments.plot, model.schema.classes.names, plane=surface)
    if arguments.csv:
        points = [[*point, n] for n, curve in enumerate(curves, 1) for point in curve]
        write_csv(arguments.csv, [[*surface.names, "curve"], *points], "utf-8")
    if arguments.json:
        print_json({"axes": surface.names, "curves": curves})
