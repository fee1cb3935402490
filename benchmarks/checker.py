"""`check` beside PyTorch's and SciPy's checkers, and the functions that have no peer."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import scipy.optimize
import torch
from scipy.special import expit

from benchmarks.harness import Row, alone, race
from gradcheck import Manual, check, parity, search

FAST, DEFAULT = "gradcheck, fast mode", "gradcheck, default mode"


class Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight, bias):
        ctx.save_for_backward(x, weight)
        return x @ weight.T + bias

    @staticmethod
    def backward(ctx, dy):
        x, weight = ctx.saved_tensors
        return dy @ weight, dy.T @ x, dy.sum(0)


class WrongLinear(Linear):
    """A mean for a sum in the weight's gradient: a fault that fast mode sees too."""

    @staticmethod
    def backward(ctx, dy):
        dx, dweight, dbias = Linear.backward(ctx, dy)
        return dx, dweight / len(dy), dbias


class OneWrongEntry(Linear):
    @staticmethod
    def backward(ctx, dy):
        dx, dweight, dbias = Linear.backward(ctx, dy)
        dweight[3, 5] = 0
        return dx, dweight, dbias


class Dense:
    def __init__(self, n_in, n_out):
        self.W, self.b = np.random.default_rng(0).normal(size=(n_in, n_out)), np.zeros(n_out)

    def forward(self, x):
        self.x = x
        return x @ self.W + self.b

    def backward(self, dy):
        self.dW, self.db = self.x.T @ dy, dy.sum(0)
        return dy @ self.W.T


def rows(data: Path | None) -> Iterator[Row]:
    torch.manual_seed(0)
    for batch in (8, 64):
        yield _right(
            f"a million weights, batch {batch}", Linear.apply, _layer(batch, 1000, 1000), 1
        )
    yield _right("a million elements, one input", torch.tanh, _tensors((1000, 1000)), 1)
    yield _right("45 elements, three inputs", Linear.apply, _layer(3, 7, 3), 0.7)
    yield _right("30 elements, one input", torch.tanh, _tensors((30,)), 0.7)

    medium = _layer(64, 128, 64)
    ours, theirs = partial(_caught, medium), partial(_rejected, medium)
    yield race("check, wrong op, 16,400 elements", ours, FAST, theirs, 300)
    yield alone(
        "check, one wrong entry, a million weights", partial(_located, _layer(8, 1000, 1000))
    )
    ours, theirs = (partial(f, Linear.apply, medium) for f in (check, torch.autograd.gradcheck))
    yield race("check, right op, 16,400 elements", ours, DEFAULT, theirs, 1000)
    yield _numpy(10_000)

    for size in (8, 1000):
        layer, x = (
            Manual.from_object(Dense(size, size)),
            np.random.default_rng(1).normal(size=(8, size)),
        )
        yield alone(f"check, layer object, {size} x {size}", partial(check, layer, (x,)))
    block, tokens = torch.nn.TransformerEncoderLayer(128, 4, 512), torch.randn(32, 8, 128)
    yield alone("check, transformer layer, 198,000 weights", partial(check, block, (tokens,)))
    on_each = partial(parity, block.eval(), (tokens,), raise_exception=False)
    sides = "CPU and CUDA" if torch.cuda.is_available() else "the CPU side alone"
    yield alone(f"parity, the same layer, {sides}", on_each)
    tanh_layer = Manual(lambda x, w: np.tanh(x @ w), _tanh_layer_backward)
    yield alone("search, NumPy tanh layer", partial(search, tanh_layer, ("n d", "d k")))
    yield alone("search, torch linear layer", partial(search, Linear, ("n d", "k d", "k")))


def _tensors(*shapes):
    return tuple(torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes)


def _layer(batch, n_in, n_out):
    return _tensors((batch, n_in), (n_out, n_in), (n_out,))


def _right(size, function, inputs, target):
    theirs = partial(torch.autograd.gradcheck, function, inputs, fast_mode=True)
    return race(f"check, right op, {size}", partial(check, function, inputs), FAST, theirs, target)


def _caught(inputs):
    assert check(WrongLinear, inputs, raise_exception=False).findings[0].kind == "scale"


def _located(inputs):
    assert check(OneWrongEntry, inputs, raise_exception=False).findings[0].index == (3, 5)


def _rejected(inputs):
    try:
        torch.autograd.gradcheck(WrongLinear.apply, inputs, fast_mode=True)
    except RuntimeError:
        return
    raise AssertionError("the peer missed the fault")


def _tanh_layer_backward(dy, x, w):
    dz = dy * (1 - np.tanh(x @ w) ** 2)
    return dz @ w.T, x.T @ dz


def _numpy(size):
    rng = np.random.default_rng(0)
    X, y, w = rng.normal(size=(32, size)), rng.integers(2, size=32), rng.normal(size=size) / 100

    def loss(w):
        z = X @ w
        return np.mean(np.logaddexp(0, z) - y * z)

    def grad(w):
        return X.T @ (expit(X @ w) - y) / len(y)

    ours = partial(check, Manual.from_grad(loss, grad), (w,))
    theirs = partial(scipy.optimize.check_grad, loss, grad, w)
    return race(f"check, NumPy, {size:,} parameters", ours, "scipy check_grad", theirs, 100)
