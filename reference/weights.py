"""How much each row counts: its `sample_weight` times its class's `class_weight`.

The loss is the weighted mean, sum_n s[n] L[n] / sum_n s[n], so a row of weight 2 is that row twice.
With the weights scaled to a mean of 1 it is the plain mean of s[n] L[n], which the mean over a
batch estimates without bias.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from reference.types import Array, Data
from reference.validation import check_number, check_sample_weight


def class_factors(class_weight: Any, data: Data, classes: Array, sample_weight: Any) -> Array:
    """The weights of the negative and the positive class, for training on these rows."""
    totals = np.bincount(data.y.astype(np.intp), check_sample_weight(sample_weight, len(data.y)))
    labels = classes.tolist()
    if not totals.all():
        raise ValueError(
            f"sample_weight is zero for every row of the class {labels[totals.argmin()]!r}, "
            "which leaves one class: training needs two."
        )
    if class_weight is None:
        return np.ones(2)
    if isinstance(class_weight, str) and class_weight == "balanced":
        return totals.mean() / totals
    if not (isinstance(class_weight, Mapping) and all(label in labels for label in class_weight)):
        raise ValueError(
            f'class_weight must be None, "balanced" or a dict of weights for the classes {labels}, '
            f"but is {class_weight!r}."
        )
    return np.array([check_number("Each class_weight", class_weight.get(c, 1)) for c in labels])


def weighted(data: Data, factors: Array, sample_weight: Any) -> tuple[Data, float]:
    """The rows with their weights scaled to a mean of 1, and the sum that the weights had."""
    given = check_sample_weight(sample_weight, len(data.y))
    if given is None and (factors == 1).all():
        return data, len(data.y)
    with np.errstate(over="ignore"):
        weights = factors[data.y.astype(np.intp)] * (1 if given is None else given)
        total = check_number("The sum of the rows' weights", float(weights.sum()))
    return data._replace(sample_weight=(weights / weights.mean()).astype(data.y.dtype)), total
