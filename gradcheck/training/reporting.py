"""The report on two runs: how far they were proven, at which precision, and what to do next."""

from dataclasses import replace
from typing import Any

import numpy as np

from gradcheck.report import Finding, Report, listed
from gradcheck.training.decide import Judge
from gradcheck.training.figures import Figures
from gradcheck.training.optimisers import cancelled
from gradcheck.training.runs import Runs

SUBJECT = "compare_training"
MOST_FINDINGS = 8
"""One fault soon reaches every layer, and the first few names say where it began."""

_DOUBTS = {
    "drift": "`{}` differs by over half of its size or update, so any fault could hide",
    "kink": "`{}` is off in a few units, from a fault there or from a kink such as a ReLU's",
    "cancellation": "`{}` differs, but is so small beside the other values that it may be rounding",
    "idle": "`{}` alone moves differently, from a fault or because its gradient is only noise",
}


def report_on(found: list[Finding], judge: Judge, runs: Runs, figures: Figures) -> Report:
    unchecked = {name: why for name, why in runs.unchecked.items() if name not in figures.names}
    for name, track in judge.tracker.tracks.items():
        if track.idle is not None or judge.noisy[name] > track.steps - judge.noisy[name]:
            how = "moves as Adam does on" if track.idle is not None else "is only"
            how = f"follows `{track.driver.name}`, which is only" if track.driver else how
            unchecked[name] = f"at {_count(judge.noisy[name] or 1)} it {how} rounding noise"
        elif (
            track.driver and track.now.gap and (idle := cancelled(track.driver, judge.noise).sum())
        ):
            how = f"follow entries of `{track.driver.name}` that are only rounding noise"
            unchecked[name] = f"{idle} of its {track.length} entries {how}"
    for name, label in runs.aliased.items():
        if name in figures.names:
            unchecked[name] = f"every step of {label} holds the same array, so it has one value"
    for finding in found:
        unchecked.pop(finding.input, None)

    measured = figures.to_dict(judge.noisy, unchecked)
    proven = min(f.step or 0 for f in found) if found else figures.steps
    proven = min(proven, judge.doubt.step) if judge.doubt else proven
    report = Report(
        SUBJECT,
        "inconclusive",
        checked=tuple(name for name in figures.names if name not in unchecked),
        unchecked=unchecked,
        notes=_notes(judge, runs, figures.steps, unchecked),
        figures=measured | {"proven": proven, "precision": judge.precision.dtype},
    )
    return replace(report, **_verdict(report, found, judge, runs))


def _verdict(report: Report, found: list[Finding], judge: Judge, runs: Runs) -> dict[str, Any]:
    steps, precision = report.figures["steps"], judge.precision
    judged = f"judged in {precision.dtype} ({precision.source})"
    if found:
        return _failure(report, found, judge, runs, judged)
    if not any(
        judge.tracker.tracks[n].largest if n in judge.tracker.tracks else True
        for n in report.checked
    ):
        return {
            "summary": "The runs hold nothing to compare"
            + (" but zeros, noise or a single value." if report.figures["gaps"] else "."),
            "next_step": "yield `snapshot(model, loss=loss)` at each step; a generator that has "
            "been read once is empty",
            "figures": report.figures | {"proven": 0},
        }
    if doubt := judge.doubt:
        advice = "pass sync=True, so that rounding cannot build up"
        if runs.sync or doubt.reason != "drift" or not doubt.step:
            advice = f"run both in {'float32' if precision.half else 'float64'}"
        if not judge.noise.gradients:
            advice = f"yield the gradients too, as `snapshot` does, and {advice}"
        reason = _DOUBTS[doubt.reason].format(doubt.name)
        summary = (
            f"Proven for {doubt.step} of {_count(steps)}, {judged}. At step {doubt.step}, {reason}."
        )
        return {"summary": summary, "next_step": advice}
    if runs.cut_short:
        summary = (
            f"Proven for {_count(steps)}, {judged}, where the recording of {runs.cut_short} ends."
        )
        return {"summary": summary, "next_step": "record that run again, to its end"}

    gaps = report.figures["gaps"]
    worst = max(report.checked, key=lambda name: np.nanmax(gaps[name]))
    drift = float(np.nanmax(gaps[worst]))
    how = f"with a drift of at most {drift:.1e} (`{worst}`, step {np.nanargmax(gaps[worst])})"
    agree = f"{listed(report.checked)} agree{'s' * (len(report.checked) == 1)} over {_count(steps)}"
    return {
        "verdict": "pass",
        "summary": f"{agree}, {how if drift else 'exactly'}, {judged}.",
        "resolution": judge.resolution,
        "figures": report.figures | {"drift": drift},
    }


def _failure(
    report: Report, found: list[Finding], judge: Judge, runs: Runs, judged: str
) -> dict[str, Any]:
    for place, finding in enumerate(found):
        if label := runs.aliased.get(finding.input):
            pattern = f"every step of {label} holds the same array, with its last value"
            cause = "the steps alias live tensors: yield copies, as `snapshot` does"
            found[place] = replace(finding, pattern=pattern, cause=cause)
    wrong = [finding.input for finding in found]
    right = [name for name in report.checked if name not in wrong]
    agree = f"{listed(right)} {'agree' if len(right) > 1 else 'agrees'}; " if right else ""
    rest = (f"also apart: {listed(wrong[MOST_FINDINGS:])}",) if wrong[MOST_FINDINGS:] else ()
    advice = ""
    if all(finding.kind == "mismatch" and not finding.cause for finding in found):
        if not judge.precision.half and not judge.precision.declared and not found[0].step:
            advice = (
                "if a run computes in TF32 or in a coarser dtype than it yields, pass precision="
            )
        elif not judge.noise.gradients:
            advice = (
                "yield the gradients too, as `snapshot` does: a kink or Adam may magnify rounding"
            )
    return {
        "verdict": "fail",
        "summary": agree + judged,
        "findings": tuple(found[:MOST_FINDINGS]),
        "notes": rest + report.notes,
        "next_step": advice,
    }


def _notes(judge: Judge, runs: Runs, steps: int, unchecked: dict[str, str]) -> tuple[str, ...]:
    notes = [f"the recording of {label} was interrupted" for label in runs.interrupted]
    if noisy := [name for name in judge.noisy if name not in unchecked]:
        notes.append(f"at some steps, rounding noise was all there was to {listed(noisy)}")
    if judge.kinks:
        notes.append(f"the gap jumped {_at(judge.kinks)}, as when a ReLU is at its kink")
    if judge.overflows and not judge.unsettled:
        notes.append(f"both runs overflowed {_at(judge.overflows)}, which is not judged")
    if runs.sync and steps > 1 and not runs.synced:
        notes.append("sync may have had no effect: other yields new arrays at each step")
    return tuple(notes)


def _at(steps: list[int]) -> str:
    later = len(set(steps)) - 1
    return f"at step {steps[0]}" + f" and {later} more" * bool(later)


def _count(steps: int) -> str:
    return f"{steps} step" + "s" * (steps != 1)
