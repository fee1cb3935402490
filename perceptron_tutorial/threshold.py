"""The score from which a row is called positive, chosen so that a rare class is found.

A model fitted to unequal classes still ranks rows well, but at a score of 0 it seldom names the
rare class. Its scores on its own training rows are too sure to show this, so the threshold is
chosen on rows that the model, features included, has not seen.
"""

from collections.abc import Callable

import numpy as np

from perceptron_tutorial.data.rows import Rows
from reference import LogisticRegression
from reference.types import Array

FOLDS = 5
_ENOUGH = 1000
"""Once this many rows of the rare class are scored, further folds hardly move the threshold."""


def cross_validated(rows: Rows, fit_and_score: Callable[[Rows, Rows], Array], seed: int) -> float:
    """`fit_and_score(seen, unseen)` trains a new model on the first and scores the second."""
    order = np.lexsort([np.random.default_rng(seed).random(len(rows)), rows.y])
    folds = order.argsort() % FOLDS  # each class is dealt out in turn
    y, scores = np.empty(0, np.int8), np.empty(0)
    for fold in range(FOLDS):
        unseen = rows.take(folds == fold)
        scores = np.append(scores, fit_and_score(rows.take(folds != fold), unseen))
        y = np.append(y, unseen.y)
        if np.bincount(y).min() >= _ENOUGH:
            break
    return best_threshold(scores, y)


def best_threshold(scores: Array, y: Array) -> float:
    """The cut at which the mean of the two classes' F1 is expected to be highest.

    The rare class's F1 alone would, on weak features, be highest by naming it for nearly every row.
    """
    order = scores.argsort()
    scores, y = scores[order], y[order]
    below = np.flatnonzero(np.diff(scores)) + 1  # how many rows each possible cut calls negative
    if not below.size:
        return 0.0
    chances = _chances(scores, y)
    n, positives, missed = len(y), chances.sum(), chances.cumsum()[below - 1]
    # A class's F1 is 2 hits / (rows that have it + rows that are given it).
    positive_f1 = 2 * (positives - missed) / (positives + n - below)
    negative_f1 = 2 * (below - missed) / (n - positives + below)
    cut = below[np.argmax(positive_f1 + negative_f1)]
    return float(scores[cut - 1 : cut + 1].mean())


def _chances(scores: Array, y: Array) -> Array:
    """Each row's chance of being positive, by a sigmoid of its score (Platt, 1999).

    Counting with these in place of the labels keeps a few lucky rows from deciding the cut.
    """
    z = ((scores - scores.mean()) / scores.std())[:, None]
    unit = LogisticRegression(l2=0.01 / len(y)).fit(z, y)
    return unit.predict_proba(z)[:, 1] if unit.coef_.item() > 0 else np.full(len(y), y.mean())
