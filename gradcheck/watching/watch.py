"""`watch`: a check of every hand-written backward pass that a block of code runs."""

import json
import os
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from gradcheck.backends.torch import calls
from gradcheck.report import Finding, Report, deliver
from gradcheck.watching import judging, table
from gradcheck.watching.recorder import Recorder
from gradcheck.watching.settings import Settings


class Watched:
    """What `watch` has found, once its block has ended. Truthy only on a pass."""

    def __init__(
        self, settings: Settings, raise_exception: bool, known: judging.Known | None = None
    ) -> None:
        self.reports: dict[str, Report] = {}
        """For each op, the report on its worst call."""
        self.rows: list[table.Row] = []
        self.compiled = False
        self._settings, self._raise_exception = settings, raise_exception
        self._known, self._stack = {} if known is None else known, ExitStack()

    def __enter__(self) -> Watched:
        self._recorder = Recorder(self._settings)
        self._stack.enter_context(calls.listening(self._recorder))
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        __tracebackhide__ = True
        self._stack.close()
        if kind is None:
            found = judging.judge(self._recorder, self._settings, self._known)
            self.reports = {name: report for name, (_, report) in found.items()}
            self.rows = table.worst_of_each(row for row, _ in found.values())
            self.compiled = self._recorder.compiled
            del self._recorder
            deliver(self.report, self._raise_exception)

    def __bool__(self) -> bool:
        return bool(self.report)

    def __str__(self) -> str:
        return table.as_text(self.rows, self.compiled)

    __repr__ = __str__

    @property
    def report(self) -> Report:
        """All ops together."""
        findings: list[Finding] = [f for report in self.reports.values() for f in report.findings]
        verdict: Any = table.verdict_of(self.rows)
        checked = tuple(row.op for row in self.rows if row.verdict in ("pass", "fail"))
        unchecked = {
            name: report.summary for name, report in self.reports.items() if name not in checked
        }
        return _Table(
            "watch", verdict, str(self), tuple(findings), checked=checked, unchecked=unchecked
        )

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the inputs of each op that failed to a file, which its report then names."""
        for i, row in enumerate(self.rows):
            if row.verdict == "fail":
                report = self.reports[row.op] = judging.save(
                    row.op, self.reports[row.op], Path(folder)
                )
                self.rows[i] = row._replace(
                    text=str(report), report=row.report | {"replay": report.replay}
                )

    def to_json(self) -> str:
        return json.dumps(table.as_data(self.rows, self.compiled), allow_nan=False)


class _Table(Report):
    def __str__(self) -> str:
        return f"watch: {self.verdict}.\n{self.summary}"

    __repr__ = __str__


def watch(ignore: Iterable[Any] = (), raise_exception: bool = True) -> Watched:
    """Check each `autograd.Function` and `custom_op` that the block runs, on its real inputs.

    The block computes exactly what it would have. A few distinct calls of each op are copied, and
    are checked when it ends. Finding no op is no pass.

    Args:
        ignore: ops that are wrong on purpose, by name or as classes. `[tool.gradcheck]` in
            pyproject.toml can name them too.
        raise_exception: raise `GradcheckError` for anything but a pass.
    """
    return Watched(Settings.find(Path.cwd(), ignore), raise_exception)
