"""Containers of values, taken apart into named leaves and put together again."""

import copy
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

Members = list[tuple[Any, Any]]
Node = tuple[Members, Callable[[list[Any]], Any]]
"""A container's keys and members, and a function that makes its like from other members."""

openers: list[Callable[[Any], Node | None]] = []
"""A framework with containers of its own adds one here."""


def opened(tree: Any) -> Node | None:
    """None for a leaf, such as an array or a shape."""
    if isinstance(tree, dict):
        return list(tree.items()), lambda new: _copied(tree, tree, new, type(tree).__setitem__)
    if isinstance(tree, tuple | list):
        if all(isinstance(member, int | str) for member in tree):
            return None
        keys = getattr(tree, "_fields", range(len(tree)))
        return list(zip(keys, tree, strict=True)), getattr(tree, "_make", type(tree))
    if hasattr(type(tree), "__dlpack__") or isinstance(tree, type):
        return None
    for opener in openers:
        if node := opener(tree):
            return node
    if dataclasses.is_dataclass(tree):
        fields = [field.name for field in dataclasses.fields(tree) if hasattr(tree, field.name)]
        members = [(name, getattr(tree, name)) for name in fields]
        return members, lambda new: _copied(tree, fields, new, object.__setattr__)
    return None


def children(tree: Any) -> Members | None:
    node = opened(tree)
    return node[0] if node else None


def leaves(tree: Any, name: str) -> Members:
    """Each leaf under a dotted name, such as "params.W" or "layers.0"."""
    members = children(tree)
    if members is None:
        return [(name, tree)]
    return [leaf for key, member in members for leaf in leaves(member, f"{name}.{key}")]


def rebuild(tree: Any, values: Iterator[Any]) -> Any:
    """A new tree of the same structure, with the next values as its leaves."""
    node = opened(tree)
    return node[1]([rebuild(member, values) for _, member in node[0]]) if node else next(values)


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    return rebuild(tree, (function(value) for _, value in leaves(tree, "")))


def within(name: str, ancestor: str) -> bool:
    return name == ancestor or name.startswith(ancestor + ".")


def _copied(tree: Any, keys: Any, members: list[Any], put: Callable[[Any, Any, Any], None]) -> Any:
    result = copy.copy(tree)
    for key, member in zip(keys, members, strict=True):
        put(result, key, member)
    return result
