"""The teacher's forward passes, each with the inputs to try. No backward pass is needed."""

import numpy as np


def affine(x, W, b):
    return x @ W + b


def relu(x):
    return np.maximum(x, 0)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(1, keepdims=True)


def batchnorm(x):
    return (x - x.mean(0)) / np.sqrt(x.var(0) + 1e-5)


x, W, b = map(np.random.default_rng(0).standard_normal, [(6, 4), (4, 3), 3])
EXERCISES = {
    "affine": (affine, (x, W, b)),
    "relu": (relu, (x,)),
    "softmax": (softmax, (x,)),
    "batchnorm": (batchnorm, (x,)),
}
