"""Weighs the oracles' measurements, and rules on each gradient."""
