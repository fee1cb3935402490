"""Faults that lie in how memory is used, and not in the formula."""

from gradcheck.core.claim import Claim
from gradcheck.core.operator import Way
from gradcheck.core.vectors import Slot, Vector, finite, norm, to_host
from gradcheck.diagnosis.patterns import Pattern
lazy from gradcheck.diagnosis.scene import Scene


def unwritten(claim: Claim, slot: Slot) -> list[Vector]:
    """The gradient when fresh memory holds NaN, if that reaches it."""
    g = _gradient(claim, Way(poisoned=True))
    return [] if g is None or finite(g[slot.span]) else [g[slot.span]]


def misread(scene: Scene) -> Pattern | None:
    """Whether the gradient is another on a contiguous copy of the caller's own view."""
    claim, span = scene.claim, scene.slot.span
    g = _gradient(claim, Way("contiguous"))
    if g is None or norm(g[span] - claim.g[span]) <= claim.precision.loss_limit * norm(g[span]):
        return None
    if (
        norm(claim.operator.call(claim.x).vjp(claim.u)[span] - claim.g[span])
        > norm(g[span] - claim.g[span]) / 2
    ):
        return None  # it differs from one call to the next anyway
    right = scene.truth.fits(to_host(g[span]))
    description = f"on contiguous copies of the inputs it is {'right' if right else 'another'}"
    return Pattern(
        "layout",
        description,
        "a kernel that ignores the strides or the offset of the view that it was given",
    )


def _gradient(claim: Claim, way: Way) -> Vector | None:
    if "layouts" not in getattr(claim.operator, "rules", ()):
        return None
    try:
        return claim.operator.call(claim.x, way).vjp(claim.u)
    except Exception:
        return None
