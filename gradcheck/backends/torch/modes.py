"""Ways of listening to the operations that a subject runs.

Dispatch modes reach into a hand-written backward pass, which function modes do not. Torch documents
them under this private module.
"""

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from gradcheck.backends import layouts
from gradcheck.core import trees

_ALLOCATORS = ("empty", "zeros", "ones", "full", "new_", "clone")


class Communicates(Exception):
    """The subject was about to wait for other processes."""


class _Mode(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # else the first operation imports Dynamo, which takes seconds

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.before(op)
        return self.after(op, op(*args, **(kwargs or {})))

    def before(self, op: Any) -> None:
        pass

    def after(self, op: Any, result: Any) -> Any:
        return result


class Census(_Mode):
    """Collects the dtypes of the results, and whether any operation draws random numbers."""

    def __init__(self) -> None:
        super().__init__()
        self.seen: set[torch.dtype] = set()
        self.draws = False

    def before(self, op: Any) -> None:
        self.draws |= (
            torch.Tag.nondeterministic_seeded in op.tags and "attention" not in op.__name__
        )

    def after(self, op: Any, result: Any) -> Any:
        self.seen |= {v.dtype for _, v in trees.leaves(result, "") if isinstance(v, torch.Tensor)}
        return result


class Alone(_Mode):
    """Stops a collective before it starts."""

    def before(self, op: Any) -> None:
        if "c10d" in op.namespace:
            raise Communicates(str(op))


class Roomy(_Mode):
    """Leaves room behind fresh tensors, for a kernel that writes them with its input's strides."""

    def after(self, op: Any, result: Any) -> Any:
        if not (op.__name__.startswith(_ALLOCATORS) and isinstance(result, torch.Tensor)):
            return result
        if (
            result.layout is not torch.strided
            or not result.numel()
            or type(result) is not torch.Tensor
        ):
            return result
        reach = 1 + sum(s * (n - 1) for s, n in zip(result.stride(), result.shape, strict=True))
        memory = result.new_zeros(layouts.roomy(reach))
        return memory.as_strided(result.shape, result.stride()).copy_(result).detach()


def is_distributed() -> bool:
    distributed = torch.distributed
    return distributed.is_available() and distributed.is_initialized()
