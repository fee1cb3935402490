"""What a report says, and how it travels."""

import json
import pickle

import numpy as np
import pytest
import torch

from benchmarks.planted.case import normal, operation
from gradcheck import GradcheckError, Manual, check

rng = np.random.default_rng(0)
INPUTS = rng.normal(size=(32, 4)), rng.normal(size=(4, 3)), rng.normal(size=3)


def linear(x, weight, bias):
    return x @ weight + bias


RIGHT = Manual(linear, lambda dy, x, w, b: (dy @ w.T, x.T @ dy, dy.sum(0)))
AVERAGED = Manual(linear, lambda dy, x, w, b: (dy @ w.T, x.T @ dy, dy.mean(0)))
FORGETFUL = Manual(linear, lambda dy, x, w, b: (dy @ w.T, x.T @ dy))


def judge(subject, inputs=INPUTS, **options):
    return check(subject, inputs, raise_exception=False, **options)


def test_only_a_pass_is_truthy():
    reports = [judge(subject) for subject in (RIGHT, AVERAGED, FORGETFUL)]
    expected = [("pass", True), ("fail", False), ("inconclusive", False)]
    assert [(report.verdict, bool(report)) for report in reports] == expected


@pytest.mark.parametrize("subject", [AVERAGED, FORGETFUL], ids=["fail", "inconclusive"])
def test_anything_but_a_pass_raises_an_assertion_that_survives_pickling(subject):
    with pytest.raises(AssertionError) as caught:
        check(subject, INPUTS)

    copy = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(copy, GradcheckError)
    assert copy.report == caught.value.report
    assert str(copy) == str(judge(subject))


def test_a_pass_states_its_resolution():
    report = check(RIGHT, INPUTS)
    assert 0 < report.resolution < 1e-4
    assert f"{report.resolution:.0e}" in str(report)


def test_a_failure_gives_the_input_the_entry_the_pattern_a_cause_and_a_replay():
    first, entry, error, pattern, cause, source, replay = str(judge(AVERAGED, seed=7)).splitlines()

    assert first == (
        "linear: the gradient for `bias` is wrong in 3 of 3 entries (`x` and `weight` agree)."
    )
    assert entry.startswith("  worst entry  bias[")
    assert "0.97 of the true size" in error
    assert "test_report.py:" in source
    assert "1/32" in pattern
    assert "`x` has 32 rows" in pattern
    assert cause.startswith("  perhaps      a mean")
    assert "seed=7" in replay


def test_the_worst_entry_of_a_loss_holds_the_numbers_that_its_author_would_compute():
    x = np.array([1.0, 2.0, 3.0])
    subject = Manual.from_grad(lambda x: np.sum(x**2), lambda x: 2 * x + [0, 1, 0])
    (finding,) = judge(subject, (x,)).findings

    assert finding.index == (1,)
    assert (finding.actual, finding.expected) == pytest.approx((5, 4))


def test_every_wrong_input_has_one_finding():
    subject = Manual(linear, lambda dy, x, w, b: (-dy @ w.T, x.T @ dy, dy.mean(0)))
    findings = [(finding.input, finding.kind) for finding in judge(subject).findings]
    assert findings == [("x", "sign"), ("bias", "scale")]


def test_names_cannot_inject_markup_or_terminal_codes():
    name = "<script>\x1b[2J"
    subject = Manual(lambda named: 2 * sum(named.values()), lambda dy, named: ({name: dy},))
    report = judge(subject, ({name: INPUTS[2]},))

    assert "&lt;script&gt;" in report._repr_html_()
    assert "<script>" not in report._repr_html_()
    assert "\x1b" not in str(report)


@pytest.mark.parametrize(
    ("factor", "x", "verdict"),
    [(1, INPUTS[2], "pass"), (np.nan, INPUTS[2], "fail"), (2j, INPUTS[2] + 1j, "fail")],
    ids=["pass", "nan", "complex"],
)
def test_a_report_is_strict_json(factor, x, verdict):
    report = judge(Manual(lambda x: 2 * x, lambda dy, x: 2 * factor * dy), (x,))
    data = json.loads(report.to_json(), parse_constant=pytest.fail)

    assert data == report.to_dict()
    assert data["verdict"] == verdict
    assert [finding["input"] for finding in data["findings"]] == ["x"] * (verdict == "fail")


def test_pytest_shows_none_of_the_checkers_frames():
    with pytest.raises(GradcheckError) as caught:
        check(AVERAGED, INPUTS)
    assert [entry.path.name for entry in caught.traceback.filter(caught)] == ["test_report.py"]


def test_a_loose_tolerance_does_not_put_a_nearby_size_for_the_factor():
    kernel = operation(torch.sin, lambda dy, x: 1.05 * dy * x.cos(), torch.bfloat16)
    inputs = normal((8, 64), dtype=torch.bfloat16)(0)
    (finding,) = check(kernel, inputs, against=torch.sin, raise_exception=False).findings
    assert finding.pattern.startswith("every entry is 1.05")
    assert "64" not in finding.pattern


def test_one_clipped_entry_of_a_losss_gradient_is_named():
    slopes = np.array([1, -2, 7, 3, -1, 0.5])
    subject = Manual.from_grad(lambda x: slopes @ x, lambda x: slopes.clip(-5, 5))
    (finding,) = check(subject, (np.arange(6.0),), raise_exception=False).findings
    assert (finding.kind, finding.pattern) == ("clipped", "the wrong entries stop at ±5")


def test_gradients_that_have_each_others_shapes_are_blamed_on_their_order():
    subject = Manual.from_grad(lambda b, W: b.sum() + W.sum(), lambda b, W: (W**0, b**0))
    report = check(subject, (np.ones((3, 1)), np.ones((3, 4))), raise_exception=False)
    assert ["wrong order" in finding.cause for finding in report.findings] == [True, True]
