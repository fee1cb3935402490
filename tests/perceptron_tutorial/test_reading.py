"""Files to train on, however they were saved."""

import bz2
import csv
import gzip
import io
import json
import lzma

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from perceptron_tutorial.data import table
from tests.perceptron_tutorial.files import CSV, RAW, TEXTS, WORDS, Y, read, saved


def parquet(**columns):
    out = io.BytesIO()
    pq.write_table(pa.table(columns), out)
    return out.getvalue()


RECORDS = [{"text": text, "label": y, "tags": []} for text, y in zip(TEXTS, Y, strict=True)]
FORMS = {
    "unescaped quotes": RAW,
    "label last, padded": "".join(f"{t}  \t {y} \n" for y, t in zip(Y, TEXTS, strict=True)),
    "gzip": gzip.compress(RAW.encode()),
    "Unicode text from a spreadsheet": RAW.encode("utf-16"),
    "BOM and CRLF": "\ufeff" + RAW.replace("\n", "\r\n"),
    "CR": RAW.replace("\n", "\r"),
    "no last newline": RAW[:-1],
    "empty rows and columns": "\n\t\t\n\t" + RAW.replace("\n", "\t\n\t\t\n\t"),
    "csv": CSV,
    "csv without header": saved(Y, TEXTS),
    "semicolons": saved(TEXTS, WORDS, header=["Kommentar", "Stimmung"], delimiter=";"),
    "sep hint": "sep=;\r\n" + saved(Y, TEXTS, delimiter=";"),
    "pipes, all quoted": saved(Y, TEXTS, delimiter="|", quoting=csv.QUOTE_ALL),
    "quoted tsv": saved(TEXTS, Y, header=["text", "label"], delimiter="\t"),
    "title": "Reviews, March\r\nRows:,6\r\n,\r\n" + CSV,
    "repeated header": CSV + "Review,Sentiment\r\n",
    "letter case": saved(TEXTS, ["Pos", " NEG", "pos ", "neg", "POS", "Neg"]),
    "signs and floats": saved(TEXTS, ["+1", "-1", "1.0", "-1.0", "1", "−1"]),
    "one and two": saved([y + 1 for y in Y], TEXTS),
    "good sorts after bad, yes after no": saved(TEXTS, [["No", "Yes"][y] for y in Y]),
    "pandas": saved(range(6), TEXTS, Y, header=["", "0", "1"]),
    "other columns": saved(
        range(6), ["2024-01-02"] * 6, "aaabbb", TEXTS, [5, 1, 4, 2, 5, 1], Y, WORDS,
        header=["id", "date", "shop", "what they wrote", "stars", "label", "label_text"],
    ),
    "other columns without header": saved(range(1, 7), Y, [f"u{i}" for i in range(6)], TEXTS),
    "a column of remarks": saved(WORDS, TEXTS, ["see me", *["checked"] * 5]),
    "json lines": "\n\n".join(json.dumps(record, ensure_ascii=False) for record in RECORDS),
    "json array": json.dumps(RECORDS, indent=1),
    "parquet": parquet(text=TEXTS, tags=[[1]] * 6, label=[bool(y) for y in Y]),
}  # fmt: skip


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_rows(form):
    rows, _ = read(FORMS[form])
    assert (rows.inputs.tolist(), rows.y.tolist()) == (TEXTS, Y)


@pytest.mark.parametrize("encoding", ["utf-16-le", "latin-1"])
def test_another_encoding_is_refused_until_it_is_named(encoding):
    with pytest.raises(ValueError, match=r"line [12]: .*--encoding"):
        read(RAW.encode(encoding))
    assert read(RAW.encode(encoding), encoding=encoding)[0].inputs.tolist() == TEXTS


def test_quotes_that_happen_to_pair_across_rows_lose_none():
    rows, _ = read('"a fine film\t1\nso dull\t0\nthe "" best"\t1\na bore\t0\n')
    assert rows.y.tolist() == [1, 0, 1, 0]


def test_a_tab_inside_an_unquoted_text_stays_in_it():
    assert read(RAW + "1\tone\ttwo\n")[0].inputs[-1] == "one\ttwo"
    with_ids = "".join(f"id{i}\t{line}\n" for i, line in enumerate(RAW.split("\n")[:-1]))
    assert read(with_ids + "x\t1\tone\ttwo\n")[0].inputs[-1] == "one\ttwo"


def test_texts_that_are_mostly_digits_are_still_texts():
    codes = [f"e{i}04 e50{i} e999" for i in range(6)]
    assert read(saved(range(6), Y, codes))[0].inputs.tolist() == codes
    assert read(saved(Y, [code[:4] for code in codes]))[0].inputs[1] == "e104"


@pytest.mark.parametrize("header", [None, ["text", "label"]])
def test_a_semicolon_in_every_text_is_not_the_delimiter(header):
    texts = [f"Part {n}; seen twice" for n in range(6)]
    assert read(saved(texts, Y, header=header))[0].inputs.tolist() == texts


def test_quoted_texts_may_hold_both_line_breaks_and_tabs():
    texts = ["one\ntwo", "three\n\tfour", "five\n\nsix", "seven"]
    assert read(saved(Y[:4], texts, delimiter="\t"))[0].inputs.tolist() == texts


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.text('ab ,;"\n|é', max_size=12), min_size=4, max_size=8),
    st.sampled_from(",;\t"),
    st.booleans(),
)
def test_what_a_csv_writer_saves_is_read_back(texts, delimiter, label_first):
    texts, y = [f"<{text}>" for text in texts], [i % 2 for i in range(len(texts))]
    step = -1 if label_first else 1
    rows, _ = read(
        saved(*[texts, y][::step], header=["text", "label"][::step], delimiter=delimiter)
    )
    assert [text.split() for text in rows.inputs] == [text.split() for text in texts]
    assert rows.y.tolist() == y


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (RAW + "a line with no label\n", "line 7"),
        (RAW + "1\n", "line 7: the text is missing"),
        (RAW + "\tno label\n", "line 7: the label is missing"),
        (RAW + "2\tthird class\n", r'line 7: column 1 has 3 classes.*"2" \(1\)'),
        ("one\tThe first row has a bad label.\n" + RAW, "line 1: .*--header or --no-header"),
        (CSV + "not, quoted,positive\r\n", "line 8: it has 3 fields, not 2"),
        (CSV + '"never closed,positive\r\n', "line 8: a quoted field is not closed"),
        (saved(Y, [0, 0, 0, 1, 1, 1], TEXTS), "line 1: it is not clear which .*--label-column"),
        (saved(Y, TEXTS, TEXTS[::-1]), "--text-column"),
        (saved(Y, [""] * 6, range(6), header=["label", "text", "n"]), '"text" is empty'),
        (saved([1] * 6, TEXTS), "only one class"),
        ("just one column\nof words\n", "--delimiter"),
        ('{"text": "a", "label": 1}\n{"text": "b",\n', "line 2: this is not valid JSON"),
        ('{"text": "a", "label": 1}\n{"text": null, "label": 0}\n', "line 2: the text is missing"),
        ('{"a": ' + "[" * 100_000, "nested too deeply"),
        ("text,label\n", "no rows"),
        ("\n \n", "is empty"),
        (gzip.compress(RAW.encode())[:-9], "damaged or cut short"),
        (FORMS["parquet"][:-20], "not a Parquet file"),
        (parquet(text=TEXTS, label=[1.0, np.nan] * 3), "row 2: the label is missing"),
        (bz2.compress(RAW.encode()), "compressed with bzip2"),
        (lzma.compress(RAW.encode()), "compressed with xz"),
        ("".join(f"{i % 5 + 1}\t{t}\n" for i, t in enumerate(TEXTS)), "--classes 1,2 4,5"),
        (b"PK\x03\x04workbook", "save it as CSV"),
        ("a,b,kind\n1,2,x\n3,n/a,y\n5,6,x\n7,8,y\n", 'line 3: b holds "n/a"'),
        ("a,b,kind\ncm,kg,\n1,2,x\n3,4,y\n5,6,x\n7,8,y\n", "line 2: the label is missing"),
        ("a;kind\n1,500;x\n2,250;y\n3,100;x\n4,000;y\n", 'line 2: the comma in "1,500"'),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 45 else "",
)
def test_a_bad_or_ambiguous_file_names_the_cause(content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_options_settle_what_is_ambiguous():
    content = saved([0, 0, 0, 1, 1, 1], Y, TEXTS[::-1], TEXTS, delimiter="~")
    rows, _ = read(content, label_column="2", text_column="4", delimiter="~")
    assert (rows.inputs.tolist(), rows.y.tolist()) == (TEXTS, Y)


def test_classes_can_be_chosen_and_grouped():
    rows, schema = read(saved([5, 1, 4, 2, 3, 1], TEXTS), classes=["1,2", "4,5"])
    assert (rows.y.tolist(), schema.classes.names) == ([1, 0, 1, 0, 0], ("1,2", "4,5"))


@pytest.mark.parametrize(
    ("content", "layout"),
    [
        ("1200.5,-2,a\n3,0.25,b\n4,5,a\n6,7,b\n\n", {}),
        ("1200.5,-2,a,ok\n3,0.25,b,ok\n4,5,a,ok\n6,7,b,ok", {}),
        ("Id;u;v;kind\n1;1.200,5;−2;a\n2;3;0,25;b\n3;4;5;a\n4;6;7;b\n", {}),
        ('u,v,kind\n"1,200.5", -2e0,a\n3,.25,b\n4,5,a\n6,7,b\n', {}),
        (
            "V\tw\tU u\tkind\n-2\t0\t1200.5\ta\n.25\t0\t3\tb\n5\t0\t4\ta\n7\t0\t6\tb",
            {"columns": ["u_u", "v"]},
        ),
    ],
)
def test_numbers_are_read_however_they_are_written(content, layout):
    rows, _ = read(content, **layout)
    np.testing.assert_array_equal(rows.inputs, [[1200.5, -2], [3, 0.25], [4, 5], [6, 7]])


@pytest.mark.parametrize(
    ("limit", "content"),
    [
        ("MAX_BYTES", gzip.compress(RAW.encode() * 1000)),
        ("MAX_BYTES", parquet(text=["x" * 100] * 100, label=[0, 1] * 50)),
        ("MAX_ROWS", RAW * 1000),
        ("MAX_COLUMNS", "1," * 2000),
        ("MAX_CELLS", "1,2,3,4\n" * 500),
    ],
    ids=["gzip", "parquet", "rows", "columns", "cells"],
)
def test_input_past_a_limit_is_refused(monkeypatch, limit, content):
    monkeypatch.setattr(table, limit, 1500)
    with pytest.raises(ValueError, match="the limit is 1,500"):
        read(content)


@pytest.mark.parametrize("name", ["customer_id", "PassengerId", "Order ID"])
def test_an_id_is_no_feature_and_unused_columns_are_named(name):
    prices = [f"${n}.50" for n in range(10, 16)]
    content = saved(range(6), "314159", prices, Y, header=[name, "acid", "price", "label"])
    rows, schema = read(content)
    assert schema.input_names == ["acid"]
    assert rows.notes[-1] == f"columns not used: {name}, price"


def test_a_category_beside_numbers_is_not_taken_for_the_text():
    colours = ["red", "red", "blue", "blue", "green", "green"]
    content = saved("314159", colours, Y, header=["size", "colour", "label"])
    with pytest.raises(ValueError, match="Choose with --columns or --text-column"):
        read(content)
    with pytest.raises(ValueError, match="names a column twice"):
        read(content, columns=["size", "1"])


@pytest.mark.parametrize(
    "names",
    [
        ("unhappy", "happy"),
        ("not helpful", "helpful"),
        ("Non-clickbait", "Clickbait"),
        ("-", "+"),
        ("👎", "👍"),
        ("low", "high"),
        ("差评", "好评"),
    ],
)
def test_the_positive_class_is_the_one_that_reads_so(names):
    assert read(saved(TEXTS, [names[y] for y in Y]))[1].classes.names == names
