"""The `gradcheck` command: the NumPy models held against their PyTorch ports."""
