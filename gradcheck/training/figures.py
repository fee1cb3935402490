"""The few numbers of each step that are kept, to be reported and drawn."""

import math
from array import array
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from gradcheck.training.runs import LABELS, Pair


class Figures:
    def __init__(self) -> None:
        self.steps = 0
        self._series: dict[tuple[str, str], array[float]] = defaultdict(lambda: array("d"))

    def add(self, pairs: Mapping[str, Pair], measured: Mapping[str, tuple[float, float]]) -> None:
        """`measured` has the gap and the size of the values for which they are known."""
        for name, pair in pairs.items():
            gap, size = measured.get(name) or _measure(pair)
            self._note(("gap", name), gap)
            self._note(("size", name), size)
        # The name decides what is drawn, and nothing else.
        losses = [name for name in pairs if "loss" in name.lower() and _is_number(pairs[name])]
        if losses:
            for label, value in zip(LABELS, pairs[min(losses, key=len)][:2], strict=True):
                self._note(("loss", label), value.array.real.item())
        self.steps += 1

    def _note(self, key: tuple[str, str], number: float) -> None:
        series = self._series[key]
        series.extend([math.nan] * (self.steps - len(series)))  # a name may miss some steps
        series.append(number)

    @property
    def names(self) -> list[str]:
        return [name for what, name in self._series if what == "gap"]

    def to_dict(self, noisy: Collection[str], unchecked: Collection[str]) -> dict[str, Any]:
        """A value that was `noisy` or less than its gap had no size yet: its largest stands in."""
        gaps, widest = {}, np.full(self.steps, np.nan)
        for name in self.names:
            gap, sizes = np.array(self._series["gap", name]), np.array(self._series["size", name])
            scales = np.fmax.accumulate(np.where(np.isfinite(sizes), sizes, 0))
            if name in noisy or (gap > scales).any():
                scales[:] = scales[-1]
            shares = np.where(gap == 0, 0, gap / scales)
            shares[np.isinf(shares)] = np.nan
            gaps[name] = shares.tolist()
            if name not in unchecked:
                widest[: len(shares)] = np.fmax(widest[: len(shares)], shares)
        losses = {label: self._series.get(("loss", label), array("d")).tolist() for label in LABELS}
        return {"steps": self.steps, "gap": widest.tolist(), "gaps": gaps, "losses": losses}


def _is_number(pair: Pair) -> bool:
    return pair.a.array.size == pair.b.array.size == 1


def _measure(pair: Pair) -> tuple[float, float]:
    if not pair.alike:
        return math.nan, math.nan
    a, b = (value.array.ravel() + np.float64(0) for value in pair[:2])
    return float(abs(a - b).max()), float(max(abs(a).max(), abs(b).max()))
