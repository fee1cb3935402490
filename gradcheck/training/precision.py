"""Finding the coarsest precision that a run computes in, without looking at the gap."""

import sys
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradcheck.training import policy
from gradcheck.training.values import EPS, Value

HALF = ("float16", "bfloat16")
_CONVERSIONS = ("copy", "to", "type_as")
_NAMES = {name: name for name in EPS} | {"tf32": "float16"}  # the same ten bits of fraction


@dataclass
class Precision:
    dtype: str = "float64"
    source: str = "the values' dtype"
    """How it is known, to complete "judged in bfloat16, ..."."""
    update: str | None = None
    """The 16-bit dtype of matrix products outside the model, as in Muon's update."""
    declared: bool = False

    @classmethod
    def of(cls, declared: Any) -> Precision:
        """From the argument `precision`: None, a name, or a dtype of any framework."""
        if declared is None:
            return cls()
        name = getattr(declared, "__name__", str(declared)).removeprefix("torch.")
        if name not in _NAMES:
            raise ValueError(f"precision must be one of {', '.join(_NAMES)}, but is {declared!r}.")
        return cls(_NAMES[name], "as declared", declared=True)

    @property
    def eps(self) -> float:
        return EPS[self.dtype]

    @property
    def half(self) -> bool:
        return self.dtype in HALF

    def include(self, dtype: str, source: str) -> None:
        """The coarsest precision counts, since whatever it touches passes its rounding on."""
        if EPS[dtype] > self.eps and not self.declared:
            self.dtype, self.source = dtype, source


def observing(precision: Precision) -> AbstractContextManager[Any]:
    """A context that takes note of the dtypes that torch computes in.

    Building a model or its data in one dtype and converting it is no computing, so an operation
    counts only once a gradient flows through it, or if it combines two tensors in 16 bits.
    """
    torch: Any = sys.modules.get("torch")
    if torch is None or precision.declared:
        return nullcontext()
    dtypes, source = {getattr(torch, name): name for name in EPS}, "seen in the first step"

    class Observer(torch.overrides.TorchFunctionMode):
        after_backward = False

        def __torch_function__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
            result = op(*args, **(kwargs or {}))
            if not torch.compiler.is_compiling():
                name = getattr(op, "__name__", "").strip("_")
                self.after_backward |= name in ("backward", "grad")
                if isinstance(result, torch.Tensor) and result.dtype in dtypes:
                    self.note(name, args, result)
            return result

        def note(self, name: str, arguments: Any, result: Any) -> None:
            dtype, device = dtypes[result.dtype], result.device.type
            cast = torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)
            if result.grad_fn is not None:
                # Compiled code hides its operations, but those around it show the autocast.
                if cast and dtype == "float32":
                    dtype = dtypes[torch.get_autocast_dtype(device)]
                if EPS[dtype] > precision.eps:
                    result.register_hook(lambda _: precision.include(dtype, source))
            elif dtype in HALF and name not in _CONVERSIONS:
                if self.after_backward and not cast and name.endswith(("mm", "matmul")):
                    precision.update = dtype
                elif not self.after_backward and sum(map(torch.is_tensor, arguments)) > 1:
                    precision.include(dtype, source)

    return Observer()


def rounded_to(value: Value, known: str) -> str | None:
    """The dtype that these numbers were last rounded to, which `.item()` or `.float()` hides.

    Exact numbers, such as 3 and 0.25, are short as well. They lie on one grid, whereas rounded
    numbers use all their bits however small they are. Less proof will do for a dtype that the run
    is `known` to compute in.
    """
    if value.dtype is None or value.dtype in HALF:
        return value.dtype
    numbers = value.array.real.ravel()[: policy.SAMPLE].astype(float)
    numbers = np.unique(np.abs(numbers[np.isfinite(numbers) & (numbers != 0)]))
    if not (numbers % 1).any():
        return value.dtype
    fractions, exponents = np.frexp(numbers)

    def fits(dtype: str) -> bool:
        return not (np.ldexp(fractions, 1) / EPS[dtype] % 1).any()

    small = exponents < exponents.max() - 1
    for dtype in reversed(HALF):
        last_bit_set = fractions / EPS[dtype] % 1 != 0
        telling = np.count_nonzero(last_bit_set & small) >= policy.TELLING_BITS
        if fits(dtype) and (telling or dtype == known):
            return dtype
    return "float32" if fits("float32") and not fits("float16") else value.dtype
