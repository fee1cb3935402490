"""The first call, on the caller's own input, and all that it shows before any oracle is asked."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from gradcheck import diagnosis, probes
from gradcheck.arrays import Vector
from gradcheck.claim import Claim, Doubt, certain
from gradcheck.judgement.outcome import Outcome
from gradcheck.measures import finite
from gradcheck.probes import Probes
from gradcheck.report import Finding, listed
from gradcheck.subject import trees
from gradcheck.subject.base import Subject
from gradcheck.subject.call import Call, Malformed
from gradcheck.subject.returns import STRAY_KEY
from gradcheck.subject.slots import Slot


def open_case(
    subject: Subject,
    random: Probes,
    outcome: Outcome,
    twin_of: Callable[[Subject], Subject] | None = None,
) -> tuple[Claim, Call] | None:
    """The claim that is left to judge, if any, with its call. The subject's errors propagate."""
    __tracebackhide__ = True
    outcome.unchecked = subject.unchecked
    _list_unchosen(subject)
    if not subject.slots:
        return None
    call = subject.call(subject.x)
    if not subject.outputs:
        return None
    if not finite(call.y) and not _mask_infinite(subject, call, outcome, twin_of):
        return None
    dtype = call.dtype
    u = random.upstream(subject.outputs, dtype)
    if subject.infinite is not None:
        u[subject.infinite] = 0
    try:
        g = call.backward(u)
    except Malformed as fault:
        outcome.add({fault.name: certain(malformed(fault))})
        return None
    claim = Claim(subject, subject.x, call.y, u, g, dtype, random)
    outcome.add({name: certain(_overwritten(name)) for name in call.overwritten()})
    outcome.add({fault.name: certain(malformed(fault)) for fault in call.malformed})
    if subject.integers:
        reason = f"there is a gradient for {listed(subject.integers)}, given as integers"
        step = "pass floats, as in 1.0, or name the other inputs in wrt="
        outcome.add(dict.fromkeys(subject.integers, Doubt(reason, step, everywhere=True)))
    forgotten = [slot for slot in call.missing if subject.forgets(slot)]
    _judge_forgotten(claim, forgotten, outcome)
    closed = {slot.name for slot in forgotten} | {fault.name for fault in call.malformed}
    if not closed:
        return claim, call
    subject = subject.restricted(slot for slot in subject.slots if slot.name not in closed)
    if not subject.slots:
        return None
    call = subject.call(subject.x)
    return Claim(subject, subject.x, call.y, u, call.backward(u), call.dtype, random), call


def malformed(fault: Malformed) -> Finding:
    return Finding(fault.name, fault.kind, fault.summary, cause=fault.cause)


def _list_unchosen(subject: Subject) -> None:
    if len(subject.slots) == len(subject.leaves):
        return
    chosen = {slot.position for slot in subject.slots}
    for i, leaf in enumerate(subject.leaves):
        if i not in chosen and (leaf.inexact or leaf.sparse):
            empty = leaf.form is not None and not leaf.form.length
            why = "sparse" if leaf.sparse else "empty" if empty else "not in wrt"
            subject.unchecked[leaf.name] = why


def _mask_infinite(
    subject: Subject, call: Call, outcome: Outcome, twin_of: Callable[[Subject], Subject] | None
) -> bool:
    """Set infinite outputs aside, such as masked logits. False if that leaves no case."""
    bad = ~np.isfinite(call.y)
    if twin_of is not None:
        twin = twin_of(subject)
        twin.outputs = subject.outputs
        overflowed = np.where(bad & np.isfinite(twin.forward(subject.x)), call.y, 0)
        for slot in subject.outputs:
            if not finite(values := overflowed[slot.span]):
                cause = "an overflow or 0/0 in the forward pass"
                why = "the twin is finite there"
                finding = diagnosis.not_finite(
                    slot, values, f"`{slot.name}`", why, cause, "forward"
                )
                outcome.add({slot.name: certain(finding)})
    if outcome.faults:
        return False
    if bad.all() or np.isnan(call.y).any():
        names = listed(slot.name for slot in subject.outputs if bad[slot.span].any())
        reason = f"the forward pass gives NaN or infinity in {names}, so there is no slope"
        outcome.add({"": Doubt(reason, "use inputs inside the function's domain and range")})
        return False
    subject.infinite = bad
    subject.unchecked["output"] = f"{bad.sum()} of its entries, which are infinite"
    call.y[bad] = 0
    call.spent = True  # the twin may have run since
    return True


def _overwritten(name: str) -> Finding:
    what = "the upstream gradient" if name == "upstream" else f"its input `{name}`"
    cause = "an in-place operation such as `-=`, or out=; other code may still need the old values"
    return Finding(name, "mutates-input", f"it overwrites {what}", cause=cause)


def _judge_forgotten(claim: Claim, forgotten: list[Slot], outcome: Outcome) -> None:
    """No gradient for a float input is only fine if it is a setting, or has no effect."""
    subject, needed = claim.subject, []
    given = [slot.name for slot in subject.slots if slot not in forgotten]
    for slot in forgotten:
        if _is_setting(subject, slot, given):
            subject.unchecked[slot.name] = "a setting, with no gradient"
        elif _affects_output(claim, slot):
            needed.append(slot.name)
        else:
            subject.unchecked[slot.name] = "it has no gradient, and no effect on the output"
    if needed:
        reason = f"there is no gradient for {listed(needed)}, on which the output depends"
        step = f"return it or, if none is wanted, pass wrt={given}" if given else "return it"
        if STRAY_KEY in subject.unchecked.values():
            step += "\nto check parameters that a model holds, pass them among the inputs"
        if any(slot.position >= subject.arguments.n_inputs for slot in forgotten):
            step += "\nfor a parameter, tell Manual.from_object its params= or learning_rate="
        outcome.add(dict.fromkeys(needed, Doubt(reason, step, everywhere=True)))


def _is_setting(subject: Subject, slot: Slot, given: list[str]) -> bool:
    """A member of a config dict: one that also holds words or flags, and gets no gradient."""
    holder = slot.name.rpartition(".")[0]
    if holder in ("", "inputs") or slot.position >= subject.arguments.n_inputs:
        return False
    members = [leaf for leaf in subject.leaves if trees.within(leaf.name, holder)]
    mixed = any(leaf.form is None for leaf in members)
    return mixed and not any(trees.within(name, holder) for name in given)


def _affects_output(claim: Claim, slot: Slot) -> bool:
    moves: list[Vector] = [claim.probes.signed(slot.form.length) * k for k in (1, -1)]
    for amplitude in (1e-3, 0.5):
        steps = probes.steps(claim.subject, claim.x, amplitude)[slot.span]
        for move in moves:
            x = claim.x.copy()
            x[slot.span] += steps * move
            if not np.array_equal(claim.subject.forward(claim.subject.held(x)), claim.y):
                return True
    return False
