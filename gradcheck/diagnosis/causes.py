"""The usual mistakes of a derivation. Each is named only if the numbers bear it out."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gradcheck.core import policy
from gradcheck.core.claim import Claim
from gradcheck.core.vectors import held, norm, to_host
from gradcheck.diagnosis import factors
from gradcheck.diagnosis.columns import of_columns
from gradcheck.diagnosis.patterns import Pattern, any_of, explain, scale
from gradcheck.diagnosis.scene import FEW, Array, Scene


def explain_gradient(scene: Scene) -> Pattern:
    g, truth = scene.g, scene.truth
    if not g.any():
        return explain(g, truth)
    if pattern := _of_upstream(scene):
        return pattern
    if truth.fits(np.zeros_like(g)):
        cause = (
            "a spare term; a function that reads these values from elsewhere, and not from its"
            " argument; or a surrogate on purpose, which takes against=Surrogate(...)"
        )
        flat = Pattern(
            "mismatch", "the forward pass is flat here, so the true gradient is zero", cause
        )
        return of_columns(scene) or flat
    plain = explain(g, truth)
    fitting = [plain] * truth.fits(-g) + [p for p, rival in _rivals(scene) if truth.fits(rival)]
    if fitting:
        return any_of(fitting)
    operator = scene.operator
    known = factors.factors_of(scene.claim, operator)
    scaled = scale(
        g,
        truth,
        known,
        factors.shapes_of(operator),
        lambda: factors.at_other_sizes(scene.claim, operator, scene.slot),
    )
    if scaled and (g.size > 1 or "constant factor" not in scaled.cause):
        return scaled
    partial = plain if plain.kind in ("zero", "sign", "clipped") else None
    return of_columns(scene) or _of_activation(scene) or partial or _of_statistics(scene) or plain


def of_other_outputs(claim: Claim, truth: Claim, twin: Any) -> str:
    """Why a forward pass may differ from its oracle's, such as a transposed parameter."""
    if twin is None:
        return (
            f"a branch of the forward pass that only this device, or {claim.precision.name}, takes"
        )
    for name, lent in twin.pairing.items():
        slot = next((s for s in claim.operator.slots if s.position == lent.position), None)
        if slot and len(slot.shape) == 2 and slot.shape[0] == slot.shape[1]:
            x = claim.x * 1
            x[slot.span] = claim.x[slot.span].reshape(*slot.shape, -1).swapaxes(0, 1).reshape(-1)
            y = truth.operator.value(x)
            if y is not None and norm(y - claim.y) < policy.FLOAT32.step * norm(truth.y - claim.y):
                return (
                    "a wrong correspondence, and no wrong gradient:"
                    f" the twin's `{name}` is the transpose of `{slot.name}`; say so with rename="
                )
    paired = "; or parameters that are paired wrongly, which Twin(..., rename=) mends" * bool(
        twin.pairing
    )
    return (
        f"another function than the twin, so no gradient was compared{paired};"
        " for a deliberate stand-in, use against=Surrogate(...)"
    )


def _of_upstream(scene: Scene) -> Pattern | None:
    """A backward pass is linear in its upstream."""
    g, u = scene.g, scene.u
    opposite = scene.backward(-u / 2)
    if not np.isfinite(opposite).all() or scene.close(opposite, -g / 2):
        return None
    if scene.close(opposite, g):
        return Pattern(
            "upstream-ignored",
            "it is the same for any upstream",
            "the chain rule's factor `grad_out` left out",
        )
    if u.size == g.size and (
        not g[u < 0].any() or scene.close(g, scene.backward(x=scene.with_values(scene.x / 2 - 1)))
    ):
        what = "it is not linear in the upstream, and follows that in place of the input"
        return Pattern(
            "mismatch",
            what,
            "a mask or a derivative taken from the upstream,"
            " where it belongs to the forward's input",
        )
    if (clipped := explain(g, scene.truth)).kind == "clipped":
        return clipped
    cause = (
        "the upstream used as a value: in a mask, a derivative or a clamp,"
        " or taken for the prediction by a loss"
    )
    return Pattern("mismatch", "it is not linear in the upstream", cause)


def _rivals(scene: Scene) -> Iterator[tuple[Pattern, Array]]:
    """Things that the true gradient may be, in terms of what the backward gave."""
    claim, slot, g = scene.claim, scene.slot, scene.g
    shape, array = slot.shape, g.reshape(*slot.shape, slot.parts)
    for other in claim.operator.slots:
        if other != slot and other.length == g.size and claim.sizes[other.name]:
            what = f"it is what `{other.name}` should get, or `{other.name}` got this one's"
            yield (
                Pattern("swapped", what, "gradients returned in the wrong order"),
                to_host(claim.g[other.span]),
            )
    if slot.parts == 2:
        cause = "a lost conj(): the gradient is dL/dRe + i dL/dIm, as in PyTorch"
        yield (
            Pattern("conjugate", "it is the conjugate of the truth", cause),
            (array * [1, -1]).ravel(),
        )
    if len(shape) > 1:
        turned = array.reshape(*shape[:-2], shape[-1], shape[-2], -1).swapaxes(-2, -3)
        cause = "a product in the wrong order, or a reshape in place of a transpose"
        yield Pattern("transpose", "it is the transpose of the truth", cause), turned.ravel()
    if scene.keeps_shape and g.size > 1:
        cause = "a skip connection's gradient overwritten, where the two paths must be added"
        yield Pattern("no-accumulate", "it lacks exactly the upstream", cause), g + scene.u
    for axis in (axis for axis, n in enumerate(shape) if n > 2):
        yield (
            Pattern("mismatch", f"it is the truth reversed along axis {axis}", "a lost flip"),
            np.flip(array, axis).ravel(),
        )
    square = [
        s for s in claim.operator.slots if len(s.shape) > 1 and s.shape[-1] == s.shape[-2] > 1
    ]
    for other in square[:FEW]:
        values = to_host(claim.x[other.span]).reshape(*other.shape, -1).swapaxes(-2, -3)
        what, cause = (
            f"it would be right if `{other.name}` were transposed",
            f"a lost or spare transpose of `{other.name}`",
        )
        yield Pattern("transpose", what, cause), scene.backward(x=scene.with_values(values, other))


def _of_statistics(scene: Scene) -> Pattern | None:
    """A normalisation ignores a shift or a rescaling of its input, and so must its gradient."""
    g, x = scene.g, scene.x
    signs = to_host(scene.claim.probes.signed(scene.claim.x[scene.slot.span]))
    if g.size <= 2:  # any two errors are a + b x
        return None
    flat, broken = [], []
    for name, direction in (
        ("mean", np.ones_like(x)),
        ("variance", x / (norm(x) / x.size**0.5 or 1)),
    ):
        slope, reference = (scene.locator.slope(d) for d in (direction, direction * signs))
        if slope is None or reference is None:
            return None
        if norm(slope) < policy.STRAIGHT**2 * norm(reference):
            flat.append(name)
            if abs(g @ direction - scene.u @ slope) > policy.STRAIGHT**2 * scene.truth.error(
                g
            ) * norm(g):
                broken.append(name)
    if "variance" not in flat or not broken or not _is_low_rank_error(scene):
        return None
    moves = " or ".join({"mean": "shifted", "variance": "rescaled"}[name] for name in broken)
    what = (
        f"the output stays the same when `{scene.slot.name}` is {moves},"
        " and this gradient says otherwise"
    )
    statistics = " and ".join(broken) if "mean" in flat else "norm"
    return Pattern(
        "mismatch",
        what,
        f"a normalisation's {statistics} held constant, or taken over the wrong axis:"
        " the statistics depend on the input too",
    )


def _is_low_rank_error(scene: Scene) -> bool:
    """A lost statistic leaves an error a + b x along some axes, and so in every known entry."""
    if scene.truth.entries is not None or scene.slot.parts > 1:
        return bool(scene.truth.wrong(scene.g).mean() > 0.5)
    shape = scene.slot.shape
    error, x, axes = (
        (scene.g - scene.truth.values).reshape(shape),
        scene.x.reshape(shape),
        range(len(shape)),
    )
    for along in (
        [(a,) for a in axes]
        + [tuple(b for b in axes if b != a) for a in axes]
        + [tuple(axes)[2:], tuple(axes)]
    ):
        rest, centred = (v - v.mean(along, keepdims=True) for v in (error, x))
        slope = (rest * centred).sum(along, keepdims=True) / (centred**2).sum(along, keepdims=True)
        if along and norm(
            np.nan_to_num(rest - slope * centred).ravel()
        ) < policy.STRAIGHT**2 * norm(error.ravel()):
            return True
    return False


def _of_activation(scene: Scene) -> Pattern | None:
    """The derivative of an activation can be written in its input or in its output."""
    if not scene.keeps_shape:
        return None
    at_output = scene.with_values(to_host(scene.claim.y))
    if scene.truth.fits(scene.backward(x=at_output)):
        return Pattern(
            "mismatch",
            "it would be right if it were given the output in place of the input",
            "a derivative written in terms of the output, as in y * (1 - y), but given the input",
        )
    forward = scene.locator.claim.operator
    step = scene.claim.precision.step
    ahead, behind = (
        forward.value(held(scene.with_values(to_host(scene.claim.y) + h), forward.slots))
        for h in (step, -step)
    )
    if (
        ahead is not None
        and behind is not None
        and scene.close(scene.g, scene.u * to_host(ahead - behind) / (2 * step))
    ):
        return Pattern(
            "mismatch",
            "it is the derivative at the output, and not at the input",
            "the activation applied twice: a derivative that takes the input was given the output",
        )
    if scene.close(scene.g, scene.u):
        return Pattern("mismatch", "it is the upstream itself", "the local derivative left out")
    if (
        scene.truth.entries is None
        and not scene.g.all()
        and scene.close(scene.g + scene.truth.values, scene.u)
    ):
        return Pattern(
            "mismatch",
            "it passes the upstream exactly where it should not",
            "a mask that is inverted",
        )
    return None
