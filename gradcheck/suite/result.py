"""A row of the suite's table."""

from dataclasses import dataclass

from gradcheck.report import Report


@dataclass(frozen=True)
class Result:
    verdict: str
    """A report's verdict, or "skipped"."""
    detail: str
    """What was measured, or why nothing was."""
    gap: float | None = None
    """The largest difference found, as a share of the value's size."""
    report: Report | None = None
    model: str = ""
    check: str = ""
    seconds: float = 0.0

    @property
    def name(self) -> str:
        return f"{self.model}: {self.check}"
