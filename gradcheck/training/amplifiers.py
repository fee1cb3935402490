"""The two common ways in which training turns a rounding error into a sudden, real difference."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradcheck.arrays import Vector
from gradcheck.measures import peak
from gradcheck.training.track import OPENING, Track, alignment


class Stumble(NamedTuple):
    """A step that Adam took on rounding noise."""

    track: Track
    entries: NDArray[np.intp]
    drift: float
    gradient: Track | None = None
    noise: float = 0.0
    """That gradient's gap before the step."""

    def aftershock(self) -> float:
        """The drift that it may pass on: none if its own gradient shows that nothing felt it."""
        if self.gradient is None:
            return self.drift
        response = np.median(np.abs(self.gradient.now.difference[self.entries]))
        return self.drift if response > 3 * self.noise else 0.0


def stumble(
    track: Track, allowed: float, floats: Sequence[Track], suspects: Sequence[Track]
) -> Stumble | None:
    """The step on noise that explains this track's gap, if there is one."""
    wrong = np.flatnonzero(np.abs(track.now.difference) > allowed)
    gradient = _noisy_gradient(track, wrong, allowed, floats, suspects)
    if gradient is None:
        return Stumble(track, wrong, track.drift) if _short_first_step(track, wrong) else None
    noise = max(*gradient.gaps, 0 if gradient in suspects else gradient.now.gap)
    return Stumble(track, wrong, track.drift, gradient, noise)


def _noisy_gradient(
    track: Track,
    wrong: NDArray[np.intp],
    allowed: float,
    floats: Sequence[Track],
    suspects: Sequence[Track],
) -> Track | None:
    """Another array, the gradient, if it is mostly noise in the wrong entries.

    Adam divides each entry of a gradient by its own past size. Where that is only rounding, the
    two runs take full steps in unrelated directions.
    """
    excess = np.abs(track.now.difference[wrong]) - allowed
    stride = max(peak(track.move), peak(track.now.a - track.before.a))
    for gradient in floats:
        if gradient is not track and may_drive(gradient, track):
            # A run may yield its weights before the update, and so a step after their gradient.
            now, before = gradient.now, gradient.before
            peaks = gradient.peaks[wrong]
            earlier = (
                np.maximum(abs(before.a), abs(before.b))[wrong] if gradient.steps == 2 else peaks
            )
            noise = abs(before.difference[wrong]) / earlier
            if gradient not in suspects:
                noise = np.fmax(noise, abs(now.difference[wrong]) / peaks)
            elif gradient.steps != 2:  # only the first update can have carried it so far apart
                continue
            if (excess <= 10 * noise * stride).all():
                return gradient
    return None


def _short_first_step(track: Track, wrong: NDArray[np.intp]) -> bool:
    """Whether the few wrong entries are those that fall short of Adam's first step.

    That step has one length, except where a gradient is so small that its rounding shows.
    """
    moves = np.abs(track.move)
    stride = peak(moves)
    if track.steps > 2 or len(moves) < 4 or not track.now.gap < stride / 20:
        return False
    short = moves < stride - 3 * np.abs(track.now.difference)
    even = np.median(moves[moves > 0]) > 0.99 * stride
    return bool(even and len(wrong) <= 1 + len(moves) // 20 and short[wrong].all())


def may_drive(gradient: Track, track: Track) -> bool:
    """Alike in shape and name: `db`, `b.grad` or plain `grad` for `b`."""
    role = r"grad(ient)?s?|param(eter)?s?|^[dg]|[\W_]"
    theirs, ours = (re.sub(role, "", t.name.lower()) for t in (gradient, track))
    named = theirs in ("", ours) or gradient.name.endswith(track.name)
    shaped = (gradient.form.shape, gradient.form.parts) == (track.form.shape, track.form.parts)
    return named and shaped and "loss" not in ours


def flipped_unit(track: Track, everything: Sequence[Track]) -> bool:
    """Whether the new gap is what a ReLU leaves when the runs round it to either side of zero.

    That adds one sample's term to the weights and the bias of one unit in a hidden layer.
    """
    shape = track.form.shape
    if len(shape) < 2 or track.form.parts != 1 or track.now.gap <= 3 * max(track.gaps):
        return False
    added = np.abs(track.added).reshape(shape)
    for axis in {0, len(shape) - 1}:
        width = shape[axis]
        by_unit = np.moveaxis(added, axis, 0).reshape(width, -1).max(axis=1)
        units = np.flatnonzero(by_unit > by_unit.max() / 10)
        sharing = [t for t in everything if width in t.form.shape and t.form.shape != shape]
        if not (sharing and len(units) <= 1 + width // 32 < width):
            continue
        a, b = _units(track, units, axis)
        if np.count_nonzero(np.abs(a - b) > 1e-3 * track.now.gap) < min(2, len(a)):
            continue  # a single stray entry
        if len(a) > 2 and a.any() and abs(alignment(a - b, b)) > 1 - 1e-6:
            continue  # the unit's whole gradient, rescaled
        biases = [t for t in sharing if t.form.length == width and len(t.form.shape) == 1]
        in_bias = any(peak(np.delete(t.added, units)) < peak(t.added) / 3 for t in biases)
        alike = (t for t in everything if t.form.shape == shape and t.form.parts == 1)
        silenced = any(len({part.any() for part in _units(t, units, axis)}) > 1 for t in alike)
        settled = track.steps >= OPENING
        if (in_bias or (settled and not biases)) and ((settled and in_bias) or not silenced):
            return True
    return False


def _units(track: Track, units: NDArray[np.intp], axis: int) -> list[Vector]:
    """Each run's entries for these units."""
    return [run.reshape(track.form.shape).take(units, axis).ravel() for run in track.now[:2]]
