"""Measures of a two-class prediction.

`positive` names the positive label. By default it is the greater of the two, as in the models.
A ratio with nothing to divide by, such as precision without a positive prediction, is 0.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from reference.types import Array
from reference.validation import as_array, check_labels


def confusion_matrix(y: ArrayLike, predicted: ArrayLike, *, positive: Any = None) -> Array:
    """[[true negatives, false positives], [false negatives, true positives]]"""
    truth, guess = _as_booleans(positive, y, predicted)
    return np.bincount(2 * truth + guess, minlength=4).reshape(2, 2)


def accuracy(y: ArrayLike, predicted: ArrayLike) -> float:
    (truth, guess), _ = _labels(y, predicted)
    return float(np.mean(truth == guess))


def precision(y: ArrayLike, predicted: ArrayLike, *, positive: Any = None) -> float:
    """The share of positive predictions that are right."""
    (_, false_positives), (_, hits) = confusion_matrix(y, predicted, positive=positive)
    return _ratio(hits, hits + false_positives)


def recall(y: ArrayLike, predicted: ArrayLike, *, positive: Any = None) -> float:
    """The share of positive rows that were found."""
    _, (misses, hits) = confusion_matrix(y, predicted, positive=positive)
    return _ratio(hits, hits + misses)


def f1(y: ArrayLike, predicted: ArrayLike, *, positive: Any = None) -> float:
    """The harmonic mean of precision and recall."""
    (_, false_positives), (misses, hits) = confusion_matrix(y, predicted, positive=positive)
    return _ratio(2 * hits, 2 * hits + false_positives + misses)


def roc_auc(y: ArrayLike, scores: ArrayLike, *, positive: Any = None) -> float:
    """The chance that a positive row outscores a negative one, a tie counting half."""
    (truth,) = _as_booleans(positive, y)
    values = as_array(scores).astype(np.float64)
    if values.shape != truth.shape or np.isnan(values).any():
        raise ValueError(f"scores must be {len(truth)} numbers without NaN, one for each label.")
    if truth.all() or not truth.any():
        raise ValueError("ROC AUC needs rows of both classes, but y has only one.")
    negatives, positives = np.sort(values[~truth]), np.sort(values[truth])
    beaten = np.searchsorted(negatives, positives, side="left")
    beaten_or_tied = np.searchsorted(negatives, positives, side="right")
    return float((beaten + beaten_or_tied).mean() / 2 / len(negatives))


def _ratio(part: int, whole: int) -> float:
    return float(part / whole) if whole else 0.0


def _labels(*columns: ArrayLike) -> tuple[list[Array], set[Any]]:
    n = np.size(columns[0])
    if n == 0:
        raise ValueError("y is empty: there is nothing to measure.")
    arrays = [check_labels(column, n) for column in columns]
    labels = {label for array in arrays for label in np.unique(array).tolist()}
    if len(labels) > 2 or len({isinstance(label, str) for label in labels}) > 1:
        raise ValueError(
            "Labels and predictions must use the same two classes, but hold "
            f"{sorted(labels, key=str)[:6]}."
        )
    return arrays, labels


def _as_booleans(positive: Any, *columns: ArrayLike) -> list[Array]:
    arrays, labels = _labels(*columns)
    if positive is None:
        if len(labels) == 1 and not labels <= {-1, 0, 1}:
            raise ValueError(f"Only the label {labels.pop()!r} occurs: name the `positive` one.")
        positive = max(labels) if len(labels) == 2 else 1
    elif len(labels) == 2 and positive not in labels:
        raise ValueError(f"positive must be one of {sorted(labels)}, but is {positive!r}.")
    return [array == positive for array in arrays]
