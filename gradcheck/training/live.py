"""Reading a run that is training now, without letting it disturb the other run or the caller."""

import sys
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import nullcontext
from itertools import count
from typing import Any

from gradcheck.generators import Generators
from gradcheck.training.precision import Precision, observing
from gradcheck.training.values import Step, flatten


def steps_of(run: Any, label: str, precision: Precision, isolate: bool = False) -> Generator[Step]:
    """The run's steps. `precision` learns what the first one computes in.

    With `isolate`, each step finds the global state as the run's last step left it.
    """
    if isinstance(run, Mapping | str | bytes) or not isinstance(run, Iterable):
        hint = " Call the function to start its run." if callable(run) else ""
        raise TypeError(
            f"{label} must be an iterable with a mapping for each step, "
            f"but is a {type(run).__name__}.{hint}"
        )
    isolate &= not isinstance(run, list | tuple)
    return _read(iter(run), label, precision, GlobalState() if isolate else None)


def _read(
    steps: Iterator[Any], label: str, precision: Precision, state: GlobalState | None
) -> Generator[Step]:
    for number in count():
        if state:
            state.restore()
        with nullcontext() if number else observing(precision):
            step = next(steps, StopIteration)
        if step is StopIteration:
            return
        state = state and GlobalState()
        yield flatten(step, f"Step {number} of {label}")


class GlobalState:
    """What a run may set and rely on across a `yield`: a seed, or an open `torch.no_grad()`."""

    def __init__(self) -> None:
        self._generators, self._torch = Generators(), sys.modules.get("torch")
        if self._torch:
            self._modes = self._torch.is_grad_enabled(), self._torch.get_default_dtype()

    def restore(self) -> None:
        self._generators.restore()
        if self._torch:
            self._torch.set_grad_enabled(self._modes[0])
            if self._torch.get_default_dtype() is not self._modes[1]:
                self._torch.set_default_dtype(self._modes[1])
