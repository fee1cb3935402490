"""The command line. Everything heavy is imported after the arguments are read."""

from __future__ import annotations

import argparse
from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="gradcheck",
        description="Hold a hand-derived NumPy perceptron, logistic regression and MLP against "
        "PyTorch's loss.backward(). Exits 1 unless every check that ran has passed.",
        epilog="To check your own code: from gradcheck import check",
    )
    parser.add_argument(
        "--device",
        choices=("auto", "cpu", "cuda"),
        default="auto",
        help="auto (the default) runs the CUDA checks if there is a GPU; cuda insists on them; "
        "cpu skips them",
    )
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
    parser.add_argument("--plot", metavar="FILE", help="draw the training runs (.png, .svg, .pdf)")
    options = parser.parse_args(arguments)

    from gradcheck.suite import output
    from gradcheck.training import plot

    if options.plot is not None:
        try:
            plot.check_path(options.plot)
        except ValueError as error:
            parser.error(str(error))

    with output.progress() as show:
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
