"""What a two-class model does in either backend: labels, `fit`, `steps` and `predict`."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from reference.estimator import Estimator, check_column_names, column_names
from reference.loop import Epoch, Learner, train
from reference.parameters import draw, layers, shapes
from reference.plan import Plan
from reference.types import Array, Data, Matrix, Parameters, Step
from reference.validation import (
    check_count,
    check_features,
    check_labels,
    check_parameters,
    check_sample_weight,
    check_training_data,
    is_positive,
)
from reference.weights import class_factors, weighted


class Task(NamedTuple):
    data: Data
    plan: Plan
    classes: Array
    class_factors: Array
    total_weight: float
    column_names: Array | None


@dataclass(eq=False, repr=False, kw_only=True)
class Classifier(Estimator, ABC):
    """`reference.settings` supplies each model's settings, and a backend its mathematics."""

    random_state: Any = 0
    """Seeds the initial weights and the order of the rows. None draws a fresh seed."""

    class_weight: Mapping[Any, float] | str | None = None
    """A weight for each label, 1 if left out. "balanced" gives both classes the same total."""

    _weight_seen = float(sys.maxsize)  # until `fit`, an L2 term of 1/rows counts as none

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        validation: tuple[Any, ...] | None = None,
        callback: Callable[[Epoch], object] | None = None,
        start: Mapping[str, ArrayLike] | None = None,
    ) -> Self:
        """Train on rows X with labels y, which may be any two values.

        A row with a `sample_weight` of 2 counts in the loss as that row twice.
        `validation`, (X, y) or (X, y, sample_weight), is scored each epoch and judges `patience`.
        `callback` receives each epoch's line of history. `start` gives the initial parameters.
        """
        with np.errstate(over="ignore", invalid="ignore"):  # the loop reports divergence
            for _ in self._train(X, y, False, sample_weight, validation, callback, start):
                pass
        return self

    def steps(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, **options: Any
    ) -> Iterator[Step]:
        """`fit`, one update at a time, as a run for `gradcheck.compare_training`.

        It takes the options of `fit`. The arrays of a step are the caller's to keep, and the model
        is fitted once the run ends.
        """
        return self._train(X, y, True, sample_weight, **options)

    def decision_function(self, X: Any) -> Array:
        """Each row's logit z. From 0 up it stands for `classes_[1]`."""
        return self._logits(self._known_features(X))

    def predict(self, X: Any) -> Array:
        positive = self.decision_function(X) >= 0
        return self.classes_[positive.astype(np.intp)]

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Accuracy. A label that `fit` did not see is an error, never a silent miss."""
        predicted = self.decision_function(X) >= 0
        right = is_positive(check_labels(y, len(predicted)), self.classes_) == predicted
        return float(np.average(right, weights=check_sample_weight(sample_weight, len(right))))

    def initialize(self, n_features: int, dtype: DTypeLike = np.float64) -> Self:
        """Take the initial weights that `fit` would draw, and the classes 0 and 1."""
        rng = np.random.default_rng(self.random_state)
        return self.load(self._draw(check_count("n_features", n_features), rng, dtype))

    def load(self, parameters: Mapping[str, ArrayLike], classes: ArrayLike = (0, 1)) -> Self:
        """Become a fitted model, from the `parameters_` and `classes_` of one."""
        self.plan()
        checked, classes = check_parameters(parameters, self._hidden()), np.array(classes)
        if classes.shape != (2,) or classes[0] == classes[1]:
            raise ValueError(f"classes must be two different labels, but is {classes.tolist()}.")
        self._store(checked)
        self.classes_ = classes
        self._remember_features(layers(checked)[0][0].shape[1])
        return self

    @property
    def parameters_(self) -> Parameters:
        """The fitted weights and biases, as NumPy arrays by name."""
        self._require_fitted()
        return self._stored()

    def task(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Task:
        """What `fit` makes of its arguments and the settings, before it trains."""
        data, classes = check_training_data(X, y)
        factors = class_factors(self.class_weight, data, classes, sample_weight)
        data, total = weighted(data, factors, sample_weight)
        return Task(data, self.plan(len(data.y), total), classes, factors, total, column_names(X))

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags

        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier"
        tags.classifier_tags = ClassifierTags(multi_class=False)
        tags.target_tags.required = True
        return tags

    def _train(
        self,
        X: Any,
        y: Any,
        watch: bool,
        sample_weight: Any = None,
        validation: Any = None,
        callback: Any = None,
        start: Any = None,
    ) -> Iterator[Step]:
        task = self.task(X, y, sample_weight)
        data, plan, X = task.data, task.plan, task.data.X
        held_out = None if validation is None else _held_out(validation, task)
        rng = np.random.default_rng(self.random_state)
        drawn = self._draw(X.shape[1], rng, X.dtype)  # always, so `start` leaves the order alone
        learner = self._learner(plan, drawn if start is None else self._given(start, X), data)

        outcome = yield from train(learner, plan, data, held_out, rng, callback, watch)

        self._store(outcome.parameters)
        self._remember_features(X.shape[1], task.column_names)
        self._weight_seen = task.total_weight
        self.classes_ = task.classes
        self.history_ = outcome.history
        self.n_iter_ = len(outcome.history)
        self.best_epoch_ = outcome.best_epoch
        self.stopped_ = outcome.stopped

    def _draw(self, n_features: int, rng: np.random.Generator, dtype: DTypeLike) -> Parameters:
        return draw(shapes(n_features, self._hidden()), self._init(), rng, dtype)

    def _given(self, start: Mapping[str, ArrayLike], X: Matrix) -> Parameters:
        checked = check_parameters(start, self._hidden())
        weights = [W for W, _ in layers(checked)]
        if weights[0].shape[1] != X.shape[1]:
            raise ValueError(f"`start` is for {weights[0].shape[1]} features; X has {X.shape[1]}.")
        if len(weights) > 1 and not any(W.any() for W in weights):
            raise ValueError("An MLP cannot start from zero weights: its units would stay alike.")
        return {name: value.astype(X.dtype, copy=False) for name, value in checked.items()}

    @abstractmethod
    def plan(self, n_rows: int = 1, total_weight: float = 1) -> Plan:
        """The checked settings for training on such rows, with every "auto" decided."""

    @abstractmethod
    def _hidden(self) -> tuple[int, ...]: ...

    @abstractmethod
    def _init(self) -> str: ...

    @abstractmethod
    def _learner(self, plan: Plan, start: Parameters, data: Data) -> Learner: ...

    @abstractmethod
    def _logits(self, X: Matrix) -> Array: ...

    @abstractmethod
    def _store(self, parameters: Parameters) -> None: ...

    @abstractmethod
    def _stored(self) -> Parameters: ...


def _held_out(validation: Any, task: Task) -> Data:
    """Its classes weigh what they do in training, so that both losses measure the same thing."""
    if not isinstance(validation, tuple | list) or len(validation) not in (2, 3):
        raise TypeError(
            "validation must be (X, y) or (X, y, sample_weight), "
            f"but is {type(validation).__name__}."
        )
    X, y, sample_weight = (*validation, None)[:3]
    training = task.data.X
    try:
        check_column_names(X, task.column_names)
        X = check_features(X).astype(training.dtype, copy=False)
        if X.shape[1] != training.shape[1]:
            raise ValueError(f"X has {X.shape[1]} features; training has {training.shape[1]}.")
        y = is_positive(check_labels(y, X.shape[0]), task.classes).astype(X.dtype)
        return weighted(Data(X, y), task.class_factors, sample_weight)[0]
    except ValueError as error:
        raise ValueError(f"In the validation data: {error}") from None
