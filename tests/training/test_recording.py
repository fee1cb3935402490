"""Recorded runs: the file, its limits and its damage, and `gradcheck compare`."""

import json
import subprocess
import sys
import tracemalloc
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch

from gradcheck import compare_training, record
from gradcheck.cli import main
from gradcheck.training import recording
from tests.training.loops import loop
from tests.training.runs import first_finding, train


def every_kind():
    """The run in version1/every_kind.run."""
    for step in range(3):
        x = np.arange(6).reshape(2, 3) / 8 + step
        yield {
            "loss": 1 / (step + 1),
            "layers": [{"W": x.T.astype(">f4")}, {"W": torch.tensor(x).bfloat16()}],
            "complex": x * 1j,
            "rows": np.array([2**60 + step, 1]),
            "flag": step > 0,
            "missing": None,
            "empty": np.zeros((0, 2)),
        }


def interrupted(steps):
    yield from islice(train(), steps)
    raise KeyboardInterrupt


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.run"


def test_a_file_of_version_1_opens_and_is_what_record_writes(path):
    kept = Path(__file__).parent / "version1" / "every_kind.run"
    report = compare_training(kept, every_kind())
    assert "exactly" in report.summary
    assert report.checked == ("loss", "layers[0].W", "layers[1].W", "complex", "rows", "flag")
    assert record(every_kind(), path).read_bytes() == kept.read_bytes()


def test_a_recording_keeps_the_precision_that_was_seen(path):
    record(loop(autocast=torch.bfloat16), path)
    assert "bfloat16 (as recorded)" in compare_training(str(path), loop(), sync=True).summary
    assert first_finding(path, loop(fault="stop", at=9)).step == 9


def test_memory_does_not_grow_with_the_number_of_steps(path):
    tracemalloc.start()
    record(({"W": np.full(10_000, t + 1.0)} for t in range(100)), path)
    compare_training(path, path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 30 * 80_000


def test_an_interrupted_recording_keeps_its_finished_steps(path):
    with pytest.raises(KeyboardInterrupt):
        record(interrupted(7), path)
    assert "interrupted" in compare_training(path, train(steps=7)).notes[0]
    assert first_finding(path, train(fault="sign", at=4)).step == 4

    path.write_bytes(path.read_bytes()[:-5])  # as when the process is killed while it writes
    report = compare_training(path, train(), raise_exception=False)
    assert (report.verdict, report.figures["proven"]) == ("inconclusive", 6)


def test_an_older_file_is_replaced_only_by_a_whole_run(path):
    older = record(train(seed=1), path).read_bytes()
    for steps, draft in (3, "a.run.partial"), (5, "a.run.2.partial"):
        with pytest.raises(KeyboardInterrupt, match=draft):
            record(interrupted(steps), path)
        assert compare_training(path.with_name(draft), train(steps=steps))
    with pytest.raises(ValueError, match="no steps"):
        record([], path)
    assert path.read_bytes() == older
    assert compare_training(record(train(), path), train())
    assert len(list(path.parent.iterdir())) == 3


def test_any_damage_is_a_clear_error(path):
    whole = record([{"W": [0.5, 1.5]}, {"W": [0.5, 2.5]}], path).read_bytes()
    flipped = (whole[:n] + bytes([whole[n] ^ 1]) + whole[n + 1 :] for n in range(len(whole)))
    for damaged in *flipped, *(whole[:n] for n in range(len(whole))), whole + b"\0":
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"a\.run' is (damaged|not a run|of version)"):
            compare_training(path, path)


@pytest.mark.parametrize(
    "entry", [["|O", [1], None], ["<f8", [-1], "float64"], ["<f8", [2], None], 7]
)
def test_an_index_that_lies_is_damage_though_its_checksum_holds(path, entry, monkeypatch):
    dumps = json.dumps
    monkeypatch.setattr(json, "dumps", lambda index: dumps(index | {"values": {"W": entry}}))
    record([{"W": [0.5, 1.5]}], path)
    with pytest.raises(ValueError, match="damaged in step 0"):
        compare_training(path, path)


def test_a_step_past_the_limit_is_refused_before_it_is_copied(path, monkeypatch):
    huge = np.broadcast_to(1.0, (2**20, 2**20))
    with pytest.raises(ValueError, match="may take 4,294,967,296 bytes"):
        record([{"W": huge}], path)
    assert not path.exists()

    record(train(), path)
    monkeypatch.setattr(recording, "MOST_FILE_BYTES", 1000)
    with pytest.raises(ValueError, match="too large"):
        compare_training(path, path)


def test_a_path_that_cannot_be_written_is_refused_before_the_run_starts(tmp_path):
    for path in tmp_path, tmp_path / "nowhere" / "a.run":
        with pytest.raises(ValueError, match="existing folder"):
            record(interrupted(0), path)


def test_the_command_compares_renames_and_draws(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    record(train(), "a")
    record(
        ({"cost" if k == "loss" else k: v for k, v in s.items()} for s in train(np.float32)), "b"
    )
    record(train(fault="sign", at=3), "c")

    assert main(["compare", "a", "b", "--rename", "loss=cost", "--plot"]) == 0
    assert "agree over 40 steps" in capsys.readouterr().out
    assert Path("runs.png").read_bytes().startswith(b"\x89PNG")
    assert main(["compare", "a", "c", "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["findings"][0]["step"] == 3
    for words, message in (
        (["a", "b"], "same names"),
        (["a", "absent"], "No such file"),
        (["a", "runs.png"], "not a run"),
        (["a", "c", "--rename", "loss"], "NAME=OTHER"),
    ):
        with pytest.raises(SystemExit, match="2"):
            main(["compare", *words])
        assert message in capsys.readouterr().err


def test_the_command_imports_no_model_and_no_framework(path):
    record(train(steps=2), path)
    command = [sys.executable, "-X", "importtime", "-m", "gradcheck", "compare", path, path]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.split("|")[-1].strip() for line in imports.splitlines()}
    assert "numpy" in loaded
    assert not loaded & {"reference", "torch_port", "torch", "jax", "matplotlib"}
