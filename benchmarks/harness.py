"""How a row of the benchmark table is measured."""

import ctypes
import gc
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

Job = Callable[[], object] | Sequence[Sequence[str]]
"""A function to call here, or commands to run one after another as whole processes."""


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int | None
    """For a function, the rise in resident memory; for commands, the largest process."""


@dataclass(frozen=True)
class Row:
    name: str
    ours: Cost
    peer_name: str = ""
    peer: Cost | None = None
    least_ratio: float | None = None
    """The target for peer time over our time."""
    most_seconds: float | None = None
    """The target where there is no peer."""


def race(name: str, ours: Job, peer_name: str, peer: Job, least_ratio: float | None = None) -> Row:
    """Time both jobs in turns, so that a change in the machine's pace touches both."""
    mine, theirs = _costs(ours, peer)
    return Row(name, mine, peer_name, theirs, least_ratio)


def alone(name: str, ours: Job, most_seconds: float | None = None) -> Row:
    return Row(name, _costs(ours)[0], most_seconds=most_seconds)


def _costs(*jobs: Job, budget: float = 1.5) -> list[Cost]:
    """Median times. A first run measures memory and warms up; it counts only if it is slow."""
    first = [_first_run(job) for job in jobs]
    times: list[list[float]] = [[cost.seconds] if cost.seconds > 5 else [] for cost in first]
    pending = [(job, taken) for job, taken in zip(jobs, times, strict=True) if not taken]
    while pending := [(j, t) for j, t in pending if len(t) < 3 or sum(t) < budget]:
        for job, taken in pending:
            turn_ends = time.perf_counter() + budget / 10
            while not taken or time.perf_counter() < turn_ends:
                start = time.perf_counter()
                job() if callable(job) else _run_commands(job)
                taken.append(time.perf_counter() - start)
    return [Cost(statistics.median(t), c.peak_bytes) for t, c in zip(times, first, strict=True)]


def _first_run(job: Job) -> Cost:
    if not callable(job):
        start = time.perf_counter()
        peak = _run_commands(job)
        return Cost(time.perf_counter() - start, peak)
    start = time.perf_counter()
    cost = _watched(job)
    # Imports and compilation belong to the first call alone: measure a quick job again.
    return cost if time.perf_counter() - start > 5 else _watched(job)


def _watched(job: Callable[[], object]) -> Cost:
    linux = sys.platform == "linux"
    if linux:
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = _high_water() if linux else 0
    start = time.perf_counter()
    job()
    return Cost(time.perf_counter() - start, _high_water() - before if linux else None)


def _high_water() -> int:
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024


# A child starts with its parent's peak memory, so a small go-between starts the command.
_GO_BETWEEN = """
import os, sys
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
child = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, usage = os.wait4(child, 0)
print(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
sys.exit(status != 0)
"""


def _run_commands(commands: Sequence[Sequence[str]]) -> int:
    peak = 0
    for command in commands:
        launch = [sys.executable, "-S", "-c", _GO_BETWEEN, *command]
        done = subprocess.run(launch, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{' '.join(command)} failed:\n{done.stderr}")
        peak = max(peak, int(done.stdout))
    return peak
