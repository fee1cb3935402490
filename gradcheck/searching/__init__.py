"""`search`: looks for the input on which a backward pass is wrong."""

from gradcheck.searching.drawing import strategy
from gradcheck.searching.hunt import search

__all__ = ["search", "strategy"]
