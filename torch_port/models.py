"""The three models as `nn.Module`s, with the settings and methods of those in `reference`."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from reference.classifier import Classifier
from reference.loop import Learner
from reference.plan import Plan
from reference.settings import LogisticSettings, MLPSettings, PerceptronSettings
from reference.types import Array, Data, Matrix, Parameters
from torch_port import network
from torch_port.descent import Descent
from torch_port.lbfgs import LBFGS
from torch_port.rows import SparseRows, check_device, features, tensor


@dataclass(eq=False, repr=False, kw_only=True)
class TorchModel(Classifier, nn.Module):
    """Its parameters appear with `fit`, `initialize` or `load`."""

    device: str | torch.device = "cpu"
    """Where those three put them."""

    def __post_init__(self) -> None:
        nn.Module.__init__(self)

    def forward(self, X: Tensor | SparseRows) -> Tensor:
        """Each row's logit."""
        self._require_fitted()
        return network.forward(self._named(), X, self.plan().activation)

    def _named(self) -> dict[str, Tensor]:
        return {name: getattr(self, name) for name in self._names}

    def _learner(self, plan: Plan, start: Parameters, data: Data) -> Learner:
        kind = LBFGS if plan.solver == "lbfgs" else Descent
        return kind(plan, start, data, check_device(self.device))

    def _logits(self, X: Matrix) -> Array:
        return self._logit_tensor(X).cpu().numpy()

    @torch.no_grad()
    def _logit_tensor(self, X: Matrix) -> Tensor:
        like = next(self.parameters())
        dtype = like.new_empty(0, device="cpu").numpy().dtype
        return self(features(X.astype(dtype, copy=False), like.device))

    def _store(self, parameters: Parameters) -> None:
        device = check_device(self.device)
        self._parameters.clear()
        self._names = list(parameters)
        for name, value in parameters.items():
            self.register_parameter(name, nn.Parameter(tensor(value, device)))

    def _stored(self) -> Parameters:
        return {name: value.detach().cpu().numpy().copy() for name, value in self._named().items()}


class _SigmoidOutput(TorchModel):
    def predict_proba(self, X: Any) -> Array:
        """(rows, 2): the probability of each of `classes_`."""
        z = self._logit_tensor(self._known_features(X))
        return torch.stack([-z, z], dim=1).sigmoid().cpu().numpy()


@dataclass(eq=False, repr=False, kw_only=True)
class Perceptron(PerceptronSettings, TorchModel):
    """SGD on -(y - ŷ) z, one row at a time, which is the perceptron rule."""


@dataclass(eq=False, repr=False, kw_only=True)
class LogisticRegression(LogisticSettings, _SigmoidOutput):
    """One sigmoid unit, trained on cross-entropy or squared error."""


@dataclass(eq=False, repr=False, kw_only=True)
class MLP(MLPSettings, _SigmoidOutput):
    """Hidden layers of ReLU, tanh or sigmoid units under one sigmoid unit."""
