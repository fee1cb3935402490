"""How an optimiser magnifies rounding in single entries, as further terms of a weight's bound.

Adam and its kin divide each entry of a gradient by its own past size. Where that is only rounding,
the runs take full steps in unrelated directions.
"""

import math
from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from gradcheck.training import policy
from gradcheck.training.noise import Noise
from gradcheck.training.track import Track, Vector, norm, ratio


def widened(track: Track, noise: Noise, wrong: Collection[Track]) -> Vector:
    """A bound for each entry, infinite for an idle value. It may find a driver on the way."""
    bounds, gaps = track.bound + averaged(track, noise, wrong), abs(track.now.added)
    if not track.driver or (gaps > bounds + _magnified(track, track.driver, noise)).any():
        track.driver = _driver(track, bounds, noise, wrong) or track.driver
    if _is_idle(track, noise):
        return bounds + math.inf
    if track.driver and track.driver not in wrong:
        bounds += _magnified(track, track.driver, noise)
    return bounds


def averaged(track: Track, noise: Noise, wrong: Collection[Track] = ()) -> Vector:
    """What a running average may take up from a weight: an EMA of it, or a batch norm's mean."""
    widest = np.zeros(track.length)
    for peer in noise.tracks if track.role in ("state", "other") else ():
        if peer.resembles(track) and peer not in wrong and (peer.idle is not None or peer.driver):
            for gap in peer.now.difference, peer.now.difference - peer.now.added:
                np.maximum(widest, abs(gap), out=widest)
    return widest


def cancelled(gradient: Track, noise: Noise) -> NDArray[np.bool_]:
    """The entries that have never been more than rounding, such as those of attention's keys."""
    return (gradient.peaks > 0) & (gradient.peaks < noise.fine_eps * noise.terms)


def strays(track: Track, excess: Vector, noise: Noise) -> Vector:
    """The widest gaps that an optimiser's own kinks may open in a few entries of a weight.

    The sign of a number near zero is such a kink. With inputs off by a share d, a mean of n d / s
    entries are off by more than s strides, and Poisson's tail bounds the k-th of them.
    """
    over, allowed = np.flatnonzero(excess > 0), np.zeros(track.length)
    # The entry in question must not set its own scale.
    stride = min(_stride(track), policy.SWING * track.now.both_moved or math.inf)
    if noise.adaptive and track.updated and (track.role == "weight" or track.even or track.slow):
        shown = noise.past.passed if noise.gradients else max(noise.precision.eps, noise.level)
        ranks = np.arange(1, len(over) + 1)
        reach = math.e * track.length * shown / (ranks * policy.RARE ** (1 / ranks))
        reach[ranks > max(1, policy.FEW_STRAYS * track.length)] = 0
        allowed[over[np.argsort(-excess[over])]] = np.minimum(reach, policy.SWING) * stride
    return allowed


def unfelt(track: Track, noise: Noise, age: int) -> bool:
    """Whether a value without a gradient bears out that it is idle, `age` steps after it seemed so.

    Only Adam and its kin make steps of noise, which never leaves a gap as it is. And the loss must
    not feel it, which 16 bits cannot show.
    """
    now = track.now
    if now.gap < noise.fine_eps * noise.any_terms:
        return True
    numbers = [t for t in noise.tracks if t.length == 1 and t.longest]
    calm = all(t.now.gap <= policy.CANCELLATION * t.storage for t in numbers)
    shown = age >= policy.FIRST_MOVES or (
        bool(numbers) and calm and now.jump > policy.SLIGHT * now.gap
    )
    return shown and noise.adaptive and not noise.precision.half


def _stride(track: Track) -> float:
    """Until a value has been seen to move, all of it may be its first update."""
    return max(track.strides) or track.now.size * (track.length >= policy.FEW_ENTRIES)


def _magnified(track: Track, gradient: Track, noise: Noise) -> Vector:
    """Each entry is off by the share of its gradient that is rounding, or by that of the whole."""
    whole = ratio(max(gradient.now.gap, *gradient.jumps), max(gradient.sizes))
    shares = np.maximum(gradient.noise, cancelled(gradient, noise), dtype=float)
    if not track.matrix:  # an optimiser may limit the norm of the update, in which noise counts
        whole = max(whole, shares.mean())
    return np.asarray(policy.GAIN * _stride(track) * np.maximum(shares, whole))


def _is_idle(track: Track, noise: Noise) -> bool:
    """Whether a value moves on rounding alone, as a bias does that nothing depends on."""
    jump, was_idle = track.now.jump, track.idle is not None
    if driver := track.driver:
        reach = policy.GAIN * policy.SWING * max(track.longest, _stride(track))
        reach = reach or policy.ADAM_ON_NOISE * noise.any_terms
        still = was_idle and driver.now.size <= noise.cancellation(driver)
        return jump <= reach and (still or noise.is_noise(driver))
    if noise.gradients or len(track.units) != 1:
        return False
    # Without gradients that can only be supposed. If it is wrong, the other values will feel it.
    reach = policy.GAIN * max((max(t.strides) for t in noise.layers if t.carried), default=0)
    apart = jump > min(track.bound, policy.NOISE * _stride(track) + track.storage)
    return jump <= reach and (was_idle or apart)


def _could_follow(track: Track, gradient: Track, noise: Noise) -> bool:
    """Plain descent passes noise on as it is, and no optimiser makes more of it than a step."""
    strides = [max(t.strides) for t in noise.tracks if t.role == "weight"]
    stepped = track.now.jump <= policy.GAIN * max(strides, default=math.inf)
    magnifies = noise.adaptive or not strides or track.slow
    return track.now.jump <= policy.MEMORY * gradient.largest or (stepped and magnifies)


def _driver(track: Track, bounds: Vector, noise: Noise, wrong: Collection[Track]) -> Track | None:
    """A gradient whose noise accounts for the gap, where `Roles` had too few signs to go by."""
    added = track.now.added
    # Within its bound, only a weight whose update is mostly noise needs one.
    slack = max(track.bound - policy.NOISE * _stride(track), 0) * track.updated
    over = abs(added) > bounds - slack
    if noise.is_noise(track) or not over.any():
        return None
    best, least, taken = None, policy.OPPOSED, {t.driver for t in noise.tracks}
    for t in noise.tracks:
        if not t.resembles(track) or t.driver or t in wrong or t.now.jump > noise.jump(t):
            continue
        if noise.is_noise(t):  # it could account for anything, so it serves one value only
            fits = t not in taken and _could_follow(track, t, noise)
        else:
            fits = not t.carried and bool(
                (abs(added) <= bounds + _magnified(track, t, noise)).all()
            )
        pulls = t.pull[over], t.pull[over] - t.now.difference[over]  # this step's, and the last
        opposed = max(-float(np.sign(pull * added[over]).mean()) for pull in pulls)
        # A few signs say little, but that the gradient's gap lies in those very entries says much.
        if over.mean() <= policy.FEW_UNITS and t.now.gap:
            opposed = max(opposed, (norm(t.now.difference[over]) / t.now.distance) ** 2)
        if fits and opposed > least:
            best, least = t, opposed
    return best
