"""Texts as sparse rows over a vocabulary of words and word pairs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress, repeat
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy.sparse import csr_matrix

from reference.text.cleaning import CLEANINGS
from reference.text.counting import count, distinct_pairs
from reference.text.tokens import Tokens, number_words, split
from reference.text.transformer import TextTransformer
from reference.text.weighting import WEIGHTINGS, column_scales, weigh
from reference.types import Array
from reference.validation import check_choice, check_count


@dataclass(eq=False, repr=False, kw_only=True)
class BagOfWords(TextTransformer):
    """One column per word and, with `pairs`, one per pair of neighbouring words."""

    pairs: bool = True
    weighting: str = "tfidf"
    """"count", "binary", "tfidf", or one of "naive-bayes" and "idf-bayes", which need labels."""
    cleaning: str = "plain"
    """"plain", or a recipe's: "bag-of-words" or "glove"."""
    min_count: int = 1
    """Keep the words and pairs that occur at least this often."""
    max_features: int | None = None
    """Keep this many of the commonest."""
    dtype: DTypeLike = np.float64

    def fit_transform(self, texts: Iterable[str], y: ArrayLike | None = None) -> csr_matrix:
        check_choice("weighting", self.weighting, WEIGHTINGS)
        check_choice("pairs", self.pairs, (False, True))
        check_choice("dtype", np.dtype(self.dtype), (np.float32, np.float64))
        check_count("min_count", self.min_count)
        if self.max_features is not None:
            check_count("max_features", self.max_features)
        counts = self._count(self._learn_vocabulary(texts))
        self.scales_ = column_scales(counts, self.weighting, y)
        return weigh(counts, self.weighting, self.scales_)

    def transform(self, texts: Iterable[str]) -> csr_matrix:
        self._require_fitted()
        column = self.vocabulary_.get
        tokens = split(texts, self.cleaning, lambda words: map(column, words, repeat(-1)))
        return weigh(self._count(tokens), self.weighting, self.scales_)

    def load(self, words: Sequence[str], pair_keys: Array, scales: Array) -> Self:
        """Become a fitted transformer, given one's `vocabulary_`, `pair_keys_` and `scales_`."""
        check_choice("weighting", self.weighting, WEIGHTINGS)
        check_choice("cleaning", self.cleaning, CLEANINGS)
        self.vocabulary_ = dict(zip(words, range(len(words)), strict=True))
        in_order = (np.diff(pair_keys, prepend=-1, append=len(words) ** 2) > 0).all()
        n_scales = 0 if self.weighting in ("count", "binary") else len(words) + len(pair_keys)
        if not (in_order and len(self.vocabulary_) == len(words) and scales.shape == (n_scales,)):
            raise ValueError("The words, pairs and scales do not fit each other.")
        self.pair_keys_, self.scales_ = pair_keys, scales
        return self

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        self._require_fitted()
        return self.names(np.arange(len(self.vocabulary_) + len(self.pair_keys_)))

    def names(self, columns: Array) -> Array:
        """What these columns stand for: "good" or "not good"."""
        words = np.array(list(self.vocabulary_), dtype=object)
        names = np.empty(len(columns), dtype=object)
        single = columns < len(words)
        first, second = np.divmod(self.pair_keys_[columns[~single] - len(words)], len(words))
        names[single], names[~single] = words[columns[single]], words[first] + " " + words[second]
        return names

    def _learn_vocabulary(self, texts: Iterable[str]) -> Tokens:
        """Set `vocabulary_`, from words to columns, and the sorted `pair_keys_` that follow."""
        tokens, numbers = number_words(texts, self.cleaning)
        if not numbers:
            raise ValueError("The texts hold no words, so there is nothing to learn from.")
        keys = counts = np.empty(0, dtype=np.int64)
        if self.pairs:
            keys, counts = distinct_pairs(tokens, len(numbers))
        self.vocabulary_, self.pair_keys_ = numbers, keys
        if self.min_count <= 1 and len(numbers) + len(keys) <= (self.max_features or np.inf):
            return tokens

        # A word is as common as its pairs at least, and wins ties: a kept pair keeps its words.
        counts = np.concatenate([np.zeros(len(numbers), np.intp), counts])
        np.add.at(counts, tokens.ids, 1)
        kept = counts >= self.min_count
        if self.max_features and self.max_features < len(counts):
            least = np.sort(counts)[-self.max_features]
            room = self.max_features - np.count_nonzero(counts > least)
            kept &= counts >= least
            kept[np.flatnonzero(counts == least)[room:]] = False
        if not kept.any():
            raise ValueError(f"No word occurs {self.min_count} times: lower `min_count`.")
        kept_words, kept_pairs = np.split(kept, [len(numbers)])
        columns = np.where(kept_words, kept_words.cumsum() - 1, -1)
        self.vocabulary_ = {word: i for i, word in enumerate(compress(numbers, kept_words))}
        first, second = np.divmod(keys[kept_pairs], len(numbers))
        self.pair_keys_ = columns[first] * len(self.vocabulary_) + columns[second]
        return Tokens(columns.astype(np.int32)[tokens.ids], tokens.offsets)

    def _count(self, tokens: Tokens) -> csr_matrix:
        return count(tokens, len(self.vocabulary_), self.pair_keys_, self.dtype)
