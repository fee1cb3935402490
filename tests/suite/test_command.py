"""The `gradcheck` command passes on the real models, and fails on broken ones."""

import json
import subprocess
import sys

import pytest
import torch

from gradcheck.suite import agreement, cases, runner
from gradcheck.cli import main
from reference import losses, network
from reference.descent import Descent


def verdicts(capsys):
    return {row["name"]: row["verdict"] for row in json.loads(capsys.readouterr().out)["checks"]}


@pytest.fixture
def logistic_only(monkeypatch):
    monkeypatch.setattr(runner, "CASES", [c for c in cases.CASES if c.name == "logistic"])


def test_the_whole_suite_passes_and_a_skipped_check_is_no_pass(tmp_path, capsys):
    assert main(["--json", "--device", "cpu", "--plot", str(tmp_path / "runs.png")]) == 0

    printed = json.loads(capsys.readouterr().out)
    assert len(printed["checks"]) == 18
    for row in printed["checks"]:
        assert row["verdict"] == ("skipped" if "CUDA" in row["name"] else "pass"), row
        if row["name"].endswith((": gradients", ": shapes", ": training")):
            assert 0 <= row["gap"] < 1e-9
    assert printed["versions"]["torch"].split("+")[0] == torch.__version__.split("+")[0]
    assert (tmp_path / "runs.png").read_bytes().startswith(b"\x89PNG")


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


def test_help_loads_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "gradcheck", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--device" in done.stdout
    assert "numpy" not in done.stderr
