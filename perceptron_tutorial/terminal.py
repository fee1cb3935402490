"""What the user sees. Results go to standard output; notes and progress to standard error."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any


def plain(text: object, most: int | None = None) -> str:
    """One line with no control characters, so that a user's text cannot drive the terminal."""
    line = " ".join(str(text).split())
    line = line if most is None or len(line) <= most else line[: most - 1] + "…"
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in line)


def note(message: str) -> None:
    print(plain(message), file=sys.stderr)


def print_json(result: dict[str, Any]) -> None:
    print(json.dumps(result, allow_nan=False))


def print_table(
    title: str, header: Sequence[str], rows: Iterable[Sequence[object]], align: str
) -> None:
    """`align` has "l" or "r" for each column."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = [
        Column(Text(plain(name)), justify="right" if side == "r" else "left", overflow="fold")
        for name, side in zip(header, align, strict=True)
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False)
    for row in rows:
        table.add_row(*(Text(plain(cell)) for cell in row))
    console = Console()
    console.print(Text("\n" + plain(title), style="bold"), soft_wrap=True)
    console.print(table)


@contextmanager
def progress(title: str, total: int | None = None) -> Iterator[Callable[[int, str], None]]:
    """Yields `advance(steps, status)`. A terminal gets a bar, and a log gets one line."""
    if not sys.stderr.isatty():
        note(f"{title}...")
        yield lambda steps, status: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    name, status = (TextColumn(f"{{task.{f}}}", markup=False) for f in ("description", "fields[s]"))
    columns = name, BarColumn(), TimeElapsedColumn(), status
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(plain(title), total=total, s="")
        yield lambda steps, status: bar.update(task, advance=steps, s=status)
