"""Hypothesis strategies for a signature, and the examples that they draw."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import hypothesis
import numpy as np
import platformdirs
from hypothesis import configuration
from hypothesis import strategies as st

from gradcheck.backends import arrays, backend
from gradcheck.backends.bound import Bound
from gradcheck.core import trees
from gradcheck.searching import sizes as sizing
from gradcheck.searching import values
from gradcheck.searching.signature import Signature, parse
from gradcheck.searching.targets import Target

_STYLES = (*values.REALS, "normal")
_LARGEST = (1, 2, 3, 4, 5, 6, 9, *[max(sizing.SMALL)] * 9)
_PLAIN = (True, *[False] * 15)
_MIXES, _DIGIT = 4, 63
_ALIKE = 0.15
"""The share of draws in which two like inputs are equal, wholly or in part."""


@dataclass(frozen=True)
class Example:
    """One value per entry of a signature. Our arrays are NumPy's until `inputs` is called."""

    signature: Signature
    values: tuple[Any, ...]
    sizes: sizing.Sizes
    parameters: int | None = None
    """The seed of a module's parameters, unless it keeps its own."""

    def inputs(self, target: Target) -> Any:
        made = [
            trees.mapped(partial(target.make, drawn_by_us=entry.strategy is None), value)
            for entry, value in zip(self.signature.entries, self.values, strict=True)
        ]
        return self.signature.pack(made)


def strategy(inputs: Any, *, dtype: Any = "float64", sizes: Any = None) -> st.SearchStrategy[Any]:
    """The small inputs that `search` draws for this signature, for use with `@given`.

    They are NumPy arrays or, for a dtype of torch or JAX, theirs: in a tuple, or a dict by name.
    """
    target, signature = Target.of(dtype), parse(inputs)
    signature = signature._replace(sizes=sizing.parse_sizes(sizes, signature))
    return _examples(signature, target.dtype).map(lambda example: example.inputs(target))


def draw_examples(signature: Signature, dtype: str, count: int, seed: int) -> list[Example]:
    """The simplest example, then varied small ones, then ordinary numbers at large sizes."""
    drawn: list[Example] = []

    def collect() -> None:
        settings = hypothesis.settings(
            max_examples=count,
            phases=[hypothesis.Phase.generate],
            database=None,
            deadline=None,
            derandomize=False,
            backend="hypothesis",  # another one may ignore the seed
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
    rng, large = np.random.default_rng(seed), sizing.large(signature, len(drawn) // 2)
    for i, sizes in enumerate(large, len(drawn) - len(large)):
        options = [
            v
            for e, v in zip(signature.entries, drawn[i].values, strict=True)
            if e.strategy is not None
        ]
        drawn[i] = _filled(signature, sizes, dtype, "normal", 0, rng, options)
    return [replace(each, parameters=seed + i if i % 2 else None) for i, each in enumerate(drawn)]


def with_drawn_parameters(operator: Bound, seed: int | None) -> Bound:
    """Training takes a module's parameters anywhere: here to either sign, at their own scale."""
    held = {
        slot.position for slot in operator.slots if slot.position >= operator.arguments.n_inputs
    }
    if seed is None or not held or operator.framework != "torch":
        return operator
    rng, leaves = np.random.default_rng(seed), [*operator.leaves]
    for i in sorted(held):
        own = arrays.to_numpy(leaves[i].value)
        drawn = rng.normal(size=own.shape) * (np.abs(own).mean() or 1 / 2)
        like = leaves[i].value
        leaves[i] = leaves[i]._replace(
            value=backend("torch").dressed(arrays.build(like, np.asarray(drawn)), like, True)
        )
    return operator.with_leaves(leaves)


def _examples(signature: Signature, dtype: str) -> st.SearchStrategy[Example]:
    """Hypothesis picks the largest size, the options and a seed, from which all else follows.

    Left to pick each number, it would spend most draws on near copies of earlier ones.
    """

    def example(largest: int, plain: bool, seed: tuple[int, ...], options: Any) -> Example:
        rng = np.random.default_rng([largest, plain, *seed])
        sizes = sizing.draw_small(signature, largest, rng)
        theme = "whole" if plain else _STYLES[rng.integers(len(_STYLES))]
        return _filled(
            signature, sizes, dtype, theme, 0 if plain else int(rng.integers(_MIXES)), rng, options
        )

    options = st.tuples(*(e.strategy for e in signature.entries if e.strategy is not None))
    seed = st.tuples(*[st.integers(0, _DIGIT)] * 3)
    return st.builds(example, st.sampled_from(_LARGEST), st.sampled_from(_PLAIN), seed, options)


def _filled(
    signature: Signature,
    sizes: sizing.Sizes,
    dtype: str,
    theme: str,
    mix: int,
    rng: np.random.Generator,
    options: Any,
) -> Example:
    """The theme is for every input, or for some beside ordinary ones, or each has its own style."""
    remaining, drawn = iter(options), []
    for entry in signature.entries:
        if (
            isinstance(entry.bound, str)
            and not sizes[entry.bound][0]
            and all(sizing.shape_of(entry, sizes))
        ):
            sizes = sizes | {entry.bound: [1]}  # nothing can index an empty axis
    for entry in signature.entries:
        if entry.strategy is not None:
            drawn.append(next(remaining))
            continue
        style = theme if mix == 0 or rng.random() < 0.5 else "normal"
        style = _STYLES[rng.integers(len(_STYLES))] if mix == _MIXES - 1 else style
        shape = sizing.shape_of(entry, sizes)
        bound = sizes[entry.bound][0] if isinstance(entry.bound, str) else entry.bound
        array = values.fill(entry.domain, style, shape, bound, dtype, rng)
        alike = [v for e, v in zip(signature.entries, drawn, strict=False) if e == entry]
        if alike and rng.random() < _ALIKE:
            array = np.where(rng.random(shape) < rng.choice([0.5, 1]), alike[-1], array)
        drawn.append(array)
    return Example(signature, tuple(drawn), sizes)
