"""The usual mistakes of a derivation. Each is named only if the numbers bear it out."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradcheck.core import policy
from gradcheck.core.claim import Claim
from gradcheck.core.vectors import Slot, Vector, held, norm, placed, to_host
from gradcheck.diagnosis import factors
from gradcheck.diagnosis.locate import Locator
from gradcheck.diagnosis.patterns import Pattern, Truth, any_of, explain, scale

Array = NDArray[Any]
_FEW = 4
"""How many wrong entries a guess is tested on, where each costs calls."""


@dataclass
class Scene:
    """A wrong gradient, what is known of the true one, and ways to ask for more."""

    claim: Claim
    slot: Slot
    truth: Truth
    make_locator: Callable[[], Locator]

    @cached_property
    def g(self) -> Array:
        return to_host(self.claim.g[self.slot.span])

    @cached_property
    def u(self) -> Array:
        return to_host(self.claim.u)

    @cached_property
    def x(self) -> Array:
        return to_host(self.claim.x[self.slot.span])

    @cached_property
    def locator(self) -> Locator:
        return self.make_locator()

    @property
    def operator(self) -> Any:
        return getattr(self.claim.operator, "subject", self.claim.operator)

    @property
    def keeps_shape(self) -> bool:
        return [slot.shape for slot in self.claim.outputs] == [
            self.slot.shape
        ] and self.u.size == self.g.size

    @cached_property
    def columns(self) -> dict[int, Array]:
        """For a few wrong entries, how each output changes with them."""
        found = {entry: self.locator.column(entry) for entry in self.wrong_entries()[:_FEW]}
        return {} if any(column is None for column in found.values()) else found  # type: ignore[return-value]

    def wrong_entries(self) -> list[int]:
        """The worst first."""
        known = np.arange(self.g.size) if self.truth.entries is None else self.truth.entries
        gaps = (
            np.abs(self.g[known] - self.truth.values[: known.size])
            * self.truth.wrong(self.g)[: known.size]
        )
        return [int(entry) for entry in known[np.argsort(-gaps)[: np.count_nonzero(gaps)]]]

    def backward(self, u: Array | None = None, x: Vector | None = None) -> Array:
        """NaN where it is refused."""
        claim = self.claim
        x = None if x is None else held(x, claim.operator.slots)
        other = claim.at(x, None if u is None else held(placed(u, claim.u), claim.outputs))
        return to_host(other.g[self.slot.span]) if other else self.g * np.nan

    def with_values(self, values: Array, slot: Slot | None = None) -> Vector:
        x = self.claim.x * 1
        x[(slot or self.slot).span] = placed(np.ascontiguousarray(values).ravel(), x)
        return x

    def close(self, a: Any, b: Any, size: float | None = None) -> bool:
        share = max(policy.FLOAT32.step / policy.OUTLIER, self.claim.precision.eps**0.5)
        a, b = np.ravel(a).astype(float), np.ravel(b).astype(float)
        return norm(a - b) <= share * (size or max(norm(a), norm(b)))

    def touched(self, column: Array) -> NDArray[np.bool_]:
        return (
            np.abs(column)
            > self.claim.precision.eps ** (1 / policy.CONFIDENCE) * np.abs(column).max()
        )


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
        return _of_columns(scene) or flat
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
    return _of_columns(scene) or _of_activation(scene) or partial or _of_statistics(scene) or plain


def of_other_outputs(claim: Claim, truth: Claim, twin: Any) -> str:
    """Why a forward pass may differ from its oracle's. With lent parameters, a transpose may be why."""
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
                return f"a wrong correspondence, and no wrong gradient: the twin's `{name}` is the transpose of `{slot.name}`; say so with rename="
    paired = "; or parameters that are paired wrongly, which Twin(..., rename=) mends" * bool(
        twin.pairing
    )
    return f"another function than the twin, so no gradient was compared{paired}; for a deliberate stand-in, use against=Surrogate(...)"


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
            "a mask or a derivative taken from the upstream, where it belongs to the forward's input",
        )
    if (clipped := explain(g, scene.truth)).kind == "clipped":
        return clipped
    cause = "the upstream used as a value: in a mask, a derivative or a clamp, or taken for the prediction by a loss"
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
    for other in square[:_FEW]:
        values = to_host(claim.x[other.span]).reshape(*other.shape, -1).swapaxes(-2, -3)
        what, cause = (
            f"it would be right if `{other.name}` were transposed",
            f"a lost or spare transpose of `{other.name}`",
        )
        yield Pattern("transpose", what, cause), scene.backward(x=scene.with_values(values, other))


def _of_columns(scene: Scene) -> Pattern | None:
    """Each wrong entry feeds several outputs, and got the shares of only some of them."""
    g, u, columns = scene.g, scene.u, scene.columns
    if (
        u.size == g.size > 1
        and (product := scene.locator.slope(u)) is not None
        and scene.close(product, g)
    ):
        return Pattern(
            "mismatch",
            "it is J @ dy, where the gradient is J.T @ dy",
            "a transposed Jacobian, or a permutation where its inverse belongs",
        )
    fed = {entry: np.flatnonzero(scene.touched(column)) for entry, column in columns.items()}
    if not fed or any(outputs.size < 2 for outputs in fed.values()):
        return None

    def only(pick: Callable[[int], Any]) -> bool:
        return all(
            scene.close(g[e], np.sum((u * column)[pick(e)]), np.abs(u * column).max())
            for e, column in columns.items()
        )

    if scene.keeps_shape and only(lambda entry: entry):
        if _time_axis(scene, fed) is None:
            cause = "only the diagonal of the Jacobian, as in y * (1 - y) for a softmax: each output depends on the other inputs too"
            return Pattern("mismatch", "each entry got the share of its own output alone", cause)
    if (axis := _time_axis(scene, fed)) is not None:
        steps = np.indices(scene.claim.outputs[0].shape)[axis].ravel()
        if only(lambda entry: steps == np.unravel_index(entry, scene.slot.shape)[axis]):
            what = f"each step along axis {axis} got the share of its own output, and none from later ones"
            return Pattern(
                "no-accumulate",
                what,
                "a missing path through time: the gradient of the state is not carried back to the step before",
            )
    if only(lambda entry: fed[entry][0]) or only(lambda entry: fed[entry][-1]):
        what = "each wrong entry feeds several outputs, and got the gradient of just one"
        indexed = any(
            leaf.spec and leaf.spec.dtype.startswith(("int", "uint"))
            for leaf in scene.operator.leaves
        )
        counts = {outputs.size for outputs in fed.values()}
        if not indexed and counts == {u.size // g.size}:
            return Pattern(
                "no-accumulate",
                what,
                f"`{scene.slot.name}` was broadcast, and its gradient is not summed over the batch",
            )
        cause = "`=`, or `+=` with a repeated index, where np.add.at or index_add_ is needed"
        return Pattern(
            "no-accumulate",
            what,
            cause if indexed else "`=` where the shares must be added with `+=`",
        )
    return _of_wrong_sum(scene)


def _of_wrong_sum(scene: Scene) -> Pattern | None:
    """For a bias on a square output, the sum can run along either axis."""
    shape = scene.claim.outputs[0].shape
    if len(shape) == 2 and shape[0] == shape[1] == scene.g.size and len(scene.claim.outputs) == 1:
        if scene.truth.fits(scene.backward(scene.u.reshape(shape).T.ravel())):
            return Pattern(
                "mismatch",
                "it would be right if the upstream were transposed",
                "a sum over the wrong axis",
            )
    return None


def _time_axis(scene: Scene, fed: dict[int, Array]) -> int | None:
    """An axis that input and output share, along which an entry feeds later outputs only."""
    shape, output = scene.slot.shape, scene.claim.outputs[0].shape
    if len(scene.claim.outputs) > 1 or scene.slot.parts > 1 or len(shape) != len(output):
        return None
    for axis in (axis for axis, n in enumerate(shape) if n == output[axis] > 1):
        spans = [
            (np.unravel_index(e, shape)[axis], np.unravel_index(o, output)[axis])
            for e, o in fed.items()
        ]
        if all(later.min() == step < later.max() for step, later in spans):
            last = int(
                np.ravel_multi_index(
                    [n - 1 if a == axis else 0 for a, n in enumerate(shape)], shape
                )
            )
            column = scene.locator.column(last)
            if column is not None and not scene.touched(column).reshape(output).take(0, axis).any():
                return axis
    return None


def _of_statistics(scene: Scene) -> Pattern | None:
    """A normalisation ignores a shift or a rescaling of its input, and so must its gradient."""
    g, x = scene.g, scene.x
    reference = scene.locator.slope(
        to_host(scene.claim.probes.signed(scene.claim.x[scene.slot.span]))
    )
    if reference is None or g.size < 2:
        return None
    flat, broken = [], []
    for name, direction in (
        ("mean", np.ones_like(x)),
        ("variance", x / (norm(x) / x.size**0.5 or 1)),
    ):
        slope = scene.locator.slope(direction)
        if slope is not None and norm(slope) < policy.STRAIGHT**2 * norm(reference):
            flat.append(name)
            if abs(g @ direction - scene.u @ slope) > policy.STRAIGHT**2 * scene.truth.error(
                g
            ) * norm(g):
                broken.append(name)
    if "variance" not in flat or not broken or not _is_low_rank_error(scene):
        return None
    moves = " or ".join({"mean": "shifted", "variance": "rescaled"}[name] for name in broken)
    what = f"the output stays the same when `{scene.slot.name}` is {moves}, and this gradient says otherwise"
    statistics = " and ".join(broken) if "mean" in flat else "norm"
    return Pattern(
        "mismatch",
        what,
        f"a normalisation's {statistics} held constant, or taken over the wrong axis: the statistics depend on the input too",
    )


def _is_low_rank_error(scene: Scene) -> bool:
    """A lost statistic leaves an error a + b x along some axes. Without all entries, it must be everywhere."""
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
