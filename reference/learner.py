"""What the NumPy learners have in common."""

from abc import ABC, abstractmethod

import numpy as np

from reference import network
from reference.losses import LOSSES
from reference.parameters import flatten, unflatten
from reference.plan import Plan
from reference.types import Array, Data, Parameters, Step, Tally


class NumpyLearner(ABC):
    converged = False

    def __init__(self, plan: Plan, start: Parameters, data: Data) -> None:
        self.plan, self.data = plan, data
        self.weights = flatten(start)
        self.named = unflatten(self.weights, start)

    def parameters(self) -> Parameters:
        return unflatten(self._final().astype(self.weights.dtype), self.named)

    def score(self, data: Data) -> Tally:
        z, _ = network.forward(self.parameters(), data.X, self.plan.activation)
        row_loss, _ = LOSSES[self.plan.loss]
        losses = row_loss(z, data.y).astype(np.float64)
        return Tally(float(np.average(losses, weights=data.sample_weight)), mistakes(z, data))

    @abstractmethod
    def _final(self) -> Array:
        """The vector of parameters to predict with."""

    def _evaluate(self, parameters: Parameters, data: Data) -> network.Evaluation:
        plan = self.plan
        return network.loss_and_gradients(
            parameters, *data, loss=plan.loss, activation=plan.activation, l2=plan.l2
        )

    def _named_copy(self, vector: Array, prefix: str = "") -> Step:
        copy = unflatten(vector.astype(self.weights.dtype), self.named)
        return {prefix + name: value for name, value in copy.items()}


def mistakes(z: Array, data: Data) -> float:
    wrong = (z >= 0) != data.y
    if data.sample_weight is None:
        return int(np.count_nonzero(wrong))
    return float(data.sample_weight[wrong].sum(dtype=np.float64))
