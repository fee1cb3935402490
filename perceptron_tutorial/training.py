"""Fitting a pipeline in NumPy, in PyTorch, or in both side by side."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gradcheck.report import Report
from perceptron_tutorial.data.rows import Rows, Schema
from perceptron_tutorial.data.table import MAX_CELLS
from perceptron_tutorial.model import CLASSIFIERS, Model
from perceptron_tutorial.recipes import Options, Pipeline
from perceptron_tutorial.terminal import progress
from reference import ConvergenceWarning, Epoch, Interactions, Standardizer
from reference.types import Array, Matrix


class BackendsDiffer(Exception):
    def __init__(self, report: Report) -> None:
        self.report = report


@dataclass(frozen=True)
class Run:
    model: Model
    rows: Rows
    """Those it was trained on."""
    features: Matrix
    held_out: Rows | None
    history: list[Epoch]
    stopped: str
    comparison: Report | None


def train(pipeline: Pipeline, rows: Rows, schema: Schema, options: Options) -> Run:
    backend = choose_backend(options)
    if pipeline.training.get("shuffle", True):
        rows = rows.in_canonical_order()
    held_out = None
    if options["validation"]:
        rows, held_out = rows.split(options["validation"], options["seed"])
    classifier = CLASSIFIERS[pipeline.model](**pipeline.settings(len(rows)))
    plan = classifier.plan(len(rows))
    model = Model(schema, pipeline.text_features(), None, None, classifier)
    features = _fit_features(model, pipeline, rows)
    validation = held_out and (model.prepared(model.features(held_out.inputs)), held_out.y)

    history: list[Epoch] = []
    total = None if plan.solver == "lbfgs" else plan.epochs  # L-BFGS stops when it has converged
    with progress(f"Training ({pipeline.model}, {backend})", total) as advance:

        def record(epoch: Epoch) -> None:
            history.append(epoch)
            advance(1, f"epoch {epoch.epoch}, loss {epoch.loss:.3f}")

        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            stopped, comparison = _BACKENDS[backend](
                classifier,
                model.prepared(features),
                rows.y,
                options["device"] or "cpu",
                validation=validation,
                callback=record,
            )
    return Run(model, rows, features, held_out, history, stopped, comparison)


def choose_backend(options: Options) -> str:
    device = options["device"]
    backend = options["backend"] or ("numpy" if device in (None, "cpu") else "torch")
    if backend == "numpy" and device not in (None, "cpu"):
        raise ValueError(f"NumPy runs on the CPU: --device {device} needs --backend torch or both.")
    if backend != "numpy":
        from torch_port.rows import check_device

        try:
            check_device(device or "cpu")
        except ValueError:
            raise ValueError(f"--device {device} is not available here: use cpu.") from None
    return backend


def _fit_features(model: Model, pipeline: Pipeline, rows: Rows) -> Matrix:
    features = rows.inputs
    if model.text:
        with progress("Turning the texts into features"):
            features = model.text.fit_transform(rows.inputs, rows.y)
    if pipeline.features.get("standardize"):
        model.standardizer = Standardizer().fit(features)
    if pipeline.features.get("interactions"):
        if features.size * (features.shape[1] + 1) // 2 > MAX_CELLS:
            raise ValueError(f"--interactions would make over {MAX_CELLS:,} cells: use --columns.")
        model.interactions = Interactions().fit(features)
    return features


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


_BACKENDS: dict[str, Callable[..., tuple[str, Report | None]]] = {
    "numpy": _numpy,
    "torch": _torch,
    "both": _both,
}
