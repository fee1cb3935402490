"""Running every check on every model."""

import time
from collections.abc import Callable
from dataclasses import replace
from itertools import product

import torch

from gradcheck.suite import agreement, convergence, rule
from gradcheck.suite.cases import CASES, Case
from gradcheck.suite.result import Result

CHECKS: dict[str, Callable[[Case], Result]] = {
    "gradients": agreement.gradients,
    "shapes": agreement.shapes,
    "training": agreement.training,
    "rule": lambda case: rule.check(),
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
    rows = [(c, name) for c, name in product(CASES, CHECKS) if name != "rule" or c.has_rule]
    for case, name in rows:
        show(f"{case.name}: {name}", len(results), len(rows))
        start = time.perf_counter()
        try:
            skipped = Result("skipped", no_cuda) if no_cuda and "CUDA" in name else None
            result = skipped or CHECKS[name](case)
        except Exception as error:  # one broken model must not hide the verdicts on the others
            result = Result("fail", f"raised {type(error).__name__}: {error}")
        seconds = time.perf_counter() - start
        results.append(replace(result, model=case.name, check=name, seconds=seconds))
    return results
