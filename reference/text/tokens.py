"""Texts to token numbers.

No Python code runs per token: NumPy finds the boundaries, Arrow's hash table finds the distinct
spellings, and only those are lower-cased and looked up.
"""

import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from reference.text.characters import find_tokens
from reference.text.cleaning import CLEANINGS
from reference.validation import check_choice

_BATCH_LENGTH = 500_000  # characters
_INVISIBLE = re.compile("[\u00ad\u061c\u200c-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff]")


class Tokens(NamedTuple):
    """Text `i` is the tokens `ids[offsets[i]:offsets[i + 1]]`."""

    ids: NDArray[np.int32]
    offsets: NDArray[np.intp]

    def keeping(self, kept: NDArray[np.bool_]) -> "Tokens":
        at = kept.nonzero()[0]
        return Tokens(self.ids[at], at.searchsorted(self.offsets))


def tokenize(text: str, cleaning: str = "plain") -> list[str]:
    """The tokens of one text: `tokenize("Don't go!")` is `["don't", "go", "!"]`."""
    tokens, numbers = number_words([text], cleaning)
    words = list(numbers)
    return [words[number] for number in tokens.ids]


def number_words(texts: Iterable[str], cleaning: str) -> tuple[Tokens, dict[str, int]]:
    """Split texts, and number their words from 0 in order of appearance."""
    numbers: defaultdict[str, int] = defaultdict(itertools.count().__next__)
    tokens = split(texts, cleaning, lambda words: map(numbers.__getitem__, words))
    numbers.default_factory = None
    return tokens, numbers


def split(
    texts: Iterable[str], cleaning: str, look_up: Callable[[list[str]], Iterable[int]]
) -> Tokens:
    """Split texts into the numbers that `look_up` gives their words."""
    check_choice("cleaning", cleaning, CLEANINGS)
    prepare, rename = CLEANINGS[cleaning]
    tokens, spellings = _merged([_spelled(*batch) for batch in _batches(texts, prepare)])
    words = _words(spellings)
    if rename is None:
        numbers = np.fromiter(look_up(words), np.int32, len(words))
    else:
        words = list(map(rename, words))
        kept = np.array([word != "" for word in words], dtype=bool)
        tokens = tokens.keeping(kept[tokens.ids])
        numbers = np.zeros(len(words), np.int32)
        numbers[kept] = list(look_up(list(filter(None, words))))
    return Tokens(numbers[tokens.ids], tokens.offsets)


def row_blocks(offsets: NDArray[np.intp], size: int) -> Iterable[tuple[int, int]]:
    """Ranges of whole rows that span about `size` each, which keep scratch arrays in the cache."""
    cuts = offsets.searchsorted(range(size, offsets[-1], size)).tolist()
    edges = sorted({0, *cuts, len(offsets) - 1})
    return itertools.pairwise(edges) if len(edges) > 1 else [(0, 0)]


def _strings(texts: Iterable[str]) -> list[str]:
    if isinstance(texts, str | bytes) or getattr(texts, "ndim", 1) != 1:
        raise TypeError(f"texts must be a flat list of strings, not one {type(texts).__name__}.")
    rows = list(texts)
    if not all(issubclass(kind, str) for kind in set(map(type, rows))):
        row = next(i for i, text in enumerate(rows) if not isinstance(text, str))
        raise TypeError(f"texts must be strings, but row {row} is {rows[row]!r:.40}.")
    return rows


def _batches(
    texts: Iterable[str], prepare: Callable[[str], str]
) -> Iterator[tuple[str, NDArray[np.intp]]]:
    """Texts joined by spaces, with the places of those spaces."""
    rows = list(map(prepare, _strings(texts)))
    spaces = np.fromiter(itertools.chain([0], map(len, rows)), np.intp, len(rows) + 1)
    spaces[1:] += 1
    spaces = spaces.cumsum()
    for start, stop in row_blocks(spaces, _BATCH_LENGTH):
        yield " ".join(["", *rows[start:stop], ""]), spaces[start : stop + 1] - spaces[start]


def _spelled(text: str, spaces: NDArray[np.intp]) -> tuple[Tokens, pa.Array]:
    """Tokens numbered by their exact spelling, and those spellings in UTF-32."""
    codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), dtype="<u4")
    begins, inside = find_tokens(codes)
    begins[-1] = True
    starts = begins.nonzero()[0]
    # A token's bytes run up to the next token. With the gaps zeroed, "ok " and "ok-" are alike.
    buffers = [None, pa.py_buffer(starts.astype(np.int64) * 4), pa.py_buffer(codes * inside)]
    ids, spellings = _distinct(pa.Array.from_buffers(pa.large_binary(), len(starts) - 1, buffers))
    return Tokens(ids, starts.searchsorted(spaces)), spellings


def _distinct(strings: pa.Array) -> tuple[NDArray[np.int32], pa.Array]:
    encoded = strings.dictionary_encode()
    ids = np.frombuffer(encoded.indices.buffers()[1] or b"", np.int32, len(strings))
    return ids, encoded.dictionary


def _merged(parts: list[tuple[Tokens, pa.Array]]) -> tuple[Tokens, pa.Array]:
    """The batches' tokens under one numbering."""
    if len(parts) == 1:
        return parts[0]
    numbers, spellings = _distinct(pa.concat_arrays([part[1] for part in parts]))
    tables = np.split(numbers, np.cumsum([len(part[1]) for part in parts[:-1]]))
    ids = [table.take(tokens.ids) for table, (tokens, _) in zip(tables, parts, strict=True)]
    lengths = [np.zeros(1, np.intp), *(np.diff(tokens.offsets) for tokens, _ in parts)]
    return Tokens(np.concatenate(ids), np.concatenate(lengths).cumsum()), spellings


def _words(spellings: pa.Array) -> list[str]:
    """The word that each spelling stands for, all folded in one call."""
    if not len(spellings):
        return []
    _, bounds, data = spellings.buffers()
    ends = np.frombuffer(bounds, np.int64, len(spellings), offset=8) // 4
    lines = np.full(ends[-1] + len(ends) - 1, ord("\n"), dtype="<u4")
    letters = np.ones(len(lines), dtype=bool)
    letters[ends[:-1] + np.arange(len(ends) - 1)] = False
    lines[letters] = np.frombuffer(data, "<u4", ends[-1])
    return fold(str(lines[lines != 0].data, "utf-32-le")).split("\n")


def fold(text: str) -> str:
    """One spelling for a word in any letter case, width or Unicode form. Accents stay."""
    if text.isascii():
        return text.lower()
    text = _INVISIBLE.sub("", text).replace("’", "'").replace("ʼ", "'").replace("´", "'")
    return unicodedata.normalize("NFKC", text).replace("İ", "i").lower()
