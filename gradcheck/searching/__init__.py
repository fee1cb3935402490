"""`search`: inputs on which a backward pass is wrong, drawn from a signature and then shrunk."""

from gradcheck.searching.drawing import strategy
from gradcheck.searching.searcher import search

__all__ = ["search", "strategy"]
