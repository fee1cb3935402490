"""Token numbers to a sparse matrix of counts, by sorting."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy.sparse import csr_matrix

from reference.text.tokens import Tokens

_BLOCK = 100_000  # tokens


def count(
    tokens: Tokens, n_words: int, pair_keys: NDArray[np.int64], dtype: DTypeLike
) -> csr_matrix:
    """How often each word and each listed pair occurs in each text. Word -1 is unknown."""
    width = n_words + len(pair_keys)
    most = len(tokens.ids) * (2 if len(pair_keys) else 1)  # what is never written costs no memory
    counts, columns = np.empty(most, dtype), np.empty(most, np.int32)
    ends, filled = [np.zeros(1, np.intp)], 0
    for block in tokens.blocks(_BLOCK):
        offsets = block.offsets
        # Number the cells row by row: sorted, the numbers are in the order of a CSR matrix.
        cell_type = np.int32 if len(offsets) * width < 2**31 else np.int64
        row_starts: NDArray[Any] = np.arange(0, len(offsets) * width, width, dtype=cell_type)
        first_cell = row_starts[:-1].repeat(offsets[1:] - offsets[:-1])
        cells = (first_cell + block.ids)[block.ids >= 0]
        if len(pair_keys):
            keys, where = _pairs(block, n_words)
            order = keys.argsort()  # sorted look-ups stay in the cache
            keys = keys[order]
            place = pair_keys.searchsorted(keys)
            listed = pair_keys.take(place, mode="clip") == keys
            pair_cells = (first_cell[where][order] + (place + n_words))[listed]
            cells = np.concatenate([cells, pair_cells], dtype=cell_type)
        cells.sort()
        cells, repeats = _runs(cells)
        row_ends = cells.searchsorted(row_starts)
        cells -= row_starts[:-1].repeat(row_ends[1:] - row_ends[:-1])
        counts[filled : filled + len(cells)] = repeats
        columns[filled : filled + len(cells)] = cells
        ends.append(row_ends[1:] + filled)
        filled += len(cells)
    arrays = counts[:filled], columns[:filled], np.concatenate(ends)
    return csr_matrix(arrays, shape=(len(tokens.offsets) - 1, width))


def distinct_pairs(tokens: Tokens, n_words: int) -> tuple[NDArray[np.int64], NDArray[np.intp]]:
    """The sorted keys of the pairs that occur, and how often each does."""
    keys, filled = np.empty(len(tokens.ids), np.int64), 0
    for block in tokens.blocks(_BLOCK):
        found, _ = _pairs(block, n_words)
        keys[filled : filled + len(found)] = found
        filled += len(found)
    keys[:filled].sort()
    return _runs(keys[:filled])


def _pairs(tokens: Tokens, n_words: int) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """The key `first * n_words + second` of each pair in a text, and which tokens end one."""
    known = tokens.ids >= 0
    ends_a_pair = np.zeros(len(known) + 1, dtype=bool)
    ends_a_pair[1:-1] = known[1:] & known[:-1]
    ends_a_pair[tokens.offsets] = False
    keys = tokens.ids[:-1] * np.int64(n_words)
    keys += tokens.ids[1:]
    return keys[ends_a_pair[1:-1]], ends_a_pair[:-1]


def _runs(ordered: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The distinct values of a sorted array, and how often each occurs."""
    changes = np.ones(len(ordered) + 1, dtype=bool)
    np.not_equal(ordered[1:], ordered[:-1], out=changes[1:-1])
    edges = changes.nonzero()[0]
    return ordered[edges[:-1]], edges[1:] - edges[:-1]
