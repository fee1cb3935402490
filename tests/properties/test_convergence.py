"""What theory promises of training."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from reference import MLP, Interactions, LogisticRegression, Perceptron, datasets
from tests.properties.strategies import seeds, tables


@given(seed=seeds, features=st.integers(1, 6), margin=st.floats(0.05, 1), rate=st.floats(0.01, 10))
def test_mistakes_stay_within_novikoffs_bound(seed, features, margin, rate):
    rng = np.random.default_rng(seed)
    rows = np.c_[rng.uniform(-3, 3, (60, features)), np.ones(60)]
    normal = rng.normal(size=features + 1)
    distance = rows @ normal / np.linalg.norm(normal)
    rows, y = rows[abs(distance) >= margin], distance[abs(distance) >= margin] > 0
    assume(0 < y.sum() < len(y))
    bound = (np.linalg.norm(rows, axis=1).max() / margin) ** 2

    model = Perceptron(epochs=int(bound) + 1, learning_rate=rate).fit(rows[:, :-1], y)

    assert model.stopped_ == "perfect"
    assert sum(epoch.mistakes for epoch in model.history_) <= bound
    assert model.score(rows[:, :-1], y) == 1


@given(seed=seeds)
def test_the_perceptron_never_converges_on_xor(seed):
    model = Perceptron(random_state=seed).fit(*datasets.xor(40, seed=seed))
    assert model.stopped_ == "epochs"
    assert min(epoch.mistakes for epoch in model.history_) > 0


@given(seed=seeds)
def test_the_product_feature_solves_xor(seed):
    X, y = datasets.xor(40, noise=0.05, seed=seed)
    X = Interactions().fit_transform(X)
    assert Perceptron(epochs=1000, random_state=seed).fit(X, y).score(X, y) == 1


@settings(max_examples=settings().max_examples // 5)
@given(seed=seeds, activation=st.sampled_from(["relu", "tanh"]))
def test_the_mlp_solves_xor(seed, activation):
    X, y = datasets.xor(noise=0.05, seed=seed)
    assert MLP(activation=activation, random_state=seed).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("loss", ["cross_entropy", "squared_error"])
@given(table=tables(), l2=st.sampled_from([0, 0.5]))
def test_full_batch_descent_at_a_safe_rate_never_raises_the_loss(loss, table, l2):
    X, y, _ = table
    # Neither loss curves by more than 1/4 in z, and the mean squared row bounds the rest.
    curvature = ((X * X).sum() / len(y) + 1) / 4 + l2
    model = LogisticRegression(
        loss=loss, l2=l2, learning_rate=1 / curvature, batch_size=None, epochs=30, init="normal"
    )
    losses = [epoch.loss for epoch in model.fit(X, y).history_]
    assert np.diff(losses).max() <= 4 * np.finfo(X.dtype).eps
