"""Where two training runs part by more than rounding explains."""

from gradcheck.training.compare import compare_training

__all__ = ["compare_training"]
