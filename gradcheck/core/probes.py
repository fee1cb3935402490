"""Random cotangents and directions, made where the vectors are."""

import random
from functools import cache
from typing import Any

import numpy as np

from gradcheck.core.vectors import Vector, placed, xp

_POOL, _TILE = 2**16, 2**14
_pools: dict[Any, Vector] = {}


class Probes:
    """Each probe is made of fresh windows on one pool of random numbers, so it has no period."""

    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed)

    def signed(self, like: Vector) -> Vector:
        """Numbers of both signs and never near zero: all ones would cancel in a softmax.

        The result may be a view of the pool, which must not be written to.
        """
        if (pool := _pools.get(like.device)) is None:
            pool = _pools[like.device] = placed(_pool(), like)
        windows = []
        for done in range(0, len(like) or 1, _TILE):
            length = min(_TILE, len(like) - done)
            start = int(self._random.random() * (_POOL - length))
            windows.append(pool[start : start + length])
        return windows[0] if len(windows) == 1 else xp(like).concatenate(windows)

    def number(self) -> float:
        return float(_pool()[int(self._random.random() * _POOL)])


@cache
def _pool() -> Vector:
    values = np.random.default_rng(0).uniform(-1, 1, _POOL)
    values += np.copysign(0.5, values)
    values.flags.writeable = False
    return values
