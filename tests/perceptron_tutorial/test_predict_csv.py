"""`predict --file DATA --csv FILE`: the input's columns, whole, beside the predictions."""

import csv
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perceptron_tutorial.spreadsheet import as_cell
from tests.perceptron_tutorial.files import parquet, saved, workbook, write

ADDED = ["predicted_label", "predicted_score", "predicted_probability"]


@pytest.fixture
def beside(perceptron):
    perceptron("train", "sample", "-o", "m")

    def predict(content, name="in.csv"):
        assert not perceptron(
            "predict", "m", "--file", write(content, name), "--csv", "out.csv"
        ).out
        with Path("out.csv").open(encoding="utf-8-sig", newline="") as file:
            return list(csv.reader(file))

    return predict


def test_each_row_keeps_its_cells_and_gains_its_prediction(perceptron, beside):
    columns = ["007", "-2.5"], ['A "wonderful"\nstory, très 好', "Dull"], ["", "x;y"]
    header, *rows = beside(saved(*columns, header=["id", "text", "remark"]))
    expected = perceptron.json("predict", "m", *columns[1])["predictions"]

    assert header == ["id", "text", "remark", *ADDED]
    assert [tuple(row[:3]) for row in rows] == list(zip(*columns, strict=True))
    assert [row[3:] for row in rows] == [[*map(str, found.values())] for found in expected]
    assert Path("out.csv").read_bytes().startswith(b'\xef\xbb\xbf"id"')


def test_no_cell_or_name_can_run_as_a_formula(beside):
    texts = ["=1+1", "+great", "-2+3", "@SUM(A1)", "'=kept apart", "'tis fine"]
    header, *rows = beside(saved(texts, range(6), header=["text", "=name"]))
    assert header[1] == "'=name"
    assert [row[0] for row in rows] == [*("'" + text for text in texts[:5]), "'tis fine"]


@given(st.lists(st.text("'\"=-+@ \t1a", max_size=4), unique=True, min_size=20))
def test_different_texts_stay_different(texts):
    texts = {*texts, *("'" + text for text in texts)}
    assert len({*map(as_cell, texts)}) == len(texts)


def test_an_input_that_has_predictions_keeps_them(beside):
    first = beside("Great\nDull\n", "lines.txt")
    assert first[0] == ["column 1", *ADDED]
    first = beside("text\nGreat\nDull\n")
    second = beside(Path("out.csv").read_bytes())
    assert second[0] == [*first[0], *(f"{name}_2" for name in ADDED)]
    assert second[1:] == [row + row[1:] for row in first[1:]]


RECORD = {"id": 2**60 + 1, "votes": [1, 2], "text": "Great", "style": {"größe": 1.5}}


@pytest.mark.parametrize(
    "content",
    [json.dumps(RECORD), json.dumps([RECORD]), parquet(**{k: [v] for k, v in RECORD.items()})],
    ids=["json lines", "json", "parquet"],
)
def test_nested_values_and_long_numbers_are_copied(beside, content):
    header, row = beside(content, "in")
    assert header == [*RECORD, *ADDED]
    assert row[:5] == [str(2**60 + 1), "[1, 2]", "Great", '{"größe": 1.5}', "positive"]


def test_a_workbooks_whole_numbers_gain_no_decimals(beside):
    _, row = beside(workbook(a=[["id", "text"], [12, "Great"]]), "in.xlsx")
    assert row[:3] == ["12", "Great", "positive"]


def test_the_input_is_not_overwritten_and_must_be_a_file(perceptron, beside):
    beside("text\nGreat\n")
    assert "is an input" in perceptron.error("predict", "m", "--file", "in.csv", "--csv", "in.csv")
    assert "--file DATA" in perceptron.error("predict", "m", "Great", "--csv", "out.csv")
