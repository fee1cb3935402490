"""Output that may be opened in a spreadsheet, where a user's text must not run as a formula."""

import codecs
import csv
import re
from collections.abc import Iterable
from pathlib import Path

from perceptron_tutorial.files import replacing

_FORMULA = re.compile(r"""['"\s]*+[-+=@＋－＝＠]|'*+[\t\r\n]""")
_SIGNED_NUMBER = re.compile(r"[-+][$€£¥]?[.,]?\d[\d.,]*+(?:[eE][-+]?\d+)?\s?[%$€£¥]?")


def as_cell(text: str) -> str:
    """With an apostrophe before what could be a formula.

    Such a text gets one also if it has some already, so taking one off always restores it.
    """
    return "'" + text if _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text) else text


def write_csv(path: Path, rows: Iterable[Iterable[str | float | None]], encoding: str) -> None:
    """Every text is quoted: where a spreadsheet splits at semicolons, one could begin a formula."""
    with replacing(path) as file:
        text = codecs.getwriter(encoding)(file, "backslashreplace")
        csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(
            [as_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
        )
