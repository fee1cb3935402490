"""The global random generators of Python, NumPy and torch, saved and put back."""

from __future__ import annotations

import random
import sys
from typing import Any

import numpy as np


class Generators:
    """Their state at the moment when this is made."""

    def __init__(self) -> None:
        self._python = random.getstate()
        self._numpy: Any = np.random.get_state(legacy=False)
        if isinstance(key := self._numpy["state"].get("key"), np.ndarray):
            self._numpy["state"]["key"] = key.tolist()  # NumPy reads a list five times as fast
        torch = sys.modules.get("torch")
        held = (torch.default_generator, *torch.cuda.default_generators) if torch else ()
        self._torch = [(generator, generator.get_state()) for generator in held]

    def restore(self) -> None:
        random.setstate(self._python)
        np.random.set_state(self._numpy)
        for generator, state in self._torch:
            generator.set_state(state)

    def seed(self, seed: int) -> None:
        """Seed the generators, which leaves the saved state as it is."""
        random.seed(seed)
        np.random.seed(seed)
        for generator, _ in self._torch:
            generator.manual_seed(seed)
