"""The three models, with every gradient derived by hand."""

from typing import Any, NamedTuple

import numpy as np

from reference import network
from reference.activations import sigmoid
from reference.classifier import Classifier
from reference.descent import Descent
from reference.lbfgs import LBFGS
from reference.loop import Learner
from reference.online import Online
from reference.parameters import layers
from reference.plan import Plan
from reference.settings import LogisticSettings, MLPSettings, PerceptronSettings
from reference.types import Array, Data, Matrix, Parameters
from reference.validation import check_labels, is_positive


class Trace(NamedTuple):
    """One update on one row."""

    z: float
    prediction: Any
    """The label predicted before the update."""
    error: float
    """y - ŷ for the perceptron, and y - sigmoid(z) for the other models."""
    before: Parameters
    after: Parameters


class _NumpyModel(Classifier):
    def trace(self, x: Any, label: Any) -> Trace:
        """What one step on this row would do to the weights. The model stays as it is.

        The step is the first of a training run, on a row of weight 1. For L-BFGS it is one of plain
        descent, at rate 1.
        """
        X = self._known_features(np.reshape(x, (1, -1)) if np.ndim(x) == 1 else x)
        if X.shape[0] != 1:
            raise ValueError(f"A trace takes one row, but x has {X.shape[0]}.")
        before = self.parameters_
        dtype = layers(before)[0][0].dtype
        y = is_positive(check_labels([label], 1), self.classes_).astype(dtype)
        plan = self.plan(1, self._weight_seen)
        kind = Online if plan.solver == "rule" else Descent
        step = next(kind(plan, before, Data(X.astype(dtype), y)).epoch(0, np.arange(1), watch=True))
        if kind is Online:
            z, error = step["z"], -step["dz"]
        else:
            z = self._logits(X)[0]
            error = y[0] - sigmoid(z)
        after = {name: step[name] for name in before}
        return Trace(float(z), self.classes_.tolist()[int(z >= 0)], float(error), before, after)

    def _learner(self, plan: Plan, start: Parameters, data: Data) -> Learner:
        if plan.solver == "rule":
            return Online(plan, start, data)
        return (LBFGS if plan.solver == "lbfgs" else Descent)(plan, start, data)

    def _logits(self, X: Matrix) -> Array:
        return network.forward(self._parameters, X, self.plan().activation)[0]

    def _store(self, parameters: Parameters) -> None:
        self._parameters = parameters

    def _stored(self) -> Parameters:
        return dict(self._parameters)


class _SigmoidOutput(_NumpyModel):
    def predict_proba(self, X: Any) -> Array:
        """(rows, 2): the probability of each of `classes_`."""
        z = self.decision_function(X)
        return sigmoid(np.column_stack([-z, z]))


class Perceptron(PerceptronSettings, _NumpyModel):
    """Rosenblatt's rule: after each mistake, move the weights towards the right answer."""


class LogisticRegression(LogisticSettings, _SigmoidOutput):
    """One sigmoid unit, trained on cross-entropy or squared error."""


class MLP(MLPSettings, _SigmoidOutput):
    """Hidden layers of ReLU, tanh or sigmoid units under one sigmoid unit."""
