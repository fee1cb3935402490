"""The three models' settings and defaults, which both backends inherit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from reference.classifier import Classifier
from reference.parameters import INITS
from reference.plan import Plan
from reference.types import Array
from reference.validation import check_choice, check_count, check_number


@dataclass(eq=False, repr=False, kw_only=True)
class Settings(Classifier):
    """What every model takes."""

    epochs: int = 100
    """The most passes over the rows. Under L-BFGS an epoch is one iteration."""
    learning_rate: float | None = None
    """None is 1 for the perceptron, 0.1 for SGD and 0.003 for Adam."""
    decay: float = 1.0
    """The rate is multiplied by this after each epoch."""
    l2: float | None = 0.0
    """λ in λ‖W‖²/2, added to the mean loss. None is scikit-learn's C = 1: one over the rows'
    number or, if they have weights, their total weight."""
    clip: float | None = None
    """Each entry of the gradient, L2 term included, is kept within ±clip."""
    average: bool | str = False
    """Predict with the mean of the weights over all steps."""
    init: str = "zeros"
    shuffle: bool = True
    patience: int | None = None
    """Stop after this many epochs without progress, and keep the best weights."""
    monitor: str = "accuracy"
    """What counts as progress: on the validation rows if there are any, else on training rows."""
    tol: float = 1e-4
    """The least fall in loss that is progress. L-BFGS also waits for a gradient this small."""
    stop_when_perfect: bool = False
    """Stop after an epoch without mistakes."""

    def _plan(
        self, total_weight: float, solver: str, loss: str, batch_size: int, activation: str = "relu"
    ) -> Plan:
        check_choice("monitor", self.monitor, ("accuracy", "loss"))
        check_choice("average", self.average, (False, True, "auto")[: 2 + (solver == "rule")])
        check_choice("shuffle", self.shuffle, (False, True))
        check_choice("stop_when_perfect", self.stop_when_perfect, (False, True))
        usual_rate = {"sgd": 0.1, "adam": 0.003}.get(solver, 1.0)
        rate = usual_rate if self.learning_rate is None else self.learning_rate
        return Plan(
            solver=solver,
            loss=loss,
            activation=activation,
            l2=1 / total_weight if self.l2 is None else check_number("l2", self.l2, zero=True),
            learning_rate=check_number("learning_rate", rate),
            decay=check_number("decay", self.decay, most=1),
            clip=None if self.clip is None else check_number("clip", self.clip),
            average=self.average,
            batch_size=batch_size,
            tol=check_number("tol", self.tol, zero=True),
            epochs=check_count("epochs", self.epochs),
            shuffle=self.shuffle,
            patience=None if self.patience is None else check_count("patience", self.patience),
            monitor=self.monitor,
            stop_when_perfect=self.stop_when_perfect,
        )

    def _hidden(self) -> tuple[int, ...]:
        return ()

    def _init(self) -> str:
        check_choice("init", self.init, INITS)
        return self.init


class OneUnit(Classifier):
    """scikit-learn's names for the parameters of a model without hidden layers."""

    @property
    def coef_(self) -> Array:
        """(1, features)"""
        return self.parameters_["W"]

    @property
    def intercept_(self) -> Array:
        """(1,)"""
        return self.parameters_["b"]


@dataclass(eq=False, repr=False, kw_only=True)
class PerceptronSettings(Settings, OneUnit):
    average: bool | str = "auto"
    """With "auto", predict with the mean weights, unless the last epoch had no mistake."""
    stop_when_perfect: bool = True

    def plan(self, n_rows: int = 1, total_weight: float = 1) -> Plan:
        return self._plan(total_weight, "rule", "perceptron", batch_size=1)


@dataclass(eq=False, repr=False, kw_only=True)
class SigmoidSettings(Settings):
    """What the models with a sigmoid output take."""

    loss: str = "cross_entropy"
    solver: str = "auto"
    """With "auto": L-BFGS, or SGD if a setting is given that L-BFGS has no use for."""
    batch_size: int | None = 32
    """None is all the rows."""

    def plan(self, n_rows: int = 1, total_weight: float = 1) -> Plan:
        check_choice("loss", self.loss, ("cross_entropy", "squared_error"))
        check_choice("solver", self.solver, ("auto", "lbfgs", "sgd", "adam"))
        for_descent = [
            name
            for name in ("learning_rate", "decay", "clip", "average", "batch_size")
            if getattr(self, name) not in (None, getattr(type(self), name))
        ]
        if self.solver == "lbfgs" and for_descent:
            raise ValueError(f'L-BFGS has no use for {for_descent[0]}: choose solver="sgd".')
        solver = self.solver if self.solver != "auto" else "sgd" if for_descent else "lbfgs"
        whole = solver == "lbfgs" or self.batch_size is None
        batch_size = n_rows if whole else min(check_count("batch_size", self.batch_size), n_rows)
        return self._plan(total_weight, solver, self.loss, batch_size, self._activation())

    def _activation(self) -> str:
        return "relu"  # one unit has no hidden layer to apply it to


@dataclass(eq=False, repr=False, kw_only=True)
class LogisticSettings(SigmoidSettings, OneUnit):
    epochs: int = 1000
    l2: float | None = None


@dataclass(eq=False, repr=False, kw_only=True)
class MLPSettings(SigmoidSettings):
    hidden: int | Sequence[int] = (100,)
    """The width of each hidden layer."""
    activation: str = "relu"
    solver: str = "adam"
    batch_size: int | None = 64
    epochs: int = 200
    l2: float | None = 1e-4
    init: str = "glorot"
    patience: int | None = 20
    monitor: str = "loss"

    def _hidden(self) -> tuple[int, ...]:
        widths: Any = self.hidden if np.ndim(self.hidden) else [self.hidden]
        if len(widths) == 0:
            raise ValueError("hidden must name a layer: without one, use LogisticRegression.")
        return tuple(check_count("Each width in hidden", width) for width in widths)

    def _activation(self) -> str:
        check_choice("activation", self.activation, ("relu", "tanh", "sigmoid"))
        return self.activation

    def _init(self) -> str:
        if self.init == "zeros":
            raise ValueError("An MLP cannot start from zero weights: its units would stay alike.")
        return super()._init()
