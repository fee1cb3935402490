import gzip

import numpy as np
import pytest

from reference.text import MeanVector, WordVectors, read_vectors, vectors

PLAIN = "good 1 0.5\nbad -1 2e-1\n"
TINY = WordVectors(["good", "film", "not", "!"], [[1, 0], [0, 2], [-4, 0], [9, 9]])


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "2 2\n" + PLAIN.replace("\n", " \n"),
        "\ufeff" + PLAIN.replace("\n", "\r\n") + "\r\n",
        PLAIN.replace(" ", "\t"),
        PLAIN.replace(" ", "   "),
        "Good 7 7\n" + PLAIN + ". . . 3 3\nBAD 8 8\ngood 6 6",
    ],
)
@pytest.mark.parametrize("name", ["v.txt", "v.txt.gz"])
def test_every_form_of_the_file_gives_the_same_vectors(tmp_path, text, name):
    data = text.encode()
    (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    found = read_vectors(tmp_path / name)
    picked = found.matrix[[found.rows["good"], found.rows["bad"]]]
    np.testing.assert_array_equal(picked, np.float32([[1, 0.5], [-1, 0.2]]))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"a 1 2\nb 1\n", "line 2 has 1 numbers, not 2"),
        (b"a 1 2\nb 1 2 3\n", "line 2 has 3 numbers, not 2"),
        (b"a 1 2\n\nb 1 x\n", "line 3 holds a value"),
        (b"a 1 2\nb nan 1\n", "line 2 holds a value"),
        (b"3 2\na 1 2\n", "promises 3 words, but 1 follow"),
        (b"1 2\na \xff\xfe\x00", "not a UTF-8 text file"),
        (b"", "first line"),
        (b"999999999 2\na 1 2\n", "more than 1,000,000,000 numbers"),
        pytest.param(b"a" * vectors.MAX_LINE_LENGTH, "line 1 is longer", id="endless line"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(tmp_path, data, message):
    (tmp_path / "v").write_bytes(data)
    with pytest.raises(ValueError, match=message):
        read_vectors(tmp_path / "v")


def test_a_text_is_the_mean_of_its_known_words():
    mean = MeanVector(TINY)
    rows = mean.fit_transform(["Good good unknown film", "unknown", "isn't film's"])
    np.testing.assert_allclose(rows, [[2 / 3, 2 / 3], [0, 0], [-2, 1]], rtol=1e-6)  # float32
    assert mean.coverage_ == 5 / 7


def test_tfidf_weights_are_divided_by_their_sum():
    mean = MeanVector(TINY, weighting="tfidf").fit(["good film", "film", "film not", "not"])
    good, film = 2 * np.log(4 / 1), np.log(4 / 3)
    expected = np.array([good, 2 * film]) / (good + film)
    np.testing.assert_allclose(mean.transform(["good good film"])[0], expected, rtol=1e-6)


def test_emphasis_marks_get_the_last_unit_vector():
    rows = MeanVector(TINY, emphasis=True).fit_transform(["!", "?", "...", "good"])
    assert rows.tolist() == [[0, 1], [0, 1], [0, 1], [1, 0]]
    assert TINY.matrix[3].tolist() == [9, 9]


def test_a_path_in_place_of_vectors_names_the_reader():
    with pytest.raises(TypeError, match="read_vectors"):
        MeanVector("vectors.txt").fit(["good"])
