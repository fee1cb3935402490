"""Formats whose rows name their own fields: JSON Lines, JSON arrays and Parquet."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from perceptron_tutorial.data.cells import name_key
from perceptron_tutorial.data.table import Cell, Table, check_size


def read_json_lines(text: str, source: str) -> Table:
    check_size(source, rows=text.count("\n"))
    lines = enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1)
    records = ((number, _parse(line, source, number)) for number, line in lines if line.strip())
    return _table(records, source, "line")


def read_json_array(text: str, source: str) -> Table:
    return _table(enumerate(_parse(text, source, 1), 1), source, "item")


def _parse(text: str, source: str, first_line: int) -> Any:
    try:
        return json.loads(text, parse_int=str, parse_float=str)
    except json.JSONDecodeError as error:
        line, problem = first_line + error.lineno - 1, error.msg
    except RecursionError:
        line, problem = first_line, "nested too deeply"
    raise ValueError(f"{source}, line {line}: this is not valid JSON ({problem}).")


def _table(records: Iterable[tuple[int, Any]], source: str, unit: str) -> Table:
    keys: dict[str, str] = {}  # each spelling of a field's name
    names: dict[str, str] = {}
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
        rows.append(row)
        places.append(place)
        check_size(source, rows=len(rows), columns=len(names))
    columns: list[Sequence[Cell]] = [[row.get(key) for row in rows] for key in names]
    return Table(source, list(names.values()), columns, places, unit)


def _cell(value: Any) -> Cell:
    """Numbers arrive as they were written. Null, NaN and nested values are no cell."""
    return value if isinstance(value, str) else json.dumps(value) if type(value) is bool else None


def read_parquet(data: bytes, source: str) -> Table:
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    try:
        about = pq.read_metadata(pa.BufferReader(data))
        packed = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
        check_size(source, size=packed, rows=about.num_rows, columns=about.num_columns)
        file = pq.ParquetFile(pa.BufferReader(data), metadata=about)
        names = [f.name for f in file.schema_arrow if not pa.types.is_nested(f.type)]
        columns: list[list[Cell]] = [[] for _ in names]
        size = 0
        for batch in file.iter_batches(batch_size=256, columns=names):
            size += batch.nbytes
            check_size(source, size=size)
            for column, values in zip(columns, batch.columns, strict=True):
                cells = values.cast(pa.large_string())
                if pa.types.is_floating(values.type):  # NaN is no cell, as in JSON
                    cells = pc.if_else(pc.equal(cells, "nan"), None, cells)
                column += cells.to_pylist()
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{source} is not a Parquet file that can be read: {error}") from None
    return Table(source, names, list(columns), range(1, about.num_rows + 1), "row")
