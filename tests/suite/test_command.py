"""The `gradcheck` command passes on the real models, and fails on broken ones."""

import json
import os
import subprocess
import sys
import types
from pathlib import Path

import pytest
import torch

from gradcheck.cli import main
from gradcheck.suite import agreement, cases, rule, runner
from reference import losses, network
from reference import rule as compiled_rule
from reference.descent import Descent
from tests.accelerator import needs_real_gpu


def verdicts(capsys):
    return {row["name"]: row["verdict"] for row in json.loads(capsys.readouterr().out)["checks"]}


@pytest.fixture
def logistic_only(monkeypatch):
    monkeypatch.setattr(runner, "CASES", [c for c in cases.CASES if c.name == "logistic"])


def test_the_whole_suite_passes_and_a_skipped_check_is_no_pass(tmp_path, capsys):
    assert main(["--json", "--device", "cpu", "--plot", str(tmp_path / "runs.png")]) == 0

    printed = json.loads(capsys.readouterr().out)
    assert len(printed["checks"]) == 19
    for row in printed["checks"]:
        assert row["verdict"] == ("skipped" if "CUDA" in row["name"] else "pass"), row
        if row["name"].endswith((": gradients", ": shapes", ": training", ": rule")):
            assert 0 <= row["gap"] < 1e-9
    assert printed["versions"]["torch"].split("+")[0] == torch.__version__.split("+")[0]
    assert (tmp_path / "runs.png").read_bytes().startswith(b"\x89PNG")


@needs_real_gpu
@pytest.mark.cuda
def test_the_whole_suite_passes_on_cuda(capsys):
    assert main(["--json", "--device", "cuda"]) == 0
    assert set(verdicts(capsys).values()) == {"pass"}


def test_the_cuda_checks_run_with_the_cpu_standing_in(monkeypatch):
    monkeypatch.setattr(agreement, "DEVICES", ("cpu", "cpu"))
    for case in cases.CASES:
        assert agreement.cuda_training(case).verdict == "pass"
        assert agreement.cuda_gradients(case).verdict == "inconclusive"  # one device is no parity


def test_a_wrong_sign_fails_every_check(logistic_only, monkeypatch, capsys):
    wrong = losses.cross_entropy, lambda z, y: -losses.cross_entropy_backward(z, y)
    monkeypatch.setitem(losses.LOSSES, "cross_entropy", wrong)
    assert main(["--json", "--device", "cpu"]) == 1
    assert {v for name, v in verdicts(capsys).items() if "CUDA" not in name} == {"fail"}


def plant(monkeypatch, right, wrong):
    """Replace a piece of the perceptron's rule, which then runs without being compiled."""
    source = Path(compiled_rule.__file__).read_text(encoding="utf-8")
    assert right in source
    planted = {}
    exec(source.replace(right, wrong, 1).replace("@compiled\n", ""), planted)
    planted["prefetch"] = lambda array, index: None
    monkeypatch.setattr(compiled_rule, "apply_rule", planted["apply_rule"])


def test_a_rule_that_breaks_a_tie_the_other_way_fails_the_command(monkeypatch, capsys):
    monkeypatch.setattr(runner, "CASES", [case for case in cases.CASES if case.has_rule])
    plant(monkeypatch, "if z >= 0", "if z > 0")
    assert main(["--json", "--device", "cpu"]) == 1
    assert [name for name, v in verdicts(capsys).items() if v == "fail"] == ["perceptron: rule"]


@pytest.mark.parametrize(
    ("right", "wrong", "verdict"),
    [
        ("rate / scale", "rate / scale", "pass"),
        ("rate / scale", "rate", "fail"),
        ("total[j] -= scale_sum", "total[j] += scale_sum", "fail"),
        ("gradient = l2 * w", "gradient = 0 * w", "fail"),
        ("min(max(error, -clip), clip)", "min(error, clip)", "fail"),
        ("else columns[first + k]", "else k", "fail"),
        ("loss -= error", "loss = -error", "fail"),
    ],
)
def test_a_slip_in_any_branch_of_the_rule_is_caught(right, wrong, verdict, monkeypatch):
    plant(monkeypatch, right, wrong)
    assert rule.check().verdict == verdict


def test_a_users_own_reference_module_does_not_stand_in_for_the_models(tmp_path):
    (tmp_path / "reference.py").write_text("raise SystemExit('the wrong reference')")
    command = [sys.executable, "-m", "gradcheck", "--device", "cuda"]  # stops once they are loaded
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert "needs a GPU" in done.stderr


def test_one_that_is_already_imported_is_a_clear_error(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "reference", types.SimpleNamespace(__file__="reference.py"))
    with pytest.raises(SystemExit, match="2"):
        main([])
    assert "needs its own `reference`" in capsys.readouterr().err


def test_a_fault_on_one_row_is_left_for_the_search_to_find(logistic_only, monkeypatch, capsys):
    right = network.linear_backward
    monkeypatch.setattr(network, "linear_backward", lambda dz, x: right(dz * (len(dz) > 1), x))
    assert main(["--json", "--device", "cpu"]) == 1
    assert [name for name, v in verdicts(capsys).items() if v == "fail"] == ["logistic: shapes"]


def test_the_table_explains_a_failure_and_survives_an_exception(logistic_only, monkeypatch, capsys):
    epoch = Descent.epoch
    monkeypatch.setattr(Descent, "epoch", lambda self, _, *rest: epoch(self, 0, *rest))
    monkeypatch.setitem(runner.CHECKS, "shapes", lambda case: 1 / 0)
    assert main(["--device", "cpu"]) == 1

    table = capsys.readouterr().out
    assert "the runs part at step 7: `W`" in table
    assert "raised ZeroDivisionError" in table
    assert "2 pass, 2 fail, 2 skipped" in table


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--device", "cuda"], "needs a GPU"), (["--plot", "runs.txt"], "must end in .png")],
)
def test_what_cannot_be_done_is_refused_before_any_check(options, message, monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(SystemExit, match="2"):
        main(options)
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("words", [[], ["compare"]])
def test_help_loads_no_numerical_library(words):
    command = [sys.executable, "-X", "importtime", "-m", "gradcheck", *words, "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--plot" in done.stdout
    assert "numpy" not in done.stderr
