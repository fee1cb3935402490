"""What the models raise and warn of, besides ValueError and TypeError for bad input."""

import sys


class NotFittedError(ValueError, AttributeError):
    """A model or transformer was used before `fit`."""


class DivergenceError(ValueError):
    """Training drove the loss or the weights out of range."""


class ConvergenceWarning(UserWarning):
    """L-BFGS used all its epochs before the gradient fell below `tol`."""


def not_fitted(estimator: object) -> NotFittedError:
    """The error for an untrained estimator, which scikit-learn's users can catch as its own."""
    kind: type = NotFittedError
    if theirs := sys.modules.get("sklearn.exceptions"):
        kind = type("NotFittedError", (NotFittedError, theirs.NotFittedError), {})
    return kind(f"This {type(estimator).__name__} is not fitted yet: call `fit` first.")
