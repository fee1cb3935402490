"""Which layer of a whole model is at fault.

One call of the whole records what each part really received. The parts are then checked on that,
and only one that fails is opened further.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import nn

from gradcheck.backends import arrays
from gradcheck.backends.arguments import Call
from gradcheck.backends.binding import bind
from gradcheck.backends.bound import Bound
from gradcheck.backends.torch import calls, graph, state
from gradcheck.backends.torch.callables import is_torchs_own, module_of, name_and_backward
from gradcheck.checks.contract import exact
from gradcheck.checks.pipeline import Request, examine
from gradcheck.checks.summary import briefly, summarise
from gradcheck.core import policy, trees
from gradcheck.core.decide import Ledger
from gradcheck.core.probes import Probes
from gradcheck.report import Finding, Report, listed

_MOST_CALLS_EACH = 2
"""Of a layer that is called again and again, as a recurrent cell is."""
_MOST = 0.9
"""The share of the parameters that makes a part nearly the whole."""


@dataclass
class _Part:
    """One call of a module, or of a Function within the module at `path`."""

    path: str
    code: Any
    call: Call
    parts: list[_Part] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    """The gradients that pass through it."""
    ends: list[Any] = field(default_factory=list)
    """During the recording, the outputs of a module that is not detached, else the inputs."""
    detached: bool = False


@dataclass
class _Inquiry:
    whole: Bound
    request: Request
    seed: int
    twins: dict[str, nn.Module]

    def culprits(self, parts: list[_Part]) -> Iterator[tuple[_Part, Finding]]:
        for part in parts:
            if part.detached and not self._reaches_output(part):
                continue
            if part.parts and not (self._is_most(part) or self._examine(part, False)[1].disputed):
                continue
            inner = list(self.culprits(part.parts))
            yield from inner or self._blamed(part)

    def _blamed(self, part: _Part) -> Iterator[tuple[_Part, Finding]]:
        if part.parts and self._is_most(part) and not self._examine(part, False)[1].faults:
            return
        operator, ledger = self._examine(part, apportion=True)
        if ledger.faults:
            yield part, self._finding(part, operator, ledger)

    def _is_most(self, part: _Part) -> bool:
        """A check of nearly the whole would cost as much again, and is bound to fail."""
        held = part.code.parameters() if isinstance(part.code, nn.Module) else ()
        return sum(parameter.numel() for parameter in held) > _MOST * len(self.whole.x)

    def _reaches_output(self, part: _Part) -> bool:
        """A layer may well detach what is only logged."""

        def moved(y: Any) -> Any:
            return y * (1 + policy.MOVE) if torch.is_tensor(y) and y.is_floating_point() else y

        plain = self.whole.value(self.whole.x * 1)
        hook = part.code.register_forward_hook(lambda _, __, output: trees.mapped(moved, output))
        with hook, state.stance("force_eager"):
            other = self.whole.value(self.whole.x * 1)
        return plain is not None and other is not None and not arrays.same(plain, other)

    def _examine(self, part: _Part, apportion: bool) -> tuple[Bound | None, Ledger]:
        twin = self.twins.get(part.path) if isinstance(part.code, nn.Module) else None
        for against in [twin, None] if twin is not None else [None]:
            try:
                operator = bind(part.code, part.call, None, self.whole.session)
                operator.judges_detached = part.detached
                request = replace(self.request, against=against, apportion=apportion, overwrites=())
                return operator, examine(operator, Probes(self.seed), request)
            except Exception:  # the twin's layer takes other arguments, or it cannot run alone
                continue
        return None, Ledger()

    def _finding(self, part: _Part, operator: Any, ledger: Ledger) -> Finding:
        first = summarise(replace(ledger, faults=ledger.faults[:1]), "", operator, "").findings[0]
        others = [fault.name for fault in ledger.faults[1:] if fault.name != first.input]
        summary = first.summary + f", as is that for {listed(others)}" * bool(others)
        if not isinstance(part.code, nn.Module):
            kind = name_and_backward(part.code)[0] if isinstance(part.code, type) else operator.name
        else:
            kind = type(part.code).__name__
            if not first.source and first.kind != "forward":
                first = replace(first, cause=_without_function(first))
        place = f"in `{part.path}` ({kind})" if part.path else f"in {kind}"
        own = f"{part.path}.{first.input}"
        names = [slot.name for slot in self.whole.slots if slot.name in part.sources]
        name = own if own in names or not names else names[0]
        summary = f"{place}, {summary}"
        return replace(
            first, input=name, label=first.input, summary=summary, layer=part.path or None
        )


def _without_function(finding: Finding) -> str:
    cause = (
        "this layer runs no hand-written backward pass, so look for a detach(), .data,"
        " no_grad() or a hook"
    )
    return cause if finding.kind != "precision" else finding.cause


def blame_layers(
    model: Any, whole: Bound, ledger: Ledger, request: Request, seed: int, replay: str
) -> Report:
    """A finding for each faulty layer or, if no layer fails on its own, for each wrong gradient."""
    twin = module_of(request.against)
    uses = any(fault.nature in ("use", "exact") for fault in ledger.faults)
    # A diagnosis holds several copies of all parameters, and the inquiry makes its own.
    ledger.faults = [exact(briefly(fault)) for fault in ledger.faults]
    inquiry = _Inquiry(whole, replace(request, uses=uses), seed, dict(_named(twin)) if twin else {})
    found: dict[tuple[str, str], tuple[_Part, Finding]] = {}
    for part, finding in inquiry.culprits(_record(module_of(model), whole)):
        found.setdefault((part.path, finding.source), (part, finding))
    if not found:
        again = examine(whole, Probes(seed), replace(request, apportion=True))
        return summarise(again if again.faults else ledger, whole.name, whole, replay)
    following = [
        s.name for s in whole.slots if any(s.name in part.sources for part, _ in found.values())
    ]
    notes = (
        f"the gradients for {listed(following)} pass through there, and follow from it",
    ) * bool(following)
    findings = tuple(finding for _, finding in found.values())
    return Report(
        whole.name,
        "fail",
        findings=findings,
        unchecked=ledger.unchecked,
        notes=notes,
        replay=replay,
    )


def _named(model: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    for path, module in model.named_modules():
        yield ".".join(name for name in path.split(".") if name != "_orig_mod"), module


def _record(model: Any, whole: Any) -> list[_Part]:
    """The tree of calls within one call of the whole."""
    stack, counts = [_Part("", model, Call((), {}))], dict[Any, int]()
    recorded: list[_Part] = []

    def enter(path: str, code: Any, call: Call) -> None:
        key = path, code
        counts[key] = counts.get(key, 0) + 1
        wanted = counts[key] <= _MOST_CALLS_EACH
        part = _Part(path, code, calls.copied(call) if wanted else Call((), {}))
        part.ends = _tensors([*call.args, call.kwargs])
        stack[-1].parts += [part] * wanted
        recorded.extend([part] * wanted)
        stack.append(part)

    def leave(output: Any) -> None:
        part, outputs = stack.pop(), _tensors(output)
        fed = [x for x in (*part.ends, *part.code.parameters()) if x.requires_grad]
        part.detached = bool(fed and outputs) and not any(y.requires_grad for y in outputs)
        part.ends = fed if part.detached else outputs

    def applied(function: Any, args: Any, kwargs: Any, proceed: Callable[[], Any]) -> Any:
        if is_torchs_own(function):
            return proceed()
        enter(stack[-1].path, *calls.callable_and_call(function, args, kwargs))
        output = proceed()  # not yet in the graph, so the inputs remain the part's ends
        stack.pop()
        return output

    with ExitStack() as hooks:
        for path, module in _named(model):
            if path and not isinstance(module, torch.jit.ScriptModule):

                def before(module: nn.Module, args: Any, kwargs: Any, path: str = path) -> None:
                    enter(path, module, Call(args, kwargs))

                hooks.enter_context(
                    module.register_forward_pre_hook(before, prepend=True, with_kwargs=True)
                )
                hooks.enter_context(
                    module.register_forward_hook(lambda _, __, output: leave(output))
                )
        hooks.enter_context(calls.listening(applied))
        hooks.enter_context(state.stance("force_eager"))
        tape = whole.call(whole.x)
    names = {id(tape.values[slot.position]): slot.name for slot in whole.slots}
    for part in recorded:
        leaves = [*graph.leaves(graph.nodes(part.ends)), *part.ends]
        part.sources, part.ends = [names[id(leaf)] for leaf in leaves if id(leaf) in names], []
    return stack[0].parts


def _tensors(tree: Any) -> list[Any]:
    return [value for _, value in trees.leaves(tree, "") if torch.is_tensor(value)]
