"""Checks one drawn example after another, and reports the simplest that fails."""

from __future__ import annotations

import statistics
import traceback
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from gradcheck import arrays
from gradcheck.checking import run_check
from gradcheck.claim import Disagreement, Doubt, certain
from gradcheck.judgement.outcome import Outcome
from gradcheck.judgement.twin import RAISED_BY_TWIN
from gradcheck.measures import WORST_ROUNDING
from gradcheck.probes import Probes
from gradcheck.report import Finding, Report, deliver, listed
from gradcheck.searching.drawing import Example, Target, draw_examples
from gradcheck.searching.replay import as_code
from gradcheck.searching.shrinking import shrink
from gradcheck.searching.signature import Signature, parse
from gradcheck.subject.arguments import WrongCall, Wrt
from gradcheck.subject.binding import bind, subject_name, validate
from gradcheck.subject.isolation import Isolation
from gradcheck.subject.manual import Manual

_MOST_KINKS = 3
"""How many doubtful choices at a kink are shrunk to see whether one kink alone shows them."""


def search(
    subject: Any,
    inputs: Any,
    *,
    against: Any = None,
    wrt: Wrt = None,
    dtype: Any = None,
    examples: int = 200,
    seed: int = 0,
    raise_exception: bool = True,
) -> Report:
    """Look for inputs on which a backward pass is wrong, and shrink them to the simplest.

    `inputs` is a signature, with one entry per input: axis names or sizes and then an optional
    domain, as in `("n d", "n: index d")`, or a Hypothesis strategy. `dtype` defaults to that of a
    module's parameters, or else float64. The other arguments are those of `check`.
    """
    __tracebackhide__ = True
    seed, signature = validate(subject, against, seed), parse(inputs)
    if isinstance(examples, bool) or not isinstance(examples, int) or examples < 1:
        raise ValueError(f"examples: expected a whole number from 1 up, got {examples!r}")
    wrt = wrt if wrt is None or isinstance(wrt, int | str) else list(wrt)
    hunt = _Hunt(subject, against, wrt, signature, _target(subject, dtype), seed)
    report = hunt.run(draw_examples(signature, hunt.target.dtype, examples, seed))
    return deliver(report, raise_exception)


def _target(subject: Any, dtype: Any) -> Target:
    parameters: Any = getattr(getattr(subject, "__self__", subject), "parameters", list)()
    first = next((p for p in parameters if arrays.dtype_name(p) in arrays.REAL), None)
    default = "float64" if first is None else first.dtype
    target = Target.of(default if dtype is None else dtype, not isinstance(subject, Manual))
    return target if first is None else target._replace(device=first.device)


@dataclass
class _Hunt:
    subject: Any
    against: Any
    wrt: Wrt
    signature: Signature
    target: Target
    seed: int
    _chosen: list[str] = field(default_factory=list)
    """What the last check differentiated."""

    def run(self, drawn: list[Example]) -> Report:
        __tracebackhide__ = True
        passed: list[Report] = []
        doubted: list[Report] = []
        kinks = 0
        for count, example in enumerate(drawn):
            seed = self.seed + count
            outcome, report = self._check(example, seed, diagnose=False)
            if any(doubt.everywhere for doubt in outcome.doubts):
                return report
            if not outcome.faults:
                (passed if report else doubted).append(report)
                continue
            at_kink = all(fault.by_convention for fault in outcome.faults)
            kinks += at_kink
            fails = partial(self._still_fails, first=outcome, seed=seed)
            if not (at_kink and kinks > _MOST_KINKS) and fails(example):
                smallest = shrink(example, fails, drawn, self.target.dtype)
                # Where several kinks meet, the chain rule's own answer need not be a subgradient.
                if not at_kink or all(getattr(value, "size", 1) == 1 for value in smallest.values):
                    return self._failure(smallest, seed, count + 1)
            doubted.append(
                replace(report, summary="The draw is on a kink, or at the limit of rounding.")
            )
        return self._summary(passed, doubted)

    def _check(self, example: Example, seed: int, diagnose: bool) -> tuple[Outcome, Report]:
        __tracebackhide__ = True
        with Isolation(seed) as isolation:
            try:
                inputs = example.inputs(self.target)
                bound = bind(self.subject, inputs, self.wrt, isolation, self._options(example))
                outcome = run_check(bound, self.against, Probes(seed))
                self._chosen = [slot.name for slot in bound.slots]
            except WrongCall:
                raise
            except Exception as error:
                if not _passed_through_subject(error):
                    raise
                outcome = Outcome().add({"inputs": _raised(error)})
            name = subject_name(self.subject)
            if outcome.faults and not diagnose:
                return outcome, Report(name, "fail")
            return outcome, outcome.report(name, "")

    def _options(self, example: Example) -> list[int]:
        """The inputs that are only differentiated on request: labels and float options."""
        pairs = enumerate(zip(self.signature.entries, example.values, strict=True))
        return [
            i
            for i, (entry, value) in pairs
            if entry.domain in ("binary", "sign") or isinstance(value, float)
        ]

    def _still_fails(self, example: Example, first: Outcome, seed: int) -> bool:
        """In the same way as at first, and under other probes too."""
        wanted = _nature(first)
        return bool(wanted) and all(
            _nature(self._check(example, s, False)[0]) & wanted for s in (seed, seed + 1)
        )

    def _failure(self, example: Example, seed: int, count: int) -> Report:
        self._chosen = []
        _, report = self._check(example, seed, diagnose=True)
        inputs, wrt = example.inputs(self.target), self.wrt
        if wrt is None and self._options(example):
            wrt = self._chosen or None
        keywords = {"against": "twin"} if self.against is not None else {}
        keywords |= {"wrt": repr(wrt)} if wrt is not None else {}
        code = as_code(inputs, keywords | {"seed": str(seed)})
        return replace(report, replay=code, figures={"draws": count, "inputs": inputs})

    def _summary(self, passed: list[Report], doubted: list[Report]) -> Report:
        total, name = len(passed) + len(doubted), subject_name(self.subject)
        figures = {"draws": total, "judged": len(passed), "unjudged": len(doubted)}
        if len(doubted) > len(passed):
            step = Counter(report.next_step for report in doubted).most_common(1)[0][0]
            typical = next(report for report in doubted if report.next_step == step)
            summary = f"{len(doubted)} of {total} draws could not be judged. {typical.summary}"
            step = "\n".join(
                filter(None, ["narrow the signature with a domain or a strategy", step])
            )
            return Report(name, "inconclusive", summary, next_step=step, figures=figures)
        checked = tuple(dict.fromkeys(name for report in passed for name in report.checked))
        unchecked = {
            n: why
            for report in passed
            for n, why in report.unchecked.items()
            if n not in checked and n != "output"
        }
        known = [report.resolution for report in passed if report.resolution is not None]
        resolution = statistics.median_high(known) if known else None
        summary = (
            f"{listed(checked)} agree{'s' * (len(checked) == 1)} on {len(passed)} drawn inputs"
        )
        summary += f", at a median resolution of {resolution:.0e}" if resolution else ""
        summary += f"; {len(doubted)} more could not be judged." if doubted else "."
        return Report(name, "pass", summary, (), resolution, checked, unchecked, figures=figures)


def _nature(outcome: Outcome) -> set[tuple[str, bool, bool]]:
    """Which inputs are wrong and roughly how, without the cost of a diagnosis."""
    faults = [(name, r) for name, r in outcome.rulings if isinstance(r, Disagreement)]
    # Among values as large as 1e3, some draw makes any float32 formula lose a few digits.
    clear = [(name, f) for name, f in faults if f.rounding is None or f.rounding > WORST_ROUNDING]
    return {(name, fault.gap == float("inf"), fault.by_convention) for name, fault in clear}


def _passed_through_subject(error: Exception) -> bool:
    modules = (frame.f_globals["__name__"] for frame, _ in traceback.walk_tb(error.__traceback__))
    return any(name.startswith("gradcheck.subject.") for name in modules)


def _raised(error: Exception) -> Disagreement | Doubt:
    message = f"{type(error).__name__}: {str(error).strip()[:300]}"
    if RAISED_BY_TWIN in getattr(error, "__notes__", ()):
        return Doubt(f"the twin raises {message}", "mend the twin")
    frames = traceback.extract_tb(error.__traceback__)
    ours = Path(__file__).parents[1]
    theirs = [
        f
        for f in frames
        if ours not in Path(f.filename).parents and "site-packages" not in f.filename
    ]
    place = (
        f"raised in {theirs[-1].name}, {theirs[-1].filename}:{theirs[-1].lineno}" if theirs else ""
    )
    cause = (
        "a shape or a value that the code does not expect; if it is not valid, narrow the signature"
    )
    return certain(
        Finding(
            "inputs", "raises", f"on a valid input it raises {message}", pattern=place, cause=cause
        )
    )
