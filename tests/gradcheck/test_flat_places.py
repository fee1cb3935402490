"""Rounding is excused where a function is flat; a fault is not, beside a pole or a large entry."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.special import expit

from benchmarks.planted.case import normal, operation
from gradcheck import Manual, check, search

DATA = np.random.default_rng(0).normal(size=100)


def normal_loss(p):
    return (np.log(p[1]) + (DATA - p[0]) ** 2 / p[1]).sum() / 2


def normal_gradient(p):
    error = p[0] - DATA
    return np.array([error.sum() / p[1], (1 / p[1] - error**2 / p[1] ** 2).sum() / 2])


# Each fault is dwarfed by a right term once the input is scaled towards zero.
POLES = {
    "variance": (normal_loss, normal_gradient, lambda p: normal_gradient(p) * [-1, 1], [0.5, 2]),
    "barrier": (
        lambda p: p[0] ** 2 + np.log(p[1]),
        lambda p: np.array([2 * p[0], 1 / p[1]]),
        lambda p: np.array([p[0], 1 / p[1]]),
        [1, 1e-4],
    ),
    "Lennard-Jones at its root, in joules": (
        lambda r: 1e-21 * (r**-12 - r**-6).sum(),
        lambda r: 1e-21 * (6 * r**-7 - 12 * r**-13),
        lambda r: 1e-21 * (-6 * r**-7 - 12 * r**-13),
        [1, 1],
    ),
}


@pytest.mark.parametrize("name", POLES)
@pytest.mark.parametrize("seed", range(3))
def test_a_fault_that_a_pole_would_dwarf_fails(name, seed):
    f, right, wrong, point = POLES[name]
    inputs = (np.array(point, float),)
    assert check(Manual.from_grad(f, right), inputs, seed=seed)
    assert check(Manual.from_grad(f, wrong), inputs, seed=seed, raise_exception=False).findings


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=["float16", "bfloat16"])
def test_a_half_precision_norm_that_takes_its_scale_for_a_constant_fails(dtype):
    def forward(x):
        return F.rms_norm(x, x.shape[-1:], eps=1e-5)

    def backward(dy, x):
        return (dy * (x.float().square().mean(-1, keepdim=True) + 1e-5).rsqrt()).to(dtype)

    kernel, inputs = operation(forward, backward, dtype), normal((32, 8), dtype=dtype)(0)
    assert check(kernel, inputs, against=forward, raise_exception=False).findings


@pytest.mark.parametrize("gain", [1e-12, 1, 1e12])
@pytest.mark.parametrize("z", [30.0, 40.0, 500.0, 900.0])
def test_a_textbook_loss_passes_where_it_is_saturated_and_a_wrong_sign_does_not(gain, z):
    def loss(z):
        return gain * np.logaddexp(0, -z).sum()

    assert check(Manual.from_grad(loss, lambda z: gain * (expit(z) - 1)), (np.array([z]),))
    wrong = Manual.from_grad(loss, lambda z: gain * expit(-z))
    assert z > 745 or check(wrong, (np.array([z]),), raise_exception=False).findings


def attention(q, k, v):
    return (q @ k.T).softmax(-1) @ v


def flash_backward(dy, q, k, v):
    """Two sums that cancel where one key takes all the attention."""
    p = (q @ k.T).softmax(-1)
    ds = p * (dy @ v.T - (dy * (p @ v)).sum(-1, keepdim=True))
    return ds @ k, ds.T @ q, p.T @ dy


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32], ids=["float64", "float32"])
@pytest.mark.parametrize("twin", [None, attention], ids=["alone", "twin"])
def test_what_cancelling_leaves_of_a_zero_gradient_is_no_fault(dtype, twin):
    subject = operation(attention, flash_backward)
    for seed in range(3):
        inputs = normal(*[(4, 16)] * 3, dtype=dtype, scale=30)(seed)
        assert not check(subject, inputs, against=twin, seed=seed, raise_exception=False).findings
    assert search(subject, ("n d", "1 d", "1 e"), against=twin, dtype=dtype, examples=40)


KELVIN = np.linspace(300, 350, 20)


def arrhenius(p):
    """The squared error of rate = A exp(-E / RT), and its gradient."""
    boltzmann = np.exp(-p[1] / 8.314 / KELVIN)
    error = p[0] * boltzmann - 2e13 * np.exp(-8.1e4 / 8.314 / KELVIN)
    return error @ error, 2 * np.array([boltzmann, -p[0] * boltzmann / 8.314 / KELVIN]) @ error


@pytest.mark.parametrize("factor", [1, 0, -1, 1.01])
def test_an_entry_in_other_units_is_judged_on_its_own_scale(factor):
    subject = Manual.from_grad(lambda p: arrhenius(p)[0], lambda p: arrhenius(p)[1] * [factor, 1])
    report = check(subject, (np.array([1e13, 8e4]),), raise_exception=False)
    assert [finding.index for finding in report.findings] == ([] if factor == 1 else [(0,)])
    assert bool(report) == (factor == 1)


def test_a_fault_beside_a_huge_offset_fails():
    def loss(p):
        return expit((1.7e9 + np.arange(30) - p[0]) / 5).sum()

    def wrong(p):
        a = expit((1.7e9 + np.arange(30) - p[0]) / 5)
        return np.array([(a * (1 - a)).sum() / 5])

    report = check(Manual.from_grad(loss, wrong), (np.array([1.7e9 + 3]),), raise_exception=False)
    assert report.findings[0].kind == "sign"


def test_a_function_that_cancels_to_a_constant_passes():
    for seed in range(300):
        assert check(lambda x: (x + x) * (1 / x), normal((1,), scale=0.03)(seed), seed=seed)


def test_a_small_entry_beside_large_outputs_is_not_stepped_over_in_float32():
    def kernel(a, b):
        if a.dtype != torch.float32:
            raise TypeError("this kernel takes float32")
        return torch.logaddexp(b / a, a.square())

    a = torch.tensor([141.9, -26.6, 0.1574, 98.3, -63.7, -32.4])
    b = torch.tensor([4.1, -1.2, -10.5, -3.7, -3.9, -3.6]) / 1000
    for seed in range(10):
        assert not check(kernel, (a, b), seed=seed, raise_exception=False).findings


def test_a_bump_among_saturated_entries_is_not_stepped_over_in_bfloat16():
    def backward(dy, x):
        return (dy * x.sign() / x.double().cosh() ** 2).bfloat16()

    kernel = operation(lambda x: x.abs().tanh(), backward, torch.bfloat16)
    x = torch.tensor([118.5, -2.92, -57.75, -288, 44.75]).bfloat16()
    for seed in range(5):
        assert not check(kernel, (x,), seed=seed, raise_exception=False).findings


def test_another_order_of_summation_is_no_layout_fault():
    y = np.array([0, 1, 0, 0], np.float32)

    def loss(w, b, x):
        return np.logaddexp(0, (1 - 2 * y) * (x @ w + b)).mean() + 1e-4 * w @ w

    def backward(g, w, b, x):
        dz = (expit(x @ w + b) - y) / len(y)
        return g * (x.T @ dz + 2e-4 * w), g * dz.sum(), g * np.outer(dz, w)

    x = [[900] * 4, [-1, 0.09, 0.9, 0.5], [-1, -0.1, -1, -0.5], [-0.9, 0.3, -0.9, 0.09]]
    inputs = tuple(np.array(v, np.float32) for v in ([-900, 2, 3, 0.07], -900, x))
    assert check(Manual(loss, backward), inputs, seed=135)


@pytest.mark.parametrize("width", [1, 5, 40])
def test_the_last_digit_of_one_saturated_unit_is_no_common_factor(width):
    """1 - tanh(16)**2 is 5e-14, so one rounding of the square is a thousandth of it."""

    def backward(dy, w):
        return dy * (1 - np.nextafter(np.tanh(800 * w), 0) ** 2) * 800

    w = np.array([0.02, *range(1, width)])
    assert check(
        Manual(lambda w: np.tanh(800 * w), backward), (w,), against=lambda w: (800 * w).tanh()
    )


@pytest.mark.parametrize(("offset", "verdict"), [(2.0**-23, "pass"), (1e-3, "fail")])
def test_an_output_that_cancels_to_zero_may_keep_one_rounding_of_its_terms(offset, verdict):
    def twin(x):
        return x.double().log_softmax(-1).logsumexp(-1)

    def sticking(x):
        y = twin(x).to(x.dtype)
        return y - y.detach() + offset * (x.dtype is torch.float32)

    x = torch.randn(3, 8, generator=torch.Generator().manual_seed(0))
    assert check(sticking, (x,), against=twin, raise_exception=False).verdict == verdict


@pytest.mark.parametrize(("factor", "verdict"), [(1, "pass"), (1.01, "fail")])
@pytest.mark.parametrize("z", [7.2, 8.0, 8.3])
def test_one_saturated_unit_may_put_a_factor_on_all_that_it_feeds(z, factor, verdict):
    def backward(dy, z):
        return dy * (1 - z.tanh() ** 2) * (factor if z.dtype is torch.float32 else 1)

    tanh = operation(torch.tanh, backward)
    x, w = torch.randn(2, 1000, generator=torch.Generator().manual_seed(0))
    w += x * (z - x @ w) / (x @ x)
    assert check(lambda x, w: tanh(x @ w), (x, w), raise_exception=False).verdict == verdict
