"""The models as a user meets them: labels, options, history, errors and scikit-learn."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse
from sklearn import linear_model, neural_network
from sklearn.datasets import load_breast_cancer, load_digits, make_classification
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from reference import (
    MLP,
    ConvergenceWarning,
    DivergenceError,
    Interactions,
    LogisticRegression,
    NotFittedError,
    Perceptron,
    Standardizer,
    datasets,
)

every_model = pytest.mark.parametrize("kind", [Perceptron, LogisticRegression, MLP])
X, y = datasets.separable(60)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [Perceptron(), LogisticRegression(), MLP(epochs=30), Standardizer(), Interactions()],
    ids=repr,
)
def test_scikit_learns_own_checks_pass(estimator):
    why = "a step twice as long is not two steps, in scikit-learn's own perceptron either"
    forms = ["dense", "sparse"] if isinstance(estimator, Perceptron) else []
    excused = {f"check_sample_weight_equivalence_on_{form}_data": why for form in forms}
    results = check_estimator(estimator, expected_failed_checks=excused)
    assert any(result["status"] == "passed" for result in results)


def test_a_search_over_a_pipeline_finds_the_setting_that_works():
    pipeline = make_pipeline(Interactions(), Standardizer(), LogisticRegression())
    grid = {"logisticregression__l2": [1e3, 1e-4]}
    search = GridSearchCV(pipeline, grid, scoring="roc_auc", cv=3).fit(*datasets.xor())
    assert (search.best_params_, search.best_score_) == ({"logisticregression__l2": 1e-4}, 1)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("data", ["unscaled", "digits", "noisy"])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (Perceptron(), linear_model.Perceptron()),
        (LogisticRegression(), linear_model.LogisticRegression()),
        (MLP(), neural_network.MLPClassifier(random_state=0)),
    ],
    ids=["perceptron", "logistic", "mlp"],
)
def test_defaults_come_within_a_point_and_a_half_of_scikit_learns(ours, theirs, data):
    rows, labels = {
        "unscaled": lambda: load_breast_cancer(return_X_y=True),
        "digits": lambda: load_digits(return_X_y=True),
        "noisy": lambda: make_classification(2000, n_informative=8, flip_y=0.05, random_state=0),
    }[data]()
    A, B, a, b = train_test_split(rows, labels % 2, train_size=400, random_state=0)
    assert ours.fit(A, a).score(B, b) >= theirs.fit(A, a).score(B, b) - 0.015


@every_model
@pytest.mark.parametrize("classes", [(-1, 1), ("bad", "good"), (False, True), (0.5, 2.5)])
def test_any_two_labels_train_the_same_model(kind, classes):
    plain, named = kind().fit(X, y), kind().fit(X, np.take(classes, y))
    np.testing.assert_array_equal(named.predict(X), np.take(classes, plain.predict(X)))
    with pytest.raises(ValueError, match="is not one of the classes"):
        named.score(X, y + 7)


@every_model
@pytest.mark.parametrize(
    "form", [scipy.sparse.csr_matrix, scipy.sparse.coo_array, np.asfortranarray]
)
def test_storage_changes_nothing_and_float32_is_kept(kind, form):
    dense, other = kind(epochs=50).fit(X, y), kind(epochs=50).fit(form(X.astype("f")), y)
    assert {value.dtype for value in other.parameters_.values()} == {np.dtype("f")}
    np.testing.assert_allclose(other.decision_function(X), dense.decision_function(X), atol=1e-2)


def test_a_sparse_entry_stored_in_two_parts_is_clipped_as_one():
    parts = scipy.sparse.csr_array(([1.0, 1.0, -2.0], [0, 0, 0], [0, 2, 3]), shape=(2, 1))
    model = Perceptron(clip=1.5, epochs=1, shuffle=False, average=False)
    assert model.fit(parts, [0, 1]).coef_ == model.fit(parts.toarray(), [0, 1]).coef_ == -1.5
    assert parts.nnz == 3


@every_model
def test_a_model_is_rebuilt_from_plain_settings_and_arrays_or_a_pickle(kind):
    model = kind().fit(X, np.take(["no", "yes"], y))
    settings = json.loads(json.dumps(model.get_params()))
    for copy in (
        kind(**settings).load(model.parameters_, ["no", "yes"]),
        pickle.loads(pickle.dumps(model)),
    ):
        np.testing.assert_array_equal(copy.decision_function(X), model.decision_function(X))
        np.testing.assert_array_equal(copy.predict(X), model.predict(X))


def test_a_traced_step_can_be_checked_with_a_pencil():
    model = Perceptron(learning_rate=0.5).load({"W": [[1, -1]], "b": [1]}, ["no", "yes"])
    trace = model.trace([2, 3], "no")
    assert (trace.z, trace.prediction, trace.error) == (0, "yes", -1)
    assert (trace.after["W"].tolist(), trace.after["b"].tolist()) == ([[0, -2.5]], [0.5])
    assert trace.before["W"].tolist() == model.coef_.tolist() == [[1, -1]]


def test_a_sigmoid_units_traced_step_follows_a_minus_y():
    model = LogisticRegression(learning_rate=0.5, l2=0).initialize(2)
    trace = model.trace([2, 4], 1)
    assert (trace.z, trace.prediction, trace.error) == (0, 1, 0.5)
    assert (trace.after["W"].tolist(), trace.after["b"].tolist()) == ([[0.5, 1]], [0.25])


@pytest.mark.parametrize("l2", [0, 0.3])
@pytest.mark.parametrize("kind", [Perceptron, LogisticRegression])
def test_averaged_weights_are_the_mean_over_all_steps(kind, l2):
    model = kind(average=True, epochs=3, l2=l2)
    mean = np.mean([step["W"] for step in model.steps(X, y)], axis=0)
    np.testing.assert_allclose(model.fit(X, y).coef_, mean, rtol=1e-10)


def test_patience_keeps_the_best_weights():
    rows, labels = make_classification(200, 40, flip_y=0.3, random_state=0)
    seen, held_out = [], (rows[100:], labels[100:])
    model = Perceptron(patience=3, average=False)
    model.fit(rows[:100], labels[:100], validation=held_out, callback=seen.append)

    scores = [epoch.validation_accuracy for epoch in model.history_]
    assert seen == model.history_
    assert (model.stopped_, model.n_iter_) == ("patience", model.best_epoch_ + 3)
    assert model.score(*held_out) == pytest.approx(max(scores))
    assert max(scores) > scores[-1]


@pytest.mark.parametrize(
    ("init", "spread"),
    [("uniform", 0.01 / 3**0.5), ("normal", 0.01), ("glorot", (2 / 300) ** 0.5), ("he", 0.1)],
)
def test_initial_weights_have_their_schemes_spread(init, spread):
    assert MLP(init=init).initialize(200).parameters_["W1"].std() == pytest.approx(spread, rel=0.02)


@pytest.mark.parametrize(("unit", "offset"), [(1e-8, 0), (1e8, 0), (1, 1e6)])
def test_lbfgs_is_blind_to_the_features_units(unit, offset):
    rows, labels = datasets.iris(("versicolor", "virginica"))
    plain = LogisticRegression(l2=0).fit(rows, labels).predict_proba(rows)
    moved = np.c_[rows * unit + offset, np.full(100, 0.1), np.zeros(100)]
    model = LogisticRegression(l2=0).fit(moved, labels)
    np.testing.assert_allclose(model.predict_proba(moved), plain, atol=0.01)


def test_lbfgs_warns_when_it_runs_out_of_epochs():
    with pytest.warns(ConvergenceWarning, match="in 2 epochs") as caught:
        LogisticRegression(epochs=2).fit(X, y)
    assert caught[0].filename == __file__


@every_model
@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        ([[1, 2], [3, np.nan]], [0, 1], "NaN or infinity, first in row 1, column 1"),
        (scipy.sparse.csr_array([[0, 0], [np.inf, 1]]), [0, 1], "first in row 1, column 0"),
        ([[1], [2]], [0, np.nan], "y contains NaN"),
        ([[1], [2]], ["a", None], "y contains NaN, infinity or None"),
        ([[1], [2]], ["a", "a"], "only one class, 'a'"),
        ([[1], [2], [3]], [0, 1, 2], "3 classes"),
        ([], [], "X is empty"),
        ([1, 2], [0, 1], "must be 2-D"),
        ([[1], [2]], [0, 1, 1], "one label for each of 2 rows"),
        ([["good"], ["bad"]], [0, 1], "X holds text"),
    ],
)
def test_bad_data_is_an_error_that_names_the_cause(kind, rows, labels, message):
    with pytest.raises(ValueError, match=message):
        kind().fit(rows, labels)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Perceptron(epochs=0), "epochs must be a whole number"),
        (Perceptron(learning_rate=-1), "learning_rate must be a finite number above 0"),
        (Perceptron(decay=1.5), "at most 1"),
        (Perceptron(l2=np.nan), "l2 must be"),
        (Perceptron(init="ones"), "init must be one of"),
        (LogisticRegression(loss="hinge"), "loss must be one of"),
        (LogisticRegression(solver="lbfgs", clip=1), "no use for clip"),
        (MLP(init="zeros"), "cannot start from zero weights"),
        (MLP(hidden=()), "use LogisticRegression"),
        (MLP(hidden=(4, 0)), "Each width in hidden"),
    ],
    ids=lambda value: "" if isinstance(value, str) else repr(value),
)
def test_a_bad_setting_is_an_error_that_names_it(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)


@every_model
def test_misuse_is_an_error(kind):
    with pytest.raises(NotFittedError, match="call `fit` first"):
        kind().predict(X)
    with pytest.raises(ValueError, match=r"X has 1 features, but .* is expecting 2"):
        kind().fit(X, y).predict(X[:, :1])
    with pytest.raises(ValueError, match="In the validation data: The label"):
        kind().fit(X, y, validation=(X, 2 * y - 1))
    with pytest.raises(ValueError, match="must have the shapes"):
        kind().load({"W": np.ones(2), "b": np.ones(1)})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "model",
    [
        Perceptron(learning_rate=1e308),
        Perceptron(l2=3),
        LogisticRegression(learning_rate=100, l2=0.1),
        MLP(solver="sgd", learning_rate=1e200, l2=0),
    ],
    ids=repr,
)
def test_divergence_is_an_error_and_leaves_the_model_unfitted(model):
    with pytest.raises(DivergenceError, match="learning_rate"):
        model.fit(*datasets.xor())
    assert not hasattr(model, "classes_")


def test_predicting_loads_no_heavy_library():
    code = (
        "import sys, reference; reference.Perceptron().initialize(1).predict([[1]]);"
        "assert not {'torch', 'numba', 'scipy', 'sklearn'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        (X, ["spam", float("nan")] * 30, "y contains NaN"),
        (X, ["1", 0] * 30, "one type"),
        (X, np.array(["spam", 0] * 30, dtype=object), "one type"),
        (np.ma.masked_greater(X, 4), y, "masked entries"),
    ],
)
def test_missing_and_mixed_values_are_not_taken_for_data(rows, labels, message):
    with pytest.raises(ValueError, match=message):
        LogisticRegression().fit(rows, labels)
