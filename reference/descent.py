"""Minibatch gradient descent, plain or by Adam."""

import math
from collections.abc import Generator

import numpy as np

from reference.learner import NumpyLearner, mistakes
from reference.parameters import flatten
from reference.plan import Plan
from reference.types import Array, Data, Parameters, Step, Tally


class Adam:
    """Kingma and Ba's step: the gradient's running mean over the root of its running square."""

    def __init__(self, like: Array) -> None:
        self.mean, self.square = np.zeros_like(like), np.zeros_like(like)
        self.steps = 0

    def direction(self, gradient: Array) -> Array:
        self.steps += 1
        self.mean += 0.1 * (gradient - self.mean)
        self.square += 0.001 * (gradient * gradient - self.square)
        # Both began at zero, so each is short by the share of its weights not yet used.
        root = np.sqrt(self.square) / math.sqrt(1 - 0.999**self.steps)
        return self.mean / (1 - 0.9**self.steps) / (root + 1e-8)


class Descent(NumpyLearner):
    def __init__(self, plan: Plan, start: Parameters, data: Data) -> None:
        super().__init__(plan, start, data)
        self.adam = Adam(self.weights) if plan.solver == "adam" else None
        self.total = np.zeros(len(self.weights) if plan.average else 0)
        self.steps = 0

    def epoch(self, number: int, order: Array, watch: bool) -> Generator[Step, None, Tally]:
        plan, n = self.plan, len(order)
        rate = plan.learning_rate * plan.decay**number
        loss_sum, wrong = 0.0, 0.0
        for first in range(0, n, plan.batch_size):
            rows = order[first : first + plan.batch_size]
            batch = self.data if len(rows) == n else self.data.take(rows)
            loss, gradients, z = self._evaluate(self.named, batch)
            gradient = flatten(gradients)
            clipped = gradient if plan.clip is None else gradient.clip(-plan.clip, plan.clip)
            self.weights -= rate * (self.adam.direction(clipped) if self.adam else clipped)

            self.steps += 1
            if plan.average:
                self.total += self.weights
            loss_sum += loss * len(rows)
            wrong += mistakes(z, batch)
            if watch:
                step = {"rows": rows.copy(), "loss": batch.y.dtype.type(loss)}
                step |= self._named_copy(gradient, "d") | self._named_copy(self.weights)
                yield step | (self._named_copy(self._final(), "mean ") if plan.average else {})
        return Tally(loss_sum / n, wrong)

    def _final(self) -> Array:
        return self.total / self.steps if self.plan.average else self.weights
