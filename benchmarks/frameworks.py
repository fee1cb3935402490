"""`check` on JAX, beside `jax.test_util.check_grads` at the same order and mode."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
from jax.test_util import check_grads

from benchmarks.harness import Row, race
from benchmarks.jax_functions import FUNCTIONS, inputs_of, off_by
from gradcheck import check


def rows(data: Path | None) -> Iterator[Row]:
    right = [(function, inputs_of(name)) for name, function in FUNCTIONS.items()]
    wrong = [(off_by(function, 1.001), inputs) for function, inputs in right]
    for title, cases in ("functions", right), ("functions 0.1% off", wrong):
        ours, theirs = partial(_ours, cases), partial(_peer, cases)
        name = f"check, {len(cases)} JAX {title}: {ours()} pass"
        yield race(
            name, ours, f"check_grads: {theirs()} pass", theirs, 2 if cases is right else None
        )
    keys = jax.random.split(jax.random.key(0))
    x, w = jax.random.normal(keys[0], (64, 1000)), jax.random.normal(keys[1], (1000, 1000)) / 32
    layer = [(jax.jit(lambda x, w: jnp.tanh(x @ w)), (x, w))]
    ours, theirs = partial(_ours, layer), partial(_peer, layer)
    name = f"check, JAX layer, a million weights: {ours()} pass"
    yield race(name, ours, f"check_grads: {theirs()} pass", theirs, 2)


def _ours(cases):
    return sum(bool(check(*case, raise_exception=False)) for case in cases)


def _peer(cases):
    passed = 0
    for case in cases:
        try:
            check_grads(*case, order=1, modes=["rev"])
        except AssertionError:
            continue
        passed += 1
    return passed
