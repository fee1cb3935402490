"""Files to test or predict on, which are read by a trained model's schema."""

import pytest

from tests.perceptron_tutorial.files import CSV, RAW, TEXTS, Y, read, read_for, saved


def test_a_test_file_may_spell_the_classes_another_way_or_hold_only_one():
    _, schema = read(RAW)
    assert read_for(schema, CSV).y.tolist() == Y
    assert read_for(schema, "so good\tpos\nfine\tpos\n").y.tolist() == [1, 1]
    for labels in ([-1, 0, 1, 0, 1, 0], [1, 2, 1, 2, 1, 2]):
        with pytest.raises(ValueError, match="not one of the model's classes"):
            read_for(schema, saved(labels, TEXTS))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("lines.txt", "\n".join(TEXTS)),
        ("one.csv", saved(TEXTS, header=["text"])),
        ("ids.csv", saved(range(6), TEXTS, header=["id", "review"])),
        ("labelled.tsv", RAW),
        ("labelled.txt", CSV),
        ("blank labels.csv", saved(TEXTS, [""] * 6, header=["text", "label"])),
    ],
)
def test_texts_to_predict_need_no_labels(name, content):
    assert read_for(read(RAW)[1], content, name, labelled=False).inputs.tolist() == TEXTS


@pytest.mark.parametrize("lines", [["Good, very good", "Bad, so bad"], ["One text; just one"]])
def test_commas_in_prose_are_not_delimiters(lines):
    assert read_for(read(RAW)[1], "\n".join(lines), labelled=False).inputs.tolist() == lines


def test_a_numeric_model_finds_its_columns_by_name_and_counts_them():
    _, schema = read("u,v,kind\n1,2,a\n3,4,b\n5,6,a\n7,8,b\n")
    assert read_for(schema, "kind,v,w,u\na,2,0,1\n").inputs.tolist() == [[1, 2]]
    with pytest.raises(ValueError, match=r"reads 2 columns .* has 3"):
        read_for(schema, "1,2,3,a\n4,5,6,b\n")


def test_the_first_of_many_short_texts_is_not_a_header():
    lines = ["Great food, nice staff", "Awful, 2 hours wait", "Good", "Bad"]
    assert read_for(read(RAW)[1], "\n".join(lines), labelled=False).inputs.tolist() == lines


def test_rows_that_are_passed_over_are_counted():
    rows = read_for(read(RAW)[1], 'text\nfine\n""\ntext\ndull\n\n', "one.csv", labelled=False)
    assert rows.inputs.tolist() == ["fine", "dull"]
    assert rows.notes[-2:] == (
        "repeats of it passed over: 1, the first at line 4",
        "empty rows passed over: 1, the first at line 3",
    )
