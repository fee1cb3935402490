"""What the text transformers have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Self

from numpy.typing import ArrayLike

from reference.errors import not_fitted
from reference.estimator import Estimator
from reference.types import Matrix


class TextTransformer(Estimator, ABC):
    def fit(self, texts: Iterable[str], y: ArrayLike | None = None) -> Self:
        self.fit_transform(texts, y)
        return self

    @abstractmethod
    def fit_transform(self, texts: Iterable[str], y: ArrayLike | None = None) -> Matrix: ...

    def _require_fitted(self) -> None:
        if not hasattr(self, "scales_"):
            raise not_fitted(self)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, TransformerTags

        tags = super().__sklearn_tags__()
        tags.input_tags = InputTags(two_d_array=False, string=True)
        tags.transformer_tags = TransformerTags(preserves_dtype=[])
        return tags
