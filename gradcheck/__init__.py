"""Tells whether a hand-written backward pass is right and, if not, where and why."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gradcheck.backends.twins import Surrogate, Twin
    from gradcheck.checking import check
    from gradcheck.devices import parity
    from gradcheck.manual.conventions import Manual
    from gradcheck.report import Finding, GradcheckError, Report
    from gradcheck.searching import search, strategy
    from gradcheck.training import compare_training, record, snapshot
    from gradcheck.watching.watch import watch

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

# Each name is imported on first use, so that `--help` waits for neither NumPy nor Hypothesis.
_HOMES = {
    "Finding": "report",
    "GradcheckError": "report",
    "Manual": "manual.conventions",
    "Report": "report",
    "Surrogate": "backends.twins",
    "Twin": "backends.twins",
    "check": "checking",
    "compare_training": "training",
    "parity": "devices",
    "record": "training",
    "search": "searching",
    "snapshot": "training",
    "strategy": "searching",
    "watch": "watching.watch",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gradcheck' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"gradcheck.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
