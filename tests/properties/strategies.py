"""Problems to hold the two backends against each other."""

from typing import NamedTuple

import numpy as np
import scipy.sparse
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from reference.parameters import shapes

dtypes = st.sampled_from([np.float64, np.float32])
seeds = st.integers(0, 2**16)
WEIGHTS = st.sampled_from([0, 0.25, 1, 3])
class_weights = st.sampled_from([None, "balanced", {1: 3}, {0: 2, 1: 0.5}])


class Problem(NamedTuple):
    parameters: dict
    X: object
    y: np.ndarray
    sample_weight: np.ndarray | None
    l2: float


def whole_numbers(*shape, most=4):
    return arrays(np.float64, shape, elements=st.integers(-most, most), fill=st.nothing())


def stored(X, dtype, sparse):
    return scipy.sparse.csr_array(X.astype(dtype)) if sparse else X.astype(dtype)


@st.composite
def problems(draw, depth):
    """Multiples of 1/4, so that both backends find a kink or a tie in exactly the same place.

    Sizes run from 1 and are often equal, and a large bias saturates the output.
    """
    rows, features, *hidden = (draw(st.integers(1, 4)) for _ in range(2 + depth))
    dtype = draw(dtypes)
    parameters = {
        name: draw(whole_numbers(*shape), label=name).astype(dtype) / 4
        for name, shape in shapes(features, hidden).items()
    }
    [*parameters.values()][-1][0] += draw(st.sampled_from([0, 0, 0, 30, -30, 1024, -1024]))
    X = stored(draw(whole_numbers(rows, features), label="X"), dtype, draw(st.booleans()))
    y = draw(arrays(dtype, rows, elements=st.sampled_from([0, 1]), fill=st.nothing()), label="y")
    weights = st.none() | arrays(dtype, rows, elements=WEIGHTS, fill=st.nothing())
    return Problem(
        parameters, X, y, draw(weights, label="sample_weight"), draw(st.sampled_from([0.0, 0.25]))
    )


@st.composite
def tables(draw, whole=False):
    """Rows of both classes, in any dtype and storage, and their weights or None.

    With `whole`, the numbers and the weights, whose mean is 1, are such that no sum rounds.
    """
    rng = np.random.default_rng(draw(seeds))
    rows, features = draw(st.integers(2, 12)), draw(st.integers(1, 4))
    X = rng.integers(-3, 4, (rows, features)) if whole else rng.normal(size=(rows, features))
    X = X * (rng.random(X.shape) < 0.8)
    y = rng.permutation(np.r_[0, 1, rng.integers(0, 2, rows - 2)])
    if whole:
        moved = rng.choice([0, 0.5, 0.75], rows // 2)
        weights = rng.permutation(np.r_[1 - moved, 1 + moved, np.ones(rows % 2)])
    else:
        weights = rng.exponential(5, rows) * (rng.random(rows) < 0.8)
        weights[[y.argmin(), y.argmax()]] += 1
    return stored(X, draw(dtypes), draw(st.booleans())), y, draw(st.sampled_from([None, weights]))


def training_options(rates):
    return st.fixed_dictionaries(
        {
            "epochs": st.integers(1, 4),
            "learning_rate": st.sampled_from(rates),
            "decay": st.sampled_from([1.0, 0.5]),
            "clip": st.sampled_from([None, 0.25, 2.0]),
            "average": st.booleans(),
            "shuffle": st.booleans(),
            "patience": st.sampled_from([None, 1]),
            "stop_when_perfect": st.booleans(),
            "random_state": seeds,
        }
    )
