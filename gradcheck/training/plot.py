"""Drawing compared runs: both losses above, and each name's gap below."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gradcheck.report import Report

MOST_NAMES = 8


def check_path(path: str | os.PathLike[str]) -> None:
    """Refuse a file that could not be written before training starts, not after."""
    from matplotlib.backend_bases import FigureCanvasBase

    path, formats = Path(path), FigureCanvasBase.get_supported_filetypes()
    if path.suffix[1:].lower() not in formats:
        raise ValueError(f"The plot's name must end in .png, .svg or .pdf, but is {str(path)!r}.")
    if not path.parent.is_dir() or path.is_dir():
        raise ValueError(f"The plot must be a file in an existing folder, but is {str(path)!r}.")


def draw(
    reports: Mapping[str, Report],
    path: str | os.PathLike[str],
    labels: tuple[str, str] = ("run", "other"),
) -> None:
    """One column for each report of `compare_training`, under its title."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(max(7, 4.6 * len(reports)), 6), layout="constrained")
    grid = figure.subplots(2, len(reports), sharex="col", squeeze=False)
    for (title, report), above, below in zip(reports.items(), *grid, strict=True):
        _losses(above, report, labels)
        _gaps(below, report)
        outcome = report.verdict
        if report.findings:
            outcome += f" at step {report.findings[0].step}"
            for axes in above, below:
                axes.axvline(report.findings[0].step, color="tab:red", linestyle=":")
        elif not report:
            below.axvspan(report.figures["proven"], report.figures["steps"], color="0.9")
        above.set_title(f"{title}: {outcome}" if title else outcome)
    figure.savefig(path, dpi=120)


def _losses(axes: Any, report: Report, labels: tuple[str, str]) -> None:
    losses = report.figures["losses"]
    axes.set_ylabel("loss")
    if not losses["run"]:
        _say(axes, "no value is named loss")
        return
    axes.plot(losses["run"], label=labels[0], linewidth=3, alpha=0.45)
    axes.plot(losses["other"], label=labels[1], linewidth=1, linestyle="--", color="black")
    axes.legend(loc="upper right", fontsize="small")


def _gaps(axes: Any, report: Report) -> None:
    gaps = {name: np.array(series) for name, series in report.figures["gaps"].items()}
    widest = {name: np.nanmax(series, initial=0) for name, series in gaps.items()}
    shown = sorted(filter(widest.get, widest), key=widest.__getitem__)[-MOST_NAMES:]
    axes.set(xlabel="step", ylabel="gap, as a share of the value's size")
    axes.xaxis.get_major_locator().set_params(integer=True)
    if not shown:
        _say(axes, "no gap at any step" if report else "no finite gap")
        return
    for name in filter(shown.__contains__, gaps):
        series = np.where(gaps[name] > 0, gaps[name], np.nan)
        axes.semilogy(series, ".-", markersize=2, linewidth=0.7, label=name.replace("$", r"\$"))
    axes.set_ylim(top=3)  # a gap of 1 is the whole value
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=4, fontsize="small")


def _say(axes: Any, text: str) -> None:
    axes.text(0.5, 0.5, text, ha="center", transform=axes.transAxes)
    axes.set_yticks([])
