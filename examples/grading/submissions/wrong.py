"""One usual mistake in each exercise."""

import numpy as np


def affine(x, W, b):
    return x @ W + b


def affine_backward(dy, x, W, b):
    return dy @ W.T, x.T @ dy, dy[0]


def relu(x):
    return x  # its own backward pass agrees with this, so only the solution can tell


def relu_backward(dy, x):
    return dy


def softmax(x):
    return np.exp(x) / np.exp(x).sum(1, keepdims=True)


def softmax_backward(dy, x):
    return dy * softmax(x) * (1 - softmax(x))


def batchnorm(x):
    return (x - x.mean(0)) / np.sqrt(x.var(0) + 1e-5)


def batchnorm_backward(dy, x):
    return dy / np.sqrt(x.var(0) + 1e-5)
