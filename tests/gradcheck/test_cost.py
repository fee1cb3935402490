"""A pass takes a handful of calls whatever the size, and a failure a logarithmic number."""

import subprocess
import sys
import tracemalloc
from collections import Counter

import numpy as np
import pytest
import torch

from gradcheck import Manual, check


def layer(size, wrong_entry=None, calls=None):
    """A square tanh layer and its inputs."""
    calls = Counter() if calls is None else calls

    def forward(x, weight):
        calls["forward"] += 1
        return np.tanh(x @ weight)

    def backward(dy, x, weight):
        calls["backward"] += 1
        dz = dy * (1 - np.tanh(x @ weight) ** 2)
        dweight = x.T @ dz
        if wrong_entry:
            dweight[wrong_entry] += 0.5
        return dz @ weight.T, dweight

    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(4, size)), rng.normal(size=(size, size)) / np.sqrt(size)
    return Manual(forward, backward), inputs


def total(report):
    return sum(report.figures["calls"].values())


def test_the_reported_calls_are_the_calls_made():
    calls = Counter()
    report = check(*layer(8, (3, 5), calls), raise_exception=False)
    assert report.figures["calls"] == calls


@pytest.mark.parametrize("size", [4, 32, 256])
@pytest.mark.parametrize("twin", [None, lambda x, w: torch.tanh(x @ w)], ids=["alone", "twin"])
def test_a_pass_takes_a_handful_of_calls(size, twin):
    assert total(check(*layer(size), against=twin)) <= 20


def test_a_failure_takes_a_logarithmic_number_of_calls():
    small, large = (check(*layer(n, (3, 5)), raise_exception=False) for n in (16, 256))
    assert small.findings[0].index == large.findings[0].index == (3, 5)
    # Twice the logarithm, for 256 times the entries.
    assert total(large) <= 2 * total(small)
    assert total(small) < 2 * 16**2  # or differencing every entry would have been cheaper


def test_one_wrong_entry_among_a_million_is_located_in_a_small_multiple_of_their_memory():
    subject, inputs = layer(1000, (617, 283))
    tracemalloc.start()
    try:
        report = check(subject, inputs, raise_exception=False)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert [(finding.input, finding.index) for finding in report.findings] == [
        ("weight", (617, 283))
    ]
    assert peak < 40 * inputs[1].nbytes


def test_a_first_check_does_not_wait_for_the_compiler_to_be_imported():
    script = "import sys, torch, gradcheck\n"
    script += "gradcheck.check(torch.nn.Linear(3, 2), (torch.randn(4, 3),))\n"
    script += "assert 'torch._dynamo' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
