"""What the PyTorch learners have in common."""

from collections.abc import Mapping

import torch
from torch import Tensor

from reference.plan import Plan
from reference.types import Data, Parameters, Step, Tally
from torch_port import network
from torch_port.rows import Batch, Batches, tensor


class TorchLearner:
    converged = False

    def __init__(self, plan: Plan, start: Parameters, data: Data, device: torch.device) -> None:
        self.plan, self.device = plan, device
        self.batches = Batches(data, device)
        self.named = {name: tensor(v, device).clone().requires_grad_() for name, v in start.items()}

    def parameters(self) -> Parameters:
        return {name: value.cpu().numpy() for name, value in self._copies(self._final()).items()}

    @torch.no_grad()
    def score(self, data: Data) -> Tally:
        final, (X, y, weights) = self._copies(self._final()), Batches(data, self.device).whole
        z = network.forward(final, X, self.plan.activation)
        loss = network.objective(z, y, final, weights, loss=self.plan.loss)
        return Tally(float(loss), mistakes(z, y, weights))

    @torch.no_grad()
    def assign(self, parameters: Mapping[str, object]) -> None:
        for name, value in self.named.items():
            value.copy_(torch.as_tensor(parameters[name]))

    @torch.enable_grad()
    def differentiate(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Fill each parameter's `.grad`, and return the loss and the logits."""
        X, y, weights = batch
        for value in self.named.values():
            value.grad = None
        z = network.forward(self.named, X, self.plan.activation)
        if self.plan.solver == "rule":
            z.retain_grad()
        loss = network.objective(z, y, self.named, weights, loss=self.plan.loss, l2=self.plan.l2)
        loss.backward()
        return loss.detach(), z

    def gradients(self) -> Step:
        return self._copies({n: v.grad for n, v in self.named.items() if v.grad is not None}, "d")

    def _final(self) -> Mapping[str, Tensor]:
        """The parameters to predict with."""
        return self.named

    def _copies(self, tensors: Mapping[str, Tensor], prefix: str = "") -> dict[str, Tensor]:
        dtype = self.batches.whole.y.dtype
        return {prefix + name: v.detach().to(dtype, copy=True) for name, v in tensors.items()}


def mistakes(z: Tensor, y: Tensor, sample_weight: Tensor | None) -> float:
    wrong = (z >= 0) != y
    return float((wrong if sample_weight is None else sample_weight[wrong].double()).sum())
