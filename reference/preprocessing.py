"""Transformers for numeric features: z-scores, and products of pairs."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from reference.estimator import Estimator, column_names
from reference.types import Array, Matrix
from reference.validation import check_features, is_sparse


class _Transformer(Estimator, ABC):
    def fit(self, X: Any, y: object = None) -> Self:
        names, X = column_names(X), _dense(check_features(X))
        self._learn(X)
        self._remember_features(X.shape[1], names)
        return self

    def transform(self, X: Any) -> Array:
        return self._apply(_dense(self._known_features(X)))

    def fit_transform(self, X: Any, y: object = None) -> Array:
        return self.fit(X).transform(X)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        self._require_fitted()
        if input_features is None:
            numbered = [f"x{k}" for k in range(self.n_features_in_)]
            input_features = getattr(self, "feature_names_in_", numbered)
        names = np.array(input_features, dtype=object)
        if names.shape != (self.n_features_in_,):
            raise ValueError(f"input_features should have length equal to {self.n_features_in_}.")
        return names

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import TransformerTags

        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags(preserves_dtype=["float64", "float32"])
        tags.input_tags.sparse = False
        return tags

    @abstractmethod
    def _learn(self, X: Array) -> None: ...

    @abstractmethod
    def _apply(self, X: Array) -> Array: ...


class Standardizer(_Transformer):
    """(x - mean_) / scale_, by the training rows' statistics. A constant column has scale 1."""

    def load(self, mean: ArrayLike, scale: ArrayLike) -> Self:
        """Become a fitted transformer, from the `mean_` and `scale_` of one."""
        mean, scale = np.array(mean, dtype=np.float64), np.array(scale, dtype=np.float64)
        if mean.ndim != 1 or mean.shape != scale.shape:
            raise ValueError(f"mean {mean.shape} and scale {scale.shape} must be equal vectors.")
        if not (np.isfinite([mean, scale]).all() and (scale > 0).all()):
            raise ValueError("mean and scale must be finite, and scale above 0.")
        self.mean_, self.scale_ = mean, scale
        self._remember_features(len(mean))
        return self

    def inverse_transform(self, X: Any) -> Array:
        X = _dense(self._known_features(X))
        return (X * self.scale_ + self.mean_).astype(X.dtype, copy=False)

    def _learn(self, X: Array) -> None:
        self.mean_ = X.mean(axis=0, dtype=np.float64)
        with np.errstate(over="ignore"):
            spread = X.std(axis=0, dtype=np.float64)
        for k in np.flatnonzero((spread == np.inf) | (spread < 1e-150)):  # squares out of range
            size = float(np.abs(X[:, k]).max()) or 1.0
            spread[k] = size * (X[:, k] / size).std(dtype=np.float64)
        # The mean of equal numbers rounds, so their computed spread need not be zero.
        varies = (X[0] != X).any(axis=0) & (spread > 0)
        self.scale_ = np.where(varies, spread, 1.0)

    def _apply(self, X: Array) -> Array:
        return ((X - self.mean_) / self.scale_).astype(X.dtype, copy=False)


class Interactions(_Transformer):
    """The features, then the product of each pair: x1, x2, x1*x2."""

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        names = super().get_feature_names_out(input_features)
        left, right = self._pairs
        return np.concatenate([names, names[left] + "*" + names[right]])

    def _learn(self, X: Array) -> None:
        self._pairs = np.triu_indices(X.shape[1], k=1)

    def _apply(self, X: Array) -> Array:
        left, right = self._pairs
        return np.hstack([X, X[:, left] * X[:, right]])


def _dense(X: Matrix) -> Array:
    if is_sparse(X):
        raise TypeError("This transformer's result is dense, so X cannot be sparse: use toarray().")
    return X
