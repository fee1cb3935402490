"""`parity`: outputs and gradients on each device, judged against float64 on the CPU."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from gradcheck.backends.binding import bind, validate
from gradcheck.backends.bound import Bound
from gradcheck.backends.session import Session
from gradcheck.backends.tape import Malformed
from gradcheck.backends.torch import places
from gradcheck.backends.twins import Surrogate, bind_twin
from gradcheck.checks.contract import exact, open_case
from gradcheck.checks.summary import summarise
from gradcheck.core import policy
from gradcheck.core.claim import Claim
from gradcheck.core.decide import Doubt, Evidence, Ledger, rule
from gradcheck.core.noise import Floors
from gradcheck.core.probes import Probes
from gradcheck.core.vectors import finite, norm
from gradcheck.diagnosis import findings
from gradcheck.manual.conventions import Manual
from gradcheck.oracles.twin import Comparison
from gradcheck.report import Report, deliver


def parity(
    subject: Any,
    inputs: Any,
    *,
    against: Any = None,
    devices: Iterable[Any] = ("cpu", "cuda"),
    seed: int = 0,
    raise_exception: bool = True,
) -> Report:
    """Tell whether a function or module gives the same outputs and gradients on each device.

    Each device is judged against float64 on the CPU, so the report says which side is off. For a
    kernel that has no CPU version, `against` is a twin that plays the CPU's part. A missing device,
    or a single one, is inconclusive. The other arguments are those of `check`.
    """
    __tracebackhide__ = True
    seed, wanted = validate(subject, against, seed), places.parse(devices)
    present = [device for device in wanted if not places.missing(device)]
    with Session(seed) as session:
        bound = None if isinstance(subject, Manual) else bind(subject, inputs, None, session)
        if bound is None or bound.framework != "torch":
            raise TypeError("subject: parity moves tensors between devices, so it needs torch code")
        ledger, sides = Ledger(), {str(device): places.on(bound, device) for device in present}
        if against is not None and "cpu" in sides and not _runs(sides["cpu"]):
            del sides["cpu"]
        if sides:
            _Sides(bound, sides, against, ledger).judge(Probes(seed))
        if absent := [places.missing(device) for device in wanted if device not in present]:
            ledger.doubts.append(
                Doubt("", "; ".join(absent), "run it on a machine that has every device")
            )
        elif len(sides) + (against is not None) < 2:
            ledger.doubts.append(
                Doubt("", "one device has no other to agree with", "name two in devices=")
            )
        ledger.oracle += f", on {' and '.join(sides)}"
        report = summarise(ledger, bound.name, bound, f"rerun with seed={seed}")
    return deliver(report, raise_exception)


def _runs(operator: Bound) -> bool:
    return operator.value(operator.x * 1) is not None


class _Sides:
    def __init__(self, bound: Bound, sides: dict[str, Bound], against: Any, ledger: Ledger) -> None:
        self.host, self.sides, self.against, self.ledger = (
            places.on(bound, "cpu"),
            sides,
            against,
            ledger,
        )

    def judge(self, probes: Probes) -> None:
        __tracebackhide__ = True
        first = self.host if self.against is None else next(iter(self.sides.values()))
        with places.full_float32() as reduced:
            if (opened := open_case(first, probes, self.ledger)) is None:
                return
            self.host.follow(opened.operator)
            try:
                self.twin = (
                    self.host if self.against is None else bind_twin(self.host, self.against)
                )
            except Malformed as fault:
                self.ledger.faults.append(exact(findings.malformed(fault)))
                return
            if not self.twin.differentiates:
                raise TypeError(
                    "against: parity needs a twin with a gradient; for a plain NumPy function,"
                    " use check"
                )
            truth = opened.claim.at(operator=self.twin.widened()) or opened.claim.at(
                operator=self.twin
            )
            if truth is None:
                reason = "the gradient is not finite even on the CPU"
                self.ledger.doubts.append(
                    Doubt("", reason, "run check() to see whether it should be")
                )
                return
            self.ledger.oracle = (
                f"{'the twin in ' * (self.against is not None)}{truth.precision.name} on the CPU"
            )
            claims = {
                name: self._claim(name, side, opened.claim) for name, side in self.sides.items()
            }
            for name, claim in claims.items():
                if claim:
                    self._judge_side(name, claim, truth)
        for name, claim in claims.items() if reduced and self.ledger.verdict == "pass" else ():
            if claim:
                self._measure_reduced(name, claim, truth)

    def _claim(self, name: str, side: Bound, first: Claim) -> Claim | None:
        __tracebackhide__ = True
        side.follow(first.operator)  # type: ignore[arg-type]
        try:
            tape = places.first_call(side)
            claim = replace(
                first, operator=side, y=tape.y, outputs=tape.outputs, g=tape.vjp(first.u)
            )
        except Malformed as fault:
            found = [findings.malformed(fault)]
        else:
            why = "it is finite in float64 on the CPU"
            found = [
                findings.not_finite_output(s, claim.y[s.span])
                for s in claim.outputs
                if not finite(claim.y[s.span])
            ]
            found += [
                findings.not_finite_gradient(s, claim.g[s.span], why)
                for s in side.slots
                if not finite(claim.g[s.span])
            ]
        self.ledger.faults += [findings.prefixed(f"on {name}", exact(finding)) for finding in found]
        return None if found else claim

    def _judge_side(self, name: str, claim: Claim, truth: Claim) -> None:
        source, place = self.ledger.oracle, f"on {name}"
        peer = (
            self.twin
            if self.against is not None and claim.precision is not truth.precision
            else None
        )
        comparison = Comparison(claim, truth, Floors(truth), peer)
        outputs = [] if isinstance(self.against, Surrogate) else comparison.outputs()
        if wrong := [evidence for evidence in outputs if rule(evidence) == "wrong"]:
            if self.sides[name].is_random(claim.y):
                reason = f"it draws random numbers, which differ between {name} and {source}"
                self.ledger.doubts.append(
                    Doubt("", reason, "call .eval(), or pass the noise in as an input")
                )
            else:
                twin = None if self.against is None else self.twin
                self.ledger.faults += [
                    findings.prefixed(place, findings.of_output(e, source, twin)) for e in wrong
                ]
            return
        if (again := claim.at()) and (gap := norm(again.g - claim.g)):
            share = gap / (norm(claim.g) or 1)
            self.ledger.notes.append(
                f"{place}, two runs differ by {share:.0e} of the gradient, as atomic adds do"
            )
        self._weigh(comparison.gradients(), place)

    def _weigh(self, found: list[Evidence], place: str) -> None:
        source = self.ledger.oracle
        for evidence in found:
            self.ledger.weigh(
                evidence, lambda e: findings.prefixed(place, findings.of_gradient(e, source))
            )

    def _measure_reduced(self, name: str, exact: Claim, truth: Claim) -> None:
        """A side that is right in full float32, under the caller's own settings."""
        if (usual := exact.at()) is None:
            return
        before, after = (norm(claim.g - truth.g) / (norm(truth.g) or 1) for claim in (exact, usual))
        if after > policy.BFLOAT16.loss_limit:
            self._weigh(
                Comparison(usual, truth, Floors(truth)).gradients(),
                f"on {name} with TF32 as it is set",
            )
        if after > policy.OUTLIER * before:
            self.ledger.notes.append(
                f"on {name}, TF32 or bfloat16 products move the gradient by {after:.0e} of itself;"
                ' that is no fault, and fp32_precision = "ieee" in torch.backends turns them off'
            )
