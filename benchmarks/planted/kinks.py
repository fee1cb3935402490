"""Inputs that sit exactly on a kink or a tie, with valid and invalid choices of slope."""

import torch
from torch.nn import functional

from benchmarks.planted.case import Fault, case, edited, normal, put

ONE_ZERO = edited(normal((3, 4)), lambda x: put(x, (1, 2), 0))
MANY_ZEROS = edited(normal((3, 4)), lambda x: put(x, (slice(None), slice(0, 4, 2)), 0))
ON_THE_BOUNDS = edited(normal((8,)), lambda x: put(put(x, 2, 1), 5, -1))
TIED_MAXIMA = edited(normal((3, 5)), lambda x: put(x, (1, slice(1, 4)), 6))
TIED_MEDIAN = edited(normal((7,)), lambda x: x[0] + torch.tensor([3, 0, -2, 0, 0, 1, -1]))
FLAT_PATCH = edited(normal((1, 4, 4)), lambda x: put(x, (0, slice(2), slice(2)), 0.5))
ZERO_ROW = edited(normal((3, 4)), lambda x: put(x, 1, 0))
EQUAL_PAIR = edited(normal((6,), (6,)), lambda a, b: (a, put(b, 3, a[3])))


def relu(x):
    return x.relu()


def row_max(x):
    return x.amax(-1)


def is_max(x):
    return x == x.amax(-1, keepdim=True)


def scatter(dy, x, places):
    return torch.zeros_like(x).scatter(-1, places, dy)


def pool(x):
    return functional.max_pool2d(x, 2)


def spread(y):
    return y.repeat_interleave(2, -1).repeat_interleave(2, -2)


def pool_sharing_ties(dy, x):
    winners = (x == spread(pool(x))).to(x.dtype)
    return winners * spread(dy / (4 * functional.avg_pool2d(winners, 2)))


def row_norm(x):
    return x.norm(dim=-1)


def row_norm_backward(dy, x):
    return dy[:, None] * x / x.norm(dim=-1, keepdim=True)


def others(x):
    """For each entry, the product of the rest of its row."""
    return torch.where(torch.eye(x.shape[-1], dtype=torch.bool), 1, x[:, None]).prod(-1)


CASES = [
    case("relu, 0 at zero", relu, lambda dy, x: dy * (x > 0), MANY_ZEROS),
    case("relu, 1 at zero", relu, lambda dy, x: dy * (x >= 0), MANY_ZEROS),
    case("abs, 1 at zero", lambda x: x.abs(), lambda dy, x: dy.where(x >= 0, -dy), ONE_ZERO),
    case(
        "clamp, 0 on its bounds",
        lambda x: x.clamp(-1, 1),
        lambda dy, x: dy * (x.abs() < 1),
        ON_THE_BOUNDS,
    ),
    case(
        "relu just off zero",
        relu,
        lambda dy, x: dy * (x > 0),
        edited(normal((3, 4)), lambda x: put(x, 1, 1e-9 * x[1])),
    ),
    case(
        "max, first of a tie",
        row_max,
        lambda dy, x: scatter(dy[:, None], x, x.argmax(-1, keepdim=True)),
        TIED_MAXIMA,
    ),
    case("max-pool, tie shared", pool, pool_sharing_ties, FLAT_PATCH),
    case(
        "sort, tie reversed",
        lambda x: x.sort().values,
        lambda dy, x: scatter(dy, x, x.argsort(descending=True, stable=True).flip(-1)),
        TIED_MAXIMA,
    ),
    case(
        "median, last of a tie",
        lambda x: x.median(),
        lambda dy, x: put(torch.zeros_like(x), (x == x.median()).nonzero()[-1], dy),
        TIED_MEDIAN,
    ),
    case(
        "top-k, tie at the cut",
        lambda x: x.topk(2).values,
        lambda dy, x: scatter(dy, x, x.argsort(stable=True).flip(-1)[:, :2]),
        TIED_MAXIMA,
    ),
    case(
        "norm, 0 at zero",
        row_norm,
        lambda dy, x: row_norm_backward(dy, x).nan_to_num(0),
        ZERO_ROW,
    ),
    case(
        "product at a zero", lambda x: x.prod(-1), lambda dy, x: dy[:, None] * others(x), ONE_ZERO
    ),
    case(
        "relu, 2 at zero",
        relu,
        lambda dy, x: dy * ((x > 0) + 2 * (x == 0)),
        ONE_ZERO,
        Fault("x", None, (1, 2)),
    ),
    case(
        "abs, 0/0 at zero",
        lambda x: x.abs(),
        lambda dy, x: dy * x / x.abs(),
        ONE_ZERO,
        Fault("x", "non-finite", (1, 2)),
    ),
    case(
        "leaky relu, 0 at zero",
        lambda x: functional.leaky_relu(x, 0.2),
        lambda dy, x: dy * (x > 0) + 0.2 * dy * (x < 0),
        ONE_ZERO,
        Fault("x", None, (1, 2)),
    ),
    case(
        "clamp without its lower bound",
        lambda x: x.clamp(-1, 1),
        lambda dy, x: dy * (x <= 1),
        edited(ON_THE_BOUNDS, lambda x: put(x.clamp(min=-1), 6, -1.5)),
        Fault("x", None, (6,)),
    ),
    case(
        "max, tie credited in full",
        row_max,
        lambda dy, x: dy[:, None] * is_max(x),
        TIED_MAXIMA,
        Fault("x", None),
    ),
    case(
        "max-pool, tie credited in full",
        pool,
        lambda dy, x: spread(dy) * (x == spread(pool(x))),
        FLAT_PATCH,
        Fault("x", None),
    ),
    case(
        "median, tie credited in full",
        lambda x: x.median(),
        lambda dy, x: dy * (x == x.median()),
        TIED_MEDIAN,
        Fault("x", None),
    ),
    case(
        "maximum, tie credited to neither",
        lambda a, b: torch.maximum(a, b),
        lambda dy, a, b: (dy * (a > b), dy * (b > a)),
        EQUAL_PAIR,
        Fault("a", None, (3,)),
    ),
    case(
        "sort with the inverse permutation",
        lambda x: x.sort().values,
        lambda dy, x: dy.gather(-1, x.argsort()),
        normal((3, 7)),
        Fault("x", "mismatch"),
    ),
    case("norm, 0/0 at zero", row_norm, row_norm_backward, ZERO_ROW, Fault("x", "non-finite")),
    case(
        "product by division at a zero",
        lambda x: x.prod(-1),
        lambda dy, x: ((dy * x.prod(-1))[:, None] / x).nan_to_num(0),
        ONE_ZERO,
        Fault("x", None, (1, 2)),
    ),
]
