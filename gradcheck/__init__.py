"""Tells whether a hand-written backward pass is right and, if not, where and why."""

# Each name is imported on first use, so that `--help` waits for neither NumPy nor Hypothesis.
lazy from gradcheck.backends.twins import Surrogate, Twin
lazy from gradcheck.checking import check
lazy from gradcheck.devices import parity
lazy from gradcheck.manual.conventions import Manual
lazy from gradcheck.report import Finding, GradcheckError, Report
lazy from gradcheck.searching import search, strategy
lazy from gradcheck.training import compare_training, record, snapshot
lazy from gradcheck.watching.watch import watch

__all__ = [
    "Finding",
    "GradcheckError",
    "Manual",
    "Report",
    "Surrogate",
    "Twin",
    "check",
    "compare_training",
    "parity",
    "record",
    "search",
    "snapshot",
    "strategy",
    "watch",
]
