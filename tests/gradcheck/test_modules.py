"""`nn.Module` subjects: parameters are judged by name, however the module holds them."""

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations, prune
from torch.utils.checkpoint import checkpoint

from benchmarks.planted.case import operation
from gradcheck import check

flip = operation(lambda x: x.clone(), lambda dy, x: -dy)
"""The identity, with a backward pass of the wrong sign."""


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


def kinds(subject, inputs, **options):
    report = check(subject, inputs, raise_exception=False, **options)
    return {finding.input: finding.kind for finding in report.findings}


class Flip(nn.Module):
    def forward(self, x):
        return flip(x)


class Checkpointed(nn.Sequential):
    reentrant = False

    def forward(self, x):
        return checkpoint(super().forward, x, use_reentrant=self.reentrant)


class Reentrant(Checkpointed):
    reentrant = True


class Recurrent(nn.LSTM):
    def forward(self, x):
        return super().forward(x)[0]


class HoldsALambda(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 4)
        self.block = lambda x: self.linear(x).tanh()

    def forward(self, x):
        return self.block(x)


def tied():
    first, second = nn.Linear(4, 4), nn.Linear(4, 4)
    second.weight = first.weight
    return nn.Sequential(first, nn.Tanh(), second)


MODULES = {
    "tied weights": tied,
    "weight_norm": lambda: parametrizations.weight_norm(nn.Linear(4, 3)),
    "weight_norm by hook": lambda: nn.utils.weight_norm(nn.Linear(4, 3)),
    "spectral_norm": lambda: parametrizations.spectral_norm(nn.Linear(4, 3)).eval(),
    "pruned": lambda: prune.l1_unstructured(nn.Linear(4, 3), "weight", 0.5),
    "batch norm": lambda: nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3)),
    "batch norm in eval": lambda: nn.BatchNorm1d(4).eval(),
    "lstm": lambda: Recurrent(4, 3),
    "checkpoint": lambda: Checkpointed(nn.Linear(4, 4), nn.Dropout(), nn.Tanh()),
    "reentrant checkpoint": lambda: Reentrant(nn.Linear(4, 4), nn.Dropout(), nn.Tanh()),
    "in-place relu": lambda: nn.Sequential(nn.ReLU(inplace=True), nn.Linear(4, 3)),
    "stored lambda": HoldsALambda,
}


@pytest.mark.filterwarnings("ignore:.*weight_norm.*:FutureWarning")
@pytest.mark.parametrize("name", MODULES)
def test_every_parameter_is_checked_and_a_fault_before_the_module_is_found(name):
    module, x = MODULES[name](), torch.randn(6, 4, requires_grad=True)

    assert set(check(module, (x,)).checked) > dict(module.named_parameters()).keys()
    assert kinds(nn.Sequential(Flip(), module), (x,)) == {"input": "sign"}
    assert all(parameter.grad is None for parameter in module.parameters())


def test_spectral_norm_in_training_passes_once_its_power_iteration_has_settled():
    module, x = parametrizations.spectral_norm(nn.Linear(4, 3)).double(), torch.randn(6, 4).double()
    for _ in range(300):
        module(x)
    assert "parametrizations.weight.original" in check(module, (x,)).checked


def test_only_the_gradients_below_a_wrong_backward_are_said_to_follow_from_it():
    model = nn.Sequential(nn.Linear(4, 4), Flip(), nn.Linear(4, 2))
    report = check(model, (torch.randn(6, 4, requires_grad=True),), raise_exception=False)
    assert [(finding.layer, finding.kind) for finding in report.findings] == [("1", "sign")]
    assert "for `input`, `0.weight` and `0.bias` pass through" in report.notes[0]


def test_wrt_names_a_parameter_or_a_submodule():
    model, x = nn.Sequential(nn.Linear(4, 4), Flip(), nn.Linear(4, 2)), torch.randn(6, 4)
    assert check(model, (x,), wrt=["2"]).checked == ("2.weight", "2.bias")
    assert kinds(model, (x,), wrt=["0.bias"]) == {"0.bias": "sign"}


def test_a_frozen_parameter_is_listed_as_unchecked():
    model = nn.Linear(4, 2)
    model.bias.requires_grad_(False)
    report = check(model, (torch.randn(6, 4),))
    assert "weight" in report.checked
    assert "bias" in report.unchecked


def test_a_parameter_used_through_data_has_a_zero_gradient():
    class Detached(nn.Linear):
        def forward(self, x):
            return x @ self.weight.data.T + self.bias

    assert kinds(Detached(4, 2), (torch.randn(6, 4),)) == {"weight": "zero"}


def test_a_lazy_module_is_checked_and_stays_lazy():
    module = nn.LazyLinear(3)
    assert {"weight", "bias"} <= set(check(module, (torch.randn(6, 4),)).checked)
    assert module.has_uninitialized_params()


def test_every_output_of_an_lstm_is_followed():
    assert "weight_hh_l1" in check(nn.LSTM(3, 4, 2, dropout=0.3), (torch.randn(5, 2, 3),)).checked


def test_an_embedding_with_sparse_gradients_passes():
    assert check(nn.Embedding(6, 3, sparse=True), (torch.tensor([1, 4, 1]),)).checked == ("weight",)


def test_a_relu_network_passes_with_zero_biases_and_a_padded_row():
    model = nn.Sequential(nn.Linear(4, 6), nn.ReLU(), nn.Linear(6, 6), nn.ReLU(), nn.Linear(6, 2))
    for layer in model[::2]:
        nn.init.zeros_(layer.bias)
    x = torch.cat([torch.randn(4, 4), torch.zeros(1, 4)])
    assert {"0.bias", "2.bias"} <= set(check(model, (x,)).checked)


def test_a_closure_over_a_module_is_checked_and_leaves_it_alone():
    model = nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3))
    x, labels = torch.randn(6, 4, requires_grad=True), torch.arange(6) % 3

    assert check(lambda x: nn.functional.cross_entropy(model(x), labels), (x,))
    assert kinds(lambda x: model(flip(x)), (x,)) == {"x": "sign"}
    assert model[0].weight.grad is None
    assert model[0].weight.dtype == torch.float32
    assert model[1].num_batches_tracked == 0


def test_a_module_may_be_the_twin_of_another():
    twin = nn.Linear(4, 3)

    class Mine(nn.Linear):
        def forward(self, x):
            return x @ self.weight.T + flip(self.bias)

    mine = Mine(4, 3)
    mine.load_state_dict(twin.state_dict())
    assert kinds(mine, (torch.randn(6, 4),), against=twin) == {"bias": "sign"}


class Coupling(torch.autograd.Function):
    """(a, b) -> (a + f(b), b). Its backward sets the `.grad` of `f` as a side effect."""

    @staticmethod
    def forward(ctx, x, f, repeats):
        a, b = x.chunk(2, -1)
        ctx.f, ctx.b, ctx.repeats = f, b.detach(), repeats
        return torch.cat([a + f(b), b], -1)

    @staticmethod
    def backward(ctx, dy):
        da, db = dy.chunk(2, -1)
        for _ in range(ctx.repeats):
            with torch.enable_grad():
                b = ctx.b.clone().requires_grad_()
                ctx.f(b).backward(da)
        return torch.cat([da, db + b.grad], -1), None, None


class Reversible(nn.Module):
    def __init__(self, repeats):
        super().__init__()
        self.f, self.repeats = nn.Linear(2, 2), repeats

    def forward(self, x):
        return Coupling.apply(x, self.f, self.repeats)


def test_gradients_that_a_reversible_layer_sets_as_a_side_effect_are_judged():
    x = torch.randn(6, 4, requires_grad=True)
    assert set(check(Reversible(repeats=1), (x,)).checked) == {"x", "f.weight", "f.bias"}
    assert kinds(Reversible(repeats=2), (x,)) == {"f.weight": "scale", "f.bias": "scale"}


def test_a_module_is_checked_at_second_order():
    model = nn.Sequential(nn.Linear(4, 3), nn.Tanh(), nn.Linear(3, 1))
    assert "second order" in check(model, (torch.randn(6, 4),), order=2).summary


def test_a_parameters_gradient_passes_through_its_hooks():
    layer = nn.Linear(4, 5)
    layer.weight.register_hook(torch.neg)
    report = check(layer, (torch.ones(3, 4),), raise_exception=False)
    assert [(finding.input, finding.kind) for finding in report.findings] == [("weight", "sign")]
