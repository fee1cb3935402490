"""Watches each test, and fails the one that ran a wrong op."""

from collections.abc import Generator
from typing import Any

import pytest

from gradcheck.watching import table
from gradcheck.watching.settings import Settings

_PROPERTY = "gradcheck"


class Watcher:
    def __init__(self, config: pytest.Config) -> None:
        try:
            self._settings = Settings.find(config.rootpath)
        except ValueError as error:
            raise pytest.UsageError(str(error)) from None
        folder = config.getoption("gradcheck_save")
        self._folder = folder and config.invocation_params.dir / folder
        self._known: dict[Any, Any] = {}
        self._found: dict[str, Any] | None = None
        self._rows: list[table.Row] = []
        self._compiled = False

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self) -> Generator[None, Any, Any]:
        __tracebackhide__ = True
        return (yield from self._watch())

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, Any, Any]:
        __tracebackhide__ = True
        return (yield from self._watch())

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, Any]:
        """Under pytest-xdist, the report is all that reaches the process that prints."""
        report = yield
        setattr(report, _PROPERTY, self._found)
        self._found = None
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if found := getattr(report, _PROPERTY, None):
            self._rows = table.worst_of_each(
                [*self._rows, *(table.Row(*row) for row in found["rows"])]
            )
            self._compiled |= found["compiled"]

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("gradcheck")
        terminalreporter.line(
            table.as_text(self._rows, self._compiled, ("inconclusive", "not judged"))
        )

    def _watch(self) -> Generator[None, Any, Any]:
        __tracebackhide__ = True
        from gradcheck.watching.watch import Watched

        with Watched(self._settings, False, self._known) as watched:
            result = yield
        if self._folder:
            watched.save(self._folder)
        self._found = {"rows": [list(row) for row in watched.rows], "compiled": watched.compiled}
        if failures := [row.text for row in watched.rows if row.verdict == "fail"]:
            pytest.fail("\n\n".join(failures), pytrace=False)
        return result
