"""Text as features: tokens for any script, bags of words and word pairs, and mean word vectors."""

from reference.text.bag import BagOfWords
from reference.text.mean import MeanVector
from reference.text.tokens import tokenize
from reference.text.vectors import WordVectors, read_vectors

__all__ = ["BagOfWords", "MeanVector", "WordVectors", "read_vectors", "tokenize"]
