"""The checks that each model learns what theory says it can, and no more, in both backends."""

import numpy as np

import reference
import torch_port
from gradcheck.suite.cases import iris
from gradcheck.suite.result import Result

BACKENDS = (reference, torch_port)


def perceptron() -> Result:
    """Novikoff's bound on separable Iris; never on XOR, until x1*x2 is a feature."""
    X, species = reference.datasets.iris()
    rows = np.column_stack([X, np.ones(len(X))])
    # Any separating line gives a valid bound. Petal length + width = 3.2 cm is one.
    line = np.array([1, 1, -3.2])
    margin = (np.where(species == "versicolor", 1, -1) * (rows @ line)).min() / np.linalg.norm(line)
    bound = (np.linalg.norm(rows, axis=1).max() / margin) ** 2
    fits = [backend.Perceptron().fit(X, species) for backend in BACKENDS]
    mistakes = max(sum(epoch.mistakes for epoch in fit.history_) for fit in fits)
    separated = all(fit.stopped_ == "perfect" and fit.score(X, species) == 1 for fit in fits)

    X, y = reference.datasets.xor(40)
    crossed = reference.Interactions().fit_transform(X)
    plain = max(backend.Perceptron(epochs=20).fit(X, y).score(X, y) for backend in BACKENDS)
    helped = min(backend.Perceptron().fit(crossed, y).score(crossed, y) for backend in BACKENDS)
    return _judged(
        separated and mistakes <= bound and plain < 1 and helped == 1,
        f"{mistakes} mistakes (bound {bound:.0f}); XOR {plain:.0%}, with x1*x2 {helped:.0%}",
    )


def logistic() -> Result:
    """Two optimisers, each on its own gradient, must find the one minimum of a convex loss."""
    X, y = iris()
    ours, theirs = (backend.LogisticRegression(tol=1e-9).fit(X, y) for backend in BACKENDS)
    gap = float(np.abs(ours.coef_ - theirs.coef_).max() / np.abs(theirs.coef_).max())
    # A loss that is good to 1e-16 places its minimum to 1e-8, and less well along a flat valley.
    return _judged(
        ours.stopped_ == theirs.stopped_ == "converged" and gap < 1e-5,
        f"both optima on Iris, after {ours.n_iter_} and {theirs.n_iter_} L-BFGS steps",
        gap,
    )


def mlp() -> Result:
    """XOR, on points that training did not see."""
    models = [backend.MLP(hidden=16, learning_rate=0.03, epochs=40) for backend in BACKENDS]
    seen, unseen = reference.datasets.xor(), reference.datasets.xor(seed=1)
    right = min(model.fit(*seen).score(*unseen) for model in models)
    return _judged(right >= 0.99, f"XOR {right:.0%} right on new points")


def _judged(holds: bool, detail: str, gap: float | None = None) -> Result:
    return Result("pass" if holds else "fail", detail, gap)


CHECKS = {"perceptron": perceptron, "logistic": logistic, "mlp": mlp}
