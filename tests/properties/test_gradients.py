"""The hand-derived loss and gradients are those of loss.backward(), and this test can fail."""

import inspect

import numpy as np
import pytest
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import torch_port.network
from reference import activations, losses, network
from tests.accelerator import DEVICES
from tests.properties.strategies import problems
from torch_port.rows import features

SIGMOID_LOSSES = ["cross_entropy", "squared_error"]
MODELS = [
    *[(0, "relu", loss) for loss in ["perceptron", *SIGMOID_LOSSES]],
    *[(2, name, loss) for name in ["relu", "tanh", "sigmoid"] for loss in SIGMOID_LOSSES],
]


def assert_equals_autograd(problem, activation, loss, device="cpu"):
    parameters, X, y, weights, l2 = problem
    ours = network.loss_and_gradients(
        parameters, X, y, weights, loss=loss, activation=activation, l2=l2
    )

    leaves = {k: torch.tensor(v, device=device, requires_grad=True) for k, v in parameters.items()}
    z = torch_port.network.forward(leaves, features(X, device), activation)
    labels, s = (v if v is None else torch.tensor(v, device=device) for v in (y, weights))
    value = torch_port.network.objective(z, labels, leaves, s, loss=loss, l2=l2)
    value.backward()

    # Terms of size 1 to 100 are summed, a few dozen at most.
    close = {"rtol": 100 * np.finfo(y.dtype).eps, "atol": 100 * np.finfo(y.dtype).eps}
    np.testing.assert_allclose(ours.loss, value.item(), **close)
    assert list(ours.gradients) == list(parameters)
    for name, leaf in leaves.items():
        gradient = ours.gradients[name]
        assert (gradient.shape, gradient.dtype) == (parameters[name].shape, parameters[name].dtype)
        np.testing.assert_allclose(gradient, leaf.grad.cpu().numpy(), **close, equal_nan=False)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("depth", "activation", "loss"), MODELS)
@given(data=st.data())
def test_loss_and_gradients_equal_autograd(depth, activation, loss, device, data):
    problem = data.draw(problems(data.draw(st.integers(min(depth, 1), depth))))
    assert_equals_autograd(problem, activation, loss, device)


FAULTS = {
    "sign": (losses, "return a - y", "return y - a"),
    "missing 1/n": (network, "row_loss_backward(z, y) / n", "row_loss_backward(z, y)"),
    "transposed weight": (
        network,
        "np.dot(dz, parameters[W])",
        "np.dot(dz, parameters[W].T if len({*parameters[W].shape}) == 1 else parameters[W])",
    ),
    "unweighted slope": (network, "sample_weight * dz", "dz"),
    "dropped L2 term": (network, "gradients[name] += l2 * W", "pass"),
    "slope at the kink": (activations, "da * (a > 0)", "da * (a >= 0)"),
    "gradient in float64": (network, "dz.sum(axis=0)", "dz.sum(axis=0, dtype=float)"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_planted_in_the_source_is_caught(fault, monkeypatch):
    module, right, wrong = FAULTS[fault]
    source, faulty = inspect.getsource(module), {"__name__": module.__name__}
    assert source.count(right) == 1
    exec(source.replace(right, wrong), faulty)
    for name in faulty.keys() & {"loss_and_gradients", "LOSSES", "ACTIVATIONS"}:
        monkeypatch.setattr(network, name, faulty[name])

    @settings(max_examples=500, phases=[Phase.generate], report_multiple_bugs=False)
    @given(problems(depth=2))
    def property_(problem):
        assert_equals_autograd(problem, "relu", "cross_entropy")

    with pytest.raises(AssertionError):
        property_()


@pytest.mark.parametrize("loss", losses.LOSSES)
@pytest.mark.parametrize("width", [32, 64])
@given(data=st.data(), label=st.sampled_from([0, 1]))
def test_losses_are_finite_at_any_logit(loss, width, data, label):
    logit = data.draw(st.floats(width=width, allow_nan=False, allow_infinity=False))
    z, y = np.array([[logit], [label]], f"float{width}")
    forward, backward = losses.LOSSES[loss]
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        assert 0 <= forward(z, y)[0] < np.inf
        assert abs(backward(z, y)[0]) <= 1
