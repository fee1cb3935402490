"""Naming the pattern in a gap, and a cause only where the numbers bear it out."""

from typing import NamedTuple

import numpy as np

from gradcheck.training import policy
from gradcheck.training.noise import Noise
from gradcheck.training.runs import LABELS
from gradcheck.training.track import Track, Vector, fit, norm, ratio


class Pattern(NamedTuple):
    kind: str = "mismatch"
    description: str = ""
    cause: str = ""


def explain(track: Track, noise: Noise, bound: float | None) -> Pattern:
    """For a jump past `bound` or, without one, for a push."""
    if pattern := _rearranged(track, bound or 0):
        return pattern
    if track.carried or (track.updated and track.now.gap < policy.FORGETTING * track.now.size):
        return _carried(track, noise, policy.NOISY_FIT if bound is None else policy.FIT)
    return _computed(track) if track.length > 1 else Pattern()


def transposing(name: str) -> str:
    return f"another convention, which rename={ {name: name + '.T'} } allows for"


def _left(gap: Vector, explained: Vector) -> float:
    """The share of a gap that an explanation leaves."""
    return ratio(norm(gap - explained), norm(gap))


def _left_beside(gap: Vector, direction: Vector) -> float:
    return _left(gap, fit(gap, direction).share * direction)


def _times(gap: Vector, direction: Vector) -> str:
    """Run's multiple of what other has, with three digits of the difference."""
    return f"{1 + float(f'{fit(gap, direction).share:.3g}'):.12g} times other's"


def _rearranged(track: Track, bound: float) -> Pattern | None:
    """The same numbers with another sign, in another order, or in part zero."""
    a, b, gap = track.now.a, track.now.b, track.now.difference
    if not (wrong := abs(gap) > bound).any():
        return None
    for label, values in zip(LABELS, (a, b), strict=True):
        if not values[wrong].any():
            cause = "a gradient that is not computed, or is detached" * (track.role == "gradient")
            return Pattern("zero", f"the entries that differ are zero in {label}", cause)
    if _left(gap, -b - b) < policy.EXACT_FIT:
        return Pattern("sign", "every entry has the other sign", "a lost minus, or b - a for a - b")
    square = track.matrix and track.units == track.units[::-1]
    if square and _left(gap, b.reshape(track.units).T.ravel() - b) < policy.EXACT_FIT:
        return Pattern("transpose", "one is the other's transpose", transposing(track.name))
    return None


def _computed(track: Track) -> Pattern:
    """For a value that each step computes afresh."""
    now = track.now
    left_by_scale = _left_beside(now.difference, now.b)
    # A gradient that is not reset holds its last value plus the other run's, before any clipping.
    for run in range(len(LABELS)) if now.start and track.length >= policy.FEW_ENTRIES else ():
        stale, fresh = (now.b, now.a) if run else (now.a, now.b)
        parts = np.column_stack([fresh, (now.start or ())[run]])
        factors = np.linalg.lstsq(parts, stale)[0]
        summed = factors.min() > policy.FIT and factors.sum() > 1 + policy.FORGETTING
        if summed and norm(stale - parts @ factors) < policy.FIT * left_by_scale * now.distance:
            pattern = f"in {LABELS[run]}, it still holds its value of the step before"
            return Pattern("mismatch", pattern, "a stale gradient: no zero_grad in that run")
    if left_by_scale < policy.FIT:
        cause = "a sum for a mean, a loss scale, or other clipping" * (track.role == "gradient")
        return Pattern("scale", f"every entry is {_times(now.difference, now.b)}", cause)
    return Pattern()


def _carried(track: Track, noise: Noise, enough: float) -> Pattern:
    """For a value that is carried over: is the new gap a share of its update, or of itself?"""
    now, driver = track.now, track.driver
    updates = [now.b - now.start[1]] if now.start else []
    if now.start and not (updates[0].any() and (now.a != now.start[0]).any()):
        pattern = f"{LABELS[not updates[0].any()]} leaves it as it is"
        return Pattern(
            "scale", pattern, "a learning rate of zero, a skipped step, or a frozen value"
        )
    if driver and not now.start:  # the first update is the gradient, or in Adam its sign
        updates = [driver.now.value, driver.now.value / abs(driver.now.value).clip(min=track.tiny)]
    by_rate = min((_left_beside(now.added, update) for update in updates), default=1.0)
    by_decay, decay = _left_beside(now.added, now.b), fit(now.added, now.b).share
    # A value that began at zero is its own first update, and a running average moves fast.
    slow = track.slow and (bool(driver) or max(track.strides) < policy.SLIGHT * now.size)

    if by_rate < enough and (by_rate < policy.RIVAL * by_decay or not slow):
        pattern = "the gap is a multiple of the first update"
        if now.start:
            pattern = f"run's update is {_times(now.added, updates[0])}"
        if noise.gradients and not driver:
            return Pattern("scale", pattern, "another rate: of learning, or of a running average")
        return Pattern("scale", pattern, "another learning rate or schedule")
    if by_decay < min(enough, policy.RIVAL * by_rate) and slow and abs(decay) < policy.FORGETTING:
        pattern = f"a step adds {decay:.2g} times the value itself to run, and not to other"
        return Pattern("mismatch", pattern, "another weight decay")
    if by_decay < policy.FIT and not now.start:
        return Pattern("scale", f"every entry is {_times(now.added, now.b)}")
    if driver:
        cause = "another optimiser or setting of it" + ", or other initial weights" * (
            not now.start
        )
        return Pattern("mismatch", f"its gradient `{driver.name}` agrees", cause)
    return Pattern()
