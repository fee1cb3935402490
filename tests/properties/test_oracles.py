"""scikit-learn, which shares no code with either backend, finds the same answers."""

import numpy as np
import pytest
import sklearn.linear_model
import sklearn.metrics
from hypothesis import given
from hypothesis import strategies as st

import reference
import torch_port
from reference import metrics
from tests.properties.strategies import class_weights, seeds, tables


@pytest.mark.parametrize("backend", [reference, torch_port])
@given(table=tables(), C=st.sampled_from([0.1, 1, 10]), class_weight=class_weights)
def test_the_logistic_optimum(backend, table, C, class_weight):
    X, y, weights = table
    ours = backend.LogisticRegression(class_weight=class_weight, tol=1e-9)
    if C != 1:  # which is the default of both
        ours.l2 = 1 / (C * ours.task(*table).total_weight)
    theirs = sklearn.linear_model.LogisticRegression(
        alpha=1 / C, class_weight=class_weight, tol=1e-10
    )
    ours.fit(*table)
    theirs.fit(X.astype(float), y, sample_weight=weights)

    # A loss good to eps places a minimum to about its root, and these minima are shallow.
    tolerance = 5e-3 if X.dtype == np.float32 else 1e-4
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=tolerance)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=tolerance)


@given(seed=seeds, rate=st.floats(0.01, 2), epochs=st.integers(1, 5), weighted=st.booleans())
def test_perceptron_weights(seed, rate, epochs, weighted):
    rng = np.random.default_rng(seed)
    # At z = 0 the two differ on a positive row, so the first row is negative.
    X, y = rng.normal(size=(20, 3)), np.r_[0, 1, rng.integers(0, 2, 18)]
    ours = reference.Perceptron(learning_rate=rate, epochs=epochs, shuffle=False, average=False)
    theirs = sklearn.linear_model.Perceptron(eta0=rate, max_iter=epochs, shuffle=False, tol=None)
    weights = 20 * rng.dirichlet(np.ones(20)) if weighted else None  # of mean 1, as ours become
    for model in ours, theirs:
        model.fit(X, y, sample_weight=weights)

    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-12)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-12)


@given(
    rows=st.lists(st.tuples(st.integers(0, 1), st.integers(-2, 2))),
    classes=st.sampled_from([(0, 1), (-1, 1), ("bad", "good")]),
)
def test_metrics(rows, classes):
    truth, scores = np.array([(0, -1), (1, -2), *rows]).T
    y, predicted = np.take(classes, truth), np.take(classes, (scores >= 0) * 1)
    named = {"pos_label": classes[1], "zero_division": 0}

    expected = sklearn.metrics.confusion_matrix(y, predicted)
    np.testing.assert_array_equal(metrics.confusion_matrix(y, predicted), expected)
    assert metrics.accuracy(y, predicted) == sklearn.metrics.accuracy_score(y, predicted)
    assert metrics.roc_auc(y, scores) == pytest.approx(sklearn.metrics.roc_auc_score(y, scores))
    for name in "precision", "recall", "f1":
        expected = getattr(sklearn.metrics, f"{name}_score")(y, predicted, **named)
        assert getattr(metrics, name)(y, predicted) == pytest.approx(expected)
