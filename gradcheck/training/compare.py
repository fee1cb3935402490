"""`compare_training`."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from typing import Any

import numpy as np

from gradcheck.names import Rename
from gradcheck.report import Finding, Report, deliver
from gradcheck.training import plot as plotting
from gradcheck.training.decide import Judge
from gradcheck.training.figures import Figures
from gradcheck.training.precision import Precision
from gradcheck.training.reporting import report_on
from gradcheck.training.runs import Pair, Runs

Run = Iterable[Mapping[str, Any]] | str | os.PathLike[str]


def compare_training(
    run: Run,
    other: Run,
    *,
    plot: str | os.PathLike[str] | None = None,
    raise_exception: bool = True,
    sync: bool = False,
    rename: Rename | None = None,
    precision: Any = None,
) -> Report:
    """Find the first step and name at which two runs part by more than rounding explains.

    A run yields, for each step from 0, a mapping of names to arrays, tensors or numbers, such as a
    `snapshot`; or it is the path of a run that `record` wrote. Both are read one step at a time,
    and only until they part. With `plot` they are read to the end, and drawn into that file.

    `sync` copies the values of `run` into those of `other` after each step, so that rounding cannot
    build up. `rename` maps the names of one run to the other's: {"W": "fc.weight.T"}. `precision`
    is the coarsest dtype that the runs compute in, where that cannot be seen.
    """
    __tracebackhide__ = True
    if plot is not None:
        plotting.check_path(plot)
    judge, figures = Judge(Precision.of(precision)), Figures()
    runs = Runs(run, other, judge.precision, rename, sync)
    found: list[Finding] = []
    with closing(runs.pairs()) as steps:
        ordered = _with_second(steps)
        for pairs, ahead in ordered:
            with np.errstate(all="ignore"):
                found = judge.step(pairs, ahead)
                figures.add(pairs, {t.name: (t.now.gap, t.now.size) for t in judge.noise.tracks})
            if found:
                break
        if plot is not None:
            with suppress(ValueError):  # runs that have parted may well stop at different steps
                for pairs, _ in ordered:
                    with np.errstate(all="ignore"):
                        figures.add(pairs, {})
    with np.errstate(all="ignore"):
        report = report_on(found or judge.conclude(), judge, runs, figures)
    if plot is not None:
        plotting.draw({"": report}, plot)
    return deliver(report, raise_exception)


def _with_second(
    steps: Iterator[dict[str, Pair]],
) -> Iterator[tuple[dict[str, Pair], dict[str, Pair]]]:
    """Each step; the first comes with the second, since it has no update of its own to go by."""
    if (first := next(steps, None)) is None:
        return
    try:
        second = next(steps, None)
    except Exception:  # a fault in the first step comes before whatever it led to
        yield first, {}
        raise
    yield first, second or {}
    if second is not None:
        yield second, {}
    del first, second
    for pairs in steps:
        yield pairs, {}
