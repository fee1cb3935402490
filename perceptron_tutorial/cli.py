"""The entry point. A command's module is imported only when it runs, so `--help` is quick."""

import importlib
import io
import os
import re
import sys
from collections.abc import Sequence

from perceptron_tutorial.arguments import build_parser


def main(argv: Sequence[str] | None = None) -> int:
    """Exits with 0, with 1 if the two backends disagree, or with 2 for bad input."""
    arguments = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        command = importlib.import_module(f"perceptron_tutorial.commands.{arguments.command}")
        status = command.run(arguments)
        sys.stdout.flush()
        return status or 0
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except MemoryError:
        problem = "there is not enough memory for this data and these options."
    except OSError as error:
        problem = f"{error.filename}: {error.strerror}." if error.filename else str(error)
    except ValueError as error:
        problem = str(error)

    from perceptron_tutorial.terminal import note

    def as_option(name: re.Match[str]) -> str:
        return "--" + name[1].replace("_", "-") if name[1] in arguments else name[0]

    note("error: " + re.sub(r"`(\w+)`", as_option, problem))
    return 2
