"""Every backward pass of known truth gets its verdict, and every fault its name and place."""

import pytest
import torch

from benchmarks import verdicts
from benchmarks.planted import CASES
from benchmarks.planted.case import operation
from gradcheck import check


def with_and_without_twins(cases):
    alone = [pytest.param(c, None, id=f"{c.name}-alone") for c in cases if not c.needs_twin]
    twinned = [pytest.param(c, c.twin, id=f"{c.name}-twin") for c in cases if c.twin]
    return pytest.mark.parametrize(("case", "twin"), alone + twinned)


@with_and_without_twins([case for case in CASES if not case.fault])
def test_a_right_backward_passes(case, twin):
    assert check(case.subject, case.inputs(0), against=twin, **case.options).verdict == "pass"


@with_and_without_twins([case for case in CASES if case.fault])
def test_a_planted_fault_is_named_and_located(case, twin):
    report = check(
        case.subject, case.inputs(0), against=twin, raise_exception=False, **case.options
    )

    assert report.verdict == "fail", report
    findings = {finding.input: finding for finding in report.findings}
    assert case.fault.input in findings, report
    assert case.fault.kind in (None, findings[case.fault.input].kind), report
    assert case.fault.index in (None, findings[case.fault.input].index), report


def test_no_planted_fault_passes_on_other_seeds():
    missed = [
        (case.name, seed)
        for case in CASES
        if case.fault and not case.needs_twin
        for seed in (1, 2, 3)
        if check(case.subject, case.inputs(seed), seed=seed, raise_exception=False, **case.options)
    ]
    assert missed == []


@pytest.mark.parametrize("name", ["median, last of a tie", "top-k, tie at the cut"])
def test_a_twin_that_breaks_a_tie_another_way_raises_no_alarm_on_any_seed(name):
    (case,) = (case for case in CASES if case.name == name)
    for seed in range(10):
        assert check(case.subject, case.inputs(seed), against=case.twin, seed=seed)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=["float32", "float16"])
@pytest.mark.parametrize(
    "name",
    ["relu, 0 at zero", "relu, 2 at zero", "max, first of a tie", "max, tie credited in full"],
)
def test_a_kernel_of_one_dtype_is_judged_on_its_kinks(name, dtype):
    (case,) = (case for case in CASES if case.name == name)

    def kernel(x):
        if x.dtype != dtype:
            raise TypeError(f"this kernel takes {dtype}")
        return case.subject(x)

    for seed in range(4):
        x = case.inputs(seed)[0].to(dtype)
        report = check(kernel, (x,), seed=seed, raise_exception=False)
        assert report.verdict == ("fail" if case.fault else "pass"), report


@pytest.mark.parametrize("factor", [1.0, 1.1])
def test_a_wrong_factor_shows_where_any_move_picks_another_maximum(factor):
    x = torch.linspace(8, 8.5, 9).bfloat16()  # neighbouring bfloat16 numbers
    kernel = operation(
        torch.max, lambda dy, x: factor * dy * (m := x == x.max()) / m.sum(), torch.bfloat16
    )
    for seed in range(4):
        report = check(kernel, (x,), against=torch.max, seed=seed, raise_exception=False)
        assert report.verdict == ("pass" if factor == 1 else "fail"), report


def test_the_table_counts_each_checkers_mistakes(monkeypatch):
    names = "linear", "float32 softmax", "factors swapped", "tiny cube without its 3"
    monkeypatch.setattr(verdicts, "CASES", [case for case in CASES if case.name in names])

    rows = dict(verdicts.table())

    assert list(rows["check"].values()) == ["0 of 2", "0 of 2", "0 of 4"]
    assert list(rows["torch.autograd.gradcheck"].values()) == ["1 of 2", "1 of 2", "0 of 4"]
