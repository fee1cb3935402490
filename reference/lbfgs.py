"""L-BFGS, driven by the hand-derived gradient. It works in the dtype of the data."""

from collections import deque
from collections.abc import Callable, Generator
from typing import NamedTuple

import numpy as np

from reference.learner import NumpyLearner, mistakes
from reference.parameters import flatten, unflatten
from reference.plan import Plan
from reference.scaling import Scaling
from reference.types import Array, Data, Parameters, Step, Tally

MEMORY = 10
MOST_TRIALS = 40


class Point(NamedTuple):
    weights: Array
    loss: float
    gradient: Array
    mistakes: float


class Curvature:
    """The last few moves with the change of gradient over each, which stand in for the Hessian."""

    def __init__(self, guess: Callable[[Array], Array]) -> None:
        self.guess = guess
        self.pairs: deque[tuple[Array, Array, float]] = deque(maxlen=MEMORY)

    def remember(self, move: Array, change: Array) -> None:
        bend = float(move @ change)
        if bend > 0:  # anything else would let a later direction point uphill
            self.pairs.append((move, change, bend))

    def direction(self, gradient: Array) -> Array:
        """-(inverse Hessian) @ gradient, by the two-loop recursion."""
        if not self.pairs:
            unit = gradient / np.abs(gradient).max()
            guess = self.guess(unit)
            return -guess / np.sqrt(unit @ guess)
        direction = -gradient
        shares = []
        for move, change, bend in reversed(self.pairs):
            shares.append(float(move @ direction) / bend)
            direction -= shares[-1] * change
        _, change, bend = self.pairs[-1]
        direction = self.guess(direction) * (bend / (change @ self.guess(change)))
        for move, change, bend in self.pairs:
            direction += (shares.pop() - float(change @ direction) / bend) * move
        return direction


class LBFGS(NumpyLearner):
    def __init__(self, plan: Plan, start: Parameters, data: Data) -> None:
        super().__init__(plan, start, data)
        self.curvature = Curvature(Scaling(data, plan.l2) if "W" in start else lambda same: same)
        self.here = self._point(self.weights)

    def epoch(self, number: int, order: Array, watch: bool) -> Generator[Step, None, Tally]:
        before = self.here
        after = self._search(before) if before.gradient.any() else None
        if after:
            self.curvature.remember(
                after.weights - before.weights, after.gradient - before.gradient
            )
            self.here = after
        # Where no step lowers the loss, it is as low as this dtype can show.
        self.converged = after is None or (
            max(before.loss - after.loss, np.abs(after.gradient).max()) <= self.plan.tol
        )
        if watch:
            step = {"loss": self.weights.dtype.type(before.loss)}
            yield step | self._named_copy(before.gradient, "d") | self._named_copy(self._final())
        return Tally(before.loss, before.mistakes)

    def _search(self, here: Point) -> Point | None:
        """A point along the next direction that is lower and less steep: Wolfe's conditions."""
        direction = self.curvature.direction(here.gradient)
        slope = float(here.gradient @ direction)
        length, too_short, too_long, lower = 1.0, 0.0, np.inf, None
        for _ in range(MOST_TRIALS):
            if not -slope * length > 1e-15 * here.loss:
                break
            there = self._point(here.weights + length * direction)
            if not there.loss < here.loss + 1e-4 * length * slope:
                too_long = length
            elif float(there.gradient @ direction) < 0.9 * slope:
                too_short, lower = length, there
            else:
                return there
            if too_short:
                length = min(4 * length, (too_short + too_long) / 2)
            else:  # the bottom of the parabola that fits both losses and the slope
                bottom = -slope * length / (2 * (there.loss - here.loss - slope * length))
                length *= bottom if bottom > 0.01 else 0.01
        return lower

    def _point(self, weights: Array) -> Point:
        loss, gradients, z = self._evaluate(unflatten(weights, self.named), self.data)
        return Point(weights, loss, flatten(gradients), mistakes(z, self.data))

    def _final(self) -> Array:
        return self.here.weights
