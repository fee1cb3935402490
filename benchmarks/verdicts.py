"""How often each checker is wrong about the catalogue of planted faults."""

import warnings

import torch

from benchmarks.planted import CASES
from gradcheck import check


def table() -> list[tuple[str, dict[str, str]]]:
    """A row for each checker. One without a twin is not asked about faults that need one."""
    alone = [case for case in CASES if not case.needs_twin]
    return [
        ("check", _tally(alone, lambda case: _ours(case, None))),
        ("check, with twins", _tally(CASES, lambda case: _ours(case, case.twin))),
        ("torch.autograd.gradcheck", _tally(alone, lambda case: _torch(case, fast=False))),
        ("torch.autograd.gradcheck, fast", _tally(alone, lambda case: _torch(case, fast=True))),
    ]


def _tally(cases, judge):
    on_faults = [judge(case) for case in cases if case.fault]
    on_right = [judge(case) for case in cases if not case.fault]
    return {
        "misses": _share("pass", on_faults),
        "false alarms": _share("fail", on_right),
        "inconclusive": _share("inconclusive", on_faults + on_right),
    }


def _share(verdict, verdicts):
    return f"{verdicts.count(verdict)} of {len(verdicts)}"


def _ours(case, twin):
    options = {"against": twin, "raise_exception": False, **case.options}
    return check(case.subject, case.inputs(0), **options).verdict


def _torch(case, fast):
    """Any exception counts as a rejection, as it would in a test."""
    checkers = [torch.autograd.gradcheck, torch.autograd.gradgradcheck]
    with warnings.catch_warnings(action="ignore"), torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        try:
            for checker in checkers[: case.options.get("order", 1)]:
                checker(case.subject, case.inputs(0), fast_mode=fast)
        except Exception:
            return "fail"
    return "pass"


if __name__ == "__main__":
    for name, counts in table():
        print(f"{name:<32}", "   ".join(f"{label} {count}" for label, count in counts.items()))
