"""Properties of the checker itself, over functions, shapes, scales and seeds."""

import numpy as np
import torch
from hypothesis import assume, example, given
from hypothesis import strategies as st

from benchmarks.planted import operations as ops
from benchmarks.planted.case import normal, operation, put
from gradcheck import check

RULES = {
    "tanh": (ops.tanh, ops.tanh_backward),
    "softmax": (ops.softmax, ops.softmax_backward),
    "layer norm": (ops.layer_norm, ops.layer_norm_backward),
    "cube": (lambda x: x**3, lambda dy, x: 3 * dy * x**2),
    "relu": (lambda x: x.relu(), lambda dy, x: dy * (x > 0)),
    "log": (lambda x: x.abs().log(), lambda dy, x: dy / x),
    "gram": (lambda x: x @ x.T, lambda dy, x: (dy + dy.T) @ x),
    "mean square": (lambda x: x.square().mean(), lambda dy, x: 2 * dy * x / x.numel()),
}
rules = st.sampled_from(list(RULES))
shapes = st.tuples(st.integers(1, 5), st.integers(1, 7))
seeds = st.integers(0, 2**16)
dtypes = st.sampled_from([torch.float64, torch.float32, torch.float16, torch.bfloat16])


def judge(forward, backward, x, twin, seed, only=None):
    subject = operation(forward, backward, only)
    return check(subject, x, against=forward if twin else None, seed=seed, raise_exception=False)


@given(rules, shapes, st.integers(-30, 30), st.integers(-30, 30), st.booleans(), seeds)
def test_a_right_gradient_never_fails_at_any_scale(rule, shape, power_in, power_out, twin, seed):
    forward, backward = RULES[rule]
    gain, x = 10.0**power_out, normal(shape, scale=10.0**power_in)(seed)

    report = judge(lambda x: gain * forward(x), lambda dy, x: gain * backward(dy, x), x, twin, seed)

    assert report.verdict != "fail", report


@given(rules, shapes, dtypes, st.booleans(), seeds)
def test_a_right_kernel_of_one_dtype_never_fails(rule, shape, dtype, twin, seed):
    forward, backward = RULES[rule]
    x = normal(shape, dtype=dtype)(seed)

    report = judge(forward, ops.through(torch.float64, backward), x, twin, seed, only=dtype)

    assert report.verdict != "fail", report


@given(rules, shapes, dtypes, st.integers(-3, 1), st.booleans(), st.booleans(), seeds)
@example("layer norm", (1, 3), torch.float16, 0, False, False, 1)
@example("tanh", (1, 1), torch.float32, 1, False, True, 0)
@example("softmax", (3, 6), torch.float32, -3, False, False, 0)
def test_a_fault_above_the_stated_resolution_never_passes(
    rule, shape, dtype, power, in_one_entry, twin, seed
):
    forward, backward = RULES[rule][0], ops.through(torch.float64, RULES[rule][1])
    x = normal(shape, dtype=dtype, scale=10.0**power)(seed)
    right = judge(forward, backward, x, twin, seed, only=dtype)
    assume(right and right.resolution)
    error, entry = 2 * right.resolution, np.unravel_index(seed % x[0].numel(), shape)

    def wrong(dy, x):
        dx = backward(dy, x)
        return put(dx, entry, dx[entry] + error * dx.norm()) if in_one_entry else dx * (1 + error)

    report = judge(forward, wrong, x, twin, seed, only=dtype)
    # Where the twin itself rounds that much in this dtype, the pass must state it.
    saturated = backward(torch.ones_like(forward(*x)), *x).norm() < 1e-6
    assert not report or (twin and (report.resolution or saturated) >= error), right
