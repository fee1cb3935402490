"""Which of the other run's values answers to each of the first run's."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from gradcheck.report import listed

Target = str | tuple[str, tuple[int, ...]] | None
Rename = Mapping[str, Target] | Callable[[str], Target]

_WRAPPERS = re.compile(r"_orig_mod\.|(?<![^\W_])module\.")
"""What `torch.compile` and `DistributedDataParallel` put into a name."""


class Match(NamedTuple):
    name: str
    """In the other run."""
    axes: tuple[int, ...] | str | None = None
    """The other's axes in the first run's order; "T" for all reversed; "fit" for "T" if need be."""


def check_rename(rename: Any) -> None:
    if not (rename is None or callable(rename) or isinstance(rename, Mapping)):
        raise TypeError(
            f"rename must be a mapping or a function, but is a {type(rename).__name__}."
        )


def match(
    ours: Collection[str], theirs: Collection[str], rename: Rename | None, step: int
) -> tuple[dict[str, Match], list[str]]:
    """A match for each of our names, and the names of either run that `rename` leaves out."""
    matches, left_out, problem = _match(ours, theirs, rename, ("run", "other"))
    if problem and rename is not None:  # it may be written from the other run's side
        reverse, left_out, reverse_problem = _match(theirs, ours, rename, ("other", "run"))
        if not reverse_problem:
            back = {m.name: Match(name, _inverse(m.axes)) for name, m in reverse.items()}
            return {name: back[name] for name in ours if name in back}, left_out
    if problem:
        raise ValueError(
            f"The runs must have the same names, but at step {step} {problem}. "
            "`rename` maps one name to another, or to None to leave it out."
        )
    return matches, left_out


def _match(
    ours: Collection[str], theirs: Collection[str], rename: Rename | None, labels: tuple[str, str]
) -> tuple[dict[str, Match], list[str], str]:
    free, matches, left_out, missing = dict.fromkeys(theirs), {}, [], []
    bare = {_WRAPPERS.sub("", name): name for name in theirs}
    for name in ours:
        if (wanted := _renamed(name, rename)) is None:
            left_out.append(name)
            free.pop(name, None)
            continue
        found = wanted.name if wanted.name in theirs else bare.get(_WRAPPERS.sub("", wanted.name))
        if found in free:
            matches[name] = wanted._replace(name=found)
            del free[found]
        else:
            missing.append(name)
    if isinstance(rename, Mapping):
        left_out += [name for name in free if _renamed(name, rename) is None]
    extra = zip(labels, (missing, [name for name in free if name not in left_out]), strict=True)
    problem = " and ".join(f"only {who} has {listed(sorted(n))}" for who, n in extra if n)
    return matches, left_out, problem


def _renamed(name: str, rename: Rename | None) -> Match | None:
    """A key also stands for all under it: "W" for "W.grad", and "encoder" for its layers."""
    target: Any = name
    rest = ""
    if callable(rename):
        target = rename(name)
    elif rename:
        spellings = name, _WRAPPERS.sub("", name)
        heads = [
            (s[: m.start()], s[m.start() :]) for s in spellings for m in re.finditer(r"[.\[/]|$", s)
        ]
        known = [(head, tail) for head, tail in heads if head in rename]
        if known:
            head, rest = min(known, key=lambda split: len(split[1]))
            target = rename[head]
    match target:
        case None:
            return None
        case str() if target == name:
            return Match(name)
        case str():
            return Match(target.removesuffix(".T") + rest, "T" if target.endswith(".T") else "fit")
        case (str(other), [*axes]) if sorted(axes) == list(range(len(axes))):
            return Match(other + rest, tuple(axes))
    raise ValueError(
        f"rename must give a name, a name with an order of axes, or None, but gives {target!r} "
        f"for `{name}`."
    )


def _inverse(axes: tuple[int, ...] | str | None) -> tuple[int, ...] | str | None:
    return tuple(map(axes.index, range(len(axes)))) if isinstance(axes, tuple) else axes


def find(ours: Collection[str], theirs: Collection[str], rename: Rename | None) -> dict[str, Match]:
    """The matches that there are. `rename` may be written from either side."""
    forward = _match(ours, theirs, rename, ("", ""))[0]
    backward = _match(theirs, ours, rename, ("", ""))[0]
    if len(backward) <= len(forward):
        return forward
    return {m.name: Match(name, _inverse(m.axes)) for name, m in backward.items()}
