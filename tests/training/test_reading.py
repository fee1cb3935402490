"""What compare_training takes as a run, and what reading one leaves untouched."""

import json
import random
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
import torch

from gradcheck import compare_training
from gradcheck.report import GradcheckError
from tests.training.runs import (
    first_finding,
    train,
)


def test_integers_must_be_equal():
    assert first_finding([{"rows": [10**9, 2]}], [{"rows": [10**9 + 1, 2]}]).index == (0,)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("both", [False, True])
def test_non_finite_runs_never_pass(bad, both):
    run = [{"W": [1.0, 2.0]}, {"W": [1.0, bad]}]
    finding = first_finding(run, run if both else [run[0]] * 2)
    assert (finding.kind, finding.step, finding.index) == ("non-finite", 1, (1,))


@pytest.mark.parametrize("run", [[], [{}], [{"dW": None}], [{"W": np.empty(0)}], [{"W": 0.0}]])
def test_nothing_to_compare_is_inconclusive(run):
    with pytest.raises(GradcheckError) as caught:
        compare_training(run, run)
    assert caught.value.report.verdict == "inconclusive"


def test_shapes_must_match_except_for_axes_of_size_one():
    W = np.arange(6.0).reshape(2, 3)
    assert first_finding([{"W": W}], [{"W": W.T}]).kind == "transpose"
    assert first_finding([{"W": W}], [{"W": W.ravel()}]).kind == "shape"
    assert compare_training([{"b": 0.5, "w": W[:1]}], [{"b": np.array([0.5]), "w": W[0]}])


def test_nested_sparse_complex_and_missing_values_are_read():
    W = np.array([[0, 1.5], [2.5, 0]])
    run = [{"p": {"layers": [W, 1j * W]}, "dW": scipy.sparse.csr_array(W), "db": None}]
    other = [{"p": {"layers": [torch.tensor(W), 1j * W]}, "dW": W, "db": np.zeros(2)}]
    assert compare_training(run, other).checked == ("p.layers[0]", "p.layers[1]", "dW", "db")
    other[0]["p"]["layers"][1] = -1j * W
    assert first_finding(run, other).actual == 2.5j


@pytest.mark.parametrize(
    ("run", "other", "error", "message"),
    [
        ([{"a": 1.0}] * 2, [{"a": 1.0}] * 3, ValueError, "run ended after 2 steps"),
        ([{"a": 1.0}], [], ValueError, "other ended after 0 steps"),
        ([{"a": 1.0}], [{"b": 1.0}], ValueError, "only run has `a` and only other has `b`"),
        (train, train, TypeError, "Call the function"),
        ({"a": 1.0}, {"a": 1.0}, TypeError, "but is a dict"),
        ([1.0], [1.0], TypeError, "Step 0 of run must map names"),
        ([{"a": "x"}], [{"a": "x"}], TypeError, "`a` is a str"),
        (*[train()] * 2, ValueError, "same iterator"),
    ],
)
def test_a_wrong_call_is_an_error_and_no_verdict(run, other, error, message):
    with pytest.raises(error, match=message):
        compare_training(run, other, raise_exception=False)


def test_runs_that_write_into_one_shared_array_are_still_told_apart():
    shared = np.zeros(3)

    def run(value):
        shared[:] = value
        yield {"W": shared}

    assert first_finding(run(1), run(2)).actual == 1


def test_each_run_keeps_its_own_global_generators_and_the_caller_keeps_theirs():
    def run():
        for seed in random.seed, np.random.seed, torch.manual_seed:
            seed(1)
        for _ in range(3):
            yield {"draws": [random.random(), np.random.rand(), torch.rand(()).item()]}

    before = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    assert compare_training(run(), run())
    after = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    assert before == after


def test_memory_does_not_grow_with_the_number_of_steps():
    def run():
        for t in range(100):
            yield {"W": np.full(10_000, t + 1.0)}

    tracemalloc.start()
    compare_training(run(), run())
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 25 * 80_000


def test_reading_stops_where_the_runs_part_unless_they_are_plotted(tmp_path):
    def compare(**options):
        run = train(fault="sign", at=5)
        return compare_training(run, train(), raise_exception=False, **options)

    assert compare().figures["steps"] == 6
    report = compare(plot=tmp_path / "runs.png")
    assert (tmp_path / "runs.png").read_bytes().startswith(b"\x89PNG")
    assert len(json.loads(report.to_json())["figures"]["gaps"]["W0"]) == 40
    with pytest.raises(ValueError, match="existing folder"):
        compare(plot=tmp_path / "nowhere" / "runs.png")


def test_numpy_runs_do_not_import_torch():
    code = (
        "import sys; from gradcheck import compare_training;"
        "compare_training(iter([{'a': 1.0}]), iter([{'a': 1.0}]));"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
