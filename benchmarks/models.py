"""Training beside scikit-learn, and the tools that compare training runs."""

import gzip
import sys
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse
from sklearn import linear_model, neural_network
from sklearn.datasets import load_digits, make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer

import reference
import torch_port
from benchmarks.harness import Row, alone, race
from gradcheck import compare_training
from reference.losses import cross_entropy
from reference.network import loss_and_gradients
from reference.types import Data

EPOCHS = 10


def rows(data: Path | None) -> Iterator[Row]:
    warnings.simplefilter("ignore", ConvergenceWarning)
    warnings.simplefilter("ignore", reference.ConvergenceWarning)
    digits, labels = load_digits(return_X_y=True)
    small = Data(digits / 16, labels % 2)
    large = Data(*make_classification(50_000, 100, n_informative=30, random_state=0))
    tables = {
        "dense 1,797 x 64": small,
        "dense 50,000 x 100": large,
        "sparse 50,000 x 100,000": _documents(50_000, 100_000),
    }
    if data:
        tables["IMDB words and pairs"] = _reviews(data)

    for size, table in tables.items():
        yield _perceptron(size, table)
    for size, table in tables.items():
        yield _logistic(size, table)
    yield _mlp("1,797 x 64", small)
    yield _mlp("10,000 x 100", Data(large.X[:10_000], large.y[:10_000]))

    for model in torch_port.Perceptron(), torch_port.LogisticRegression(), torch_port.MLP():
        if not isinstance(model, torch_port.LogisticRegression):
            model.epochs = EPOCHS
        yield alone(f"torch_port.{model!r}.fit, 1,797 x 64", partial(model.fit, *small))
    yield _comparison("1,000 steps of 100 weights", 1000, 100)
    yield _comparison("20 steps of a million weights", 20, 1_000_000)
    command = [sys.executable, "-m", "gradcheck"]
    yield alone("gradcheck --help", [[*command, "--help"]], most_seconds=0.3)
    yield alone("gradcheck, the whole suite", [command])


def _perceptron(size: str, table: Data) -> Row:
    """Ours also averages its weights, as it does by default."""
    ours = reference.Perceptron(epochs=EPOCHS, stop_when_perfect=False)
    peer = linear_model.Perceptron(max_iter=EPOCHS, tol=None)
    name = f"Perceptron.fit, {EPOCHS} epochs, {size}"
    return race(name, partial(ours.fit, *table), "scikit-learn", partial(peer.fit, *table), 1.5)


def _logistic(size: str, table: Data) -> Row:
    """Both at their defaults, which minimise the same loss. Ours must end as low, to 0.01%."""
    ours, peer = reference.LogisticRegression(), linear_model.LogisticRegression()
    X, y = table.X.astype(float), table.y.astype(float)
    mine, theirs = (
        loss_and_gradients({"W": fit.coef_, "b": fit.intercept_}, X, y, l2=1 / len(y)).loss
        for fit in (ours.fit(*table), peer.fit(*table))
    )
    _require_as_low(mine, theirs * 1.0001)
    name = f"LogisticRegression.fit, {size}"
    return race(name, partial(ours.fit, *table), "scikit-learn", partial(peer.fit, *table), 1)


def _mlp(size: str, table: Data) -> Row:
    """The same network, each with its default optimiser, until ours is as low as the peer's end."""
    peer = neural_network.MLPClassifier(max_iter=50, random_state=0).fit(*table)
    goal = -np.log(peer.predict_proba(table.X)[np.arange(len(table.y)), table.y]).mean()
    ours = reference.MLP(epochs=50, patience=None).fit(*table, validation=table)
    ours.epochs = next((e.epoch for e in ours.history_ if e.validation_loss <= goal), 50)
    _require_as_low(
        cross_entropy(ours.fit(*table).decision_function(table.X), table.y).mean(), goal
    )
    name = f"MLP.fit to the loss of the peer's 50 epochs, {size}"
    return race(name, partial(ours.fit, *table), "scikit-learn", partial(peer.fit, *table), 1)


def _require_as_low(ours: float, goal: float) -> None:
    if not ours <= goal:
        raise RuntimeError(f"The race would be unfair: our loss is {ours}, the peer's {goal}.")


def _comparison(size: str, steps: int, weights: int) -> Row:
    start = np.random.default_rng(0).normal(size=weights)

    def run(dtype: type) -> Iterator[dict[str, np.ndarray]]:
        W = start.astype(dtype)
        for _ in range(steps):
            dW, W = W, W - 0.01 * W
            yield {"loss": np.square(dW).mean() / 2, "dW": dW, "W": W}

    name = f"compare_training, {size}"
    return alone(name, lambda: compare_training(run(np.float32), run(np.float64)))


def _documents(count: int, words: int) -> Data:
    """Rows of 100 words each, whose frequencies fall off as those of a language do."""
    rng = np.random.default_rng(0)
    columns = (words ** rng.random(count * 100)).astype(np.int32) - 1
    starts = np.arange(count + 1, dtype=np.int32) * 100
    X = scipy.sparse.csr_array((np.full(len(columns), 0.1), columns, starts), (count, words))
    X.sum_duplicates()
    score = X @ rng.normal(size=words) + rng.normal(0, 0.3, count)
    return Data(X, (score > np.median(score)).astype(int))


def _reviews(data: Path) -> Data:
    with gzip.open(data / "imdb_train.tsv.gz", "rt", encoding="utf-8", newline="\n") as lines:
        labels, texts = zip(*(line.split("\t", 1) for line in lines), strict=True)
    features = TfidfVectorizer(ngram_range=(1, 2), min_df=2, dtype=np.float32)
    return Data(features.fit_transform(texts), np.array(labels, dtype=int))
