"""Minibatch descent by `torch.optim`. On batches of one row it is also the perceptron rule."""

from collections.abc import Generator, Mapping

import torch
from torch import Tensor

from reference.plan import Plan
from reference.types import Array, Data, Parameters, Step, Tally
from torch_port import network
from torch_port.learner import TorchLearner, mistakes
from torch_port.losses import perceptron

LOOKAHEAD = 32
"""Rows that the perceptron scores at once, in search of its next mistake."""


class Descent(TorchLearner):
    def __init__(self, plan: Plan, start: Parameters, data: Data, device: torch.device) -> None:
        super().__init__(plan, start, data, device)
        kind = torch.optim.Adam if plan.solver == "adam" else torch.optim.SGD
        self.optimizer = kind(self.named.values(), lr=plan.learning_rate)
        self.schedule = torch.optim.lr_scheduler.ExponentialLR(self.optimizer, plan.decay)
        self.total = {
            name: torch.zeros_like(value, dtype=torch.float64)
            for name, value in self.named.items()
            if plan.average
        }
        self.steps = 0
        self.perfect = False

    def epoch(self, number: int, order: Array, watch: bool) -> Generator[Step, None, Tally]:
        size, first = self.plan.batch_size, 0
        may_skip = self.plan.solver == "rule" and not self.plan.l2 and not watch
        losses, logits = [], []  # they stay on the device, which is waited for once an epoch
        while first < len(order):
            rows = order[first : first + size]
            loss, z, step = self.update(rows, watch)
            self.count(1)
            losses.append(loss * len(rows))
            logits.append(z)
            first += size
            if watch:
                yield step | self.state()
            while may_skip and first < len(order):
                logits.append(self._right_answers(order[first : first + LOOKAHEAD]))
                self.count(len(logits[-1]))
                first += len(logits[-1])
                if len(logits[-1]) < LOOKAHEAD:
                    break
        self.schedule.step()
        z, (y, weights) = torch.cat(logits), self.batches.targets(order)
        wrong = mistakes(z, y, weights)
        self.perfect = wrong == 0
        if self.plan.solver == "rule":
            return Tally(float(perceptron(z.double(), y.double(), weights)), wrong)
        return Tally(float(torch.stack(losses).double().sum()) / len(order), wrong)

    def update(self, rows: Array, watch: bool) -> tuple[Tensor, Tensor, Step]:
        """One step. Returns its loss, its logits and, if `watch`, what it saw."""
        batch = self.batches.take(rows)
        loss, z = self.differentiate(batch)
        step: Step = {}
        if watch and self.plan.solver == "rule" and z.grad is not None:
            loss_alone = perceptron(z.detach(), batch.y, batch.sample_weight)  # without L2
            step = _rule_step(rows, z, z.grad, loss_alone)
        elif watch:
            step = {"rows": rows.copy(), "loss": loss} | self.gradients()
        if self.plan.clip is not None:
            torch.nn.utils.clip_grad_value_(self.named.values(), self.plan.clip)
        self.optimizer.step()
        return loss, z.detach(), step

    def right_answer(self, row: Array) -> Step | None:
        """The perceptron's step on a row that it gets right, without a pass over the weights."""
        X, y, weights = self.batches.take(row)
        with torch.no_grad():
            z = network.forward(self.named, X, self.plan.activation)
        with torch.enable_grad():
            loss = perceptron(z.requires_grad_(), y, weights)
            (dz,) = torch.autograd.grad(loss, z)
        return None if dz.any() else _rule_step(row, z, dz, loss.detach())

    def count(self, steps: int) -> None:
        """Add the weights as they are to the average, for this many steps."""
        self.steps += steps
        for name, total in self.total.items():
            total.add_(self.named[name].detach(), alpha=steps)

    def state(self) -> Step:
        """The weights and their average, which the perceptron gives only as an epoch ends."""
        midway = self.plan.solver == "rule" and self.steps % len(self.batches.data.y)
        return self._copies(self.named) | ({} if midway else self._copies(self._mean(), "mean "))

    @torch.no_grad()
    def _right_answers(self, rows: Array) -> Tensor:
        """The logits of the rows before the first mistake. Their gradient is zero."""
        X, y, _ = self.batches.take(rows)
        z = network.forward(self.named, X, self.plan.activation)
        wrong = ((z >= 0) != y).tolist()
        return z[: wrong.index(True)] if True in wrong else z

    def _mean(self) -> dict[str, Tensor]:
        # CUDA would divide by a plain number through its reciprocal, which rounds twice.
        return {name: total / total.new_tensor(self.steps) for name, total in self.total.items()}

    def _final(self) -> Mapping[str, Tensor]:
        if not self.plan.average or (self.plan.average == "auto" and self.perfect):
            return self.named
        return self._mean()


def _rule_step(row: Array, z: Tensor, dz: Tensor, loss: Tensor) -> Step:
    return {"rows": row.copy(), "z": z.detach()[0], "dz": dz[0], "loss": loss}
