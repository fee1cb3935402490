"""The models of `reference` as `nn.Module`s, with every gradient from `loss.backward()`."""

from torch_port.convert import from_reference, to_reference
from torch_port.models import MLP, LogisticRegression, Perceptron
from torch_port.paired import SideBySide

__all__ = [
    "MLP",
    "LogisticRegression",
    "Perceptron",
    "SideBySide",
    "from_reference",
    "to_reference",
]
