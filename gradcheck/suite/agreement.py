"""The checks that two implementations agree: by hand and by autograd, on the CPU and on CUDA."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import torch

import torch_port
from gradcheck import Manual, Report, check, compare_training, parity, search
from gradcheck.suite.cases import Case, Variant, iris
from gradcheck.suite.result import Result
from gradcheck.training.values import read
from reference.classifier import Classifier
from reference.types import Array

DEVICES = ("cpu", "cuda")
DRAWS = 200
"""For each model, shared among its variants."""
Inputs = dict[str, Array]


def gradients(case: Case) -> Result:
    """On Iris: against autograd in both dtypes, and against finite differences."""
    for variant in case.variants:
        subject, names = Manual.from_value_and_grad(variant.by_hand), variant.names()
        for dtype, twin in (float, variant.twin), (np.float32, variant.twin), (float, None):
            inputs = variant.inputs(dtype)
            report = check(subject, inputs, against=twin, wrt=names, raise_exception=False)
            if not report:
                return _doubt(variant, report)
    gap = _gap((variant, variant.inputs()) for variant in case.variants)
    return Result("pass", "equal to autograd and finite differences", gap)


def shapes(case: Case) -> Result:
    """On the shapes and values that `search` draws. The gap is taken once for each shape."""
    drawn: dict[Any, tuple[Variant, Inputs]] = {}
    for variant in case.variants:

        def by_hand(variant: Variant = variant, /, **inputs: Array) -> Any:
            key = variant, *(value.shape for value in inputs.values())
            if key not in drawn:
                drawn[key] = variant, {name: value.copy() for name, value in inputs.items()}
            return variant.by_hand(**inputs)

        subject, names = Manual.from_value_and_grad(by_hand), variant.names()
        report = search(
            subject,
            variant.signature(),
            against=variant.twin,
            wrt=names,
            examples=math.ceil(DRAWS / len(case.variants)),
            raise_exception=False,
        )
        if not report:
            return _doubt(variant, report)
    return Result("pass", f"equal to autograd on {len(drawn)} drawn shapes", _gap(drawn.values()))


def training(case: Case) -> Result:
    return _runs(case.model(), torch_port.from_reference(case.model()), "NumPy and PyTorch")


def cuda_gradients(case: Case) -> Result:
    for variant in case.variants:
        tensors = _tensors(variant, variant.inputs(np.float32), "cpu")
        report = parity(variant.twin, tensors, devices=DEVICES, raise_exception=False)
        if not report:
            return _doubt(variant, report)
    gap = _gap(((variant, variant.inputs()) for variant in case.variants), DEVICES[1])
    return Result("pass", "CPU and CUDA agree", gap)


def cuda_training(case: Case) -> Result:
    cpu, cuda = (torch_port.from_reference(case.model(), device) for device in DEVICES)
    return _runs(cpu, cuda, "CPU and CUDA")


def _runs(model: Classifier, other: Classifier, who: str) -> Result:
    X, y = iris()
    report = compare_training(model.steps(X, y), other.steps(X, y), raise_exception=False)
    if not report:
        return Result(report.verdict, f"{who} on Iris", report=report)
    detail = f"{who} on Iris: {report.figures['steps']} steps, {model.score(X, y):.0%} right"
    return Result("pass", detail, report.figures["drift"], report)


def _doubt(variant: Variant, report: Report) -> Result:
    return Result(report.verdict, str(variant), report=replace(report, subject=str(variant)))


def _tensors(variant: Variant, inputs: Inputs, device: str) -> dict[str, torch.Tensor]:
    return {
        name: torch.tensor(value, device=device, requires_grad=name in variant.names())
        for name, value in inputs.items()
    }


def _gap(examples: Iterable[tuple[Variant, Inputs]], device: str = "cpu") -> float:
    """From hand-derived gradients to autograd's, as a share of the largest entry, or of 1."""
    gaps = []
    for variant, inputs in examples:
        tensors = _tensors(variant, inputs, device)
        variant.twin(**tensors).backward()
        claims = variant.by_hand(**inputs)[1]
        claimed = np.concatenate(list(claims.values()), axis=None)
        true = np.concatenate([read(tensors[name].grad).array for name in claims], axis=None)
        gaps.append(np.abs(claimed - true).max() / np.abs(true).max(initial=1))
    return float(np.max(gaps))
