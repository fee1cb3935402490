"""The check of the perceptron's compiled rule, down each of its branches, against `torch.optim`."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import scipy.sparse

import reference
import torch_port
from gradcheck import compare_training
from gradcheck.suite.result import Result
from reference.types import Array

ROWS, FEATURES, EPOCHS = 24, 5, 2
SETTINGS: tuple[dict[str, Any], ...] = (
    {},
    {"clip": 0.5},
    {"l2": 0.01},  # the shrinking is put off for the whole epoch
    {"l2": 0.5},  # it is settled every few rows
    {"l2": 4.0},  # each step forgets all earlier ones
    {"l2": 0.5, "clip": 0.5},
    {"class_weight": {0: 0.5, 1: 2.0}},
)


def check() -> Result:
    """Row by row, as `steps` calls the rule, and an epoch at a time, as `fit` does."""
    gaps, ties = [], np.zeros(2, int)
    for settings, sparse, average in product(SETTINGS, (False, True), (False, True)):
        X, y = _table(whole="l2" not in settings)
        rows = scipy.sparse.csr_array(X) if sparse else X
        options = settings | {"average": average}
        model = reference.Perceptron(learning_rate=0.25, epochs=EPOCHS, patience=None, **options)
        twin = torch_port.from_reference(model)
        steps = list(model.steps(rows, y))
        np.add.at(ties, [y[step["rows"][0]] for step in steps if step["z"] == 0], 1)

        for ours, theirs in (steps, twin.steps(X, y)), (_fitted(model, rows, y), _outcome(twin)):
            report = compare_training(ours, theirs, raise_exception=False)
            if not report:
                where = f"{'sparse' if sparse else 'dense'} rows, {options}"
                return Result(report.verdict, where, report=replace(report, subject=where))
            gaps.append(report.figures["drift"])
    detail = f"equal to SGD in {len(gaps)} runs, with {ties.sum()} steps at z = 0"
    return Result("pass" if ties.all() else "inconclusive", detail, max(gaps))


def _table(whole: bool) -> tuple[Array, Array]:
    """Small whole numbers never round, so both backends meet z = 0 at the same steps. L2 does
    round, so it gets real numbers, whose only tie is that of the first step."""
    rng = np.random.default_rng(0)
    shape = ROWS, FEATURES
    X = rng.integers(-2, 3, shape).astype(float) if whole else rng.normal(size=shape)
    kept = rng.random(shape) < 0.6
    kept[np.arange(ROWS), rng.integers(FEATURES, size=ROWS)] = True
    return X * kept, rng.integers(2, size=ROWS)


def _fitted(model: Any, X: Any, y: Array) -> Iterator[dict[str, Any]]:
    yield from _outcome(model.fit(X, y))


def _outcome(model: Any) -> Iterator[dict[str, Any]]:
    losses, mistakes = np.array([(epoch.loss, epoch.mistakes) for epoch in model.history_]).T
    yield {"losses": losses, "mistakes": mistakes, **model.parameters_}
