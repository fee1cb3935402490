"""A check leaves no trace, whether it passes, fails or is cut short by an exception."""

import contextlib
import random
import warnings

import numpy as np
import pytest
import torch
from torch import nn

from benchmarks.planted.case import operation
from gradcheck import GradcheckError, Manual, check

X = np.random.default_rng(0).normal(size=(6, 4))


def global_state():
    numpy_state = np.random.get_state()
    return {
        "random": random.getstate(),
        "numpy": (numpy_state[1].tobytes(), *numpy_state[2:]),
        "torch": torch.get_rng_state().numpy().tobytes(),
        "dtype": torch.get_default_dtype(),
        "grad": torch.is_grad_enabled(),
        "inference": torch.is_inference_mode_enabled(),
        "autocast": torch.is_autocast_enabled("cpu"),
        "anomaly": torch.is_anomaly_enabled(),
        "deterministic": torch.get_deterministic_debug_mode(),
        "fill": torch.utils.deterministic.fill_uninitialized_memory,
        "matmul": torch.backends.cuda.matmul.fp32_precision,
        "convolution": torch.backends.cudnn.conv.fp32_precision,
        "threads": torch.get_num_threads(),
        "errors": np.geterr(),
        "warnings": list(warnings.filters),
    }


class Noisy(nn.Module):
    """Draws from all three global generators, and has buffers and modes to disturb."""

    def __init__(self, ending):
        super().__init__()
        self.norm, self.drop, self.ending = nn.BatchNorm1d(4), nn.Dropout().eval(), ending

    def forward(self, x):
        y = self.norm(x.mul_(2)) * (1 + random.random() + np.random.rand() + torch.rand(()))
        if self.ending == "raise":
            raise KeyError("mine")
        return 2 * y - y.detach() if self.ending == "fail" else y


ENDINGS = {
    "pass": contextlib.nullcontext,
    "fail": lambda: pytest.raises(GradcheckError, match="2 times"),
    "raise": lambda: pytest.raises(KeyError, match="mine"),
}
CONTEXTS = {
    "plain": contextlib.nullcontext,
    "no_grad": torch.no_grad,
    "inference_mode": torch.inference_mode,
    "strict numpy": lambda: np.errstate(all="raise"),
}


@pytest.mark.parametrize("context", CONTEXTS)
@pytest.mark.parametrize("ending", ENDINGS)
def test_the_module_its_input_and_all_global_state_are_as_they_were(ending, context):
    module, x = Noisy(ending), torch.tensor(X, dtype=torch.float32, requires_grad=True)
    x.grad, module.norm.weight.grad = torch.ones_like(x), torch.ones(4)

    def held():
        tensors = [x, x.grad, module.norm.weight.grad, *module.state_dict().values()]
        modes = [part.training for part in module.modules()]
        return [(t.dtype, t.tolist()) for t in tensors], modes, x._version, module.norm.bias.grad

    with CONTEXTS[context]():
        before = global_state(), held()
        with ENDINGS[ending]():
            check(module, (x,))
        assert (global_state(), held()) == before


def test_tensors_made_in_inference_mode_can_be_checked():
    with torch.inference_mode():
        assert check(nn.Linear(4, 2), (torch.tensor(X, dtype=torch.float32),))


def test_a_check_under_autocast_passes_and_leaves_it_on():
    with torch.autocast("cpu", dtype=torch.bfloat16):
        assert check(lambda x: (x @ x.T / 4).tanh(), (torch.tensor(X, dtype=torch.float32),))
        assert torch.is_autocast_enabled("cpu")


def test_numpy_code_that_writes_to_its_arguments_reaches_only_copies():
    def forward(x, counts, log):
        x *= 2
        counts += 1
        log.append("called")
        return x

    x, counts, log = X.copy(), np.zeros(3, int), []
    check(Manual(forward, lambda dy, *_: 2 * dy), (x, counts, log), raise_exception=False)

    np.testing.assert_array_equal(x, X)
    assert (counts.tolist(), log) == ([0, 0, 0], [])


def test_a_read_only_array_is_a_valid_input():
    assert check(Manual(np.sin, lambda dy, x: dy * np.cos(x)), (np.broadcast_to(X[0], (3, 4)),))


def test_a_tensor_captured_by_a_closure_gains_no_gradient():
    weight = torch.ones(4, dtype=torch.float64, requires_grad=True)
    check(lambda x: x * weight, (torch.tensor(X),))
    assert weight.grad is None


def test_the_graph_behind_an_input_is_still_usable():
    leaf = torch.tensor(X, requires_grad=True)
    hidden = leaf.exp()
    check(torch.sin, (hidden,))
    hidden.sum().backward()
    assert torch.equal(leaf.grad, hidden)


def test_stepping_outside_a_domain_emits_no_warning():
    with warnings.catch_warnings(record=True, action="always") as caught:
        check(Manual(np.log, lambda dy, x: dy / x), (np.array([1e-12, 1.0, 50.0]),))
    assert not caught


def test_the_seed_alone_decides_the_report():
    subject = operation(lambda x: x * torch.rand(x.shape), lambda dy, x: dy)

    def report(seed):
        torch.rand(1)
        return check(subject, (torch.tensor(X),), seed=seed, raise_exception=False).to_dict()

    with torch.random.fork_rng(devices=[]):
        assert report(3) == report(3)
        assert report(3)["findings"] != report(4)["findings"]
