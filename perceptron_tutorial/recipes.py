"""From a recipe and the user's options to untrained features and a model's settings."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from perceptron_tutorial.model import CLASSIFIERS, threshold_score
from perceptron_tutorial.threshold import FOLDS
from perceptron_tutorial.vectors import cached_vectors
from reference.text import BagOfWords, MeanVector
from reference.types import Array

Options = Mapping[str, Any]


@dataclass(frozen=True)
class Recipe:
    about: str
    model: str
    features: Options
    """Every feature option that it takes, with the default."""
    training: Mapping[str, Options]
    """For each model, the settings that differ from that model's own defaults."""
    weighted: Collection[str] = ()
    """The models that rank rows better with balanced weights, where the classes are unequal."""


_SPARSE_TRAINING: Mapping[str, Options] = {
    "perceptron": {"average": True, "stop_when_perfect": False, "visits": 60_000},
    "mlp": {"hidden": [16], "visits": 40_000},
}
_VECTOR_TRAINING: Mapping[str, Options] = {
    "perceptron": {"average": True, "visits": 200_000},
    "logistic": {"C": 0.03},
    "mlp": {"hidden": [32], "l2": 0.003, "visits": 400_000},
}
RECIPES = {
    "text": Recipe(
        "words and word pairs",
        "logistic",
        {"weighting": "idf-bayes", "pairs": True, "min_count": 1, "max_features": 400_000},
        _SPARSE_TRAINING,
        weighted=("perceptron", "mlp"),
    ),
    "bag-of-words": Recipe(
        "the bag-of-words recipe",
        "perceptron",
        {"weighting": "binary", "pairs": False, "min_count": 5, "max_features": 5000},
        _SPARSE_TRAINING,
        weighted=("perceptron", "mlp"),
    ),
    "glove": Recipe(
        "the glove recipe",
        "logistic",
        {"vectors": None, "weighting": "count", "emphasis": False, "standardize": True},
        _VECTOR_TRAINING,
    ),
    "numbers": Recipe(
        "a table of numbers", "logistic", {"standardize": True, "interactions": False}, {}
    ),
}
_FEATURE_OPTIONS = {name for recipe in RECIPES.values() for name in recipe.features}
_TRAINING_OPTIONS = {name for kind in CLASSIFIERS.values() for name in kind().get_params()}
_DESCENT_OPTIONS = {"learning_rate", "decay", "clip", "average", "batch_size"}
_UNEQUAL = 1.1  # rows of the larger class for each of the smaller
_MLP_VOCABULARY = 20_000  # each step of Adam touches every weight
_C = {"idf-bayes": 30, "tfidf": 10, "naive-bayes": 0.1, "binary": 0.1, "count": 0.1}
"""Logistic regression's C, which has to suit the size of a bag's features."""


@dataclass(frozen=True)
class Pipeline:
    """What to train."""

    recipe: str
    model: str
    features: Options
    training: Options
    """The model's settings, and two that depend on the number of rows: `C` stands for `l2`, and
    `visits`, the rows to see in all, for `epochs`. A large file overfits in fewer epochs."""
    threshold: float | Literal["auto"] | None
    """A score, or "auto" to cross-validate one. None leaves it to `for_classes`."""

    def for_classes(self, y: Array) -> Pipeline:
        """With the class weights and the kind of threshold that these labels call for."""
        counts = np.bincount(y)
        unequal, too_few = counts.max() > _UNEQUAL * counts.min(), counts.min() < FOLDS
        if self.threshold == "auto" and too_few:
            raise ValueError(f"--threshold auto needs {FOLDS} training rows of each class.")
        weights, threshold = self.training.get("class_weight"), self.threshold
        # A user's own weights say what each mistake costs, which a threshold would undo.
        if unequal and threshold in (None, "auto") and weights in (None, "balanced"):
            threshold = None if too_few else "auto"
            if too_few or self.model in RECIPES[self.recipe].weighted:
                weights = "balanced"
        if isinstance(weights, tuple):  # a mean of 1 leaves C as it is
            weights = dict(enumerate(weights / np.average(weights, weights=counts)))
        training = {**self.training, "class_weight": None if weights == "none" else weights}
        return replace(self, training=training, threshold=threshold or 0.0)

    def text_features(self) -> BagOfWords | MeanVector | None:
        settings = dict(self.features)
        if self.recipe == "glove":
            del settings["standardize"]
            return MeanVector(cached_vectors(settings.pop("vectors")), **settings)
        if self.recipe == "numbers":
            return None
        cleaning = "plain" if self.recipe == "text" else self.recipe
        return BagOfWords(cleaning=cleaning, dtype=np.float32, **settings)

    def settings(self, n_rows: int) -> Options:
        settings = dict(self.training)
        if C := settings.pop("C", None):
            settings["l2"] = 1 / (C * n_rows)
        if visits := settings.pop("visits", None):
            settings.setdefault("epochs", min(max(math.ceil(visits / n_rows), 2), 30))
        return settings


def choose(options: Options, is_text: bool) -> Pipeline:
    """An option that would have no effect is an error."""
    given = {name: value for name, value in options.items() if value is not None}
    name = given.get("recipe", "glove" if "vectors" in given else "text")
    if not is_text and name != "text":
        raise ValueError(f"The {name} recipe reads text, but the data is a table of numbers.")
    if name == "glove" and "vectors" not in given:
        raise ValueError("The glove recipe needs --vectors FILE, such as glove.6B.100d.txt.")
    if "C" in given and "l2" in given:
        raise ValueError("-C and --l2 set the same thing: give one of them.")
    name = name if is_text else "numbers"
    recipe = RECIPES[name]
    model = given.get("model", recipe.model)
    features = _picked(given, _FEATURE_OPTIONS, recipe.features, recipe.about)
    defaults = CLASSIFIERS[model]().get_params()
    training = _picked(given, _TRAINING_OPTIONS, defaults, f"--model {model}")

    descent = sorted(option for option in _DESCENT_OPTIONS if training.get(option))
    if training.get("solver") == "lbfgs" and descent:
        raise ValueError(f"`{descent[0]}` does not apply to --solver lbfgs: choose sgd or adam.")
    if model == "mlp" and name == "text":
        features.setdefault("max_features", _MLP_VOCABULARY)
    if model == "logistic" and descent:
        training.setdefault("solver", "sgd")
    if model == "logistic" and training.get("solver", "lbfgs") != "lbfgs":
        training.setdefault("epochs", 100)
    features = {**recipe.features, **features}
    training = {**recipe.training.get(model, {}), **training, "random_state": given["seed"]}
    if model == "logistic" and "pairs" in features:
        training["C"] = _C[features["weighting"]]
    training["C"] = None if "l2" in given else given.get("C", training.get("C"))
    threshold = given.get("threshold")
    if isinstance(threshold, float):
        threshold = threshold_score(model, threshold)
    return Pipeline(name, model, features, training, threshold)


def _picked(given: Options, names: set[str], allowed: Options, owner: str) -> dict[str, Any]:
    picked = {name: value for name, value in given.items() if name in names}
    if unused := sorted(picked.keys() - allowed.keys()):
        raise ValueError(f"`{unused[0]}` does not apply to {owner}.")
    return picked
