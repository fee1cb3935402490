"""Turns what the caller passed into a subject, and refuses a wrong call."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from gradcheck.subject.arguments import Wrt, name_of
from gradcheck.subject.base import Subject
from gradcheck.subject.isolation import Isolation
from gradcheck.subject.manual import Manual, ManualSubject


@dataclass(frozen=True)
class Surrogate:
    """A twin that lends its gradient alone: `against=Surrogate(lambda x: x.clamp(-1, 1))`.

    For a backward pass that is not the derivative of its forward pass on purpose, such as a
    straight-through estimator. The values of the two are not compared.
    """

    twin: Callable[..., Any]


def validate(subject: Any, against: Any, seed: Any) -> int:
    """Returns the seed as an int."""
    if not isinstance(subject, Manual):
        if not callable(subject):
            raise TypeError(
                "subject: expected a torch callable, an autograd.Function, an nn.Module or a"
                f" Manual, got {type(subject).__name__}. For a layer object, use"
                " Manual.from_object(layer)."
            )
        if isinstance(subject, type) and not hasattr(subject, "setup_context"):
            raise TypeError(f"subject: got the class {subject.__name__}; pass an instance of it")
        if "torch" not in sys.modules:
            raise TypeError(
                "subject: a plain function is differentiated by torch, which is not imported."
                " For NumPy code, pass Manual(forward, backward)."
            )
    if against is not None:
        if not callable(against.twin if isinstance(against, Surrogate) else against):
            got = type(against).__name__
            raise TypeError(f"against: expected the same function in torch ops, got {got}")
        import torch  # noqa: F401  (before the isolation begins, so that it covers torch)
    if isinstance(seed, bool) or not hasattr(seed, "__index__"):
        raise TypeError(f"seed: expected a whole number, got {seed!r}")
    if seed < 0:
        raise ValueError(f"seed: expected 0 or more, got {seed}")
    return operator.index(seed)


def bind(
    code: Any, inputs: Any, wrt: Wrt, isolation: Isolation, options: Iterable[int] = ()
) -> Subject:
    """The inputs at the positions in `options` are differentiated only if `wrt` names them."""
    __tracebackhide__ = True
    if isinstance(code, Manual):
        return ManualSubject.bind(code, inputs, wrt, isolation, options)
    from gradcheck.subject.autograd import TorchSubject

    return TorchSubject.bind(code, inputs, wrt, isolation, options)


def subject_name(code: Any) -> str:
    return code.name if isinstance(code, Manual) else name_of(code)


def bind_twin(subject: Subject, against: Any) -> Subject:
    from gradcheck.subject.autograd import TorchSubject

    return TorchSubject.twin_of(
        subject, against.twin if isinstance(against, Surrogate) else against
    )
