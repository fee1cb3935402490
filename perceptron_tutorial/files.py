"""Writing files so that nothing is lost: never over an input, and never half of one."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import platformdirs


def cache_folder() -> Path:
    return Path(os.environ.get("PERCEPTRON_CACHE") or platformdirs.user_cache_dir("gradcheck"))


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[str | Path | None]) -> None:
    """Called before the work begins, so that a bad path does not waste it."""
    sources = [Path(os.path.realpath(path)) for path in inputs if path and Path(path).exists()]
    targets = []
    for path in filter(None, outputs):
        target = Path(os.path.realpath(path))
        if target in targets:
            raise ValueError(f"{path} is named for two outputs.")
        targets.append(target)
        if not target.parent.is_dir():
            raise ValueError(f"Cannot write {path}: the folder {path.parent} does not exist.")
        if not os.access(target.parent, os.W_OK):
            raise ValueError(f"Cannot write {path}: its folder is read-only.")
        if not target.exists():
            continue
        if not (target.is_file() and os.access(target, os.W_OK)):
            raise ValueError(f"Cannot write {path}: it is not an ordinary, writable file.")
        is_review = target.suffix.lower() == ".txt"
        if any(target.samefile(s) or (is_review and s in target.parents) for s in sources):
            raise ValueError(f"{path} is an input of this command: choose another output path.")


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is complete, and otherwise vanishes."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:  # a full disk names no file, and the draft's name would mean nothing
        if error.errno and error.filename in (None, str(draft)):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        draft.unlink(missing_ok=True)
