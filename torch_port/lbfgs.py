"""Full-batch training by `torch.optim.LBFGS`."""

from collections.abc import Generator

import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from reference.plan import Plan
from reference.types import Array, Data, Parameters, Step, Tally
from torch_port.learner import TorchLearner, mistakes


class LBFGS(TorchLearner):
    def __init__(self, plan: Plan, start: Parameters, data: Data, device: torch.device) -> None:
        super().__init__(plan, start, data, device)
        self.optimizer = torch.optim.LBFGS(
            self.named.values(),
            max_iter=1,
            max_eval=40,
            tolerance_grad=0,
            tolerance_change=0,
            history_size=10,
            line_search_fn="strong_wolfe",
        )
        self.evaluated_at: Tensor | None = None

    def epoch(self, number: int, order: Array, watch: bool) -> Generator[Step, None, Tally]:
        loss = self._loss()
        _, y, weights = self.batches.whole
        tally = Tally(float(loss), mistakes(self.z, y, weights))
        step = {"loss": loss} | self.gradients() if watch else {}
        self.optimizer.step(self._loss)
        fall = float(loss - self._loss())
        steepest = max(float(gradient.abs().max()) for gradient in self.gradients().values())
        self.converged = fall <= 0 or max(fall, steepest) <= self.plan.tol
        if watch:
            yield step | self._copies(self.named)
        return tally

    def _loss(self) -> Tensor:
        """The optimiser's closure. A step begins where the last one ended: reuse that loss."""
        here = parameters_to_vector(self.named.values()).detach()
        if self.evaluated_at is None or not torch.equal(here, self.evaluated_at):
            self.loss, self.z = self.differentiate(self.batches.whole)
            self.evaluated_at = here
        return self.loss
