"""What a new user tries first: one call to `check`, on code that was not written for it."""

import numpy as np
import pytest
import torch

from gradcheck import GradcheckError, Manual, Surrogate, check

rng = np.random.default_rng(0)
X, GAMMA, BETA, W = (rng.normal(size=shape) for shape in [(6, 4), (4,), (4,), (4, 3)])
LABELS = np.array([0, 2, 1, 1, 0, 2])


def batchnorm_forward(x, gamma, beta, bn_param):
    eps, momentum = bn_param.get("eps", 1e-5), bn_param.get("momentum", 0.9)
    running_mean = bn_param.get("running_mean", np.zeros(x.shape[1]))
    bn_param["running_mean"] = momentum * running_mean + (1 - momentum) * x.mean(0)
    std = np.sqrt(x.var(0) + eps)
    x_hat = (x - x.mean(0)) / std
    return gamma * x_hat + beta, (x_hat, gamma, std)


def batchnorm_backward(dout, cache):
    x_hat, gamma, std = cache
    dx = gamma / std * (dout - dout.mean(0) - x_hat * (dout * x_hat).mean(0))
    return dx, (dout * x_hat).sum(0), dout.sum(0)


@pytest.mark.parametrize(
    "config",
    [{"mode": "train"}, {"mode": "train", "momentum": 0.9, "running_mean": np.zeros(4)}],
    ids=["bare", "with state"],
)
def test_a_course_batch_norm_passes_and_its_config_is_untouched(config):
    keys = list(config)
    report = check(
        Manual.from_cache(batchnorm_forward, batchnorm_backward), (X, GAMMA, BETA, config)
    )
    assert {"x", "gamma", "beta"} <= set(report.checked)
    assert list(config) == keys


def test_an_eps_in_the_config_is_excluded_by_the_wrt_that_the_report_prints():
    subject = Manual.from_cache(batchnorm_forward, batchnorm_backward)
    inputs = X, GAMMA, BETA, {"mode": "train", "eps": 1e-5}
    report = check(subject, inputs, raise_exception=False)

    assert not report.findings
    assert report or "wrt=['x', 'gamma', 'beta']" in report.next_step.replace('"', "'")
    assert check(subject, inputs, wrt=["x", "gamma", "beta"])


def test_a_batch_norm_that_treats_its_statistics_as_constants_fails():
    def backward(dout, cache):
        return dout * cache[1] / cache[2], *batchnorm_backward(dout, cache)[1:]

    with pytest.raises(GradcheckError, match="gradient for `x` is wrong"):
        check(Manual.from_cache(batchnorm_forward, backward), (X, GAMMA, BETA, {"mode": "train"}))


def test_a_layer_that_updates_its_weights_passes():
    class FullyConnected:
        def __init__(self):
            self.weights, self.bias = W.copy(), np.zeros((1, 3))

        def forward(self, input_data):
            self.input = input_data
            return self.input @ self.weights + self.bias

        def backward(self, output_error, learning_rate):
            input_error = output_error @ self.weights.T
            self.weights -= learning_rate * self.input.T @ output_error
            self.bias -= learning_rate * output_error.sum(0)
            return input_error

    report = check(Manual.from_object(FullyConnected()), (X,))
    assert report.checked == ("input_data", "weights", "bias")


def softmax_loss(params, x, labels, decay=2):
    logits = x @ params["W"] + params["b"]
    p = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    loss = -np.log(p[np.arange(len(x)), labels]).mean() + 0.01 * np.sum(params["W"] ** 2)
    dlogits = (p - np.eye(3)[labels]) / len(x)
    return loss, {"W": x.T @ dlogits + 0.01 * decay * params["W"], "b": dlogits.sum(0)}


def test_a_loss_that_returns_a_dict_of_gradients_is_judged():
    subject, params = Manual.from_value_and_grad(softmax_loss), {"W": W, "b": np.zeros(3)}
    assert check(subject, (params, X, LABELS), wrt=["params"]).checked == ("params.W", "params.b")
    with pytest.raises(GradcheckError, match=r"gradient for `params\.W` is wrong"):
        check(subject, (params, X, LABELS, 1), wrt=["params"])


def test_the_hessian_of_a_log_likelihood_is_judged():
    def chance(beta):
        return 1 / (1 + np.exp(-X @ beta))

    def score(beta):
        return X.T @ (LABELS % 2 - chance(beta))

    def hessian(beta):
        return -(X.T * chance(beta) * (1 - chance(beta))) @ X

    assert check(Manual.from_grad(score, hessian), (BETA,))
    with pytest.raises(GradcheckError, match="wrong sign"):
        check(Manual.from_grad(score, lambda beta: -hessian(beta)), (BETA,))


class Binarise(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.sign()

    @staticmethod
    def backward(ctx, dy):
        return dy * (ctx.saved_tensors[0].abs() <= 1)


def test_a_straight_through_estimator_is_judged_against_its_surrogate():
    x = torch.tensor(X, dtype=torch.float32)
    assert check(Binarise, (x,), against=Surrogate(lambda x: x.clamp(-1, 1)))
    with pytest.raises(GradcheckError, match="gradient for `x` is wrong"):
        check(Binarise, (x,), against=Surrogate(lambda x: x))


@pytest.mark.parametrize("twin", [None, lambda x: x.clamp(-1, 1)], ids=["alone", "plain twin"])
def test_a_straight_through_estimator_without_a_surrogate_is_pointed_to_one(twin):
    with pytest.raises(GradcheckError, match="Surrogate"):
        check(Binarise, (torch.tensor(X),), against=twin)


def test_a_transformer_layer_with_dropout_passes_in_float32():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        layer = torch.nn.TransformerEncoderLayer(8, 2, dim_feedforward=16, dropout=0.1)
        report = check(layer, (torch.randn(5, 2, 8),))
    assert set(report.checked) == {"src", *dict(layer.named_parameters())}
    assert report.resolution < 1e-2
