"""Hypothesis profiles, and the skip for tests that need a GPU."""

import os

import pytest
from hypothesis import HealthCheck, settings

from tests.accelerator import DEVICE

if DEVICE == "simulated":
    import tests.simulation  # noqa: F401

common = {"deadline": None, "database": None, "suppress_health_check": [HealthCheck.too_slow]}
settings.register_profile("quick", max_examples=25, derandomize=True, **common)
settings.register_profile("thorough", max_examples=1000, derandomize=False, **common)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))

if "PYTEST_XDIST_WORKER" in os.environ:  # the workers already fill the cores
    os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_terminal_summary(terminalreporter):
    if DEVICE == "simulated":
        terminalreporter.line("These tests ran on a simulated device. No GPU was used.")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and DEVICE == "cuda":
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no CUDA device is available")
