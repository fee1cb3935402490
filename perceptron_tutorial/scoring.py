"""How well a model does on labelled rows, as plain data and as tables."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from perceptron_tutorial.data.rows import Rows
from perceptron_tutorial.diagnosis import prediction_warnings
from perceptron_tutorial.model import Model
from perceptron_tutorial.terminal import print_table
from reference import metrics
from reference.types import Array, Matrix

_MEASURES = {
    "accuracy": "accuracy",
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
    "roc_auc": "ROC AUC",
}


@dataclass(frozen=True)
class Scored:
    rows: Rows
    classes: tuple[str, str]
    scores: Array
    threshold: float
    warnings: list[str]

    @property
    def predicted(self) -> Array:
        return (self.scores >= self.threshold).astype(np.int8)

    @property
    def confusion(self) -> Array:
        return metrics.confusion_matrix(self.rows.y, self.predicted)

    def measures(self) -> dict[str, Any]:
        y, predicted = self.rows.y, self.predicted
        return {
            "rows": len(y),
            "accuracy": metrics.accuracy(y, predicted),
            "precision": metrics.precision(y, predicted),
            "recall": metrics.recall(y, predicted),
            "f1": metrics.f1(y, predicted),
            "roc_auc": metrics.roc_auc(y, self.scores) if y.min() < y.max() else None,
            "classes": self.classes,
            "confusion_matrix": self.confusion.tolist(),
        }

    def mistakes(self, most: int) -> list[dict[str, Any]]:
        """The wrong rows that the model was surest of."""
        wrong = np.flatnonzero(self.predicted != self.rows.y)
        worst = wrong[
            np.argsort(-np.abs(self.scores[wrong] - self.threshold), kind="stable")[:most]
        ]
        picked = self.rows.take(worst)
        found = zip(
            picked.places.tolist(),
            picked.y,
            self.scores[worst],
            picked.inputs.tolist(),
            strict=True,
        )
        return [
            {"place": place, "label": self.classes[y], "score": float(score), "input": value}
            for place, y, score, value in found
        ]


def score(model: Model, rows: Rows, features: Matrix | None = None) -> Scored:
    features = model.features(rows.inputs) if features is None else features
    scores = model.scores(features)
    warnings = prediction_warnings(model, rows, features, scores)
    return Scored(rows, model.schema.classes.names, scores, model.threshold, warnings)


def print_scores(parts: dict[str, Scored], mistakes: int) -> None:
    """The metrics of each part, then the last part's confusion matrix and worst mistakes."""
    name, last = [*parts.items()][-1]
    rows = []
    for part, scored in parts.items():
        found = scored.measures()
        cells = ["-" if found[key] is None else f"{found[key]:.2%}" for key in _MEASURES]
        rows.append([part, f"{found['rows']:,}", *cells])
    header = ["", "rows", *_MEASURES.values()]
    print_table(f"Metrics (the positive class is {last.classes[1]})", header, rows, "lrrrrrr")

    counts = [[f"{count:,}" for count in row] for row in last.confusion]
    rows = [[f"actual {label}", *row] for label, row in zip(last.classes, counts, strict=True)]
    header = ["", *(f"predicted {label}" for label in last.classes)]
    print_table(f"Confusion matrix ({name})", header, rows, "lrr")

    if worst := last.mistakes(mistakes):
        rows = [
            [m["place"], m["label"], f"{m['score']:+.3f}", str(m["input"])[:200]] for m in worst
        ]
        print_table("Worst mistakes", [last.rows.unit, "label", "score", "begins"], rows, "rlrl")
