"""The global random generators of Python, NumPy and torch: saved, seeded and put back."""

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
        self._torch = [(generator, generator.get_state()) for generator in _of_torch()]

    def restore(self) -> None:
        random.setstate(self._python)
        np.random.set_state(self._numpy)
        for generator, state in self._torch:
            generator.set_state(state)

    def seed(self, seed: int) -> None:
        """Seed the generators, which leaves the saved state as it is."""
        self.adopt_late()
        random.seed(seed)
        np.random.seed(seed)
        for generator, _ in self._torch:
            generator.manual_seed(seed)

    def adopt_late(self) -> bool:
        """Whether a device has started since. Its generator will be put back to its first state."""
        late = [g for g in _of_torch() if all(g is not known for known, _ in self._torch)]
        self._torch += [(g, g.manual_seed(g.initial_seed()).get_state()) for g in late]
        return bool(late)


class _Metal:
    """Torch offers the generator of Apple's GPUs through functions only."""

    def get_state(self) -> Any:
        return sys.modules["torch"].mps.get_rng_state()

    def set_state(self, state: Any) -> None:
        sys.modules["torch"].mps.set_rng_state(state)

    def manual_seed(self, seed: int) -> None:
        sys.modules["torch"].mps.manual_seed(seed)


_METAL = _Metal()


def _of_torch() -> list[Any]:
    if (torch := sys.modules.get("torch")) is None:
        return []
    metal = [_METAL] if sys.platform == "darwin" and torch.backends.mps.is_available() else []
    devices = (*torch.cuda.default_generators, *torch.xpu.default_generators)
    return [torch.default_generator, *devices, *metal]
