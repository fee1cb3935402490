import gzip
import zipfile

import numpy as np
import pytest

from reference.text import MeanVector, WordVectors, read_vectors, vectors

PLAIN = "good 1 0.5\nbad -1 2e-1\n"
TINY = WordVectors(["good", "film", "not", "!"], [[1, 0], [0, 2], [-4, 0], [9, 9]])


def zipped(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "2000000 2\n" + PLAIN,  # cut with `head`
        "2 2\n" + PLAIN.replace("\n", " \n"),
        "\ufeff" + PLAIN.replace("\n", "\r\n") + "\r\n",
        PLAIN.replace(" ", "\t"),
        PLAIN.replace(" ", "   "),
        "Good 7 7\n" + PLAIN + ". . . 3 3\nBAD 8 8\ngood 6 6",
    ],
)
@pytest.mark.parametrize("name", ["v.txt", "v.txt.gz", "v.zip"])
def test_every_form_of_the_file_gives_the_same_vectors(tmp_path, text, name):
    data = text.encode()
    (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    if name.endswith(".zip"):
        zipped(tmp_path / name, {"v/": "", "v/v.txt": data, "__MACOSX/v/._v.txt": b"\xff"})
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
        (b"1 2\na 1 2\nb 1 2\n", "promises 1 words, but 2 follow"),
        (b"3 2\n", "promises 3 words, but 0 follow"),
        (b"3 2\na 1 2\nb 1", "line 3 has 1 numbers, not 2"),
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


def test_one_of_several_files_in_an_archive_must_be_named(tmp_path):
    path = zipped(tmp_path / "v.zip", {"1d.txt": "good 7\n", "2d.txt": PLAIN})
    for unclear in path, path / "3d.txt":
        with pytest.raises(ValueError, match=r"holds 1d.txt, 2d.txt. Name one, as in .*1d.txt"):
            read_vectors(unclear)
    assert read_vectors(path / "2d.txt").matrix.shape == (2, 2)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match="cannot be unpacked"):
        read_vectors(path / "2d.txt")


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
