"""Word vectors, and their text format: a word and its numbers on each line."""

import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import ArrayLike, NDArray

from reference.text.tokens import fold

MAX_NUMBERS = 1_000_000_000
MAX_LINE_LENGTH = 1_000_000
_BLOCK = 2_000  # lines
_COUNTS = re.compile(r"(\d{1,12})[ \t]+(\d{1,6})")
_NO_DATA = re.compile(r"/$|(?:^|/)\.[^/]*$")  # folders, and hidden files such as macOS adds
_NUMBER = re.compile(r"[-+]?\.?\d[\d.eE+-]*")


class WordVectors:
    """`matrix[rows[word]]` is a word's vector."""

    def __init__(self, words: Sequence[str], matrix: ArrayLike) -> None:
        self.matrix = np.asarray(matrix, dtype=np.float32)
        self.rows = dict(zip(words, range(len(words)), strict=True))
        if self.matrix.ndim != 2 or not len(words) == len(self.rows) == len(self.matrix):
            raise ValueError(
                f"vectors need distinct words and a row of numbers for each, but there are "
                f"{len(words)} words ({len(self.rows)} distinct) and the shape {self.matrix.shape}."
            )

    def __repr__(self) -> str:
        return f"WordVectors({len(self.rows)} words, {self.matrix.shape[1]} dimensions)"

    def row(self, token: str) -> int:
        """The row that stands for a token, or -1. Vector files seldom list contractions."""
        stand_ins = ("n't", "not") if token.endswith("n't") else (token.partition("'")[0],)
        return next((self.rows[word] for word in (token, *stand_ins) if word in self.rows), -1)


def read_vectors(path: str | PathLike[str]) -> WordVectors:
    """Read GloVe's or word2vec's text format, in UTF-8: plain, gzipped or zipped.

    One of several files in an archive goes by a path such as "glove.6B.zip/glove.6B.100d.txt".
    Words are folded as tokens are. Of "Good" and "good", the lower-case one is kept.
    """
    try:
        words, matrix = _parse(_lines(path))
    except UnicodeDecodeError:
        raise ValueError(
            f"{path} is not a UTF-8 text file of word vectors, nor a .gz or .zip file of one."
        ) from None
    except (gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(f"{path} cannot be unpacked: {error}.") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    rows: dict[str, int] = {}
    for row, word in enumerate(fold("\n".join(words)).split("\n")):
        if word not in rows or word == words[row] != words[rows[word]]:
            rows[word] = row
    return WordVectors(list(rows), matrix if len(rows) == len(words) else matrix[[*rows.values()]])


def locate(path: str | PathLike[str]) -> tuple[Path, str]:
    """The file on the disk, and what the path names inside it if that is a zip archive."""
    whole = Path(path)
    for parent in whole.parents:
        if parent.suffix.lower() == ".zip" and parent.is_file():
            return parent, whole.relative_to(parent).as_posix()
    return whole, ""


def _open(path: Path, member: str) -> IO[str]:
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "rt", encoding="utf-8-sig")
    if path.suffix.lower() != ".zip":
        return path.open(encoding="utf-8-sig")
    with zipfile.ZipFile(path) as archive:  # an open member outlives it
        names = [name for name in archive.namelist() if not _NO_DATA.search(name)]
        if member in names or (not member and len(names) == 1):
            return io.TextIOWrapper(archive.open(member or names[0]), "utf-8-sig")
    if not names:
        raise ValueError("the archive is empty.")
    raise ValueError(
        f"the archive holds {', '.join(names[:8])}. Name one, as in {path / names[0]}."
    )


def _lines(path: str | PathLike[str]) -> Iterator[tuple[int, str]]:
    with _open(*locate(path)) as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_LINE_LENGTH), ""), 1):
            if len(line) == MAX_LINE_LENGTH:
                raise ValueError(f"line {number} is longer than {MAX_LINE_LENGTH:,} characters.")
            if line := line.strip(" \t\n"):
                yield number, line.replace("\t", " ")


def _parse(lines: Iterator[tuple[int, str]]) -> tuple[list[str], NDArray[np.float32]]:
    first = next(lines, (0, ""))
    if header := _COUNTS.fullmatch(first[1]):  # word2vec begins with its two sizes
        promised, size = map(int, header.groups())
    else:
        promised, size = 0, len(first[1].split()) - 1
        lines = chain([first], lines)
    if size < 1:
        raise ValueError("the first line must be a word and its numbers, with spaces between.")
    if promised * size > MAX_NUMBERS:
        raise ValueError(
            f"its first line promises more than {MAX_NUMBERS:,} numbers: "
            "delete that line, and keep the first words."
        )
    words: list[str] = []
    blocks = []
    while block := [_entry(*line, size) for line in islice(lines, _BLOCK)]:
        words += [word for _, word, _ in block]
        if len(words) * size > MAX_NUMBERS:
            raise ValueError(f"it holds more than {MAX_NUMBERS:,} numbers; keep its first lines.")
        blocks.append(_numbers(block))
    if not words or 0 < promised < len(words):  # fewer is what `head` leaves
        raise ValueError(f"its first line promises {promised:,} words, but {len(words):,} follow.")
    return words, np.concatenate(blocks)


def _entry(number: int, line: str, size: int) -> tuple[int, str, str]:
    word, _, values = line.partition(" ")
    if line.count(" ") != size:  # padded columns, a word with spaces in it, or a mistake
        fields = list(filter(None, line.split(" ")))
        if len(fields) <= size or any(map(_NUMBER.fullmatch, fields[1:-size])):
            raise ValueError(f"line {number} has {len(fields) - 1} numbers, not {size}.")
        word, values = " ".join(fields[:-size]), " ".join(fields[-size:])
    return number, word, values


def _numbers(block: list[tuple[int, str, str]]) -> NDArray[np.float32]:
    try:
        rows = [values for _, _, values in block]
        numbers = np.loadtxt(rows, np.float32, comments=None, delimiter=" ", ndmin=2)
    except ValueError:
        numbers = np.full(1, np.nan, np.float32)
    if np.isfinite(numbers).all():
        return numbers
    if len(block) == 1:
        raise ValueError(f"line {block[0][0]} holds a value that is not a finite number.")
    return np.concatenate([_numbers([entry]) for entry in block])  # to name the line
