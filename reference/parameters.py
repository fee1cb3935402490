"""How a model's parameters are named, laid out and first drawn."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from reference.types import Array, Parameters

INITS = ("zeros", "uniform", "normal", "glorot", "he")


def layer_names(depth: int) -> list[tuple[str, str]]:
    """The names of each layer's weights and bias, from the input side."""
    return [("W", "b")] if depth == 1 else [(f"W{k}", f"b{k}") for k in range(1, depth + 1)]


def layers(parameters: Mapping[str, Any]) -> list[tuple[Any, Any]]:
    return [(parameters[W], parameters[b]) for W, b in layer_names(len(parameters) // 2)]


def shapes(n_features: int, hidden: Sequence[int]) -> dict[str, tuple[int, ...]]:
    sizes = pairwise([n_features, *hidden, 1])
    result: dict[str, tuple[int, ...]] = {}
    for (W, b), (n_in, n_out) in zip(layer_names(len(hidden) + 1), sizes, strict=True):
        result |= {W: (n_out, n_in), b: (n_out,)}
    return result


def draw(
    wanted: Mapping[str, tuple[int, ...]], init: str, rng: np.random.Generator, dtype: DTypeLike
) -> Parameters:
    """Weights by the scheme `init`, and biases of zero."""

    def weights(n_out: int, n_in: int) -> Array:
        if init in ("uniform", "glorot"):
            bound = 0.01 if init == "uniform" else np.sqrt(6 / (n_in + n_out))
            return rng.uniform(-bound, bound, (n_out, n_in))
        return rng.normal(0, 0.01 if init == "normal" else np.sqrt(2 / n_in), (n_out, n_in))

    return {
        name: (np.zeros(shape) if init == "zeros" or len(shape) == 1 else weights(*shape)).astype(
            dtype
        )
        for name, shape in wanted.items()
    }


def flatten(parameters: Parameters) -> Array:
    """One vector, so that an optimiser takes each of its steps once for all layers."""
    return np.concatenate([value.T for value in parameters.values()], axis=None)


def unflatten(vector: Array, like: Parameters) -> Parameters:
    """Views of the vector. Each W.T is contiguous, which a product with sparse rows needs."""
    views, start = {}, 0
    for name, value in like.items():
        views[name] = vector[start : start + value.size].reshape(value.shape[::-1]).T
        start += value.size
    return views
