"""Fitting a classifier in NumPy, in PyTorch, or in both side by side."""

from collections.abc import Callable
from typing import Any

from reference.types import Array, Matrix
lazy from gradcheck import Report


class BackendsDiffer(Exception):
    def __init__(self, report: Report) -> None:
        self.report = report


def choose_backend(backend: str | None, device: str | None) -> str:
    backend = backend or ("numpy" if device in (None, "cpu") else "torch")
    if backend == "numpy" and device not in (None, "cpu"):
        raise ValueError(f"NumPy runs on the CPU: --device {device} needs --backend torch or both.")
    if backend != "numpy":
        from torch_port.rows import check_device

        try:
            check_device(device or "cpu")
        except ValueError:
            raise ValueError(f"--device {device} is not available here: use cpu.") from None
    return backend


def _numpy(classifier: Any, X: Matrix, y: Array, device: str, **fit: Any) -> tuple[str, None]:
    return classifier.fit(X, y, **fit).stopped_, None


def _torch(classifier: Any, X: Matrix, y: Array, device: str, **fit: Any) -> tuple[str, None]:
    import torch_port

    twin = torch_port.from_reference(classifier, device=device).fit(X, y, **fit)
    classifier.load(twin.parameters_)
    return twin.stopped_, None


def _both(classifier: Any, X: Matrix, y: Array, device: str, **fit: Any) -> tuple[str, Report]:
    from gradcheck import compare_training
    from torch_port import SideBySide

    runs = SideBySide(classifier, X, y, device=device, **fit)
    report = compare_training(runs.numpy, runs.torch, raise_exception=False)
    if not report:
        raise BackendsDiffer(report)
    return classifier.stopped_, report


BACKENDS: dict[str, Callable[..., tuple[str, Report | None]]] = {
    "numpy": _numpy,
    "torch": _torch,
    "both": _both,
}
"""Each fits the classifier, and returns why it stopped and how the backends compared."""
