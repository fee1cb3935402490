"""Word vectors, parsed once and then read from the cache."""

import contextlib
import hashlib
import os
from pathlib import Path

from perceptron_tutorial.arrays import pack_lines, read_arrays, unpack_lines, write_arrays
from perceptron_tutorial.files import cache_folder
from perceptron_tutorial.terminal import note, progress
from reference.text import WordVectors, read_vectors
from reference.text.vectors import locate


def cached_vectors(path: Path) -> WordVectors:
    stored, member = locate(path)
    if not stored.is_file():  # a pipe can be read only once
        return read_vectors(path)
    with stored.open("rb") as file:
        digest = hashlib.file_digest(file, lambda: hashlib.sha256(os.fsencode(member))).hexdigest()
    entry = cache_folder() / f"vectors-{digest[:32]}.npz"
    with contextlib.suppress(OSError, ValueError, KeyError):  # missing or damaged: parse again
        arrays = read_arrays(entry)
        return WordVectors(unpack_lines(arrays["words"]), arrays["vectors"])
    with progress(f"Reading {path}"):
        vectors = read_vectors(path)
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        write_arrays(entry, {"words": pack_lines(vectors.rows), "vectors": vectors.matrix})
    except OSError as error:
        note(f"The vectors could not be cached in {entry.parent}: {error.strerror}.")
    return vectors
