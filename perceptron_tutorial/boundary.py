"""The decision boundary over two columns or two words, in the data's own units."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from contourpy import contour_generator
from scipy.sparse import csr_matrix

from perceptron_tutorial.data.cells import name_key
from perceptron_tutorial.data.rows import Rows
from perceptron_tutorial.data.table import quoted
from perceptron_tutorial.model import Model
from reference.text import BagOfWords, MeanVector
from reference.types import Array, Matrix

_GRID = 120


class Plane(NamedTuple):
    """Margins, or scores less the threshold, on a grid.

    Other columns stand at their means, and other words are absent.
    """

    names: list[str]
    points: Array
    """(rows, 2)"""
    y: Array
    xs: Array
    ys: Array
    margins: Array
    """(len(ys), len(xs))"""

    def curves(self) -> list[Array]:
        """Where the margin is zero, as arrays of (points, 2)."""
        contours = contour_generator(self.xs, self.ys, self.margins, line_type="Separate")
        return [np.asarray(line) for line in contours.lines(0)]


def has_two_columns(model: Model) -> bool:
    return len(model.schema.positions or ()) == 2


def plane(model: Model, rows: Rows, axes: Sequence[str] | None = None) -> Plane:
    columns, names = _axes(model, axes)
    features = model.features(rows.inputs)
    points = features[:, columns].toarray() if model.text else features[:, columns]
    low, high = points.min(axis=0), points.max(axis=0)
    margin = 0.15 * np.where(high > low, high - low, 1)
    xs, ys = np.linspace(low - margin, high + margin, _GRID, dtype=np.float64).T
    rest = None if model.text else features.mean(axis=0)

    def line(y: float) -> Matrix:
        values = np.column_stack([xs, np.full(_GRID, y)])
        if rest is None:
            entries = values.ravel(), np.tile(columns, _GRID), np.arange(0, 2 * _GRID + 1, 2)
            return csr_matrix(entries, shape=(_GRID, features.shape[1]), dtype=features.dtype)
        grid = np.tile(rest, (_GRID, 1))
        grid[:, columns] = values
        return grid

    margins = np.array([model.scores(line(y)) for y in ys]) - model.threshold
    return Plane(names, points, rows.y, xs, ys, margins)


def _axes(model: Model, axes: Sequence[str] | None) -> tuple[list[int], list[str]]:
    if isinstance(model.text, MeanVector):
        raise ValueError("A model of word vectors has no axis for a word: use `explain`.")
    if isinstance(model.text, BagOfWords):
        if not axes:
            raise ValueError("Name two words with --axes, such as --axes great awful.")
        found = [model.text.transform([word]).indices.tolist() for word in axes]
        titles = list(axes)
    else:
        names = model.schema.input_names
        if len(names) < 2:
            raise ValueError("The model reads one column, and a boundary needs two.")
        axes = axes or names[:2]
        keys = [{name_key(axis), name_key("column" + axis)} for axis in axes]
        found = [[i for i, name in enumerate(names) if name_key(name) in key] for key in keys]
        titles = [names[columns[0]] for columns in found if columns]
    for axis, columns in zip(axes, found, strict=True):
        if len(columns) != 1:
            raise ValueError(f"{quoted(axis)} is not one of the model's words or columns.")
    if found[0] == found[1]:
        raise ValueError("--axes needs two different names.")
    return found[0] + found[1], titles
