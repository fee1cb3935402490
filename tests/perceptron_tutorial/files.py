"""A small data set, and the ways to save and read it, for the tests of the readers."""

import csv
import io
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from perceptron_tutorial.data.rows import rows_for, training_rows
from perceptron_tutorial.data.sources import read_tables
from perceptron_tutorial.data.table import Layout

TEXTS = [
    '"Great, she said; a fine film',
    "Dull,\x85slow and très long",
    'It was the best "thing" in years"',
    "Not worth it | at all",
    "I loved it",
    "A mess, a bore, a waste",
]
Y = [1, 0, 1, 0, 1, 0]
WORDS = [["negative", "positive"][y] for y in Y]
RAW = "".join(f"{y}\t{text}\n" for y, text in zip(Y, TEXTS, strict=True))


def saved(*columns, header=None, **dialect):
    """As a spreadsheet writes it."""
    out = io.StringIO()
    csv.writer(out, **dialect).writerows([*filter(None, [header]), *zip(*columns, strict=True)])
    return out.getvalue()


def parquet(**columns):
    out = io.BytesIO()
    pq.write_table(pa.table(columns), out)
    return out.getvalue()


def workbook(**sheets):
    """Each sheet is a list of rows."""
    book, out = openpyxl.Workbook(write_only=True), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(out)
    return out.getvalue()


def write(content, name="data.txt"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def read(content, name="data.txt", classes=None, **layout):
    (found,) = read_tables(write(content, name), ["train"], Layout(**layout))
    return training_rows(found, Layout(**layout), classes)


def read_for(schema, content, name="other.txt", labelled=True):
    (found,) = read_tables(write(content, name), ["test"], Layout(), maybe_prose=not labelled)
    return rows_for(schema, found, Layout(), labelled)


CSV = saved(TEXTS, WORDS, header=["Review", "Sentiment"])
