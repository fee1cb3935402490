"""The default serves a rare class, and `--class-weight` and `--threshold` overrule it."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline

from perceptron_tutorial.model_file import load_model
from perceptron_tutorial.threshold import best_threshold
from tests.perceptron_tutorial.files import saved, write


def points(name, rows, seed, every=11):
    rare = np.arange(rows) % every == 0
    X = np.random.default_rng(seed).normal(size=(rows, 2)) + rare[:, None]
    write(saved(*X.T, rare * 1, header=["u", "v", "label"]), name)
    return X, rare


def texts(name, rows, seed):
    """Words with a long tail of rare ones, as in a language. Each leans to one class."""
    rng, rare = np.random.default_rng(seed), np.arange(rows) % 11 == 0
    lean = np.random.default_rng(0).normal(0, 0.3, 3000)
    odds = [np.exp(sign * lean) / np.arange(5, 3005) for sign in (-1, 1)]
    drawn = [rng.choice(3000, (rows, 25), p=p / p.sum()) for p in odds]
    lines = [" ".join(f"w{w}x" for w in drawn[int(r)][i]) for i, r in enumerate(rare)]
    write(saved(lines, rare * 1, header=["text", "label"]), name)
    return lines, rare


@pytest.mark.parametrize("rare_is_positive", [True, False])
@pytest.mark.parametrize("model", ["logistic", "perceptron", "mlp"])
@pytest.mark.parametrize("data", [points, texts])
def test_the_rare_class_is_found_as_well_as_by_balanced_scikit_learn(
    perceptron, data, model, rare_is_positive
):
    train, (X, rare) = data("train.csv", 880, 1), data("test.csv", 2200, 2)
    peer = LogisticRegression(class_weight="balanced")
    peer = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), peer) if data is texts else peer
    step = 1 if rare_is_positive else -1
    options = ["--model", model, "--classes", *"01"[::step], *["--epochs", 5] * (model == "mlp")]

    perceptron("train", "train.csv", "-o", "m", *options)

    counts = np.array(perceptron.json("evaluate", "m", "test.csv")["confusion_matrix"])
    (_, false_alarms), (misses, hits) = counts[::step, ::step]
    assert 2 * hits / (2 * hits + false_alarms + misses) >= f1_score(
        rare, peer.fit(*train).predict(X)
    )


def test_balanced_data_trains_the_plain_model(perceptron):
    assert "threshold" not in perceptron("train", "sample", "-o", "default").err
    perceptron("train", "sample", "-o", "plain", "--class-weight", "none", "--threshold", 0.5)
    assert Path("default").read_bytes() == Path("plain").read_bytes()


def test_every_command_uses_the_models_threshold_unless_given_another(perceptron):
    points("data.csv", 440, 1)
    trained = perceptron("train", "data.csv", "-o", "m")
    cut = perceptron.json("evaluate", "m", "data.csv")["threshold"]
    assert f"from a probability of {cut:.6g}" in trained.err
    assert 0.1 < cut < 0.4
    for options, threshold in ([], cut), (["--threshold", 0.6], 0.6):
        found = perceptron.json("predict", "m", "--file", "data.csv", *options)["predictions"]
        called = [row["label"] == "1" for row in found]
        assert called == [row["probability"] >= threshold for row in found]
        counts = perceptron.json("evaluate", "m", "data.csv", *options)["confusion_matrix"]
        assert counts[0][1] + counts[1][1] == sum(called)
        (curve,) = perceptron.json("boundary", "m", "data.csv", *options)["curves"]
        on_it = perceptron.json("explain", "m", "{},{}".format(*curve[0]), *options)
        assert [on_it["probability"], on_it["threshold"]] == pytest.approx([threshold] * 2)


def test_a_given_threshold_is_saved_and_is_a_score_for_a_perceptron(perceptron):
    points("data.csv", 110, 1)
    for options, score in (["0.2"], np.log(1 / 4)), (["-3", "--model", "perceptron"], -3):
        perceptron("train", "data.csv", "-o", "m", "--threshold", *options)
        assert load_model(Path("m")).threshold == pytest.approx(score)


@pytest.mark.parametrize("backend", ["numpy", "torch", "both"])
def test_given_weights_are_a_ratio_and_no_threshold_undoes_them(perceptron, backend):
    X, rare = points("data.csv", 440, 1)
    options = "--class-weight", "100:300", "--no-standardize", "-C", 0.1, "--backend", backend
    assert perceptron.json("train", "data.csv", "-o", "m", *options)["threshold"] == 0.5
    peer = LogisticRegression(alpha=10, class_weight={0: 11 / 13, 1: 33 / 13}).fit(X, rare)
    # Both stop at a gradient of 1e-4.
    np.testing.assert_allclose(
        load_model(Path("m")).scores(X), peer.decision_function(X), atol=0.01
    )


def test_a_class_too_small_to_cross_validate_gets_balanced_weights(perceptron):
    points("data.csv", 90, 1, every=30)
    assert perceptron.json("train", "data.csv", "-o", "m")["recall"] > 0.5
    assert "needs 5" in perceptron.error("train", "data.csv", "-o", "m", "--threshold", "auto")


def test_held_out_rows_have_no_say_in_the_threshold(perceptron):
    points("data.csv", 220, 1)
    points("test.csv", 220, 2)
    perceptron("train", "data.csv", "-o", "alone")
    perceptron("train", "data.csv", "-o", "tested", "--test", "test.csv")
    assert Path("alone").read_bytes() == Path("tested").read_bytes()


@pytest.mark.parametrize(
    ("scores", "y", "expected"),
    [
        ([-9, -8, -7, -7, -3, -2], [0, 0, 0, 0, 1, 1], -5),  # the middle of the gap
        ([1, 1, 1, 1], [0, 0, 0, 1], 0),  # nothing to cut
        ([1, 2, 3, 4, 5, 6, 7, 8], [1, 1, 0, 0, 0, 0, 0, 0], 6.5),  # useless: as often as it occurs
    ],
)
def test_the_cut_in_cases_that_need_no_arithmetic(scores, y, expected):
    assert best_threshold(np.array(scores, float), np.array(y)) == expected
