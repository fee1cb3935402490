"""Texts as the mean of their words' vectors."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_matrix

from reference.text.counting import count
from reference.text.tokens import split
from reference.text.transformer import TextTransformer
from reference.text.vectors import WordVectors
from reference.text.weighting import texts_holding
from reference.types import Array
from reference.validation import check_choice

_EMPHATIC = ("!", "?", "...")


@dataclass(eq=False, repr=False)
class MeanVector(TextTransformer):
    """A text is the mean vector of those of its words that have one, or zero if none has."""

    vectors: WordVectors
    _: KW_ONLY
    weighting: str = "count"
    """"count" for the plain mean; "tfidf" weighs each word by tf · log(N / df)."""
    emphasis: bool = False
    """Give "!", "?" and "..." the last unit vector in place of their own."""
    cleaning: str = "glove"

    def fit_transform(self, texts: Iterable[str], y: ArrayLike | None = None) -> Array:
        check_choice("weighting", self.weighting, ("count", "tfidf"))
        check_choice("emphasis", self.emphasis, (False, True))
        if not isinstance(self.vectors, WordVectors):
            raise TypeError(
                "vectors must come from read_vectors(path) or WordVectors(words, matrix), "
                f"but is a {type(self.vectors).__name__}."
            )
        self.vectors_ = _with_emphasis(self.vectors) if self.emphasis else self.vectors
        counts, tokens = self._count(texts)
        if not tokens:
            raise ValueError("The texts hold no words, so there is nothing to learn from.")
        self.coverage_ = float(counts.data.sum(dtype=np.float64) / tokens)
        self.scales_ = np.ones(counts.shape[1])
        if self.weighting == "tfidf":  # a word that training never saw counts as seen once
            self.scales_ = np.log(counts.shape[0] / texts_holding(counts).clip(min=1))
        return self._normalised(counts) @ self.vectors_.matrix

    def transform(self, texts: Iterable[str]) -> Array:
        return self.word_weights(texts) @ self.vectors_.matrix

    def word_weights(self, texts: Iterable[str]) -> csr_matrix:
        """(texts, words): each word's part in each mean. A row sums to 1, or is all zero."""
        self._require_fitted()
        return self._normalised(self._count(texts)[0])

    def load(self, scales: Array) -> Self:
        """Become a fitted transformer, given the `vectors_` and `scales_` of one."""
        if scales.shape != (len(self.vectors.rows),):
            raise ValueError(f"{scales.shape} scales do not fit {self.vectors}.")
        self.vectors_, self.scales_ = self.vectors, scales
        return self

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        self._require_fitted()
        return np.array([f"v{k}" for k in range(self.vectors_.matrix.shape[1])], dtype=object)

    def _count(self, texts: Iterable[str]) -> tuple[csr_matrix, int]:
        tokens = split(texts, self.cleaning, lambda words: map(self.vectors_.row, words))
        no_pairs = np.empty(0, np.int64)
        return count(tokens, len(self.vectors_.rows), no_pairs, np.float32), len(tokens.ids)

    def _normalised(self, counts: csr_matrix) -> csr_matrix:
        counts.data *= self.scales_[counts.indices]
        totals = np.asarray(counts.sum(axis=1)).ravel()
        counts.data /= np.where(totals > 0, totals, 1).repeat(np.diff(counts.indptr))
        return counts


def _with_emphasis(vectors: WordVectors) -> WordVectors:
    missing = [mark for mark in _EMPHATIC if mark not in vectors.rows]
    padded = np.pad(vectors.matrix, [(0, len(missing)), (0, 0)])
    changed = WordVectors([*vectors.rows, *missing], padded)
    rows = [changed.rows[mark] for mark in _EMPHATIC]
    changed.matrix[rows] = 0
    changed.matrix[rows, -1] = 1
    return changed
