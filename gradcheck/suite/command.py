"""The suite as a command."""

import sys
from argparse import ArgumentParser, Namespace
from importlib import import_module
from pathlib import Path

from gradcheck.suite import output
from gradcheck.training import plot

MODELS = "reference", "torch_port"


def execute(options: Namespace, parser: ArgumentParser) -> int:
    if options.plot is not None:
        try:
            plot.check_path(options.plot)
        except ValueError as error:
            parser.error(str(error))

    with output.progress() as show:
        if problem := _import_models():
            parser.error(problem)
        from gradcheck.suite import runner

        no_cuda = "--device cpu" if options.device == "cpu" else runner.why_no_cuda()
        refused = options.device == "cuda" and no_cuda
        results = [] if refused else runner.run(no_cuda, show)
    if refused:
        parser.error(f"--device cuda needs a GPU, but {no_cuda}")

    (output.print_json if options.json else output.print_table)(results)
    if options.plot is not None:
        runs = {
            r.model: r.report for r in results if r.check == "training" and r.report is not None
        }
        try:
            plot.draw(runs, options.plot, labels=("NumPy", "PyTorch"))
        except (OSError, ValueError) as error:
            parser.exit(1, f"gradcheck: the plot could not be written: {error}\n")
    return int(any(result.verdict not in ("pass", "skipped") for result in results))


def _import_models() -> str:
    """From beside this package, where a user's own reference.py cannot stand in for them.

    Returns what is wrong if another module has taken one of their names already.
    """
    home = Path(__file__).resolve().parents[2]
    sys.path.insert(0, str(home))
    try:
        for name in MODELS:
            origin = Path(import_module(name).__file__ or name).resolve()
            if origin != (home / name / "__init__.py").resolve():
                return f"the suite needs its own `{name}`, but {origin} has that name: rename it"
    finally:
        sys.path.remove(str(home))
    return ""
