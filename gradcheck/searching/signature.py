"""Reads a signature such as `("n d", "d k", "n: index k")`."""

import re
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from hypothesis.strategies import SearchStrategy

LEADING = "..."
Factor = str | int
Axis = tuple[Factor, ...]
"""A product of names and sizes, most often of one."""
_DOMAINS = ("positive", "probability", "binary", "sign", "index")


class Entry(NamedTuple):
    """One input: an array with these axes and this domain, or whatever a strategy draws."""

    axes: tuple[Axis, ...] = ()
    domain: str = "real"
    bound: Factor = 0
    """For an index, the size that it stays below."""
    strategy: SearchStrategy[Any] | None = None
    leading: bool = False
    """Whether "..." comes before the axes."""

    def names(self) -> list[str]:
        named = [factor for axis in self.axes for factor in axis if isinstance(factor, str)]
        return [LEADING] * self.leading + named


class Signature(NamedTuple):
    entries: tuple[Entry, ...]
    names: tuple[str, ...] | None
    """Set if the inputs go by name."""
    sizes: Mapping[str, tuple[int, ...]] = MappingProxyType({})
    """For some axes, the only sizes to draw."""

    def axes(self) -> list[str]:
        """The names of the axes, with "..." if any entry has it."""
        return list(dict.fromkeys(name for entry in self.entries for name in entry.names()))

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
    words, domain = re.sub(r"\s*\*\s*", "*", shape).split(), rest.split()
    leading = words[:1] == [LEADING]
    axes = tuple(tuple(_factor(place, f) for f in word.split("*")) for word in words[leading:])
    if not colon:
        return Entry(axes, leading=leading)
    if not domain or domain[0] not in _DOMAINS or len(domain) != 1 + (domain[0] == "index"):
        raise ValueError(
            f"{place}: expected positive, probability, binary, sign or index k after the colon"
        )
    return Entry(axes, domain[0], _factor(place, domain[1]) if domain[1:] else 0, leading=leading)


def _factor(place: str, word: str) -> Factor:
    if word.isidentifier():
        return word
    if word.isdecimal() and int(word):
        return int(word)
    raise ValueError(
        f"{place}: `{word}` is neither a name nor a size from 1 up. Separate axes with spaces,"
        " and put ... first."
    )
