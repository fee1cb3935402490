"""The loop that both backends share. It owns epochs, row order and stopping, and no mathematics."""

import math
import warnings
from collections.abc import Callable, Generator
from typing import NamedTuple, Protocol

import numpy as np

from reference.errors import ConvergenceWarning, DivergenceError
from reference.plan import Plan
from reference.types import Array, Data, Parameters, Step, Tally

_SUM_ROUNDING = 1e-12
"""Equal sums of different rows' weights may round apart, which is no gain in accuracy."""


class Epoch(NamedTuple):
    """A line of history. Training figures are taken during the epoch, before each update."""

    epoch: int
    """Counted from 1."""
    loss: float
    mistakes: float
    """A count. Where rows have weights, scaled to a mean of 1, each counts for its weight."""
    accuracy: float
    validation_loss: float | None = None
    validation_accuracy: float | None = None


class Outcome(NamedTuple):
    parameters: Parameters
    history: list[Epoch]
    best_epoch: int
    stopped: str
    """Why: "converged", "perfect", "patience" or "epochs"."""


class Learner(Protocol):
    """One backend's way to run an epoch."""

    converged: bool

    def epoch(self, number: int, order: Array, watch: bool) -> Generator[Step, None, Tally]:
        """Visit the rows in this order, and yield each step if `watch`. `number` counts from 0."""

    def parameters(self) -> Parameters:
        """A copy of what the model would predict with now."""

    def score(self, data: Data) -> Tally:
        """The loss of those parameters on some rows, without the L2 term."""


def train(
    learner: Learner,
    plan: Plan,
    data: Data,
    validation: Data | None,
    rng: np.random.Generator,
    callback: Callable[[Epoch], object] | None,
    watch: bool,
) -> Generator[Step, None, Outcome]:
    _require_stable(plan)
    n = len(data.y)
    order = np.arange(n)
    history: list[Epoch] = []
    best, best_epoch, best_merit = None, 0, -math.inf
    stopped = "epochs"
    for epoch in range(1, plan.epochs + 1):
        if plan.shuffle and plan.batch_size < n:
            order = rng.permutation(n)
        loss, mistakes = yield from learner.epoch(epoch - 1, order, watch)
        _require(math.isfinite(loss), epoch)
        counted = int(mistakes) if data.sample_weight is None else mistakes
        record = Epoch(epoch, loss, counted, 1 - mistakes / n)

        if validation or plan.patience:
            judged = validation or data
            score = learner.score(judged)
            accuracy = 1 - score.mistakes / len(judged.y)
            if validation:
                record = record._replace(validation_loss=score.loss, validation_accuracy=accuracy)
            by_accuracy = plan.monitor == "accuracy"
            merit, margin = (accuracy, _SUM_ROUNDING) if by_accuracy else (-score.loss, plan.tol)
            _require(math.isfinite(score.loss), epoch)
            if plan.patience and merit > best_merit + margin:
                best, best_epoch, best_merit = learner.parameters(), epoch, merit
        history.append(record)
        if callback:
            callback(record)

        if learner.converged:
            stopped = "converged"
        elif plan.stop_when_perfect and mistakes == 0:
            stopped = "perfect"
        elif plan.patience and epoch - best_epoch >= plan.patience:
            stopped = "patience"
        if stopped != "epochs":
            break

    if best is None:
        best, best_epoch = learner.parameters(), len(history)
    _require(all(np.isfinite(value).all() for value in best.values()), len(history))
    if plan.solver == "lbfgs" and stopped == "epochs":
        advice = "raise `epochs`, or scale the features"
        message = f"L-BFGS did not converge in {plan.epochs} epochs: {advice}."
        warnings.warn(message, ConvergenceWarning, stacklevel=4)
    return Outcome(best, history, best_epoch, stopped)


def _require(finite: bool, epoch: int) -> None:
    if not finite:
        raise DivergenceError(
            f"Training diverged in epoch {epoch}: the loss or the weights are no longer finite. "
            "Lower `learning_rate`, set `clip`, or scale the features."
        )


def _require_stable(plan: Plan) -> None:
    """A plain step multiplies the weights by 1 - rate * l2, so from 2 on they swing ever wider."""
    shrink = plan.learning_rate * plan.l2
    if plan.solver in ("rule", "sgd") and plan.clip is None and shrink >= 2:
        raise DivergenceError(
            f"Training would diverge: learning_rate * l2 is {shrink:g}, and must be below 2."
        )
