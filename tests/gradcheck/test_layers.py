"""Layer objects as people write them. `slip` multiplies one gradient: 1 is right, -1 is not."""

import numpy as np
import pytest

from gradcheck import Manual, check

rng = np.random.default_rng(0)
X, W, B = rng.normal(size=(5, 4)), rng.normal(size=(4, 4)), rng.normal(size=4)
LABELS = np.array([0, 3, 1, 1, 2])


class Dense:
    def __init__(self, slip=1):
        self.W, self.b, self.slip = W.copy(), B.copy(), slip

    def forward(self, x):
        self.x = x
        return x @ self.W + self.b

    def backward(self, dy):
        self.dW, self.db = self.slip * self.x.T @ dy, dy.sum(0)
        return dy @ self.W.T


class Lazy(Dense):
    def __init__(self, slip):
        self.W, self.b, self.slip = None, None, slip

    def forward(self, x):
        if self.W is None:
            self.W, self.b = np.random.randn(x.shape[1], 3), np.zeros(3)
        return super().forward(x)


class AppendsCaches(Dense):
    def __init__(self, slip):
        super().__init__(slip)
        self.seen = []

    def forward(self, x):
        self.seen.append(x)
        return x @ self.W + self.b

    def backward(self, dy):
        (self.x,) = self.seen
        return super().backward(dy)


class Accumulates(Dense):
    def __init__(self, slip):
        super().__init__(slip)
        self.grad_W, self.grad_b = np.ones_like(W), np.ones_like(B)  # left from an earlier batch

    def backward(self, dy):
        self.grad_W += self.slip * self.x.T @ dy
        self.grad_b += dy.sum(0)
        return dy @ self.W.T


class StoresAndSteps(Dense):
    def backward(self, dy):
        dx = super().backward(dy)
        self.W -= 0.1 * self.dW
        self.b -= 0.1 * self.db
        return dx


class StepsByArgument(Dense):
    def backward(self, dy, learning_rate):
        dx = dy @ self.W.T
        self.W -= learning_rate * self.slip * self.x.T @ dy
        self.b -= learning_rate * dy.sum(0)
        return dx


class StepsByOwnRate(StepsByArgument):
    lr = 0.05

    def backward(self, dy):
        return super().backward(dy, self.lr)


class Dictionaries:
    def __init__(self, slip):
        self.params, self.grads, self.slip = {"W": W.copy(), "b": B.copy()}, {}, slip

    def __call__(self, x):
        self.x = x
        return x @ self.params["W"] + self.params["b"]

    def backward(self, dy):
        self.grads = {"W": self.slip * self.x.T @ dy, "b": dy.sum(0)}
        return dy @ self.params["W"].T


class Tanh:
    def forward(self, x):
        self.y = np.tanh(x / 4)
        return self.y

    def backward(self, dy):
        return dy * (1 - self.y**2) / 4


class Sequential:
    def __init__(self, *layers):
        self.layers = list(layers)

    def forward(self, x):
        for layer in self.layers:
            x = layer.forward(x)
        return x

    def backward(self, dy):
        for layer in reversed(self.layers):
            dy = layer.backward(dy)
        return dy


def nested(slip):
    return Sequential(Dense(), Tanh(), Sequential(Dense(slip), Tanh()))


def contents(value):
    """Everything that a layer holds, as plain data."""
    if isinstance(value, list):
        return [contents(item) for item in value]
    if isinstance(value, dict) or hasattr(value, "__dict__"):
        return {key: contents(item) for key, item in getattr(value, "__dict__", value).items()}
    return np.asarray(value).tolist()


def kinds(subject, inputs=(X,), **options):
    report = check(subject, inputs, raise_exception=False, **options)
    return {finding.input: finding.kind for finding in report.findings}


@pytest.mark.parametrize(
    ("make", "weight"),
    [
        (Dense, "W"),
        (Lazy, "W"),
        (AppendsCaches, "W"),
        (Accumulates, "W"),
        (StoresAndSteps, "W"),
        (StepsByArgument, "W"),
        (Dictionaries, "params.W"),
        (nested, "layers.2.layers.0.W"),
    ],
)
def test_a_layer_is_judged_with_no_description_and_left_as_it_was(make, weight):
    layer = make(1)
    before = contents(layer)

    assert {"x", weight} < set(check(Manual.from_object(layer), (X,)).checked)
    assert kinds(Manual.from_object(make(-1))) == {weight: "sign"}
    assert contents(layer) == before


def test_a_layer_that_has_already_trained_is_judged_the_same():
    layers = {slip: StoresAndSteps(slip) for slip in (1, -1)}
    for layer in layers.values():
        layer.backward(layer.forward(X[:2]))

    assert set(check(Manual.from_object(layers[1]), (X,)).checked) == {"x", "W", "b"}
    assert kinds(Manual.from_object(layers[-1])) == {"W": "sign"}


def test_a_gradient_is_read_from_the_step_when_the_rate_is_given():
    assert "W" in check(Manual.from_object(StepsByOwnRate(), learning_rate=0.05), (X,)).checked
    assert kinds(Manual.from_object(StepsByOwnRate(-1), learning_rate=0.05)) == {"W": "sign"}


def test_a_step_of_unknown_rate_is_inconclusive_and_asks_for_the_rate():
    report = check(Manual.from_object(StepsByOwnRate(-1)), (X,), raise_exception=False)
    assert report.verdict == "inconclusive"
    assert "learning_rate" in report.next_step


def test_a_gradient_is_read_from_a_small_step_of_float32_weights():
    layer = StepsByOwnRate()
    layer.W, layer.b, layer.lr = W.astype(np.float32), B.astype(np.float32), 1e-4
    assert check(Manual.from_object(layer, learning_rate=1e-4), (X.astype(np.float32),))


def test_stepping_before_the_input_gradient_is_taken_is_a_fault():
    class StepsTooSoon(Dense):
        def backward(self, dy, lr):
            self.W -= lr * self.x.T @ dy
            self.b -= lr * dy.sum(0)
            return dy @ self.W.T

    assert list(kinds(Manual.from_object(StepsTooSoon()))) == ["x"]


def test_a_parameter_whose_gradient_is_never_stored_does_not_pass():
    class ForgetsBias(Dense):
        def backward(self, dy):
            self.dW = self.x.T @ dy
            return dy @ self.W.T

    report = check(Manual.from_object(ForgetsBias()), (X,), raise_exception=False)
    assert report.verdict == "inconclusive"
    assert "`b`" in report.summary


def test_unusual_names_can_be_spelled_out():
    class Scale:
        def __init__(self, slip):
            self.gain, self.slip = B.copy(), slip

        def fprop(self, x):
            self.x = x
            return x * self.gain

        def bprop(self, dy):
            self.nabla = self.slip * (dy * self.x).sum(0)
            return dy * self.gain

    names = {"params": {"gain": "nabla"}, "forward": "fprop", "backward": "bprop"}
    assert check(Manual.from_object(Scale(1), **names), (X,)).checked == ("x", "gain")
    assert kinds(Manual.from_object(Scale(-1), **names)) == {"gain": "sign"}


class SoftmaxLoss:
    def __init__(self, rows=5):
        self.rows = rows

    def forward(self, logits, labels):
        self.p, self.labels = np.exp(logits) / np.exp(logits).sum(1, keepdims=True), labels
        return -np.log(self.p[np.arange(5), labels]).mean()

    def backward(self):
        return (self.p - np.eye(4)[self.labels]) / self.rows


class StatelessLoss(SoftmaxLoss):
    def backward(self, logits, labels):
        self.forward(logits, labels)
        return super().backward()


class LossWithDefaultUpstream(SoftmaxLoss):
    def backward(self, dout=1):
        return dout * super().backward()


@pytest.mark.parametrize("make", [SoftmaxLoss, StatelessLoss, LossWithDefaultUpstream])
def test_a_loss_layer_need_not_take_an_upstream(make):
    assert check(Manual.from_object(make()), (X, LABELS))
    assert kinds(Manual.from_object(make(rows=1)), (X, LABELS)) == {"logits": "scale"}


def test_running_statistics_are_not_taken_for_parameters():
    class Centre:
        def __init__(self):
            self.beta, self.running_mean = B.copy(), np.zeros(4)

        def forward(self, x):
            self.running_mean *= 0.9
            self.running_mean += 0.1 * x.mean(0)
            return x - x.mean(0) + self.beta

        def backward(self, dy):
            self.dbeta = dy.sum(0)
            return dy - dy.mean(0)

    layer = Centre()
    assert check(Manual.from_object(layer), (X,)).checked == ("x", "beta")
    assert not layer.running_mean.any()


def test_dropout_with_its_own_generator_is_checkable():
    class Dropout:
        def __init__(self):
            self.rng = np.random.default_rng(3)

        def forward(self, x):
            self.mask = 2.0 * (self.rng.random(x.shape) < 0.5)
            return x * self.mask

        def backward(self, dy):
            return dy * self.mask

    assert check(Manual.from_object(Dropout()), (X,)).checked == ("x",)


def test_a_layer_used_twice_must_remember_both_inputs():
    shared = Dense()
    assert "layers.0.W" in kinds(Manual.from_object(Sequential(shared, Tanh(), shared)))


def test_a_layer_may_store_its_output_and_its_inputs_gradient():
    class Stored:
        def __init__(self):
            self.weights = np.arange(6.0).reshape(3, 2)

        def forward(self, inputs):
            self.inputs, self.output = inputs, inputs @ self.weights

        def backward(self, dvalues):
            self.dweights, self.dinputs = self.inputs.T @ dvalues, dvalues @ self.weights.T

    assert check(Manual.from_object(Stored()), (np.eye(3),)).checked == ("inputs", "weights")


def test_a_forward_pass_with_no_output_is_a_wrong_call():
    class Mute:
        def forward(self, x):
            self.y = 2 * x

        def backward(self, dy):
            return 2 * dy

    with pytest.raises(ValueError, match="returned None"):
        check(Manual.from_object(Mute()), (np.eye(3),))


def test_a_final_loss_is_called_with_its_default_upstream():
    class Loss:
        def forward(self, x):
            self.x = x
            return np.sum(x**2)

        def backward(self, dout=1):
            return 2 * self.x

    assert check(Manual.from_object(Loss()), (np.eye(3),))
