"""Tuples, lists and dicts of values, taken apart into named leaves and put together again."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any


def children(tree: Any) -> list[tuple[Any, Any]] | None:
    """The keys and members of a container, or None for a leaf such as an array or a shape."""
    if isinstance(tree, dict):
        return list(tree.items())
    if isinstance(tree, (tuple, list)) and not all(isinstance(v, int | str) for v in tree):
        return list(zip(getattr(tree, "_fields", range(len(tree))), tree, strict=True))
    return None


def leaves(tree: Any, name: str) -> list[tuple[str, Any]]:
    """Each leaf under a dotted name, such as "params.W" or "layers.0"."""
    members = children(tree)
    if members is None:
        return [(name, tree)]
    return [leaf for key, member in members for leaf in leaves(member, f"{name}.{key}")]


def rebuild(tree: Any, values: Iterator[Any]) -> Any:
    """A new tree of the same structure, with the next values as its leaves."""
    members = children(tree)
    if members is None:
        return next(values)
    if isinstance(tree, dict):
        result = copy.copy(tree)
        for key, member in members:
            result[key] = rebuild(member, values)
        return result
    items = [rebuild(member, values) for _, member in members]
    return tree._make(items) if hasattr(tree, "_make") else type(tree)(items)


def within(name: str, ancestor: str) -> bool:
    return name == ancestor or name.startswith(ancestor + ".")
