"""Right formulas that mishandle memory, beside ones that only look as if they did."""

import torch

from benchmarks.planted import operations as ops
from benchmarks.planted.case import Case, Fault, case, normal

MATRIX = normal((4, 6))


def as_if_contiguous(tensor):
    """What a kernel sees that takes the data pointer and ignores the strides."""
    memory = tensor.new_empty(0).set_(tensor.untyped_storage())[tensor.storage_offset() :]
    return memory[torch.arange(tensor.numel()) % len(memory)].view(tensor.shape)


def fills_rows(count):
    def backward(dy, x):
        dx = torch.empty_like(x)
        dx[:count] = ops.tanh_backward(dy, x)[:count]
        return dx

    return backward


def refuses_strides(x):
    if not x.is_contiguous():
        raise RuntimeError("x must be contiguous")
    return x.tanh()


def reuses_input(dy, x):
    dx = ops.tanh_backward(dy, x)
    return x.data.copy_(dx).clone()


def reuses_upstream(dy, x):
    dy = dy.contiguous()
    dy.data.mul_(1 - x.tanh() ** 2)
    return dy


class ExpInPlace(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.mark_dirty(x.exp_())
        ctx.save_for_backward(x)
        return x

    @staticmethod
    def backward(ctx, dy):
        return dy * ctx.saved_tensors[0]


CASES = [
    case("empty buffer filled", ops.tanh, fills_rows(4), MATRIX),
    case("strides refused", refuses_strides, ops.tanh_backward, MATRIX, twin=ops.tanh),
    case("upstream handed back", lambda a, b: a + b, lambda dy, a, b: (dy, dy), normal((5,), (5,))),
    Case("declared in place", lambda x: ExpInPlace.apply(x * 1), MATRIX, lambda x: x.exp()),
    case("last row never written", ops.tanh, fills_rows(3), MATRIX, Fault("x", "non-finite")),
    case(
        "strides of the upstream ignored",
        ops.tanh,
        lambda dy, x: ops.tanh_backward(as_if_contiguous(dy), x),
        MATRIX,
        Fault("x", "layout"),
    ),
    case(
        "strides of the input ignored",
        ops.tanh,
        lambda dy, x: ops.tanh_backward(dy, as_if_contiguous(x)),
        MATRIX,
        Fault("x", "layout"),
    ),
    case("input overwritten", ops.tanh, reuses_input, MATRIX, Fault("x", "mutates-input")),
    case(
        "upstream overwritten",
        ops.tanh,
        reuses_upstream,
        MATRIX,
        Fault("upstream", "mutates-input"),
    ),
]
