"""Text features, loading vectors and the `perceptron` command, beside scikit-learn and NumPy."""

import gzip
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from benchmarks.harness import Row, alone, race
from perceptron_tutorial.vectors import cached_vectors
from reference.text import BagOfWords, read_vectors

LATIN = "abcdefghijklmnopqrstuvwxyz"
CYRILLIC = "абвгдежзийклмнопрстуфхцчшщыьэюя"
CHINESE = "".join(map(chr, range(0x4E00, 0x4E00 + 3000)))
PERCEPTRON = shutil.which("perceptron", path=Path(sys.executable).parent) or "perceptron"

SCIKIT_LEARN = """
import gzip, sys
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

def read(path):
    with gzip.open(path, "rt", encoding="utf-8", newline="\\n") as file:
        labels, texts = zip(*(line.split("\\t", 1) for line in file))
    return texts, labels

model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2), min_df=2), LogisticRegression(alpha=0.1))
print(model.fit(*read(sys.argv[1])).score(*read(sys.argv[2])))
"""


def rows(data: Path | None) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        if data:
            name = "IMDB"
            train, test = data / "imdb_train.tsv.gz", data / "imdb_test.tsv.gz"
            vectors = data / "glove.6B.100d.imdb.txt.gz"
        else:
            name = "generated"
            train, test = (_write(scratch / f"{n}.tsv.gz", _reviews(25_000, n)) for n in (0, 1))
            vectors = _write(scratch / "vectors.txt.gz", _vector_lines(50_000, 100))
        lines = gzip.decompress(train.read_bytes()).decode().split("\n")[:-1]
        yield from _features(name, [line[2:] for line in lines])
        yield from _vectors(vectors, scratch)
        yield from _commands(name, train, test, lines, scratch)


def _features(name: str, reviews: list[str]) -> Iterator[Row]:
    sentences = [review[:80] for review in reviews[:200]]
    for title, texts, unit in (
        (f"200 short texts ({name})", sentences, "word"),
        (f"25,000 reviews ({name})", reviews, "word"),
        ("5,000 Cyrillic texts (generated)", _texts(5000, 2, CYRILLIC), "word"),
        ("5,000 Chinese texts (generated)", _texts(5000, 3, CHINESE, 2, ""), "char"),
    ):
        for kind, ours, peer in (
            ("words", BagOfWords(pairs=False, weighting="count"), CountVectorizer(analyzer=unit)),
            ("word pairs", BagOfWords(), TfidfVectorizer(analyzer=unit, ngram_range=(1, 2))),
        ):
            mine, theirs = partial(ours.fit_transform, texts), partial(peer.fit_transform, texts)
            yield race(f"text to {kind}, {title}", mine, type(peer).__name__, theirs, 3)


def _vectors(path: Path, scratch: Path) -> Iterator[Row]:
    settings = {"usecols": range(1, 101), "comments": None, "encoding": "utf-8"}
    loadtxt = partial(np.loadtxt, path, np.float32, **settings)
    yield race("load vectors", partial(read_vectors, path), "numpy.loadtxt, numbers only", loadtxt)
    with mock.patch.dict(os.environ, PERCEPTRON_CACHE=str(scratch)):
        row = alone("load vectors, cached", partial(cached_vectors, path))
    yield row


def _commands(name: str, train: Path, test: Path, lines: list[str], scratch: Path) -> Iterator[Row]:
    model = str(scratch / "model")

    def training(path: Path) -> list[str]:
        return [PERCEPTRON, "train", str(path), "-o", model]

    tenth = training(_write(scratch / "tenth.tsv.gz", lines[: len(lines) // 10]))
    whole = training(train)
    yield race(
        f"perceptron train, 25,000 reviews ({name})", [whole], "a tenth of the rows", [tenth], 0.1
    )
    ours = [whole, [PERCEPTRON, "evaluate", model, str(test)]]
    peer = [[sys.executable, "-c", SCIKIT_LEARN, str(train), str(test)]]
    yield race(f"perceptron train and evaluate ({name})", ours, "scikit-learn", peer, 5)
    yield alone("perceptron --help", [[PERCEPTRON, "--help"]], 0.3)
    yield alone("perceptron predict, one text", [[PERCEPTRON, "predict", model, "A fine film"]], 1)


def _words(count: int, alphabet: str, longest: int) -> list[str]:
    rng = np.random.default_rng(0)
    letters = rng.choice(list(alphabet), (count, longest))
    lengths = rng.integers(min(2, longest - 1), longest + 1, count)
    return ["".join(row[:length]) for row, length in zip(letters, lengths, strict=True)]


def _texts(count: int, seed: int, alphabet: str, longest: int = 8, gap: str = " ") -> list[str]:
    """Texts of 200 words whose frequencies follow Zipf's law, as those of a language do."""
    words = np.array(_words(60_000, alphabet, longest), dtype=object)
    chances = 1 / np.arange(2, len(words) + 2) ** 1.15
    drawn = np.random.default_rng(seed).choice(words, (count, 200), p=chances / chances.sum())
    return [gap.join(row).capitalize() + "." for row in drawn]


def _reviews(count: int, seed: int) -> list[str]:
    """Lines of `label<TAB>text`. The last word tells the label nine times in ten."""
    misleading = np.random.default_rng(seed).random(count) < 0.1
    return [
        f"{i % 2}\t{text} {('Bad', 'Good')[(i + int(misleading[i])) % 2]}."
        for i, text in enumerate(_texts(count, seed, LATIN))
    ]


def _vector_lines(count: int, size: int) -> list[str]:
    matrix = np.random.default_rng(0).normal(size=(count, size)).round(5)
    return [f"w{i} {' '.join(map(str, row.tolist()))}" for i, row in enumerate(matrix)]


def _write(path: Path, lines: list[str]) -> Path:
    path.write_bytes(gzip.compress("".join(line + "\n" for line in lines).encode(), 1))
    return path
