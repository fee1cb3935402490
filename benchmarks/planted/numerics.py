"""Low precision, extreme scales, masks and domain edges."""

import torch
from torch import bfloat16, float16, float32

from benchmarks.planted import operations as ops
from benchmarks.planted.case import Fault, case, edited, normal, put

NEAR_ZERO = edited(normal((6,)), lambda x: x.exp() * torch.logspace(-12, 2, 6, dtype=x.dtype))
SATURATED = edited(normal((8,)), lambda x: x + 40 * x.sign())


def masked(fill):
    return edited(normal((4, 6)), lambda x: put(x, (slice(None), slice(4, 6)), fill))


def nearly_singular(a, b):
    """A matrix whose singular values run from 1 to 1e-6."""
    u, _, vt = torch.linalg.svd(a)
    return u * torch.logspace(0, -6, len(a), dtype=a.dtype) @ vt, b


def solve(a, b):
    return torch.linalg.solve(a, b)


def solve_backward(dy, a, b):
    db = solve(a.T, dy)
    return -db.outer(solve(a, b)), db


def softplus(x):
    return torch.logaddexp(x, torch.zeros_like(x))


def one_pass_variance_backward(dy, x):
    """Of the standard deviation. E[x²] - E[x]² cancels when the mean dwarfs the spread."""
    variance = (x.square().mean() - x.mean().square()).clamp(min=1e-3)
    return dy * (x - x.mean()) / (len(x) * variance.sqrt())


def kernel(name, forward, backward, inputs, dtype, fault=None):
    """Takes one dtype only, and works in float32 inside."""
    backward = ops.through(float32, backward)
    return case(name, forward, backward, inputs, fault, only=dtype)


CASES = [
    case("float32 softmax", ops.softmax, ops.softmax_backward, normal((4, 9), dtype=float32)),
    case(
        "float16 linear",
        ops.linear,
        ops.linear_backward,
        normal((5, 4), (3, 4), (3,), dtype=float16),
    ),
    case(
        "bfloat16 cross-entropy",
        ops.cross_entropy,
        ops.cross_entropy_backward,
        edited(normal((6, 4), dtype=bfloat16), ops.with_labels),
    ),
    kernel(
        "float32-only layer norm",
        ops.layer_norm,
        ops.layer_norm_backward,
        normal((3, 8), dtype=float32),
        float32,
    ),
    kernel(
        "float16-only softmax",
        ops.softmax,
        ops.softmax_backward,
        normal((4, 8), dtype=float16),
        float16,
    ),
    kernel(
        "bfloat16-only tanh", ops.tanh, ops.tanh_backward, normal((4, 8), dtype=bfloat16), bfloat16
    ),
    case(
        "float32 inside float64",
        lambda x: x.float().softmax(-1).to(x.dtype),
        ops.through(float32, ops.softmax_backward),
        normal((4, 6)),
        twin=ops.softmax,
    ),
    case(
        "float16 inside float64",
        lambda x: x.half().tanh().to(x.dtype),
        lambda dy, x: ops.tanh_backward(dy, x.half().to(x.dtype)),
        normal((4, 6)),
    ),
    case("log near zero", lambda x: x.log(), lambda dy, x: dy / x, NEAR_ZERO),
    case(
        "arcsine near one",
        lambda x: x.asin(),
        lambda dy, x: dy / ((1 - x) * (1 + x)).sqrt(),
        edited(normal((6,)), lambda x: x.sign() * (1 - 1e-8 * x.exp())),
    ),
    case("softmax masked by -inf", ops.softmax, ops.softmax_backward, masked(-torch.inf)),
    case("softmax masked by -1e30", ops.softmax, ops.softmax_backward, masked(-1e30)),
    case("tiny cube", lambda x: x**3, lambda dy, x: 3 * dy * x**2, normal((6,), scale=1e-20)),
    case("huge cube", lambda x: x**3, lambda dy, x: 3 * dy * x**2, normal((6,), scale=1e20)),
    case("sine far out", lambda x: x.sin(), lambda dy, x: dy * x.cos(), normal((6,), shift=1e6)),
    case(
        "saturated textbook sigmoid",
        lambda x: x.sigmoid(),
        lambda dy, x: dy * x.sigmoid() * (1 - x.sigmoid()),
        SATURATED,
    ),
    case(
        "confident textbook cross-entropy",
        ops.cross_entropy,
        ops.cross_entropy_backward,
        edited(normal((4, 4)), lambda x: ops.with_labels(x + 45 * torch.eye(4))),
    ),
    case(
        "ill-conditioned solve",
        solve,
        solve_backward,
        edited(normal((4, 4), (4,)), nearly_singular),
    ),
    kernel(
        "float32-only layer norm, 1% off",
        ops.layer_norm,
        lambda dy, x: 1.01 * ops.layer_norm_backward(dy, x),
        normal((3, 8), dtype=float32),
        float32,
        Fault("x", "scale"),
    ),
    kernel(
        "float16-only softmax without its sum",
        ops.softmax,
        lambda dy, x: dy * x.softmax(-1),
        normal((4, 8), dtype=float16),
        float16,
        Fault("x", None),
    ),
    kernel(
        "bfloat16-only mean square, halved",
        lambda x: x.square().mean(),
        lambda dy, x: dy * x / x.numel(),
        normal((8, 16), dtype=bfloat16),
        bfloat16,
        Fault("x", "scale"),
    ),
    case(
        "float32 inside float64, 1% off",
        lambda x: x.float().softmax(-1).to(x.dtype),
        ops.through(float32, lambda dy, x: 1.01 * ops.softmax_backward(dy, x)),
        normal((4, 6)),
        Fault("x", "scale"),
        twin=ops.softmax,
    ),
    case(
        "float16 inside float64, square lost",
        lambda x: x.half().tanh().to(x.dtype),
        lambda dy, x: dy * (1 - x.half().tanh().to(x.dtype)),
        normal((4, 6)),
        Fault("x", None),
    ),
    case(
        "float32 deviation in one pass",
        lambda x: x.std(correction=0),
        one_pass_variance_backward,
        normal((16,), dtype=float32, shift=1e4),
        Fault("x", "precision"),
    ),
    case(
        "float32 softplus overflowing",
        softplus,
        lambda dy, x: dy * x.exp() / (1 + x.exp()),
        edited(normal((6,), dtype=float32), lambda x: put(x, 4, 100)),
        Fault("x", "non-finite", (4,)),
    ),
    case(
        "log with an eps in its backward alone",
        lambda x: x.log(),
        lambda dy, x: dy / (x + 1e-12),
        NEAR_ZERO,
        Fault("x", None),
    ),
    case(
        "logsumexp masked by -inf, 0 * inf",
        lambda x: x.logsumexp(-1),
        lambda dy, x: dy[:, None] * x.softmax(-1) + 0 * x,
        masked(-torch.inf),
        Fault("x", "non-finite"),
    ),
    case(
        "softmax masked by -1e30, negated",
        ops.softmax,
        lambda dy, x: -ops.softmax_backward(dy, x),
        masked(-1e30),
        Fault("x", "sign"),
    ),
    case(
        "tiny cube without its 3",
        lambda x: x**3,
        lambda dy, x: dy * x**2,
        normal((6,), scale=1e-20),
        Fault("x", "scale"),
    ),
    case(
        "huge cube, 0.01% off",
        lambda x: x**3,
        lambda dy, x: 3.0003 * dy * x**2,
        normal((6,), scale=1e20),
        Fault("x", "scale"),
    ),
    case(
        "ill-conditioned solve without its minus",
        solve,
        lambda dy, a, b: (-solve_backward(dy, a, b)[0], solve(a.T, dy)),
        edited(normal((4, 4), (4,)), nearly_singular),
        Fault("a", "sign"),
    ),
]
