"""Fitting a pipeline to rows: its features, its classifier and its threshold."""

import warnings
from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np

from perceptron_tutorial.backends import BACKENDS, choose_backend
from perceptron_tutorial.data.rows import Rows, Schema
from perceptron_tutorial.data.table import MAX_CELLS
from perceptron_tutorial.model import CLASSIFIERS, Model
from perceptron_tutorial.recipes import Options, Pipeline
from perceptron_tutorial.terminal import note, progress
from perceptron_tutorial.threshold import FOLDS, cross_validated
from reference import ConvergenceWarning, Epoch, Interactions, Standardizer
from reference.text import BagOfWords, MeanVector
from reference.types import Array, Matrix
lazy from gradcheck import Report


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
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # `stopped` tells
        return _train(pipeline, rows, schema, options)


def _train(pipeline: Pipeline, rows: Rows, schema: Schema, options: Options) -> Run:
    backend = choose_backend(options["backend"], options["device"])
    if pipeline.training.get("shuffle", True):
        rows = rows.in_canonical_order()
    held_out = None
    if options["validation"]:
        rows, held_out = rows.split(options["validation"], options["seed"])
    pipeline = pipeline.for_classes(rows.y)
    text = pipeline.text_features()
    with progress("Turning the texts into features") if text else nullcontext():
        model, features = _untrained(pipeline, schema, text, rows)
    plan = model.classifier.plan()

    history: list[Epoch] = []
    total = None if plan.solver == "lbfgs" else plan.epochs  # L-BFGS stops when it has converged
    with progress(f"Training ({pipeline.model}, {backend})", total) as advance:

        def record(epoch: Epoch) -> None:
            history.append(epoch)
            advance(1, f"epoch {epoch.epoch}, loss {epoch.loss:.3f}")

        stopped, comparison = BACKENDS[backend](
            model.classifier,
            model.prepared(features),
            rows.y,
            options["device"] or "cpu",
            validation=_validation(model, held_out),
            callback=record,
        )
    if isinstance(pipeline.threshold, float):
        model.threshold = pipeline.threshold
    else:
        _choose_threshold(model, pipeline, rows, held_out, options["seed"])
    return Run(model, rows, features, held_out, history, stopped, comparison)


def _untrained(
    pipeline: Pipeline, schema: Schema, text: BagOfWords | MeanVector | None, rows: Rows
) -> tuple[Model, Matrix]:
    """A model in which all but the classifier is fitted to the rows, and their features."""
    classifier = CLASSIFIERS[pipeline.model](**pipeline.settings(len(rows)))
    classifier.plan()  # refuses a bad setting before the slow part
    model = Model(schema, text, None, None, classifier)
    features = text.fit_transform(rows.inputs, rows.y) if text else rows.inputs
    if pipeline.features.get("standardize"):
        model.standardizer = Standardizer().fit(features)
    if pipeline.features.get("interactions"):
        if features.size * (features.shape[1] + 1) // 2 > MAX_CELLS:
            raise ValueError(f"--interactions would make over {MAX_CELLS:,} cells: use --columns.")
        model.interactions = Interactions().fit(features)
    return model, features


def _validation(model: Model, held_out: Rows | None) -> tuple[Matrix, Array] | None:
    return (model.prepared(model.features(held_out.inputs)), held_out.y) if held_out else None


def _choose_threshold(
    model: Model, pipeline: Pipeline, rows: Rows, held_out: Rows | None, seed: int
) -> None:
    """In NumPy, whatever the backend. The held-out rows only judge patience, as in training."""

    def fit_and_score(seen: Rows, unseen: Rows) -> Array:
        text = model.text and replace(model.text)  # its settings, and nothing that it has learnt
        trial, features = _untrained(pipeline, model.schema, text, seen)
        validation = _validation(trial, held_out) if trial.classifier.patience else None
        trial.classifier.fit(trial.prepared(features), seen.y, validation=validation)
        advance(1, "")
        return trial.scores(trial.features(unseen.inputs))

    with progress("Cross-validating the threshold", FOLDS) as advance:
        try:
            model.threshold = cross_validated(rows, fit_and_score, seed)
        except ValueError as error:
            raise ValueError(f"On a part of the rows: {error} Or give a --threshold.") from None
    (negative, positive), counts = model.schema.classes.names, np.bincount(rows.y)
    unit = "score" if model.kind == "perceptron" else "probability"
    note(
        f"With {counts[0]:,} rows of {negative} and {counts[1]:,} of {positive}, a row is called "
        f"{positive} from a {unit} of {model.stated_threshold:.6g}. --threshold overrules this."
    )
