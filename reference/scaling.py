"""L-BFGS's first guess at one unit's inverse Hessian, which undoes the features' units.

Steering by it is the same as fitting to z-scores, without copying the data or making it dense.
The optimum stays where it is, and is reached in several times fewer steps.
"""

import numpy as np

from reference.types import Array, Data, Matrix
from reference.validation import is_sparse

BEND = 0.025
"""A row's loss curves by a (1 - a): 1/4 at the start, and about this much near a good fit."""
BLOCK = 2**16
"""Entries to square at a time."""


class Scaling:
    def __init__(self, data: Data, l2: float) -> None:
        X, _, weights = data
        self.mean = X.T @ ((np.ones_like(data.y) if weights is None else weights) / X.shape[0])
        squared_mean = np.square(self.mean, dtype=np.float64)
        if is_sparse(X):
            variance = np.maximum(_mean_square(X, weights) - squared_mean, 0)
        else:
            variance = _variance(X, self.mean, weights)
        variance += 100 * np.finfo(X.dtype).eps * squared_mean  # any less is rounding
        if not np.isfinite(variance).all():
            raise ValueError(f"X is too large to square in {X.dtype}: scale the features.")
        root = np.sqrt(BEND * variance + l2)
        self.factor = np.divide(1, root, out=np.zeros_like(root), where=root > 0).astype(X.dtype)

    def __call__(self, gradient: Array) -> Array:
        """Centring x moves mean·w into the bias, so each is corrected for the other."""
        dw, db = gradient[:-1], gradient[-1]
        w = (dw - db * self.mean) * self.factor * self.factor
        return np.append(w, db / BEND - self.mean @ w)


def _variance(X: Array, mean: Array, weights: Array | None) -> Array:
    total, rows = np.zeros(len(mean)), max(1, BLOCK // len(mean))
    for first in range(0, len(X), rows):
        centred = X[first : first + rows] - mean
        scaled = centred if weights is None else centred * weights[first : first + rows, None]
        total += np.einsum("ij,ij->j", scaled, centred)
    return total / len(X)


def _mean_square(X: Matrix, weights: Array | None) -> Array:
    if weights is not None:
        return type(X)((X.data**2, X.indices, X.indptr), X.shape).T @ weights / X.shape[0]
    total = np.zeros(X.shape[1], X.dtype)
    for first in range(0, X.nnz, BLOCK):
        np.add.at(total, X.indices[first : first + BLOCK], X.data[first : first + BLOCK] ** 2)
    return total / X.shape[0]
