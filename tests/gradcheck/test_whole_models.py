"""A right model passes in few calls, and a fault is placed at its layer."""

import copy

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations

from gradcheck import check


class Norm(nn.Module):
    """In float32 whatever it is given, as those of most language models are."""

    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(16))

    def forward(self, x):
        return self.gain * nn.functional.rms_norm(x.float(), (16,), eps=1e-6).to(x.dtype)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.up, self.act, self.down = (
            Norm(),
            nn.Linear(16, 32),
            nn.SiLU(),
            nn.Linear(32, 16),
        )
        self.drop = nn.Dropout(0.1)

    def forward(self, x):
        return x + self.drop(self.down(self.act(self.up(self.norm(x)))))


def model(depth=3):
    torch.manual_seed(0)
    return nn.Sequential(nn.Embedding(20, 16, padding_idx=0), *(Block() for _ in range(depth)))


IDS = (torch.tensor([[3, 7, 7, 1, 0, 0], [5, 2, 9, 4, 8, 0]]),)


class Swish(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x.sigmoid()

    @staticmethod
    def backward(ctx, dy):
        return dy * ctx.saved_tensors[0].sigmoid()


class Layer(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def layers(report):
    return [finding.layer for finding in report.findings]


@pytest.mark.parametrize("depth", [3, 24])
def test_a_right_model_passes_in_sixty_calls_however_deep(depth):
    report = check(model(depth), IDS)
    assert report.figures["calls"]["forward"] <= 60
    assert len(report.checked) == 1 + 5 * depth
    assert "padding_idx" in report.unchecked["0.weight"]


def test_a_wrong_function_is_named_with_its_layer_file_and_line():
    net = model()
    net[2].act = Layer(Swish.apply)
    report = check(net, IDS, raise_exception=False)
    assert layers(report) == ["2.act"]
    assert report.findings[0].source.startswith("Swish.backward, ")
    assert "test_whole_models.py:" in str(report)
    assert len(str(report).splitlines()) <= 10


def test_a_detach_a_hook_and_a_parameters_hook_are_each_placed_at_once():
    net = model()
    net[1].act = Layer(lambda x: x * x.sigmoid().detach())
    net[2].up.register_full_backward_hook(lambda _, dx, dy: (2 * dx[0],))
    net[3].down.weight.register_hook(torch.neg)
    assert layers(check(net, IDS, raise_exception=False)) == ["1.act", "2.up", "3.down"]


def test_a_fault_in_a_blocks_own_code_is_placed_at_the_block():
    net = model()
    block = net[2]
    block.forward = lambda x: x.detach() + block.down(block.up(x))
    assert layers(check(net, IDS, raise_exception=False)) == ["2"]


def test_with_a_twin_the_layer_whose_output_differs_is_named():
    net = model()
    twin = copy.deepcopy(net)
    assert check(net, IDS, against=twin)
    net[3].act = nn.GELU()
    report = check(net, IDS, against=twin, raise_exception=False)
    assert (layers(report), report.findings[0].kind) == (["3.act"], "forward")


@pytest.mark.parametrize("norm", [parametrizations.spectral_norm, nn.utils.spectral_norm])
def test_a_spectral_norm_in_training_passes_and_says_what_was_held(norm):
    layer = norm(nn.Linear(6, 5))
    report = check(layer, (torch.randn(4, 6),))
    assert "power iteration" in str(report)
    assert all(module.training for module in layer.modules())


@pytest.mark.parametrize("residual", [False, True])
def test_a_layer_whose_whole_output_is_detached_is_named(residual):
    net = model()
    if residual:
        net[2].act.register_forward_hook(lambda _, __, y: y.detach())
    else:
        net.insert(2, Layer(lambda x: x.tanh().detach()))
    (finding,) = check(net, IDS, raise_exception=False).findings
    assert finding.layer == ("2.act" if residual else "2")
    assert "detach" in finding.cause


def test_a_layer_that_detaches_what_is_only_logged_is_not_blamed():
    net = model()
    net[1].meter, net[3].act = Layer(lambda x: x.detach().norm()), Layer(Swish.apply)

    def log(block, args):
        block.level = block.meter(args[0])

    net[1].register_forward_pre_hook(log)
    assert [f.layer for f in check(net, IDS, raise_exception=False).findings] == ["3.act"]
