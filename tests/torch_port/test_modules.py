"""The PyTorch models as modules, and the ways between the two backends."""

import ast
import copy
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
import torch

import reference
import torch_port
from gradcheck import compare_training
from reference.online import Online
from tests.accelerator import DEVICES

every_model = pytest.mark.parametrize("name", ["Perceptron", "LogisticRegression", "MLP"])
X, y = reference.datasets.iris()


@every_model
@pytest.mark.parametrize("device", DEVICES)
def test_weights_convert_both_ways_without_sharing_memory(name, device):
    model = getattr(reference, name)(epochs=30).fit(X, y)
    module = torch_port.from_reference(model, device)
    back = torch_port.to_reference(module)

    assert {p.device.type for p in module.parameters()} == {device}
    np.testing.assert_allclose(module.decision_function(X), model.decision_function(X), atol=1e-12)
    np.testing.assert_array_equal(module.predict(X), model.predict(X))
    assert (back.get_params(), back.history_) == (model.get_params(), model.history_)
    with torch.no_grad():
        next(module.parameters()).zero_()
    np.testing.assert_allclose(back.decision_function(X), model.decision_function(X), atol=1e-12)


@every_model
@pytest.mark.parametrize("device", DEVICES)
def test_a_model_trains_on_tensors_even_under_no_grad(name, device):
    rows, labels = torch.tensor(X, device=device).float(), torch.tensor(y == "setosa").to(device)
    with torch.no_grad():
        model = getattr(torch_port, name)(device=device, epochs=60).fit(rows, labels)
    assert model.score(rows, labels) == 1
    assert model(rows).dtype == torch.float32


def test_a_model_is_an_ordinary_module():
    module = torch_port.MLP(hidden=(3,)).initialize(2, np.float32)
    other = torch_port.MLP(hidden=(3,), random_state=1).initialize(2, np.float32)
    other.load_state_dict(copy.deepcopy(module).state_dict())
    rows = torch.tensor(X).float()

    assert list(module.state_dict()) == ["W1", "b1", "W2", "b2"]
    assert torch.equal(other(rows), module(rows))
    assert module.double()(rows.double()).requires_grad
    np.testing.assert_allclose(module.predict_proba(X), other.predict_proba(X), atol=1e-6)


def test_misuse_is_an_error():
    with pytest.raises(reference.NotFittedError):
        torch_port.MLP()(torch.ones(1, 2))
    with pytest.raises(ValueError, match="is not available"):
        torch_port.MLP(device="cuda:99").fit(X, y)
    with pytest.raises(ValueError, match="device must be"):
        torch_port.MLP(device="gpu").fit(X, y)
    with pytest.raises(TypeError, match="a model of `reference`"):
        torch_port.from_reference(torch_port.MLP())
    with pytest.raises(reference.DivergenceError):
        torch_port.MLP(solver="sgd", learning_rate=1e200, l2=0).fit(X, y)


@pytest.mark.parametrize("device", DEVICES)
def test_sparse_rows_are_never_made_dense(device):
    rows = scipy.sparse.eye_array(200_000, dtype=np.float32, format="csr")  # 160 GB if dense
    model = reference.LogisticRegression()
    both = torch_port.SideBySide(model, rows, np.arange(200_000) % 3 == 0, device=device)
    assert compare_training(both.numpy, both.torch).checked == ("loss", "dW", "db")


def test_side_by_side_fits_the_model_that_fit_would():
    model = reference.MLP(epochs=3)
    both = torch_port.SideBySide(model, X, y)
    assert compare_training(both.numpy, both.torch)
    assert model.history_ == reference.MLP(epochs=3).fit(X, y).history_


def test_a_perceptrons_ties_are_counted_and_not_blamed():
    rng = np.random.default_rng(0)
    words = scipy.sparse.csr_array(rng.random((300, 40)) < 0.5, dtype=float)
    model = reference.Perceptron(learning_rate=0.1, epochs=3)
    both = torch_port.SideBySide(model, words.toarray(), rng.integers(0, 2, 300))
    assert compare_training(both.numpy, both.torch).figures["steps"] == 900 - both.ties
    assert 0 < both.ties < 90


def test_a_rule_that_is_wrong_only_at_zero_is_not_excused_as_a_tie(monkeypatch):
    visit = Online.visit

    def negative_at_zero(self, rows, rate):
        if not self.weights.any() and self.data.y[rows[0]] == 0:
            self.steps += 1
            return 0.0, 0, 0.0, 0.0
        return visit(self, rows, rate)

    monkeypatch.setattr(Online, "visit", negative_at_zero)
    both = torch_port.SideBySide(reference.Perceptron(shuffle=False), X, y)
    assert compare_training(both.numpy, both.torch, raise_exception=False).findings[0].step == 0


@pytest.mark.parametrize(("spoiled", "name"), [("weights", "W"), ("total", "mean W")])
def test_a_stray_write_on_a_right_answer_is_still_caught(monkeypatch, spoiled, name):
    visit = Online.visit

    def straying(self, rows, rate):
        outcome = visit(self, rows, rate)
        if not outcome[1] and self.steps < 20:
            getattr(self, spoiled)[-2] += 1  # no row has this feature, so no z shows it
        return outcome

    monkeypatch.setattr(Online, "visit", straying)
    model = reference.Perceptron(average=True, epochs=1)
    both = torch_port.SideBySide(model, np.c_[X, np.zeros(len(X))], y)
    assert compare_training(both.numpy, both.torch, raise_exception=False).findings[0].input == name


def test_side_by_side_uses_one_torch_thread_and_restores_the_callers():
    seen, before = [], torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        model = reference.MLP(epochs=1)
        both = torch_port.SideBySide(
            model, X, y, callback=lambda _: seen.append(torch.get_num_threads())
        )
        assert compare_training(both.numpy, both.torch)
        assert (seen, torch.get_num_threads()) == ([1], 2)
    finally:
        torch.set_num_threads(before)


def test_the_port_imports_none_of_the_references_mathematics():
    shared = {"classifier", "loop", "parameters", "plan", "settings", "types", "validation"}
    imported = {
        node.module.removeprefix("reference.")
        for path in Path(torch_port.__file__).parent.glob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("reference")
    }
    assert imported == shared


def test_rows_may_be_a_tensor_of_a_type_that_numpy_lacks():
    rows = torch.tensor([[-1.0], [1.0]], dtype=torch.bfloat16)
    assert torch_port.LogisticRegression().fit(rows, [0, 1]).score(rows, [0, 1]) == 1
