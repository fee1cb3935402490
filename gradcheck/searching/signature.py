"""Reads a signature such as `("n d", "d k", "n: index k")`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from hypothesis.strategies import SearchStrategy

LEADING = "..."
Axis = str | int
_DOMAINS = ("positive", "probability", "binary", "sign", "index")


class Entry(NamedTuple):
    """One input: an array with these axes and this domain, or whatever a strategy draws."""

    axes: tuple[Axis, ...] = ()
    domain: str = "real"
    bound: Axis = 0
    """For an index, the size that it stays below."""
    strategy: SearchStrategy[Any] | None = None


class Signature(NamedTuple):
    entries: tuple[Entry, ...]
    names: tuple[str, ...] | None
    """Set if the inputs go by name."""

    def axes(self) -> list[str]:
        """The names of the axes, with "..." if any entry has it."""
        return list(dict.fromkeys(a for e in self.entries for a in e.axes if isinstance(a, str)))

    def pack(self, values: list[Any]) -> Any:
        return tuple(values) if self.names is None else dict(zip(self.names, values, strict=True))


def parse(inputs: Any) -> Signature:
    if isinstance(inputs, str | SearchStrategy):
        inputs = (inputs,)
    if not isinstance(inputs, tuple | list | Mapping) or not inputs:
        raise TypeError(f'inputs: expected a signature such as ("n d", "d"), got {inputs!r}')
    written = dict(inputs) if isinstance(inputs, Mapping) else dict(enumerate(inputs))
    entries = {key: _entry(f"inputs[{key!r}]", text) for key, text in written.items()}
    signature = Signature(
        tuple(entries.values()), tuple(inputs) if isinstance(inputs, Mapping) else None
    )
    for key, entry in entries.items():
        if isinstance(entry.bound, str) and entry.bound not in signature.axes():
            raise ValueError(
                f"inputs[{key!r}] = {written[key]!r}: no input has an axis `{entry.bound}`."
                " Name the axis that is indexed, or give its size as a number."
            )
    return signature


def _entry(place: str, text: Any) -> Entry:
    if isinstance(text, SearchStrategy):
        return Entry(strategy=text)
    if not isinstance(text, str):
        raise TypeError(
            f'{place}: expected axis names such as "n d", or a Hypothesis strategy, got'
            f" {type(text).__name__}. For a fixed value, use hypothesis.strategies.just(value)."
        )
    place = f"{place} = {text!r}"
    shape, colon, rest = text.partition(":")
    words, domain = shape.split(), rest.split()
    leading = words[:1] == [LEADING]
    axes = (*words[:leading], *(_axis(place, word) for word in words[leading:]))
    if not colon:
        return Entry(axes)
    if not domain or domain[0] not in _DOMAINS or len(domain) != 1 + (domain[0] == "index"):
        raise ValueError(
            f"{place}: expected positive, probability, binary, sign or index k after the colon"
        )
    return Entry(axes, domain[0], _axis(place, domain[1]) if domain[1:] else 0)


def _axis(place: str, word: str) -> Axis:
    if word.isidentifier():
        return word
    if word.isdecimal() and int(word):
        return int(word)
    raise ValueError(
        f"{place}: `{word}` is neither a name nor a size from 1 up. Separate axes with spaces,"
        " and put ... first."
    )
