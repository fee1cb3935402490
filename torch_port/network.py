"""The forward pass of every model. There is no backward pass here: `loss.backward()` is it."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor
from torch.nn import functional

from reference.parameters import layers
from torch_port.losses import LOSSES
from torch_port.rows import SparseRows

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu,
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
}


def linear(x: Tensor | SparseRows, W: Tensor, b: Tensor) -> Tensor:
    if isinstance(x, Tensor):
        return functional.linear(x, W, b)
    if len(W) == 1:  # the slope of a bag sorts its columns, which one unit can do without
        products = W[0].index_select(0, x.columns) * x.values
        return torch.segment_reduce(products, "sum", offsets=x.starts, unsafe=True)[:, None] + b
    return b + functional.embedding_bag(
        x.columns, W.T, x.starts, mode="sum", per_sample_weights=x.values, include_last_offset=True
    )


def forward(parameters: Mapping[str, Tensor], X: Tensor | SparseRows, activation: str) -> Tensor:
    """Each row's logit."""
    *hidden, output = layers(parameters)
    for W, b in hidden:
        X = ACTIVATIONS[activation](linear(X, W, b))
    return linear(X, *output).squeeze(-1)


def objective(
    z: Tensor,
    y: Tensor,
    parameters: Mapping[str, Tensor],
    sample_weight: Tensor | None = None,
    *,
    loss: str,
    l2: float = 0.0,
) -> Tensor:
    """The mean of the rows' weighted losses plus l2 ‖W‖² / 2 for each layer."""
    value = LOSSES[loss](z, y, sample_weight)
    for W, _ in layers(parameters) if l2 else []:
        value = value + l2 / 2 * W.square().sum()
    return value
