"""A reference model's training with PyTorch beside it, as two runs to compare."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from reference.classifier import Classifier
from reference.loop import Epoch
from reference.types import Parameters, Step
from torch_port.convert import from_reference
from torch_port.descent import Descent
from torch_port.learner import TorchLearner
from torch_port.rows import check_device


class SideBySide:
    """Fit a reference `model`, while PyTorch takes each step on the same rows.

    Pass `.numpy` and `.torch` to `gradcheck.compare_training`. The model is fitted once they end.

    With `same_weights`, PyTorch takes every step from the reference's weights, so rounding cannot
    build up. That is always so under L-BFGS, where it gives the loss and gradients at each iterate,
    and is the default for the perceptron. A row whose z is zero to within rounding may be a
    mistake on one side only: `.ties` counts those steps, and neither run yields them. Without L2,
    the perceptron's weights are yielded only after a mistake and at the end of each epoch.
    """

    def __init__(
        self,
        model: Classifier,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        device: str | torch.device = "cpu",
        same_weights: bool | None = None,
        validation: tuple[Any, ...] | None = None,
        callback: Callable[[Epoch], object] | None = None,
    ) -> None:
        task = model.task(X, y, sample_weight)
        self._data = task.data
        self._plan = plan = task.plan
        twin = from_reference(type(model)(**model.get_params()))
        start = twin.initialize(self._data.X.shape[1], self._data.X.dtype).parameters_
        steps = model.steps(
            X, y, sample_weight, validation=validation, callback=callback, start=start
        )
        where = check_device(device)
        self.ties = 0
        if plan.solver == "lbfgs":
            self.same_weights = True
            pairs = self._at_iterates(steps, TorchLearner(plan, start, self._data, where))
        else:
            self.same_weights = plan.solver == "rule" if same_weights is None else same_weights
            pairs = self._in_step(steps, Descent(plan, start, self._data, where), start)
        self.numpy, self.torch = _unzip(pairs)

    def _at_iterates(
        self, steps: Iterator[Step], ours: TorchLearner
    ) -> Iterator[tuple[Step, Step]]:
        for theirs in steps:
            loss, _ = ours.differentiate(ours.batches.whole)
            step = {"loss": loss} | ours.gradients()
            yield {name: theirs[name] for name in step}, step
            ours.assign(theirs)

    def _in_step(
        self, steps: Iterator[Step], ours: Descent, before: Parameters
    ) -> Iterator[tuple[Step, Step]]:
        per_epoch = math.ceil(len(self._data.y) / self._plan.batch_size)
        only_mistakes_move = self._plan.solver == "rule" and not self._plan.l2
        still = 0
        for count, theirs in enumerate(steps, 1):
            right = only_mistakes_move and not theirs["dz"] and count % per_epoch
            if right and (answer := ours.right_answer(theirs["rows"])):
                # Had the reference moved its weights here, the next update would show it.
                still += 1
                yield {name: theirs[name] for name in answer}, answer
                continue
            if still:
                ours.count(still)
                still = 0
            _, _, step = ours.update(theirs["rows"], watch=True)
            tie = self.same_weights and self._is_tie(theirs, step, before)
            if tie:
                self.ties += 1
                ours.assign(theirs)
            ours.count(1)
            if not tie:
                yield theirs, step | ours.state()
            if self.same_weights:
                ours.assign(before := theirs)
            if count % per_epoch == 0:
                ours.schedule.step()

    def _is_tie(self, theirs: Step, ours: Step, before: Parameters) -> bool:
        if "z" not in ours or (theirs["z"] >= 0) == (float(ours["z"]) >= 0):
            return False
        size = (abs(self._data.X[theirs["rows"]]) @ abs(before["W"].T) + abs(before["b"])).item()
        rounding = 16 * np.finfo(before["W"].dtype).eps * size
        return abs(theirs["z"] - float(ours["z"])) <= rounding


def _next_pair(pairs: Iterator[tuple[Step, Step]]) -> tuple[Step, ...]:
    """On one torch thread: taking turns, the two libraries' idle threads starve each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        return next(pairs, ())
    finally:
        torch.set_num_threads(threads)


def _unzip(pairs: Iterator[tuple[Step, Step]]) -> tuple[Iterator[Step], Iterator[Step]]:
    """`itertools.tee` would hold on to dozens of steps, and a step is as large as the model."""
    waiting: tuple[deque[Step], ...] = deque(), deque()

    def side(mine: deque[Step]) -> Iterator[Step]:
        while True:
            if not mine:
                for queue, step in zip(waiting, _next_pair(pairs), strict=False):
                    queue.append(step)
            if not mine:
                return
            yield mine.popleft()

    return side(waiting[0]), side(waiting[1])
