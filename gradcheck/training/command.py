"""`gradcheck compare A B`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from gradcheck.report import printable
from gradcheck.training.compare import compare_training


def execute(options: Namespace, parser: ArgumentParser) -> int:
    rename = {}
    for entry in options.rename:
        name, equals, other = entry.partition("=")
        if not (name and equals):
            parser.error(f"--rename takes NAME=OTHER, but is {entry!r}")
        rename[name] = other or None
    runs = {Path(path).resolve() for path in (options.run, options.other)}
    if options.plot is not None and Path(options.plot).resolve() in runs:
        parser.error("the plot would overwrite one of the runs")
    try:
        report = compare_training(
            options.run,
            options.other,
            plot=options.plot,
            rename=rename or None,
            precision=options.precision,
            raise_exception=False,
        )
    except (OSError, ValueError) as error:
        parser.exit(2, f"{parser.prog}: error: {printable(str(error))}\n")
    print(report.to_json() if options.json else report)
    return int(not report)
