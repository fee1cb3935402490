"""The values that break backward passes, for each domain of a signature."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradcheck.core.policy import PRECISION
from gradcheck.core.vectors import rounded

Array = NDArray[Any]
Shape = tuple[int, ...]
Rng = np.random.Generator
LARGEST, LEAST = 1e3, 1e-30


def _sign(rng: Rng, shape: Shape = ()) -> Array:
    return np.where(rng.random(shape) < 0.5, -1.0, 1.0)


def _some(rng: Rng, values: Array, special: Any) -> Array:
    """One entry, one row or a random share of the entries replaced."""
    mask = rng.random(values.shape) < rng.choice([0, 0, 0.4])
    where = tuple(rng.integers(n) for n in values.shape)
    mask = np.array(mask)
    mask[where[: 1 if rng.random() < 0.25 else None]] = True
    return np.where(mask, special, values)


def _few(rng: Rng, values: Array) -> Array:
    """Repeats of two or three of the entries, or of the rows."""
    pool = values.reshape(-1, *values.shape[1:]) if rng.random() < 0.3 else values.ravel()
    picks = rng.integers(
        min(len(pool), int(rng.integers(2, 4))), size=values.shape[: values.ndim - pool.ndim + 1]
    )
    return np.asarray(pool[picks])


REALS: dict[str, Callable[[Rng, Shape], Array]] = {
    "whole": lambda rng, shape: rng.integers(-2, 4, shape) * 1.0,
    "normal": lambda rng, shape: rng.normal(size=shape),
    "zeros": lambda rng, shape: _some(rng, rng.normal(size=shape), 0),
    "ties": lambda rng, shape: _few(rng, rng.normal(size=shape)),
    "constant": lambda rng, shape: np.full(shape, rng.choice([0, 1, rng.normal()])),
    "wide": lambda rng, shape: rng.normal(0, rng.choice([4, 12, 40]), shape),
    "one sign": lambda rng, shape: _sign(rng) * rng.uniform(0.1, 1, shape) * rng.choice([1, 5, 50]),
    "huge": lambda rng, shape: _sign(rng, shape) * rng.uniform(0.5, 1, shape) * LARGEST,
    "offset": lambda rng, shape: rng.normal(_sign(rng) * rng.choice([100, 800, 990]), 1, shape),
    "outlier": lambda rng, shape: _some(rng, rng.normal(size=shape), _sign(rng) * 900),
    "small": lambda rng, shape: rng.normal(size=shape) * 10 ** rng.uniform(-7, -1),
    "mixed": lambda rng, shape: _sign(rng, shape) * 10 ** rng.uniform(-4, 3, shape),
}
"""The first is the simplest. Other domains derive their values from these."""


def fill(domain: str, style: str, shape: Shape, bound: int, dtype: str, rng: Rng) -> Array:
    """An array of the domain: in int64 for indices, else in float64 or complex128."""
    if not all(shape):
        return np.zeros(shape, int if domain == "index" else float)
    base = np.asarray(REALS[style](rng, shape))
    if domain == "index":
        return _indices(style, shape, bound, rng)
    if domain in ("binary", "sign"):
        return np.where(base > 0, 1.0, 0.0 if domain == "binary" else -1.0)
    if domain == "real":
        return held(
            base + 1j * REALS[style](rng, shape) if dtype[0] == "c" else base, domain, dtype
        )
    # The styles that are extreme for a real number lead to the edges of these domains.
    depth = rng.choice([4, 9, 14, 30])
    edge = 10 ** -(depth * (rng.uniform(0.8, 1, shape) if style != "mixed" else rng.random(shape)))
    if domain == "positive":
        values = {"whole": np.abs(base) + 1, "small": edge, "mixed": edge * LARGEST}.get(style)
        if values is None:
            values = np.where(base == 0, edge, np.abs(base))
    else:
        values = (
            np.round(base + 3) / 8 if style == "whole" else 1 / (1 + np.exp(-base.clip(-30, 30)))
        )
        extreme = {"small": True, "mixed": True, "zeros": base == 0}.get(style, np.abs(base) > 30)
        values = np.where(
            extreme, np.where((base > 0) & (style != "small"), 1 - edge, edge), values
        )
    return held(np.asarray(values), domain, dtype)


def held(values: Array, domain: str, dtype: str) -> Array:
    """The nearest values that the domain and the dtype both hold."""
    real = PRECISION[dtype]
    if values.dtype.kind == "c":
        return np.asarray(
            held(values.real, domain, real.name) + 1j * held(values.imag, domain, real.name)
        )
    low = -LARGEST if domain == "real" else max(LEAST, real.tiny)
    high = 1 - real.eps if domain == "probability" else LARGEST
    return np.asarray(rounded(np.asarray(values.clip(low, high), float), real))


def _indices(style: str, shape: Shape, bound: int, rng: Rng) -> Array:
    if style == "constant":
        return np.full(shape, rng.choice([0, bound - 1]))
    if style in ("wide", "mixed"):  # as few repeats as there can be
        return np.resize(rng.permutation(bound), shape)
    return np.asarray(rng.integers(min(bound, 2) if style == "ties" else bound, size=shape))
