"""A trained pipeline: all that is needed to go from a user's rows to scores."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from perceptron_tutorial.data.rows import Schema
from reference import MLP, Interactions, LogisticRegression, Perceptron, Standardizer
from reference.activations import sigmoid
from reference.text import BagOfWords, MeanVector
from reference.types import Array, Matrix

CLASSIFIERS: dict[str, Any] = {"perceptron": Perceptron, "logistic": LogisticRegression, "mlp": MLP}


@dataclass
class Model:
    schema: Schema
    text: BagOfWords | MeanVector | None
    standardizer: Standardizer | None
    interactions: Interactions | None
    classifier: Any
    """One of `CLASSIFIERS`, whose classes are 0 and 1."""
    threshold: float = 0.0
    """The score from which a row is called positive."""

    @property
    def kind(self) -> str:
        return next(name for name, kind in CLASSIFIERS.items() if type(self.classifier) is kind)

    @property
    def stated_threshold(self) -> float:
        """As --threshold states it."""
        probability = self._probability(self.threshold)
        return self.threshold if probability is None else probability

    def features(self, inputs: Array) -> Matrix:
        """In the data's own units."""
        return self.text.transform(inputs) if self.text else inputs

    def prepared(self, features: Matrix) -> Matrix:
        """As the classifier takes them."""
        for stage in filter(None, (self.standardizer, self.interactions)):
            features = stage.transform(features)
        return features

    def feature_names(self, columns: Array) -> Array:
        """What these columns of the prepared features stand for."""
        if isinstance(self.text, BagOfWords):
            return self.text.names(columns)
        names = self.text.get_feature_names_out() if self.text else self.schema.input_names
        names = self.interactions.get_feature_names_out(names) if self.interactions else names
        return np.array(names, dtype=object)[columns]

    def scores(self, features: Matrix) -> Array:
        """Each row's logit."""
        with np.errstate(over="ignore", invalid="ignore"):
            scores = self.classifier.decision_function(self.prepared(features))
        if not np.isfinite(scores).all():
            raise ValueError("A score overflowed: the numbers are far beyond those of training.")
        return np.asarray(scores, dtype=np.float64)

    def prediction(self, score: float) -> dict[str, Any]:
        """`probability` is that of the positive class. A perceptron gives none."""
        label = self.schema.classes.names[bool(score >= self.threshold)]
        return {"label": label, "score": float(score), "probability": self._probability(score)}

    def _probability(self, score: float) -> float | None:
        return None if self.kind == "perceptron" else float(sigmoid(np.array(score)))


def threshold_score(kind: str, stated: float) -> float:
    """The score that --threshold stands for."""
    if kind == "perceptron":
        return stated
    if not 0 < stated < 1:
        raise ValueError(f"--threshold must be a probability between 0 and 1, but is {stated:g}.")
    return math.log(stated / (1 - stated))
