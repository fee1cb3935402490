"""One text a file, in a folder named after its label: `aclImdb/train/pos/0_9.txt`."""

import tarfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO

from tutorial.data.table import MAX_CELL_LENGTH, Table, check_size, decode

_PARTS = ("train", "test")


def read_folder(folder: Path, parts: Sequence[str], encoding: str) -> dict[str, Table]:
    roots = [folder / part for part in _PARTS if (folder / part).is_dir()]
    wanted = [root for root in roots if root.name in parts] if roots else [folder]
    paths = (path for root in wanted for path in root.glob("*/*"))

    def files() -> Iterator[tuple[str, bytes]]:
        for path in paths:
            if _is_review(name := path.relative_to(folder).as_posix()):
                _check_length(f"{folder}, file {name}", path.stat().st_size)
                yield name, path.read_bytes()

    return _tables(files(), str(folder), encoding)


def read_archive(stream: IO[bytes], source: str, encoding: str) -> dict[str, Table]:
    """Members are read in memory, and nothing is unpacked to the disk."""

    def files() -> Iterator[tuple[str, bytes]]:
        with tarfile.open(fileobj=stream, mode="r|") as archive:
            for member in archive:
                check_size(source, size=member.offset_data + member.size)
                if member.isfile() and _is_review(member.name):
                    _check_length(f"{source}, file {member.name}", member.size)
                    if content := archive.extractfile(member):
                        yield member.name, content.read()
        while stream.read(2**20):  # gzip tests its checksum at the very end
            check_size(source, size=stream.tell())

    return _tables(files(), source, encoding)


def _is_review(name: str) -> bool:
    *folders, file = name.split("/")
    labelled = bool(folders) and folders[-1] not in ("unsup", *_PARTS)
    hidden = file.startswith(".") or (labelled and folders[-1].startswith("."))
    return labelled and not hidden and file.lower().endswith(".txt")


def _check_length(source: str, size: int) -> None:
    if size > MAX_CELL_LENGTH:
        raise ValueError(f"{source} is too large: the limit is {MAX_CELL_LENGTH:,} bytes a text.")


def _tables(files: Iterable[tuple[str, bytes]], source: str, encoding: str) -> dict[str, Table]:
    """A table for "train" and for "test" or, where there are no such folders, one for ""."""
    found: dict[str, dict[str, bytes]] = {}
    size = 0
    for name, content in files:
        size += len(content)
        check_size(source, size=size)
        part = ["", *name.split("/")][-3]
        found.setdefault(part if part in _PARTS else "", {})[name] = content
    if not found:
        raise ValueError(f"{source} holds no .txt files in folders named after their labels.")
    if len(found) > 1:
        found.pop("", None)  # notes beside the two parts
    tables = {}
    for part, contents in found.items():
        depth = max(name.count("/") for name in contents)
        names = sorted(name for name in contents if name.count("/") == depth)
        texts = [decode(contents[name], f"{source}, file {name}", encoding) for name in names]
        labels = [name.split("/")[-2] for name in names]
        title = f"{source} ({part})" if part else source
        tables[part] = Table(title, ["text", "label"], [texts, labels], names, "file")
    return tables
