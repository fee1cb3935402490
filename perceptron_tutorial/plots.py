"""One picture, with a panel for each thing there is to show."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from perceptron_tutorial.boundary import Plane
from perceptron_tutorial.files import replacing
from perceptron_tutorial.terminal import note, plain
from reference import Epoch
from reference.types import Array

_COLOURS = ("#d55e00", "#0072b2")  # told apart with any colour vision
_MOST_POINTS = 5000


def save_plot(
    path: Path,
    classes: tuple[str, str],
    *,
    history: list[Epoch] | None = None,
    confusion: tuple[str, Array] | None = None,
    plane: Plane | None = None,
) -> None:
    labels = [plain(name, 24) for name in classes]
    panels: list[Callable[[Axes], None]] = []
    if history:
        panels += [partial(_curve, history, measure) for measure in ("loss", "accuracy")]
    if confusion:
        panels.append(partial(_confusion, *confusion, labels))
    if plane:
        panels.append(partial(_boundary, plane, labels))
    rows, columns = (2, 2) if len(panels) == 4 else (1, len(panels))
    literal_text = rc_context({"text.parse_math": False, "text.usetex": False})
    with literal_text, warnings.catch_warnings(record=True, action="always") as caught:
        figure = Figure(figsize=(5 * columns, 4 * rows), layout="constrained")
        for draw, axes in zip(
            panels, figure.subplots(rows, columns, squeeze=False).flat, strict=True
        ):
            draw(axes)
        with replacing(path) as file:
            figure.savefig(file, format=path.suffix[1:].lower(), dpi=110)
    if any("Glyph" in str(warning.message) for warning in caught):
        note("The font lacks some characters of the labels: set font.family in matplotlibrc.")


def _curve(history: list[Epoch], measure: str, axes: Axes) -> None:
    epochs = [line.epoch for line in history]
    for name, field, colour in (
        ("training, before each update", "", "0.3"),
        ("validation, after the epoch", "validation_", "#009e73"),
    ):
        values = [getattr(line, field + measure) for line in history]
        if values[0] is not None:
            axes.plot(epochs, values, marker="." if len(epochs) < 40 else "", c=colour, label=name)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(title=measure.capitalize(), xlabel="epoch")
    axes.grid(alpha=0.3)
    axes.legend()


def _confusion(part: str, counts: Array, labels: list[str], axes: Axes) -> None:
    axes.imshow(counts, cmap="Blues", vmin=0)
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if count > counts.max() / 2 else "black"
        axes.text(column, row, f"{count:,}", ha="center", va="center", color=colour, size=14)
    axes.set_xticks([0, 1], labels)
    axes.set_yticks([0, 1], labels, rotation=90, va="center")
    axes.set(title=f"Confusion matrix ({part})", xlabel="predicted", ylabel="actual")


def _boundary(plane: Plane, labels: list[str], axes: Axes) -> None:
    bound = np.abs(plane.margins).max() + 1
    axes.contourf(
        plane.xs, plane.ys, plane.margins, [-bound, 0, bound], colors=_COLOURS, alpha=0.12
    )
    for curve in plane.curves():
        axes.plot(*curve.T, color="black", linewidth=1.2)
    marks = []
    for value, (colour, marker) in enumerate(zip(_COLOURS, "ox", strict=True)):
        # Rows at one spot, as with binary words, are one mark whose size grows with their number.
        spots, counts = np.unique(plane.points[plane.y == value], axis=0, return_counts=True)
        shown = slice(None, None, len(spots) // _MOST_POINTS + 1)
        sizes = 16 * (1 + np.log(counts[shown])) ** 1.5
        axes.scatter(spots[shown, 0], spots[shown, 1], s=sizes, c=colour, marker=marker, alpha=0.7)
        marks.append(axes.scatter([], [], c=colour, marker=marker))
    axes.legend(marks, labels)
    axes.set_xlabel(plain(plane.names[0], 50))
    axes.set_ylabel(plain(plane.names[1], 50))
    axes.set_title("Decision boundary")
