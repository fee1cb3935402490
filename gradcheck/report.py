"""What every function of the checker returns, and how it reads."""

import html
import inspect
import json
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal

Verdict = Literal["pass", "fail", "inconclusive"]
Number = float | complex


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong: a gradient, an output, or a value in a training run."""

    input: str
    """Its name."""
    kind: str
    """The pattern that the numbers bear out, or "mismatch" where there is none."""
    summary: str
    """What is wrong, as a clause: "the gradient for `bias` is wrong in 3 of 3 entries"."""
    index: tuple[int, ...] | None = None
    """The worst entry, where one entry can be blamed."""
    actual: Number | None = None
    expected: Number | None = None
    tolerance: float | None = None
    """How far `expected` can be trusted."""
    sources: tuple[str, str] = ("backward", "finite differences")
    """Where `actual` and `expected` came from."""
    pattern: str = ""
    cause: str = ""
    """A guess at the mistake."""
    step: int | None = None
    """The training step, in `compare_training`."""
    error: float | None = None
    """The size of the error, as a share of the true gradient's."""
    layer: str | None = None
    """The path of the module at fault, in a whole model."""
    source: str = ""
    """The hand-written backward pass at fault, with its file and line."""
    reproduce: str = ""
    """A line that shows a fault of use."""
    label: str = ""
    """What `index` points into, if not the input."""

    def rows(self) -> list[tuple[str, str]]:
        """The labelled lines that follow the summary."""
        entry = ""
        if self.index is not None and self.actual is not None:
            place = f"[{', '.join(map(str, self.index))}]" if self.index else ""
            entry = f"{self.label or self.input}{place}: {self.sources[0]} gave "
            if self.expected is None:
                entry += f"{self.actual:.4g}"
            else:
                digits = _digits_that_differ(self.actual, self.expected)
                entry += f"{self.actual:.{digits}g}, {self.sources[1]} {self.expected:.{digits}g}"
            if self.tolerance:
                entry += f" (good to {self.tolerance:.0e})"
        return [
            ("worst entry", entry),
            ("error", f"{self.error:.2g} of the true size" if self.error else ""),
            ("pattern", self.pattern),
            ("perhaps", self.cause),
            ("reproduce", self.reproduce),
            ("in", self.source),
        ]


@dataclass(frozen=True, repr=False)
class Report:
    """A verdict with its evidence. Truthy only on a pass."""

    subject: str
    verdict: Verdict
    summary: str = ""
    """What passed, or the reason for doubt. On a failure, what is left to say besides findings."""
    findings: tuple[Finding, ...] = ()
    resolution: float | None = None
    """On a pass, the smallest error that would have been caught, relative to a gradient's size."""
    checked: tuple[str, ...] = ()
    unchecked: Mapping[str, str] = field(default_factory=dict)
    """Everything that was not judged, by name, with the reason."""
    next_step: str = ""
    notes: tuple[str, ...] = ()
    replay: str = ""
    figures: dict[str, Any] = field(default_factory=dict)
    """Measurements particular to the function: calls made, draws judged, the gap per step."""
    uses: tuple[str, ...] = ()
    """On a pass, the ways of calling it that were tried."""

    def __bool__(self) -> bool:
        return self.verdict == "pass"

    def __str__(self) -> str:
        lines: list[str] = []
        for finding in self.findings:
            aside = f" ({self.summary})" if self.summary and not lines else ""
            lines.append(f"{self._title(finding)}: {finding.summary}{aside}.")
            lines += _table(finding.rows())
        if not self.findings:
            lines.append(f"{self.subject}: {self.verdict}. {self.summary}")
        reasons: dict[str, list[str]] = {}
        for name, why in self.unchecked.items():
            reasons.setdefault(why, []).append(name)
        rows = [("unchecked", f"{listed(names)}: {why}") for why, names in reasons.items()]
        rows = [("uses tried", ", ".join(self.uses)), *rows]
        rows += [("note", note) for note in self.notes]
        lines += _table([*rows, ("next step", self.next_step), ("replay", self.replay)])
        return printable("\n".join(lines))

    __repr__ = __str__

    def _title(self, finding: Finding) -> str:
        """The subject, with the backward pass at fault if that has a name of its own."""
        backward = finding.source.partition(",")[0]
        if not backward or "<lambda>" in backward or backward == self.subject:
            return self.subject
        return (
            backward if backward.startswith(f"{self.subject}.") else f"{self.subject} ({backward})"
        )

    def _repr_html_(self) -> str:
        colour = {"pass": "#2e8540", "fail": "#cd2026", "inconclusive": "#d99000"}[self.verdict]
        style = f"border-left: 4px solid {colour}; padding-left: 0.8em; white-space: pre-wrap"
        return f'<pre style="{style}">{html.escape(str(self))}</pre>'

    def to_dict(self) -> dict[str, Any]:
        """Plain data. Complex numbers become [real, imaginary]; NaN and infinities, strings."""
        return dict(_plain(self))

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), allow_nan=False)


class GradcheckError(AssertionError):
    """Raised for anything but a pass. `.report` holds the evidence."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report


def deliver(report: Report, raise_exception: bool) -> Report:
    """The last line of every public function."""
    __tracebackhide__ = True
    if raise_exception and not report:
        raise GradcheckError(report)
    return report


def printable(text: str) -> str:
    """The text with control characters spelled out, so that a name cannot drive a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def listed(names: Any, most: int = 6) -> str:
    """Names in backticks, as a sentence lists them: "`x`, `w` and `b`"."""
    quoted = [name if str(name).startswith("when ") else f"`{name}`" for name in names]
    if len(quoted) > most:
        quoted[most - 1 :] = [f"{len(quoted) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(quoted[:-1]), *quoted[-1:]]))


def source_of(function: Any, name: str = "") -> str:
    """Such as "backward, ops.py:12". The path is relative if the file is below this folder."""
    function = inspect.unwrap(getattr(function, "func", function))
    code = getattr(function, "__code__", None)
    name = name or getattr(function, "__qualname__", "").rpartition("<locals>.")[2]
    if code is None:
        return name
    return f"{name}, {code.co_filename.removeprefix(os.getcwd() + os.sep)}:{code.co_firstlineno}"


def _table(rows: list[tuple[str, str]]) -> list[str]:
    return [f"  {label:<13}" + text.replace("\n", "\n" + " " * 15) for label, text in rows if text]


def _digits_that_differ(a: Number, b: Number) -> int:
    first = next((n for n in range(1, 16) if f"{a:.{n}g}" != f"{b:.{n}g}"), 2)
    return max(4, first + 2)


def _plain(value: Any) -> Any:
    if isinstance(value, Report | Finding):
        return {f.name: _plain(getattr(value, f.name)) for f in fields(value)}
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    if isinstance(value, complex):
        return [_plain(value.real), _plain(value.imag)]
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    return value if isinstance(value, str | int | None) else repr(value)
