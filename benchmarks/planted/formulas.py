"""Smooth operations at ordinary inputs: the mistakes of a derivation."""

import torch

from benchmarks.planted import operations as ops
from benchmarks.planted.case import Case, Fault, case, edited, normal, operation, put

LINEAR = normal((5, 4), (3, 4), (3,))
LOGITS = edited(normal((6, 4)), ops.with_labels)
ROWS = edited(normal((4, 3)), lambda table: (table, torch.tensor([2, 0, 2, 1, 2])))
COMPLEX = normal((5,), (5,), dtype=torch.complex128)


def lookup(table, rows):
    return table[rows]


def routed(x):
    """An output, and an auxiliary loss that is a millionth of its size."""
    return x.tanh(), 1e-6 * x.square().mean()


def one_wrong_weight(dy, x, weight, bias):
    dx, dweight, dbias = ops.linear_backward(dy, x, weight, bias)
    return dx, put(dweight, (2, 1), dweight[2, 1] + 0.01 * dweight.abs().max()), dbias


def tanh_gelu_backward(dy, x):
    return torch.ops.aten.gelu_backward(dy, x, approximate="tanh")


def dropout(forgets_mask):
    class Dropout(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.mask = torch.rand(x.shape) < 0.5
            return 2 * x * ctx.mask

        @staticmethod
        def backward(ctx, dy):
            return 2 * dy * (torch.rand(dy.shape) < 0.5 if forgets_mask else ctx.mask)

    return lambda x: Dropout.apply(x)


def plain_dropout(x):
    return 2 * x * (torch.rand(x.shape) < 0.5)


CASES = [
    case("linear", ops.linear, ops.linear_backward, LINEAR),
    case("softmax", ops.softmax, ops.softmax_backward, normal((8, 64))),
    case("layer norm", ops.layer_norm, ops.layer_norm_backward, normal((3, 6))),
    case("cross-entropy", ops.cross_entropy, ops.cross_entropy_backward, LOGITS),
    case(
        "lookup of repeated rows",
        lookup,
        lambda dy, table, rows: torch.zeros_like(table).index_add(0, rows, dy),
        ROWS,
    ),
    case(
        "complex product",
        lambda a, b: a * b,
        lambda dy, a, b: (dy * b.conj(), dy * a.conj()),
        COMPLEX,
    ),
    case(
        "auxiliary loss",
        routed,
        lambda dy, daux, x: ops.tanh_backward(dy, x) + daux * 2e-6 * x / x.numel(),
        normal((4, 5)),
    ),
    case("cube, twice", lambda x: x**3, lambda dy, x: 3 * dy * x**2, normal((6,)), order=2),
    case("softmax, twice", ops.softmax, ops.softmax_backward, normal((2, 5)), order=2),
    Case("dropout", dropout(forgets_mask=False), normal((6, 8)), plain_dropout),
    case(
        "difference without its minus",
        lambda a, b: a - b,
        lambda dy, a, b: (dy, dy),
        normal((6,), (6,)),
        Fault("b", "sign"),
    ),
    case(
        "bias averaged over the batch",
        ops.linear,
        lambda dy, x, weight, bias: (dy @ weight, dy.T @ x, dy.mean(0)),
        LINEAR,
        Fault("bias", "scale"),
    ),
    case(
        "weight of the wrong shape",
        ops.linear,
        lambda dy, x, weight, bias: (dy @ weight, x.T @ dy, dy.sum(0)),
        LINEAR,
        Fault("weight", "shape"),
    ),
    case(
        "square weight transposed",
        ops.linear,
        lambda dy, x, weight, bias: (dy @ weight, x.T @ dy, dy.sum(0)),
        normal((5, 4), (4, 4), (4,)),
        Fault("weight", "transpose"),
    ),
    case(
        "factors swapped",
        lambda a, b: a * b,
        lambda dy, a, b: (dy * a, dy * b),
        normal((6,), (6,)),
        Fault("a", "swapped"),
    ),
    case(
        "softmax with no gradient",
        ops.softmax,
        lambda dy, x: torch.zeros_like(x),
        normal((8, 64)),
        Fault("x", "zero"),
    ),
    case(
        "tanh ignoring its upstream",
        ops.tanh,
        lambda dy, x: 1 - x.tanh() ** 2,
        normal((3, 4)),
        Fault("x", "upstream-ignored"),
    ),
    case(
        "loss ignoring its upstream",
        ops.cross_entropy,
        lambda dy, logits, labels: ops.cross_entropy_backward(1, logits, labels),
        LOGITS,
        Fault("logits", "upstream-ignored"),
    ),
    case(
        "lookup overwriting repeated rows",
        lookup,
        lambda dy, table, rows: put(torch.zeros_like(table), rows, dy),
        ROWS,
        Fault("table", "no-accumulate"),
    ),
    case(
        "square with clipping",
        lambda x: x.square(),
        lambda dy, x: (2 * x * dy).clamp(-5, 5),
        normal((40,), scale=3),
        Fault("x", "clipped"),
    ),
    case("one wrong weight", ops.linear, one_wrong_weight, LINEAR, Fault("weight", None, (2, 1))),
    case(
        "softmax with its diagonal alone",
        ops.softmax,
        lambda dy, x: dy * x.softmax(-1) * (1 - x.softmax(-1)),
        normal((3, 5)),
        Fault("x", "mismatch"),
    ),
    case(
        "layer norm without its eps",
        ops.layer_norm,
        lambda dy, x: ops.layer_norm_backward(dy, x, eps=0),
        normal((3, 6)),
        Fault("x", None),
    ),
    case(
        "exact gelu with the tanh gradient",
        lambda x: torch.nn.functional.gelu(x),
        tanh_gelu_backward,
        normal((12,)),
        Fault("x", "mismatch"),
    ),
    case(
        "complex product without conjugates",
        lambda a, b: a * b,
        lambda dy, a, b: (dy * b, dy * a.conj()),
        COMPLEX,
        Fault("a", None),
    ),
    case(
        "auxiliary loss dropped",
        routed,
        lambda dy, daux, x: ops.tanh_backward(dy, x),
        normal((4, 5)),
        Fault("x", None),
    ),
    case(
        "cube detached, twice",
        lambda x: x**3,
        lambda dy, x: 3 * dy * x.detach() ** 2,
        normal((6,)),
        Fault("x", "zero"),
        order=2,
    ),
    Case(
        "dropout with a fresh mask",
        dropout(forgets_mask=True),
        normal((6, 8)),
        plain_dropout,
        Fault("x", None),
    ),
    Case(
        "variance over n for n - 1",
        operation(lambda x: x.var(correction=0), lambda dy, x: dy * 2 * (x - x.mean()) / len(x)),
        normal((7,)),
        lambda x: x.var(),
        Fault("output", "forward"),
        needs_twin=True,
    ),
]
