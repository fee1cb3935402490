"""Small built-in data sets. Each function returns rows X and labels y."""

from collections.abc import Sequence
from importlib.resources import files

import numpy as np

from reference.types import Array
from reference.validation import check_choice, check_count, check_number

IRIS_SPECIES = ("setosa", "versicolor", "virginica")
IRIS_COLUMNS = ("sepal_length", "sepal_width", "petal_length", "petal_width")


def separable(n: int = 200, *, seed: int = 0) -> tuple[Array, Array]:
    """Points uniform on [-5, 5]², labelled 1 where 1 + 2 x₁ - x₂ >= 0."""
    X = np.random.default_rng(seed).uniform(-5, 5, (check_count("n", n), 2))
    return X, (1 + 2 * X[:, 0] - X[:, 1] >= 0).astype(int)


def xor(n: int = 200, *, noise: float = 0.1, seed: int = 0) -> tuple[Array, Array]:
    """Clusters at the unit square's corners, labelled 1 where the coordinates differ."""
    corners = np.resize([[0, 0], [0, 1], [1, 0], [1, 1]], (check_count("n", n), 2))
    spread = check_number("noise", noise, zero=True)
    return np.random.default_rng(seed).normal(corners, spread), corners[:, 0] ^ corners[:, 1]


def iris(
    species: Sequence[str] = ("setosa", "versicolor"),
    columns: Sequence[str] = ("petal_length", "petal_width"),
) -> tuple[Array, Array]:
    """Fisher's irises: 50 flowers of each species, measured in centimetres.

    R. A. Fisher, "The use of multiple measurements in taxonomic problems" (1936), from Edgar
    Anderson's measurements. The numbers are those of scikit-learn's `load_iris` (BSD 3-Clause).
    """
    for name in species:
        check_choice("Each species", name, IRIS_SPECIES)
    for name in columns:
        check_choice("Each column", name, IRIS_COLUMNS)
    lines = files("reference").joinpath("iris.csv").read_text(encoding="utf-8").split()
    table = np.array([line.split(",") for line in lines[1:]])
    table = table[np.isin(table[:, -1], species)]
    return table[:, [IRIS_COLUMNS.index(name) for name in columns]].astype(float), table[:, -1]
