"""The forward and backward pass of every model: linear layers with activations between them."""

from typing import NamedTuple

import numpy as np

from reference.activations import ACTIVATIONS
from reference.losses import LOSSES
from reference.parameters import layer_names, layers
from reference.types import Array, Matrix, Parameters


class Evaluation(NamedTuple):
    loss: float
    gradients: Parameters
    """By the name of the parameter."""
    z: Array


def linear(x: Matrix, W: Array, b: Array) -> Array:
    """z[n,o] = sum_i x[n,i] W[o,i] + b[o]."""
    z = x @ W.T
    z += b
    return z


def linear_backward(dz: Array, x: Matrix) -> tuple[Array, Array]:
    """An entry collects gradient from every output it fed: sum over the index it lacks."""
    dW = (x.T @ dz).T  # (n_out, n_in): sum_n dz[n,o] x[n,i]
    db = dz.sum(axis=0)  # (n_out,): sum_n dz[n,o]
    return dW, db


def forward(parameters: Parameters, X: Matrix, activation: str) -> tuple[Array, list[Matrix]]:
    """Each row's logit, and each layer's input, which the backward pass needs."""
    activate, _ = ACTIVATIONS[activation]
    *hidden, output = layers(parameters)
    inputs = [X]
    for W, b in hidden:
        inputs.append(activate(linear(inputs[-1], W, b)))
    return linear(inputs[-1], *output)[:, 0], inputs


def backward(
    dz: Array, parameters: Parameters, inputs: list[Matrix], activation: str
) -> Parameters:
    """The chain rule, from the slope at each row's logit back to every parameter."""
    _, activation_backward = ACTIVATIONS[activation]
    gradients = dict(parameters)
    dz = dz[:, None]  # (batch, n_out)
    for depth, (W, b) in reversed(list(enumerate(layer_names(len(inputs))))):
        gradients[W], gradients[b] = linear_backward(dz, inputs[depth])
        if depth > 0:
            da = np.dot(dz, parameters[W])  # (batch, n_in): sum_o dz[n,o] W[o,i]
            dz = activation_backward(da, inputs[depth])
    return gradients


def loss_and_gradients(
    parameters: Parameters,
    X: Matrix,
    y: Array,
    sample_weight: Array | None = None,
    *,
    loss: str = "cross_entropy",
    activation: str = "relu",
    l2: float = 0.0,
) -> Evaluation:
    """The mean of s L over the rows plus l2 ‖W‖² / 2 for each layer, and its gradients.

    A row's weight s is a constant factor of its loss L, and so of its dz. Nothing else changes.
    """
    row_loss, row_loss_backward = LOSSES[loss]
    n = len(y)
    z, inputs = forward(parameters, X, activation)
    losses, dz = row_loss(z, y), row_loss_backward(z, y) / n
    if sample_weight is not None:
        losses, dz = sample_weight * losses, sample_weight * dz
    value = float(losses.sum(dtype=np.float64)) / n
    gradients = backward(dz, parameters, inputs, activation)
    for name, _ in layer_names(len(inputs)) if l2 else []:
        W = parameters[name]
        value += l2 * float(np.vdot(W.T, W.T)) / 2
        gradients[name] += l2 * W
    return Evaluation(value, gradients, z)
