"""compare_training excuses rounding and what magnifies it, and no fault behind that."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gradcheck import compare_training
from tests.training.runs import (
    f32,
    f64,
    first_finding,
    losses,
    train,
    train_attention,
    train_torch,
    without_gradients,
)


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


def test_chaos_is_proven_only_so_far_and_sync_proves_the_rest():
    def orbit(dtype, rate=3.9):
        x = np.array([0.2, 0.3, 0.4, 0.6], dtype)
        for step in range(100):
            x[:] = dtype(rate if step >= 80 else 3.9) * x * (1 - x)
            yield {"x": x}

    report = compare_training(orbit(f32), orbit(f64), raise_exception=False)
    assert report.verdict == "inconclusive"
    assert (
        f"Proven for {report.figures['proven']} of 100 steps, judged in float32" in report.summary
    )
    assert 10 < report.figures["proven"] < 80
    assert "sync=True" in report.next_step
    assert compare_training(orbit(f32), orbit(f64), sync=True).resolution < 1e-3
    assert first_finding(orbit(f32), orbit(f64, 3.89), sync=True).step == 80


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
    assert list(report.unchecked) == ["0.bias.grad", "0.bias"]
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
    too_short = run(torch.float32, steps=2), run(torch.float64, steps=2)
    assert compare_training(*too_short, raise_exception=False).verdict == "inconclusive"


@pytest.mark.parametrize("name", ["0.bias", "2.bias"])
def test_a_bias_that_is_merely_off_is_not_taken_for_one(name):
    def shifted():
        for step in without_gradients(train_torch()):
            yield step | {name: step[name] + 1e-3 * torch.linspace(-0.3, 1, len(step[name]))}

    other = without_gradients(train_torch(torch.float64))
    report = compare_training(shifted(), other, raise_exception=False)
    assert not report
    assert f"`{name}`" in str(report).splitlines()[0]


def test_adam_may_magnify_the_rounding_of_one_tiny_gradient_but_not_at_every_step():
    def run(stray_steps):
        rng, W = np.random.default_rng(0), np.ones((20, 20), f32)
        for step in range(12):
            update = rng.choice(f32([-1e-3, 1e-3]), W.shape)
            update[3, 4] *= 0.5 if step in stray_steps else 1
            W -= update
            yield {"W": W}

    report = compare_training(run([0]), run([]))
    assert report.resolution == pytest.approx(0.5 / 20, 0.01)  # the entry's share of the update
    always = compare_training(run(range(12)), run([]), raise_exception=False)
    assert not always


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


def test_float32_gradients_under_float64_weights_must_be_declared():
    def run(dtype):
        rng = np.random.default_rng(0)
        X, y, w, velocity = rng.normal(size=(200, 30)), rng.normal(size=200), np.ones(30), 0
        X, y = X.astype(dtype), (y + 3 * X[:, 0]).astype(dtype)
        for _ in range(300):
            error = X @ w.astype(dtype) - y
            velocity = 0.9 * velocity + (X.T @ error).astype(f64) / 200
            w = w - 0.03 * velocity
            yield {"loss": np.mean(error.astype(f64) ** 2), "w": w}

    assert "precision=" in compare_training(run(f32), run(f64), raise_exception=False).next_step
    assert compare_training(run(f32), run(f64), precision="float32").figures["drift"] < 1e-5


def test_noise_in_one_gradient_does_not_excuse_another():
    a = [{"loss": f32(0.7), "dw": f32(0.2), "db": f32(1e-9)}]
    b = [{"loss": f32(0.7), "dw": f32(0.4), "db": f32(-2e-9)}]
    assert first_finding(a, b).input == "dw"


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("widen", [False, True], ids=["declared", "hidden in float64"])
def test_low_precision_passes_and_a_fault_in_it_does_not(dtype, widen):
    assert compare_training(train_torch(dtype, widen=widen), train_torch(dtype, backwards=True))
    wrong = train_torch(dtype, widen=widen, doubled_from=0)
    finding = first_finding(wrong, train_torch(torch.float64))
    assert (finding.step, finding.input) == (0, "0.weight.grad")


def test_weights_that_are_too_coarse_for_their_updates_prove_nothing():
    report = compare_training(train_torch(torch.bfloat16), train_torch(), raise_exception=False)
    assert (report.verdict, report.figures["precision"]) == ("inconclusive", "bfloat16")


def test_a_supposed_kink_that_stays_in_its_unit_is_a_fault():
    def run(dtype, broken):
        for number, step in enumerate(train(dtype, hidden=(512,), rate=0.01, steps=20)):
            if broken and number >= 10:
                step = step | {name: step[name].copy() for name in ("dW0", "db0")}
                step["dW0"][:, -1] = step["db0"][-1] = 0
            yield step

    finding = first_finding(run(f32, True), run(f64, False))
    assert (finding.step, finding.input, finding.kind) == (10, "dW0", "zero")
