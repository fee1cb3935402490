"""compare_training finds a fault at its first step, and explains it."""

import numpy as np
import pytest

from gradcheck import compare_training
from tests.training.runs import f32, f64, first_finding, train


@pytest.mark.parametrize("dtype", [f32, f64])
@pytest.mark.parametrize("at", [0, 25])
@pytest.mark.parametrize(
    ("fault", "settings", "name", "kind"),
    [
        ("doubled", {"adam": True, "rate": 0.001}, "dW0", "scale"),
        ("doubled", {"adam": True, "rate": 0.001, "hidden": (16,)}, "dW0", "scale"),
        ("sign", {}, "dW0", "sign"),
        ("last unit", {"hidden": (16,)}, "dW0", "zero"),
        ("one entry", {"hidden": (16,)}, "W0", None),
        ("rate", {}, None, None),
        ("rate", {"gradients": False, "hidden": (16,)}, None, None),
        ("no decay", {"decay": 1e-4}, "W0", None),
    ],
)
def test_a_fault_is_found_at_its_first_step(fault, settings, name, kind, at, dtype):
    wrong = train(dtype, fault=fault, at=at, backwards=True, **settings)
    finding = first_finding(wrong, train(**settings))
    assert finding.step == at
    assert name in (None, finding.input)
    assert kind in (None, finding.kind)


def test_a_steady_push_is_explained():
    slow = {"rate": 0.01, "gradients": False}
    wrong = train(f32, fault="rate", at=10, **slow)
    rate = first_finding(wrong, train(**slow))
    assert float(rate.pattern.split()[3]) == pytest.approx(1.001, abs=1e-4)
    decay = first_finding(train(f32, fault="no decay", at=10, **slow), train(**slow))
    assert "weight decay" in decay.cause


@pytest.mark.parametrize("factor", [2, -1])
def test_a_tiny_gradient_beside_large_weights_is_still_judged(factor):
    W, dW = np.ones(6, f32), np.linspace(1e-9, 6e-9, 6, dtype=f32)
    assert first_finding([{"W": W, "dW": dW}], [{"W": W, "dW": factor * dW}]).input == "dW"


def test_a_gap_that_is_there_from_the_start_is_not_drift():
    shifted = ({k: v * (1 + 1e-5) for k, v in step.items()} for step in train())
    assert first_finding(shifted, train()).step == 0


def test_short_exact_numbers_are_not_taken_for_low_precision():
    W = np.array([201.0, 3.0, 77.0, 129.0, 5.0, 1.0, 9.0])
    finding = first_finding([{"W": W}], [{"W": W + (W == 3)}])
    assert (finding.index, finding.actual, finding.expected) == ((1,), 3, 4)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("period", [200, 1000])
def test_a_cosine_schedule_in_one_run_fails_though_it_fades_in(period, dtype):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(64, 5)).astype(dtype), rng.normal(size=64).astype(dtype)

    def run(rate):
        w = np.ones(5, dtype)
        for step in range(200):
            w = w - dtype(0.01 * rate(step)) * (X.T @ (X @ w - y) / 64)
            yield {"w": w}

    cosine = run(lambda step: (1 + np.cos(np.pi * step / period)) / 2)
    (finding,) = compare_training(cosine, run(lambda step: 1), raise_exception=False).findings
    assert "schedule" in finding.cause
    assert finding.step < 10


@pytest.mark.parametrize("bystander", [1e12, np.full(4, -1e9)], ids=["a count", "a mask"])
def test_a_huge_value_beside_them_excuses_nothing(bystander):
    def run(last):
        return [{"loss": f32(loss), "huge": bystander + 0} for loss in (3.1, 2.7, last)]

    assert first_finding(run(2.3), run(1.3)).input == "loss"


@pytest.mark.parametrize("hidden", [(), (16,)])
def test_the_gradient_is_blamed_first_wherever_it_stands(hidden):
    def weights_first(run):
        return (dict(reversed(step.items())) for step in run)

    runs = train(hidden=hidden, fault="doubled", at=5), train(hidden=hidden)
    report = compare_training(*map(weights_first, runs), raise_exception=False)
    assert [finding.input for finding in report.findings] == ["dW0", "W0"]
    assert "moved by `dW0`" in report.findings[1].pattern
