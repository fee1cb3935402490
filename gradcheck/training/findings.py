"""Putting into words where two runs part."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradcheck.report import Finding
from gradcheck.training import causes
from gradcheck.training.noise import Noise
from gradcheck.training.runs import LABELS, Pair
from gradcheck.training.track import Track, ratio


def jump(step: int, track: Track, noise: Noise) -> Finding:
    wrong = np.count_nonzero(abs(track.now.added) > track.bound)
    count = f" in {wrong} of {track.length} entries" * (track.length > 1)
    return _explained(_parting(step, track.name, f"differs{count}"), track, noise, track.bound)


def push(step: int, track: Track, noise: Noise) -> Finding:
    return _explained(_parting(step, track.name, "differs steadily"), track, noise, None)


def dated(finding: Finding, step: int) -> Finding:
    """The same, for a push that began at another step than that of its worst entry."""
    summary = finding.summary.replace(f"step {finding.step}:", f"step {step}:", 1)
    index = finding.index if step == finding.step else None
    return replace(finding, step=step, summary=summary, index=index)


def misshapen(step: int, name: str, pair: Pair) -> Finding:
    a, b = pair.a.array.shape, pair.b.array.shape
    if a == b:
        return replace(_parting(step, name, "is complex in one run only"), kind="dtype")
    finding = _parting(step, name, f"has shape {a} in run and {b} in other")
    if a == b[::-1]:
        return replace(finding, kind="transpose", cause=causes.transposing(name))
    return replace(finding, kind="shape")


def unequal(step: int, name: str, pair: Pair) -> list[Finding]:
    """For whole numbers, which do not round."""
    a, b = pair.a.array, pair.b.array.reshape(pair.a.array.shape)
    if not (count := np.count_nonzero(wrong := a != b)):
        return []
    finding = _parting(step, name, "differs" + f" in {count} of {a.size} entries" * (a.size > 1))
    return [_at(finding, a, b, wrong.argmax())]


def non_finite(step: int, name: str, pair: Pair) -> tuple[Finding, bool]:
    """Also whether both runs are."""
    a, b = pair.a.array, pair.b.array.reshape(pair.a.array.shape)
    ours, theirs = ~np.isfinite(a), ~np.isfinite(b)
    both = bool(ours.any() and theirs.any())
    where = "both runs" if both else LABELS[bool(theirs.any())]
    summary = f"at step {step}, `{name}` is not finite in {where}"
    cause = "a rate that is too high, an overflow, log(0) or 0/0"
    finding = Finding(name, "non-finite", summary, sources=LABELS, cause=cause, step=step)
    return _at(finding, a, b, (ours | theirs).argmax()), both


def in_order(found: dict[Track, Finding]) -> list[Finding]:
    """The earliest first, and a gradient before the weight that it moved.

    One fault has one cause: that which the largest value bears out, among those that come first.
    """
    by_optimiser = any(t.role == "weight" and t.driver not in found for t in found)
    by_optimiser |= not any(t.units and not t.carried for t in found)

    def rank(track: Track) -> tuple[int, bool]:
        moved = track.carried or track.driver is not None
        return found[track].step or 0, track.role != "gradient" and moved != by_optimiser

    def likeness(track: Track) -> tuple[bool, float]:
        """Of values too small for their roles to be known, a gradient changes and differs more."""
        unknown = track.role == "other"
        return unknown and track.lasting, unknown * ratio(track.now.size, track.now.gap)

    first = min(map(rank, found))
    leaders = [t for t in found if rank(t) == first and (found[t].cause or t.matrix)]
    witness = max(leaders, key=lambda t: (t.driver is not None, t.length), default=None)
    cause = found[witness].cause if witness else ""
    for track, finding in found.items():
        if track.driver and track.driver in found:
            pattern = f"it is moved by `{track.driver.name}`, which differs"
            finding = replace(finding, kind="mismatch", pattern=pattern)
        elif finding.step != first[0]:  # it may be a mere consequence
            finding = replace(finding, kind="mismatch", pattern="", cause="")
        found[track] = replace(finding, cause=cause * (finding.cause == cause))
    order = sorted(found, key=lambda t: (rank(t), found[t].cause != cause, likeness(t)))
    return [found[track] for track in order]


def _parting(step: int, name: str, how: str) -> Finding:
    summary = f"the runs part at step {step}: `{name}` {how}"
    return Finding(name, "mismatch", summary, sources=LABELS, step=step)


def _explained(finding: Finding, track: Track, noise: Noise, bound: float | None) -> Finding:
    now = track.now
    kind, pattern, cause = causes.explain(track, noise, bound)
    finding = replace(finding, kind=kind, pattern=pattern, cause=cause, tolerance=bound)
    a, b = ((v.view(complex) if track.complex else v).reshape(track.shape) for v in (now.a, now.b))
    worst = abs(now.added if track.carried else now.difference).argmax()
    return _at(finding, a, b, worst // (1 + track.complex))


def _at(finding: Finding, a: NDArray[Any], b: NDArray[Any], place: Any) -> Finding:
    index = tuple(int(i) for i in np.unravel_index(place, a.shape))
    return replace(finding, index=index, actual=a[index].item(), expected=b[index].item())
