"""What persists of a gap over several points, and what may be chance."""

import math
import statistics
from collections.abc import Sequence

from gradcheck.core.policy import CONFIDENCE
from gradcheck.core.vectors import Slot, Vector, norm, xp


class Gaps:
    """The running mean and scatter of the gap between two vectors, over several points."""

    def __init__(self) -> None:
        self.count = 0
        self._sum: Vector = 0.0
        self._length: Vector = None
        self._least: Vector = None

    def add(self, gap: Vector) -> None:
        self.count += 1
        self._sum = gap + self._sum
        size, first = abs(gap), self.count == 1
        self._length = size if first else xp(gap).hypot(self._length, size)
        self._least = size if first else xp(gap).minimum(self._least, size)

    def least(self, span: slice) -> float:
        """The norm of each entry's smallest gap, in which a chance tie or flip leaves no trace."""
        return norm(self._least[span]) if self.count else 0.0

    def mean(self, span: slice) -> float:
        return norm(self._sum[span]) / self.count if self.count else 0.0

    def entries(self, span: slice) -> Vector:
        """Each entry's root mean square."""
        return self._length[span] / self.count**0.5

    def total(self, span: slice) -> float:
        return norm(self.entries(span)) if self.count else 0.0

    def scatter(self, span: slice) -> float:
        total = self.total(span)
        if not total or self.count < 2:
            return total
        return total * math.sqrt(
            max(0, 1 - (self.mean(span) / total) ** 2) * self.count / (self.count - 1)
        )

    def chance(self, slot: Slot) -> float:
        """How large the mean may be by chance. With few numbers, the scatter is itself unsure."""
        freedom = max(self.count - 1, 1.0)
        spread = self.scatter(slot.span)
        if spread:  # a few entries may carry all of it
            freedom *= max(1.0, (self.total(slot.span) / float(self.entries(slot.span).max())) ** 2)
        return spread / max(self.count, 1) ** 0.5 * (2 + CONFIDENCE**2 / freedom)


def mean_beyond_chance(numbers: Sequence[float]) -> float:
    """Their mean, or zero if that could be chance. The factor is about Student's t at 0.1%."""
    mean, count = statistics.fmean(numbers), len(numbers)
    chance = statistics.stdev(numbers) / count**0.5 * (2 + CONFIDENCE**2 / (count - 1))
    return mean * (abs(mean) > 2 * chance)
