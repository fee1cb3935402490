"""Right forward and backward passes that several cases share."""

import torch


def linear(x, weight, bias):
    return x @ weight.T + bias


def linear_backward(dy, x, weight, bias):
    return dy @ weight, dy.T @ x, dy.sum(0)


def softmax(x):
    return x.softmax(-1)


def softmax_backward(dy, x):
    y = x.softmax(-1)
    return y * (dy - (dy * y).sum(-1, keepdim=True))


def tanh(x):
    return x.tanh()


def tanh_backward(dy, x):
    return dy * (1 - x.tanh() ** 2)


def layer_norm(x):
    centred = x - x.mean(-1, keepdim=True)
    return centred * (centred.square().mean(-1, keepdim=True) + 1e-5).rsqrt()


def layer_norm_backward(dy, x, eps=1e-5):
    centred = x - x.mean(-1, keepdim=True)
    scale = (centred.square().mean(-1, keepdim=True) + eps).rsqrt()
    y = centred * scale
    return scale * (dy - dy.mean(-1, keepdim=True) - y * (dy * y).mean(-1, keepdim=True))


def cross_entropy(logits, labels):
    return -logits.log_softmax(-1).gather(1, labels[:, None]).mean()


def cross_entropy_backward(dy, logits, labels):
    one_hot = torch.nn.functional.one_hot(labels, logits.shape[1])
    return dy * (logits.softmax(-1) - one_hot) / len(logits)


def with_labels(logits):
    return logits, torch.arange(len(logits)) % logits.shape[1]


def through(dtype, function):
    """The function computed in `dtype`, and returned in the dtype of its first argument."""
    return lambda *values: function(*(value.to(dtype) for value in values)).to(values[0].dtype)
