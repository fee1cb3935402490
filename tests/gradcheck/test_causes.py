"""The usual mistakes of a student are named, and a guess that the numbers refute is not made."""

import numpy as np
import pytest
from scipy.special import expit, softmax

from gradcheck import Manual, check


def normal(*shapes):
    rng = np.random.default_rng(1)
    return tuple(rng.normal(size=shape) for shape in shapes)


def affine(x, w, b):
    return x @ w + b


def with_bias(gradient):
    return Manual(affine, lambda dy, x, w, b: (dy @ w.T, x.T @ dy, gradient(dy)))


def standardise(x, axis=0):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + 1e-5)


def rows(x):
    return softmax(x, -1)


def recurrent(x):
    h, states = 0, []
    for step in x.swapaxes(0, 1):
        states.append(h := np.tanh(step + 0.8 * h))
    return np.stack(states, 1)


def squared_error(a, b):
    return ((a - b) ** 2).mean()


(A,) = normal((5, 5))
MISTAKES = {
    "statistics held constant": (
        Manual(standardise, lambda dy, x: dy / np.sqrt(x.var(0) + 1e-5)),
        [(6, 4)],
        "mean and variance held constant",
    ),
    "the same, in a large batch": (
        Manual(standardise, lambda dy, x: dy / np.sqrt(x.var(0) + 1e-5)),
        [(64, 20)],
        "held constant",
    ),
    "variance held constant": (
        Manual(
            lambda x: standardise(x, 1),
            lambda dy, x: (dy - dy.mean(1, keepdims=True)) / np.sqrt(x.var(1) + 1e-5)[:, None],
        ),
        [(4, 6)],
        "normalisation's variance held constant",
    ),
    "norm held constant": (
        Manual(lambda x: x / np.linalg.norm(x), lambda dy, x: dy / np.linalg.norm(x)),
        [(7,)],
        "norm held constant",
    ),
    "softmax's diagonal": (
        Manual(rows, lambda dy, x: dy * rows(x) * (1 - rows(x))),
        [(30, 10)],
        "only the diagonal",
    ),
    "mask from the upstream": (
        Manual(lambda x: np.maximum(x, 0), lambda dy, x: dy * (dy > 0)),
        [(6, 4)],
        "taken from the upstream",
    ),
    "derivative of the upstream": (
        Manual(np.tanh, lambda dy, x: dy * (1 - np.tanh(dy) ** 2)),
        [(6, 4)],
        "from the upstream",
    ),
    "mask inverted": (
        Manual(lambda x: np.maximum(x, 0), lambda dy, x: dy * (x < 0)),
        [(6, 4)],
        "inverted",
    ),
    "mask forgotten": (
        Manual(lambda x: np.maximum(x, 0), lambda dy, x: dy),
        [(6, 4)],
        "local derivative left out",
    ),
    "bias of one row": (
        with_bias(lambda dy: dy[0]),
        [(6, 4), (4, 3), 3],
        "not summed over the batch",
    ),
    "bias not summed": (with_bias(lambda dy: dy), [(6, 4), (4, 3), 3], "sum over the batch"),
    "bias averaged": (with_bias(lambda dy: dy.mean(0)), [(6, 4), (4, 3), 3], "a mean where"),
    "bias over the wrong axis": (
        with_bias(lambda dy: dy.sum(1)),
        [(3, 4), (4, 3), 3],
        "wrong axis",
    ),
    "Jacobian transposed": (
        Manual(lambda x: A @ x, lambda dy, x: A @ dy),
        [(5,)],
        "transposed Jacobian",
    ),
    "no path through time": (
        Manual(recurrent, lambda dy, x: dy * (1 - recurrent(x) ** 2)),
        [(2, 5, 3)],
        "path through time",
    ),
    "derivative in terms of the output": (
        Manual(expit, lambda dy, x: dy * x * (1 - x)),
        [(6, 4)],
        "in terms of the output",
    ),
    "activation applied twice": (
        Manual(expit, lambda dy, x: dy * expit(expit(x)) * (1 - expit(expit(x)))),
        [(6, 4)],
        "applied twice",
    ),
    "a lost 2, with two rows": (
        Manual(np.square, lambda dy, x: dy * x),
        [(2, 3)],
        "the 2 lost",
    ),
    "a lost half, with four entries": (
        Manual(lambda x: x**2 / 2, lambda dy, x: 2 * dy * x),
        [(4,)],
        "a lost 1/2",
    ),
    "a sum for a mean, with two rows": (
        Manual(lambda x: x.mean(0), lambda dy, x: dy + 0 * x),
        [(2, 3)],
        "a sum where",
    ),
    "the gradient of the other argument": (
        Manual.from_grad(squared_error, lambda y_true, y_pred: 2 * (y_pred - y_true) / y_true.size),
        [(5,), (5,)],
        "calling convention: this is the right gradient for `b`, and was read as that for `a`,"
        ' so pass wrt=["b"]',
    ),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_usual_mistake_is_named_and_no_other(name):
    subject, shapes, words = MISTAKES[name]
    (finding,) = check(subject, normal(*shapes), raise_exception=False).findings
    assert words in finding.cause
    assert "each fits" not in finding.cause


def test_where_no_other_size_can_be_tried_each_guess_that_fits_is_given():
    fixed = np.ones((2, 3))
    subject = Manual(lambda x: x**2 * fixed, lambda dy, x: dy * x)
    (finding,) = check(subject, normal((2, 3)), raise_exception=False).findings
    assert all(words in finding.cause for words in ("a mean", "the 2 lost", "each fits"))


def test_a_fault_of_no_usual_kind_gets_no_guess():
    subject = Manual(standardise, lambda dy, x: dy * np.cos(x) * (x > 0.1) + dy * x)
    (finding,) = check(subject, normal((6, 4)), raise_exception=False).findings
    assert finding.cause == ""


def test_arguments_in_the_other_order_are_suspected_before_the_mathematics():
    subject = Manual(lambda p, t: np.sin(p) * t, lambda dy, t, p: dy * np.cos(p) * t)
    report = check(subject, normal((5,), (5,)), wrt=["p"], raise_exception=False)
    assert "in the other order" in report.findings[0].cause


def test_a_loss_object_may_take_the_prediction_and_the_target_in_any_order():
    class Loss:
        def forward(self, prediction, target):
            return squared_error(prediction, target)

        def backward(self, target, prediction):
            return 2 * (prediction - target) / target.size

    assert check(Manual.from_object(Loss()), normal((5,), (5,)), wrt=[0])


def test_a_backward_pass_without_an_upstream_is_pointed_to_from_grad():
    with pytest.raises(TypeError, match="from_grad"):
        check(Manual(squared_error, lambda a, b: a - b), normal((5,), (5,)))


@pytest.mark.parametrize("twin", [None, lambda x: x.sin()], ids=["alone", "twin"])
@pytest.mark.parametrize(
    ("index", "words"),
    [
        (np.s_[:, 128:], "`x[:, 128:]`"),
        (np.s_[-1], "`x[8, :]`, the last row"),
        (np.s_[:, 1::2], "`x[:, 1::2]`, every second column"),
        (np.s_[2:4, 16:32], "`x[2:4, 16:32]`"),
    ],
)
def test_the_report_says_where_the_wrong_entries_lie(index, words, twin):
    def backward(dy, x):
        dx = dy * np.cos(x)
        dx[index] *= 1.5
        return dx

    subject = Manual(lambda x: np.sin(x), backward)
    report = check(subject, normal((9, 150)), against=twin, raise_exception=False)
    assert f"all wrong entries are in {words}" in report.findings[0].pattern


@pytest.mark.parametrize("p", [[1e13, 8e4], [1e13, 8e4, 3e2]])
def test_inputs_of_very_different_sizes_are_not_taken_for_a_normalisation(p):
    weights = np.array([2, 1, 1][: len(p)])
    subject = Manual.from_grad(lambda p: np.log(p).sum(), lambda p: weights / p)
    (finding,) = check(subject, (np.array(p),), raise_exception=False).findings
    assert "normalisation" not in finding.cause


def test_a_fault_stands_when_its_diagnosis_raises(monkeypatch):
    monkeypatch.setattr("gradcheck.diagnosis.causes.explain_gradient", lambda scene: 1 / 0)
    report = check(Manual(np.sin, lambda dy, x: dy), (np.arange(4.0),), raise_exception=False)
    assert report.verdict == "fail"
    assert "ZeroDivisionError" in report.findings[0].pattern
