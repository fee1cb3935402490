"""Where the code defines a `jvp`, it must be the transpose of its vjp: u @ (J v) == (u J) @ v."""

from typing import Any

from gradcheck.checks.contract import exact
from gradcheck.core import noise, policy
from gradcheck.core.claim import Claim
from gradcheck.core.decide import Evidence, Ledger, rule
from gradcheck.core.vectors import Slot, dot, held, norm, xp
from gradcheck.report import Finding

_MESSAGE = 80


def try_forward_mode(claim: Claim, floors: noise.Floors, ledger: Ledger) -> None:
    """A gap must persist nearby: at a kink, the two rules may choose different slopes."""
    try:
        for slot in claim.operator.slots:
            found = [_evidence(claim, slot, floors) for _ in range(2)]
            if all(evidence.gap <= evidence.noise for evidence in found):
                continue
            share = claim.precision.jitter
            nearby = [_evidence(there, slot, floors) for there in noise.jittered(claim, share)]
            wrong = [e for e in nearby if rule(e, ledger.accuracy) == "wrong"]
            if len(wrong) > 1:
                ledger.faults.append(exact(_finding(wrong[0])))
    except Exception as error:
        ledger.unchecked["when it runs in forward mode"] = (
            f"it refuses, with {type(error).__name__}: {str(error)[:_MESSAGE]}"
        )
    else:
        ledger.uses.append("forward mode")


def _evidence(claim: Claim, slot: Slot, floors: noise.Floors) -> Evidence:
    operator: Any = claim.operator
    direction = xp(claim.x).zeros_like(claim.x)
    direction[slot.span] = claim.probes.signed(direction[slot.span])
    direction = held(operator.admissible(direction), operator.slots)
    change = operator.jvp(claim.x, direction)
    forward, backward = dot(claim.u, change), dot(claim.g, direction)
    size, precision = claim.sizes[slot.name], claim.precision
    allowed = policy.CONFIDENCE * precision.harmless * (size + norm(claim.u * change))
    allowed += floors.dust(slot.name, precision)
    gap = abs(forward - backward) if forward == forward else float("inf")
    return Evidence(slot.name, size, gap, allowed, gap, True, detail=(forward, backward))


def _finding(evidence: Evidence) -> Finding:
    forward, backward = evidence.detail
    return Finding(
        evidence.name,
        "use",
        f"right, unless it runs in forward mode: its jvp is wrong for `{evidence.name}`",
        pattern=(
            f"along one tangent, jvp gave a slope of {forward:.4g}, and backward {backward:.4g}"
        ),
        cause="a tangent paired with the wrong input, or a term that jvp lacks",
        reproduce="torch.autograd.gradcheck(f, inputs, check_forward_ad=True)",
    )
