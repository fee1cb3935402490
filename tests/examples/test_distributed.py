"""The distributed example, from its documented command: two processes on loopback."""

import os
import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "distributed.py"


def run(*options):
    environment = {name: value for name, value in os.environ.items() if name != "RANK"}
    command = [sys.executable, EXAMPLE, *options]
    return subprocess.run(command, capture_output=True, text=True, env=environment, timeout=150)


def test_weighted_shards_match_the_full_batch():
    done = run()
    assert done.returncode == 0, done.stderr
    assert "agree over 50 steps" in done.stdout


def test_averaging_means_over_unequal_shards_is_caught_at_once():
    done = run("--mean-of-means")
    assert done.returncode == 1
    assert "the runs part at step 0: `dW1`" in done.stdout, done.stderr
