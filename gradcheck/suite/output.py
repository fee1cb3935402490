"""Showing the suite's progress, and its results as a table or as JSON."""

import json
import math
import platform
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import PackageNotFoundError, version
from itertools import groupby

from rich import box
from rich.console import Console
from rich.progress import Progress, SpinnerColumn
from rich.table import Column, Table
from rich.text import Text

from gradcheck.suite.result import Result

COLOURS = {"pass": "green", "fail": "bold red", "inconclusive": "yellow", "skipped": "dim"}


@contextmanager
def progress() -> Iterator[Callable[[str, int, int], None]]:
    """A bar on standard error, if that is a terminal."""
    console = Console(stderr=True)
    columns = SpinnerColumn(), *Progress.get_default_columns()[:3]
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("loading PyTorch", total=None)
        yield lambda name, done, n: bar.update(task, description=name, completed=done, total=n)


def print_table(results: Sequence[Result]) -> None:
    console = Console(markup=False, highlight=False)
    if not console.is_terminal:
        console.width = 120
    headings = (Column(name, no_wrap=True) for name in ("model", "check", "verdict", "gap"))
    table = Table(*headings, "measured", box=box.HORIZONTALS, show_edge=False, pad_edge=False)
    for model, rows in groupby(results, lambda result: result.model):
        for place, row in enumerate(rows):
            gap = "" if row.gap is None else f"{row.gap:.1e}"
            verdict = Text(row.verdict, COLOURS[row.verdict])
            table.add_row("" if place else model, row.check, verdict, gap, row.detail)
        table.add_section()
    console.print(table)

    for result in results:
        if result.report is not None and not result.report:
            console.print(f"\n{result.name}\n{result.report}", soft_wrap=True)
    counts = Counter(result.verdict for result in results)
    tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in COLOURS if counts[verdict])
    libraries = ", ".join(f"{name} {number}" for name, number in _versions().items())
    console.print(f"\n{tally}\n{libraries}", soft_wrap=True)


def print_json(results: Sequence[Result]) -> None:
    checks = [
        {
            "name": result.name,
            "verdict": result.verdict,
            "gap": result.gap if result.gap is not None and math.isfinite(result.gap) else None,
            "detail": result.detail,
            "seconds": round(result.seconds, 3),
            "report": None if result.report is None or result.report else result.report.to_dict(),
        }
        for result in results
    ]
    print(json.dumps({"checks": checks, "versions": _versions()}, indent=2, allow_nan=False))


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in "gradcheck", "numpy", "scipy", "torch", "numba", "hypothesis":
        with suppress(PackageNotFoundError):  # a source tree that was never installed
            versions[name] = version(name)
    return versions
