"""The mean loss over a batch of logits z with labels y (0 or 1). Autograd supplies the slopes."""

import torch
from torch import Tensor
from torch.nn import functional


def cross_entropy(z: Tensor, y: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(z, y)


def squared_error(z: Tensor, y: Tensor) -> Tensor:
    return functional.mse_loss(torch.sigmoid(z), y) / 2


def perceptron(z: Tensor, y: Tensor) -> Tensor:
    """A comparison has no gradient, so ŷ is held constant, also at z = 0."""
    predicted = (z >= 0).to(z.dtype)
    return ((predicted - y) * z).mean()


LOSSES = {"cross_entropy": cross_entropy, "squared_error": squared_error, "perceptron": perceptron}
