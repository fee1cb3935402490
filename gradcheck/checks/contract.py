"""The call that ships, and all that it shows before any oracle is asked."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple

from gradcheck.backends.bound import Bound
from gradcheck.backends.tape import Malformed, Recording
from gradcheck.core import policy, trees
from gradcheck.core.claim import Claim, Extent
from gradcheck.core.decide import Doubt, Fault, Ledger
from gradcheck.core.probes import Probes
from gradcheck.core.vectors import Slot, Vector, finite, held, norm, peak, xp
from gradcheck.diagnosis import findings
from gradcheck.manual.returns import STRAY_KEY
from gradcheck.report import Finding, listed


class Opened(NamedTuple):
    claim: Claim
    operator: Bound
    """The claim's, less any input that has been dealt with."""
    tape: Recording


def open_case(
    operator: Bound,
    probes: Probes,
    ledger: Ledger,
    overwrites: Collection[str] = (),
    twin_of: Callable[[Bound], Bound] | None = None,
) -> Opened | None:
    """The claim that is left to judge, if any. The subject's own exceptions propagate."""
    __tracebackhide__ = True
    ledger.unchecked = operator.unchecked
    _list_unchosen(operator)
    if not operator.slots:
        return None
    try:
        tape = operator.first_call()
        if not tape.outputs or not _mask_outputs(operator, tape, probes, ledger, twin_of):
            return None
        claim = Claim(operator, operator.x, tape.y, tape.outputs, None, None, probes)
        claim = replace(claim, u=(u := claim.cotangent()), g=tape.vjp(u))
    except Malformed as fault:
        ledger.faults.append(exact(findings.malformed(fault)))
        return None
    except Exception as error:
        if type(error).__name__ != "Communicates":
            raise
        reason = f"it communicates with other processes ({error}), so one alone cannot judge it"
        step = (
            "check the work on either side of the collective, or whole runs with compare_training"
        )
        ledger.doubts.append(Doubt("", reason, step, everywhere=True, outside=True))
        return None
    for name in tape.overwritten:
        if name not in overwrites:
            ledger.faults.append(exact(findings.overwritten(name)))
    ledger.faults += [exact(findings.malformed(fault)) for fault in tape.malformed]
    if operator.integers:
        reason = f"there is a gradient for {listed(operator.integers)}, given as integers"
        step = "pass floats, as in 1.0, or name the other inputs in wrt="
        ledger.doubts += [Doubt(name, reason, step, everywhere=True) for name in operator.integers]
    forgotten = [slot for slot in tape.missing if operator.forgets(slot)]
    _judge_forgotten(claim, operator, forgotten, ledger)
    closed = {slot.name for slot in forgotten} | {fault.name for fault in tape.malformed}
    opened = without(Opened(claim, operator, tape), closed)
    if opened:
        operator.symmetric = opened.operator.symmetric = tuple(_read_by_triangle(opened.claim))
        for slot in opened.operator.symmetric:
            ledger.notes.append(f"one triangle of `{slot.name}` is read, so it was kept symmetric")
    return opened


def without(opened: Opened, names: Collection[str]) -> Opened | None:
    """The same case with these inputs held constant."""
    __tracebackhide__ = True
    claim, operator, _ = opened
    if not names:
        return opened
    operator = operator.restricted(slot for slot in operator.slots if slot.name not in names)
    if not operator.slots:
        return None
    tape = operator.call(operator.x)
    return Opened(
        replace(claim, operator=operator, x=operator.x, g=tape.vjp(claim.u)), operator, tape
    )


def exact(finding: Finding) -> Fault:
    return Fault(finding.input, lambda: finding)


def _list_unchosen(operator: Bound) -> None:
    if len(operator.slots) == len(operator.leaves):
        return
    chosen = {slot.position for slot in operator.slots}
    for i, leaf in enumerate(operator.leaves):
        if operator.ties.get(i, i) in chosen:
            continue
        if leaf.spec and leaf.inexact:
            operator.unchecked[leaf.name] = "not in wrt" if all(leaf.spec.shape) else "empty"
        elif not leaf.spec and (
            hasattr(leaf.value, "nnz") or getattr(leaf.value, "is_nested", False)
        ):
            operator.unchecked[leaf.name] = "sparse" if hasattr(leaf.value, "nnz") else "nested"


def _mask_outputs(
    operator: Bound,
    tape: Recording,
    probes: Probes,
    ledger: Ledger,
    twin_of: Callable[[Bound], Bound] | None,
) -> bool:
    """Set aside outputs such as masked logits, -inf or -1e9. False if that leaves no case."""
    y, lib = tape.y, xp(tape.y)
    limit = min(policy.MASK, *(slot.precision.largest / 2 for slot in tape.outputs))
    if norm(y) < limit:
        return True
    bad = ~lib.isfinite(y)
    if (
        twin_of
        and bad.any()
        and (truth := twin_of(operator).widened().value(operator.x * 1)) is not None
    ):
        overflowed = lib.where(bad & lib.isfinite(truth), y, 0.0)
        for slot in (slot for slot in tape.outputs if not finite(overflowed[slot.span])):
            ledger.faults.append(exact(findings.not_finite_output(slot, overflowed[slot.span])))
        if ledger.faults:
            return False
    if bad.all() or lib.isnan(y).any():
        names = listed(slot.name for slot in tape.outputs if bad[slot.span].any())
        reason = f"the forward pass gives NaN or infinity in {names}, so there is no slope"
        ledger.doubts.append(Doubt("", reason, "use inputs inside the function's domain and range"))
        return False
    if (huge := (abs(y) >= limit) & ~bad).any() and not (huge | bad).all():
        move = probes.signed(operator.x) * policy.MOVE
        for slot in operator.slots:
            move[slot.span] *= Extent.of(operator.x[slot.span]).scale
        if (moved := operator.value(held(operator.x + move, operator.slots))) is not None:
            bad |= huge & (moved == y)
    if bad.any():
        operator.masked = bad
        operator.unchecked["output"] = (
            f"{int(bad.sum())} of its entries, which are infinite or a mask"
        )
        y[bad] = 0
    return True


def _judge_forgotten(claim: Claim, operator: Bound, forgotten: list[Slot], ledger: Ledger) -> None:
    """No gradient for a float input is only fine if it is a setting, or has no effect."""
    needed, given = [], [slot.name for slot in operator.slots if slot not in forgotten]
    for slot in forgotten:
        if _is_setting(operator, slot, given):
            operator.unchecked[slot.name] = "a setting, with no gradient"
        elif _affects_output(claim, slot):
            needed.append(slot.name)
        else:
            operator.unchecked[slot.name] = "it has no gradient, and no effect on the output"
    if needed:
        reason = f"there is no gradient for {listed(needed)}, on which the output depends"
        step = f"return it or, if none is wanted, pass wrt={given}" if given else "return it"
        if STRAY_KEY in operator.unchecked.values():
            step += "\nto check parameters that a model holds, pass them among the inputs"
        if any(slot.position >= operator.arguments.n_inputs for slot in forgotten):
            step += "\nfor a parameter, tell Manual.from_object its params= or learning_rate="
        ledger.doubts += [Doubt(name, reason, step, everywhere=True) for name in needed]


def _is_setting(operator: Bound, slot: Slot, given: list[str]) -> bool:
    """A member of a config dict: one that also holds words or flags, and gets no gradient."""
    holder = slot.name.rpartition(".")[0]
    if holder in ("", "inputs") or slot.position >= operator.arguments.n_inputs:
        return False
    mixed = any(leaf.spec is None for leaf in operator.leaves if trees.within(leaf.name, holder))
    return mixed and not any(trees.within(name, holder) for name in given)


def _affects_output(claim: Claim, slot: Slot) -> bool:
    move, extent = xp(claim.x).zeros_like(claim.x), claim.extents[slot.name]
    move[slot.span] = claim.probes.signed(move[slot.span])
    return any(
        _changes(claim, move * (sign * step))
        for step in (extent.scale * policy.FLOAT32.step, extent.reach / 2)
        for sign in (1, -1)
    )


def _changes(claim: Claim, displacement: Vector) -> bool:
    y = claim.operator.value(claim.moved(displacement))
    return y is None or not bool((y == claim.y).all())


def _read_by_triangle(claim: Claim) -> list[Slot]:
    """Symmetric inputs with symmetric gradients, of which the forward pass ignores one triangle."""
    found, lib = [], xp(claim.x)
    for slot in claim.operator.slots:
        if len(slot.shape) < 2 or not slot.shape[-1] == slot.shape[-2] > 1:
            continue
        if _is_symmetric(claim.x, slot) and _is_symmetric(claim.g, slot) and claim.sizes[slot.name]:
            move = lib.zeros_like(claim.x)
            cells = move[slot.span].reshape(*slot.shape, slot.parts)[..., 0]
            step = claim.extents[slot.name].scale * claim.precision.beside
            for triangle in lib.triu(cells + step, 1), lib.tril(cells + step, -1):
                cells[...] = triangle
                if not _changes(claim, move) and slot not in found:
                    found.append(slot)
    return found


def _is_symmetric(vector: Vector, slot: Slot) -> bool:
    values, size = vector[slot.span], slot.shape[-1] * slot.parts
    corner, mirrored = float(values[slot.parts]), float(values[size])
    if abs(corner - mirrored) > policy.STRAIGHT * (abs(corner) + abs(float(values[0]))):
        return False
    matrix = abs(values).reshape(*slot.shape, slot.parts)
    gap = peak((matrix - matrix.swapaxes(-2, -3)).reshape(-1))
    return gap <= slot.precision.loss_limit * peak(values)
