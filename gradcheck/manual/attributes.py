"""Values inside an object, reached by dotted paths through attributes, dicts and lists."""

from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

from gradcheck.backends import arrays
from gradcheck.core import trees


def floats(holder: Any, path: str = "", above: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Every float array or number in the holder, with its path."""
    if spec := arrays.spec_of(holder):
        if spec.inexact:
            yield path, holder
    elif id(holder) not in above:
        for key, member in _members(holder):
            yield from floats(member, f"{path}.{key}".lstrip("."), (*above, id(holder)))


def get(holder: Any, path: str) -> Any:
    """The value at the path, or None."""
    if not path:
        return holder
    for key, member in _members(holder):
        if trees.within(path, str(key)):
            return get(member, path[len(str(key)) + 1 :])
    head, _, rest = path.partition(".")  # a property or a slot
    return get(getattr(holder, head), rest) if hasattr(holder, head) else None


def put(holder: Any, path: str, value: Any) -> Any:
    """Store the value at the path. Returns the holder, which is new if it is a tuple."""
    if not path:
        return value
    keys = [key for key, _ in _members(holder) if trees.within(path, str(key))]
    key: Any = keys[0] if keys else path.partition(".")[0]
    old = get(holder, str(key))
    new = put(old, path[len(str(key)) + 1 :], value)
    if new is old:
        return holder
    if isinstance(holder, tuple):
        members = [new if k == key else member for k, member in _members(holder)]
        return holder._make(members) if hasattr(holder, "_make") else tuple(members)
    if isinstance(holder, dict | list):
        holder[key] = new
    else:
        setattr(holder, key, new)
    return holder


def _members(holder: Any) -> list[tuple[Any, Any]]:
    if isinstance(holder, type | ModuleType | FunctionType) or arrays.spec_of(holder):
        return []
    return trees.children(holder) or list(getattr(holder, "__dict__", {}).items())
