"""compare_training on runs whose truth is known."""

import json
import random
import subprocess
import sys
import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
import scipy.sparse
import torch
from hypothesis import given
from hypothesis import strategies as st

from gradcheck.report import GradcheckError
from gradcheck.training import compare_training

f32, f64 = np.float32, np.float64


def train(
    dtype=f64,
    *,
    hidden=(),
    adam=False,
    rate=0.1,
    decay=0.01,
    steps=40,
    batch=32,
    backwards=False,
    zero=False,
    gradients=True,
    seed=0,
    fault=None,
    at=0,
):
    """A ReLU network on balanced classes. It yields the same arrays at each step, overwritten."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(128, 10))
    score = X @ rng.normal(size=10) + rng.normal(size=128)
    X, y = X.astype(dtype), (score > np.median(score)).astype(dtype)
    P = {}
    for k, (n_in, n_out) in enumerate(pairwise([10, *hidden, 1])):
        P[f"W{k}"] = (rng.normal(size=(n_in, n_out)) / n_in**0.5 * (not zero)).astype(dtype)
        P[f"b{k}"] = np.zeros(n_out, dtype)
    mean, square = dict.fromkeys(P, 0), dict.fromkeys(P, 0)
    for t in range(steps):
        now = fault if t >= at else None
        rows = rng.permutation(128)[:batch][:: -1 if backwards else 1]
        inputs = [X[rows]]
        for k in range(len(hidden) + 1):
            z = inputs[-1] @ P[f"W{k}"] + P[f"b{k}"]
            inputs.append(np.maximum(z, 0))
        loss = np.mean(np.logaddexp(0, z[:, 0]) - y[rows] * z[:, 0])
        dz, G = (0.5 + np.tanh(z / 2) / 2 - y[rows, None]) / batch, {}
        for k in reversed(range(len(hidden) + 1)):
            G[f"W{k}"], G[f"b{k}"] = inputs[k].T @ dz, dz.sum(axis=0)
            dz = dz @ P[f"W{k}"].T * (inputs[k] > 0)
        G["W0"] *= {"doubled": 2, "sign": -1}.get(now, 1)
        if now == "last unit":
            G["W0"][:, -1] = 0
        for name, step in G.items():
            if adam:
                mean[name] = 0.9 * mean[name] + 0.1 * step
                square[name] = 0.999 * square[name] + 0.001 * step**2
                root = np.sqrt(square[name] / (1 - 0.999 ** (t + 1)))
                step = mean[name] / (1 - 0.9 ** (t + 1)) / (root + 1e-8)
            step = step + (0 if now == "no decay" else decay) * P[name]
            P[name] -= rate * (1.001 if now == "rate" else 1) * step
        if now == "one entry" and t == at:
            P["W0"][3, 0] += 0.01
        yield {"loss": loss, **{f"d{name}": g for name, g in G.items() if gradients}, **P}


def train_torch(
    dtype=torch.float32, *, norm=False, widen=False, doubled_from=None, steps=30, momentum=0.9
):
    torch.manual_seed(0)
    X = torch.randn(256, 8)
    y = (X[:, 0] * X[:, 1] > 0).long()
    middle = [torch.nn.BatchNorm1d(16)] if norm else []
    net = torch.nn.Sequential(
        torch.nn.Linear(8, 16), *middle, torch.nn.Tanh(), torch.nn.Linear(16, 2)
    ).to(dtype)
    optimizer = torch.optim.Adam(net.parameters(), betas=(momentum, 0.999))
    for t in range(steps):
        rows = torch.randperm(256)[:64]
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(net(X[rows].to(dtype)), y[rows])
        loss.backward()
        if doubled_from is not None and t >= doubled_from:
            net[0].weight.grad *= 2
        optimizer.step()
        step = {f"{name}.grad": p.grad for name, p in net.named_parameters()}
        step |= dict(net.named_parameters())
        with torch.no_grad():
            yield {"loss": loss.item()} | {k: v.double() if widen else v for k, v in step.items()}


def train_attention(dtype, faster_from=None):
    """The keys' third of `in_proj_bias` shifts every score alike, so its gradient is noise."""
    torch.manual_seed(0)
    X, y = torch.randn(2, 16, 3, 8).to(dtype)
    layer = torch.nn.MultiheadAttention(8, 2, batch_first=True).to(dtype)
    optimizer = torch.optim.Adam(layer.parameters(), lr=0.01)
    for t in range(20):
        if t == faster_from:
            optimizer.param_groups[0]["lr"] *= 1.01
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(layer(X, X, X)[0], y)
        loss.backward()
        optimizer.step()
        named = dict(layer.named_parameters())
        yield {"loss": loss, **named, **{f"{name}.grad": p.grad for name, p in named.items()}}


def without_gradients(run):
    return ({name: value for name, value in step.items() if "grad" not in name} for step in run)


def losses(run):
    return ({"loss": step["loss"]} for step in run)


def first_finding(run, other):
    report = compare_training(run, other, raise_exception=False)
    assert report.verdict == "fail", report
    return report.findings[0]


def test_equal_runs_pass_exactly():
    report = compare_training(train(), train())
    assert "exactly" in report.summary
    assert report.checked == ("loss", "dW0", "db0", "W0", "b0")
    assert report.figures["gap"] == [0] * 40
    assert report.figures["losses"]["run"] == [step["loss"] for step in train()]


@given(
    seed=st.integers(0, 999),
    dtypes=st.sampled_from([(f32, f64), (f32, f32), (f64, f64)]),
    hidden=st.sampled_from([(), (16,), (16, 16)]),
    adam=st.booleans(),
    batch=st.sampled_from([1, 32, 128]),
)
def test_rounding_alone_passes(seed, dtypes, hidden, adam, batch):
    settings = {
        "seed": seed,
        "hidden": hidden,
        "adam": adam,
        "batch": batch,
        "rate": 0.01 if adam else 0.1,
    }
    assert compare_training(
        train(dtypes[0], **settings), train(dtypes[1], backwards=True, **settings)
    )


def test_a_long_run_in_float32_passes_and_states_its_drift():
    report = compare_training(train(f32, steps=1000), train(f64, steps=1000))
    assert 1e-8 < report.figures["drift"] < 1e-4
    assert f"{report.figures['drift']:.1e}" in report.summary
    assert report.resolution < 1e-3


def test_chaos_passes_but_says_where_it_stopped_seeing():
    def orbit(dtype):
        x = np.array([0.2, 0.3, 0.4, 0.6], dtype)
        for _ in range(100):
            x = dtype(3.9) * x * (1 - x)
            yield {"x": x}

    report = compare_training(orbit(f32), orbit(f64))
    assert report.figures["drift"] > 0.5
    assert "could have hidden any fault" in report.notes[0]


def test_a_relu_rounded_to_the_other_side_is_not_a_fault():
    def run(nudge):
        rng = np.random.default_rng(0)
        for t in range(8):
            x, z, da = (rng.normal(size=(16, n)).astype(f32) for n in (5, 12, 12))
            z[3, 7] = nudge if t == 5 else 1
            dz = da * (z > 0)
            yield {"dW": x.T @ dz, "db": dz.sum(axis=0)}

    assert "at step 5, as when a ReLU" in compare_training(run(1e-8), run(-1e-8)).notes[0]


@pytest.mark.parametrize("adam", [False, True])
def test_a_gradient_that_cancels_to_noise_is_not_a_fault(adam):
    settings = {"zero": True, "batch": 128, "adam": adam, "rate": 0.01}
    assert compare_training(train(f32, **settings), train(f64, backwards=True, **settings))


def test_adam_on_pure_noise_is_named_as_unchecked_and_hides_nothing_else():
    report = compare_training(train_torch(norm=True), train_torch(torch.float64, norm=True))
    assert list(report.unchecked) == ["0.bias"]
    wrong = train_torch(norm=True, doubled_from=20)
    finding = first_finding(wrong, train_torch(torch.float64, norm=True))
    assert (finding.step, finding.input) == (20, "0.weight.grad")


@pytest.mark.parametrize("dtype", [f32, f64])
def test_the_stated_drift_is_not_rounding_over_nothing(dtype):
    settings = {"zero": True, "batch": 128}  # on balanced classes the first `db0` is zero

    def with_noise(run):
        first = next(run)
        yield first | {"db0": first["db0"] + np.finfo(dtype).eps / 8}
        yield from run

    report = compare_training(with_noise(train(dtype, **settings)), train(**settings))
    assert 0 < report.figures["drift"] < 1000 * np.finfo(dtype).eps
    assert max(report.figures["gap"]) == report.figures["drift"]


def test_noise_in_part_of_a_bias_hides_no_fault():
    report = compare_training(train_attention(torch.float32), train_attention(torch.float64))
    assert list(report.unchecked) == ["in_proj_bias"]
    assert report.figures["drift"] < 1e-3
    wrong = train_attention(torch.float32, faster_from=12)
    assert first_finding(wrong, train_attention(torch.float64)).step == 12


def test_adams_steps_on_noise_excuse_nothing_that_does_not_feel_them():
    wrong = train_torch(norm=True, momentum=0.89)
    assert first_finding(wrong, train_torch(torch.float64, norm=True)).step == 1


def test_a_bias_that_nothing_depends_on_is_recognised_without_gradients():
    def run(dtype, **settings):
        return without_gradients(train_torch(dtype, norm=True, **settings))

    assert list(compare_training(run(torch.float32), run(torch.float64)).unchecked) == ["0.bias"]
    assert first_finding(run(torch.float32, doubled_from=20), run(torch.float64)).step == 20
    too_short = first_finding(run(torch.float32, steps=2), run(torch.float64, steps=2))
    assert (too_short.step, too_short.input) == (0, "0.bias")


@pytest.mark.parametrize("name", ["0.bias", "2.bias"])
def test_a_bias_that_is_merely_off_is_not_taken_for_one(name):
    def shifted():
        for step in without_gradients(train_torch()):
            yield step | {name: step[name] + 1e-3 * torch.linspace(-0.3, 1, len(step[name]))}

    finding = first_finding(shifted(), without_gradients(train_torch(torch.float64)))
    assert (finding.step, finding.input) == (0, name)


def test_adams_first_step_may_magnify_the_rounding_of_one_tiny_gradient():
    def run(last):
        db = np.array([0.3, -0.2, 0.1, -0.4, 0.2, last], f32)
        return [{"loss": f32(0.7), "b": -1e-3 * db / (abs(db) + f32(1e-8))}]

    assert compare_training(run(5e-8), run(5.1e-8))
    assert first_finding(run(5e-8), run(-5e-8)).input == "b"


def test_a_relu_at_its_kink_is_recognised_in_a_wide_layer():
    def run(nudge):
        rng = np.random.default_rng(0)
        W = rng.normal(size=(30, 512)).astype(f32)
        for t in range(8):
            x, z, da = (rng.normal(size=(16, n)).astype(f32) for n in (30, 512, 512))
            z[3, 7] = nudge if t == 5 else 1
            dz = da * (z > 0)
            W -= 0.01 * x.T @ dz
            yield {"dW": x.T @ dz, "db": dz.sum(axis=0), "W": W}

    assert "at step 5, as when a ReLU" in compare_training(run(1e-8), run(-1e-8)).notes[0]


def test_float32_is_held_to_the_rounding_that_it_has_shown():
    finding = first_finding(train_torch(momentum=0.89), train_torch(torch.float64))
    assert finding.step == 1  # the first step of Adam does not depend on its momentum


def test_losses_alone_show_a_slight_early_fault():
    assert compare_training(losses(train(f32)), losses(train()))
    wrong = ({"loss": s["loss"] * f32(1 + 5e-5 * (t >= 9))} for t, s in enumerate(train(f32)))
    assert first_finding(wrong, losses(train())).step == 9


def test_a_loss_in_16_bits_is_recognised_behind_item():
    assert compare_training(losses(train_torch(torch.bfloat16)), losses(train_torch()))
    assert first_finding([{"loss": 0.75}], [{"loss": 0.7501}]).step == 0


def test_float32_gradients_under_float64_weights_pass():
    def run(dtype):
        rng = np.random.default_rng(0)
        X, y, w, velocity = rng.normal(size=(200, 30)), rng.normal(size=200), np.ones(30), 0
        X, y = X.astype(dtype), (y + 3 * X[:, 0]).astype(dtype)
        for _ in range(300):
            error = X @ w.astype(dtype) - y
            velocity = 0.9 * velocity + (X.T @ error).astype(f64) / 200
            w = w - 0.03 * velocity
            yield {"loss": np.mean(error.astype(f64) ** 2), "w": w}

    assert compare_training(run(f32), run(f64)).figures["drift"] < 1e-5


def test_noise_in_one_gradient_does_not_excuse_another():
    a = [{"loss": f32(0.7), "dw": f32(0.2), "db": f32(1e-9)}]
    b = [{"loss": f32(0.7), "dw": f32(0.4), "db": f32(-2e-9)}]
    assert first_finding(a, b).input == "dw"


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("widen", [False, True], ids=["declared", "hidden in float64"])
def test_low_precision_passes_and_a_fault_in_it_does_not(dtype, widen):
    assert compare_training(train_torch(dtype, widen=widen), train_torch(torch.float64))
    wrong = train_torch(dtype, widen=widen, doubled_from=0)
    finding = first_finding(wrong, train_torch(torch.float64))
    assert (finding.step, finding.input) == (0, "0.weight.grad")


@pytest.mark.parametrize("dtype", [f32, f64])
@pytest.mark.parametrize("at", [0, 25])
@pytest.mark.parametrize(
    ("fault", "settings", "name", "kind"),
    [
        ("doubled", {"adam": True, "rate": 0.001}, "dW0", "scale"),
        ("doubled", {"adam": True, "rate": 0.001, "hidden": (16,)}, "dW0", "scale"),
        ("sign", {}, "dW0", "sign"),
        ("last unit", {"hidden": (16,)}, "dW0", "zero"),
        ("one entry", {"hidden": (16,)}, "W0", None),
        ("rate", {}, None, None),
        ("rate", {"gradients": False, "hidden": (16,)}, None, None),
        ("no decay", {"decay": 1e-4}, "W0", None),
    ],
)
def test_a_fault_is_found_at_its_first_step(fault, settings, name, kind, at, dtype):
    wrong = train(dtype, fault=fault, at=at, backwards=True, **settings)
    finding = first_finding(wrong, train(**settings))
    assert finding.step == at
    assert name in (None, finding.input)
    assert kind in (None, finding.kind)


def test_a_steady_push_is_explained():
    slow = {"rate": 0.01, "gradients": False}
    wrong = train(f32, fault="rate", at=10, **slow)
    rate = compare_training(wrong, train(**slow), raise_exception=False).findings[-1]
    assert float(rate.pattern.split()[3]) == pytest.approx(1.001, abs=1e-4)
    decay = first_finding(train(f32, fault="no decay", at=10, **slow), train(**slow))
    assert "weight decay" in decay.cause


@pytest.mark.parametrize("factor", [2, -1])
def test_a_tiny_gradient_beside_large_weights_is_still_judged(factor):
    W, dW = np.ones(6, f32), np.linspace(1e-9, 6e-9, 6, dtype=f32)
    assert first_finding([{"W": W, "dW": dW}], [{"W": W, "dW": factor * dW}]).input == "dW"


def test_a_gap_that_is_there_from_the_start_is_not_drift():
    shifted = ({k: v * (1 + 1e-5) for k, v in step.items()} for step in train())
    assert first_finding(shifted, train()).step == 0


def test_short_exact_numbers_are_not_taken_for_low_precision():
    W = np.array([201.0, 3.0, 77.0, 129.0, 5.0, 1.0, 9.0])
    finding = first_finding([{"W": W}], [{"W": W + (W == 3)}])
    assert (finding.index, finding.actual, finding.expected) == ((1,), 3, 4)


def test_integers_must_be_equal():
    assert first_finding([{"rows": [10**9, 2]}], [{"rows": [10**9 + 1, 2]}]).index == (0,)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("both", [False, True])
def test_non_finite_runs_never_pass(bad, both):
    run = [{"W": [1.0, 2.0]}, {"W": [1.0, bad]}]
    finding = first_finding(run, run if both else [run[0]] * 2)
    assert (finding.kind, finding.step, finding.index) == ("non-finite", 1, (1,))


@pytest.mark.parametrize("run", [[], [{}], [{"dW": None}], [{"W": np.empty(0)}], [{"W": 0.0}]])
def test_nothing_to_compare_is_inconclusive(run):
    with pytest.raises(GradcheckError) as caught:
        compare_training(run, run)
    assert caught.value.report.verdict == "inconclusive"


def test_shapes_must_match_except_for_axes_of_size_one():
    W = np.arange(6.0).reshape(2, 3)
    assert first_finding([{"W": W}], [{"W": W.T}]).kind == "transpose"
    assert first_finding([{"W": W}], [{"W": W.ravel()}]).kind == "shape"
    assert compare_training([{"b": 0.5, "w": W[:1]}], [{"b": np.array([0.5]), "w": W[0]}])


def test_nested_sparse_complex_and_missing_values_are_read():
    W = np.array([[0, 1.5], [2.5, 0]])
    run = [{"p": {"layers": [W, 1j * W]}, "dW": scipy.sparse.csr_array(W), "db": None}]
    other = [{"p": {"layers": [torch.tensor(W), 1j * W]}, "dW": W, "db": np.zeros(2)}]
    assert compare_training(run, other).checked == ("p.layers[0]", "p.layers[1]", "dW", "db")
    other[0]["p"]["layers"][1] = -1j * W
    assert first_finding(run, other).actual == 2.5j


@pytest.mark.parametrize(
    ("run", "other", "error", "message"),
    [
        ([{"a": 1.0}] * 2, [{"a": 1.0}] * 3, ValueError, "run ended after 2 steps"),
        ([{"a": 1.0}], [], ValueError, "other ended after 0 steps"),
        ([{"a": 1.0}], [{"b": 1.0}], ValueError, "only run has `a` and only other has `b`"),
        (train, train, TypeError, "Call the function"),
        ({"a": 1.0}, {"a": 1.0}, TypeError, "but is a dict"),
        ([1.0], [1.0], TypeError, "Step 0 of run must map names"),
        ([{"a": "x"}], [{"a": "x"}], TypeError, "`a` is a str"),
        (*[train()] * 2, ValueError, "same iterator"),
    ],
)
def test_a_wrong_call_is_an_error_and_no_verdict(run, other, error, message):
    with pytest.raises(error, match=message):
        compare_training(run, other, raise_exception=False)


def test_runs_that_write_into_one_shared_array_are_still_told_apart():
    shared = np.zeros(3)

    def run(value):
        shared[:] = value
        yield {"W": shared}

    assert first_finding(run(1), run(2)).actual == 1


def test_each_run_keeps_its_own_global_generators_and_the_caller_keeps_theirs():
    def run():
        for seed in random.seed, np.random.seed, torch.manual_seed:
            seed(1)
        for _ in range(3):
            yield {"draws": [random.random(), np.random.rand(), torch.rand(()).item()]}

    before = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    assert compare_training(run(), run())
    after = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    assert before == after


def test_memory_does_not_grow_with_the_number_of_steps():
    def run():
        for t in range(100):
            yield {"W": np.full(10_000, t + 1.0)}

    tracemalloc.start()
    compare_training(run(), run())
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 25 * 80_000


def test_reading_stops_where_the_runs_part_unless_they_are_plotted(tmp_path):
    def compare(**options):
        run = train(fault="sign", at=5)
        return compare_training(run, train(), raise_exception=False, **options)

    assert compare().figures["steps"] == 6
    report = compare(plot=tmp_path / "runs.png")
    assert (tmp_path / "runs.png").read_bytes().startswith(b"\x89PNG")
    assert len(json.loads(report.to_json())["figures"]["gaps"]["W0"]) == 40
    with pytest.raises(ValueError, match="existing folder"):
        compare(plot=tmp_path / "nowhere" / "runs.png")


def test_numpy_runs_do_not_import_torch():
    code = (
        "import sys; from gradcheck.training import compare_training;"
        "compare_training(iter([{'a': 1.0}]), iter([{'a': 1.0}]));"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("period", [200, 1000])
def test_a_cosine_schedule_in_one_run_fails_though_it_fades_in(period, dtype):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(64, 5)).astype(dtype), rng.normal(size=64).astype(dtype)

    def run(rate):
        w = np.ones(5, dtype)
        for step in range(200):
            w = w - dtype(0.01 * rate(step)) * (X.T @ (X @ w - y) / 64)
            yield {"w": w}

    cosine = run(lambda step: (1 + np.cos(np.pi * step / period)) / 2)
    (finding,) = compare_training(cosine, run(lambda step: 1), raise_exception=False).findings
    assert "schedule" in finding.cause
    assert finding.step < 10
