"""What the drawn numbers become: arrays of which framework, dtype and device."""

import sys
from typing import Any, NamedTuple

import numpy as np

from gradcheck.backends import arrays, backend, framework_of, loaded
from gradcheck.core import trees
from gradcheck.core.policy import PRECISION
from gradcheck.manual.conventions import Manual


class Target(NamedTuple):
    dtype: str
    framework: str = "numpy"
    device: Any = None

    @classmethod
    def of(cls, dtype: Any, framework: str = "numpy", device: Any = None) -> Target:
        """A dtype of torch or JAX asks for that framework's arrays."""
        owner = type(dtype).__module__.partition(".")[0]
        framework = owner if owner in loaded() else framework
        name = str(dtype).removeprefix("torch.")
        if name not in PRECISION:
            name = np.dtype(dtype).name if isinstance(dtype, type | np.dtype) else repr(dtype)
        if name not in PRECISION or (name in ("bfloat16", "complex32") and framework == "numpy"):
            raise ValueError(
                f"dtype: expected a float or complex dtype of NumPy, torch or JAX, got {name}"
            )
        if device is not None and framework != "torch":
            raise ValueError(
                f"device: only tensors can be drawn on {device!r}; pass a dtype of torch"
            )
        return cls(name, framework, device)

    def make(self, value: Any, drawn_by_us: bool) -> Any:
        if not isinstance(value, np.ndarray) or value.dtype.kind not in "biufc":
            return value
        if not drawn_by_us and self.framework == "numpy":
            return value
        dtype = value.dtype.name
        if value.dtype.kind == "f":
            dtype = PRECISION[self.dtype].name
        elif value.dtype.kind == "c" and self.dtype[0] == "c":
            dtype = self.dtype
        adopted = backend(self.framework).adopt(np.array(value), self.device)
        return arrays.build(adopted, None, dtype if dtype in PRECISION else "", "contiguous")


def targets_for(subject: Any, dtype: Any, device: Any) -> list[Target]:
    """Those that the subject may take, the likeliest first."""
    if isinstance(subject, Manual):
        return [Target.of("float64" if dtype is None else dtype, device=device)]
    parameters: Any = getattr(getattr(subject, "__self__", subject), "parameters", list)()
    held = [*parameters, *(value for _, value in trees.leaves(subject, ""))]
    floats = (value for value in held if framework_of(value) != "numpy")
    if (first := next((v for v in floats if arrays.dtype_name(v) in PRECISION), None)) is not None:
        framework = framework_of(first)
        device = first.device if device is None and framework == "torch" else device
        return [Target.of(arrays.dtype_name(first) if dtype is None else dtype, framework, device)]
    frameworks = loaded()[: 1 if device is not None else None]
    return list(
        dict.fromkeys(
            Target.of(_widest(name) if dtype is None else dtype, name, device)
            for name in frameworks
        )
    )


def _widest(framework: str) -> str:
    return (
        "float32"
        if framework == "jax" and not sys.modules["jax"].config.jax_enable_x64
        else "float64"
    )
