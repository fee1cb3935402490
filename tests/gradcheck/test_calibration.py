"""On functions with known derivatives, the error bars hold at their stated rate."""

import math

import numpy as np
import pytest
import scipy.stats
import torch

from benchmarks.planted.case import normal, operation
from gradcheck import check
from gradcheck.backends.binding import bind
from gradcheck.backends.session import Session
from gradcheck.checks.contract import open_case
from gradcheck.core import noise, policy
from gradcheck.core.decide import Evidence, Ledger, rule
from gradcheck.core.probes import Probes
from gradcheck.oracles.differences import Terrain, sweep
from gradcheck.oracles.directions import Bundle, graded

FUNCTIONS = [
    torch.tanh,
    torch.relu,
    lambda x: x.softmax(-1),
    lambda x: (x @ x.T).logsumexp(-1).mean(),
    lambda x: torch.nn.functional.layer_norm(x, x.shape[-1:]),
    lambda x: x + x.float().sin().to(x.dtype),
]
DTYPES = [torch.float64, torch.float32, torch.float16, torch.bfloat16]


def claims(dtype, seeds):
    """Right ones, from kernels that work in float64 and round their results."""
    for seed in range(seeds):
        for function in FUNCTIONS:
            inputs = normal((4, 6), dtype=dtype, scale=(0.3, 1, 3)[seed % 3])(seed)
            with Session(seed) as session:
                operator = bind(
                    lambda x, f=function: f(x.double()).to(x.dtype), inputs, None, session
                )
                yield open_case(operator, Probes(seed), Ledger()).claim


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_sweeps_interval_holds_the_true_slope(dtype):
    found = []
    for claim in claims(dtype, 30):
        line = Bundle(claim, claim.operator.slots, graded).line(claim)
        found.append(sweep(line, Terrain(claim.precision.step)))
    estimates = [estimate for estimate in found if estimate]

    assert len(estimates) > 0.9 * len(found)
    assert np.mean([abs(e.gap) <= e.width for e in estimates]) > 0.9
    assert np.mean([e.stands_out for e in estimates]) < 0.01  # and a conviction takes two
    # A width that held only by being huge would be useless.
    assert np.median([e.width / e.signal for e in estimates]) < 4 * torch.finfo(dtype).eps ** 0.4


@pytest.mark.parametrize("dtype", DTYPES[1:])
def test_the_response_to_one_rounding_covers_an_honest_kernels_error(dtype):
    ratios = []
    for claim in claims(dtype, 10):
        truth = claim.at(operator=claim.operator.widened())
        deviation = noise.response(truth, claim.precision)[1]
        ratios.append(np.linalg.norm(claim.g - truth.g) / np.linalg.norm(deviation))
    assert np.median(ratios) > 0.02 and max(ratios) < policy.CONFIDENCE


def test_the_margins_are_those_of_chi_squared():
    for m, margin in enumerate(policy.DIRECTION_MARGINS, 1):
        assert 1 <= margin / math.sqrt(m / scipy.stats.chi2.ppf(1e-3, m)) < 1.25


@pytest.mark.parametrize("dtype", DTYPES)
def test_no_pass_states_a_resolution_finer_than_its_real_error(dtype):
    passes = 0
    for seed, error in enumerate(np.geomspace(1e-3, 30, 40) * torch.finfo(dtype).eps ** 0.4):
        spoilt = operation(
            lambda x: x.tanh(), lambda dy, x, e=error: (1 + e) * dy / x.cosh() ** 2, dtype
        )
        report = check(spoilt, normal((4, 6), dtype=dtype)(seed), seed=seed, raise_exception=False)
        assert not report or report.resolution >= error
        passes += bool(report)
    assert 0 < passes < 40


@pytest.mark.parametrize(
    ("evidence", "ruling"),
    [
        (Evidence("x", 1, 0.2, 0.1, 0.6, confirmed=True), "wrong"),
        (Evidence("x", 1, 0.2, 0.1, 0.6), "unresolved"),
        (Evidence("x", 1, 0.05, 0.1, 0.3, confirmed=True), "proven"),
        (Evidence("x", 0, 0, 0, 1e-9, negligible=True), "small"),
        (Evidence("x", 1e-9, 1e-9, 0, 1e-9, confirmed=True, negligible=True), "wrong"),
        (Evidence("x", 1, math.nan, 0, math.nan), "unresolved"),
    ],
)
def test_the_ruling_on_evidence(evidence, ruling):
    assert rule(evidence) == ruling
