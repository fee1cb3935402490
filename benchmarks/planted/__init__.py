"""Backward passes of known truth: right ones to accept, and planted faults to find."""

from benchmarks.planted import formulas, kinks, memory, numerics
from benchmarks.planted.case import Case, Fault

CASES = [*formulas.CASES, *kinks.CASES, *numerics.CASES, *memory.CASES]

__all__ = ["CASES", "Case", "Fault"]
