"""One text a file, in a folder named after its label: `aclImdb/train/pos/0_9.txt`."""

import os
import posixpath
import tarfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO

from perceptron_tutorial.data.table import MAX_CELL_LENGTH, Table, check_size, decode

_PARTS = ("train", "test")
_DEEPEST = 4  # levels of folders; a link may lead in a circle


def read_folder(folder: Path, parts: Sequence[str], encoding: str) -> dict[str, Table]:
    def read(name: str) -> bytes:
        _check_length(f"{folder}, file {name}", (folder / name).stat().st_size)
        return (folder / name).read_bytes()

    return _tables(_names_in(folder), read, str(folder), parts, encoding)


def _names_in(folder: Path, prefix: str = "") -> Iterator[str]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if _is_ignored(entry.name):
                continue
            if not entry.is_dir():
                yield prefix + entry.name
            elif prefix.count("/") < _DEEPEST:
                yield from _names_in(Path(entry), f"{prefix}{entry.name}/")


def read_archive(stream: IO[bytes], source: str, encoding: str) -> dict[str, Table]:
    """Members are read in memory, and nothing is unpacked to the disk."""
    contents: dict[str, bytes] = {}
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        for member in archive:
            check_size(source, size=member.offset_data + member.size)
            name = posixpath.normpath(member.name)
            if member.isfile() and not any(map(_is_ignored, name.split("/"))):
                contents[name] = b""
                if _is_text(name) and (content := archive.extractfile(member)):
                    _check_length(f"{source}, file {name}", member.size)
                    contents[name] = content.read()
    while stream.read(2**20):  # gzip tests its checksum at the very end
        check_size(source, size=stream.tell())
    return _tables(contents, contents.pop, source, _PARTS, encoding)


def _is_ignored(name: str) -> bool:
    return name == "unsup" or (name.startswith(".") and name != "..")


def _is_text(name: str) -> bool:
    return name.lower().endswith(".txt")


def _check_length(source: str, size: int) -> None:
    if size > MAX_CELL_LENGTH:
        raise ValueError(f"{source} is too large: the limit is {MAX_CELL_LENGTH:,} bytes a text.")


def _tables(
    names: Iterable[str],
    read: Callable[[str], bytes],
    source: str,
    parts: Sequence[str],
    encoding: str,
) -> dict[str, Table]:
    """A table for each of `parts` or, where there are no such folders, one for ""."""
    names = sorted(names)
    homes = _homes(names, source)
    read_from = {name: _home(name) for name in names if _is_text(name)}
    others = [
        name
        for name in names
        if _home(name) is not None
        and read_from.get(name) not in homes.values()
        and not any(home.startswith(posixpath.dirname(name) + "/") for home in homes.values())
    ]
    tables, size = {}, 0
    for part, home in homes.items():
        if part and part not in parts:
            continue
        files, texts = [name for name in read_from if read_from[name] == home], []
        for name in files:
            content = read(name)
            size += len(content)
            check_size(source, size=size)
            texts.append(decode(content, f"{source}, file {name}", encoding))
        labels = [name.split("/")[-2] for name in files]
        title = f"{source} ({part})" if part else source
        notes = [f"files left out: {len(others):,}, the first being {name}" for name in others[:1]]
        tables[part] = Table(title, ["text", "label"], [texts, labels], files, "file", notes)
    return tables


def _home(name: str) -> str | None:
    """The folder that holds this file's label folder, as "train/", if it is in one."""
    folders = name.split("/")[:-1]
    if not folders or folders[-1].lower() in _PARTS:
        return None
    return "".join(folder + "/" for folder in folders[:-1])


def _homes(names: Sequence[str], source: str) -> dict[str, str]:
    """Where the label folders of "train" and "test" are or, without those, of ""."""
    labels: dict[str, set[str]] = {}
    for name in filter(_is_text, names):
        if (home := _home(name)) is not None:
            labels.setdefault(home, set()).add(name.split("/")[-2])
    if not labels:
        raise ValueError(f"{source} holds no .txt files in folders named after their labels.")
    part_of = {home: posixpath.basename(home[:-1]).lower() for home in labels}
    if homes := [home for home in labels if part_of[home] in _PARTS]:
        found = {part_of[home]: home for home in homes}
    else:  # a lone folder may hold notes, or be the one that an archive wraps the rest in
        homes = [home for home in labels if len(labels[home]) > 1] or [*labels]
        homes = [h for h in homes if not any(h != top and h.startswith(top) for top in homes)]
        found = {"": homes[0]}
    if len(found) < len(homes):
        raise ValueError(
            f"{source} holds several sets of labelled folders, such as {' and '.join(homes[:2])}. "
            "Give one of them, or call them train and test."
        )
    return found
