"""Hypothesis strategies for a signature, and the examples that they draw."""

from __future__ import annotations

import math
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import hypothesis
import numpy as np
import platformdirs
from hypothesis import configuration
from hypothesis import strategies as st

from gradcheck import arrays
from gradcheck.arrays import REAL, Form
from gradcheck.searching import values
from gradcheck.searching.signature import LEADING, Entry, Signature, parse
from gradcheck.subject import trees

_SIZES = (1, 2, 3, 1, 4, 2, 5, 3, 1, 6, 2, 4, 7, 9, 17, 33, 70)
_MOST_ENTRIES = 1500
"""Named axes are halved until no array is larger."""
_STYLES = (*values.REALS, "normal")


class Target(NamedTuple):
    """What the drawn numbers become."""

    dtype: str
    tensors: bool
    device: Any = None

    @classmethod
    def of(cls, dtype: Any, tensors: bool = False) -> Target:
        """A torch dtype asks for tensors."""
        tensors |= "torch" in sys.modules and isinstance(dtype, sys.modules["torch"].dtype)
        name = str(dtype).removeprefix("torch.")
        if name not in REAL:
            name = np.dtype(dtype).name if isinstance(dtype, type | np.dtype) else repr(dtype)
        if name not in REAL or (name in ("bfloat16", "complex32") and not tensors):
            raise ValueError(
                f"dtype: expected a float or complex dtype of NumPy or torch, got {name}"
            )
        return cls(name, tensors)

    def make(self, value: Any, drawn_by_us: bool) -> Any:
        if not isinstance(value, np.ndarray) or value.dtype.kind not in "biufc":
            return value
        if not (drawn_by_us or self.tensors):
            return value
        dtype = {"f": REAL[self.dtype], "c": self.dtype}.get(value.dtype.kind, value.dtype.name)
        if value.dtype.kind == "c" and dtype == REAL[dtype]:
            dtype = value.dtype.name
        return arrays.build(
            value, Form("tensor" if self.tensors else "array", dtype, value.shape, self.device)
        )


@dataclass(frozen=True)
class Example:
    """One value per entry of a signature. Our arrays are NumPy's until `inputs` is called."""

    signature: Signature
    values: tuple[Any, ...]

    def inputs(self, target: Target) -> Any:
        made = []
        for entry, value in zip(self.signature.entries, self.values, strict=True):
            leaves = (
                target.make(leaf, entry.strategy is None) for _, leaf in trees.leaves(value, "")
            )
            made.append(trees.rebuild(value, leaves))
        return self.signature.pack(made)


def strategy(inputs: Any, *, dtype: Any = "float64") -> st.SearchStrategy[Any]:
    """The inputs that `search` draws for this signature, for use with `@given`.

    They are NumPy arrays or, for a torch dtype, tensors: in a tuple, or a dict by name.
    """
    target = Target.of(dtype)
    return _examples(parse(inputs), target.dtype).map(lambda example: example.inputs(target))


def draw_examples(signature: Signature, dtype: str, count: int, seed: int) -> list[Example]:
    """The simplest example, then varied ones."""
    drawn: list[Example] = []

    def collect() -> None:
        settings = hypothesis.settings(
            max_examples=count,
            phases=[hypothesis.Phase.generate],
            database=None,
            deadline=None,
            derandomize=False,
            verbosity=hypothesis.Verbosity.quiet,
            suppress_health_check=list(hypothesis.HealthCheck),
        )

        @hypothesis.seed(seed)
        @settings
        @hypothesis.given(_examples(signature, dtype))
        def keep(example: Example) -> None:
            drawn.append(example)

        keep()

    # Hypothesis keeps a cache in the working folder, and will not nest within one thread.
    home: Any = configuration.storage_directory(intent_to_write=False)
    configuration.set_hypothesis_home_dir(platformdirs.user_cache_path("gradcheck") / "hypothesis")
    try:
        with ThreadPoolExecutor(1) as worker:
            worker.submit(collect).result()
    finally:
        configuration.set_hypothesis_home_dir(getattr(home, "path", home))
    return drawn


def _examples(signature: Signature, dtype: str) -> st.SearchStrategy[Example]:
    """Hypothesis picks the largest size, the options and a seed, from which all else follows.

    Left to pick each number, it would spend most draws on near copies of earlier ones.
    """
    options = st.tuples(*(e.strategy for e in signature.entries if e.strategy is not None))
    digit = st.integers(0, 63)
    return st.builds(
        lambda largest, plain, seed, chosen: _example(
            signature, dtype, largest, plain, seed, chosen
        ),
        st.sampled_from((1, 2, 3, 4, 5, 6, 9, *[max(_SIZES)] * 9)),
        st.sampled_from((True, *[False] * 15)),
        st.tuples(digit, digit, digit),
        options,
    )


def _example(
    signature: Signature,
    dtype: str,
    largest: int,
    plain: bool,
    seed: tuple[int, ...],
    options: tuple[Any, ...],
) -> Example:
    rng = np.random.default_rng([largest, plain, *seed])
    sizes = _sizes(signature, largest, rng)
    theme = "whole" if plain else _STYLES[rng.integers(len(_STYLES))]
    # The theme is for every input, or for some beside ordinary ones, or each has its own style.
    mix = 0 if plain else rng.integers(4)
    remaining, drawn = iter(options), []
    for entry in signature.entries:
        if entry.strategy is not None:
            drawn.append(next(remaining))
            continue
        style = theme if mix == 0 or rng.random() < 0.5 else "normal"
        style = _STYLES[rng.integers(len(_STYLES))] if mix == 3 else style
        shape = _shape(entry, sizes)
        bound = sizes[entry.bound][0] if isinstance(entry.bound, str) else entry.bound
        array = values.fill(entry.domain, style, shape, bound, dtype, rng)
        alike = [v for e, v in zip(signature.entries, drawn, strict=False) if e == entry]
        if alike and rng.random() < 0.15:  # two inputs that are equal, wholly or in part
            array = np.where(rng.random(shape) < rng.choice([0.5, 1]), alike[-1], array)
        drawn.append(array)
    return Example(signature, tuple(drawn))


def _sizes(signature: Signature, largest: int, rng: np.random.Generator) -> dict[str, list[int]]:
    """For each name one size, and for "..." up to three."""
    allowed = [n for n in _SIZES if n <= largest]
    if rng.random() < 0.2:  # equal sizes hide a transpose from every shape error
        allowed = [allowed[rng.integers(len(allowed))]]
    counts = {
        name: rng.integers(min(4, largest)) if name == LEADING else 1 for name in signature.axes()
    }
    sizes = {name: rng.choice(allowed, count).tolist() for name, count in counts.items()}
    for entry in signature.entries:
        named = [sizes[axis] for axis in entry.axes if isinstance(axis, str) and sizes[axis]]
        while (
            named
            and math.prod(_shape(entry, sizes)) > _MOST_ENTRIES
            and max(widest := max(named, key=max)) > 2
        ):
            widest[widest.index(max(widest))] = max(2, max(widest) // 2)
    return sizes


def _shape(entry: Entry, sizes: dict[str, list[int]]) -> tuple[int, ...]:
    return tuple(
        n for axis in entry.axes for n in (sizes[axis] if isinstance(axis, str) else [axis])
    )
