"""The device of the tests marked `cuda`: a GPU or, with TEST_DEVICE=simulated, a stand-in."""

import os

import pytest

DEVICE = os.environ.get("TEST_DEVICE", "cuda")
DEVICES = ["cpu", pytest.param(DEVICE, marks=pytest.mark.cuda)]
needs_real_gpu = pytest.mark.skipif(DEVICE != "cuda", reason="the simulated device cannot show it")
