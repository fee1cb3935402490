"""Whole training runs agree between the backends, step by step."""

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

import reference
import torch_port
from gradcheck import compare_training
from reference.descent import Descent
from tests.accelerator import DEVICES
from tests.properties.strategies import (
    class_weights,
    tables,
    training_options,
    whole_numbers,
)

on_every_device = pytest.mark.parametrize("device", DEVICES)


def assert_same_outcome(ours, theirs, tolerance):
    assert (ours.n_iter_, ours.stopped_) == (theirs.n_iter_, theirs.stopped_)
    assert ours.best_epoch_ == theirs.best_epoch_
    for name, value in ours.parameters_.items():
        np.testing.assert_allclose(value, theirs.parameters_[name], tolerance, tolerance)
    histories = [np.array(model.history_, dtype=float) for model in (ours, theirs)]
    np.testing.assert_allclose(*histories, rtol=1e-4, atol=1e-4)


@on_every_device
@given(x=whole_numbers(3), w=whole_numbers(4), label=st.sampled_from([0, 1]))
@example(x=np.array([1.0, 2, 3]), w=np.array([1.0, 1, -1, 0]), label=0)
@example(x=np.array([1.0, 2, 3]), w=np.array([1.0, 1, -1, 0]), label=1)
def test_a_perceptron_update_is_an_sgd_step_also_at_zero(x, w, label, device):
    model = reference.Perceptron(learning_rate=0.5).load({"W": w[None, :3], "b": w[3:]})
    module = torch_port.from_reference(model, device)
    z = module(torch.tensor(x[None], device=device))
    torch_port.losses.perceptron(z, z.new_tensor([label])).backward()
    torch.optim.SGD(module.parameters(), lr=0.5).step()

    for name, value in model.trace(x, label).after.items():
        np.testing.assert_array_equal(value, module.parameters_[name])


@on_every_device
@given(table=tables(whole=True), options=training_options([0.5, 1.0, 2.0]))
def test_perceptron_runs_on_whole_numbers_are_identical(table, options, device):
    ours = reference.Perceptron(**options)
    theirs = torch_port.from_reference(ours, device)
    for a, b in zip(ours.steps(*table), theirs.steps(*table), strict=True):
        assert a.keys() == b.keys()
        for name in "z", "loss", "dz", "W", "b":
            np.testing.assert_array_equal(a[name], b[name].cpu())
    assert_same_outcome(ours, theirs, 1e-6)

    # `fit` runs whole epochs at once in one backend, and skips right answers in the other.
    assert_same_outcome(reference.Perceptron(**options).fit(*table), theirs, 1e-6)
    assert_same_outcome(ours, theirs.fit(*table), 1e-6)


@on_every_device
@given(
    table=tables(),
    options=training_options([0.1, 0.7]),
    l2=st.sampled_from([0, 0.01, 1, 2]),
    class_weight=class_weights,
)
def test_perceptron_updates_from_the_same_weights_agree(table, options, l2, class_weight, device):
    model = reference.Perceptron(**options, l2=l2, class_weight=class_weight, init="uniform")
    both = torch_port.SideBySide(model, *table, device=device)
    report = compare_training(both.numpy, both.torch)
    assert report.figures["steps"] + both.ties == model.n_iter_ * len(table[1])

    at_once = reference.Perceptron(**model.get_params()).fit(*table)
    assert_same_outcome(at_once, model, 1e-4)


@on_every_device
@pytest.mark.parametrize("solver", ["sgd", "adam"])
@pytest.mark.parametrize("activation", [None, "relu", "tanh", "sigmoid"])
@given(
    table=tables(),
    options=training_options([0.01, 0.3]),
    loss=st.sampled_from(["cross_entropy", "squared_error"]),
    l2=st.sampled_from([0, 0.1]),
    batch_size=st.sampled_from([1, 5, None]),
    class_weight=class_weights,
)
def test_descent_runs_agree(
    solver, activation, table, options, loss, l2, batch_size, class_weight, device
):
    options |= {"solver": solver, "loss": loss, "l2": l2, "batch_size": batch_size}
    options |= {"class_weight": class_weight}
    if activation:
        ours = reference.MLP(hidden=(3, 2), activation=activation, **options)
    else:
        ours = reference.LogisticRegression(init="normal", **options)
    theirs = torch_port.from_reference(ours, device)
    X, y, _ = table
    held_out = {"validation": (X[:3], y[:3])}

    assert compare_training(ours.steps(*table, **held_out), theirs.steps(*table, **held_out))
    # Adam magnifies the rounding of a zero gradient: in float32, or where dead ReLUs leave a bias
    # alone between balanced classes.
    cancels = (solver, activation, class_weight) == ("adam", "relu", "balanced")
    if X.dtype == np.float64 and not cancels:
        assert_same_outcome(ours, theirs, 1e-6)


@on_every_device
@given(table=tables(), deep=st.booleans(), class_weight=class_weights)
@pytest.mark.filterwarnings("ignore::reference.ConvergenceWarning")
def test_gradients_agree_at_every_iterate_of_lbfgs(table, deep, class_weight, device):
    options = {"solver": "lbfgs", "epochs": 10, "l2": 0.1, "class_weight": class_weight}
    model = reference.MLP(hidden=3, activation="tanh") if deep else reference.LogisticRegression()
    both = torch_port.SideBySide(model.set_params(**options), *table, device=device)
    assert compare_training(both.numpy, both.torch).figures["steps"] == model.n_iter_


@pytest.mark.parametrize("backend", [reference, torch_port])
@given(table=tables(), deep=st.booleans(), class_weight=class_weights, data=st.data())
def test_a_whole_weight_is_that_many_copies_of_the_row(backend, table, deep, class_weight, data):
    X, y = table[0].astype(np.float64), table[1]
    copies = np.array([data.draw(st.integers(0, 3)) for _ in y])
    copies[[y.argmin(), y.argmax()]] += 1
    rows = np.arange(len(y)).repeat(copies)
    model = backend.MLP(hidden=3, activation="tanh") if deep else backend.LogisticRegression()
    model.set_params(solver="sgd", batch_size=None, epochs=4, l2=None, class_weight=class_weight)

    repeated = model.fit(X[rows], y[rows]).parameters_, [line.accuracy for line in model.history_]
    model.fit(X, y, copies)

    for name, value in repeated[0].items():  # float64, summed in another order
        np.testing.assert_allclose(model.parameters_[name], value, atol=1e-12)
    if deep:  # from zero weights, the second epoch may find a z that is zero but for rounding
        assert [line.accuracy for line in model.history_] == pytest.approx(repeated[1])


@pytest.mark.parametrize("same_weights", [False, True])
def test_a_forgotten_rate_decay_is_caught_in_the_second_epoch(same_weights, monkeypatch):
    epoch = Descent.epoch
    monkeypatch.setattr(Descent, "epoch", lambda self, _, *rest: epoch(self, 0, *rest))
    model = reference.LogisticRegression(decay=0.99, batch_size=25, epochs=3)
    both = torch_port.SideBySide(model, *reference.datasets.iris(), same_weights=same_weights)
    report = compare_training(both.numpy, both.torch, raise_exception=False)
    assert (report.findings[0].step, report.findings[0].input) == (4, "W")


@pytest.mark.parametrize("seed", range(6))
def test_adams_one_step_on_a_gradient_that_cancels_is_no_fault(seed):
    """With every ReLU dead and the classes balanced, all that is left of `db3` is rounding."""
    X = np.array([[0, 0, 0.64], [0, -0.54, 0.36], [1.3, 0, -0.7]])
    table = X, np.array([0, 1, 0]), np.random.default_rng(seed).uniform(1, 5, 3)
    options = {"solver": "adam", "epochs": 1, "class_weight": "balanced", "random_state": 2408}
    ours = reference.MLP(hidden=(3, 2), activation="relu", l2=0, **options)
    theirs = torch_port.from_reference(ours, "cpu")
    assert compare_training(ours.steps(*table), theirs.steps(*table))
