"""Real training loops: refactors pass, and faults are placed and explained, in any precision."""

from functools import partial

import pytest
import torch

from gradcheck import compare_training
from tests.training.loops import anonymous, loop, mlp, smooth
from tests.training.runs import first_finding

BF16, F16 = torch.bfloat16, torch.float16
mixed_or_not = pytest.mark.parametrize("autocast", [None, BF16], ids=["float32", "bfloat16"])


@pytest.mark.parametrize("autocast", [None, BF16, F16], ids=str)
@pytest.mark.parametrize("optimiser", ["sgd", "adamw", "rmsprop", "muon"])
def test_rows_in_another_order_pass_at_the_precision_that_was_seen(optimiser, autocast):
    run = partial(loop, mlp, optimiser, autocast=autocast, steps=15)
    report = compare_training(run(), run(backwards=True))
    assert report.figures["precision"] == str(autocast or "float32").removeprefix("torch.")
    assert report.figures["proven"] == 15


@mixed_or_not
@pytest.mark.parametrize("optimiser", ["sgd", "adamw"])
@pytest.mark.parametrize(
    ("fault", "gradient", "cause"),
    [
        ("stop", False, "learning rate"),
        ("stale", True, "zero_grad"),
        ("sum", True, "a sum for a mean"),
        ("row weights", True, ""),
    ],
)
def test_a_fault_beside_a_refactor_is_placed_and_explained(
    fault, gradient, cause, optimiser, autocast
):
    run = partial(loop, mlp, optimiser, autocast=autocast)
    report = compare_training(run(), run(backwards=True, fault=fault, at=10), raise_exception=False)
    first = report.findings[0]
    assert first.step == 10
    assert (first.input.endswith(".grad") or first.input == "loss") == gradient
    assert cause in first.cause
    assert {finding.cause for finding in report.findings} <= {first.cause if cause else "", ""}


@pytest.mark.parametrize("optimiser", ["sgd", "adamw"])
@pytest.mark.parametrize(("fault", "cause"), [("rate", "learning rate"), ("decay", "weight decay")])
def test_a_rate_is_told_from_a_decay(fault, cause, optimiser):
    finding = first_finding(loop(mlp, optimiser), loop(mlp, optimiser, fault=fault, at=10))
    assert finding.step == 10
    assert cause in finding.cause


@pytest.mark.parametrize("optimiser", ["sgd", "adamw"])
def test_sync_places_a_slight_rate_fault_between_bfloat16_and_float32(optimiser):
    half, full = partial(loop, mlp, optimiser, autocast=BF16), partial(loop, mlp, optimiser)
    assert compare_training(full(), half(), sync=True)
    finding = first_finding(full(), half(fault="rate", at=15), sync=True)
    assert (finding.step, finding.cause) == (15, "another learning rate or schedule")


@mixed_or_not
@pytest.mark.parametrize("fault", [None, "rate", "stale"])
def test_no_verdict_depends_on_names_or_their_order(fault, autocast):
    def outcome(disguise):
        run = partial(loop, autocast=autocast, steps=15)
        runs = disguise(run()), disguise(run(backwards=True, fault=fault, at=5))
        report = compare_training(*runs, raise_exception=False)
        return report.verdict, report.figures["proven"], report.resolution, len(report.unchecked)

    assert outcome(anonymous) == outcome(iter)


@pytest.mark.parametrize("optimiser", ["sgd", "adamw"])
@pytest.mark.parametrize("seed", range(4))
def test_a_gradient_of_noise_excuses_no_fault_in_another_of_its_shape(seed, optimiser):
    run = partial(loop, mlp, optimiser, seed=seed, steps=8)
    ripple = 1 + 0.05 * torch.sin(torch.arange(24.0))
    wrong = (s | {"1.weight.grad": s["1.weight.grad"] * ripple} for s in run(backwards=True))
    assert first_finding(run(), wrong).input == "1.weight.grad"


def test_the_size_of_a_fault_does_not_set_the_precision():
    run = partial(loop, dtype=torch.float64)
    report = compare_training(run(), run(partial(mlp, "tanh")), raise_exception=False)
    assert (report.findings[0].step, report.figures["precision"]) == (0, "float64")


def test_copies_of_a_mixed_precision_run_show_it_in_their_bits():
    runs = list(loop(autocast=BF16)), list(loop())
    assert compare_training(*runs).figures["precision"] == "bfloat16"
    assert first_finding(*runs, precision=torch.float32).step == 0
    with pytest.raises(ValueError, match="precision must be one of"):
        compare_training(*runs, precision="half")


def test_dropout_draws_the_same_masks_in_both_runs():
    assert "exactly" in compare_training(loop(smooth), loop(smooth)).summary


def test_steps_that_a_loss_scaler_skips_are_named_and_the_rest_is_judged():
    run = partial(loop, autocast=F16, loss_scale=2.0**24)
    assert "overflowed at step 0" in str(compare_training(run(), run(backwards=True)))
    assert first_finding(run(), run(fault="stop", at=20)).step == 20
    assert first_finding(run(steps=2), run(steps=2)).kind == "non-finite"


def test_a_compiled_model_needs_no_renaming_and_shows_its_autocast():
    run = partial(loop, smooth, autocast=BF16, steps=3)
    report = compare_training(run(wrap=partial(torch.compile, backend="eager")), run())
    assert "_orig_mod.0.weight" in report.checked
    assert "bfloat16 (seen in the first step)" in report.summary
