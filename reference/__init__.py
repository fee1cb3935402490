"""Two-class models in NumPy, with every gradient derived by hand."""

from reference import datasets, metrics
from reference.errors import ConvergenceWarning, DivergenceError, NotFittedError
from reference.loop import Epoch
from reference.models import MLP, LogisticRegression, Perceptron
from reference.preprocessing import Interactions, Standardizer

__all__ = [
    "MLP",
    "ConvergenceWarning",
    "DivergenceError",
    "Epoch",
    "Interactions",
    "LogisticRegression",
    "NotFittedError",
    "Perceptron",
    "Standardizer",
    "datasets",
    "metrics",
]
