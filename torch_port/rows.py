"""Moving checked NumPy and SciPy data to a device. Sparse rows stay sparse."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from reference.types import Array, Data, Matrix
from reference.validation import is_sparse


class SparseRows(NamedTuple):
    """The stored entries of a matrix, row after row."""

    values: Tensor
    columns: Tensor
    starts: Tensor
    """Row r is entries starts[r] to starts[r + 1]."""


def check_device(device: str | torch.device) -> torch.device:
    try:
        device = torch.device(device)
    except RuntimeError, TypeError:
        raise ValueError(f'device must be such as "cpu" or "cuda", but is {device!r}.') from None
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise ValueError(f'The device "{device}" is not available here: use device="cpu".')
    return device


def tensor(array: Array, device: torch.device) -> Tensor:
    """On the CPU it shares the array's memory where torch allows that."""
    usable = array.flags.c_contiguous and array.flags.writeable and min(array.strides) >= 0
    return torch.from_numpy(array if usable else array.copy()).to(device)


def features(X: Matrix, device: torch.device) -> Tensor | SparseRows:
    if not is_sparse(X):
        return tensor(X, device)
    return SparseRows(*(tensor(part, device) for part in (X.data, X.indices, X.indptr)))


class Batch(NamedTuple):
    """`Data` on a device."""

    X: Tensor | SparseRows
    y: Tensor
    sample_weight: Tensor | None


class Batches:
    """Rows on a device, to be taken all at once or a few at a time."""

    def __init__(self, data: Data, device: torch.device) -> None:
        self.data, self.device = data, device
        self.whole = Batch(features(data.X, device), *self.targets(np.arange(len(data.y))))

    def take(self, rows: Array) -> Batch:
        if len(rows) == len(self.data.y) and (np.diff(rows) == 1).all():
            return self.whole
        return Batch(self._features(rows), *self.targets(rows))

    def targets(self, rows: Array) -> tuple[Tensor, Tensor | None]:
        """These rows' labels and weights."""
        y, weights = self.data.y[rows], self.data.weights_of(rows)
        return tensor(y, self.device), None if weights is None else tensor(weights, self.device)

    def _features(self, rows: Array) -> Tensor | SparseRows:
        if isinstance(self.whole.X, Tensor):
            return self.whole.X.index_select(0, tensor(rows, self.device))
        X = self.data.X  # SciPy's own indexing costs more than a small step
        sizes = X.indptr[rows + 1] - X.indptr[rows]
        starts = np.concatenate([[0], sizes.cumsum()]).astype(X.indices.dtype)
        entries = np.arange(starts[-1]) + (X.indptr[rows] - starts[:-1]).repeat(sizes)
        parts = X.data[entries], X.indices[entries], starts
        return SparseRows(*(tensor(part, self.device) for part in parts))
