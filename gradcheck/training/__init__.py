"""Where two training runs part by more than rounding explains."""

from gradcheck.training.compare import compare_training
from gradcheck.training.recording import record
from gradcheck.training.snapshots import snapshot

__all__ = ["compare_training", "record", "snapshot"]
