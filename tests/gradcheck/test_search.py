"""`search` finds the faults that hide on one example, and leaves right code alone."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, logsumexp, softmax

from gradcheck import GradcheckError, Manual, search, strategy
from tests.accelerator import DEVICE


def hunt(subject, signature, **options):
    return search(subject, signature, raise_exception=False, **options)


def lookup_backward(dy, table, ids):
    dtable = np.zeros_like(table)
    dtable[ids] += dy
    return dtable


LOOKUP = Manual(lambda table, ids: table[ids], lookup_backward)


def mlp_backward(dy, x, first, second):
    hidden = np.maximum(x @ first, 0)
    dz = dy @ second.T * (hidden > 0)
    return dz @ first.T, x.T @ dz, hidden.T @ dy


RIGHT = {
    "a - y": (
        lambda w, x, y: np.mean(np.logaddexp(0, x @ w) - y * (x @ w)),
        lambda g, w, x, y: (
            g * x.T @ (a := expit(x @ w) - y) / len(y),
            g * np.outer(a, w) / len(y),
        ),
        ("d", "n d", "n: binary"),
        lambda w, x, y: F.binary_cross_entropy_with_logits(x @ w, y),
    ),
    "p - onehot": (
        lambda z, y: np.mean(logsumexp(z, 1) - z[np.arange(len(y)), y]),
        lambda g, z, y: g * (softmax(z, 1) - np.eye(z.shape[1], dtype=z.dtype)[y]) / len(y),
        ("n k", "n: index k"),
        F.cross_entropy,
    ),
    "cross-entropy of probabilities, whose twin clamps": (
        lambda p, y: -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p)),
        lambda g, p, y: g * (p - y) / (p * (1 - p)) / len(p),
        ("n: probability", "n: binary"),
        F.binary_cross_entropy,
    ),
    "relu layers, whose kinks meet at zero": (
        lambda x, first, second: np.maximum(x @ first, 0) @ second,
        mlp_backward,
        ("n d", "d h", "h k"),
        lambda x, first, second: (x @ first).relu() @ second,
    ),
}


@pytest.mark.parametrize("name", RIGHT)
@pytest.mark.parametrize(("with_twin", "dtype"), [(False, "float64"), (True, "float32")])
def test_textbook_code_passes(name, with_twin, dtype):
    forward, backward, signature, twin = RIGHT[name]
    against = twin if with_twin else None
    report = search(Manual(forward, backward), signature, against=against, dtype=dtype, examples=60)
    assert report.figures["judged"] + report.figures["unjudged"] == 60


LATENT = {
    "batch 1": (lambda x: 2 * x, lambda g, x: (2 * g).squeeze(), ("n 3",), "shape"),
    "a third axis": (
        lambda x, b: x + b,
        lambda g, x, b: (g, g.sum(0) if g.ndim > 1 else g),
        ("... d", "d"),
        "shape",
    ),
    "saturation": (
        expit,
        lambda g, x: g * np.exp(-x) / (1 + np.exp(-x)) ** 2,
        ("n",),
        "non-finite",
    ),
    "an exact zero": (
        lambda x: np.where(x > 0, x, np.expm1(np.minimum(x, 0))),
        lambda g, x: g * ((x > 0) + (x < 0) * np.exp(np.minimum(x, 0))),
        ("n",),
        "zero",
    ),
    "one kink": (
        lambda x: np.maximum(x, 0),
        lambda g, x: g * ((x > 0) + 2 * (x == 0)),
        ("n",),
        "mismatch",
    ),
    "a tie": (np.max, lambda g, x: g * (x == x.max()), ("n",), "mismatch"),
    "a tiny input": (np.log, lambda g, x: g / (x + 1e-12), ("n: positive",), "mismatch"),
    "unequal sizes": (lambda x, w: x @ w, lambda g, x, w: (g @ w.T, g.T @ x), ("n d", "d k"), None),
    "an exception": (lambda x: x[1] * x[0], lambda g, x: g * x[::-1], ("n",), "raises"),
}


@pytest.mark.parametrize("name", LATENT)
def test_a_fault_that_needs_a_special_input_is_found_and_made_small(name):
    forward, backward, signature, kind = LATENT[name]
    report = hunt(Manual(forward, backward), signature)
    assert report.verdict == "fail"
    assert kind in (None, report.findings[0].kind)
    assert max(value.size for value in report.figures["inputs"]) <= 3


@pytest.mark.parametrize("seed", range(3))
def test_a_repeated_index_shrinks_to_two_and_the_printed_code_reproduces_it(seed):
    with pytest.raises(GradcheckError) as found:
        search(LOOKUP, ("v d", "n: index v"), seed=seed)
    report = found.value.report
    table, ids = report.figures["inputs"]
    assert (table.shape, ids.tolist()) == ((1, 1), [0, 0])
    assert report.findings[0].kind == "no-accumulate"

    with pytest.raises(GradcheckError) as again:
        exec(report.replay, {"subject": LOOKUP})
    assert again.value.report.findings == report.findings


class Strided(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, stride):
        ctx.length = len(x)
        return x[::stride].clone()

    @staticmethod
    def backward(ctx, dy):
        return F.pad(dy, (0, ctx.length - len(dy))), None


def test_an_option_is_varied_and_shrunk_for_a_torch_subject():
    report = hunt(Strided, {"x": "n", "stride": st.integers(1, 4)}, dtype=torch.float32)
    inputs = report.figures["inputs"]
    assert (inputs["stride"], inputs["x"].shape, inputs["x"].dtype) == (2, (3,), torch.float32)
    with pytest.raises(GradcheckError):
        exec(report.replay, {"subject": Strided})


def test_a_module_is_searched_in_the_dtype_of_its_parameters():
    report = search(torch.nn.Linear(3, 2), ("... 3",), examples=20)
    assert report.checked == ("input", "weight", "bias")


def test_a_float_from_a_strategy_is_an_option_and_needs_no_gradient():
    subject = Manual(lambda x, gain: gain * x, lambda g, x, gain: gain * g)
    assert "gain" in search(subject, ("n", st.floats(1, 2)), examples=10).unchecked


def test_a_forgotten_gradient_is_inconclusive_although_some_draws_hide_it():
    report = hunt(Manual(lambda x, w: x * w, lambda g, x, w: g * w), ("n", "n"))
    assert report.verdict == "inconclusive"
    assert "wrt=['x']" in report.next_step


def test_a_search_is_inconclusive_when_most_draws_are_outside_the_domain():
    report = hunt(Manual(np.arccos, lambda g, x: -g / np.sqrt(1 - x * x)), ("9",), examples=40)
    assert report.verdict == "inconclusive"
    assert report.figures["unjudged"] > 20


def test_a_twin_that_raises_is_not_blamed_on_the_subject():
    report = hunt(Manual(np.sin, lambda g, x: g * np.cos(x)), ("n",), against=torch.det, examples=5)
    assert report.verdict == "inconclusive"
    assert "twin raises" in report.summary


@pytest.mark.parametrize(
    ("entry", "error"),
    [
        ("n, d", ValueError),
        ("n: negative", ValueError),
        ("n: index", ValueError),
        ("n: index k", ValueError),
        ("n ...", ValueError),
        ("0", ValueError),
        (np.ones(3), TypeError),
    ],
)
def test_a_bad_signature_is_an_error_that_points_at_the_entry(entry, error):
    with pytest.raises(error, match=r"inputs\[1\]"):
        search(LOOKUP, ("v d", entry))


@pytest.mark.parametrize("options", [{"wrt": ["weights"]}, {"examples": 0}, {"dtype": "int64"}])
def test_a_wrong_call_is_never_a_verdict(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        hunt(LOOKUP, ("v d", "n: index v"), **options)


def test_a_signature_of_the_wrong_length_is_an_error():
    with pytest.raises(TypeError, match="does not take 1 inputs"):
        hunt(LOOKUP, ("v d",))


def test_a_search_writes_nothing_to_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hunt(LOOKUP, ("v d", "n: index v"))
    assert not list(tmp_path.iterdir())


@settings(max_examples=2)
@given(st.integers(1, 3))
def test_a_search_runs_inside_a_property(gain):
    assert search(Manual(lambda x: gain * x, lambda g, x: gain * g), ("n",), examples=5)


@settings(max_examples=150)
@given(
    strategy(
        ("... n", "n n: positive", "n 2: probability", "n: binary", "n: sign", "m: index n", ""),
        dtype=np.float32,
    )
)
def test_the_exported_strategy_keeps_to_the_signature(inputs):
    real, positive, probability, binary, sign, index, scalar = inputs
    n = real.shape[-1]
    assert (positive.shape, probability.shape, scalar.shape) == ((n, n), (n, 2), ())
    assert real.dtype == binary.dtype == scalar.dtype == np.float32
    assert np.abs(real).max() <= 1e3
    assert positive.min() > 0
    assert 0 < probability.min() <= probability.max() < 1
    assert set(binary) <= {0, 1}
    assert set(sign) <= {-1, 1}
    assert set(index) <= set(range(n))


@pytest.mark.cuda
def test_a_module_on_a_gpu_is_searched_there():
    assert search(torch.nn.Linear(3, 2).to(DEVICE), ("... 3",), examples=30).figures["judged"] == 30
