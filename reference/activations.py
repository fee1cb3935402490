"""Activations a = f(z). Each backward pulls da back to dz, given the output a."""

from collections.abc import Callable

import numpy as np

from reference.types import Array


def sigmoid(z: Array) -> Array:
    """1 / (1 + e^-z), with both halves multiplied by e^z where z < 0, so nothing overflows."""
    return np.exp(np.minimum(z, 0)) / (1 + np.exp(-np.abs(z)))


def sigmoid_backward(da: Array, a: Array) -> Array:
    return da * a * (1 - a)


def tanh_backward(da: Array, a: Array) -> Array:
    return da * (1 - a * a)


def relu(z: Array) -> Array:
    return np.maximum(z, 0)


def relu_backward(da: Array, a: Array) -> Array:
    """The slope at the kink z = 0 is taken to be 0."""
    return da * (a > 0)


ACTIVATIONS: dict[str, tuple[Callable[[Array], Array], Callable[[Array, Array], Array]]] = {
    "relu": (relu, relu_backward),
    "tanh": (np.tanh, tanh_backward),
    "sigmoid": (sigmoid, sigmoid_backward),
}
