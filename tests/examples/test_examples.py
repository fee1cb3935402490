"""The examples for kernel authors and teachers do what their pages say."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(*arguments):
    done = subprocess.run(
        [sys.executable, *arguments], cwd=EXAMPLES, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.skipif(find_spec("triton") is None, reason="Triton is built for Linux only")
def test_a_triton_kernels_stride_fault_and_tail_fault_are_explained():
    text = run("rms_norm.py")
    assert "unless the upstream is a slice of a wider array" in text
    assert "`x[:, 128]`, the last column" in text


def test_a_folder_of_submissions_is_graded():
    text = run("grading/grade.py", "grading/submissions")
    assert [line[:6] for line in text.splitlines() if line.endswith("pass")] == ["right,"] * 4
    for words in (
        "not summed over the batch",
        "another function",
        "only the diagonal",
        "held constant",
    ):
        assert words in text
