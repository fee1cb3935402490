"""A model's settings once they are checked and every "auto" is decided."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Plan:
    solver: str
    """One of "rule" (the perceptron's), "sgd", "adam" or "lbfgs"."""
    loss: str
    activation: str
    l2: float
    learning_rate: float
    decay: float
    clip: float | None
    average: bool | str
    batch_size: int
    tol: float
    epochs: int
    shuffle: bool
    patience: int | None
    monitor: str
    stop_when_perfect: bool
