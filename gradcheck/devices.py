"""`parity`: outputs and gradients on each device, judged against float64 on the CPU."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from gradcheck.claim import Agreement, Claim, Disagreement, Doubt, Ruling, certain
from gradcheck.judgement.flushing import unless_flushed
from gradcheck.judgement.matching import Match
from gradcheck.judgement.opening import malformed, open_case
from gradcheck.judgement.outcome import Outcome, prefixed
from gradcheck.judgement.precision import judge_precision, too_much_rounding
from gradcheck.measures import WORST_ROUNDING, finite, norm
from gradcheck.probes import Probes
from gradcheck.report import Report, deliver
from gradcheck.subject.autograd import TorchSubject
from gradcheck.subject.base import Subject
from gradcheck.subject.binding import validate
from gradcheck.subject.call import Malformed
from gradcheck.subject.isolation import Isolation
from gradcheck.subject.manual import Manual
from gradcheck.subject.slots import Slot

_CPU = torch.device("cpu")


def parity(
    subject: Any,
    inputs: Any,
    *,
    devices: Iterable[Any] = ("cpu", "cuda"),
    seed: int = 0,
    raise_exception: bool = True,
) -> Report:
    """Tell whether a function or module gives the same outputs and gradients on each device.

    Each device is judged against float64 on the CPU, so the report says which side is off. A
    missing device, or a single one, is inconclusive. The other arguments are those of `check`.
    """
    __tracebackhide__ = True
    seed = validate(subject, None, seed)
    if isinstance(subject, Manual):
        raise TypeError("subject: parity moves tensors between devices, so it needs torch code")
    wanted = _parse(devices)
    present = [device for device in wanted if not _missing(device)]
    for device in present:  # so that its generator exists, and is saved
        _wake(device)
    with Isolation(seed, fill_memory=False) as isolation:
        bound, outcome = TorchSubject.bind(subject, inputs, None, isolation), Outcome()
        with _full_float32():
            opened = open_case(_place(bound, _CPU), Probes(seed), outcome)
        if opened:
            _Sides(
                opened[0], {str(d): _place(opened[0].subject, d) for d in present}, outcome
            ).judge()
        if absent := [_missing(device) for device in wanted if device not in present]:
            outcome.add({"": Doubt("; ".join(absent), "run it on a machine that has every device")})
        elif len(present) < 2:
            outcome.add(
                {"": Doubt("one device has no other to agree with", "name two in devices=")}
            )
        outcome.oracle = f"{outcome.oracle}, on {' and '.join(map(str, present))}"
        report = outcome.report(bound.name, f"rerun with seed={seed}")
    return deliver(report, raise_exception)


class _Sides:
    def __init__(self, cpu: Claim, sides: dict[str, Subject], outcome: Outcome) -> None:
        __tracebackhide__ = True
        self.cpu, self.sides, self.outcome = cpu, sides, outcome
        self.truth = cpu.attempt(cpu.subject.widened()) or cpu
        outcome.oracle = f"{self.truth.dtype} on the CPU"

    def judge(self) -> None:
        __tracebackhide__ = True
        claims: dict[str, Claim] = {}
        with _full_float32() as reduced:
            for name, subject in self.sides.items():
                try:
                    claims[name] = self.cpu.by(subject)
                except Malformed as fault:
                    self.outcome.add(
                        {fault.name: prefixed(f"on {name}", certain(malformed(fault)))}
                    )
            # A side that rounds no more than it must shows what is honest in the others.
            honest = [claim for claim in claims.values() if self._rounds_honestly(claim)]
            for name, claim in claims.items():
                peers = [peer for peer in honest if peer is not claim] or honest
                rulings = self._judge_side(name, claim, peers[0].subject if peers else None)
                self.outcome.add({key: prefixed(f"on {name}", r) for key, r in rulings.items()})
        for name, claim in claims.items() if reduced and not self.outcome.faults else ():
            self._measure_reduced(name, claim)

    def _rounds_honestly(self, claim: Claim) -> bool:
        return finite(claim.y) and all(
            isinstance(judge_precision(claim, self.truth, slot, None), Agreement)
            for slot in claim.subject.slots
            if finite(self.truth.g[slot.span])
        )

    def _judge_side(self, name: str, claim: Claim, peer: Subject | None) -> dict[str, Ruling]:
        source = self.outcome.oracle
        match = Match(claim, self.truth, peer if claim.eps > self.truth.eps else None, source)
        if wrong := match.wrong_outputs():
            if self.cpu.subject.is_random(self.cpu.y):
                reason = f"it draws random numbers, which differ between {name} and {source}"
                return {"": Doubt(reason, "call .eval(), or pass the noise in as an input")}
            return {finding.input: certain(finding) for finding in wrong}
        again = claim.subject.gradient(claim.x, claim.u)
        if finite(again) and not np.array_equal(again, claim.g):
            share = norm(again - claim.g) / (norm(claim.g) or 1)
            self.outcome.notes.append(
                f"on {name}, two runs differ by {share:.0e} of the gradient, as atomic adds do"
            )

        def elsewhere(there: Claim, slot: Slot) -> Ruling:
            return replace(match, claim=there, truth=there.by(self.truth.subject)).judge(slot)

        rulings: dict[str, Ruling] = {}
        for slot in claim.subject.slots:
            if not finite(self.truth.g[slot.span]):
                reason = f"the gradient for `{slot.name}` is not finite even in {source}"
                rulings[slot.name] = Doubt(reason, "run check() to see whether it should be")
            elif isinstance(ruling := match.judge(slot), Disagreement):
                rulings[slot.name] = unless_flushed(claim, slot, ruling, elsewhere) or ruling
            else:
                rulings[slot.name] = ruling
        return rulings

    def _measure_reduced(self, name: str, exact: Claim) -> None:
        """A side that is right in full float32, under the caller's own settings."""
        usual, truth = exact.by(exact.subject), self.truth
        before, after = (norm(claim.g - truth.g) / (norm(truth.g) or 1) for claim in (exact, usual))
        if not after <= WORST_ROUNDING + 4 * before:
            slot = max(exact.subject.slots, key=lambda s: norm(usual.g[s.span] - truth.g[s.span]))
            fault = certain(too_much_rounding(usual, truth, slot, self.outcome.oracle))
            self.outcome.add({slot.name: prefixed(f"on {name} with TF32 as it is set", fault)})
        elif after > 8 * before:
            self.outcome.notes.append(
                f"on {name}, TF32 or bfloat16 products move the gradient by {after:.0e} of itself;"
                ' that is no fault, and fp32_precision = "ieee" in torch.backends turns them off'
            )


@contextmanager
def _full_float32() -> Iterator[bool]:
    """Turn off products in reduced precision, and yield whether any were on."""
    backends: Any = torch.backends
    operations = [
        backends.cuda.matmul,
        backends.cudnn.conv,
        backends.cudnn.rnn,
    ] * torch.cuda.is_available()
    operations += [backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn]
    reduced = [
        (op, op.fp32_precision) for op in operations if op.fp32_precision in ("tf32", "bf16")
    ]
    try:
        for operation, _ in reduced:
            operation.fp32_precision = "ieee"
        yield bool(reduced)
    finally:
        for operation, setting in reduced:
            operation.fp32_precision = "none"  # it may have been inherited, and should stay so
            if operation.fp32_precision != setting:
                operation.fp32_precision = setting


def _parse(devices: Any) -> list[torch.device]:
    if isinstance(devices, str | torch.device) or not isinstance(devices, Iterable):
        raise TypeError(f'devices: expected several, such as ("cpu", "cuda"), got {devices!r}')
    parsed = []
    for name in devices:
        try:
            device = torch.device(name)
        except RuntimeError as error:
            raise ValueError(f"devices: {name!r} is not a device") from error
        if device.type == "meta":
            raise ValueError("devices: meta tensors hold no numbers to compare")
        if device.type == "cuda" and device.index is None and torch.cuda.is_available():
            device = torch.device("cuda", torch.cuda.current_device())
        parsed.append(_CPU if device.type == "cpu" else device)
    if not parsed:
        raise ValueError("devices: none was named")
    return list(dict.fromkeys(parsed))


def _missing(device: torch.device) -> str:
    """Why the device cannot be used, if it cannot."""
    backend = getattr(torch, device.type, None)
    if (
        backend is None
        or not backend.is_available()
        or (device.index or 0) >= backend.device_count()
    ):
        return f"device {device} is not available"
    return ""


def _wake(device: torch.device) -> None:
    torch.empty(0, device=device)


def _place(subject: Any, device: torch.device) -> Subject:
    return subject.on(device)
