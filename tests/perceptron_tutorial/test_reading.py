"""Files to train on, however they were saved."""

import bz2
import csv
import gzip
import json
import lzma
import time

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from perceptron_tutorial.data import table
from tests.perceptron_tutorial.files import (
    CSV,
    RAW,
    TEXTS,
    WORDS,
    Y,
    parquet,
    read,
    read_for,
    saved,
    workbook,
)

SHEET = [("text", "label"), *zip(TEXTS, Y, strict=True)]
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
    "semicolons": saved(TEXTS, Y, header=["Kommentar", "Stimmung"], delimiter=";"),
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
    "workbook": workbook(reviews=SHEET, blank=[]),
    "workbook with a title and a margin": workbook(
        reviews=[["March"], [], *([None, *row] for row in SHEET)]
    ),
    "workbook without header": workbook(reviews=zip(map(bool, Y), TEXTS, strict=True)),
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
        (saved(Y, [""] * 6, header=["label", "text"]), '"text" is empty'),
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
        (FORMS["workbook"][:-30], "not a workbook that can be read"),
        (workbook(a=SHEET, b=SHEET), 'the sheets "a", "b": .*--sheet'),
        (workbook(a=[]), "is empty"),
        (workbook(a=[*SHEET, ["no label"]]), "row 8: the label is missing"),
        (workbook(a=[["x", "label"], [1, 0], ["#N/A", 1], [3, 1]]), 'row 3: x holds "#N/A"'),
        (b"\xd0\xcf\x11\xe0 old", "save it as .xlsx"),
        ("Fine,postive\r\n" + saved(TEXTS, WORDS), '"Fine", "postive" may be a header'),
        ("Fine,N/A\r\n" + saved(TEXTS, Y), "--header or --no-header"),
        ("Fine,?\r\n" + saved(TEXTS, Y), "--header or --no-header"),
        ("p,label\n$1,0\n€2,1\n$3,1\n", 'line 3: p holds "€2" after "\\$1": use one unit'),
        ("p,label\n1%,0\n0,0\n2,1\n3%,1\n", 'line 4: p holds "2" after "1%"'),
        ("p,n,label\n1 kg,4,0\n2 kg,5,1\n3 kg,6,1\n", 'a unit in "p".*--columns'),
        ("p,n,label\nUSD 1,4,0\nUSD 2,5,1\nUSD 3,6,1\n", 'a unit in "p"'),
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


def test_a_sheet_and_a_header_of_unknown_words_can_be_named():
    sheet = [("Kommentar", "Stimmung"), *zip(TEXTS, WORDS, strict=True)]
    rows, _ = read(workbook(Notes=[["see me"]], Data=sheet), sheet="data", header=True)
    assert (rows.inputs.tolist(), rows.y.tolist()) == (TEXTS, Y)


@pytest.mark.parametrize(("name", "copies"), [("overall", 1), ("grade", 4)])
def test_a_flag_beside_a_rating_is_not_taken_for_the_label(name, copies):
    stars, flags = [5.0, 1.0, 4.0, 2.0, 5.0, 3.0] * copies, [True, True, False] * 2 * copies
    content = saved(stars, flags, TEXTS * copies, header=[name, "verified", "text"])
    doubt = f'which of "{name}", "verified" holds the labels.*--label-column'
    with pytest.raises(ValueError, match=doubt):
        read(content)
    with pytest.raises(ValueError, match=doubt):
        read_for(read(RAW)[1], content)
    rows, _ = read(content, label_column=name, classes=["1,2", "4,5"])
    assert rows.y.tolist() == Y[:5] * copies


def test_a_coarse_measurement_is_no_rival_to_the_label():
    rows, _ = read(saved([0.2, 0.3, 1.4] * 4, range(20, 32), "ab" * 6))
    assert rows.y.tolist() == [0, 1] * 6


@pytest.mark.parametrize("above", ["", CSV])
@pytest.mark.parametrize("cell", [",", "1,", "\t"])
def test_a_line_of_millions_of_fields_is_refused_quickly(above, cell):
    content, start = (
        gzip.compress((above + cell * 4_000_000 + "x").encode(), 1),
        time.process_time(),
    )
    with pytest.raises(ValueError, match=r"10,000 columns|line 8"):
        read(content)
    assert time.process_time() - start < 5  # a fraction of a second, with room for a slow machine


@pytest.mark.parametrize("rows", [1, 6])
def test_a_text_longer_than_the_sample_does_not_hide_the_delimiter(rows):
    texts = ["long " * 210_000] * rows + TEXTS[rows:]
    assert read(saved(texts, Y))[0].y.tolist() == Y


def test_classes_can_be_chosen_and_grouped():
    rows, schema = read(saved([5, 1, 4, 2, 3, 1], TEXTS), classes=["1,2", "4,5"])
    assert (rows.y.tolist(), schema.classes.names) == ([1, 0, 1, 0, 0], ("1,2", "4,5"))


@pytest.mark.parametrize(
    ("content", "layout"),
    [
        ("1200.5,-2,a\n3,0.25,b\n4,5,a\n6,7,b\n\n", {}),
        ("1200.5,-2,a,ok\n3,0.25,b,ok\n4,5,a,ok\n6,7,b,ok", {}),
        ("Id;u;v;kind\n1;1.200,5;−2;a\n2;3;0,25;b\n3;4;5;a\n4;6;7;b\n", {}),
        ('u,v,kind\n"$1,200.50",-200%,a\n$ 3,25%,b\n4,500%,a\n$6,700%,b\n', {}),
        ("u;v;kind\n1.200,5 €;-£2;a\n3 €;£0,25;b\n4 €;£5;a\n6\xa0€;£7;b\n", {}),
        (
            workbook(a=[[1200.5, -2, "a"], [3, 0.25, "b"], [4, 5, "a"], ["6", 7, "b"]]),
            {"decimal": ","},
        ),
        ('u,v,kind\n"1,200.5", -2e0,a\n3,.25,b\n4,5,a\n6,7,b\n', {}),
        (
            "V\tw\tU u\tkind\n-2\t0\t1200.5\ta\n.25\t0\t3\tb\n5\t0\t4\ta\n7\t0\t6\tb",
            {"columns": ["u_u", "v"]},
        ),
    ],
    ids=lambda value: "workbook" if isinstance(value, bytes) else None,
)
def test_numbers_are_read_however_they_are_written(content, layout):
    rows, _ = read(content, **layout)
    np.testing.assert_array_equal(rows.inputs, [[1200.5, -2], [3, 0.25], [4, 5], [6, 7]])


@pytest.mark.parametrize(
    ("limit", "content"),
    [
        ("MAX_BYTES", gzip.compress(RAW.encode() * 1000)),
        ("MAX_BYTES", parquet(text=["x" * 100] * 100, label=[0, 1] * 50)),
        ("MAX_BYTES", workbook(a=[["x" * 30_000]])),
        ("MAX_ROWS", RAW * 1000),
        ("MAX_COLUMNS", CSV + "," * 2000),
        ("MAX_COLUMNS", "1," * 2000),
        ("MAX_CELLS", "1,2,3,4\n" * 500),
    ],
    ids=["gzip", "parquet", "workbook", "rows", "one wide row", "columns", "cells"],
)
def test_input_past_a_limit_is_refused(monkeypatch, limit, content):
    most = 20_000 if content[:2] == b"PK" else 1500  # above the size of the packed file
    monkeypatch.setattr(table, limit, most)
    with pytest.raises(ValueError, match=f"the limit is {most:,}"):
        read(content)


@pytest.mark.parametrize("name", ["customer_id", "PassengerId", "Order ID"])
def test_an_id_is_no_feature_and_unused_columns_are_named(name):
    days = [f"2024-01-{n}" for n in range(10, 16)]
    content = saved(range(6), "314159", days, Y, header=[name, "acid", "day", "label"])
    rows, schema = read(content)
    assert schema.input_names == ["acid"]
    assert rows.notes[-1] == f"columns not used: {name}, day"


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
