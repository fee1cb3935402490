"""The mean loss over a batch of logits z with labels y (0 or 1). Autograd supplies the slopes.

With `sample_weight`, each row's loss is multiplied by its weight first.
"""

import torch
from torch import Tensor
from torch.nn import functional


def cross_entropy(z: Tensor, y: Tensor, sample_weight: Tensor | None = None) -> Tensor:
    return functional.binary_cross_entropy_with_logits(z, y, sample_weight)


def squared_error(z: Tensor, y: Tensor, sample_weight: Tensor | None = None) -> Tensor:
    return _mean((torch.sigmoid(z) - y).square() / 2, sample_weight)


def perceptron(z: Tensor, y: Tensor, sample_weight: Tensor | None = None) -> Tensor:
    """A comparison has no gradient, so ŷ is held constant, also at z = 0."""
    predicted = (z >= 0).to(z.dtype)
    return _mean((predicted - y) * z, sample_weight)


def _mean(losses: Tensor, sample_weight: Tensor | None) -> Tensor:
    return (losses if sample_weight is None else sample_weight * losses).mean()


LOSSES = {"cross_entropy": cross_entropy, "squared_error": squared_error, "perceptron": perceptron}
