"""`class_weight` and `sample_weight`, as a user meets them."""

import numpy as np
import pytest

from reference import MLP, LogisticRegression, Perceptron, datasets, metrics

every_model = pytest.mark.parametrize("kind", [Perceptron, LogisticRegression, MLP])
X, y = datasets.separable(4)[0], np.array(["no", "no", "no", "yes"])


def test_a_weighted_step_can_be_checked_with_a_pencil():
    model = LogisticRegression(class_weight="balanced", learning_rate=1, l2=0, epochs=1)
    (step,) = model.steps([[1], [1], [1], [3]], y)
    # The weights are 2/3, 2/3, 2/3 and 2, and a - y is 1/2, 1/2, 1/2 and -1/2.
    assert step["dW"].item() == pytest.approx((3 * 2 / 3 * 0.5 * 1 - 2 * 0.5 * 3) / 4)
    assert step["db"].item() == pytest.approx(0)


@every_model
def test_balanced_weights_find_a_rare_class(kind):
    rng = np.random.default_rng(0)
    labels = rng.random(1500) < 0.05
    rows = rng.normal(size=(1500, 2)) + labels[:, None]
    plain, balanced = (
        metrics.recall(labels, kind(class_weight=weight, epochs=20).fit(rows, labels).predict(rows))
        for weight in (None, "balanced")
    )
    assert plain < 0.3 < 0.6 < balanced


@every_model
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_at_a_given_l2_the_weights_unit_does_not_matter(kind, unit):
    weights = np.array([1.0, 2, 3, 4])
    one, other = (
        kind(l2=0.01).fit(X, y, s).decision_function(X) for s in (weights, weights * unit)
    )
    np.testing.assert_allclose(one, other, atol=1e-6)


def test_validation_rows_and_scores_are_weighted_too():
    model = LogisticRegression(class_weight={"yes": 3}, l2=1e6)
    model.fit(X, y, [1, 1, 1, 2], validation=(X, y, [1, 0, 0, 1]))
    assert model.predict(X).tolist() == ["yes"] * 4
    assert model.history_[-1].validation_accuracy == pytest.approx(3 / 4)
    assert model.score(X, y, [1, 1, 0, 8]) == 0.8


@pytest.mark.parametrize(
    ("class_weight", "sample_weight", "message"),
    [
        ("equal", None, 'class_weight must be None, "balanced" or a dict'),
        ({1: 2}, None, r"for the classes \['no', 'yes'\], but is \{1: 2\}"),
        ({"yes": 0}, None, "Each class_weight must be a finite number above 0"),
        (None, [1, 1, 1], "one number for each of 4 rows"),
        (None, ["a"] * 4, "one number for each of 4 rows"),
        (None, [1, -1, 1, 1], "is -1.0 in row 1"),
        (None, [1, 1, None, 1], "is nan in row 2"),
        (None, [0] * 4, "zero for every row"),
        ("balanced", [1, 1, 1, 0], "zero for every row of the class 'yes'"),
        (None, [1e308] * 4, "The sum of the rows' weights"),
    ],
)
def test_bad_weights_are_an_error_that_names_the_cause(class_weight, sample_weight, message):
    with pytest.raises(ValueError, match=message):
        LogisticRegression(class_weight=class_weight).fit(X, y, sample_weight)
