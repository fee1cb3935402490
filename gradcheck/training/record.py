"""Measuring each step of two runs, and keeping the few numbers that are reported and drawn."""

from __future__ import annotations

import math
from collections.abc import Set
from typing import Any

import numpy as np

from gradcheck.report import Finding
from gradcheck.training import findings
from gradcheck.training.runs import Step, Value
from gradcheck.training.track import Track


class Record:
    def __init__(self) -> None:
        self.steps = 0
        self.tracks: dict[str, Track] = {}
        self.absent: set[str] = set()
        """Names that were None in both runs at some step."""
        self.gaps: dict[str, list[float]] = {}
        """Each name's gap at each step, as a share of its largest size until then."""
        self.scales: dict[str, list[float]] = {}
        """Those sizes."""
        self.losses: dict[str, list[float]] = {"run": [], "other": []}

    def measure(self, first: Step, second: Step) -> tuple[list[Track], list[Finding]]:
        """This step's tracks, and the faults that need no judgement."""
        number, tracks, faults = self.steps, [], []
        self.steps += 1
        for name in first:
            either = first[name] or second[name]
            if either is None or not (either.form.length or (second[name] or either).form.length):
                self.absent.add(name)
                continue
            a, b = (step[name] or _zero(either) for step in (first, second))
            if _outline(a) != _outline(b):
                faults.append(findings.misshapen(number, name, a, b))
                continue
            track = self.tracks.get(name)
            if track is None or track.form.shape != a.form.shape:
                track = self.tracks[name] = Track(name, a)
            track.read(a, b)
            finite = math.isfinite(track.now.size)
            if not finite:
                faults.append(findings.non_finite(number, track))
            tracks.append(track)
            _note(self.gaps.setdefault(name, []), number, track.drift if finite else math.nan)
            _note(self.scales.setdefault(name, []), number, track.scale)

        loss = min((t for t in tracks if t.is_loss), key=lambda t: len(t.name), default=None)
        if loss:
            _note(self.losses["run"], number, float(loss.now.a[0]))
            _note(self.losses["other"], number, float(loss.now.b[0]))
        return tracks, faults

    def rescale(self, name: str) -> None:
        """Measure the gaps against the largest size in the whole run.

        A value that began as rounding noise had no size to measure them against until later.
        """
        scales = np.array(self.scales[name])
        if largest := np.max(scales, where=np.isfinite(scales), initial=0):
            self.gaps[name] = (self.gaps[name] * (scales / largest)).tolist()

    def figures(self, untelling: Set[str]) -> dict[str, Any]:
        telling = [gaps for name, gaps in self.gaps.items() if name not in untelling]
        columns = [gaps + [math.nan] * (self.steps - len(gaps)) for gaps in telling]
        worst = np.fmax.reduce(columns).tolist() if columns else []
        return {"steps": self.steps, "gap": worst, "gaps": self.gaps, "losses": self.losses}


def _zero(like: Value) -> Value:
    """None stands for zero, as it does in `.grad`."""
    return Value(np.zeros_like(like.numbers), like.form)


def _outline(value: Value) -> tuple[int, ...]:
    """Axes of size 1 are left out, so that a bias of shape (1,) can be held against a float."""
    return value.form.parts, *(n for n in value.form.shape if n != 1)


def _note(series: list[float], step: int, value: float) -> None:
    """A name need not occur at every step."""
    series += [math.nan] * (step - len(series))
    series.append(value)
