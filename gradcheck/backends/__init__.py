"""The only code that knows a framework. None is imported unless the caller has imported it.

Each module supplies `spec`, `numbers`, `build` and `adopt` for its arrays and, if it can
differentiate, an `Autodiff` operator.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

FRAMEWORKS = {"torch": "Tensor", "jax": "Array"}
"""Each framework, and its name for an array."""

_by_type: dict[type, ModuleType] = {}


def backend(name: str) -> ModuleType:
    return sys.modules.get(f"{__name__}.{name}") or import_module(f"{__name__}.{name}")


def loaded() -> list[str]:
    return [name for name in FRAMEWORKS if name in sys.modules]


def framework_of(value: Any) -> str:
    """That of an array. Anything else counts as NumPy's."""
    for name in loaded():
        if isinstance(value, getattr(sys.modules[name], FRAMEWORKS[name])):
            return name
    return "numpy"


def backend_of(value: Any) -> ModuleType:
    if (found := _by_type.get(type(value))) is None:
        found = _by_type[type(value)] = backend(framework_of(value))
    return found
