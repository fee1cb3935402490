"""Built-in data, numeric transformers, and the edges of the metrics."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

from reference import Interactions, LogisticRegression, Standardizer, datasets, metrics
from reference.text import BagOfWords


def test_iris_holds_scikit_learns_numbers():
    X, y = datasets.iris(datasets.IRIS_SPECIES, datasets.IRIS_COLUMNS)
    theirs = load_iris()
    np.testing.assert_array_equal(X, theirs.data)
    np.testing.assert_array_equal(y, theirs.target_names[theirs.target])
    np.testing.assert_array_equal(datasets.iris()[0], theirs.data[:100, 2:])


def test_generated_labels_follow_their_rules():
    X, y = datasets.separable()
    np.testing.assert_array_equal(y, X[:, 1] <= 1 + 2 * X[:, 0])
    X, y = datasets.xor(2000)
    np.testing.assert_array_equal(y, X.round().sum(axis=1) == 1)
    assert (X - X.round()).std() == pytest.approx(0.1, rel=0.05)


def test_z_scores_use_training_statistics_and_leave_a_constant_column_unscaled():
    scaler = Standardizer().fit([[0, 0.1], [4, 0.1], [0, 0.1], [4, 0.1], [0, 0.1], [4, 0.1]])
    np.testing.assert_allclose(scaler.transform([[8, 1.1]]), [[3, 1]])
    rebuilt = Standardizer().load(scaler.mean_, scaler.scale_)
    np.testing.assert_allclose(rebuilt.inverse_transform([[3, 1]]), [[8, 1.1]])


def test_interactions_are_the_products_of_pairs():
    products = Interactions()
    assert products.fit_transform([[2, 3, 5]]).tolist() == [[2, 3, 5, 6, 10, 15]]
    assert products.get_feature_names_out(["a", "b", "c"])[3:].tolist() == ["a*b", "a*c", "b*c"]


FRAME = pd.DataFrame({"a": [0.5, 1.5, 2.5], "b": [3, 1, 2]})


def test_a_data_frames_columns_must_keep_their_order():
    swapped = FRAME[["b", "a"]]
    with pytest.raises(ValueError, match=r"training had \['a', 'b'\]"):
        Standardizer().fit(FRAME).transform(swapped)
    with pytest.raises(ValueError, match=r"In the validation data: X has the columns \['b', 'a'\]"):
        LogisticRegression().fit(FRAME, [0, 1, 1], validation=(swapped, [0, 1, 1]))


@pytest.mark.parametrize("dtype", ["Int64", "Float64", "boolean", "object"])
def test_a_missing_value_of_pandas_is_named_by_its_row(dtype):
    gap, y, fit = pd.Series([1, pd.NA, 0], dtype=dtype), [0, 1, 1], LogisticRegression().fit
    for misuse in (
        lambda: fit(FRAME.assign(b=gap), y),
        lambda: fit(FRAME, y).predict(FRAME.assign(b=gap)),
        lambda: fit(FRAME, gap),
        lambda: fit(FRAME, gap.tolist()),
        lambda: fit(FRAME, pd.Series(["no", pd.NA, "yes"], dtype="string")),
        lambda: fit(FRAME, y, gap),
        lambda: metrics.f1(y, gap),
        lambda: BagOfWords(weighting="idf-bayes").fit(["a", "b", "c"], gap),
    ):
        with pytest.raises(ValueError, match="in row 1"):
            misuse()
    with pytest.raises(ValueError, match="without NaN"):
        metrics.roc_auc(y, gap)


def test_the_positive_class_can_be_named():
    y, predicted = ["ham", "ham", "spam"], ["ham", "spam", "spam"]
    assert metrics.recall(y, predicted) == 1
    assert metrics.recall(y, predicted, positive="ham") == 0.5
    assert metrics.confusion_matrix([0, 0], [0, 0]).tolist() == [[2, 0], [0, 0]]


@pytest.mark.parametrize(
    ("measure", "y", "other", "message"),
    [
        (metrics.accuracy, [0, 1], [-1, 1], "same two classes"),
        (metrics.accuracy, [1, 1], ["1", "1"], "same two classes"),
        (metrics.accuracy, [], [], "y is empty"),
        (metrics.f1, [0, 1], [0], "one label for each of 2 rows"),
        (metrics.precision, ["ham"], ["ham"], "name the `positive` one"),
        (metrics.roc_auc, [1, 1], [0.2, 0.3], "both classes"),
        (metrics.roc_auc, [0, 1], [0.2, np.nan], "without NaN"),
    ],
)
def test_a_metric_refuses_what_it_cannot_measure(measure, y, other, message):
    with pytest.raises(ValueError, match=message):
        measure(y, other)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_z_scores_do_not_depend_on_the_unit(unit):
    X, _ = datasets.iris()
    scaled = Standardizer().fit_transform(X * unit)
    np.testing.assert_allclose(scaled, Standardizer().fit_transform(X))
