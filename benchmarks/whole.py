"""Large inputs, whole models and watched training, on the GPU if there is one."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch
from torch import nn

from benchmarks.harness import Row, alone, race
from benchmarks.pretrained import Activation
from gradcheck import check, watch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def rows(data: Path | None) -> Iterator[Row]:
    torch.manual_seed(0)
    x = torch.randn(10_000_000, device=DEVICE)
    x[:2] = 0
    ours, plain = partial(check, torch.relu, (x,)), partial(_pass, torch.relu, x.requires_grad_())
    name = f"check, ten million ReLUs, two at zero, {DEVICE}"
    yield race(name, ours, "a forward and backward pass", plain, 0.01)

    tokens = torch.randn(32, 8, 128, device=DEVICE)
    right, wrong = _encoder(nn.GELU), _encoder(nn.GELU)
    wrong[2].activation, wrong[2].activation_relu_or_gelu = Activation(), 0
    yield alone(f"check, four transformer layers, {DEVICE}", partial(check, right, (tokens,)))
    yield alone("the same, with a faulty layer to name", partial(_placed, wrong, tokens))

    yield _watched_step(partial(_pass, _encoder(Activation), tokens))
    if DEVICE == "cpu":
        command = [sys.executable, "-m", "benchmarks.pretrained"]
        yield alone("check, distilgpt2, with a faulty layer to name", [command], 120)


def _watched_step(step):
    """The first step is copied, and judged when the block ends. Neither is counted."""
    watched, plain = [], []
    for _ in range(3):
        with watch(raise_exception=False):
            step()
            watched.append(alone("", step).ours)
        plain.append(alone("", step).ours)
    ours, theirs = (min(costs, key=lambda cost: cost.seconds) for costs in (watched, plain))
    return Row(f"a watched step after the first, {DEVICE}", ours, "unwatched", theirs, 0.95)


def _encoder(activation):
    layers = (nn.TransformerEncoderLayer(128, 4, 512, 0, activation()) for _ in range(4))
    return nn.Sequential(*layers).to(DEVICE)


def _pass(function, x):
    y = function(x)
    y.backward(torch.ones_like(y))
    if x.is_cuda:
        torch.cuda.synchronize()


def _placed(model, tokens):
    assert check(model, (tokens,), raise_exception=False).findings[0].layer == "2.activation"
