"""Global state: the same for every call of a check, and as it was afterwards."""

import sys
import threading
import time
import warnings
from collections import Counter
from contextlib import ExitStack
from typing import Any

import numpy as np

from gradcheck.backends import backend, loaded
from gradcheck.generators import Generators
from gradcheck.report import printable

_lock = threading.RLock()
"""Generators and torch's settings belong to the process, so checks take turns."""
_QUIET_SECONDS, _REDRAW_SECONDS = 2.0, 0.2
_open: list[Session] = []
_GOLDEN, _SEEDS = 2654435761, 2**31


def is_checking() -> bool:
    """Whether a check is running, whose own calls are of no interest to `watch`."""
    return bool(_open)


class Session(ExitStack):
    """The context in which subjects are called."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        # Not the seed itself: the caller's inputs may have been drawn from that very stream.
        self.seed = (seed + 1) * _GOLDEN % _SEEDS
        self._states: dict[str, Any] = {}
        self._due = time.monotonic() + _QUIET_SECONDS
        self._shown = False

    def __enter__(self) -> Session:
        self.enter_context(_lock)
        _open.append(self)
        self.callback(_open.pop)
        # Probes leave the domain on purpose, and what they find there is in the report.
        self.enter_context(warnings.catch_warnings(action="ignore"))
        self.enter_context(np.errstate(all="ignore"))
        self.generators = Generators()
        self.callback(self.generators.restore)
        for name in loaded():
            backend(name)  # each registers its containers
        if "torch" in sys.modules:
            self.state("torch")
        return self

    def state(self, framework: str) -> Any:
        """A framework's own settings, which are saved when they are first asked for."""
        if framework not in self._states:
            self._states[framework] = self.enter_context(backend(framework).State())
        return self._states[framework]

    def replay(self) -> None:
        """Rewind the global generators, so that each call draws the same numbers."""
        self.generators.seed(self.seed)

    def progress(self, name: str, calls: Counter[str]) -> None:
        """A check that takes a while shows a count, on a terminal only."""
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + _REDRAW_SECONDS
        if sys.stderr and sys.stderr.isatty():
            if not self._shown:
                self._shown = True
                self.callback(print, end="\r\x1b[K", file=sys.stderr, flush=True)
            line = printable(f"gradcheck: {name}, {calls.total()} calls")
            print(end=f"\r\x1b[K{line}", file=sys.stderr, flush=True)
