"""The verdict is about the call that ships, and a special point or a floor hides no fault."""

import dataclasses
import io
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from benchmarks.planted.case import normal, operation
from gradcheck import Manual, check, search
from gradcheck.backends import session
from tests.accelerator import DEVICE


def verdict(subject, inputs, **options):
    return check(subject, inputs, raise_exception=False, **options).verdict


def times(factor):
    return operation(lambda x: x.clone(), lambda dy, x: factor * dy)


def seen_by_the_first_call(*inputs):
    calls = []
    check(lambda *values: (calls.append(values), sum(v.sum() for v in values))[1], inputs)
    return calls[0]


def test_views_keep_their_strides_offset_and_common_storage():
    (wide,) = normal((4, 12))(0)
    q, k = seen_by_the_first_call(*wide.detach().chunk(3, 1)[1:])
    assert (q.stride(), q.storage_offset(), k.storage_offset()) == ((12, 1), 4, 8)
    assert q.untyped_storage().data_ptr() == k.untyped_storage().data_ptr() != wide.data_ptr()


def test_one_tensor_in_two_places_is_one_tensor_and_keeps_its_class_and_attributes():
    class Tagged(torch.Tensor):
        pass

    x = torch.ones(3).as_subclass(Tagged)
    x.unit = "metres"
    a, b = seen_by_the_first_call(x, x)
    assert (a is b, type(a), a.unit) == (True, Tagged, "metres")


def test_a_kernel_that_misreads_the_callers_slice_is_told_so():
    def backward(dy, x):
        return dy * x.as_strided(x.shape, x.contiguous().stride()).cos()

    (wide,) = normal((4, 12))(0)
    report = check(operation(lambda x: x.sin(), backward), (wide[:, 4:8],), raise_exception=False)
    assert report.findings[0].kind == "layout"


def test_a_numpy_view_keeps_its_strides():
    seen = []
    subject = Manual(lambda x: (seen.append(x.strides), 2 * x)[1], lambda dy, x: 2 * dy)
    check(subject, (np.arange(24.0).reshape(4, 6)[::-1, ::2],))
    assert seen[0] == (-48, 16)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("factor", [1, -1, 0, 1.05])
@pytest.mark.parametrize("with_twin", [False, True], ids=["alone", "twin"])
def test_a_right_float64_fallback_does_not_stand_in_for_the_kernel(dtype, factor, with_twin):
    def loss(logits):
        return F.cross_entropy(logits, torch.arange(256) % 32)

    def shipped(logits):
        return loss(logits if logits.dtype == torch.float64 else times(factor)(logits))

    inputs = normal((256, 32), dtype=dtype)(0)
    report = check(shipped, inputs, against=loss if with_twin else None, raise_exception=False)
    assert report.verdict == ("pass" if factor == 1 else "fail")
    assert not report or report.resolution > torch.finfo(dtype).eps


@pytest.mark.parametrize("lost", [0, 2])
def test_a_block_of_small_rows_is_not_lost_in_the_rounding_of_the_rest(lost):
    gains = torch.logspace(0, -3, 64)[:, None]

    def backward(dy, x):
        return F.pad((dy * gains)[: 64 - lost], (0, 0, 0, lost)).bfloat16()

    kernel = operation(lambda x: (x * gains).bfloat16(), backward, torch.bfloat16)
    inputs = normal((64, 24), dtype=torch.bfloat16)(0)
    report = check(kernel, inputs, against=lambda x: x * gains.to(x.dtype), raise_exception=False)
    assert report.verdict == ("fail" if lost else "pass")
    assert not lost or "[62:, :]" in str(report)


def test_the_kernel_that_runs_by_default_is_judged():
    def backward(dy, x):
        return dy * (2 if torch.are_deterministic_algorithms_enabled() else 3)

    assert verdict(operation(lambda x: 2 * x, backward), normal((5,))(0)) == "fail"


def test_compiled_code_is_judged_as_compiled_and_gains_no_graph_of_ours():
    graphs = []

    def miscompile(graph, _):
        graphs.append(graph)
        return lambda *inputs: [times(2)(y) for y in graph(*inputs)]

    compiled = torch.compile(lambda x: x.sin(), backend=miscompile, dynamic=False)
    assert verdict(compiled, normal((4, 3), dtype=torch.float32)(0)) == "fail"
    assert len(graphs) == 1


def test_a_module_compiled_ahead_of_time_passes_after_it_has_trained():
    model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.LayerNorm(4), torch.nn.GELU())
    compiled, inputs = (
        torch.compile(model, backend="aot_eager"),
        normal((5, 3), dtype=torch.float32)(0),
    )
    compiled(*inputs).sum().backward()
    assert "0.weight" in check(compiled, inputs).checked


def test_the_backward_pass_runs_outside_autocast():
    states = []
    subject = operation(
        lambda x: 2 * x, lambda dy, x: (states.append(torch.is_autocast_enabled("cpu")), 2 * dy)[1]
    )
    with torch.autocast("cpu"):
        check(subject, normal((3,), dtype=torch.float32)(0))
    assert set(states) == {False}


def test_autocast_inside_the_subject_is_no_loss_of_precision():
    def loss(x, w):
        with torch.autocast("cpu"):
            return (x @ w).float().tanh().mean()

    assert check(loss, normal((64, 32), (32, 16), dtype=torch.float32, scale=0.5)(0))


def test_tensors_in_a_dataclass_are_checked_and_those_in_a_closure_are_listed():
    @dataclasses.dataclass(frozen=True)
    class Batch:
        x: torch.Tensor

    x, captured = normal((3,), (3,))(0)
    assert verdict(lambda batch: times(2)(batch.x), (Batch(x),)) == "fail"
    report = check(lambda batch: batch.x * captured, (Batch(x),))
    assert (report.checked, len(report.unchecked)) == (("batch.x",), 1)


@pytest.mark.parametrize("fill", [0, 1])
def test_an_empty_batch_must_give_zeros(fill):
    subject = operation(lambda x, w: x @ w, lambda dy, x, w: (dy @ w.T, x.T @ dy + fill))
    assert verdict(subject, normal((0, 3), (3, 2))(0)) == ("fail" if fill else "pass")


def test_a_gain_of_ones_and_an_optimum_hide_nothing():
    forgets_gain = Manual(lambda x, gain: x * gain, lambda dy, x, gain: (dy, dy * x))
    report = check(forgets_gain, (np.arange(3.0), np.ones(3)), raise_exception=False)
    assert "`gain` moved" in report.findings[0].summary
    assert verdict(Manual.from_grad(lambda w: w @ w, lambda w: 5 * w), (np.zeros(3),)) == "fail"


def test_a_gradient_that_is_proven_only_to_be_small_is_reported_with_its_bound():
    report = check(lambda x, b: (x + b) - (x + b).mean(0), normal((6, 3), (3,))(0))
    assert "the gradient for `b` is proven only to be zero to within" in report.notes[0]


@pytest.mark.parametrize("width", [8191, 16384])
def test_probes_have_no_period(width):
    rolled = operation(lambda x: 2 * x, lambda dy, x: 2 * dy.roll(1, 0))
    assert verdict(rolled, normal((3, width))(0)) == "fail"


@pytest.mark.parametrize("factor", [1, 2])
def test_a_tiny_output_counts_beside_large_ones(factor):
    subject = lambda x: (x.sin(), 1e-10 * times(factor)(x) ** 2)  # noqa: E731
    assert verdict(subject, normal((8,))(0)) == ("pass" if factor == 1 else "fail")


def test_declared_work_in_place_is_allowed_and_still_judged():
    def in_place(factor):
        return Manual(np.exp, lambda dy, x: np.multiply(dy, factor * np.exp(x, out=x), out=dy))

    x = (np.arange(3.0),)
    report = check(in_place(1), x, raise_exception=False)
    assert 'overwrites=["x"]' in report.findings[0].cause
    assert verdict(in_place(1), x, overwrites=[0]) == "fail"
    assert check(in_place(1), x, overwrites=[0, "upstream"])
    assert verdict(in_place(2), x, overwrites=[0, "upstream"]) == "fail"


def test_a_declared_accuracy_excuses_that_much_and_shows_in_the_resolution():
    inputs = normal((8,))(0)
    assert "accuracy=" in check(times(1.0002), inputs, raise_exception=False).next_step
    assert check(times(1.0002), inputs, accuracy=1e-3).resolution >= 1e-3
    assert verdict(times(1.01), inputs, accuracy=1e-3) == "fail"


@pytest.mark.parametrize("options", [{"accuracy": 0.9}, {"accuracy": "1%"}, {"overwrites": ["y"]}])
def test_a_bad_declaration_is_an_error(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        check(torch.sin, normal((3,))(0), **options)


def test_checks_in_several_threads_take_turns():
    inputs, verdicts = normal((20, 20), dtype=torch.float32)(0), []
    work = lambda: verdicts.extend(verdict(F.dropout, inputs) for _ in range(5))  # noqa: E731
    threads = [threading.Thread(target=work) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert verdicts == ["pass"] * 15
    assert (torch.get_default_dtype(), torch.get_deterministic_debug_mode()) == (torch.float32, 0)


def test_the_generator_of_a_device_that_starts_late_is_replayed_and_put_back(monkeypatch):
    late = torch.Generator().manual_seed(5)
    before = late.get_state()
    monkeypatch.setattr(torch.cuda, "default_generators", ())

    def noisy(x):
        torch.cuda.default_generators = (late,)
        return x * torch.rand(x.shape, generator=late, dtype=x.dtype)

    assert check(noisy, normal((5,))(0))
    assert torch.equal(late.get_state(), before)


@pytest.mark.parametrize("terminal", [True, False])
def test_a_long_check_shows_progress_on_a_terminal_only(monkeypatch, terminal):
    text = io.StringIO()
    stream = SimpleNamespace(write=text.write, flush=text.flush, isatty=lambda: terminal)
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(session, "_QUIET_SECONDS", 0)
    check(torch.sin, normal((3,))(0))
    assert ("gradcheck: sin" in text.getvalue()) == terminal


@pytest.mark.cuda
def test_a_search_draws_on_the_device():
    kernel = operation(lambda x: x * x * (not x.is_cpu), lambda dy, x: 2 * dy * x)
    assert search(kernel, ("n d",), device=DEVICE, examples=8)


@pytest.mark.cuda
@pytest.mark.skipif(DEVICE != "simulated", reason="only the simulated device counts its traffic")
def test_a_pass_moves_next_to_nothing_off_the_device():
    from tests.simulation import moved

    x = torch.randn(500, 500).to(DEVICE)
    moved.clear()
    check(operation(lambda x: x.relu(), lambda dy, x: dy * (x > 0)), (x,))
    check(torch.sin, (x,), against=torch.sin)
    assert moved["cpu"] < 2000


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("factor", "verdict"), [(1, "pass"), (0.9, "fail")])
def test_a_fault_in_padded_rows_alone_is_not_taken_for_a_kink(factor, verdict, seed):
    """A norm's gradient has a smooth spike at a row of zeros, which any jitter of them leaves."""

    F = torch.nn.functional

    def twin(x):
        hidden = F.rms_norm(x, (64,), eps=1e-6) + torch.linspace(-0.2, 0.2, 64)
        return F.cross_entropy(F.gelu(hidden), torch.arange(8))

    def kernel(x):
        if x.dtype is not torch.bfloat16:
            return twin(x)
        x = x.float()
        share = torch.where(x.detach().any(-1, True), 1, factor)
        return twin(x * share + (x * (1 - share)).detach()).bfloat16()

    x = torch.randn(8, 64, generator=torch.Generator().manual_seed(seed)).bfloat16()
    x[5:] = 0
    for against in twin, None:
        report = check(kernel, (x,), against=against, seed=seed, raise_exception=False)
        assert report.verdict == verdict


@pytest.mark.parametrize("seed", [3, 14, 20, 34])
def test_rounding_that_sticks_in_a_vanishing_gradient_is_no_fault(seed):
    def attention(x, q, k, v):
        return (x @ q @ (x @ k).T).softmax(-1) @ (x @ v)

    torch.manual_seed(seed)
    inputs = (15 * (2 * torch.randn(17, 3)).round(), *torch.randn(3, 3, 32) / 4)
    assert check(attention, inputs)
