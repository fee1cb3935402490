"""Kinks and ties in numbers: many at once, and in half precision."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from benchmarks.planted.case import normal, operation
from gradcheck import Manual, check


@pytest.mark.parametrize("size", [2, 16, 500])
@pytest.mark.parametrize("at_zero", [-2.1, -2.0, -1.85, 0.0, 2.0])
def test_a_lassos_slope_at_its_zeros_must_lie_between_the_two_sides(size, at_zero):
    subject = Manual.from_grad(
        lambda w: ((w - 1) ** 2).sum() + 0.1 * np.abs(w).sum(),
        lambda w: np.where(w == 0, at_zero, 2 * (w - 1) + 0.1 * np.sign(w)),
    )
    w = np.random.default_rng(0).normal(size=size) * (np.arange(size) % 2)
    report = check(subject, (w,), raise_exception=False)
    assert report.verdict == ("pass" if -2.1 <= at_zero <= -1.9 else "fail"), report


@pytest.mark.parametrize("with_twin", [False, True], ids=["alone", "twin"])
def test_a_smooth_loss_whose_pieces_have_kinks_fails_on_many_zero_logits(with_twin):
    y = (torch.arange(64) % 3 == 0).double()

    def loss(z):
        return (z.relu() - z * y + (-z.abs()).exp().log1p()).mean()

    twin = (lambda z: F.binary_cross_entropy_with_logits(z, y)) if with_twin else None
    assert check(loss, (torch.zeros(64).double(),), against=twin, raise_exception=False).findings


@pytest.mark.parametrize("in_full", [False, True], ids=["shared", "in full"])
def test_ties_in_a_bfloat16_kernel_are_judged_by_its_twin(in_full):
    def forward(x):
        return x.amax(1)

    def backward(dy, x):
        wins = x == x.amax(1, keepdim=True)
        return wins * dy[:, None] / (1 if in_full else wins.sum(1, keepdim=True))

    kernel = operation(forward, backward, torch.bfloat16)
    for seed in range(3):
        x = normal((20, 5))(seed)[0].detach().round().bfloat16()
        report = check(kernel, (x,), against=forward, seed=seed, raise_exception=False)
        assert report.verdict == ("fail" if in_full else "pass"), report


def test_agreement_where_the_gradient_has_died_away_excuses_no_fault():
    def forward(a, b):
        return (a - b).softmax(-1)

    def backward(dy, a, b):
        p = forward(a, b)
        da = p * (dy - (dy * p).sum())
        return da, da  # the second lacks its minus

    kernel = operation(forward, backward, torch.float32)
    inputs = torch.tensor([-900.0, 1815.2, 1814.3]), torch.tensor([0.5, 0.4, 0.2])
    for seed in range(5):
        assert not check(kernel, inputs, seed=seed, raise_exception=False)
