"""Checks one drawn example after another, and reports the simplest that fails."""

import statistics
import traceback
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from gradcheck.backends.arguments import WrongCall, Wrt
from gradcheck.backends.binding import bind, subject_name, validate
from gradcheck.backends.bound import Bound
from gradcheck.backends.session import Session
from gradcheck.backends.twins import RAISED_BY_TWIN
from gradcheck.checking import declared, validate_accuracy
from gradcheck.checks.contract import exact
from gradcheck.checks.pipeline import Request, examine
from gradcheck.checks.summary import summarise
from gradcheck.core import policy
from gradcheck.core.decide import Doubt, Ledger
from gradcheck.core.probes import Probes
from gradcheck.report import Finding, Report, deliver, listed
from gradcheck.searching import sizes as sizing
from gradcheck.searching.drawing import Example, draw_examples, with_drawn_parameters
from gradcheck.searching.replay import as_code
from gradcheck.searching.shrinking import shrink
from gradcheck.searching.signature import Signature, parse
from gradcheck.searching.targets import Target, targets_for

_MOST_KINKS = 3
"""How many doubtful choices at a kink are shrunk to see whether one kink alone shows them."""
_MESSAGE = 300
_SUBJECT_FRAMES = ("gradcheck.backends.arguments", "gradcheck.backends.tape", "gradcheck.manual.")


def search(
    subject: Any,
    inputs: Any,
    *,
    against: Any = None,
    wrt: Wrt = None,
    dtype: Any = None,
    device: Any = None,
    sizes: Any = None,
    overwrites: Wrt = (),
    accuracy: float | None = None,
    examples: int = 200,
    seed: int = 0,
    raise_exception: bool = True,
) -> Report:
    """Look for inputs on which a backward pass is wrong, and shrink them to the simplest.

    `inputs` is a signature, with one entry per input: axis names or sizes and then an optional
    domain, as in `("n h*d", "n: index d")`, or a Hypothesis strategy. `sizes` gives the sizes to
    draw for an axis. `dtype` and `device` default to those of a module's parameters, or else to
    float64 on the CPU. The other arguments are those of `check`.
    """
    __tracebackhide__ = True
    seed, signature = validate(subject, against, seed), parse(inputs)
    signature = signature._replace(sizes=sizing.parse_sizes(sizes, signature))
    if isinstance(examples, bool) or not isinstance(examples, int) or examples < 1:
        raise ValueError(f"examples: expected a whole number from 1 up, got {examples!r}")
    wrt, overwrites = (
        each if each is None or isinstance(each, int | str) else list(each)
        for each in (wrt, overwrites)
    )
    targets = targets_for(subject, dtype, device)
    request = Request(against, accuracy=validate_accuracy(accuracy))
    hunt = _Hunt(subject, request, wrt, overwrites, signature, targets[0], seed)
    drawn = draw_examples(signature, hunt.target.dtype, examples, seed)
    if len(targets) > 1:  # both frameworks are imported, and a plain function may be of either
        hunt.target = next((t for t in targets if hunt.runs(drawn[:2], t)), targets[0])
        drawn = (
            drawn
            if hunt.target.dtype == targets[0].dtype
            else draw_examples(signature, hunt.target.dtype, examples, seed)
        )
    return deliver(hunt.run(drawn, dtype is None), raise_exception)


class _Checked(NamedTuple):
    ledger: Ledger
    report: Report
    operator: Bound | None
    raised: bool = False


@dataclass
class _Hunt:
    subject: Any
    request: Request
    wrt: Wrt
    overwrites: Wrt
    signature: Signature
    target: Target
    seed: int

    def run(self, drawn: list[Example], any_dtype: bool) -> Report:
        __tracebackhide__ = True
        passed: list[tuple[Example, Report]] = []
        doubted: list[Report] = []
        kinks = 0
        for count, example in enumerate(drawn):
            seed = self.seed + count
            ledger, report, _, raised = self._check(example, seed)
            if any(doubt.everywhere for doubt in ledger.doubts):
                return report
            if (
                raised
                and any_dtype
                and not (passed or doubted)
                and (refusal := self._needs_dtype(drawn)) is not None
            ):
                return refusal
            if report:
                passed.append((example, report))
                continue
            at_kink = bool(ledger.faults) and all(fault.nature == "kink" for fault in ledger.faults)
            kinks += at_kink
            fails = partial(self._still_fails, first=ledger, seed=seed)
            if ledger.faults and not (at_kink and kinks > _MOST_KINKS) and fails(example):
                smallest = shrink(example, fails, drawn, self.target.dtype)
                # Where several kinks meet, the chain rule's own answer need not be a subgradient.
                if not at_kink or all(getattr(value, "size", 1) == 1 for value in smallest.values):
                    return self._failure(smallest, seed, count + 1)
            summary = "The draw is on a kink, or at the limit of rounding."
            doubted.append(replace(report, summary=summary) if ledger.faults else report)
        return self._summary(passed, doubted)

    def runs(self, examples: list[Example], target: Target) -> bool:
        """Whether the subject takes any of these as such arrays, and returns their kind."""
        for example in examples:
            with Session(self.seed) as session:
                try:
                    tape = bind(
                        self.subject, example.inputs(target), self.wrt, session
                    ).first_call()
                    tape.vjp(tape.y * 0 + 1)
                except Exception:
                    continue
                if tape.outputs and tape.is_native:
                    return True
        return False

    def _needs_dtype(self, drawn: list[Example]) -> Report | None:
        """A kernel that refuses the default dtype is not at fault."""
        some = drawn[: policy.JITTERS]
        names = ["float32", "float16", *["bfloat16"] * (self.target.framework != "numpy")]
        for name in () if self.runs(some, self.target) else names:
            if self.runs(some, self.target._replace(dtype=name)):
                module = {"numpy": "np", "jax": "jnp"}.get(self.target.framework, "torch")
                summary = f"It refuses {self.target.dtype}, and takes {name}."
                return Report(
                    subject_name(self.subject),
                    "inconclusive",
                    summary,
                    next_step=f"pass dtype={module}.{name}",
                )
        return None

    def _check(self, example: Example, seed: int, diagnose: bool = False) -> _Checked:
        __tracebackhide__ = True
        operator, raised, name = None, False, subject_name(self.subject)
        with Session(seed) as session:
            try:
                operator = bind(
                    self.subject,
                    example.inputs(self.target),
                    self.wrt,
                    session,
                    self._options(example),
                )
                operator = with_drawn_parameters(operator, example.parameters)
                request = replace(self.request, overwrites=declared(self.overwrites, operator))
                ledger = examine(operator, Probes(seed), request)
            except WrongCall:
                raise
            except Exception as error:
                if not _passed_through_subject(error):
                    raise
                ledger, raised = _raised(error), True
            if ledger.faults and not diagnose:
                return _Checked(ledger, Report(name, "fail"), operator, raised)
            return _Checked(ledger, summarise(ledger, name, operator, ""), operator, raised)

    def _options(self, example: Example) -> list[int]:
        """The inputs that are only differentiated on request: labels and float options."""
        pairs = enumerate(zip(self.signature.entries, example.values, strict=True))
        return [
            i
            for i, (entry, value) in pairs
            if entry.domain in ("binary", "sign") or isinstance(value, float)
        ]

    def _still_fails(self, example: Example, first: Ledger, seed: int) -> bool:
        """In the same way as at first, and under other probes too."""
        wanted = _nature(first)
        return bool(wanted) and all(
            _nature(self._check(example, s).ledger) & wanted for s in (seed, seed + 1)
        )

    def _failure(self, example: Example, seed: int, count: int) -> Report:
        _, report, operator, _ = self._check(example, seed, diagnose=True)
        inputs, wrt = example.inputs(self.target), self.wrt
        if wrt is None and self._options(example) and operator:
            wrt = [slot.name for slot in operator.slots] or None
        keywords = {"against": "twin"} if self.request.against is not None else {}
        given = {
            "wrt": wrt,
            "overwrites": self.overwrites or None,
            "accuracy": self.request.accuracy or None,
            "seed": seed,
        }
        keywords |= {name: repr(value) for name, value in given.items() if value is not None}
        figures = {"draws": count, "inputs": inputs, "sizes": example.sizes}
        if operator and example.parameters is not None and operator.framework == "torch":
            held = [slot for slot in operator.slots if slot.position >= operator.arguments.n_inputs]
            figures |= (
                {"parameters": {s.name: operator.leaves[s.position].value.detach() for s in held}}
                if held
                else {}
            )
        return replace(
            report, replay=as_code(inputs, figures.get("parameters"), keywords), figures=figures
        )

    def _summary(self, passed: list[tuple[Example, Report]], doubted: list[Report]) -> Report:
        total, name, reports = (
            len(passed) + len(doubted),
            subject_name(self.subject),
            [r for _, r in passed],
        )
        sizes = sizing.covered(example.sizes for example, _ in passed)
        figures = {"draws": total, "judged": len(passed), "unjudged": len(doubted), "sizes": sizes}
        if len(doubted) > len(passed):
            step = Counter(report.next_step for report in doubted).most_common(1)[0][0]
            typical = next(report for report in doubted if report.next_step == step)
            summary = f"{len(doubted)} of {total} draws could not be judged. {typical.summary}"
            step = "\n".join(
                filter(None, ["narrow the signature with a domain or a strategy", step])
            )
            return Report(name, "inconclusive", summary, next_step=step, figures=figures)
        checked = tuple(dict.fromkeys(name for report in reports for name in report.checked))
        unchecked = {
            n: why
            for r in reports
            for n, why in r.unchecked.items()
            if n not in checked and n != "output"
        }
        known = [report.resolution for report in reports if report.resolution is not None]
        resolution = statistics.median_high(known) if known else None
        summary = (
            f"{listed(checked)} agree{'s' * (len(checked) == 1)} on {len(passed)} drawn inputs"
        )
        summary += f", at a median resolution of {resolution:.0e}" if resolution else ""
        summary += f"; {len(doubted)} more could not be judged." if doubted else "."
        spans = [
            f"`{axis}` {each[0]:,}" + f" to {each[-1]:,}" * (len(each) > 1)
            for axis, each in sizes.items()
        ]
        summary += f" Sizes covered: {', '.join(spans)}." * bool(spans)
        uses = tuple(dict.fromkeys(use for report in reports for use in report.uses))
        return Report(
            name, "pass", summary, (), resolution, checked, unchecked, figures=figures, uses=uses
        )


def _nature(ledger: Ledger) -> set[tuple[str, str]]:
    """Which inputs are wrong and roughly how, without the cost of a diagnosis."""
    # Among values as large as 1e3, some draw makes any float32 formula lose a few digits.
    lenient = policy.BFLOAT16.loss_limit
    return {
        (f.name, f.nature) for f in ledger.faults if f.nature != "rounding" or f.share > lenient
    }


def _passed_through_subject(error: Exception) -> bool:
    modules = (frame.f_globals["__name__"] for frame, _ in traceback.walk_tb(error.__traceback__))
    return any(name.startswith(_SUBJECT_FRAMES) for name in modules)


def _raised(error: Exception) -> Ledger:
    message = f"{type(error).__name__}: {str(error).strip()[:_MESSAGE]}"
    if RAISED_BY_TWIN in getattr(error, "__notes__", ()):
        return Ledger(doubts=[Doubt("", f"the twin raises {message}", "mend the twin")])
    ours, frames = Path(__file__).parents[1], traceback.extract_tb(error.__traceback__)
    theirs = [
        f
        for f in frames
        if ours not in Path(f.filename).parents and "site-packages" not in f.filename
    ]
    place = (
        f"raised in {theirs[-1].name}, {theirs[-1].filename}:{theirs[-1].lineno}" if theirs else ""
    )
    cause = (
        "a shape or a value that the code does not expect; if it is not valid,"
        " narrow the signature or its sizes="
    )
    summary = f"on a valid input it raises {message}"
    return Ledger(faults=[exact(Finding("inputs", "raises", summary, pattern=place, cause=cause))])
