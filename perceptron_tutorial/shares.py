"""Splitting a score exactly into a baseline and each word's, pair's or column's share."""

from typing import Any, NamedTuple

import numpy as np

from perceptron_tutorial.model import Model
from reference.activations import ACTIVATIONS
from reference.parameters import layers
from reference.text import BagOfWords, MeanVector
from reference.types import Array


class Shares(NamedTuple):
    """baseline + sum(values) is the score."""

    baseline: float
    names: list[str]
    values: Array


def shares(model: Model, inputs: Array) -> Shares:
    """For one row. The largest share comes first."""
    x = model.prepared(model.features(inputs))
    sparse = isinstance(model.text, BagOfWords)
    columns, x = (x.indices, x.data) if sparse else (np.arange(x.shape[1]), x[0])
    baseline, slopes = _secants(model.classifier, x, columns)
    names, values = model.feature_names(columns), x * slopes
    if isinstance(model.text, MeanVector):
        # The weights sum to 1, so (mean - centre) / spread is the same mean of each word's own.
        weights = model.text.word_weights(inputs)
        if not weights.data.any():
            return Shares(baseline, ["(no known word)"], values.sum(keepdims=True))
        vectors = model.prepared(model.text.vectors_.matrix[weights.indices])
        names = np.array(list(model.text.vectors_.rows), dtype=object)[weights.indices]
        values = weights.data * (vectors @ slopes)
    order = np.argsort(-np.abs(values), kind="stable")
    return Shares(baseline, names[order].tolist(), values[order])


def _secants(classifier: Any, x: Array, columns: Array) -> tuple[float, Array]:
    """z(0), and slopes with z(x) = z(0) + slopes @ x, where x fills these columns.

    One unit's slopes are its weights. In an MLP, each hidden unit's slope is taken between its two
    inputs and not at one of them, which makes the chain rule exact (DeepLIFT's rescale rule).
    """
    activate, _ = ACTIVATIONS[classifier.plan().activation]
    (W, b), *later = layers(classifier.parameters_)
    chain = [W[:, columns].astype(np.float64)]
    at_zero, at_x = b.astype(np.float64), chain[0] @ x + b
    for W, b in later:
        run, rise = at_x - at_zero, activate(at_x) - activate(at_zero)
        chain.append(W * np.divide(rise, run, out=np.zeros_like(run), where=run != 0))
        at_zero, at_x = W @ activate(at_zero) + b, W @ activate(at_x) + b
    slopes = np.ones(1)
    for W in reversed(chain):
        slopes = slopes @ W
    return float(at_zero[0]), slopes
