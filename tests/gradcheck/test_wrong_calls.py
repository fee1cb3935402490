"""A wrong call is an error and never a verdict; the subject's own exception is left as it is."""

import traceback

import numpy as np
import pytest
import torch

from benchmarks.planted.case import operation
from gradcheck import Manual, Surrogate, check

X = np.linspace(1, 2, 4)
T = torch.tensor(X)
SINE = Manual(lambda x: np.sin(x), lambda dy, x: dy * np.cos(x))


@pytest.mark.parametrize(
    ("subject", "inputs", "options", "error", "words"),
    [
        (3, (X,), {}, TypeError, "subject"),
        (object(), (X,), {}, TypeError, "from_object"),
        (torch.nn.Tanh, (T,), {}, TypeError, "instance"),
        (np.sin, (X,), {}, TypeError, "Manual"),
        (SINE, None, {}, TypeError, "inputs"),
        (SINE, "x", {}, TypeError, "inputs"),
        (SINE, {0: X}, {}, TypeError, "inputs"),
        (SINE, (X, X), {}, TypeError, "2 inputs"),
        (SINE, (X,), {"wrt": ["y"]}, ValueError, "no `y`.*`x`"),
        (SINE, (X,), {"wrt": [1]}, ValueError, "position 1"),
        (SINE, (X,), {"wrt": [0.5]}, TypeError, "wrt"),
        (SINE, (X,), {"wrt": 0.5}, TypeError, "wrt"),
        (SINE, (np.arange(3),), {"wrt": [0]}, ValueError, "int"),
        (SINE, (X,), {"order": 3}, ValueError, "order"),
        (SINE, (X,), {"order": 2}, ValueError, "from_grad"),
        (SINE, (X,), {"seed": -1}, ValueError, "seed"),
        (SINE, (X,), {"seed": 0.5}, TypeError, "seed"),
        (SINE, (X,), {"against": 3}, TypeError, "against"),
        (SINE, (X,), {"against": Surrogate(3)}, TypeError, "against"),
        (SINE, (X,), {"atol": 1e-3}, TypeError, "atol"),
        (Manual.from_cache(np.sin, np.cos), (X,), {}, TypeError, r"\(out, cache\)"),
        (Manual.from_value_and_grad(np.sum), (X,), {}, TypeError, r"\(loss, grads\)"),
        (Manual.from_grad(np.sin, np.cos), (X,), {}, ValueError, "elementwise"),
        (Manual(np.sin, lambda dy, x: (dy, dy)), (X,), {}, ValueError, "2 gradients"),
    ],
)
def test_a_wrong_call_raises_and_names_its_cause(subject, inputs, options, error, words):
    with pytest.raises(error, match=words):
        check(subject, inputs, raise_exception=False, **options)


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: Manual(np.sin, None), "backward"),
        (lambda: Manual.from_grad(np.sum, X), "grad"),
        (lambda: Manual.from_object(object()), "forward"),
    ],
)
def test_a_manual_refuses_what_it_cannot_call(build, words):
    with pytest.raises(TypeError, match=words):
        build()


class Mine(Exception):
    pass


def explode(*_):
    raise Mine


@pytest.mark.parametrize(
    ("subject", "x", "twin"),
    [
        (Manual(explode, np.cos), X, None),
        (Manual(np.sin, explode), X, None),
        (Manual(np.sin, explode), X.astype(np.float32), None),
        (explode, T, None),
        (operation(lambda x: x.sin(), explode), T.float(), None),
        (torch.sin, T, explode),
    ],
    ids=["forward", "backward", "float32 backward", "torch forward", "torch backward", "twin"],
)
def test_an_exception_on_the_callers_own_input_arrives_with_its_traceback(subject, x, twin):
    with pytest.raises(Mine) as caught:
        check(subject, (x,), against=twin, raise_exception=False)
    assert traceback.extract_tb(caught.value.__traceback__)[-1].name == "explode"


def test_a_guard_that_only_a_probe_trips_is_not_the_callers_problem():
    def log(x):
        if (x <= 0).any():
            raise Mine
        return np.log(x)

    assert check(Manual(log, lambda dy, x: dy / x), (np.array([1e-10, 1.0, 30.0]),))


def test_an_interrupt_during_a_probe_is_not_swallowed():
    def forward(x):
        if not np.array_equal(x, X):
            raise KeyboardInterrupt
        return np.sin(x)

    with pytest.raises(KeyboardInterrupt):
        check(Manual(forward, lambda dy, x: dy * np.cos(x)), (X,))
