"""What an entry of the catalogue holds, and the shorthand that builds one."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field

import torch


@dataclass(frozen=True)
class Fault:
    input: str
    kind: str | None
    """None where more than one name for the mistake would be fair."""
    index: tuple[int, ...] | None = None
    """Given where a single entry is wrong."""


@dataclass(frozen=True)
class Case:
    name: str
    subject: Callable
    inputs: Callable
    """From a seed to a tuple, in which the tensors to differentiate require grad."""
    twin: Callable | None = None
    fault: Fault | None = None
    """None for a right backward pass."""
    options: dict = field(default_factory=dict)
    needs_twin: bool = False
    """The fault is in the forward pass, which only a twin can show."""


def operation(forward, backward, only=None):
    """`forward(*inputs)` and `backward(*upstream, *inputs)` as an `autograd.Function`.

    With `only`, it refuses every other dtype, as a compiled kernel does.
    """

    class Operation(torch.autograd.Function):
        @staticmethod
        def forward(ctx, *inputs):
            if only and inputs[0].dtype != only:
                raise TypeError(f"this kernel takes {only}, not {inputs[0].dtype}")
            ctx.save_for_backward(*inputs)
            return forward(*inputs)

        @staticmethod
        def backward(ctx, *upstream):
            inputs = ctx.saved_tensors
            gradients = backward(*upstream, *inputs)
            gradients = gradients if isinstance(gradients, tuple) else (gradients,)
            return gradients + (None,) * (len(inputs) - len(gradients))

    @functools.wraps(forward)
    def apply(*inputs):
        return Operation.apply(*inputs)

    return apply


def case(name, forward, backward, inputs, fault=None, *, only=None, twin=None, **options):
    """A case whose twin, unless one is given, is its own forward pass under autograd."""
    return Case(name, operation(forward, backward, only), inputs, twin or forward, fault, options)


def normal(*shapes, dtype=torch.float64, scale=1.0, shift=0.0):
    """A factory of one Gaussian tensor for each shape."""

    def inputs(seed):
        generator = torch.Generator().manual_seed(seed)
        wide = torch.complex128 if dtype.is_complex else torch.float64
        draws = (torch.randn(shape, dtype=wide, generator=generator) for shape in shapes)
        return tuple((draw * scale + shift).to(dtype).requires_grad_() for draw in draws)

    return inputs


def edited(factory, edit):
    """The factory's inputs, passed through `edit`."""

    def inputs(seed):
        values = edit(*(value.detach() for value in factory(seed)))
        values = values if isinstance(values, tuple) else (values,)
        return tuple(value.requires_grad_(value.is_floating_point()) for value in values)

    return inputs


def put(x, index, value):
    """A copy of `x` with `x[index] = value`."""
    x = x.clone()
    x[index] = value
    return x
