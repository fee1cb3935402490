"""Prints the benchmark tables as Markdown, one row at a time."""

import argparse
import importlib
import os
import platform
from importlib.metadata import version
from pathlib import Path

from benchmarks.harness import Cost, Row

PARTS = ("verdicts", "checker", "databases", "whole", "frameworks", "models", "text")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--data", type=Path, help="a folder with IMDB and GloVe, for more rows")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()!r}")
    libraries = ", ".join(f"{n} {version(n)}" for n in ("torch", "numpy", "scipy", "scikit-learn"))
    cores = f"{os.cpu_count()} {platform.machine()} cores"
    print(f"{cores}, Python {platform.python_version()}, {libraries}")
    for part in options.parts or PARTS:
        module = importlib.import_module(f"benchmarks.{part}")
        if part == "verdicts":
            table = module.table()
            _head("Checker", *(label.capitalize() for label in table[0][1]))
            for name, counts in table:
                _line(name, *counts.values())
        else:
            _head("Job", "Ours", "Peer", "Its cost", "Ratio", "Target")
            for row in module.rows(options.data):
                _line(*cells(row))


def cells(row: Row) -> list[str]:
    ratio = row.peer.seconds / row.ours.seconds if row.peer else None
    target = ""
    if ratio is not None and row.least_ratio is not None:
        target = f"{row.least_ratio:,g}x, {'met' if ratio >= row.least_ratio else '**missed**'}"
    elif row.most_seconds is not None:
        met = row.ours.seconds <= row.most_seconds
        target = f"{row.most_seconds:g} s, {'met' if met else '**missed**'}"
    shown = "" if ratio is None else f"{ratio:,.0f}x" if ratio >= 10 else f"{ratio:#.2g}x"
    return [row.name, _cost(row.ours), row.peer_name, _cost(row.peer), shown, target]


def _cost(cost: Cost | None) -> str:
    if cost is None:
        return ""
    time = f"{cost.seconds:.3g} s" if cost.seconds >= 1 else f"{cost.seconds * 1e3:.3g} ms"
    return time if cost.peak_bytes is None else f"{time}, {cost.peak_bytes / 1e6:,.0f} MB"


def _head(*titles: str) -> None:
    print()
    _line(*titles)
    _line(*["---"] * len(titles))


def _line(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
