"""Texts to token numbers.

No Python code runs per token: NumPy finds the boundaries, Arrow's hash table finds the distinct
spellings, and only those are lower-cased and looked up.
"""

import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from reference.text.characters import find_tokens
from reference.text.cleaning import CLEANINGS
from reference.validation import check_choice

_BATCH_LENGTH = 500_000  # characters
_DROPPED = -2
_POOL = pa.system_memory_pool()  # Arrow's own keeps what it frees from NumPy
_INVISIBLE = re.compile("[\u00ad\u061c\u200c-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff]")


class Tokens(NamedTuple):
    """Text `i` is the tokens `ids[offsets[i]:offsets[i + 1]]`."""

    ids: NDArray[np.int32]
    offsets: NDArray[np.intp]

    def blocks(self, size: int) -> Iterator[Tokens]:
        for start, stop in row_blocks(self.offsets, size):
            offsets = self.offsets[start : stop + 1]
            yield Tokens(self.ids[offsets[0] : offsets[-1]], offsets - offsets[0])


class _Batch(NamedTuple):
    """Tokens numbered by their exact spelling, and those spellings in UTF-32."""

    ids: NDArray[np.int32]
    offsets: NDArray[np.intp]
    spellings: pa.Array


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
    rows = _strings(texts)
    blocks = row_blocks(_spaces(rows), _BATCH_LENGTH)
    parts = [_spelled(list(map(prepare, rows[start:stop]))) for start, stop in blocks]
    spellings, overall = parts[0].spellings, None
    if len(parts) > 1:
        overall, spellings = _distinct(pa.concat_arrays([p.spellings for p in parts], _POOL))
    words = _words(spellings)
    if rename is None:
        numbers = np.fromiter(look_up(words), np.int32, len(words))
    else:
        words = list(map(rename, words))
        numbers = np.full(len(words), _DROPPED, np.int32)
        numbers[np.array(list(map(bool, words)), bool)] = list(look_up(list(filter(None, words))))
    ids, offsets = _joined(parts, numbers if overall is None else numbers[overall])
    if rename is None:
        return Tokens(ids, offsets)
    kept = np.flatnonzero(ids != _DROPPED)
    return Tokens(ids[kept], kept.searchsorted(offsets))


def row_blocks(offsets: NDArray[np.intp], size: int) -> Iterable[tuple[int, int]]:
    """Ranges of whole rows that span about `size` each, which keep scratch arrays in the cache."""
    if offsets[-1] <= size:
        return [(0, len(offsets) - 1)]
    cuts = offsets.searchsorted(range(size, offsets[-1], size)).tolist()
    return itertools.pairwise(sorted({0, *cuts, len(offsets) - 1}))


def _strings(texts: Iterable[str]) -> list[str]:
    if isinstance(texts, str | bytes | Mapping) or getattr(texts, "ndim", 1) != 1:
        raise TypeError(f"texts must be a flat list of strings, not one {type(texts).__name__}.")
    rows = list(texts)
    if not all(issubclass(kind, str) for kind in set(map(type, rows))):
        row = next(i for i, text in enumerate(rows) if not isinstance(text, str))
        raise TypeError(f"texts must be strings, but row {row} is {rows[row]!r:.40}.")
    return rows


def _spaces(texts: list[str]) -> NDArray[np.intp]:
    """Where the spaces fall when each text has one before it and the last has one after."""
    return np.array([0, *map(len, texts)]).cumsum() + np.arange(len(texts) + 1)


def _spelled(texts: list[str]) -> _Batch:
    joined = " ".join(["", *texts, ""]).encode("utf-32-le", "surrogatepass")
    codes = np.frombuffer(joined, dtype="<u4")
    begins, inside = find_tokens(codes)
    begins[-1] = True
    starts = begins.nonzero()[0]
    # A token's bytes run up to the next token. With the gaps zeroed, "ok " and "ok-" are alike.
    buffers = [None, pa.py_buffer(starts.astype(np.int64) * 4), pa.py_buffer(codes * inside)]
    ids, spellings = _distinct(pa.Array.from_buffers(pa.large_binary(), len(starts) - 1, buffers))
    return _Batch(ids, starts.searchsorted(_spaces(texts)), spellings)


def _distinct(strings: pa.Array) -> tuple[NDArray[np.int32], pa.Array]:
    encoded = pc.dictionary_encode(strings, memory_pool=_POOL)
    ids = np.frombuffer(encoded.indices.buffers()[1] or b"", np.int32, len(strings))
    return ids, encoded.dictionary


def _joined(parts: list[_Batch], numbers: NDArray[np.int32]) -> Tokens:
    """`numbers` has the word for each spelling of the first batch, then of the second, ..."""
    ids = np.empty(sum(len(part.ids) for part in parts), np.int32)
    offsets, start = [np.zeros(1, np.intp)], 0
    for part in parts:
        ids[start : start + len(part.ids)] = numbers.take(part.ids)
        offsets.append(part.offsets[1:] + start)
        start, numbers = start + len(part.ids), numbers[len(part.spellings) :]
    return Tokens(ids, np.concatenate(offsets))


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
