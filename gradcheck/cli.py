"""The `gradcheck` command line. Everything heavy is imported after the arguments are read."""

import sys
from argparse import REMAINDER, ArgumentParser
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import NamedTuple


class Command(NamedTuple):
    description: str
    add_arguments: Callable[[ArgumentParser], None]
    module: str
    """Its `execute(options, parser)` does the work, and returns the exit status."""


def _suite_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--device",
        choices=("auto", "cpu", "cuda"),
        default="auto",
        help="auto (the default) runs the CUDA checks if there is a GPU; cuda insists on them; "
        "cpu skips them",
    )
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
    parser.add_argument("--plot", metavar="FILE", help="draw the training runs (.png, .svg, .pdf)")
    names = ", ".join(f"`gradcheck {name}`" for name in SUBCOMMANDS)
    parser.epilog = f"For your own code: {names}, or `from gradcheck import check`."


def _compare_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="A", help="a file that gradcheck.record wrote")
    parser.add_argument("other", metavar="B", help="another such file")
    parser.add_argument(
        "--plot",
        metavar="FILE",
        nargs="?",
        const="runs.png",
        help="draw both losses and the gaps (.png, .svg, .pdf; runs.png if no name is given)",
    )
    parser.add_argument(
        "--rename",
        metavar="NAME=OTHER",
        action="append",
        default=[],
        help="A's NAME is B's OTHER, or with OTHER.T its transpose; NAME= leaves it out",
    )
    parser.add_argument(
        "--precision", metavar="DTYPE", help="what the runs compute in, such as bfloat16 or tf32"
    )
    parser.add_argument("--json", action="store_true", help="print the report as JSON")


def _run_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--passes",
        metavar="N",
        type=int,
        default=3,
        help="stop the script after N backward passes (default: 3); 0 lets it run to its end",
    )
    parser.add_argument(
        "--ignore", metavar="OP", action="append", default=[], help="an op that is wrong on purpose"
    )
    parser.add_argument("--save", metavar="FOLDER", help="write the failing inputs there")
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
    parser.add_argument("-m", dest="module", action="store_true", help="SCRIPT names a module")
    parser.add_argument("script", metavar="SCRIPT")
    parser.add_argument("arguments", metavar="...", nargs=REMAINDER, help="the script's own")


SUITE = Command(
    "Hold a hand-derived NumPy perceptron, logistic regression and MLP against PyTorch's "
    "loss.backward(). Exits 1 unless every check that ran has passed.",
    _suite_arguments,
    "gradcheck.suite.command",
)
SUBCOMMANDS = {
    "run": Command(
        "Run a script, and check each autograd.Function and custom_op on the inputs that it gets. "
        "Exits 1 on a fault, and 3 if there is no op, one is inconclusive, or the script fails.",
        _run_arguments,
        "gradcheck.watching.command",
    ),
    "compare": Command(
        "Find the first step at which two recorded training runs part. Exits 1 unless they agree.",
        _compare_arguments,
        "gradcheck.training.command",
    ),
}


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    program, command = "gradcheck", SUITE
    if words and words[0] in SUBCOMMANDS:
        program, command = f"gradcheck {words[0]}", SUBCOMMANDS[words.pop(0)]
    parser = ArgumentParser(prog=program, description=command.description)
    command.add_arguments(parser)
    options = parser.parse_args(words)
    return int(import_module(command.module).execute(options, parser))
