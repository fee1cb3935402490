"""Turns what the caller passed into an operator, and refuses a wrong call."""

import operator
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from gradcheck.backends import backend, framework_of, loaded
from gradcheck.backends.arguments import Arguments, WrongType, Wrt, name_of
from gradcheck.backends.bound import Bound
from gradcheck.backends.session import Session
from gradcheck.backends.twins import Surrogate, Twin
from gradcheck.core import trees
from gradcheck.manual.conventions import Manual
from gradcheck.manual.operator import ByHand

_WRAP = "For NumPy code, pass Manual(forward, backward)."


def validate(subject: Any, against: Any, seed: Any) -> int:
    """Returns the seed as an int."""
    if not isinstance(subject, Manual):
        if not callable(subject):
            raise TypeError(
                "subject: expected a function of torch or JAX, an autograd.Function, a module or a"
                f" Manual, got {type(subject).__name__}. For a layer object, use"
                " Manual.from_object(layer)."
            )
        if isinstance(subject, type) and not hasattr(subject, "setup_context"):
            raise TypeError(f"subject: got the class {subject.__name__}; pass an instance of it")
        if not loaded():
            raise TypeError(
                "subject: a plain function is differentiated by torch or JAX, and neither is"
                f" imported. {_WRAP}"
            )
    twin = against
    while isinstance(twin, Surrogate | Twin):
        twin = twin.twin
    if against is not None and not (callable(twin) or isinstance(twin, Manual)):
        raise TypeError(
            f"against: expected a function, a module or a Manual, got {type(twin).__name__}"
        )
    if isinstance(seed, bool) or not hasattr(seed, "__index__"):
        raise TypeError(f"seed: expected a whole number, got {seed!r}")
    if seed < 0:
        raise ValueError(f"seed: expected 0 or more, got {seed}")
    return operator.index(seed)


def bind(code: Any, inputs: Any, wrt: Wrt, session: Session, options: Iterable[int] = ()) -> Bound:
    """The inputs at the positions in `options` are differentiated only if `wrt` names them."""
    __tracebackhide__ = True
    if isinstance(code, Manual):
        return ByHand.bind(code, inputs, wrt, session, options)
    bound: Bound = backend(_framework(code, inputs)).Autodiff.bind(
        code, inputs, wrt, session, options
    )
    return bound


def subject_name(code: Any) -> str:
    return code.name if isinstance(code, Manual) else name_of(code)


def _framework(code: Any, inputs: Any) -> str:
    """That of the arrays that the code is given or holds."""
    if isinstance(inputs, tuple) and inputs and (name := framework_of(inputs[0])) != "numpy":
        return name
    arguments = Arguments(inputs, getattr(code, "forward", code))
    values = [leaf.value for leaf in arguments.leaves]
    for value in (*values, *(value for _, value in trees.leaves(code, ""))):
        if (name := framework_of(value)) != "numpy":
            return name
    if "jax" in sys.modules and _returns_jax(code, arguments):
        return "jax"
    if any(leaf.inexact and isinstance(leaf.value, np.ndarray) for leaf in arguments.leaves):
        raise WrongType(
            "inputs: got NumPy arrays for a subject that torch would differentiate."
            f" Pass tensors. {_WRAP}"
        )
    return loaded()[0]


def _returns_jax(code: Any, arguments: Arguments) -> bool:
    try:
        values = [np.copy(v) if isinstance(v, np.ndarray) else v for _, v, _ in arguments.leaves]
        outputs = trees.leaves(arguments.apply(code, values), "")
    except Exception:
        return False
    return any(framework_of(value) == "jax" for _, value in outputs)
