"""Running every check on every model."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace
from itertools import product

import torch

from gradcheck.suite import agreement, convergence
from gradcheck.suite.cases import CASES, Case
from gradcheck.suite.result import Result

CHECKS: dict[str, Callable[[Case], Result]] = {
    "gradients": agreement.gradients,
    "shapes": agreement.shapes,
    "training": agreement.training,
    "convergence": lambda case: convergence.CHECKS[case.name](),
    "CUDA gradients": agreement.cuda_gradients,
    "CUDA training": agreement.cuda_training,
}


def why_no_cuda() -> str | None:
    if torch.cuda.is_available():
        return None
    built = torch.backends.cuda.is_built()
    return "no CUDA device was found" if built else "this PyTorch was built without CUDA"


def run(no_cuda: str | None, show: Callable[[str, int, int], None]) -> list[Result]:
    """`no_cuda` is the reason to skip the CUDA checks. `show` hears of each check as it starts."""
    results: list[Result] = []
    for case, (name, check) in product(CASES, CHECKS.items()):
        show(f"{case.name}: {name}", len(results), len(CASES) * len(CHECKS))
        start = time.perf_counter()
        try:
            result = Result("skipped", no_cuda) if no_cuda and "CUDA" in name else check(case)
        except Exception as error:  # one broken model must not hide the verdicts on the others
            result = Result("fail", f"raised {type(error).__name__}: {error}")
        seconds = time.perf_counter() - start
        results.append(replace(result, model=case.name, check=name, seconds=seconds))
    return results
