"""Written in another way than the solution, and right."""

import numpy as np


def affine(x, W, b):
    return np.einsum("nd,dk->nk", x, W) + b


def affine_backward(dy, x, W, b):
    return dy @ W.T, x.T @ dy, dy.sum(0)


def relu(x):
    return x * (x > 0)


def relu_backward(dy, x):
    return np.where(x >= 0, dy, 0)


def softmax(x):
    e = np.exp(x - x.max(1, keepdims=True))
    return e / e.sum(1, keepdims=True)


def softmax_backward(dy, x):
    y = softmax(x)
    return y * (dy - (dy * y).sum(1, keepdims=True))


def batchnorm(x):
    centred = x - x.mean(0)
    return centred * ((centred**2).mean(0) + 1e-5) ** -0.5


def batchnorm_backward(dy, x):
    y = batchnorm(x)
    return (dy - dy.mean(0) - y * (dy * y).mean(0)) / np.sqrt(x.var(0) + 1e-5)
