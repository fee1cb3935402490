"""SciPy's forms, home-made engines, and layer objects that share or rebuild what they hold."""

import numpy as np
import pytest
import scipy.sparse
from scipy.optimize import rosen, rosen_der, rosen_hess, rosen_hess_prod
from scipy.sparse.linalg import LinearOperator

from gradcheck import Manual, check

rng = np.random.default_rng(0)
P, X = rng.normal(size=5), rng.normal(size=(4, 3))


def judge(subject, inputs, **options):
    return check(subject, inputs, raise_exception=False, **options)


FORMS = {
    "lists": lambda matrix: matrix.tolist(),
    "sparse": scipy.sparse.csr_array,
    "operator without a transpose": lambda m: LinearOperator(m.shape, lambda v: m @ v),
}


def spoilt(p):
    hessian = rosen_hess(p)
    hessian[3, 2] += 1
    return hessian


@pytest.mark.parametrize("form", FORMS)
def test_a_wrong_hessian_is_reported_as_its_entry(form):
    assert check(
        Manual.from_grad(lambda p: list(rosen_der(p)), lambda p: FORMS[form](rosen_hess(p))), (P,)
    )
    report = judge(Manual.from_grad(rosen_der, lambda p: FORMS[form](spoilt(p))), (P,))
    (finding,) = report.findings
    assert finding.index == (3, 2)
    assert (finding.actual, finding.expected) == pytest.approx(
        (spoilt(P)[3, 2], rosen_hess(P)[3, 2])
    )
    assert "J[3, 2]" in str(report)


def test_a_hessian_vector_product_is_checked():
    assert check(Manual.from_hessp(rosen_der, rosen_hess_prod), (P,))
    wrong = Manual.from_hessp(rosen_der, lambda x, p: spoilt(x) @ p)
    assert sorted(judge(wrong, (P,)).findings[0].index) == [2, 3]


@pytest.mark.parametrize("args", [(2.5,), 2.5])
def test_extra_arguments_are_passed_and_not_differentiated(args):
    subject = Manual.from_grad(lambda p, k: k * rosen(p), lambda p, k: k * rosen_der(p), args)
    assert check(subject, (P,)).checked == ("p",)
    both = Manual.from_value_and_grad(lambda p, k: (k * rosen(p), rosen_der(p)), args)
    assert judge(both, (P,)).findings[0].kind == "scale"


def test_a_jacobian_as_lists_belongs_to_a_list_of_floats():
    subject = Manual.from_grad(lambda p: [p[0] * p[1], p[1]], lambda p: [[p[1], p[0]], [0, 1]])
    assert check(subject, ([0.7, 1.3],))


def engine(accumulates=True, unbroadcasts=True):
    class Value:
        """For scalars and arrays alike."""

        def __init__(self, data, parents=()):
            self.data, self.grad, self.parents = data, 0, parents

        def __mul__(self, other):
            rules = (self, lambda g: g * other.data), (other, lambda g: g * self.data)
            return Value(self.data * other.data, rules)

        def tanh(self):
            return Value(np.tanh(self.data), [(self, lambda g: g / np.cosh(self.data) ** 2)])

        def sum(self):
            return Value(np.sum(self.data), [(self, lambda g: g * np.ones_like(self.data))])

        def backward(self):
            self._receive(1.0)

        def _receive(self, g):
            while np.ndim(g) > np.ndim(self.data):
                g = g.sum(0) if unbroadcasts else g[0]
            self.grad = g + self.grad * accumulates
            for parent, rule in self.parents:
                parent._receive(rule(g))

    return Value


def test_a_scalar_engine_is_checked_with_one_output_or_several():
    def function(a, weights):
        return (a * weights[0] * a).tanh(), a * weights[1]

    inputs = 0.7, [0.5, -1.5]
    assert check(Manual.from_engine(function, engine()), inputs).checked == (
        "a",
        "weights.0",
        "weights.1",
    )
    wrong = judge(Manual.from_engine(function, engine(accumulates=False)), inputs)
    assert [finding.input for finding in wrong.findings] == ["a"]


def test_an_array_engine_is_checked():
    def function(x, gain):
        return (x * gain).tanh()

    assert check(Manual.from_engine(function, engine()), (X, P[:3]))
    (finding,) = judge(
        Manual.from_engine(function, engine(unbroadcasts=False)), (X, P[:3])
    ).findings
    assert "not summed" in finding.cause


def test_an_engine_with_other_attribute_names_is_told_of_the_option():
    with pytest.raises(ValueError, match="data="):
        check(Manual.from_engine(lambda a: a * a, engine(), data="value"), (1.5,))


class Dense:
    def __init__(self, W, slip=1):
        self.params, self.grads, self.slip = [W], [np.zeros_like(W)], slip

    def forward(self, x):
        self.x = x
        return np.tanh(x @ self.params[0])

    def backward(self, dy):
        dz = dy / np.cosh(self.x @ self.params[0]) ** 2
        self.grads[0][...] = self.slip * self.x.T @ dz
        return dz @ self.params[0].T


class TwoNames(Dense):
    def __init__(self, W, slip):
        super().__init__(W, slip)
        self.W = W


class Unrolled(Dense):
    """It makes a new sublayer for each step of each forward pass."""

    def forward(self, x):
        self.steps = [Dense(self.params[0], self.slip) for _ in range(3)]
        for step in self.steps:
            x = step.forward(x)
        return x

    def backward(self, dy):
        for step in reversed(self.steps):
            dy = step.backward(dy)
        self.grads[0][...] = sum(step.grads[0] for step in self.steps)
        return dy


class WithWeights(Dense):
    """It also returns what it attended to, which `backward` knows nothing of."""

    def forward(self, x):
        return super().forward(x), np.exp(x)


class Cell(Dense):
    def forward(self, x):
        return super().forward(x), 2 * x

    def backward(self, dh, dc):
        return super().backward(dh) + 2 * dc


@pytest.mark.parametrize("kind", [TwoNames, Unrolled, WithWeights, Cell])
def test_each_array_of_a_layer_is_judged_once(kind):
    W = rng.normal(size=(3, 3))
    report = check(Manual.from_object(kind(W, 1)), (X,))
    assert report.checked == ("x", "params.0")
    assert list(report.unchecked) == ["output.1"] * (kind is WithWeights)
    wrong = judge(Manual.from_object(kind(W, -1)), (X,))
    assert [(finding.input, finding.kind) for finding in wrong.findings] == [("params.0", "sign")]


def test_a_layer_object_is_the_twin_of_another():
    mine, theirs = (Manual.from_object(Dense(rng.normal(size=(3, 3)), slip)) for slip in (2, 1))
    assert judge(mine, (X,), against=theirs).findings[0].kind == "scale"
    assert check(theirs, (X,), against=lambda x, W: np.tanh(x @ W))


def test_a_numpy_solution_shows_a_wrong_forward_pass_and_a_wrong_gradient():
    identity, relu = Manual(lambda x: x + 0, lambda dy, x: dy), lambda x: np.maximum(x, 0)
    assert check(identity, (X,))
    assert judge(identity, (X,), against=relu).findings[0].kind == "forward"
    assert judge(Manual(relu, lambda dy, x: dy), (X,), against=relu).findings[0].input == "x"
