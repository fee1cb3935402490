"""Writes an example as code. A seed alone would not bring it back in another program."""

import math
from typing import Any

import numpy as np

from gradcheck.backends import arrays, framework_of
from gradcheck.core import trees

_MOST_ENTRIES = 100
_IMPORTS = {
    " np.": "import numpy as np\n",
    "jnp.": "import jax.numpy as jnp\n",
    "torch.": "import torch\n",
}


def as_code(inputs: Any, parameters: Any, keywords: dict[str, str]) -> str:
    """A call of `check` on these inputs, in which `subject` stands for the caller's."""
    lines = [f"inputs = {_written('inputs', inputs)}"]
    if parameters:
        lines += [
            f"parameters = {_written('parameters', parameters)}",
            "subject.load_state_dict(parameters, strict=False)",
        ]
    options = "".join(f", {name}={value}" for name, value in keywords.items())
    body = "\n".join([*lines, f"check(subject, inputs{options})"])
    head = "".join(line for mark, line in _IMPORTS.items() if mark in body.replace("[", " "))
    return f"{head}from gradcheck import check\n{body}"


def _written(name: str, values: Any) -> str:
    """Literals, unless they are too many to read."""
    shapes = [
        spec.shape for _, value in trees.leaves(values, "") if (spec := arrays.spec_of(value))
    ]
    if sum(map(math.prod, shapes)) > _MOST_ENTRIES:
        return f'report.figures["{name}"]  # of shapes {", ".join(map(str, shapes))}'
    named = isinstance(values, dict)
    items = values.items() if named else enumerate(values)
    lines = [f"    {f'{key!r}: ' * named}{trees.mapped(_leaf, value)!r}," for key, value in items]
    opening, closing = "{}" if named else "()"
    return "\n".join([opening, *lines, closing])


class _Code(str):
    def __repr__(self) -> str:
        return str(self)


def _leaf(value: Any) -> Any:
    spec, framework = arrays.spec_of(value), framework_of(value)
    if spec is None or isinstance(value, np.generic):
        return value
    numbers = _numbers(arrays.to_numpy(value))
    if isinstance(value, float | complex):
        return numbers
    empty = "" if all(spec.shape) else f".reshape{spec.shape}"
    if framework == "torch":
        device = "" if value.is_cpu else f", device={str(value.device)!r}"
        return _Code(f"torch.tensor({numbers!r}, dtype=torch.{spec.dtype}{device}){empty}")
    plain = framework == "numpy" and spec.dtype in ("float64", "int64", "complex128") and not empty
    module = "np" if framework == "numpy" else "jnp"
    return _Code(f"{module}.array({numbers!r}{f', dtype={spec.dtype!r}' * (not plain)}){empty}")


def _numbers(array: Any) -> Any:
    """Nested lists of the shortest numbers that read back exactly."""
    if array.ndim:
        return [_numbers(row) for row in array]
    if array.dtype.kind not in "fc":
        return array.item()
    kind = float if array.dtype.kind == "f" else complex
    return kind(str(array)) if np.isfinite(array) else _Code(f"{kind.__name__}({str(array)!r})")
