"""Global state: the same for every call of a check, and as it was afterwards."""

from __future__ import annotations

import random
import sys
import warnings
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from gradcheck.subject.modules import Loans


class Isolation(ExitStack):
    """The context in which subjects are called.

    With `fill_memory`, torch fills uninitialised memory with NaN. That also swaps some CUDA
    kernels for deterministic ones.
    """

    loans: Loans

    def __init__(self, seed: int, fill_memory: bool = True) -> None:
        super().__init__()
        # Not the seed itself: the caller's inputs may have been drawn from that very stream.
        self.seed = (seed * 2654435761 + 97) % 2**31
        self._fill_memory = fill_memory
        self._torch: Any = sys.modules.get("torch")

    def __enter__(self) -> Isolation:
        # Probes leave the domain on purpose, and what they find there is in the report.
        self.enter_context(warnings.catch_warnings(action="ignore"))
        self.enter_context(np.errstate(all="ignore"))
        self._python = random.getstate()
        self._numpy: Any = np.random.get_state(legacy=False)
        self.callback(self._restore)
        if self._torch:
            self._enter_torch(self._torch)
        return self

    def replay(self) -> None:
        """Rewind the global generators, so that each call draws the same numbers."""
        random.seed(self.seed)
        np.random.seed(self.seed)
        if self._torch:
            for generator in self._generators():
                generator.manual_seed(self.seed)

    def fill(self, on: bool) -> None:
        """The filling is a pass over each new tensor, so calls that only confirm go without."""
        if self._torch and self._fill_memory:
            self._torch._C._set_deterministic_algorithms(on, warn_only=on)

    def _generators(self) -> tuple[Any, ...]:
        return (self._torch.default_generator, *self._torch.cuda.default_generators)

    def _restore(self) -> None:
        random.setstate(self._python)
        state = self._numpy["state"]
        if isinstance(state.get("key"), np.ndarray):
            state["key"] = state["key"].tolist()  # NumPy reads a list five times as fast
        np.random.set_state(self._numpy)

    def _enter_torch(self, torch: Any) -> None:
        from gradcheck.subject.modules import Loans

        for generator in self._generators():
            self.callback(generator.set_state, generator.get_state())
        if torch.is_inference_mode_enabled():
            self.enter_context(torch.inference_mode(False))
        self.callback(torch.set_grad_enabled, torch.is_grad_enabled())
        self.default_dtype = torch.get_default_dtype()
        self.callback(torch.set_default_dtype, self.default_dtype)
        if torch.is_anomaly_enabled():  # it would raise on the NaN that we want to report
            self.enter_context(torch.autograd.set_detect_anomaly(False))
        self._fill_memory &= not torch.get_deterministic_debug_mode()
        if self._fill_memory:
            warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
            self.callback(torch._C._set_deterministic_algorithms, False, warn_only=warn_only)
            self.fill(True)
        self.loans = Loans()
        self.callback(self.loans.give_back)
