"""The one place that turns measurements into a verdict and a resolution.

Oracles and checks hand in evidence, exact violations and doubts. None of them can return a pass:
a gradient passes when all evidence on it bounds its error, and the loosest bound is the resolution.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from gradcheck.core.policy import WORST_RESOLUTION
lazy from gradcheck.report import Finding, Verdict

Ruling = Literal["wrong", "proven", "small", "unresolved"]


@dataclass(frozen=True)
class Evidence:
    """One measurement of one gradient or output, in the units of its Euclidean norm."""

    name: str
    size: float
    gap: float
    """From the claim to the oracle's estimate."""
    noise: float
    """The most that the gap could be in right code."""
    bound: float
    """No larger error can be hiding."""
    confirmed: bool = False
    """Whether a fresh probe showed the gap too."""
    negligible: bool = False
    """Whether a gradient as large as the bound would hardly matter."""
    widest: str = "rounding"
    """What keeps the bound from being tighter."""
    note: str = ""
    detail: Any = None
    """What the oracle knows besides, for the diagnosis."""

    @property
    def resolution(self) -> float:
        return self.bound / self.size if self.size else math.inf


def rule(evidence: Evidence, accuracy: float = 0.0) -> Ruling:
    """`accuracy` is the share by which the author knows the gradient to be approximate."""
    if evidence.confirmed and evidence.gap > evidence.noise + accuracy * evidence.size:
        return "wrong"
    if evidence.resolution <= WORST_RESOLUTION:
        return "proven"
    return "small" if evidence.negligible else "unresolved"


class Fault(NamedTuple):
    name: str
    explain: Callable[[], Finding]
    """Diagnosis calls the subject, so it waits until a finding is wanted."""
    nature: Literal["exact", "output", "formula", "rounding", "kink", "use"] = "exact"
    share: float = math.inf
    """The error, as a share of the gradient."""


class Doubt(NamedTuple):
    name: str
    reason: str
    next_step: str
    everywhere: bool = False
    """Whether no other input could remove it."""
    outside: bool = False
    """Whether the subject depends on other processes, or on state that cannot be replayed."""
    of_twin: bool = False
    """Whether the output differs from the twin's, as other random draws would make it."""


@dataclass
class Ledger:
    """All that one check has found."""

    accuracy: float = 0.0
    faults: list[Fault] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    proven: dict[str, float] = field(default_factory=dict)
    """For each gradient, its resolution."""
    small: dict[str, float] = field(default_factory=dict)
    """For each gradient that is proven only to be small, a bound on its norm."""
    unresolved: dict[str, Evidence] = field(default_factory=dict)
    unchecked: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    uses: list[str] = field(default_factory=list)
    oracle: str = "finite differences"

    def weigh(self, evidence: Evidence, fault: Callable[[Evidence], Fault]) -> Ruling:
        name, ruling = evidence.name, rule(evidence, self.accuracy)
        if ruling == "wrong":
            self.faults.append(fault(evidence))
        elif ruling == "proven":
            resolution = max(evidence.resolution, self.accuracy)
            self.proven[name] = max(resolution, self.proven.get(name, 0.0))
        elif ruling == "small":
            self.small[name] = max(evidence.size + evidence.bound, self.small.get(name, 0.0))
        else:
            self.unresolved[name] = evidence
        if evidence.note and ruling != "wrong":
            self.notes.append(evidence.note)
        return ruling

    def absorb(self, other: Ledger) -> None:
        """Take in evidence of equal standing. The looser bound holds."""
        self.faults += other.faults
        self.doubts += other.doubts
        self.notes += other.notes
        self.unresolved |= other.unresolved
        for mine, theirs in (self.proven, other.proven), (self.small, other.small):
            mine |= {name: max(bound, mine.get(name, 0.0)) for name, bound in theirs.items()}

    @property
    def agreed(self) -> set[str]:
        others = {*(f.name for f in self.faults), *(d.name for d in self.doubts), *self.unresolved}
        return (self.proven.keys() | self.small.keys()) - others

    @property
    def disputed(self) -> bool:
        """Whether a look at the subject's parts may find a fault."""
        return bool(self.faults) or any(doubt.of_twin for doubt in self.doubts)

    @property
    def verdict(self) -> Verdict:
        if self.faults:
            return "fail"
        return "inconclusive" if self.doubts or self.unresolved or not self.agreed else "pass"

    @property
    def resolution(self) -> float | None:
        return max((r for name, r in self.proven.items() if name not in self.small), default=None)
