"""Named arrays in one uncompressed .npz file. Nothing in it is pickled, and all is checksummed."""

import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from perceptron_tutorial.files import replacing
from reference.types import Array


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with replacing(path) as file:
        np.savez(file, **arrays)


def read_arrays(path: Path) -> dict[str, Array]:
    """Raises ValueError for a file that is damaged in any way."""
    arrays = {}
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > path.stat().st_size:
                    raise ValueError("its contents are larger than the file")
                for name in archive.namelist():
                    with archive.open(name) as member:
                        array = np.lib.format.read_array(member, allow_pickle=False)
                        if member.read(1):  # the checksum is tested on reaching the end
                            raise ValueError(f"{name} is longer than its array")
                    arrays[name.removesuffix(".npy")] = array
        except Exception as error:  # zipfile and NumPy raise a dozen types for bad bytes
            raise ValueError(str(error)) from error
    return arrays


def pack_lines(lines: Iterable[str]) -> Array:
    return np.frombuffer("\n".join(lines).encode(), dtype=np.uint8)


def unpack_lines(array: Array) -> list[str]:
    return array.tobytes().decode().split("\n")
