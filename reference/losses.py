"""Each row's loss from its logit z and its label y (0 or 1), and the slope dz of that loss."""

import numpy as np

from reference.activations import sigmoid
from reference.types import Array


def cross_entropy(z: Array, y: Array) -> Array:
    """-y log a - (1 - y) log(1 - a) with a = sigmoid(z), which is log(1 + e^z) - y z.

    Taking max(z, 0) out of the logarithm leaves an exponent that is never positive.
    """
    return np.maximum(z, 0) - y * z + np.log1p(np.exp(-np.abs(z)))


def cross_entropy_backward(z: Array, y: Array) -> Array:
    """The slope of log(1 + e^z) is a, and that of y z is y. At z = 0, y = 1: 1/2 - 1."""
    a = sigmoid(z)
    return a - y


def squared_error(z: Array, y: Array) -> Array:
    a = sigmoid(z)
    return (a - y) ** 2 / 2


def squared_error_backward(z: Array, y: Array) -> Array:
    a = sigmoid(z)
    return (a - y) * a * (1 - a)  # dL/da times da/dz


def perceptron(z: Array, y: Array) -> Array:
    """-(y - ŷ) z, where ŷ is 1 for z >= 0: nothing for a right answer, |z| for a wrong one."""
    return -(y - (z >= 0)) * z


def perceptron_backward(z: Array, y: Array) -> Array:
    """ŷ is held constant, so a step of descent on one row is the perceptron rule."""
    return -(y - (z >= 0))


LOSSES = {
    "cross_entropy": (cross_entropy, cross_entropy_backward),
    "squared_error": (squared_error, squared_error_backward),
    "perceptron": (perceptron, perceptron_backward),
}
