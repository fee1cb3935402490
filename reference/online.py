"""The perceptron's epoch: rows, one at a time, through the compiled rule."""

from collections.abc import Generator

import numpy as np

from reference.learner import NumpyLearner
from reference.plan import Plan
from reference.types import Array, Data, Matrix, Parameters, Step, Tally
from reference.validation import is_sparse


class Online(NumpyLearner):
    def __init__(self, plan: Plan, start: Parameters, data: Data) -> None:
        super().__init__(plan, start, data)
        self.rows = _as_rows(data.X, merge=plan.clip is not None)
        self.total = np.zeros(len(self.weights) if plan.average else 0)
        self.steps = 0
        self.perfect = False

    def epoch(self, number: int, order: Array, watch: bool) -> Generator[Step, None, Tally]:
        plan, real = self.plan, self.weights.dtype.type
        rate = plan.learning_rate * plan.decay**number
        loss_sum, wrong = 0.0, 0.0
        end = self.steps + len(order)
        for rows in order[:, None] if watch else [order]:
            loss, mistakes, z, error = self.visit(rows, rate)
            loss_sum += loss
            wrong += mistakes
            if watch:
                step = {"rows": rows.copy(), "z": real(z), "loss": real(loss), "dz": real(-error)}
                step |= self._named_copy(self.weights)
                if plan.average and self.steps == end:  # an error in the sum would stay in it
                    step |= self._named_copy(self._mean(), "mean ")
                yield step
        self.perfect = wrong == 0
        return Tally(loss_sum / len(order), wrong)

    def visit(self, rows: Array, rate: float) -> tuple[float, float, float, float]:
        from reference.rule import apply_rule  # numba takes most of a second to load

        self.steps += len(rows)
        l2, clip = self.plan.l2, self.plan.clip or np.inf
        _, y, sample_weight = self.data
        return apply_rule(
            *self.rows, y, sample_weight, rows, self.weights, self.total, rate, l2, clip
        )

    def _mean(self) -> Array:
        return self.total / self.steps

    def _final(self) -> Array:
        averaged = not self.perfect if self.plan.average == "auto" else self.plan.average
        return self._mean() if averaged else self.weights


def _as_rows(X: Matrix, merge: bool) -> tuple[Array, Array | None, Array]:
    """The rule's first three arguments. Unsigned indices spare it a test for negative ones."""
    if not is_sparse(X):
        starts = np.arange(X.shape[0] + 1, dtype=np.uint64) * np.uint64(X.shape[1])
        return _read_only(X.ravel()), None, starts
    if merge and not X.has_canonical_format:  # an entry stored in two parts is clipped as one
        X = X.copy()
        X.sum_duplicates()
    columns = _read_only(X.indices).view(f"u{X.indices.itemsize}")
    if columns.max(initial=0) >= X.shape[1]:  # the compiled loop does not check its indices
        raise ValueError(f"X is damaged: it stores an entry outside its {X.shape[1]} columns.")
    return _read_only(X.data), columns, X.indptr.astype(np.uint64)


def _read_only(array: Array) -> Array:
    """numba compiles once for writable arrays and once for read-only ones: need only the latter."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
