"""Global state: the same for every call of a check, and as it was afterwards."""

from __future__ import annotations

import sys
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from gradcheck.generators import Generators

if TYPE_CHECKING:
    from gradcheck.subject.modules import Loans


class Isolation:
    """The context in which subjects are called.

    With `fill_memory`, torch fills uninitialised memory with NaN. That also swaps some CUDA
    kernels for deterministic ones.
    """

    loans: Loans

    def __init__(self, seed: int, fill_memory: bool = True) -> None:
        # Not the seed itself: the caller's inputs may have been drawn from that very stream.
        self.seed = (seed * 2654435761 + 97) % 2**31
        self._torch: Any = sys.modules.get("torch")
        self._fill_memory = fill_memory and self._torch is not None

    def __enter__(self) -> Isolation:
        # Probes leave the domain on purpose, and what they find there is in the report.
        self._contexts: list[Any] = [
            warnings.catch_warnings(action="ignore"),
            np.errstate(all="ignore"),
        ]
        self._generators = Generators()
        if self._torch:
            self._save_torch(self._torch)
        for context in self._contexts:
            context.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        for context in reversed(self._contexts):
            context.__exit__(None, None, None)
        if self._torch:
            self._restore_torch(self._torch)
        self._generators.restore()

    def replay(self) -> None:
        """Rewind the global generators, so that each call draws the same numbers."""
        self._generators.seed(self.seed)

    def fill(self, on: bool) -> None:
        """The filling is a pass over each new tensor, so calls that only confirm go without."""
        if self._fill_memory:
            self._torch._C._set_deterministic_algorithms(on, warn_only=on)

    def _save_torch(self, torch: Any) -> None:
        from gradcheck.subject.modules import Loans

        self.loans = Loans()
        self._grad_enabled, self.default_dtype = torch.is_grad_enabled(), torch.get_default_dtype()
        self._deterministic = torch._C._get_deterministic_algorithms()
        self._warn_only = torch._C._get_deterministic_algorithms_warn_only()
        if torch.is_inference_mode_enabled():
            self._contexts.append(torch.inference_mode(False))
        if torch.is_anomaly_enabled():  # it would raise on the NaN that we want to report
            self._contexts.append(torch.autograd.set_detect_anomaly(False))
        self._fill_memory &= not self._deterministic
        self.fill(True)

    def _restore_torch(self, torch: Any) -> None:
        self.loans.give_back()
        torch._C._set_deterministic_algorithms(self._deterministic, warn_only=self._warn_only)
        torch._C._set_default_dtype(self.default_dtype)
        torch._C._set_grad_enabled(self._grad_enabled)
