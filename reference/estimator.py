"""scikit-learn's conventions for models and transformers, without importing it."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from reference.errors import not_fitted
from reference.types import Array, Matrix
from reference.validation import check_features


@dataclass(eq=False, repr=False, kw_only=True)
class Estimator:
    """A subclass is a dataclass whose fields are its settings. `fit` sets names ending in `_`."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **settings: Any) -> Self:
        known = self.get_params()
        for name, value in settings.items():
            if name not in known:
                raise ValueError(
                    f"{type(self).__name__} has no setting {name!r}. It has {', '.join(known)}."
                )
            setattr(self, name, value)
        return self

    def __repr__(self) -> str:
        changed = [
            f"{field.name}={getattr(self, field.name)!r}"
            for field in fields(self)
            if repr(getattr(self, field.name)) != repr(field.default)
        ]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags

        return Tags(None, TargetTags(required=False), input_tags=InputTags(sparse=True))

    def _remember_features(self, count: int, names: Array | None = None) -> None:
        self.n_features_in_ = count
        vars(self).pop("feature_names_in_", None)
        if names is not None:
            self.feature_names_in_ = names

    def _require_fitted(self) -> None:
        if not hasattr(self, "n_features_in_"):
            raise not_fitted(self)

    def _known_features(self, X: Any) -> Matrix:
        """X, checked, if it has the columns that `fit` saw."""
        self._require_fitted()
        check_column_names(X, getattr(self, "feature_names_in_", None))
        X = check_features(X)
        if X.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return X


def column_names(X: Any) -> Array | None:
    """The names of a data frame's columns."""
    columns = list(getattr(X, "columns", []))
    named = columns and all(isinstance(name, str) for name in columns)
    return np.array(columns, dtype=object) if named else None


def check_column_names(X: Any, known: Array | None) -> None:
    names = column_names(X)
    if names is not None and known is not None and not np.array_equal(names, known):
        raise ValueError(
            f"X has the columns {list(names)}, but training had {list(known)}: "
            "select those, in that order."
        )
