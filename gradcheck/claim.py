"""What a subject claims at one point, and the three rulings that a gradient can get."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gradcheck import probes
from gradcheck.arrays import EPS, Vector
from gradcheck.measures import WORST_RESOLUTION, finite, heavy, norm, peak
from gradcheck.probes import Probes
from gradcheck.report import Finding
from gradcheck.subject.base import Subject


@dataclass(frozen=True)
class Claim:
    """At `x` the output is `y`, and the gradient of `u @ y` is `g`."""

    subject: Subject
    x: Vector
    y: Vector
    u: Vector
    g: Vector
    dtype: str
    """The coarsest real dtype that went in or came out."""
    probes: Probes

    @property
    def eps(self) -> float:
        return EPS[self.dtype]

    def by(self, subject: Subject, x: Vector | None = None, u: Vector | None = None) -> Claim:
        """What a subject claims here, or at another point or upstream. Its errors propagate."""
        __tracebackhide__ = True
        x, u = self.x if x is None else x, self.u if u is None else u
        call = subject.call(x)
        return Claim(subject, x, call.y, u, call.backward(u), call.dtype, self.probes)

    def attempt(
        self, subject: Subject | None = None, x: Vector | None = None, u: Vector | None = None
    ) -> Claim | None:
        """As `by`, for a call that is our idea: None if it raises or its output is not finite."""
        try:
            claim = self.by(subject or self.subject, x, u)
        except Exception:
            return None
        return claim if finite(claim.y) else None

    def nearby(self, amplitude: float) -> Iterator[Vector]:
        """Endless random points around `x` that the subject's dtypes can hold, in opposite pairs.

        If that leaves the domain, entries on its likely edges only move inward.
        """
        steps = probes.steps(self.subject, self.x, amplitude)
        one_sided = False
        while True:
            move = steps * self.probes.signed(steps.size)
            pair = [self.subject.held(self.x + sign * move) for sign in (1, -1)]
            if not one_sided and (probes.inward(self.x, move) != move).any():
                one_sided = not all(finite(self.subject.forward(x)) for x in pair)
            if one_sided:
                pair = [
                    self.subject.held(self.x + probes.inward(self.x, k * move)) for k in (1, -2)
                ]
            yield from pair

    def negligible(self) -> float:
        """A gradient this small is as good as zero beside the others, or the upstream."""
        share = heavy(self.dtype)  # but a mean loss has a gradient far below its upstream
        return max(share * (peak(self.g) if finite(self.g) else 0), min(share, 1e-4) * peak(self.u))

    def dust(self) -> float:
        """What rounding leaves of an entry that should cancel to zero."""
        return min(64 * self.eps, 0.01) * max(peak(self.u), peak(self.g) if finite(self.g) else 0)

    def is_residue(self, gap: float, size: float) -> bool:
        """Whether terms as large as the output, times or over an input, cancel to this gap.

        `size` is that of the true gradient. Both are peaks, and the gap must not be persistent.
        """
        if not size <= gap:
            return False
        least = float(np.abs(self.x).min(where=self.x != 0, initial=1))
        terms = norm(self.u * self.y) * max(peak(self.x), 1 / least)
        return gap <= 16 * self.eps * terms

    def with_gradient(self, g: Vector) -> Claim:
        return replace(self, g=g)


class Agreement(NamedTuple):
    resolution: float | None
    """None if the gradient is zero as far as anyone can tell, so has no size to compare with."""
    note: str = ""


class Doubt(NamedTuple):
    reason: str
    next_step: str
    everywhere: bool = False
    """Another input would not remove it."""


class Disagreement(NamedTuple):
    diagnose: Callable[[], Finding]
    """Locating and naming a fault takes more calls, so it waits until the fault is confirmed."""
    gap: float = float("inf")
    """About the norm of the error."""
    by_convention: bool = False
    """The claim is no subgradient, but could be what the chain rule makes of several kinks."""
    rounding: float | None = None
    """If the formula is right and rounding is to blame, the share of the gradient that is lost."""


Ruling = Agreement | Doubt | Disagreement


def certain(finding: Finding) -> Disagreement:
    return Disagreement(lambda: finding)


def agreement(claim: Claim, name: str, tolerance: float, size: float, next_step: str) -> Ruling:
    """The ruling for a gradient of this size that is right to within the tolerance."""
    if tolerance <= WORST_RESOLUTION * size and size:
        return Agreement(tolerance / size)
    # In half precision the share that is negligible is large enough to hold a real gradient.
    faint = claim.eps < 1e-4 or size <= min(claim.negligible() / 8, norm(claim.u) / 50)
    if faint and tolerance <= claim.negligible():
        return Agreement(None, f"the gradient for `{name}` is zero to within {tolerance:.0e}")
    reason = f"rounding hides the gradient for `{name}`: its size is {size:.1e}"
    return Doubt(f"{reason}, and errors up to {tolerance:.1e} would go unseen", next_step)
