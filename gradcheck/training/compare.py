"""`compare_training`, and the report that it writes."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from typing import Any

import numpy as np

from gradcheck.arrays import EPS
from gradcheck.measures import WORST_RESOLUTION
from gradcheck.report import Finding, Report, deliver, listed
from gradcheck.training import plot as plotting
from gradcheck.training.judge import Judge
from gradcheck.training.record import Record
from gradcheck.training.runs import paired

SUBJECT = "compare_training"
MOST_FINDINGS = 8
"""One fault soon reaches every layer, and the first few names say where it began."""


def compare_training(
    run: Iterable[Mapping[str, Any]],
    other: Iterable[Mapping[str, Any]],
    *,
    plot: str | os.PathLike[str] | None = None,
    raise_exception: bool = True,
) -> Report:
    """Find the first step and name at which two runs part by more than rounding explains.

    A run yields, for each step from 0, a mapping of names to arrays, tensors or numbers: its loss,
    gradients and parameters. Both are read one step at a time, and only until they part. With
    `plot` they are read to the end, and their losses and gaps are drawn into that file.
    """
    __tracebackhide__ = True
    if plot is not None:
        plotting.check_path(plot)
    record, judge = Record(), Judge()
    found: list[Finding] = []
    with closing(paired(run, other)) as steps:
        for number, (a, b) in enumerate(steps):
            with np.errstate(all="ignore"):
                tracks, found = record.measure(a, b)
                found = found or judge.step(number, tracks)
            if found:
                break
        found = judge.unsettled() or found
        if plot is not None:
            with suppress(ValueError):  # runs that have parted may well stop at different steps
                for a, b in steps:
                    with np.errstate(all="ignore"):
                        record.measure(a, b)
    for name in judge.ever_noise:
        record.rescale(name)
    report = _failure(record, judge, found) if found else _agreement(record, judge)
    if plot is not None:
        plotting.draw({"": report}, plot)
    return deliver(report, raise_exception)


def _failure(record: Record, judge: Judge, found: list[Finding]) -> Report:
    wrong = {finding.input for finding in found}
    right = [name for name in record.tracks if name not in wrong]
    agree = f"{listed(right)} {'agree' if len(right) > 1 else 'agrees'}" if right else ""
    rest = [finding.input for finding in found[MOST_FINDINGS:]]
    advice = ""
    if judge.eps > EPS["float64"] and all(finding.kind == "mismatch" for finding in found):
        advice = (
            "if a tie, a kink or Adam may have magnified a rounding error, yield the gradients "
            "too, or run both in float64"
        )
    return Report(
        SUBJECT,
        "fail",
        agree,
        tuple(found[:MOST_FINDINGS]),
        notes=(f"also apart: {listed(rest)}",) if rest else (),
        checked=tuple(record.tracks),
        next_step=advice,
        figures=record.figures(judge.untelling - wrong),
    )


def _agreement(record: Record, judge: Judge) -> Report:
    drifts = {name: float(np.nanmax(gaps)) for name, gaps in record.gaps.items()}
    # Noise in the first steps is no reason to disregard a name that soon took a real size.
    noise = [name for name in record.tracks if name in judge.noise and drifts[name] > 0.01]
    untelling = {*noise, *judge.unanchored}
    figures = record.figures(untelling)
    unchecked = dict.fromkeys(record.absent - set(record.tracks), "None or empty in both runs")
    blind = [
        step for step, resolution in enumerate(judge.resolutions) if resolution > WORST_RESOLUTION
    ]
    if len(blind) == record.steps or not any(track.scale for track in record.tracks.values()):
        reason = "Every value is zero, or too small for its dtype."
        reason = reason if record.tracks else "The runs hold nothing to compare."
        return Report(
            SUBJECT,
            "inconclusive",
            reason,
            unchecked=unchecked,
            next_step="yield the loss, gradients and parameters at each step; a generator that "
            "has been read once is empty",
            figures=figures,
        )

    telling = [name for name in drifts if name not in untelling]
    worst = max(telling or drifts, key=drifts.__getitem__)
    summary = f"{listed(record.tracks)} agree over {record.steps} steps"
    if drifts[worst]:
        at = int(np.nanargmax(record.gaps[worst]))
        summary += f", with a drift of at most {drifts[worst]:.1e} (`{worst}`, step {at})."
    else:
        summary += ", exactly."

    notes = []
    if judge.flips:
        steps = ", ".join(map(str, judge.flips[:5])) + " and later" * (len(judge.flips) > 5)
        notes.append(f"the gap jumped in one unit at step {steps}, as when a ReLU is at its kink")
    if noise:
        notes.append(f"the gap in {listed(noise)} is only as large as the other values' rounding")
    for name, step in judge.unanchored.items():
        unchecked[name] = f"from step {step} it follows a gradient that is only rounding noise"
    if blind:
        notes.append(
            f"at {len(blind)} steps, the first being {blind[0]}, the drift could have hidden any "
            "fault: to check those, start both runs again from the same weights"
        )
    return Report(
        SUBJECT,
        "pass",
        summary,
        resolution=max(r for r in judge.resolutions if r <= WORST_RESOLUTION),
        checked=tuple(record.tracks),
        unchecked=unchecked,
        notes=tuple(notes),
        figures=figures | {"drift": drifts[worst]},
    )
