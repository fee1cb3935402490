"""What every format is read into, and the limits on its size."""

from codecs import BOM_UTF16_BE, BOM_UTF16_LE, BOM_UTF32_LE
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

MAX_BYTES = 2**30
"""Once unpacked."""
MAX_ROWS = 10_000_000
MAX_COLUMNS = 10_000
MAX_CELLS = 100_000_000
MAX_CELL_LENGTH = 10_000_000

Cell = str | None
"""None where the row has no such field."""


@dataclass(frozen=True)
class Layout:
    """What the user has said about a file. Whatever is None is worked out from the file."""

    encoding: str = "utf-8"
    delimiter: str | None = None
    header: bool | None = None
    decimal: str | None = None
    sheet: str | None = None
    text_column: str | None = None
    label_column: str | None = None
    columns: Sequence[str] | None = None
    expected: Sequence[str] = ()
    """The names that a model's columns had in training, by which a header can be known."""
    keep_nested: bool = False
    """Whether to read lists and objects, which are otherwise left out."""


@dataclass
class Table:
    source: str
    names: list[str] | None
    columns: list[Sequence[Cell]]
    places: Sequence[int | str]
    """Where each row stands in the source, counted in `unit`."""
    unit: str = "line"
    notes: list[str] = field(default_factory=list)
    nested: Collection[int] = ()
    """The columns that hold lists or objects, as JSON. They are there only to be copied."""

    def __post_init__(self) -> None:
        if not self.places:
            raise ValueError(f"{self.source} holds no rows of data.")

    def title(self, column: int) -> str:
        return (self.names and self.names[column]) or f"column {column + 1}"

    def place(self, row: int) -> str:
        return f"{self.unit} {self.places[row]}"

    def error(self, row: int, problem: str) -> ValueError:
        return ValueError(f"{self.source}, {self.place(row)}: {problem}")


def check_size(
    source: str, *, size: int = 0, rows: int = 0, columns: int = 0, cells: int = 0
) -> None:
    for found, most, unit in (
        (size, MAX_BYTES, "bytes"),
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (cells or rows * columns, MAX_CELLS, "cells"),
    ):
        if found > most:
            raise ValueError(f"{source} is too large: the limit is {most:,} {unit}.")


def quoted(cell: str, most: int = 40) -> str:
    """A user's value, short enough for a message."""
    return f'"{cell if len(cell) <= most else cell[: most - 1] + "…"}"'


def decode(data: bytes, source: str, encoding: str) -> str:
    if encoding == "utf-8" and data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        encoding = "utf-32" if data.startswith(BOM_UTF32_LE) else "utf-16"
    try:
        text = data.decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise ValueError(f"--encoding {encoding} is not a known text encoding.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
    else:
        if "\0" not in text[:4]:
            return text
        line = 1
    raise ValueError(
        f"{source}, line {line}: this is not {encoding} text. Name its encoding: --encoding cp1252 "
        "for a CSV file from Excel in western Europe, or another such as gbk or utf-16-le."
    )
