"""The output that `train` and `evaluate` share."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from perceptron_tutorial.model import Model
from perceptron_tutorial.scoring import Scored, print_scores
from perceptron_tutorial.terminal import note, print_json
from reference import Epoch


def report(
    arguments: Namespace,
    model: Model,
    parts: dict[str, Scored],
    *,
    details: dict[str, Any],
    warnings: Sequence[str] = (),
    history: list[Epoch] | None = None,
) -> None:
    """The last of `parts` is the one that counts."""
    name, last = [*parts.items()][-1]
    if arguments.plot:
        from perceptron_tutorial.boundary import has_two_columns, plane
        from perceptron_tutorial.plots import save_plot

        surface = plane(model, last.rows) if has_two_columns(model) else None
        confusion = name, last.confusion
        save_plot(arguments.plot, last.classes, history=history, confusion=confusion, plane=surface)
    warnings = [*dict.fromkeys([*warnings, *(w for part in parts.values() for w in part.warnings)])]
    if arguments.json:
        listed = {"mistakes": last.mistakes(arguments.mistakes)} if arguments.mistakes else {}
        overall = {"threshold": model.stated_threshold, "warnings": warnings}
        print_json(last.measures() | details | listed | overall)
    else:
        print_scores(parts, arguments.mistakes)
    for warning in warnings:
        note(f"warning: {warning}")
