"""`record`, and reading what it wrote. The layout of the file is in docs/training-runs.md."""

import json
import math
import os
import struct
import zlib
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from gradcheck.training.live import steps_of
from gradcheck.training.precision import Precision
from gradcheck.training.values import EPS, Step, Value

MAGIC, VERSION = b"gradcheck run\r\n\x1a", 1
MOST_FILE_BYTES, MOST_STEP_BYTES, MOST_INDEX_BYTES = 2**40, 2**32, 2**24
UNFINISHED = 2**64 - 1
"""Stands for the number of steps until the run has ended."""

_HEAD = struct.Struct("<16sIQ")  # magic, version, number of steps
_SIZES = struct.Struct("<IQ")  # of a step's index, and of its arrays
_CRC = struct.Struct("<I")
_TYPES = {np.dtype(code).newbyteorder("<").str for code in "?bBhHiIqQefdFD"}


def record(run: Iterable[Any], path: str | os.PathLike[str], *, precision: Any = None) -> Path:
    """Write a run to a file step by step, and return its path, which serves as that run.

    An older file is replaced only once the run has ended. Until then the steps go to a file beside
    it whose name ends in ".partial", and they stay there if the run is interrupted.
    """
    seen = Precision.of(precision)
    steps, target = steps_of(run, "run", seen), Path(path).resolve()
    if not target.parent.is_dir() or (target.exists() and not target.is_file()):
        raise ValueError(f"path must be a file in an existing folder, but is {str(path)!r}.")
    draft, file = _create(target)
    done = 0
    try:
        with file, closing(steps):
            _put(file, _HEAD.pack(MAGIC, VERSION, UNFINISHED))
            for step in steps:
                _put_step(file, step, seen, done)
                done += 1
            if not done:
                raise ValueError("run has no steps. A generator that was read once is empty.")
            os.fsync(file.fileno())
            file.seek(0)
            _put(file, _HEAD.pack(MAGIC, VERSION, done))
    except BaseException as error:
        if done:
            error.add_note(f"The first {done} steps are kept in {draft}.")
        else:
            draft.unlink()
        raise
    draft.replace(target)
    return Path(path)


def _create(target: Path) -> tuple[Path, BinaryIO]:
    """The target itself if it is free, or else the first free name beside it."""
    for attempt in count():
        ending = ("", ".partial", f".{attempt}.partial")[min(attempt, 2)]
        draft = target.with_name(target.name + ending)
        try:
            return draft, draft.open("xb")
        except FileExistsError:
            continue
    raise AssertionError("count() is endless")


def _put(file: BinaryIO, *parts: Any) -> None:
    """Some bytes, then their checksum."""
    checksum = 0
    for part in parts:
        file.write(part)
        checksum = zlib.crc32(part, checksum)
    file.write(_CRC.pack(checksum))
    file.flush()


def _put_step(file: BinaryIO, step: Step, precision: Precision, number: int) -> None:
    entries = {
        name: value and [value.array.dtype.newbyteorder("<").str, value.array.shape, value.dtype]
        for name, value in step.items()
    }
    seen = {"precision": precision.dtype, "update": precision.update}
    index = json.dumps({"step": number, **seen, "values": entries}).encode()
    arrays = [value.array for value in step.values() if value]
    size = sum(array.nbytes for array in arrays)
    if problem := _past_limit(len(index), size, file.tell() + len(index) + size):
        raise ValueError(f"Step {number} cannot be recorded: {problem}.")
    _put(file, _SIZES.pack(len(index), size))
    _put(file, index, *(a.astype(a.dtype.newbyteorder("<"), copy=False).ravel() for a in arrays))


def _past_limit(index: int, arrays: int, file: int) -> str:
    limits = {
        "a step's names and shapes": (index, MOST_INDEX_BYTES),
        "a step's arrays": (arrays, MOST_STEP_BYTES),
        "a recorded run": (file, MOST_FILE_BYTES),
    }
    past = (
        f"{what} may take {most:,} bytes, not {n:,}"
        for what, (n, most) in limits.items()
        if n > most
    )
    return next(past, "")


class Recording:
    """A recorded run. Its head is checked at once, and each step as it is read."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.size = self.path.stat().st_size
        if not self.path.is_file():
            raise self._error("is not a file")
        with self.path.open("rb") as file:
            head = file.read(_HEAD.size)
            if len(head) < _HEAD.size or not head.startswith(MAGIC):
                raise self._error("is not a run that `record` wrote")
            _, version, self.length = _HEAD.unpack(head)
            if version != VERSION:
                raise self._error(f"is of version {version}, and this gradcheck reads {VERSION}")
            if file.read(_CRC.size) != _CRC.pack(zlib.crc32(head)):
                raise self._error("is damaged: its head does not match its checksum")
        if problem := _past_limit(0, 0, self.size):
            raise self._error(f"is too large: {problem}")
        self.interrupted = self.length == UNFINISHED

    def steps(self, precision: Precision) -> Generator[Step]:
        with self.path.open("rb") as file:
            file.seek(_HEAD.size + _CRC.size)
            for number in range(self.length):
                try:
                    yield self._step(file, number, precision)
                except EOFError:
                    if self.interrupted:
                        return
                    raise self._error(
                        f"is damaged: it ends in step {number} of {self.length}"
                    ) from None
                except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
                    raise self._error(f"is damaged in step {number}: {error}") from None
            if file.read(1):
                raise self._error("is damaged: it goes on after its last step")

    def _step(self, file: BinaryIO, number: int, precision: Precision) -> Step:
        index_size, size = _SIZES.unpack(self._take(file, _SIZES.size))
        if problem := _past_limit(index_size, size, 0):
            raise ValueError(problem)
        data = memoryview(self._take(file, index_size + size))
        index = json.loads(bytes(data[:index_size]))
        if index["step"] != number:
            raise ValueError("the steps are out of order")
        if index["precision"] not in EPS or index["update"] not in (None, *EPS):
            raise ValueError("its precision is unknown")
        precision.include(index["precision"], "as recorded")
        precision.update = precision.update or index["update"]
        return dict(_values(index["values"], data[index_size:]))

    def _take(self, file: BinaryIO, size: int) -> bytes:
        if file.tell() + size + _CRC.size > self.size:
            raise EOFError
        data = file.read(size)
        if file.read(_CRC.size) != _CRC.pack(zlib.crc32(data)):
            raise ValueError("its bytes do not match their checksum")
        return data

    def _error(self, problem: str) -> ValueError:
        return ValueError(f"{str(self.path)!r} {problem}.")


def _values(entries: dict[str, Any], data: memoryview) -> Iterator[tuple[str, Value | None]]:
    for name, entry in entries.items():
        if entry is None:
            yield name, None
            continue
        code, shape, dtype = entry
        if code not in _TYPES or dtype not in (EPS if code[1] in "fc" else [None]):
            raise ValueError(f"`{name}` has an unknown dtype")
        if not all(isinstance(length, int) and length >= 0 for length in shape):
            raise ValueError(f"`{name}` has an impossible shape")
        size = math.prod(shape) * np.dtype(code).itemsize
        yield name, Value(np.frombuffer(data[:size], code).reshape(shape), dtype)
        data = data[size:]
    if len(data):
        raise ValueError("it holds more bytes than its arrays need")
