"""Problems to hold the two backends against each other."""

from typing import NamedTuple

import numpy as np
import pytest
import scipy.sparse
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from reference.parameters import shapes

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]
dtypes = st.sampled_from([np.float64, np.float32])
seeds = st.integers(0, 2**16)


class Problem(NamedTuple):
    parameters: dict
    X: object
    y: np.ndarray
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
    return Problem(parameters, X, y, draw(st.sampled_from([0.0, 0.25])))


@st.composite
def tables(draw, whole=False):
    """Rows of both classes, in any dtype and storage."""
    rng = np.random.default_rng(draw(seeds))
    rows, features = draw(st.integers(2, 12)), draw(st.integers(1, 4))
    X = rng.integers(-3, 4, (rows, features)) if whole else rng.normal(size=(rows, features))
    X = X * (rng.random(X.shape) < 0.8)
    y = rng.permutation(np.r_[0, 1, rng.integers(0, 2, rows - 2)])
    return stored(X, draw(dtypes), draw(st.booleans())), y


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
