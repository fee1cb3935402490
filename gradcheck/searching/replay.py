"""Writes an example as code. A seed alone would not bring it back in another program."""

from __future__ import annotations

from typing import Any

import numpy as np

from gradcheck import arrays
from gradcheck.subject import trees


def as_code(inputs: Any, keywords: dict[str, str]) -> str:
    """A call of `check` on these inputs, in which `subject` stands for the caller's."""
    items = inputs.items() if isinstance(inputs, dict) else enumerate(inputs)
    named = isinstance(inputs, dict)
    lines = [f"    {f'{key!r}: ' * named}{_literal(value)}," for key, value in items]
    opening, closing = "{}" if named else "()"
    options = "".join(f", {name}={value}" for name, value in keywords.items())
    body = "\n".join([f"inputs = {opening}", *lines, closing, f"check(subject, inputs{options})"])
    imports = {"np.": "import numpy as np\n", "torch.": "import torch\n"}
    head = "".join(line for prefix, line in imports.items() if prefix in body)
    return f"{head}from gradcheck import check\n{body}"


class _Code(str):
    def __repr__(self) -> str:
        return str(self)


def _literal(value: Any) -> str:
    return repr(trees.rebuild(value, (_leaf(leaf) for _, leaf in trees.leaves(value, ""))))


def _leaf(value: Any) -> Any:
    form = arrays.form_of(value)
    if form is None or form.kind == "scalar":
        return value
    numbers = _numbers(arrays.to_numpy(value))
    if form.kind == "number":
        return numbers
    if form.kind == "array":
        plain = form.dtype in ("float64", "int64", "complex128")
        return _Code(f"np.array({numbers!r}{f', dtype={form.dtype!r}' * (not plain)})")
    device = "" if form.device is None else f", device={str(form.device)!r}"
    return _Code(f"torch.tensor({numbers!r}, dtype=torch.{form.dtype}{device})")


def _numbers(array: Any) -> Any:
    """Nested lists of the shortest numbers that read back exactly."""
    if array.ndim:
        return [_numbers(row) for row in array]
    if array.dtype.kind not in "fc":
        return array.item()
    kind = float if array.dtype.kind == "f" else complex
    return kind(str(array)) if np.isfinite(array) else _Code(f"{kind.__name__}({str(array)!r})")
