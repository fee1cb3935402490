"""The models under test, each as a hand-derived subject and as its PyTorch twin."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

import reference
import torch_port.network
from reference import network
from reference.parameters import layer_names, shapes
from reference.types import Array, Parameters

L2 = 0.125


def iris() -> tuple[Array, Array]:
    """Z-scores of the two species that overlap, so that no model runs out of gradient."""
    X, species = reference.datasets.iris(
        ("versicolor", "virginica"), reference.datasets.IRIS_COLUMNS
    )
    return reference.Standardizer().fit_transform(X), (species == "virginica").astype(float)


@dataclass(frozen=True)
class Variant:
    """One loss with one stack of layers, as a function of rows, labels and parameters."""

    loss: str
    activation: str = "relu"
    hidden: tuple[int, ...] = ()

    def __str__(self) -> str:
        return self.loss + (f" over {self.activation}" if self.hidden else "")

    def by_hand(self, X: Array, y: Array, **parameters: Array) -> tuple[float, Parameters]:
        loss, gradients, _ = network.loss_and_gradients(
            parameters, X, y, loss=self.loss, activation=self.activation, l2=L2
        )
        return loss, gradients

    def twin(self, X: Tensor, y: Tensor, **parameters: Tensor) -> Tensor:
        z = torch_port.network.forward(parameters, X, self.activation)
        return torch_port.network.objective(z, y, parameters, loss=self.loss, l2=L2)

    def names(self) -> list[str]:
        return [name for layer in layer_names(len(self.hidden) + 1) for name in layer]

    def inputs(self, dtype: type = np.float64) -> dict[str, Array]:
        """Iris, and random parameters."""
        X, y = iris()
        rng = np.random.default_rng(0)
        sizes = shapes(X.shape[1], self.hidden)
        values = {"X": X, "y": y} | {name: rng.normal(0, 0.5, s) for name, s in sizes.items()}
        return {name: value.astype(dtype) for name, value in values.items()}

    def signature(self) -> dict[str, str]:
        """For `search`, which chooses the size of each named axis."""
        axes = ["features", *(f"hidden{k}" for k in range(len(self.hidden))), "1"]
        entries = {"X": "rows features", "y": "rows: binary"}
        for k, (W, b) in enumerate(layer_names(len(self.hidden) + 1)):
            entries |= {W: f"{axes[k + 1]} {axes[k]}", b: axes[k + 1]}
        return entries


@dataclass(frozen=True)
class Case:
    name: str
    variants: tuple[Variant, ...]
    kind: type
    settings: dict[str, Any]
    """For the run on Iris."""

    @property
    def has_rule(self) -> bool:
        return self.kind is reference.Perceptron

    def model(self) -> Any:
        return self.kind(epochs=10, decay=0.9, l2=0.01, patience=None, **self.settings)


CASES = (
    Case(
        "perceptron",
        (Variant("perceptron"),),
        reference.Perceptron,
        {"learning_rate": 0.1, "init": "uniform", "average": True},
    ),
    Case(
        "logistic",
        (Variant("cross_entropy"), Variant("squared_error")),
        reference.LogisticRegression,
        {"solver": "sgd", "learning_rate": 0.5, "batch_size": 16, "clip": 0.25},
    ),
    Case(
        "mlp",
        (
            Variant("cross_entropy", "relu", (5, 5)),
            Variant("cross_entropy", "tanh", (5,)),
            Variant("squared_error", "sigmoid", (5,)),
        ),
        reference.MLP,
        {"hidden": (8, 8), "learning_rate": 0.03, "batch_size": 16},
    ),
)
