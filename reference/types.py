"""Names for the data that passes between modules."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

type Array = NDArray[Any]
type Matrix = Any
"""(rows, features): an array, or a SciPy CSR matrix."""
type Parameters = dict[str, Array]
"""`W` and `b` for one unit; `W1`, `b1`, `W2`, ... for layers. A `W` is (n_out, n_in)."""
type Step = dict[str, Any]
"""One update: its rows, their loss and gradients, then the parameters that it left."""


class Data(NamedTuple):
    """Checked rows, with labels 0 and 1 in the dtype of the features."""

    X: Matrix
    y: Array
    sample_weight: Array | None = None
    """Scaled to a mean of 1 over all rows. None where they count alike."""

    def take(self, rows: Array) -> Data:
        return Data(self.X[rows], self.y[rows], self.weights_of(rows))

    def weights_of(self, rows: Array) -> Array | None:
        return None if self.sample_weight is None else self.sample_weight[rows]


class Tally(NamedTuple):
    """How a pass over some rows went."""

    loss: float
    mistakes: float
    """Each counts for its row's weight."""
