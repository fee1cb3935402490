"""Evidence that a sudden gap is a kink: a ReLU or a maximum that the runs round to either side.

A kink changes one term in the sums of one unit. The layers before it feel that in every entry, and
those after it not at all.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradcheck.training import policy
from gradcheck.training.noise import Noise
from gradcheck.training.track import Track, Vector, norm, ratio


class Kink(NamedTuple):
    track: Track
    axis: int
    units: NDArray[np.intp]
    share: float
    """The jump, as a share of the whole value's norm."""
    chance: float
    """That of so large a jump at one step, between runs as close as these."""
    felt: bool
    """Whether the unit's bias or another layer shows it too."""

    @property
    def reach(self) -> float:
        """The share that it may add to an entry of any value."""
        size = max(self.track.strides if self.track.carried else self.track.sizes)
        return max(policy.KINK_SPREAD * self.share, policy.SWING * ratio(self.track.now.jump, size))

    def lasts(self) -> bool:
        """Whether the same units stand out again, as far. A kink passes, and a fault does not."""
        units = _standing_out(self.track, self.axis)
        same = len(np.intersect1d(units, self.units)) / len(np.union1d(units, self.units))
        return same >= policy.SAME_UNITS and policy.CONTRAST * _share(self.track) > self.share


def find(tracks: Sequence[Track], noise: Noise) -> list[Kink]:
    """Each jump in a few units of one of these values."""
    jumped = [t for t in tracks if t.now.jump > policy.STEADY_GROWTH * max(t.jumps)]
    shares = {t: _share(t) for t in jumped if t.units and t.idle is None and not noise.is_noise(t)}
    # A forward pass that has rounded alike so far cannot have crossed a kink.
    alone, eps = len(noise.layers) == 1, noise.precision.eps
    gap = max(noise.level, eps if alone else min(noise.calmest, eps))
    kinks = []
    for track, share in shares.items():
        if track.matrix and (alone or policy.CONTRAST * noise.calmest < share):
            others = (s for t, s in shares.items() if t.shape != track.shape)
            felt = max(others, default=0) > policy.FELT * share
            for axis in 0, -1:
                if len(units := _standing_out(track, axis)):
                    kinks.append(Kink(track, axis, units, share, ratio(gap, share**2), felt))
    return kinks


def crowd(noise: Noise) -> float:
    """The share that many kinks at once add up to, as they do in 16 bits: sqrt(d) for inputs that
    are off by d. The last layer lies after all of them, so the calmest shows d."""
    calm = noise.calmest < noise.rules.spread or not noise.gradients
    crowded = noise.precision.half and len(noise.layers) > 1 and calm
    return policy.KINK_SPREAD * math.sqrt(noise.calmest) * crowded


def _gap(track: Track) -> Vector:
    return track.now.added if track.carried else track.now.difference


def _share(track: Track) -> float:
    return ratio(norm(_gap(track)), max(track.paces if track.carried else track.norms))


def _standing_out(track: Track, axis: int) -> NDArray[np.intp]:
    def by_unit(vector: Vector) -> Vector:
        rows = np.moveaxis(vector.reshape(track.units), axis, 0).reshape(track.units[axis], -1)
        return np.asarray(np.linalg.norm(rows, axis=1))

    sizes = by_unit(track.now.move if track.carried and track.now.start else track.now.value)
    shares = by_unit(_gap(track)) / (sizes + sizes.mean())
    units = np.flatnonzero(policy.CONTRAST * shares > shares.max())
    few = max(policy.FEW_UNITS * np.count_nonzero(sizes), 1)
    return units if len(units) <= few else units[:0]
