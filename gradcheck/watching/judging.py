"""Checks the calls that were kept, and gives one row for each op."""

import re
from collections import Counter
from collections.abc import Hashable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from gradcheck.backends.arguments import WrongCall, declared
from gradcheck.backends.torch.callables import unwrap
from gradcheck.checking import check
from gradcheck.core import trees
from gradcheck.report import Report
from gradcheck.watching.recorder import Op, Recorder, Sample
from gradcheck.watching.settings import Settings
from gradcheck.watching.table import Row

Known = dict[Hashable, Report]
"""Reports on earlier calls, so that a test suite pays once for each kind."""
_RANK = {"pass": 0, "inconclusive": 1, "fail": 2}
_MESSAGE = 200


def judge(recorder: Recorder, settings: Settings, known: Known) -> dict[str, tuple[Row, Report]]:
    names = Counter(op.name for op in recorder.ops.values())
    found: dict[str, tuple[Row, Report]] = {}
    for function, op in recorder.ops.items():
        name = op.name if names[op.name] == 1 else op.qualified
        reports = [
            Report(name, "inconclusive", f"Not judged: {op.skipped}.", figures={"listed": True})
        ]
        for key, sample in op.samples.items():
            if (function, key) not in known:
                known[function, key] = _check(name, op, sample, settings)
            reports.append(known[function, key])
        report = max(
            reports[bool(op.samples) :], key=lambda r: (_RANK[r.verdict], r.resolution or 0)
        )
        if name not in found or _RANK[report.verdict] > _RANK[found[name][1].verdict]:
            found[name] = _row(name, op, report), report
    return found


def save(name: str, report: Report, folder: Path) -> Report:
    """Write a failing call's inputs to a file, and make the report say how to replay them."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{re.sub(r'[^A-Za-z0-9_.]+', '-', name)}.pt"
    partial = path.with_suffix(f".{id(report)}.part")
    try:
        torch.save(report.figures["inputs"], partial)
        partial.replace(path)
    except Exception as error:
        partial.unlink(missing_ok=True)
        return replace(report, notes=(*report.notes, f"its inputs could not be saved: {error}"))
    inputs = report.figures["inputs"]
    plain = all(
        torch.is_tensor(v) or isinstance(v, int | float | str | tuple | list | None)
        for _, v in trees.leaves(inputs, "")
    )
    return replace(
        report,
        replay=(
            f"check({_as_code(name)},"
            f" torch.load({str(path)!r}{', weights_only=False' * (not plain)}))"
        ),
    )


def _check(name: str, op: Op, sample: Sample, settings: Settings) -> Report:
    options = settings.options((op.name, op.qualified))
    with ExitStack() as stack:
        for kind, dtype in sample.autocast.items():
            stack.enter_context(torch.autocast(kind, dtype))
        try:
            report = check(sample.code, sample.call, raise_exception=False, **options)
        except WrongCall as error:
            return Report(
                name, "inconclusive", f"In [tool.gradcheck], {error}.", next_step="mend that entry"
            )
        except Exception as error:
            why = f"{type(error).__name__}: {str(error).strip()[:_MESSAGE]}"
            summary = f"Not judged: called again on copies of its inputs, it raises {why}"
            return Report(name, "inconclusive", summary, figures={"listed": True})
    figures = report.figures | {"listed": bool(report.figures.get("outside"))}
    if report.verdict != "fail":
        return replace(report, subject=name, figures=figures)
    args, kwargs = sample.call
    inputs: Any = (
        dict(zip(declared(unwrap(sample.code)), args, strict=False)) | kwargs if kwargs else args
    )
    replay = f'check({_as_code(name)}, report.figures["inputs"])'
    step = _declaration(name, report)
    return replace(
        report, subject=name, next_step=step, replay=replay, figures=figures | {"inputs": inputs}
    )


def _declaration(name: str, report: Report) -> str:
    """The line that says that this is meant."""
    written = [finding.input for finding in report.findings if finding.kind == "mutates-input"]
    line = f'ignore = ["{name}"]'
    if len(written) == len(report.findings):
        line = f'overwrites."{name}" = {str(written).replace(chr(39), chr(34))}'
    elif found := re.search(r"accuracy=(\S+)", report.next_step):
        line = f'accuracy."{name}" = {found[1]}'
    return f"if that is by design, add to [tool.gradcheck] in pyproject.toml: {line}"


def _as_code(name: str) -> str:
    return f"torch.ops.{name.replace('::', '.')}" if "::" in name else name


def _row(name: str, op: Op, report: Report) -> Row:
    sample = next(iter(op.samples.values()), None)
    values = trees.leaves(report.figures.get("inputs", [*sample.call] if sample else ()), "")
    tensors = [value for _, value in values if torch.is_tensor(value)]
    dtypes = dict.fromkeys(str(t.dtype).removeprefix("torch.") for t in tensors if t.requires_grad)
    verdict = "not judged" if report.figures.get("listed") else report.verdict
    shapes = [list(tensor.shape) for tensor in tensors]
    data = replace(report, figures={}).to_dict()
    return Row(
        name, op.source.partition(", ")[2], shapes, ", ".join(dtypes), verdict, str(report), data
    )
