"""The classic ways in which a classifier fails without an error, each named with its remedy."""

import math
from itertools import compress

import numpy as np

from perceptron_tutorial.data.rows import Rows
from perceptron_tutorial.model import Model
from reference import Epoch
from reference.text import MeanVector
from reference.types import Array, Matrix

_COIN_TOSS_LOSS = {"cross_entropy": math.log(2), "squared_error": 1 / 8}
_FAR = 20  # standard deviations


def training_warnings(model: Model, history: list[Epoch], stopped: str) -> list[str]:
    warnings = []
    plan = model.classifier.plan()
    chance = _COIN_TOSS_LOSS.get(plan.loss)
    if chance and all(abs(epoch.loss / chance - 1) < 0.01 for epoch in history[-3:]):
        warnings.append(
            f"The loss is stuck at {chance:.3f}, that of a coin toss. The learning rate may be too "
            "low, --l2 too high, or the features of no use to this model (XOR needs --interactions "
            "or --model mlp)."
        )
    if plan.solver == "lbfgs" and stopped == "epochs":
        warnings.append(f"Training had not converged after {len(history)} epochs: raise --epochs.")
    if isinstance(model.text, MeanVector) and model.text.coverage_ < 0.5:
        warnings.append(
            f"Few words were found in the vectors: {model.text.coverage_:.0%} of the tokens. "
            "Are the vectors for this language?"
        )
    return warnings


def prediction_warnings(model: Model, rows: Rows, features: Matrix, scores: Array) -> list[str]:
    warnings = unit_warnings(model, features)
    blank = count_blank(features)
    if blank > (0.1 if model.text else 0.9) * len(rows):
        cause = "they hold no word that the model knows" if model.text else "check --columns"
        warnings.append(
            f"{rows.source}: {blank:,} of {len(rows):,} rows have all-zero features: {cause}."
        )
    positive = scores >= model.threshold
    if positive.min() == positive.max() and rows.y.min() < rows.y.max():
        warnings.append(
            f"{rows.source}: the model predicts one class, "
            f"{model.schema.classes.names[int(positive[0])]}, for every row. The features may not "
            "tell the classes apart, or the --threshold may not suit them."
        )
        return warnings
    for value, name in enumerate(model.schema.classes.names):
        actual, predicted = (np.count_nonzero(y == value) for y in (rows.y, positive))
        if actual >= 10 and 3 * predicted < actual:
            warnings.append(
                f"{rows.source}: the model seldom predicts {name}: for {predicted:,} rows, where "
                f"{actual:,} have that label. If that class is much the smaller, accuracy "
                "flatters the model: train with --threshold auto, or on more of its rows."
            )
    return warnings


def unit_warnings(model: Model, features: Matrix) -> list[str]:
    if model.text or not model.standardizer:
        return []
    with np.errstate(over="ignore"):
        far = np.median(np.abs(model.standardizer.transform(features)), axis=0) > _FAR
    return [
        f"{name} is far outside its range in training. Is it in the same unit? 8% is read as 0.08."
        for name in compress(model.schema.input_names, far)
    ]


def count_blank(features: Matrix) -> int:
    filled = features.any(axis=1) if isinstance(features, np.ndarray) else np.diff(features.indptr)
    return features.shape[0] - int(np.count_nonzero(filled))
