"""A model of one backend as a model of the other: its settings and, if it has any, its weights."""

from typing import Any

import torch

import reference
from reference.classifier import Classifier
from torch_port import models

COUNTERPARTS = {
    reference.Perceptron: models.Perceptron,
    reference.LogisticRegression: models.LogisticRegression,
    reference.MLP: models.MLP,
}


def from_reference(model: Classifier, device: str | torch.device = "cpu") -> Any:
    for theirs, ours in COUNTERPARTS.items():
        if isinstance(model, theirs):
            return _with_state(ours(**model.get_params(), device=device), model)
    raise TypeError(f"model must be a model of `reference`, but is {type(model)}.")


def to_reference(model: Classifier) -> Any:
    for theirs, ours in COUNTERPARTS.items():
        if isinstance(model, ours):
            settings = model.get_params()
            del settings["device"]
            return _with_state(theirs(**settings), model)
    raise TypeError(f"model must be a model of `torch_port`, but is {type(model)}.")


def _with_state(target: Classifier, source: Classifier) -> Classifier:
    if hasattr(source, "classes_"):
        target.load(source.parameters_, source.classes_)
        vars(target).update({k: v for k, v in vars(source).items() if k.endswith("_")})
    return target
