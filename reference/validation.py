"""Turning what a user passes into checked arrays, or into an error that names the cause."""

import sys
import warnings
from collections.abc import Collection, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from reference.parameters import layer_names, shapes
from reference.types import Array, Data, Matrix, Parameters


def is_sparse(X: object) -> bool:
    sparse = sys.modules.get("scipy.sparse")  # if it is not loaded, X did not come from it
    return sparse is not None and sparse.issparse(X)


def check_training_data(X: Any, y: Any) -> tuple[Data, Array]:
    """The rows with labels 0 and 1, and the two classes that those stand for."""
    X = check_features(X)
    y = check_labels(y, X.shape[0])
    classes = _two_classes(y)
    return Data(X, (y == classes[1]).astype(X.dtype)), classes


def as_array(value: Any) -> Array:
    if hasattr(type(value), "detach"):
        tensor = value.detach().cpu()
        narrow = tensor.is_floating_point() and tensor.element_size() < 4  # NumPy has no bfloat16
        return (tensor.double() if narrow else tensor).numpy()
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise ValueError("The array has masked entries: fill them in, or drop their rows.")
    array = np.asarray(value)
    if array.dtype.kind == "O" and (pandas := sys.modules.get("pandas")):
        return np.where(pandas.isna(array), np.nan, array)  # pd.NA is neither a number nor a truth
    return array


def check_features(X: Any) -> Matrix:
    """A finite matrix, dense or CSR. float32 stays float32, and the rest becomes float64."""
    if not is_sparse(X):
        X = as_array(X)
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported: X must hold real numbers.")
    if X.dtype.kind in "SU":
        raise ValueError("X holds text, but must hold numbers: turn the text into features first.")
    if X.shape[:1] == (0,):
        raise ValueError(f"X is empty: it has 0 samples (shape={X.shape}).")
    if X.ndim != 2:
        raise ValueError(
            f"X must be 2-D (rows, features), but has shape {X.shape}. Reshape your data with "
            "X.reshape(-1, 1) for one feature or X.reshape(1, -1) for one row."
        )
    if X.shape[1] == 0:
        raise ValueError(f"X has 0 feature(s) (shape={X.shape}) while a minimum of 1 is required.")
    X = X.tocsr() if is_sparse(X) else X
    X = X.astype(np.float32 if X.dtype == np.float32 else np.float64, copy=False)
    values = (X.data if is_sparse(X) else X).ravel(order="K")
    with np.errstate(all="ignore"):
        suspect = not np.isfinite(values @ values)  # one quick pass, with no mask to allocate
    if suspect and not np.isfinite(values).all():
        raise ValueError(f"X contains NaN or infinity, first in {_first_non_finite(X)}.")
    return X


def _first_non_finite(X: Matrix) -> str:
    if is_sparse(X):
        entry = np.argmin(np.isfinite(X.data))
        row, column = np.searchsorted(X.indptr, entry, side="right") - 1, X.indices[entry]
    else:
        row, column = np.argwhere(~np.isfinite(X))[0]
    return f"row {row}, column {column}"


def _mixes_strings(labels: Any) -> bool:
    return len({isinstance(label, str) for label in labels}) > 1


def check_labels(y: Any, n_rows: int) -> Array:
    if y is None:
        raise ValueError("A classifier requires y to be passed, but the target y is None.")
    mixed = isinstance(y, list | tuple) and _mixes_strings(y)
    y = as_array(np.array(y, dtype=object) if mixed else y)  # NumPy would spell NaN as "nan"
    if y.ndim == 2 and y.shape[1] == 1:
        theirs = sys.modules.get("sklearn.exceptions")
        warnings.warn(
            "A column-vector y was passed when a 1d array was expected; it is read as y.ravel().",
            theirs.DataConversionWarning if theirs else UserWarning,
            stacklevel=4,
        )
        y = y[:, 0]
    if y.shape != (n_rows,):
        raise ValueError(f"y must hold one label for each of {n_rows} rows, but is {y.shape}.")
    if y.dtype.kind in "fO":
        missing = (y != y) | (y == np.inf) | (y == -np.inf) | np.equal(y, np.array(None))
        if missing.any():
            raise ValueError(f"y contains NaN, infinity or None, first in row {missing.argmax()}.")
    if y.dtype.kind == "O" and _mixes_strings(y):
        raise ValueError("y mixes strings with other values: give labels of one type.")
    return y


def check_sample_weight(sample_weight: Any, n_rows: int) -> Array | None:
    if sample_weight is None:
        return None
    weights = as_array(sample_weight)
    if weights.shape != (n_rows,) or weights.dtype.kind not in "biufO":
        raise ValueError(
            f"sample_weight must hold one number for each of {n_rows} rows, but is "
            f"{weights.shape} of {weights.dtype}."
        )
    weights = weights.astype(np.float64)
    if (bad := ~(np.isfinite(weights) & (weights >= 0))).any():
        raise ValueError(
            f"sample_weight must be finite and 0 or more, but is {weights[bad][0]} in row "
            f"{bad.argmax()}."
        )
    if not weights.any():
        raise ValueError("sample_weight is zero for every row: give some row a weight.")
    return weights


def _two_classes(y: Array) -> Array:
    """The negative and the positive label: the two values of y, sorted."""
    others = y[y != y[0]]
    if len(others) == 0:
        raise ValueError(f"y has only one class, {y[:1].tolist()[0]!r}: training needs two.")
    if (others == others[0]).all():
        return np.sort(np.concatenate([y[:1], others[:1]]))
    found = np.unique(y)
    continuous = y.dtype.kind == "f" and (found % 1).any()
    raise ValueError(
        f"Only binary classification is supported, but y has {len(found)} "
        f"{'continuous values' if continuous else 'classes'}: {found[:5].tolist()}"
        f"{' and more' if len(found) > 5 else ''}. Keep the rows of two classes."
    )


def is_positive(y: Array, classes: Array) -> Array:
    positive = y == classes[1]
    unknown = ~positive & (y != classes[0])
    if unknown.any():
        label = y[unknown][:1].tolist()[0]
        raise ValueError(f"The label {label!r} is not one of the classes {classes.tolist()}.")
    return positive


def check_parameters(parameters: Mapping[str, Any], hidden: tuple[int, ...]) -> Parameters:
    """Finite copies in one dtype, if they have the names and shapes of such a model."""
    given = {name: as_array(value) for name, value in parameters.items()}
    found = {name: value.shape for name, value in given.items()}
    first, _ = layer_names(len(hidden) + 1)[0]
    wanted = shapes((found.get(first) or (1,))[-1], hidden)
    if found != wanted:
        raise ValueError(f"The parameters must have the shapes {wanted}, but have {found}.")
    for name, value in given.items():
        if value.dtype.kind not in "fiu" or not np.isfinite(value).all():
            raise ValueError(f"The parameter {name} must hold finite real numbers.")
    dtype = np.float32 if given[first].dtype == np.float32 else np.float64
    return {name: given[name].astype(dtype) for name in wanted}


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in list(choices):
        raise ValueError(f"{name} must be one of {list(choices)}, but is {value!r}.")


def check_count(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{name} must be a whole number, 1 or more, but is {value!r}.")
    return int(value)


def check_number(name: str, value: Any, *, zero: bool = False, most: float = np.inf) -> float:
    """A finite number above 0, or from 0 if `zero`, up to `most`."""
    number = float(value) if isinstance(value, Real) else np.nan
    if not (np.isfinite(number) and (number >= 0 if zero else number > 0) and number <= most):
        span = ("of 0 or more" if zero else "above 0") + (f", at most {most}" * (most < np.inf))
        raise ValueError(f"{name} must be a finite number {span}, but is {value!r}.")
    return number
