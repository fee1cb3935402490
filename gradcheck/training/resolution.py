"""How large a difference an accepted step leaves open, as a share of a value or of its update."""

import numpy as np

from gradcheck.training import optimisers, policy
from gradcheck.training.noise import Noise
from gradcheck.training.track import Track, norm, ratio


def shown(track: Track, noise: Noise) -> float:
    """The gap that is there, in the entries that no other value's verdict speaks for."""
    now = track.now
    by_update = track.role == "weight" or (track.carried and not noise.gradients)
    size = by_update * max(track.paces) or max(track.norms)
    gaps = now.added if track.carried else now.difference
    if (whole := ratio(norm(gaps), size)) < policy.SLIGHT:
        return whole

    # What has converged differs in its last digits only, however little is left to compare.
    if track.eps > noise.fine_eps and np.count_nonzero(now.move) < policy.MANY_ENTRIES:
        digits = track.storage
    elif track.carried:
        digits = policy.STORAGE * noise.fine_eps * now.size
    else:
        digits = noise.fine_rules.rounding * track.largest
    if not (track.matrix or track.carried):
        digits += noise.cancellation(track)
    excused = abs(gaps) <= digits + optimisers.averaged(track, noise)
    if track.strayed is not None:
        excused |= track.strayed
    if track.driver:  # an entry whose gradient is all but zero is moved by chance
        excused |= (track.driver.noise > policy.NOISE) | optimisers.cancelled(track.driver, noise)
    return ratio(norm(gaps[~excused]), size or norm(now.b))


def unnoticed(track: Track) -> float:
    """The jump that would have been accepted, apart from a weight's last digits."""
    share = track.bound / track.largest
    if track.role == "weight" and (stride := max(track.strides)):
        share = max(share, (track.bound - track.storage) / stride)
    if track.strayed is not None:
        share = max(share, ratio(norm(track.now.added), max(track.paces)))
    return share
