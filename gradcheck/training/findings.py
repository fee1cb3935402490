"""Putting into words how two runs part."""

from __future__ import annotations

import numpy as np

from gradcheck import arrays
from gradcheck.patterns import Pattern, Truth, explain
from gradcheck.report import Finding
from gradcheck.training.push import Push, shares
from gradcheck.training.ramp import Ramp
from gradcheck.training.runs import Value
from gradcheck.training.track import Reading, Track

SOURCES = ("run", "other")


def jump(step: int, track: Track, allowed: float) -> Finding:
    now = track.now
    wrong = int(np.count_nonzero(np.abs(now.difference) > allowed))
    summary = f"the runs part at step {step}: `{track.name}` differs"
    if len(now.a) > 1:
        summary += f" in {wrong} of {len(now.a)} entries"
    return _finding(step, track, now, summary, _pattern(track, allowed), allowed)


def steady(track: Track, push: Push) -> Finding:
    summary = f"the runs part at step {push.step}: `{track.name}` is pushed steadily apart"
    pattern = _along(push.shares) if len(track.now.a) > 2 else Pattern("mismatch")
    return _finding(push.step, track, push.first, summary, pattern, None)


def ramp(found: Ramp) -> Finding:
    assert found.start is not None
    (step, first), track = found.start, found.track
    summary = f"the runs part at step {step}: `{track.name}` is pushed ever harder apart"
    description = f"run's update is {1 + found.shares[0]:.6g} times other's, and"
    description += f" {1 + found.shares[-1]:.6g} times {len(found.shares) - 1} steps later"
    pattern = Pattern("scale", description, "a learning-rate schedule in one run only")
    return _finding(step, track, first, summary, pattern, None)


def non_finite(step: int, track: Track) -> Finding:
    a, b = (~np.isfinite(values) for values in (track.now.a, track.now.b))
    where = "both runs" if a.any() and b.any() else SOURCES[int(b.any())]
    summary = f"at step {step}, `{track.name}` is not finite in {where}"
    pattern = Pattern("non-finite", "", "a rate that is too high, an overflow, log(0) or 0/0")
    return _finding(
        step,
        track,
        track.now._replace(difference=(a | b).astype(np.float64)),
        summary,
        pattern,
        None,
    )


def misshapen(step: int, name: str, a: Value, b: Value) -> Finding:
    summary = (
        f"the runs part at step {step}: `{name}` has shape {a.form.shape} in run "
        f"and {b.form.shape} in other"
    )
    kind = "transpose" if a.form.shape == b.form.shape[::-1] else "shape"
    return Finding(name, kind, summary, sources=SOURCES, step=step)


def _pattern(track: Track, allowed: float) -> Pattern:
    now, shape = track.now, track.form.shape
    rivals = []
    if len(shape) == 2 and shape[0] == shape[1] and track.form.parts == 1:
        transposed = Pattern("transpose", "one is the other's transpose")
        rivals.append((transposed, now.a.reshape(shape).T.ravel()))
    pattern = explain(now.a, Truth(now.b, allowed), rivals=rivals)
    slight = pattern.kind == "mismatch" or now.gap < 0.01 * now.size
    if slight and track.steps > 1 and len(now.a) > 2 and (fitting := shares(track, 0.999)):
        return _along(fitting)
    if pattern.kind == "scale" and now.gap < 0.01 * now.size:
        pattern = pattern._replace(cause="weight decay or an epsilon in one run only")
    return pattern._replace(description=pattern.description.replace("the truth", "other's"))


def _along(fitting: dict[str, float]) -> Pattern:
    if share := fitting.get("update"):
        description = f"run's update is {1 + share:.6g} times other's"
        return Pattern("scale", description, "another learning rate, or its schedule a step off")
    if share := fitting.get("value"):
        description = f"a step adds {share:.2g} times the value itself to run, and not to other"
        return Pattern("mismatch", description, "weight decay in one run only")
    return Pattern("mismatch", "the gap grows in one direction", "a small term in one run only")


def _finding(
    step: int, track: Track, at: Reading, summary: str, pattern: Pattern, allowed: float | None
) -> Finding:
    worst = np.abs(arrays.shaped(at.difference, track.form)).argmax()
    index = tuple(int(i) for i in np.unravel_index(worst, track.form.shape))
    actual, expected = (arrays.shaped(values, track.form)[index].item() for values in at[:2])
    return Finding(
        track.name,
        pattern.kind,
        summary,
        index,
        actual,
        expected,
        allowed,
        SOURCES,
        pattern.description,
        pattern.cause,
        step,
    )
