"""From what the user typed, a path or a built-in name, to tables."""

import gzip
import io
import re
import tarfile
import zlib
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from perceptron_tutorial.data.delimited import read_delimited, split_lines
from perceptron_tutorial.data.folders import read_archive, read_folder
from perceptron_tutorial.data.records import read_json_array, read_json_lines, read_parquet
from perceptron_tutorial.data.table import Layout, Table, check_size, decode
from reference import datasets

_NOT_READ = {
    b"\xd0\xcf\x11\xe0": "an old or a locked Excel workbook: save it as .xlsx, with no password",
    b"\xfd7zX": "compressed with xz: unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "compressed with zstd: unpack it, or use gzip",
    b"BZh9": "compressed with bzip2: unpack it, or use gzip",
}
_JSON_LINES = re.compile(r'\s*\{\s*"')
_JSON_ARRAY = re.compile(r'\s*\[\s*\{\s*"')


def read_tables(
    source: str, parts: Sequence[str], layout: Layout, maybe_prose: bool = False
) -> list[Table]:
    """The source's one table or, if it has "train" and "test" parts, those asked for."""
    if not source:  # as from an unset shell variable; Path would take it for this folder
        raise ValueError("The name of the data is empty.")
    path = Path(source)
    if path.is_dir():
        found = read_folder(path, parts, layout.encoding)
    elif source == "imdb" and not path.exists():
        from perceptron_tutorial.data.download import imdb_archive

        found = _read_file(imdb_archive(), source, Layout(), maybe_prose)
    elif source in ("sample", "iris", "xor", "separable") and not path.exists():
        return [_built_in(source)]
    else:
        found = _read_file(path, source, layout, maybe_prose)
    if "" in found:
        return [found[""]]
    if parts[0] not in found:
        raise ValueError(f"{source} has no `{parts[0]}` part.")
    return [found[part] for part in parts if part in found]


def _read_file(path: Path, source: str, layout: Layout, maybe_prose: bool) -> dict[str, Table]:
    check_size(source, size=path.stat().st_size)
    try:
        with path.open("rb") as file:
            stream: Any = gzip.open(file) if file.peek(2)[:2] == b"\x1f\x8b" else file  # noqa: SIM115
            if stream.peek(512)[257:263] in (b"ustar\0", b"ustar ") or ".tar" in path.suffixes:
                return read_archive(stream, source, layout.encoding)
            whole = io.BytesIO()
            while whole.write(stream.read(2**22)):
                check_size(source, size=whole.tell())
    except (gzip.BadGzipFile, zlib.error, EOFError, tarfile.TarError) as error:
        raise ValueError(f"{source} is damaged or cut short: {error}.") from None
    data = whole.getvalue()
    if data[:4] in _NOT_READ:
        raise ValueError(f"{source} is {_NOT_READ[data[:4]]}.")
    if data.startswith(b"PK\x03\x04"):
        from perceptron_tutorial.data.workbook import read_workbook

        return {"": read_workbook(data, source, layout)}
    if data.startswith(b"PAR1\x15") or data[:4] == data[-4:] == b"PAR1":
        return {"": read_parquet(data, source, layout.keep_nested)}
    text = decode(data, source, layout.encoding)
    del data, whole  # each copy of the file goes as soon as the next exists
    if _JSON_ARRAY.match(text):
        return {"": read_json_array(text, source, layout.keep_nested)}
    if _JSON_LINES.match(text) or {".jsonl", ".ndjson", ".json"} & set(path.suffixes):
        return {"": read_json_lines(text, source, layout.keep_nested)}
    lines = split_lines(text, source)
    del text
    return {"": read_delimited(lines, source, layout, maybe_prose)}


def _built_in(name: str) -> Table:
    if name == "sample":
        text = files("perceptron_tutorial.data").joinpath("sample.tsv").read_text(encoding="utf-8")
        table = read_delimited(split_lines(text, name), name, Layout(), maybe_prose=False)
        table.notes = ["these reviews are model-written and model-labelled"]
        return table
    if name == "iris":
        names = [*datasets.IRIS_COLUMNS, "species"]
        X, y = datasets.iris(datasets.IRIS_SPECIES, datasets.IRIS_COLUMNS)
    else:
        names = ["x1", "x2", "label"]
        X, y = datasets.xor() if name == "xor" else datasets.separable()
    columns = [column.astype(str).tolist() for column in (*X.T, y)]
    return Table(name, names, columns, range(1, len(y) + 1), "row")
