"""From counts to features."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_matrix

from reference.text.tokens import row_blocks
from reference.validation import as_array, check_labels

WEIGHTINGS = ("count", "binary", "tfidf", "naive-bayes", "idf-bayes")
_BLOCK = 200_000  # entries


def column_scales(counts: csr_matrix, weighting: str, y: ArrayLike | None) -> NDArray[np.float64]:
    """What each column is multiplied by; empty where the weighting scales nothing."""
    if weighting in ("count", "binary"):
        return np.empty(0)
    holding = texts_holding(counts)
    idf = np.log((1 + counts.shape[0]) / (1 + holding)) + 1
    if weighting == "tfidf":
        return idf
    ratios = _log_count_ratios(counts, holding, y)
    # The ratio alone trusts the labels of a small file too much; its root with the IDF does not.
    return ratios if weighting == "naive-bayes" else idf * np.sqrt(np.abs(ratios))


def texts_holding(counts: csr_matrix) -> NDArray[np.int64]:
    """Each column's document frequency."""
    totals = np.zeros(counts.shape[1], dtype=np.int64)
    np.add.at(totals, counts.indices, 1)  # bincount would copy the indices
    return totals


def _log_count_ratios(
    counts: csr_matrix, holding: NDArray[np.int64], y: ArrayLike | None
) -> NDArray[np.float64]:
    """log(p / q), where p and q are a feature's smoothed share of each class's features.

    From Wang and Manning, "Baselines and Bigrams" (2012). They add 1 to each count, which swamps
    a small class and makes every rare word speak for it; here the classes share the 2 by size.
    """
    labels = np.empty(0) if y is None else check_labels(y, len(as_array(y)))
    classes = np.unique(labels)
    if labels.shape != counts.shape[:1] or len(classes) != 2:
        raise ValueError(
            f"This weighting needs one label per text, of two classes, but y has {labels.size} "
            f"labels of {len(classes)} classes for {counts.shape[0]} texts."
        )
    positive = np.zeros_like(holding)
    for start, stop in row_blocks(counts.indptr, _BLOCK):
        ends = counts.indptr[start : stop + 1]
        chosen = (labels[start:stop] == classes[1]).repeat(np.diff(ends))
        np.add.at(positive, counts.indices[ends[0] : ends[-1]][chosen], 1)
    share = np.mean(labels == classes[1])
    p, q = 2 * share + positive, 2 * (1 - share) + holding - positive
    return np.log((p / p.sum()) / (q / q.sum()))


def weigh(counts: csr_matrix, weighting: str, scales: NDArray[np.float64]) -> csr_matrix:
    """Turn counts into features, in place."""
    if weighting not in ("count", "tfidf"):
        counts.data[:] = 1
    if not scales.size:
        return counts
    for start, stop in row_blocks(counts.indptr, _BLOCK):
        ends = counts.indptr[start : stop + 1]
        values = counts.data[ends[0] : ends[-1]]
        values *= scales.take(counts.indices[ends[0] : ends[-1]])
        if weighting != "naive-bayes":  # give each row unit length
            sizes = ends[1:] - ends[:-1]
            filled = sizes > 0
            lengths = np.sqrt(np.add.reduceat(values * values, ends[:-1][filled] - ends[0]))
            lengths[lengths == 0] = 1
            values /= lengths.repeat(sizes[filled])
    return counts
