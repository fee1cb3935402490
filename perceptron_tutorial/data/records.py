"""Formats whose rows name their own fields: JSON Lines, JSON arrays and Parquet."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from perceptron_tutorial.data.cells import name_key
from perceptron_tutorial.data.table import Cell, Table, check_size


@dataclass(slots=True)
class _Number:
    """As it was written, so that no digit of a long id is rounded away."""

    text: str


def read_json_lines(text: str, source: str, keep_nested: bool) -> Table:
    check_size(source, rows=text.count("\n"))
    lines = enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1)
    records = ((number, _parse(line, source, number)) for number, line in lines if line.strip())
    return _table(records, source, "line", keep_nested)


def read_json_array(text: str, source: str, keep_nested: bool) -> Table:
    return _table(enumerate(_parse(text, source, 1), 1), source, "item", keep_nested)


def _parse(text: str, source: str, first_line: int) -> Any:
    try:
        return json.loads(text, parse_int=_Number, parse_float=_Number)
    except json.JSONDecodeError as error:
        line, problem = first_line + error.lineno - 1, error.msg
    except RecursionError:
        line, problem = first_line, "nested too deeply"
    raise ValueError(f"{source}, line {line}: this is not valid JSON ({problem}).")


def _table(records: Iterable[tuple[int, Any]], source: str, unit: str, keep_nested: bool) -> Table:
    keys: dict[str, str] = {}  # each spelling of a field's name
    names: dict[str, str] = {}
    nested: set[str] = set()
    rows, places = [], []
    for place, record in records:
        if not isinstance(record, dict):
            raise ValueError(
                f'{source}, {unit} {place}: expected an object, as in {{"text": "..."}}.'
            )
        if not record.keys() <= keys.keys():
            keys |= {name: name_key(name) for name in record}
            names |= {keys[name]: name for name in record if keys[name] not in names}
        row = {keys[name]: _cell(value) for name, value in record.items()}
        if len(row) < len(record):
            raise ValueError(f"{source}, {unit} {place}: two of its fields have the same name.")
        for name, value in record.items() if keep_nested else ():
            if isinstance(value, list | dict):
                row[keys[name]] = _as_json(value)
                nested.add(keys[name])
        rows.append(row)
        places.append(place)
        check_size(source, rows=len(rows), columns=len(names))
    columns: list[Sequence[Cell]] = [[row.get(key) for row in rows] for key in names]
    copied = [i for i, key in enumerate(names) if key in nested]
    return Table(source, list(names.values()), columns, places, unit, nested=copied)


def _cell(value: Any) -> Cell:
    """Null, NaN and nested values are no cell."""
    if isinstance(value, _Number):
        return value.text
    return value if isinstance(value, str) else json.dumps(value) if type(value) is bool else None


def _as_json(value: Any) -> str:
    def plain(leaf: Any) -> Any:
        return json.loads(leaf.text) if isinstance(leaf, _Number) else str(leaf)

    return json.dumps(value, ensure_ascii=False, default=plain)


def read_parquet(data: bytes, source: str, keep_nested: bool) -> Table:
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    try:
        about = pq.read_metadata(pa.BufferReader(data))
        packed = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
        check_size(source, size=packed, rows=about.num_rows, columns=about.num_columns)
        file = pq.ParquetFile(pa.BufferReader(data), metadata=about)
        fields = [f for f in file.schema_arrow if keep_nested or not pa.types.is_nested(f.type)]
        columns: list[list[Cell]] = [[] for _ in fields]
        size = 0
        for batch in file.iter_batches(batch_size=256, columns=[f.name for f in fields]):
            size += batch.nbytes
            check_size(source, size=size)
            for column, values in zip(columns, batch.columns, strict=True):
                if pa.types.is_nested(values.type):
                    column += [None if v is None else _as_json(v) for v in values.to_pylist()]
                    continue
                cells = values.cast(pa.large_string())
                if pa.types.is_floating(values.type):  # NaN is no cell, as in JSON
                    cells = pc.if_else(pc.equal(cells, "nan"), None, cells)
                column += cells.to_pylist()
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{source} is not a Parquet file that can be read: {error}") from None
    nested = [i for i, f in enumerate(fields) if pa.types.is_nested(f.type)]
    names, places = [f.name for f in fields], range(1, about.num_rows + 1)
    return Table(source, names, list(columns), places, "row", nested=nested)
